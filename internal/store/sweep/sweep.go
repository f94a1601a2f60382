// Package sweep decides which of the store's rows have outlived their retention or their namespace, and deletes them.
package sweep

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/usage"
)

// A Sweeper deletes what has expired, and the rows of namespaces that have gone.
type Sweeper struct {
	Store     *store.Store
	Retention store.Retention
	Tenants   tenant.Lookup
	Client    client.Reader // not a cache
	// DeletionsRecorded is for a standalone server, which has a record of each deletion and erases by that.
	// There, a namespace that is merely absent may be one that a restored backup does not know of yet.
	DeletionsRecorded bool
}

// Interval returns the pause between sweeps: the shortest retention, but from a second to a minute.
func (s *Sweeper) Interval() time.Duration {
	keep := s.Retention
	usageRetention := cmp.Or(keep.Usage, time.Minute) // with 0, usage is erased with its namespace
	shortest := min(keep.Results, keep.DeadLetters, keep.Logs, keep.Audit, usageRetention)
	return min(max(shortest, time.Second), time.Minute)
}

// Sweep makes one pass, which goes on past a failure. It returns the first.
func (s *Sweeper) Sweep(ctx context.Context) error {
	all, stale, failure := s.Store.Tenants(ctx, s.Retention)
	note := func(err error) { failure = cmp.Or(failure, err) }
	for _, t := range all {
		if s.isGone(ctx, t.Name, types.UID(t.UID)) && (!s.DeletionsRecorded || s.storesNothing(ctx, t)) {
			note(s.Store.Erase(ctx, t))
		}
	}
	err := s.Store.SweepUsage(ctx, s.Retention.Usage, func(a usage.Account) bool {
		return !s.DeletionsRecorded && s.isGone(ctx, a.Name, types.UID(a.UID))
	})
	note(err)
	for _, t := range stale {
		if tenant.Find(s.Tenants, t.Name, types.UID(t.UID)) != nil {
			note(s.Store.Sweep(ctx, t, s.Retention))
		} else { // a disabled tenant's rows are at rest, but for its records
			note(s.Store.SweepRecords(ctx, t, s.Retention))
		}
	}
	return failure
}

// storesNothing reports whether all that is left of t is its name, which a write may have put back after the erasure.
func (s *Sweeper) storesNothing(ctx context.Context, t store.Tenant) bool {
	counts, err := s.Store.Stores(ctx, t.Name, t.UID)
	if err != nil {
		return false
	}
	for _, count := range counts {
		if count != 0 {
			return false
		}
	}
	return true
}

// isGone reports whether a namespace does not exist, and its tenant has left.
func (s *Sweeper) isGone(ctx context.Context, name string, uid types.UID) bool {
	if tenant.Present(s.Tenants, name, uid) {
		return false
	}
	var ns corev1.Namespace // a cache can be behind, so the API is asked too
	err := s.Client.Get(ctx, client.ObjectKey{Name: name}, &ns)
	return apierrors.IsNotFound(err) || err == nil && ns.UID != uid
}
