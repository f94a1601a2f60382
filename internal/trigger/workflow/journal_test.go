package workflow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/sqlitetest"
	"github.com/tenon-faas/tenon/internal/wire"
)

func TestTheEarlierOfATimerAndAnEventWinsHoweverLateTheRunIs(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	timer := store.OpenStep{Number: 1, Due: at(10)}
	wait := store.OpenStep{Number: 2, Event: "approved"}
	waitUntil := store.OpenStep{Number: 3, Event: "approved", Due: at(10)}
	sent := func(number int, second int64) store.OpenStep {
		return store.OpenStep{Number: number, Event: "approved", Due: at(second)}
	}
	type steps = []store.OpenStep
	for name, c := range map[string]struct {
		waits, kept steps
		now         int64
		want        []cue
		next        time.Time
	}{
		"nothing yet":          {steps{timer, wait}, nil, 5, nil, at(10)},
		"the event first":      {steps{timer, wait}, steps{sent(-1, 9)}, 99, []cue{{at(9), 2, -1}, {at(10), 1, 0}}, time.Time{}},
		"the timer first":      {steps{timer, wait}, steps{sent(-1, 11)}, 99, []cue{{at(10), 1, 0}, {at(11), 2, -1}}, time.Time{}},
		"after its timeout":    {steps{waitUntil}, steps{sent(-1, 11)}, 99, []cue{{at(10), 3, 0}}, time.Time{}},
		"the oldest event":     {steps{wait}, steps{sent(-1, 3), sent(-2, 4)}, 5, []cue{{at(3), 2, -1}}, time.Time{}},
		"the newest wait only": {steps{wait, waitUntil}, steps{sent(-1, 3)}, 5, []cue{{at(3), 3, -1}}, time.Time{}},
	} {
		if got, next := cuesOf(c.waits, c.kept, at(c.now)); !slices.Equal(got, c.want) || !next.Equal(c.next) {
			t.Errorf("%s: got %v and %v", name, got, next)
		}
	}
}

