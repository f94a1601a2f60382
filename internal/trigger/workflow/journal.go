package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// turnTime is how long a run may go from step to step before it lets others have their turn.
	turnTime = 10 * time.Second
	// longestPoll is how long an event can go unnoticed while another step of its run is running.
	longestPoll = 500 * time.Millisecond
)

// A journal is a run within one commit.
type journal struct{ *store.OpenRun }

// release ends any claim on the run, and gives it a state and the time of its next delivery.
func (j journal) release(state wire.RunState, due time.Time) {
	j.Claims++
	j.State, j.Due = state, due
	j.FirstHeard, j.LastHeard, j.Longest = 0, 0, 0
	j.Ended = time.Time{}
	if state.Ended() {
		j.Ended = j.Time
	}
}

// fail ends the run in a way that its code cannot catch.
func (j journal) fail(format string, args ...any) {
	j.Error = fmt.Sprintf("%.*s", maxMessage, fmt.Sprintf(format, args...))
	j.release(wire.RunFailed, time.Time{})
}

// A turn is the making of one answer.
type turn struct {
	journal

	answer answer
}

// hear records a report, and answers it. With leaving, the run stops at the next end of a step.
func (j journal) hear(r report, leaving bool) answer {
	t := &turn{journal: j}
	j.FirstHeard = cmp.Or(j.FirstHeard, j.Time.UnixMilli())
	j.LastHeard = j.Time.UnixMilli()
	j.Error = ""
	if r.Seen < j.Endings { // The answer to an earlier report has been lost.
		for _, step := range j.EndedAfter(r.Seen) {
			t.answer.Ended = append(t.answer.Ended, entryOf(step))
		}
		slices.SortFunc(t.answer.Ended, byOrder)
	}
	if err := t.recordAll(r.Steps); err != nil {
		j.fail("%v", err)
		return answer{Stop: true}
	}
	due, isAwaiting := t.advance(r.Awaiting)
	if err := j.checkSize(); err != nil {
		j.fail("%v", err)
		return answer{Stop: true}
	}

	turnOver := leaving || j.Time.Sub(time.UnixMilli(j.FirstHeard)) > turnTime
	switch hasEnded := len(t.answer.Ended) > 0; {
	case r.Busy || len(t.answer.Attempts) > 0:
	case hasEnded && turnOver:
		j.release(wire.RunRunning, j.Time)
		return answer{Stop: true}
	case !hasEnded && isAwaiting:
		j.release(wire.RunWaiting, due)
		return answer{Stop: true}
	}
	t.answer.PollMs = longestPoll.Milliseconds()
	if !due.IsZero() {
		t.answer.PollMs = min(t.answer.PollMs, max(due.Sub(j.Time).Milliseconds(), 1))
	}
	return t.answer
}

func (j journal) checkSize() error {
	if j.Size > maxSize {
		return fmt.Errorf("the run's input, results and events have over %d MiB together; store large ones elsewhere", maxSize>>20)
	}
	return j.CheckRoomToGoOn()
}

// recordAll returns the first step's fault. It records the steps after that one too, since their work has been done.
func (t *turn) recordAll(reports []stepReport) (fault error) {
	for _, r := range reports {
		if err := t.record(r); err != nil && fault == nil {
			fault = fmt.Errorf("step %d, %.200q: %w", r.Number, r.Name, err)
		}
	}
	return fault
}

func (t *turn) record(r stepReport) error {
	o, err := r.options(t.Time)
	if err != nil {
		return err
	}
	step, known := t.Step(r.Number)
	if !known {
		took := min(max(time.Duration(r.TookMs)*time.Millisecond, 0), longestTimeout)
		step.Step = wire.Step{
			Number: r.Number, Kind: r.Kind, Name: r.Name, After: max(r.After, 0), State: wire.StepWaiting,
			StartedAt: t.Time.Add(-took), DueAt: o.due,
		}
	}
	switch {
	case step.Kind != r.Kind || step.Name != r.Name:
		return fmt.Errorf("the code has taken another path, since the journal has %s %q in its place", step.Kind, step.Name)
	case step.State != wire.StepWaiting: // The report is a repeat.
	case r.Kind != wire.StepDo:
		t.Breaks = 0
		t.Put(step)
	case r.Attempt == 0:
		t.Longest = max(t.Longest, o.timeout)
		t.answer.Attempts = append(t.answer.Attempts, attempt{Number: r.Number, Attempt: step.Attempts + 1, TimeoutMs: o.timeout.Milliseconds()})
	case r.Attempt > step.Attempts:
		t.recordAttempt(step, r, o)
	}
	return nil
}

func (t *turn) recordAttempt(step store.Step, r stepReport, o options) {
	t.Breaks = 0
	step.Attempts++
	step.Error = shortened(r.Error)
	switch {
	case r.Error == nil:
		step.Result = r.Result
		t.end(step, wire.StepSucceeded)
	case r.Final || step.Attempts > o.retries:
		t.end(step, wire.StepFailed)
	default:
		longest := max(longestDelay, o.delay)
		step.DueAt = t.Time.Add(min(backoff.Delay(o.delay, longest, step.Attempts-1), longest))
		t.Put(step)
	}
}

