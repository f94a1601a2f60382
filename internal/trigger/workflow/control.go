package workflow

import (
	"context"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

// send gives a run an event, which it keeps until a wait takes it.
func (e *Engine) send(ctx context.Context, t store.Tenant, ref store.RunRef, event wire.RunEvent) (store.Run, error) {
	if !isName(event.Name) {
		return store.Run{}, wire.Invalid("name", "an event needs a name of 1 to %d characters", maxName)
	}
	if err := checkValue("data", event.Data); err != nil {
		return store.Run{}, err
	}
	return e.change(ctx, t, ref, len(event.Data), func(j journal) error { return j.receive(event) })
}

func isName(name string) bool { return name != "" && utf8.RuneCountInString(name) <= maxName }

// receive keeps an event, and wakes the run if it waits for that. A run that has failed keeps it for a retry.
func (j journal) receive(event wire.RunEvent) error {
	if j.State == wire.RunSucceeded || j.State == wire.RunCancelled {
		return errEnded(j.Run, "takes no more events")
	}
	kept, waits := splitOpen(j.Open())
	if len(kept) >= maxKept || j.Size+int64(len(event.Data)) > maxSize {
		return wire.Problemf(http.StatusTooManyRequests,
			"the run keeps %d events that no wait has taken, and has no room for more", len(kept))
	}
	if err := j.CheckRoom(len(event.Data)); err != nil {
		return err
	}
	j.keep(event, j.Time)
	name := j.EventOf(event.Name)
	if j.State == wire.RunWaiting && slices.ContainsFunc(waits, func(w store.OpenStep) bool { return w.Event == name }) {
		j.release(wire.RunRunning, j.Time)
	}
	return nil
}

func (j journal) keep(event wire.RunEvent, sent time.Time) {
	j.Events++
	j.Put(store.Step{Step: wire.Step{Number: -j.Events, Kind: wire.StepEvent, Name: event.Name, Result: event.Data, DueAt: sent}})
}

func errEnded(run store.Run, consequence string) error {
	return wire.Problemf(http.StatusConflict, "the run %q has the state %s, and %s", run.ID, run.State, consequence)
}

// cancel ends a run where it is. Its code is not told, and a step that is running is not recorded.
func (e *Engine) cancel(ctx context.Context, t store.Tenant, ref store.RunRef) (store.Run, error) {
	return e.change(ctx, t, ref, 0, func(j journal) error {
		switch j.State {
		case wire.RunCancelled:
		case wire.RunSucceeded:
			return errEnded(j.Run, "cannot be cancelled")
		default:
			j.release(wire.RunCancelled, time.Time{})
		}
		return nil
	})
}

// retry has a failed run go on: on its own version, or on the live one.
func (e *Engine) retry(ctx context.Context, t store.Tenant, ref store.RunRef, moveToLive bool) (store.Run, error) {
	var live store.Run
	if moveToLive {
		var err error
		if live, err = e.pin(ctx, t, ref.Function); err != nil {
			return live, err
		}
	}
	return e.change(ctx, t, ref, 0, func(j journal) error {
		if j.State != wire.RunFailed {
			return errEnded(j.Run, "only one that has failed can be retried")
		}
		if err := j.CheckRunLimit(); err != nil {
			return err
		}
		if moveToLive {
			j.Version, j.VersionUID = live.Version, live.VersionUID
		}
		j.rewind()
		j.Error, j.FailedStep, j.Breaks = "", 0, 0
		j.release(wire.RunRunning, j.Time)
		return nil
	})
}

// rewind forgets the step that has failed the run, those that have failed since, and those
// that the code has called once it knew. The steps that ran beside it keep their results.
func (j journal) rewind() {
	failed, found := j.Step(j.FailedStep)
	if !found || failed.State != wire.StepFailed {
		return
	}
	kept, _ := splitOpen(j.Open())
	for _, step := range j.From(1) {
		calledSince := step.After >= failed.Order
		failedSince := step.State == wire.StepFailed && step.Order >= failed.Order
		if !calledSince && !failedSince {
			continue
		}
		j.Remove(step)
		if step.Kind == wire.StepEvent && step.State == wire.StepSucceeded {
			j.keep(wire.RunEvent{Name: step.Name, Data: step.Result}, step.EndedAt)
		}
	}
	// The events that have been given back were sent before those that no wait had taken, which so go behind them.
	for _, open := range kept {
		if event, found := j.Step(open.Number); found {
			j.Remove(event)
			j.keep(wire.RunEvent{Name: event.Name, Data: event.Result}, event.DueAt)
		}
	}
}
