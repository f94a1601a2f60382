package workflow

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

var validKey = regexp.MustCompile(`^[0-9a-f]{32}$`)

// export writes a line of JSON for each run.
func (e *Engine) export(w http.ResponseWriter, r *http.Request, t store.Tenant) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	for filter := (store.RunFilter{}); ; {
		page, err := e.opts.Store.Runs(r.Context(), t, filter, usualPage)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, listed := range page {
			filter.Before = listed.Key
			run, shown, err := e.whole(r.Context(), t, store.RunRef{Key: listed.Key})
			if errors.Is(err, store.ErrNotFound) || err == nil && run.ID == "" { // It has just been swept, or is damaged.
				continue
			} else if err != nil {
				return err
			}
			if run.State == wire.RunWaiting && hasMovedOn(run, shown) {
				shown.State, shown.WakesAt = wire.RunRunning, time.Time{}
			}
			if _, err := w.Write(encode(wire.ExportedRun{Run: shown, Key: run.Key, VersionUID: run.VersionUID})); err != nil {
				return err
			}
		}
	}
}

// hasMovedOn reports whether a waiting run may have been woken since it was read, going by its journal.
func hasMovedOn(run store.Run, shown wire.Run) bool {
	return len(shown.Events) > 0 || slices.ContainsFunc(shown.Steps, func(s wire.Step) bool { return s.Order > run.Endings })
}

// Restore returns an exported run as the store takes it. An export is anybody's to write, so the run keeps to the usual bounds.
func Restore(exported wire.ExportedRun) (store.WholeRun, error) {
	run := store.WholeRun{Run: store.Run{
		Key: exported.Key, Function: exported.Workflow, Version: exported.Version, State: exported.State,
		Started: exported.StartedAt, Input: exported.Input,
		Progress: store.Progress{
			ID: exported.ID, VersionUID: exported.VersionUID, FailedStep: max(exported.FailedStep, 0),
			Error: fmt.Sprintf("%.*s", maxMessage, exported.Error),
		},
	}}
	if err := checkExported(exported); err != nil {
		return run, err
	}
	switch exported.State {
	case wire.RunRunning:
		run.Due = exported.StartedAt
	case wire.RunWaiting:
		run.Due = exported.WakesAt
	case wire.RunSucceeded:
		run.Ended, run.Output = exported.EndedAt, exported.Output
	default:
		run.Ended = exported.EndedAt
	}
	for _, event := range exported.Events {
		run.Events++
		run.Journal = append(run.Journal, wire.Step{
			Number: -run.Events, Kind: wire.StepEvent, Name: event.Name, Result: event.Data, DueAt: cmp.Or(event.SentAt, run.Started),
		})
	}
	for _, step := range exported.Steps {
		if step.Number <= run.Steps || step.Number > maxSteps || (step.Order > 0) == (step.State == wire.StepWaiting) {
			return run, fmt.Errorf("step %d of the run %s is out of order", step.Number, run.ID)
		}
		run.Steps, run.Endings = step.Number, max(run.Endings, step.Order)
		step.Error = shortened(step.Error)
		run.Journal = append(run.Journal, step)
	}
	tooLarge := func(s wire.Step) bool { return len(s.Result) > maxValue || len(s.Name) > 4*maxName }
	if slices.ContainsFunc(run.Journal, tooLarge) || max(len(run.Input), len(run.Output)) > maxValue || run.Events > maxKept+maxSteps {
		return run, fmt.Errorf("the run %s has a part that is larger than any can be", run.ID)
	}
	return run, nil
}

func checkExported(run wire.ExportedRun) error {
	isObject := func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
	switch {
	case !validID.MatchString(run.ID) || !validKey.MatchString(run.Key):
		return fmt.Errorf("%.140q is no run's id, or its key is none", run.ID)
	case !isObject(run.Workflow) || run.Version != "" && !isObject(run.Version):
		return fmt.Errorf("the run %s names no function, or no version", run.ID)
	case !isState(run.State):
		return fmt.Errorf("%.20q is no state of a run", run.State)
	case run.StartedAt.Unix() <= 0 || run.State.Ended() && run.EndedAt.Unix() <= 0 || !run.WakesAt.IsZero() && run.WakesAt.Unix() <= 0:
		return fmt.Errorf("the run %s lacks one of its times", run.ID)
	}
	return nil
}

func isState(state wire.RunState) bool {
	return slices.Contains([]wire.RunState{wire.RunRunning, wire.RunWaiting, wire.RunSucceeded, wire.RunFailed, wire.RunCancelled}, state)
}
