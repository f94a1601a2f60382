package executor

import (
	"cmp"
	"context"
	"math"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
)

// poolLocked returns an Environment's pool, making it if need be.
func (s *tenantState) poolLocked(environment string) *pool {
	if s.pools[environment] == nil {
		s.pools[environment] = newPool(environment, s.refills, &s.warm)
	}
	return s.pools[environment]
}

// holdRefill is for a cold start, which calls release when it is over.
func (s *tenantState) holdRefill(environment string) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.poolLocked(environment).holdRefillLocked(&s.mu)
}

// takeWarm returns an empty instance that fits spec, or nil.
func (s *tenantState) takeWarm(spec backend.Spec) *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeWarmLocked(spec)
}

func (s *tenantState) takeWarmLocked(spec backend.Spec) *instance {
	p := s.pools[spec.Environment.Name] // which holdRefill has made, unless the pool is shared
	if p == nil {
		return nil
	}
	p.used = true
	inst := s.instances[p.Take(spec.Version)]
	if inst != nil {
		inst.owner = subject{}
	}
	return inst
}

// sharedRuntime names the shared pool that an environment's instances come from, or is "".
func (s *tenantState) sharedRuntime(env *v1.Environment) string {
	if s.opts.Sharer == nil {
		return ""
	}
	return s.opts.Sharer.Runtime(s.tenant, env)
}

// wantLocked records what an Environment asks of a shared pool.
func (s *tenantState) wantLocked(environment string, w want) {
	s.shared.change(s.wants[environment], w)
	if w.size > 0 {
		s.wants[environment] = w
	} else {
		delete(s.wants, environment)
	}
}

// refill brings an Environment's own pool to its size, or asks a shared pool for that size.
func (s *tenantState) refill(_ context.Context, name string) error {
	if s.expireSandboxPool(name) {
		return nil
	}
	subj := subject{environment: true, name: name}
	spec := backend.Spec{Environment: s.objects.environments.Get(name), Pooled: true}
	var size int
	var shared want
	if env := spec.Environment; env != nil && s.opts.Backend.Check(env, nil) == nil {
		spec.Version = s.emptyVersion(env)
		if runtime := s.sharedRuntime(env); runtime != "" {
			shared = want{runtime, env.PoolSize()}
		} else {
			size = env.PoolSize()
		}
	}
	warmUp := func(ctx context.Context) (*instance, plan.Instance, error) {
		inst, err := s.startEmpty(ctx, s.warmUps, spec)
		return inst, plan.Instance{Version: spec.Version}, err
	}
	limits := s.tenant.Info().Limits

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leaving || s.tenant.Paused() {
		size, shared = 0, want{}
	}
	s.wantLocked(name, shared)
	if spec.Environment == nil {
		delete(s.noVariables, name)
	}
	empty := s.poolLocked(name).refillLocked(s.tasks.Context(), &s.budget, refillGoal{
		version: spec.Version,
		size:    size,
		room:    s.serverRoom(),
		most:    cmp.Or(limits.MaxWarm.Int(), limits.MaxInstances.Int(), math.MaxInt32),
		start:   func(batch context.Context) { s.start(batch, subj, warmUpTimeout, warmUp) },
		stop:    func(id string) { s.tasks.Go(func(context.Context) { s.stop(id) }) },
	})
	if empty {
		delete(s.pools, name)
	}
	s.reports.Add(subj)
	return nil
}