func shortened(e *wire.StepError) *wire.StepError {
	if e == nil {
		return nil
	}
	return &wire.StepError{Name: fmt.Sprintf("%.*s", maxName, e.Name), Message: fmt.Sprintf("%.*s", maxMessage, e.Message)}
}

// end gives a step its place in the order that every replay sees.
func (t *turn) end(step store.Step, state wire.StepState) {
	t.Endings++
	step.State, step.Order, step.EndedAt = state, t.Endings, t.Time
	t.Put(step)
	t.answer.Ended = append(t.answer.Ended, entryOf(step))
}

// A cue is a reason for a waiting step to go on: its time has come, or it has an event.
type cue struct {
	at    time.Time
	step  int
	event int // its number, or 0
}

// advance ends the awaited steps whose time or event has come, and asks for the retries that are due.
// It returns when the next of the others is due, and whether there are any.
func (t *turn) advance(awaiting []int) (next time.Time, isAwaiting bool) {
	if len(awaiting) == 0 {
		return next, false
	}
	slices.Sort(awaiting)
	kept, waits := splitOpen(t.Open())
	waits = slices.DeleteFunc(waits, func(w store.OpenStep) bool {
		_, awaited := slices.BinarySearch(awaiting, w.Number)
		return !awaited
	})
	cues, next := cuesOf(waits, kept, t.Time)
	for _, c := range cues {
		// The code must first see what has ended before, since it may then no longer await this step, and would lose the event.
		if c.event != 0 && len(t.answer.Ended) > 0 {
			break
		}
		t.follow(c)
	}
	return next, len(waits) > 0
}

// splitOpen returns the events that are kept, in the order in which they were sent, and the steps that wait.
func splitOpen(open []store.OpenStep) (kept, waits []store.OpenStep) {
	first, _ := slices.BinarySearchFunc(open, 0, func(s store.OpenStep, zero int) int { return cmp.Compare(s.Number, zero) })
	kept, waits = open[:first], open[first:]
	slices.Reverse(kept)
	return kept, waits
}

// cuesOf returns what has happened to waiting steps, in the order in which it has, and when the next time is due.
// So a race has the right winner, however late the run is delivered.
func cuesOf(waits, kept []store.OpenStep, now time.Time) (cues []cue, next time.Time) {
	oldest := map[string]store.OpenStep{}
	for _, event := range slices.Backward(kept) {
		oldest[event.Event] = event
	}
	// Of several waits for one name, the newest gets the event: an older one may have been left behind by a loop.
	for _, w := range slices.Backward(waits) {
		event, hasEvent := oldest[w.Event]
		switch {
		case hasEvent && (w.Due.IsZero() || !event.Due.After(w.Due)):
			cues = append(cues, cue{event.Due, w.Number, event.Number})
			delete(oldest, w.Event)
		case w.Due.IsZero():
		case !w.Due.After(now):
			cues = append(cues, cue{at: w.Due, step: w.Number})
		case next.IsZero() || w.Due.Before(next):
			next = w.Due
		}
	}
	slices.SortFunc(cues, func(a, b cue) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.step, b.step)) })
	return cues, next
}

func (t *turn) follow(c cue) {
	step, found := t.Step(c.step)
	switch {
	case !found: // The database has failed, so nothing of this is committed.
	case c.event != 0:
		event, _ := t.Step(c.event)
		t.Remove(event)
		step.Result = event.Result
		t.end(step, wire.StepSucceeded)
	case step.Kind == wire.StepSleep:
		t.end(step, wire.StepSucceeded)
	case step.Kind == wire.StepEvent:
		step.Error = &wire.StepError{Name: "TimeoutError", Message: fmt.Sprintf("the event %q did not come in time", step.Name)}
		t.end(step, wire.StepFailed)
	default:
		t.answer.Attempts = append(t.answer.Attempts, attempt{Number: step.Number, Attempt: step.Attempts + 1})
	}
}

// finish ends a run whose code has returned or thrown.
func (j journal) finish(o outcome) {
	switch {
	case o.Error != nil:
		cause := o.Error.Name + ": " + o.Error.Message
		if step, found := j.Step(max(o.Step, 0)); found && step.State == wire.StepFailed {
			j.FailedStep = step.Number
			cause = fmt.Sprintf("step %d, %q: %s", step.Number, step.Name, cause)
		}
		j.fail("%s", cause)
	case len(o.Output) > maxValue:
		j.fail("the workflow's result has over 1 MiB; store that elsewhere, and return a link")
	default:
		j.Error, j.Output = "", o.Output
		j.release(wire.RunSucceeded, time.Time{})
	}
}
