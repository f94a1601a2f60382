package pod

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/executor/backend"
)

// A network plugin may start a pod before it has applied the pod's policy, and a connection
// that is made in that moment stays open. So nothing of a tenant's runs until an agent in the
// pod has seen the policy refuse a connection.

// gateName is that of the init container which waits for this.
const gateName = "tenon-walls"

// gate has a finished pod wait for its policy. In one that is inert, the agent that loads the code
// can do the waiting, which spares the pod the seconds that an init container takes.
func (o *Options) gate(pod *corev1.Pod, inert bool, rules egress.Rules) {
	if !o.AwaitPolicy {
		return
	}
	variables := []corev1.EnvVar{{Name: agent.EnvCanary, Value: o.Gateway}}
	if !isNarrowed(pod) && slices.ContainsFunc(rules.Ranges, mayOpenCanary) {
		variables = append(variables, corev1.EnvVar{Name: agent.EnvCanaryMayBeOpen, Value: "true"})
	}
	spec := &pod.Spec
	if pod.Labels[labelRole] == roleBuild || hasLauncher(pod) { // its agent is an init container already, and the last
		last := len(spec.InitContainers) - 1
		installer := spec.InitContainers[last]
		installer.Env = append(installer.Env, variables...)
		spec.InitContainers = slices.Insert(spec.InitContainers[:last], 0, installer)
		return
	}
	if inert {
		sidecar := container(spec, agentName)
		sidecar.Env = append(sidecar.Env, variables...)
		return
	}
	waiter := prelude(pod, gateName, "wait")
	waiter.Env = variables
	spec.InitContainers = slices.Insert(spec.InitContainers, 0, waiter)
}

// mayOpenCanary reports whether a rule could let a pod out to the routers' canary port, wherever the routers are.
func mayOpenCanary(r egress.Range) bool {
	return !r.Prefix.IsSingleIP() && (r.Port == 0 || r.Port == agent.EgressCanaryPort)
}

// inert reports whether a pod of env runs nothing of its tenant's until it is loaded: it has
// one of this install's own runtimes, and nothing changes how that starts. env may be nil.
func (o *Options) inert(env *v1.Environment, variables []backend.Variable) bool {
	if env == nil || env.Spec.Runtime.Container != nil || env.Spec.Runtime.PodSpec != nil || len(variables) > 0 {
		return false
	}
	registry, image := path.Split(o.AgentImage)
	_, tag, _ := strings.Cut(image, ":")
	return slices.ContainsFunc([]string{"node-env", "python-env", "go-env", "binary-env"}, func(name string) bool {
		return env.Spec.Runtime.Image == registry+name+":"+tag
	})
}
