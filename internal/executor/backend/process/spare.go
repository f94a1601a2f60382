package process

import (
	"context"
	"errors"
	"strings"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/executor/runtimes/native"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// nobody is the tenant of instances that are no tenant's yet. No namespace can have its name,
// and it may reach nothing.
func nobody(bounds tenant.Bounds) *tenant.Tenant {
	t := tenant.New(context.Background(), "(spare)", "")
	t.SetInfo(tenant.Info{Limits: tenant.Limits{Bounds: bounds}})
	return t
}

// Runtime implements backend.Sharer. A runtime reads its limits and some variables only when it
// starts: Node sizes its heap by its memory, for one.
func (b *Backend) Runtime(t *tenant.Tenant, env *v1.Environment) string {
	runtime := env.Spec.Runtime
	language, builtIn := runtimes.ForImage(runtime.Image, "env")
	own, err := variables("runtime", env.Name, runtime.Container, runtime.PodSpec)
	if !builtIn || b.customCommand(runtime.Image) != nil || b.unconfined != nil || err != nil || len(own) > 0 ||
		t.Info().Bounds != b.nobody.Info().Bounds || limits(backend.Spec{Environment: env}) != (cgroup.Limits{}) {
		return ""
	}
	return string(language)
}

// StartSpare implements backend.Sharer.
func (b *Backend) StartSpare(ctx context.Context, runtime string) (backend.Spare, error) {
	var in *instance
	var err error
	if strings.HasPrefix(runtime, native.Workbench) {
		in, err = b.startWorkbench(ctx, b.nobody, runtime)
	} else {
		env := &v1.Environment{Spec: v1.EnvironmentSpec{Runtime: v1.Runtime{Image: runtimes.Language(runtime).Image("env")}}}
		in, err = b.start(ctx, b.nobody, backend.Spec{Environment: env}, true)
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}

// Assign implements backend.Spare.
func (in *instance) Assign(t *tenant.Tenant) error {
	to, err := in.backend.stateOf(t)
	if err != nil {
		return err
	}
	in.loading.Lock() // which keeps it from being released meanwhile
	defer in.loading.Unlock()
	from := in.tenant.Load()
	if err := in.ctx.Err(); err != nil || from.Tenant != in.backend.nobody {
		return errors.Join(errors.New("the instance is not spare"), err)
	}
	// From here on t ends the instance, and waits for it, as if it had started it.
	adopted := t.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, in.cancel)()
		in.moveGroup(to) // here, so that the first call does not wait for the kernel
		<-in.gone
	})
	if !adopted {
		return tenant.ErrEnded
	}
	from.remove(in.sandbox)
	to.add(in.sandbox)
	return in.writePodInfo("namespace", t.Name)
}