// A bench has one run in a real store, which a test plays the runtime for.
type bench struct {
	*testing.T

	store *store.Store
	owner store.Tenant
	run   store.Run
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{T: t, store: sqlitetest.Start(t), owner: store.Tenant{Name: "shop", UID: "uid"}}
	_, _, err := b.store.StartRun(t.Context(), b.owner, store.Run{Key: newKey(), Function: "order", Progress: store.Progress{ID: "o7"}}, false)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *bench) change(apply func(journal)) {
	b.Helper()
	var err error
	b.run, err = b.store.ChangeRun(b.Context(), b.owner, store.RunRef{Function: "order", ID: "o7"}, 0, func(o *store.OpenRun) error {
		apply(journal{o})
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
}

// say returns the answer to a report as "ended NUMBERS, attempts NUMBERS", or the run's state if it is to stop.
func (b *bench) say(r report) string {
	b.Helper()
	var a answer
	b.change(func(j journal) { a = j.hear(r, false) })
	if a.Stop {
		return string(b.run.State)
	}
	var ended, attempts []int
	for _, e := range a.Ended {
		ended = append(ended, e.Number)
	}
	for _, asked := range a.Attempts {
		attempts = append(attempts, asked.Number)
	}
	return fmt.Sprintf("ended %v, attempts %v", ended, attempts)
}

func (b *bench) expect(r report, want string) {
	b.Helper()
	if got := b.say(r); got != want {
		b.Fatalf("got %q, want %q; the run's error is %q", got, want, b.run.Error)
	}
}

func done(number, after int) stepReport {
	return stepReport{Number: number, Kind: wire.StepDo, Name: "work", After: after, Attempt: 1, Result: json.RawMessage(`1`)}
}

func failed(number, after int) stepReport {
	r := done(number, after)
	r.Result, r.Error, r.Final = nil, &wire.StepError{Name: "Error", Message: "no"}, true
	return r
}

func TestARepeatedReportGetsTheSameAnswerAndChangesNothing(t *testing.T) {
	b := newBench(t)
	r := report{Steps: []stepReport{done(2, 0), done(1, 0)}}
	b.expect(r, "ended [2 1], attempts []")
	size := b.run.Size
	b.expect(r, "ended [2 1], attempts []")
	if b.run.Size != size || b.run.Endings != 2 {
		t.Errorf("the repeat has made it %d bytes from %d, with %d endings", b.run.Size, size, b.run.Endings)
	}
}

func TestAStepFailsOnceItHasUsedItsRetries(t *testing.T) {
	b := newBench(t)
	r := failed(1, 0)
	r.Final, r.Retries, r.Delay = false, 1.0, "0s"
	b.expect(report{Steps: []stepReport{r}, Awaiting: []int{1}}, "ended [], attempts [1]")
	b.expect(report{Steps: []stepReport{r}, Awaiting: []int{1}}, "ended [], attempts [1]") // a repeat uses none
	r.Attempt = 2
	b.expect(report{Steps: []stepReport{r}, Awaiting: []int{1}}, "ended [1], attempts []")
}

func TestAWaitTakesAnEventOnlyWhileItIsAwaitedAndNothingElseHasEnded(t *testing.T) {
	b := newBench(t)
	wait := stepReport{Number: 1, Kind: wire.StepEvent, Name: "approved"}
	b.expect(report{Steps: []stepReport{wait}, Awaiting: []int{1}}, "waiting")
	b.change(func(j journal) { _ = j.receive(wire.RunEvent{Name: "other"}) })
	if b.run.State != wire.RunWaiting || !b.run.Due.IsZero() {
		t.Fatalf("another event has left it %s, due at %v", b.run.State, b.run.Due)
	}
	b.change(func(j journal) { _ = j.receive(wire.RunEvent{Name: "approved"}) })
	if b.run.State != wire.RunRunning {
		t.Fatalf("its event has left it %s", b.run.State)
	}
	b.expect(report{}, "ended [], attempts []")
	b.expect(report{Steps: []stepReport{done(2, 0)}, Awaiting: []int{1}}, "ended [2], attempts []")
	b.expect(report{Seen: 1, Awaiting: []int{1}}, "ended [1], attempts []")
}

func TestARetryKeepsWhatRanBesideTheFailedStepAndForgetsWhatFollowedIt(t *testing.T) {
	b := newBench(t)
	b.expect(report{Steps: []stepReport{done(1, 0), failed(2, 1), done(3, 1), failed(4, 1), done(5, 2)}}, "ended [1 2 3 4 5], attempts []")
	var left []int
	b.change(func(j journal) {
		j.finish(outcome{Error: &wire.StepError{}, Step: 2})
		j.rewind()
		for _, step := range j.From(1) {
			left = append(left, step.Number)
		}
	})
	if !slices.Equal(left, []int{1, 3}) {
		t.Errorf("the steps %v are left", left)
	}
}

func TestABadStepFailsTheRunWithItsCause(t *testing.T) {
	for want, change := range map[string]func(*stepReport){
		"may have 10000 steps": func(r *stepReport) { r.Number = maxSteps + 1 },
		"over 1 MiB":           func(r *stepReport) { r.Result = make([]byte, maxValue+1) },
		"retries is many":      func(r *stepReport) { r.Retries = "many" },
		"from 1ms to 1h":       func(r *stepReport) { r.Timeout = "2h" },
		"is no duration":       func(r *stepReport) { r.Kind, r.Duration = wire.StepSleep, "soon" },
		"over a year away":     func(r *stepReport) { r.Kind, r.Until = wire.StepSleep, "2999-01-01T00:00:00Z" },
		"is no time":           func(r *stepReport) { r.Kind, r.Until = wire.StepSleep, "2027-01-01 09:00" },
	} {
		b := newBench(t)
		r := done(1, 0)
		change(&r)
		if got := b.say(report{Steps: []stepReport{r}}); got != "failed" || !strings.Contains(b.run.Error, want) {
			t.Errorf("got %s with %q, want %q", got, b.run.Error, want)
		}
	}
}
