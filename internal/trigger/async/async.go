// Package async delivers the calls that were accepted with 202, at least once.
//
// Each function has a lane in the store. A router claims from a lane only what it
// can start at once, under a lease that it renews, so any number of routers can share
// the work, and a backlog costs no memory. A router that accepts a call claims it at once. One query
// a second finds all the rest: retries, and what another router has left.
//
// envelope.go is what is stored, lanes.go claims, lease.go keeps a claim, deliver.go makes an attempt, verdict.go
// decides what follows it, destination.go passes the result on, and report.go and routes.go show calls to people.
// runs.go lets the runs of workflows have lanes too.
package async

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/wire"
)

// pollInterval is how long work that this process has not heard of can go unnoticed.
const pollInterval = time.Second

// Options configure a Queue. With no Functions, it only accepts calls, for routers to deliver.
type Options struct {
	Store *store.Store
	// Functions leads to this process's own router.
	Functions *invoke.Client
	// Served returns a tenant that the router takes calls for, and its functions, or nil.
	Served func(namespace string) (*tenant.Tenant, *catalog.Catalog)
	// ClaimRuns claims up to n of the runs in a lane, and returns when the next is due, or the zero time.
	ClaimRuns func(lane Lane, n int) (_ []Delivery, next time.Time)
	// Deliveries are what all tenants share.
	Deliveries *share.Pool
	Log        *slog.Logger
}

// A Queue is a tenant.Subscriber. It holds nothing for a tenant until that has a call.
type Queue struct {
	opts     Options
	tenants  tenant.Holder[tenantState]
	draining atomic.Bool
}

// New returns a Queue with no tenants.
func New(opts Options) *Queue { return &Queue{opts: opts} }

// Accept returns a call's ID once it is on disk. fn is what the call's Key stands for.
func (q *Queue) Accept(ctx context.Context, t *tenant.Tenant, fn *v1.Function, call invoke.Async) (string, error) {
	if call.Delay.For > 0 {
		now, err := q.opts.Store.Now(ctx)
		if err != nil {
			return "", err
		}
		call.Delay = wire.Delay{Until: now.Add(call.Delay.For)}
	}
	id, err := q.opts.Store.Add(ctx, store.Of(t), newCall(fn, call, origin{}))
	store.CountRefusal(t, err)
	if err != nil {
		return "", err
	}
	if s := q.stateOf(t.Name, string(t.UID)); s != nil {
		s.accepted.Add(1)
		s.wake(fn.Name)
	}
	return idPrefix + id, nil
}

// Cancel deletes a call whose delivery has not begun. For any other it fails with store.ErrCallBegun.
func (q *Queue) Cancel(ctx context.Context, t store.Tenant, id string) error {
	stored, ok := parseID(id)
	if !ok {
		return errNoCall(t, id)
	}
	err := q.opts.Store.CancelCall(ctx, t, stored)
	if errors.Is(err, store.ErrNotFound) {
		return errNoCall(t, id)
	}
	return err
}

// SetAside makes a dead letter of a call to fn that has failed elsewhere, so that it can be redriven as an async one.
func (q *Queue) SetAside(ctx context.Context, t *tenant.Tenant, fn *v1.Function, f invoke.Failed) error {
	c := newCall(fn, invoke.Async{Call: f.Call}, origin{replyTopic: f.ReplyTopic})
	return q.opts.Store.AddDeadLetter(ctx, store.Of(t), store.Call{
		ID: c.ID, Function: c.Function, Attempts: f.Attempts, Reason: f.Reason,
		Request: c.Request, Reply: encode(storedReply{Status: f.Status, Body: f.Reply}.excerpt()),
	})
}

// stateOf returns nil unless this process delivers the calls of that very namespace.
func (q *Queue) stateOf(namespace, uid string) *tenantState {
	if q.opts.Functions == nil {
		return nil
	}
	t, functions := q.opts.Served(namespace)
	if t == nil || string(t.UID) != uid {
		return nil
	}
	s, _ := q.tenants.Ensure(t, func() *tenantState { return newTenantState(q, t, functions) }) // nil if it has just ended
	return s
}

// Run looks for work, until ctx ends.
func (q *Queue) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		lanes, _ := q.opts.Store.Lanes(ctx, pollInterval) // the store logs its failures
		for _, lane := range lanes {
			if s := q.stateOf(lane.Tenant.Name, lane.Tenant.UID); s != nil {
				s.claims.AddAfter(lane.Function, max(time.Until(lane.Due), 0))
			}
		}
	}, pollInterval)
	return nil
}

// Drain claims nothing more, and returns once every attempt has been recorded, or ctx has ended.
func (q *Queue) Drain(ctx context.Context) {
	q.draining.Store(true)
	for _, s := range q.tenants.All() {
		_ = s.drain(ctx) // what is cut short is delivered again
	}
}

// Join does nothing: Run finds a tenant's calls.
func (*Queue) Join(context.Context, *tenant.Tenant) error { return nil }

// Leave waits for t's attempts in progress. Its other calls stay in the store.
func (q *Queue) Leave(ctx context.Context, t *tenant.Tenant) error {
	if s := q.tenants.Get(t.Name); s != nil {
		return s.drain(ctx)
	}
	return nil
}

// Holds counts the namespace's attempts in progress, and the timers of its lanes.
func (q *Queue) Holds(namespace string) map[string]int {
	holds := map[string]int{"deliveries": 0, "timers": 0}
	if s := q.tenants.Get(namespace); s != nil {
		holds["deliveries"] = int(s.deliveries.Held())
		holds["timers"] = s.claims.Timers()
	}
	return holds
}
