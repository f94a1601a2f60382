package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// sandboxPoolTime is how long a tenant's last exec keeps spares waiting for the next.
	sandboxPoolTime = 10 * time.Minute
	sandboxPoolSize = 2
	// sandboxPoolPrefix begins the name under which a tenant wants those. No Environment can have it.
	sandboxPoolPrefix = wire.ExecName + " "
)

// ErrTenantLeft is why a sandbox has ended whose tenant is no longer served by this process.
var ErrTenantLeft = errors.New("its tenant was disabled, or the server has stopped")

// A SandboxOrder asks for the instance of an exec or a sandbox.
type SandboxOrder struct {
	// Language chooses the image, unless Function does. With Warm, that interpreter is started beforehand if it can be.
	Language runtimes.Language
	Warm     bool
	// Function, if set, gives it the code of that function's live release, and nothing else of it.
	Function string
	Egress   *egress.Rules
	TenonURL bool
	Lifetime time.Duration
	// Once says that it is for one command, which may finish when the tenant leaves.
	Once bool
	// Notices gets what Tenon writes to its log.
	Notices io.Writer
}

// A Sandbox takes the place of one instance until it is closed, and is billed as one. It is never evicted.
type Sandbox struct {
	backend.Sandbox

	// Code is where it has the function's, or "".
	Code string
	// CodeFile is the name that the code had, should it be a lone file.
	CodeFile string
	// MaySleep says that it is a backend.Sleeper, and that the server lets instances sleep.
	MaySleep bool

	tenant *tenant.Tenant
	ctx    context.Context
	end    context.CancelCauseFunc
	free   func()
}

// Context ends with the sandbox, and has the cause.
func (b *Sandbox) Context() context.Context { return b.ctx }

// Close ends the sandbox for a reason. Its place is free at once, and its processes go a moment later.
func (b *Sandbox) Close(cause error) {
	b.end(cause)
	b.free()
}

// Variables returns what a command that starts now needs, as NAME=VALUE.
func (b *Sandbox) Variables() (all []string) {
	if len(b.tenant.Info().Credentials) > 0 {
		for name, value := range trustVariables(true) {
			all = append(all, name+"="+value)
		}
	}
	return append(all, b.Sandbox.Variables()...)
}

// OpenSandbox returns a Sandbox, which must be closed. ctx bounds only its start.
func (e *Executor) OpenSandbox(ctx context.Context, t *tenant.Tenant, order SandboxOrder) (*Sandbox, error) {
	s := e.tenants.Get(t.Name)
	if s == nil || s.tenant != t {
		return nil, errTenantGone(t.Name)
	}
	type outcome struct {
		sandbox *Sandbox
		err     error
	}
	opened := make(chan outcome, 1)
	started := s.commands.Go(func(served context.Context) {
		starting, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(served, cancel)()
		b, err := s.openSandbox(starting, order)
		if err != nil && served.Err() != nil {
			err = errTenantGone(t.Name)
		}
		if err == nil && order.Once {
			s.execs.Add(1)
			defer s.execs.Add(-1)
		}
		opened <- outcome{b, err}
		if err == nil {
			s.keepSandbox(served, b)
		}
	})
	if !started {
		return nil, errTenantGone(t.Name)
	}
	result := <-opened
	if condition.IsProblem(result.err) {
		return nil, wire.Problemf(http.StatusConflict, "%v", result.err).WithCode("function_not_ready")
	}
	return result.sandbox, result.err
}

func (s *tenantState) openSandbox(ctx context.Context, order SandboxOrder) (*Sandbox, error) {
	spec, err := s.sandboxSpec(ctx, order)
	if err != nil {
		return nil, err
	}
	if err := s.awaitPlace(ctx, true); err != nil {
		return nil, err
	}
	b := &Sandbox{tenant: s.tenant, free: sync.OnceFunc(func() { s.freePlace(true) })}
	if b.Sandbox, err = s.startSandbox(ctx, order, spec); err != nil {
		b.free()
		return nil, err
	}
	if request, err := spec.Load.Request(); err == nil && spec.Load.Code != nil {
		b.Code = "/userfunc/" + request.CodeName()
		b.CodeFile = loneName(spec.Load)
	}
	_, isSleeper := b.Sandbox.(backend.Sleeper)
	b.MaySleep = isSleeper && s.capabilities.Sleep && s.opts.SleepMemory > 0
	b.ctx, b.end = context.WithCancelCause(context.WithoutCancel(s.tenant.Context()))
	b.OnExit(b.end)
	return b, nil
}

// loneName returns the name of the file that a function's entry point names.
func loneName(load backend.Load) string {
	stem, _, _ := strings.Cut(path.Base("/"+load.Function.Spec.Package.FunctionName), ".")
	language, _ := runtimes.ForImage(load.Environment.Spec.Runtime.Image, "env")
	extension := map[runtimes.Language]string{runtimes.Python: ".py", runtimes.Node: ".js", runtimes.Shell: ".sh"}[language]
	return cmp.Or(strings.TrimPrefix(stem, "/"), "main") + extension
}

