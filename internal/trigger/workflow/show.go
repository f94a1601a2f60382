package workflow

import (
	"context"
	"slices"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

// summaryOf returns a run without any of its data.
func summaryOf(run store.Run) wire.Run {
	shown := wire.Run{
		ID: run.ID, Workflow: run.Function, Version: run.Version, State: run.State,
		StartedAt: run.Started, EndedAt: run.Ended, FailedStep: run.FailedStep,
	}
	if run.State == wire.RunWaiting {
		shown.WakesAt = run.Due
	}
	return shown
}

// resultOf is summaryOf with what has come of the run.
func resultOf(run store.Run) wire.Run {
	shown := summaryOf(run)
	shown.Output, shown.Error = run.Output, run.Error
	return shown
}

// whole reads a run with its input and its journal. The journal is never older than the run.
func (e *Engine) whole(ctx context.Context, t store.Tenant, ref store.RunRef) (store.Run, wire.Run, error) {
	run, err := e.opts.Store.FindRun(ctx, t, ref)
	if err != nil {
		return run, wire.Run{}, err
	}
	steps, err := e.opts.Store.Journal(ctx, t, run)
	shown := resultOf(run)
	shown.Input = run.Input
	for _, step := range steps {
		if step.Number > 0 {
			shown.Steps = append(shown.Steps, step.Step)
		} else {
			event := wire.RunEvent{Name: step.Name, Data: step.Result}
			shown.Events = append(shown.Events, wire.KeptEvent{RunEvent: event, SentAt: step.DueAt})
		}
	}
	slices.Reverse(shown.Events)
	return run, shown, err
}
