package executor

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/lease"
)

// A round is one plan for one function.
type round struct {
	*site
	*function

	routers routers
	now     time.Time
	fn      *v1.Function // nil if it has been deleted
	target  *target      // nil if there is a problem
	problem error        // why no instance can be started
	full    bool
}

// plan brings one function's instances into line, and tells the routers.
func (s *site) plan(_ context.Context, name string) error {
	grant, to := s.decide(name)
	for _, r := range to {
		r.Grant(grant) // not under the lock, since a router answers at once
	}
	return nil
}

func (s *site) decide(name string) (lease.Grant, []router) {
	r := &round{site: s, routers: *s.routers.Load(), now: time.Now(), fn: s.objects.functions.Get(name)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.fn == nil {
		delete(s.counts, name)
	}
	if s.functions[name] == nil && (!r.standing() || s.leaving) {
		return lease.Grant{}, nil
	}
	r.function = s.functionLocked(name)

	r.listen()
	waiting, _ := r.demand()
	r.aim(waiting)
	switch {
	case r.fn == nil || s.leaving && waiting == 0:
		cancelStarts(r.starting)
		r.withdrawIf(func(*instance) bool { return true })
		r.workload.withdraw()
	case r.standing() && s.opts.Deployer != nil:
		r.withdrawIf(func(*instance) bool { return true })
		r.planWorkload()
	case r.standing():
		r.planShared()
	default:
		r.workload.withdraw()
		r.planPooled()
	}
	grant, to := r.publish(waiting)
	if r.workload.exists && !r.workload.serving && !s.leaving {
		s.deploys.Add(name) // to remove it, once no call is in it
	}
	if r.finished() {
		s.watchDataLocked(name, nil)
		delete(s.functions, name)
	}
	return grant, to
}

// standing reports whether the function has instances without being called.
func (r *round) standing() bool { return r.fn != nil && r.fn.Executor() != v1.ExecutorPool }

// listen takes in what the routers have said of each instance, and stops those
// that they have let go.
func (r *round) listen() {
	gone := func(id string) bool { _, ok := r.routers[id]; return !ok }
	maps.DeleteFunc(r.usages, func(id string, _ usage) bool { return gone(id) })
	for _, in := range r.instances {
		for id, u := range r.usages {
			held, ok := u.Held[in.ID()]
			if ok && in.state == orphaned {
				in.state, in.holder = leased, r.routers[id].holder
			}
			if ok && in.holder.ID == id {
				in.busy, in.lastUsed, in.idleAsOf = held.Busy, u.at.Add(-held.Idle), time.Time{}
				if u.Peak > 0 {
					in.idleAsOf = u.at
				}
			}
			if held.Spent && in.live() {
				in.exited = true // or as good as
			}
		}

		switch {
		case in.state == withdrawn:
			// Whoever has seen a Grant without it will not call it again.
			if in.announced && r.letGo(in) {
				r.stopLocked(in)
			}
		case !in.live():
		case in.exited, in.state == leased && !in.shared && gone(in.holder.ID):
			in.withdraw()
		case in.state == orphaned && r.letGo(in): // its router has ended, perhaps in mid-call
			in.withdraw()
		case in.state == leased && !in.shared && r.released(in.holder.ID, in.ID()):
			in.state, in.holder, in.busy, in.idleAsOf = free, lease.Holder{}, false, time.Time{}
			if in.once {
				in.withdraw() // it may have had its call
			}
		}
	}
}

// letGo reports whether every router that may have called an instance is done with it.
func (r *round) letGo(in *instance) bool {
	for id := range r.routers {
		if (in.holder.ID == "" || in.holder.ID == id) && !r.released(id, in.ID()) {
			return false
		}
	}
	return in.holder.ID != "" || !r.awaited.Load()
}

// aim works out what the instances should be made of. While that cannot be told,
// as when a package is about to arrive, those that there are keep serving.
func (r *round) aim(waiting int) {
	if r.fn == nil {
		r.watchDataLocked(r.name, nil)
		return
	}
	r.withdrawIf(func(in *instance) bool { return !strings.HasPrefix(in.version, lineage(r.fn)) })
	t, err := r.resolve(r.fn)
	needed := err == nil && (r.standing() || waiting+len(r.live())+len(r.starting) > 0)
	if needed {
		r.watchDataLocked(r.name, dataKeys(r.fn))
		err = r.addDataLocked(t)
	} else {
		r.watchDataLocked(r.name, nil)
	}
	if r.problem = err; err != nil {
		return
	}
	if !needed {
		t.data = r.wanted.data // not watched just now
	}
	if t.identity != r.wanted {
		r.wanted = t.identity
		cancelStarts(r.starting)
		r.failure, r.crashed = backOff{}, backOff{}
		r.reports.Add(subject{name: r.name})
	}
	if needed {
		r.target = t
	}
}

func (r *round) withdrawIf(match func(*instance) bool) {
	for _, in := range r.instances {
		if in.live() && match(in) {
			in.withdraw()
		}
	}
}

// publish makes the new Grant, and returns it with the routers that need it.
func (r *round) publish(waiting int) (lease.Grant, []router) {
	g := lease.Grant{Key: r.grant.Key, Seq: r.grant.Seq, Full: r.full, Starting: len(r.starting) > 0 || r.workload.starting() && r.problem == nil}
	unannounced := false
	for _, in := range r.instances {
		if in.state == leased || in.state == orphaned {
			g.Instances = append(g.Instances, lease.Instance{ID: in.ID(), Addr: in.Addr(), Shared: in.shared, Holder: in.holder, Slots: in.slots, Once: in.once})
		}
		unannounced = unannounced || in.state == withdrawn && !in.announced
		in.announced = in.state == withdrawn
	}
	if r.workload.serving {
		for _, e := range r.workload.endpoints {
			g.Instances = append(g.Instances, lease.Instance{ID: e.ID, Addr: e.Addr, Shared: true})
		}
	}
	// A failure is told only to calls that are waiting, so no later call meets a stale one.
	if err := r.cannotStart(); err != nil && waiting > 0 && !g.Starting {
		g.Failure, g.Full = err.Error(), true
	}

	changed := !reflect.DeepEqual(g, r.grant) || unannounced
	if changed {
		g.Seq = r.seq.Add(1)
		r.grant = g
	}
	if unannounced {
		r.plans.Add(r.name) // there may be no router to answer
	}
	var to []router
	for id, router := range r.routers {
		// One with the same failure and nothing else may be a new call.
		refuse := g.Failure != "" && len(g.Instances) == 0 && r.usages[id].Waiting > 0
		if changed || refuse || r.behind[id] {
			to = append(to, router)
		}
	}
	clear(r.behind)
	return g, to
}

func (r *round) cannotStart() error {
	switch {
	case errors.Is(r.problem, errReading):
		return nil
	case r.problem != nil:
		return r.problem
	case r.workload.serving:
		return r.workload.problem
	case r.failure.waiting():
		return r.failure.err
	}
	return nil
}

// finished reports whether there is nothing left to know about the function.
func (r *round) finished() bool {
	if len(r.instances)+len(r.starting) > 0 || !r.quiet(r.routers) || r.awaited.Load() {
		return false
	}
	if r.leaving {
		return true // the backend clears workloads all at once
	}
	return !r.workload.exists && (r.fn == nil || !r.standing() && r.failure.err == nil)
}
