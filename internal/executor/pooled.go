package executor

import (
	"cmp"
	"math"
	"slices"
)

const defaultConcurrency = 500

// planPooled is the plan for a poolmgr function: an instance for the calls that
// wait, leased to the router that they wait in, until it has been idle too long.
func (r *round) planPooled() {
	spec := r.fn.Spec
	slots, limit := int(max(spec.RequestsPerPod, 1)), int(cmp.Or(spec.Concurrency, defaultConcurrency))
	if spec.OnceOnly {
		slots, limit = 1, math.MaxInt
	}
	r.withdrawIf(func(in *instance) bool { return in.shared || r.target != nil && in.version != r.target.version() })
	for _, in := range r.live() {
		in.slots, in.once = slots, spec.OnceOnly
	}

	short := r.shortfall(slots)
	for _, in := range r.live() {
		if in.state == free {
			r.lease(in, short)
		}
	}
	needed := 0
	for id, n := range short {
		// A closing router's calls go to another, as soon as one has a lease.
		if n > 0 && (!r.usages[id].Closing || len(r.live()) == 0) {
			needed += n
		}
	}
	r.reap(int(spec.RetainPods))

	// Withdrawn instances count too: their calls are still running.
	r.grow(min(needed, limit-len(r.instances)))
	r.full = len(r.instances)+len(r.starting) >= limit || r.room() <= 0 || r.failure.waiting()
}

// shortfall returns how many more instances each router needs for its waiting
// calls, allowing for leases that it has yet to hear of.
func (r *round) shortfall(slots int) map[string]int {
	short := map[string]int{}
	for id, u := range r.usages {
		short[id] = (u.Waiting + slots - 1) / slots
	}
	for _, in := range r.live() {
		if _, known := r.usages[in.holder.ID].Held[in.ID()]; in.state == leased && !known {
			short[in.holder.ID]--
		}
	}
	return short
}

// lease gives a free instance to the router that needs it most. Even if none
// does, one gets it, so that it is not lost with this leader.
func (r *round) lease(in *instance, short map[string]int) {
	for id, router := range r.routers {
		u := r.usages[id]
		if u.Closing || u.Leaving && u.Waiting == 0 {
			continue
		}
		if in.state == free || short[id] > short[in.holder.ID] {
			in.state, in.holder = leased, router.holder
		}
	}
	if in.state == leased {
		in.busy = true // until its router says otherwise, so that even idletimeout 0 allows a call
		short[in.holder.ID]--
	}
}

// reap withdraws the instances that have been idle for the function's timeout,
// sparing the retain that were used last.
func (r *round) reap(retain int) {
	live := slices.DeleteFunc(r.live(), func(in *instance) bool { return in.state == orphaned })
	slices.SortStableFunc(live, func(a, b *instance) int { return b.lastUsed.Compare(a.lastUsed) })
	for _, in := range live[min(retain, len(live)):] {
		left := r.fn.IdleTimeout() - cmp.Or(in.idleAsOf, r.now).Sub(in.lastUsed)
		switch {
		case in.busy:
		case left <= 0:
			in.withdraw()
		case in.idleAsOf.IsZero():
			r.plans.AddAfter(r.name, left)
		}
	}
}

// room returns how many more instances the tenant's limit allows.
func (s *site) room() int {
	limit := s.tenant.Info().MaxInstances
	if limit == 0 {
		return math.MaxInt32
	}
	for _, f := range s.functions {
		limit -= len(f.instances) + len(f.starting) + len(f.workload.endpoints)
	}
	return limit
}

// makeRoom withdraws the tenant's longest idle pooled instance, so that at the
// tenant's limit one function's idle instances do not keep another from running.
func (s *site) makeRoom() {
	var oldest *instance
	for _, f := range s.functions {
		for _, in := range f.instances {
			if !in.live() {
				return // room is about to come
			}
			if !in.shared && !in.busy && in.state != orphaned && (oldest == nil || in.lastUsed.Before(oldest.lastUsed)) {
				oldest = in
			}
		}
	}
	if oldest != nil {
		oldest.withdraw()
		s.plans.Add(oldest.function)
	}
}
