package executor

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
)

// startAttempts allows for a warm instance that died unnoticed.
const startAttempts = 3

// coldStart returns an instance of t: the one that it was tried in, a warm one, or a new one.
func (s *tenantState) coldStart(ctx context.Context, t plan.Target, tried *handover) (inst *instance, known plan.Instance, err error) {
	known = plan.Instance{Version: t.Version.String(), Shared: t.Function.Executor() != v1.ExecutorPool}
	if tried != nil {
		if s.awaitHandover(ctx, tried) {
			return tried.inst, known, nil
		}
		if t.Function.Spec.Volume != "" {
			return nil, known, errStartAgain // once the tried instance is gone
		}
	}
	env := t.Environment
	emptyVersion := s.emptyVersion(env)
	// A dedicated instance is started for this function, with its resources and variables.
	dedicated := known.Shared || needsOwnStart(t) || len(t.Variables) > 0 && s.takesNoVariables(env.Name, emptyVersion)

	var spare backend.Instance
	// A spare will do for a newdeploy function too, which asks no more of its start than a pooled one.
	if runtime := s.sharedRuntime(env); runtime != "" && !needsOwnStart(t) {
		var release func()
		spare, release = s.shared.take(s.tenant, runtime)
		defer release()
	} else if !dedicated {
		release := s.holdRefill(env.Name)
		defer release()
	}

	for range startAttempts {
		load := s.load(t)
		switch {
		case spare != nil:
			inst = s.hold(spare)
			spare = nil
		case dedicated: // it has the function's version, which no pool would take
			spec := backend.Spec{Environment: env, Version: known.Version, Function: t.Function, Variables: t.Variables}
			load.Variables = nil
			inst, err = s.startEmpty(ctx, s.starts, spec)
		default:
			inst, err = s.takeOrStart(ctx, backend.Spec{Environment: env, Version: emptyVersion})
		}
		if inst == nil {
			break
		}

		if len(load.Variables) > 0 && !inst.TakesVariables(ctx) {
			err = errors.New("the runtime takes no variables")
			dedicated = true
			s.noteNoVariables(env.Name, emptyVersion)
		} else {
			err = s.loadInto(ctx, inst, t, load)
		}
		if err == nil {
			return inst, known, nil
		}
		s.stop(inst.ID())
		if condition.IsProblem(err) || ctx.Err() != nil {
			break
		}
	}
	return nil, known, err
}

// takeOrStart returns an empty instance from the Environment's pool, or else a new one.
func (s *tenantState) takeOrStart(ctx context.Context, spec backend.Spec) (*instance, error) {
	if inst := s.awaitWarm(ctx, spec); inst != nil {
		return inst, nil
	}
	return s.startEmpty(ctx, s.starts, spec)
}

// loadInto turns an empty instance into one of t.
func (s *tenantState) loadInto(ctx context.Context, inst *instance, t plan.Target, load backend.Load) error {
	load.Output = s.output(t, inst.Instance)
	run := func() error { return inst.Load(ctx, load) }
	var err error
	if t.Function.Spec.Command != "" { // it is the load that starts a process, and so needs a turn
		err = s.starts.DoFor(ctx, s.tenant.Name, longestTurn, run)
	} else {
		err = run()
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	inst.target = t.Version.Objects
	inst.memory = s.memoryLimit(t)
	return nil
}

// takesNoVariables reports whether an Environment's runtime, at that version, has refused variables at a load.
func (s *tenantState) takesNoVariables(environment, version string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.noVariables[environment] == version
}

func (s *tenantState) noteNoVariables(environment, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noVariables[environment] = version
}

// load returns what a backend needs in order to run t.
func (s *tenantState) load(t plan.Target) backend.Load {
	load := backend.Load{
		Function: t.Function, Environment: t.Environment, Release: t.Release,
		Variables: t.Variables, Version: t.Version.String(), Output: s.output(t, nil),
	}
	if t.Environment == nil {
		return load // a container function has its code in its image
	}
	load.Files = t.Files
	if t.TrustsCA {
		load.Files = s.withTrust(t.Files)
	}
	load.FileTime = t.FileTime
	load.Code = func(ctx context.Context) (io.ReadCloser, error) {
		return s.opts.Archives.Open(ctx, s.tenant.Name, t.Code)
	}
	if t.Code.Checksum.Sum != "" || len(t.Code.Literal) > 0 {
		load.CodeID = plan.Digest(t.Code.URL, t.Code.Checksum.Sum, sha256.Sum256(t.Code.Literal),
			s.environmentVersion(t.Environment), t.Function.Spec.Package.FunctionName, t.FileTime, load.Style(), t.Function.Spec.WorkingDir)
	}
	return load
}
