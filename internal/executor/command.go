package executor

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// maxCommands is how many commands a tenant may run at once, whatever its other limits.
	maxCommands = 16
	// maxSandboxes is the same for its execs and sandboxes.
	maxSandboxes = 200
	// A command waits for an idle instance to give up its place for placeWait, and looks every placePoll.
	placeWait, placePoll = 10 * time.Second, 20 * time.Millisecond
)

// RunCommand is an invoke.CommandRunner. The command takes the place of one instance, and is logged and billed as one.
// For a function with a volume, see runWithVolume.
func (e *Executor) RunCommand(ctx context.Context, command invoke.Command) (exitCode int, err error) {
	runner, ok := e.opts.Backend.(backend.Runner)
	if !ok {
		return 0, wire.Problemf(http.StatusNotImplemented, "this server cannot run commands")
	}
	s := e.tenants.Get(command.Key.Namespace)
	if s == nil {
		return 0, errTenantGone(command.Key.Namespace)
	}
	done := make(chan struct{})
	started := s.commands.Go(func(served context.Context) {
		defer close(done)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stop := context.AfterFunc(served, cancel)
		defer stop()
		err = work.Guard(func() (err error) {
			exitCode, err = s.runCommand(ctx, runner, command)
			return err
		})
		if err != nil && served.Err() != nil {
			err = errTenantGone(s.tenant.Name)
		}
	})
	if !started {
		return 0, errTenantGone(s.tenant.Name)
	}
	<-done
	if condition.IsProblem(err) {
		return 0, wire.Problemf(http.StatusConflict, "%v", err).WithCode("function_not_ready")
	}
	return exitCode, err
}

func errTenantGone(namespace string) error {
	return wire.Problemf(http.StatusConflict, "tenant %q is disabled, or the server is stopping", namespace).WithCode("tenant_not_active")
}

func (s *tenantState) runCommand(ctx context.Context, runner backend.Runner, command invoke.Command) (int, error) {
	for {
		if role := s.objects.catalog.VolumeRole(command.Key.Name()); role.Held && !role.Holder {
			return 0, errVolumeHeld(command.Key.Function)
		}
		t, err := s.commandTarget(ctx, command.Key)
		if err != nil {
			return 0, err
		}
		if t.Function.Spec.Volume == "" {
			return s.runApart(ctx, runner, t, command)
		}
		exitCode, err := s.runWithVolume(ctx, runner, t, command)
		if !errors.Is(err, errOutdated) { // or else it has changed while the command waited for its instance
			return exitCode, err
		}
	}
}

// runApart runs a command in a process or a pod of its own.
func (s *tenantState) runApart(ctx context.Context, runner backend.Runner, t plan.Target, command invoke.Command) (int, error) {
	if err := s.awaitPlace(ctx, false); err != nil {
		return 0, err
	}
	defer s.freePlace(false)

	spec := backend.Spec{Environment: t.Environment, Version: t.Version.String(), Function: t.Function, Variables: t.Variables}
	load := s.load(t)
	load.Variables = nil // the command has them from its start
	load.Output = func(id string) io.WriteCloser { return s.openOutput(t, id, command.Output) }
	return runTimed(ctx, command, func(ctx context.Context) (int, error) { return runner.Run(ctx, s.tenant, spec, load, command.Line) })
}

// runTimed begins a command, and has run carry it out within the command's timeout.
func runTimed(ctx context.Context, command invoke.Command, run func(context.Context) (int, error)) (int, error) {
	if err := command.Begin(); err != nil {
		return 0, err
	}
	timed, cancel := context.WithTimeout(ctx, command.Timeout)
	defer cancel()
	exitCode, err := run(timed)
	if err != nil && errors.Is(timed.Err(), context.DeadlineExceeded) && ctx.Err() == nil {
		return 0, wire.Problemf(http.StatusRequestTimeout, "the command did not end within %v, and was stopped", command.Timeout).
			WithCode("command_timeout")
	}
	return exitCode, err
}

