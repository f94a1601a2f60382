package async

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/store"
)

// LeaseTime is how soon a call or a run whose router has died is delivered again.
const LeaseTime = 20 * time.Second

// errLeaseLost is why an attempt is cancelled whose call may be given to another router.
var errLeaseLost = errors.New("the lease has been lost")

func (s *tenantState) renew(ctx context.Context, c store.Call) (store.Call, error) {
	return s.queue.opts.Store.Renew(ctx, store.Of(s.tenant), c, LeaseTime)
}

// KeepLease renews the lease of a claimed call or run until release is called. leased ends with errLeaseLost if
// the call has been claimed again, or shortly before the end of a lease that could not be renewed.
func KeepLease[Claimed interface{ LeaseLeft() time.Duration }](
	ctx context.Context, c Claimed, renew func(context.Context, Claimed) (Claimed, error),
) (leased context.Context, release func()) {
	const renewAfter, retryAfter, margin = 5 * time.Second, time.Second, 2 * time.Second
	leased, cancel := context.WithCancelCause(ctx)
	// This is a timer of its own, since a renewal can hang.
	expiry := time.AfterFunc(c.LeaseLeft()-margin, func() { cancel(errLeaseLost) })
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer expiry.Stop()
		for pause := renewAfter; backoff.Sleep(leased, pause); {
			switch renewed, err := renew(leased, c); {
			case errors.Is(err, store.ErrClaimLost):
				cancel(errLeaseLost)
			case err != nil: // the store has logged why
				pause = retryAfter
			default:
				expiry.Reset(renewed.LeaseLeft() - margin)
				pause = renewAfter
			}
		}
	})
	return leased, func() {
		cancel(nil)
		renewing.Wait()
	}
}
