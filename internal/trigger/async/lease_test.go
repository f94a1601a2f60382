package async

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/sqlitetest"
)

func TestAnAttemptLastsOnlyAsLongAsItsLease(t *testing.T) {
	const forever = time.Hour
	for name, c := range map[string]struct {
		// failure is that of a renewal at a time since the claim.
		failure func(ctx context.Context, at time.Duration) error
		want    time.Duration
	}{
		"renewals work":         {func(context.Context, time.Duration) error { return nil }, forever},
		"another has the call":  {func(context.Context, time.Duration) error { return store.ErrClaimLost }, 5 * time.Second},
		"the store is down":     {func(context.Context, time.Duration) error { return store.ErrUnavailable }, 18 * time.Second},
		"the store hangs":       {func(ctx context.Context, _ time.Duration) error { <-ctx.Done(); return ctx.Err() }, 18 * time.Second},
		"an outage ends early":  {downBetween(0, 16*time.Second), forever},
		"an outage begins late": {downBetween(12*time.Second, forever), 28 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, shop := sqlitetest.Start(t), store.Tenant{Name: "shop", UID: "uid"}
				if _, err := s.Add(t.Context(), shop, store.NewCall{ID: "a", Function: "work"}); err != nil {
					t.Fatal(err)
				}
				calls, _, err := s.Claim(t.Context(), shop, "work", 1, LeaseTime)
				if err != nil {
					t.Fatal(err)
				}
				began := time.Now()
				leased, release := KeepLease(t.Context(), calls[0], func(ctx context.Context, call store.Call) (store.Call, error) {
					if err := c.failure(ctx, time.Since(began)); err != nil {
						return call, err
					}
					call.Due = call.Now().Add(LeaseTime)
					return call, nil
				})
				defer release()
				select {
				case <-leased.Done():
				case <-time.After(forever):
				}
				if got, cause := time.Since(began), context.Cause(leased); got != c.want ||
					errors.Is(cause, errLeaseLost) != (c.want < forever) {
					t.Errorf("it lasted %v and ended with %v, want %v", got, cause, c.want)
				}
			})
		})
	}
}

func downBetween(from, until time.Duration) func(context.Context, time.Duration) error {
	return func(_ context.Context, at time.Duration) error {
		if at >= from && at < until {
			return store.ErrUnavailable
		}
		return nil
	}
}