// commandTarget returns what an instance of a function or a version would be made of now.
func (s *tenantState) commandTarget(ctx context.Context, key lease.Key) (plan.Target, error) {
	fn := s.function(key.Name())
	if err := checkRunsCommands(fn, key.Function); err != nil {
		return plan.Target{}, err
	}
	t, err := s.resolve(fn, key.Version)
	if err != nil {
		return t, err
	}
	err = s.addData(&t, func(key dataKey) (string, map[string][]byte, error) { return s.readData(ctx, key) })
	return t, err
}

// checkRunsCommands says why a function has nothing to run a command in. fn is nil if there is none of that name.
func checkRunsCommands(fn *v1.Function, name string) error {
	const code = "no_commands"
	switch {
	case fn == nil || catalog.IsEmpty(fn):
		return wire.Problemf(http.StatusNotFound, "function %q does not exist, or has never been live; deploy it first", name)
	case fn.Spec.Style == v1.StyleStatic:
		return wire.Problemf(http.StatusConflict, "function %q is a static site, which has files and no process to run a command in; "+
			"give the command to a function that has code", name).WithCode(code)
	case fn.Executor() == v1.ExecutorContainer:
		return wire.Problemf(http.StatusConflict, "function %q is a container image, in which Tenon starts only the image's own command; "+
			"give the command to a function that has code", name).WithCode(code)
	default:
		return nil
	}
}

// awaitPlace counts a command or a sandbox among the tenant's instances. At a limit, an idle instance makes room.
func (s *tenantState) awaitPlace(ctx context.Context, isSandbox bool) error {
	giveUp := time.Now().Add(placeWait)
	for {
		mayFree, err := s.takePlace(isSandbox)
		if err == nil || !mayFree || time.Now().After(giveUp) {
			return err
		}
		s.mu.Lock()
		evicted := s.state.Evict(false)
		s.mu.Unlock()
		if evicted != "" {
			s.plans.Add(evicted)
		} else if s.serverRoom() == 0 {
			s.reclaim()
		}
		if !backoff.Sleep(ctx, placePoll) {
			return ctx.Err()
		}
	}
}

// takePlace returns the limit that is in the way, if one is, and whether stopping an instance may free a place.
func (s *tenantState) takePlace(isSandbox bool) (mayFree bool, err error) {
	limit := s.tenant.Info().MaxInstances.Int()
	s.mu.Lock()
	defer s.mu.Unlock()
	if isSandbox && s.sandboxes >= maxSandboxes {
		return false, wire.Problemf(http.StatusTooManyRequests, "the tenant has %d execs and sandboxes already; end one", maxSandboxes)
	}
	if !isSandbox && s.state.Commands-s.sandboxes >= maxCommands {
		return false, wire.Problemf(http.StatusTooManyRequests, "the tenant runs %d commands already; wait for one to end", maxCommands)
	}
	if limit > 0 && s.state.Size() >= limit {
		return s.state.Commands < limit, wire.Problemf(http.StatusTooManyRequests,
			"a command or a sandbox counts as an instance, and all %d of the tenant's are busy; "+
				"try later, or have its operator raise the annotation %s",
			limit, v1.AnnotationMaxInstances)
	}
	if !s.share.Take(1) {
		return true, wire.Problemf(http.StatusTooManyRequests,
			"a command or a sandbox counts as an instance, and the tenant has its share of those that this server has room for; try later")
	}
	s.state.Commands++
	if isSandbox {
		s.sandboxes++
	}
	return false, nil
}

// freePlace also wakes the functions that may have been waiting for the place.
func (s *tenantState) freePlace(isSandbox bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.share.Add(-1)
	if isSandbox {
		s.sandboxes--
	}
	for _, waiting := range s.state.CommandEnded() {
		s.plans.Add(waiting)
	}
}
