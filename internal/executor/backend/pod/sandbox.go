package pod

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/specialize"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/tenant"
)

var _ backend.Sandboxer = (*Backend)(nil)

// A sandbox is a pod of its own, with a workbench in its runtime's place. The next leader's Adopt deletes it.
type sandbox struct {
	*instance

	workbench workbench.Client
	closeLog  func() error
}

// OpenSandbox implements backend.Sandboxer.
func (b *Backend) OpenSandbox(ctx context.Context, t *tenant.Tenant, spec backend.SandboxSpec) (backend.Sandbox, error) {
	pod, err := b.options.sandboxPod(podName("sandbox"), spec)
	if err != nil {
		return nil, err
	}
	i, err := b.launch(ctx, t, pod, false, nil)
	if err != nil {
		return nil, err
	}
	opened := &sandbox{instance: i}
	err = i.whileAlive(ctx, func(ctx context.Context) error { return faultAsProblem(reasonLoadFailed, i.place(ctx, spec)) })
	if err == nil {
		opened.workbench, err = i.agent.Workbench()
	}
	if err != nil {
		i.remove(ctx)
		return nil, err
	}
	opened.closeLog = sync.OnceValue(spec.Load.Output(i.name).Close)
	return opened, nil
}

func (i *instance) place(ctx context.Context, spec backend.SandboxSpec) error {
	load := spec.Load
	if load.Code == nil {
		load.Code = func(context.Context) (io.ReadCloser, error) { return http.NoBody, nil }
	}
	head, code, err := i.s.openLoad(ctx, load)
	if err != nil {
		return err
	}
	defer code.Close()
	head.Function = cmp.Or(spec.Caller, head.Function)
	head.NoCode = spec.Load.Code == nil
	head.KeepArchive = load.Environment.Spec.KeepArchive // no runtime is there to unpack it
	return i.agent.Place(ctx, head, code)
}

func (o *Options) sandboxPod(name string, spec backend.SandboxSpec) (*corev1.Pod, error) {
	pod, err := o.runPod(name, backend.Spec{Environment: spec.Load.Environment})
	if err != nil {
		return nil, err
	}
	// The time is counted from the pod's start, so it allows for that and for a controller that is late.
	pod.Spec.ActiveDeadlineSeconds = new(int64((spec.Lifetime + 5*time.Minute).Seconds()))
	main, sidecar := container(&pod.Spec, pod.Annotations[annotationMain]), container(&pod.Spec, agentName)
	// The shell stays as the container's first process, and reaps what commands leave behind.
	main.Command = []string{"/bin/sh", "-c", `"$@"; exit $?`, "sh", toolsDir + agentProgram, "workbench"}
	if spec.Caller == "" {
		sidecar.Env = append(sidecar.Env, corev1.EnvVar{Name: agent.EnvNoTenonURL, Value: "true"})
		for _, v := range specialize.Gateway("", "") {
			main.Env = slices.DeleteFunc(main.Env, func(other corev1.EnvVar) bool { return other.Name == v[0] })
		}
	}
	if spec.Egress != nil {
		pod.Labels[labelNarrowed] = "true"
		sidecar.Env = append(sidecar.Env, corev1.EnvVar{Name: agent.EnvEgress, Value: spec.Egress.String()})
	}
	return pod, nil
}

func isNarrowed(pod *corev1.Pod) bool {
	_, has := pod.Labels[labelNarrowed]
	return has
}

func (s *sandbox) Workbench() workbench.Client { return s.workbench }

// Variables has none, since the pod's spec has them all.
func (*sandbox) Variables() []string { return nil }

// WatchBounds finds none. At its limit of memory or scratch space, the whole pod ends.
func (*sandbox) WatchBounds() func() []string { return func() []string { return nil } }

func (s *sandbox) Stop(ctx context.Context) error {
	_ = s.closeLog() // which ends its bill
	return s.instance.Stop(ctx)
}
