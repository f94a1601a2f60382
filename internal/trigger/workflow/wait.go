package workflow

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/store"
)

// longestWait is how long one request waits for a run's end. It is less than proxies allow.
const longestWait = 25 * time.Second

// waiters are the requests that wait for runs' ends. Each removes itself.
type waiters struct {
	mu    sync.Mutex
	byRun map[runName][]chan store.Run
}

type runName struct{ uid, function, id string }

// listen returns a channel that gets the run if this process ends it, and what stops that.
func (w *waiters) listen(t store.Tenant, function, id string) (ended <-chan store.Run, stop func()) {
	name, own := runName{t.UID, function, id}, make(chan store.Run, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byRun == nil {
		w.byRun = map[runName][]chan store.Run{}
	}
	w.byRun[name] = append(w.byRun[name], own)
	return own, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.byRun[name] = slices.DeleteFunc(w.byRun[name], func(other chan store.Run) bool { return other == own })
		if len(w.byRun[name]) == 0 {
			delete(w.byRun, name)
		}
	}
}

func (w *waiters) tell(t store.Tenant, run store.Run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiter := range w.byRun[runName{t.UID, run.Function, run.ID}] {
		select {
		case waiter <- run:
		default:
		}
	}
}

// await returns the run that first gives once it has ended, or as it is after longestWait. ref names that run.
// Another process may end it, so the store is asked too.
func (e *Engine) await(ctx context.Context, t store.Tenant, ref store.RunRef, first func() (store.Run, error)) (store.Run, error) {
	ended, stop := e.waiters.listen(t, ref.Function, ref.ID)
	defer stop()
	run, err := first()
	giveUp := time.Now().Add(longestWait)
	poll := backoff.Doubling(100*time.Millisecond, time.Second)
	for err == nil && !run.State.Ended() && time.Now().Before(giveUp) {
		select {
		case run = <-ended:
		case <-time.After(poll.Step()):
			run, err = e.opts.Store.FindRun(ctx, t, ref)
		case <-ctx.Done():
			return run, nil
		}
	}
	return run, err
}
