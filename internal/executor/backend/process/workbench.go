package process

import (
	"context"
	"slices"

	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/executor/runtimes/builders/go/serve"
	"github.com/tenon-faas/tenon/internal/executor/runtimes/native"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/tenant"
)

var (
	_ backend.Sandboxer     = (*Backend)(nil)
	_ backend.SandboxSharer = (*Backend)(nil)
	_ backend.Sleeper       = bench{}
)

// A bench is an instance that runs a workbench, for an exec or for what users call a sandbox.
type bench struct {
	*instance

	variables []string
}

// SandboxRuntime implements backend.SandboxSharer.
func (b *Backend) SandboxRuntime(t *tenant.Tenant, language string) string {
	if t.Info().Bounds != b.nobody.Info().Bounds {
		return ""
	}
	return native.Workbench + language
}

// OpenSandbox implements backend.Sandboxer.
func (b *Backend) OpenSandbox(ctx context.Context, t *tenant.Tenant, spec backend.SandboxSpec) (_ backend.Sandbox, err error) {
	in, _ := spec.Spare.(*instance)
	if in == nil {
		if in, err = b.startWorkbench(ctx, t, native.Workbench); err != nil {
			return nil, err
		}
	}
	in.loaded.Store(true)
	in.narrowed.Store(spec.Egress)
	request, err := spec.Load.Request()
	if err == nil {
		err = in.place(ctx, spec.Load, request, spec.Caller)
	}
	if err != nil {
		_ = in.Stop(context.WithoutCancel(ctx)) // with no deadline, it does not fail
		return nil, loadFailure(err)
	}
	opened := bench{instance: in}
	if spec.Caller != "" {
		opened.variables = in.gatewayVariables()
	}
	return opened, nil
}

// startWorkbench is start for one of the runtimes that SandboxRuntime names.
func (b *Backend) startWorkbench(ctx context.Context, t *tenant.Tenant, runtime string) (*instance, error) {
	s, err := b.newSandbox(t)
	if err != nil {
		return nil, err
	}
	in := &instance{sandbox: s, exited: make(chan struct{}), isWorkbench: true}
	in.callerKey = in.id
	return in.startJob(ctx, false, func(ctx context.Context) (job, error) { return in.prepareWorkbench(ctx, runtime) })
}

// prepareWorkbench offers every interpreter that the machine has.
func (in *instance) prepareWorkbench(ctx context.Context, runtime string) (j job, err error) {
	if err := in.makeDirs("userfunc", "secrets", "configs"); err != nil {
		return j, err
	}
	for _, language := range []runtimes.Language{runtimes.Node, runtimes.Python} {
		if in.backend.tools.check(language) != nil {
			continue
		}
		if err := in.offerTools(ctx, &j, language.Image("env")); err != nil {
			return j, err
		}
	}
	j.dir, j.outlastsBounds = "/tmp", true
	j.args = []string{in.mount(in.backend.self, "/runtime/tenon", false), native.Flag, runtime}
	j.env = []string{serve.ListenFD + "=3"}
	j.listener, in.socket, err = in.backend.sockets.listen(in.id)
	return j, err
}

func (b bench) Workbench() workbench.Client {
	return workbench.Client{Transport: b.client().Transport, URL: runtimeURL}
}

func (b bench) Variables() []string { return b.variables }

// WatchBounds leaves out open files, which take long to count, and whose error names them.
func (b bench) WatchBounds() func() []string {
	bounds := b.bounds(b.group.Load(), b.walls.capped(cgroup.Limits{}))
	bounds = slices.DeleteFunc(bounds, func(bound *bound) bool { return bound.name == "max-open-files" })
	met := func() (names []string) {
		for _, bound := range bounds {
			if bound.met() {
				names = append(names, bound.name)
			}
		}
		return names
	}
	met() // what earlier commands have met is theirs
	return met
}

// Freeze says nothing in the log of a sandbox that is at work, since that is simply left running.
func (b bench) Freeze(ctx context.Context) (int64, error) {
	ctx, cancel := b.during(ctx)
	defer cancel()
	return 0, b.freezeIfIdle(ctx)
}