// keepSandbox removes a sandbox once it has ended, or the tenant has.
func (s *tenantState) keepSandbox(served context.Context, b *Sandbox) {
	select {
	case <-b.ctx.Done():
	case <-served.Done():
	}
	b.Close(ErrTenantLeft)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(served), stopTimeout)
	defer cancel()
	if err := b.Stop(ctx); err != nil {
		s.log().Warn("cannot remove a sandbox; it ends at its time limit, or with its tenant", "error", err)
	}
}

// startSandbox takes a spare if there is one, and otherwise waits for the tenant's turn to start an instance.
func (s *tenantState) startSandbox(ctx context.Context, order SandboxOrder, spec backend.SandboxSpec) (b backend.Sandbox, err error) {
	sandboxer := s.opts.Backend.(backend.Sandboxer)
	language := runtimes.Shell
	if order.Warm {
		language = order.Language
	}
	if runtime := s.wantSandboxes(language); runtime != "" {
		var release func()
		spec.Spare, release = s.shared.take(s.tenant, runtime)
		defer release()
	}
	if spec.Spare != nil {
		return sandboxer.OpenSandbox(ctx, s.tenant, spec)
	}
	err = s.starts.DoFor(ctx, s.tenant.Name, longestTurn, func() (err error) {
		b, err = sandboxer.OpenSandbox(ctx, s.tenant, spec)
		return err
	})
	return b, err
}

// wantSandboxes has a shared pool keep spares for a while, and returns its name. That is "" if the tenant can use none.
func (s *tenantState) wantSandboxes(language runtimes.Language) (runtime string) {
	sharer, ok := s.opts.Sharer.(backend.SandboxSharer)
	if !ok {
		return ""
	}
	runtime = sharer.SandboxRuntime(s.tenant, string(language))
	s.mu.Lock()
	defer s.mu.Unlock()
	if runtime != "" && !s.leaving {
		s.lastExec = time.Now()
		s.wantLocked(sandboxPoolPrefix+runtime, want{runtime, sandboxPoolSize})
		s.refills.AddAfter(sandboxPoolPrefix+runtime, sandboxPoolTime)
	}
	return runtime
}

// expireSandboxPool is refill for a name that wantSandboxes has made. It reports whether name is one.
func (s *tenantState) expireSandboxPool(name string) bool {
	if !strings.HasPrefix(name, sandboxPoolPrefix) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := sandboxPoolTime - time.Since(s.lastExec); left > 0 && !s.leaving && !s.tenant.Paused() {
		s.refills.AddAfter(name, left)
	} else {
		s.wantLocked(name, want{})
	}
	return true
}

func (s *tenantState) sandboxSpec(ctx context.Context, order SandboxOrder) (backend.SandboxSpec, error) {
	spec := backend.SandboxSpec{Egress: order.Egress, Lifetime: order.Lifetime}
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: s.tenant.Name, Name: wire.ExecName}}
	var err error
	if order.Function != "" {
		spec.Load, err = s.codeOf(order.Function, fn)
	} else {
		spec.Load.Environment, err = s.plainEnvironment(ctx, order.Language)
	}
	if err != nil {
		return spec, err
	}
	spec.Load.Function = fn
	if len(s.tenant.Info().Credentials) > 0 || !order.Warm { // a sandbox may outlast the tenant's first credential
		spec.Load.Files = s.withTrust(nil)
	}
	spec.Load.Output = func(id string) io.WriteCloser {
		out := s.openOutput(plan.Target{Function: fn, Environment: spec.Load.Environment}, id, nil)
		out.Writer = io.MultiWriter(out.Writer, order.Notices)
		return out
	}
	if order.TenonURL {
		spec.Caller = cmp.Or(order.Function, wire.ExecName)
	}
	return spec, nil
}

// codeOf returns a load that has only a function's code, and tells as how that is laid out.
func (s *tenantState) codeOf(function string, as *v1.Function) (backend.Load, error) {
	fn := s.function(lease.Key{Function: function}.Name())
	if err := checkRunsCommands(fn, function); err != nil {
		return backend.Load{}, err
	}
	t, err := s.resolve(fn, "")
	if err != nil {
		return backend.Load{}, err
	}
	whole := s.load(t)
	as.Spec = v1.FunctionSpec{Package: fn.Spec.Package, Style: whole.Style(), WorkingDir: fn.Spec.WorkingDir}
	env := t.Environment.DeepCopy() // whose overlays may have Secrets
	env.Spec.Runtime.Container, env.Spec.Runtime.PodSpec = nil, nil
	return backend.Load{Environment: env, Code: whole.Code, CodeID: whole.CodeID, FileTime: whole.FileTime}, nil
}

// plainEnvironment returns one that no object stands behind.
func (s *tenantState) plainEnvironment(ctx context.Context, language runtimes.Language) (*v1.Environment, error) {
	image, err := s.opts.Image(ctx, string(language))
	if err != nil {
		return nil, fmt.Errorf("find the image for %s: %w", language, err)
	}
	return &v1.Environment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.tenant.Name, Name: string(language)},
		Spec:       v1.EnvironmentSpec{Version: 3, Runtime: v1.Runtime{Image: image}},
	}, nil
}
