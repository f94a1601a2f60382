package async

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// A Delivery makes one attempt at a call or a run that has been claimed, and records it.
type Delivery func(context.Context)

// A Lane is that of a function's runs. They share their tenant's deliveries with its async calls, and drain with them.
type Lane struct {
	Tenant    *tenant.Tenant
	Functions *catalog.Catalog
	Function  string

	state *tenantState
}

// Pause keeps the lane's runs in the store for a moment, since none can be delivered. It returns for how long.
func (l Lane) Pause() time.Duration {
	l.state.pause(store.RunLanePrefix + l.Function)
	return postponement
}

// IsBlameless reports whether an attempt got no reply for a reason of Tenon's own.
func (l Lane) IsBlameless(attempt context.Context, err error) bool {
	return l.state.isBlameless(attempt, err)
}

// Persist keeps trying a commit while the store is down, and reports whether it has worked.
func (l Lane) Persist(ctx context.Context, commit func(context.Context) error) bool {
	return l.state.persist(ctx, commit)
}

// WakeRuns has this process look at a function's runs after a time, if it delivers them and would otherwise be late.
func (q *Queue) WakeRuns(t store.Tenant, function string, after time.Duration) {
	if after > pollInterval {
		return
	}
	switch s := q.stateOf(t.Name, t.UID); {
	case s == nil:
	case after <= 0:
		s.wake(store.RunLanePrefix + function)
	default:
		s.claims.AddAfter(store.RunLanePrefix+function, after)
	}
}
