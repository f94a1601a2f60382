package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/wire"
)

// A Step is a row of a run's journal. With a Number below 0, it is an event that the run keeps, with its data as its Result.
// One that has been damaged has no Kind.
type Step struct {
	wire.Step

	size int64 // that it is stored with; 0 for a new one
}

// An OpenStep is a step that waits or an event that is kept, without its content.
type OpenStep struct {
	Number int
	// Due is the step's DueAt, or when the event was sent.
	Due time.Time
	// Event is the same for an event and the steps that wait for it. It is empty for other steps.
	Event string
}

func stepRow(run string, number int) string { return run + "/" + strconv.Itoa(number) }

// steps reads those of a run that meet a condition, whose arguments begin at $3.
func (q *session) steps(t Tenant, k key, run, condition string, args ...any) (steps []Step) {
	var number int
	var size int64
	var content, result []byte
	rows := q.query(`SELECT number, size, content, result FROM journal WHERE uid = $1 AND run = $2 `+condition+` ORDER BY number`,
		append([]any{t.UID, run}, args...)...)
	for range rows.each(&number, &size, &content, &result) {
		row := stepRow(run, number)
		step := Step{size: size}
		_ = json.Unmarshal(k.open(row, content), &step.Step) // see Step
		step.Number = number
		step.Result = k.open(row+"/result", result)
		if result != nil && step.Result == nil {
			step.Kind = ""
		}
		steps = append(steps, step)
	}
	return steps
}

// Journal returns a run's events, the latest first, and then its steps. The limit on a run's size bounds them.
func (s *Store) Journal(ctx context.Context, t Tenant, run Run) (steps []Step, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return nil, err
	}
	err = s.read(ctx, t, func(q *session) { steps = q.steps(t, k, run.Key, "") })
	return steps, err
}

// storedSize returns about what a step takes in the store.
func storedSize(step wire.Step) int64 {
	size := len(step.Name) + len(step.Result) + rowOverhead
	if step.Error != nil {
		size += len(step.Error.Name) + len(step.Error.Message)
	}
	return int64(size)
}

func (x *tx) putStep(k key, run string, step wire.Step) {
	row := stepRow(run, step.Number)
	var event string
	if step.Kind == wire.StepEvent {
		event = k.digest(run + step.Name)
	}
	size := storedSize(step)
	result := k.seal(row+"/result", step.Result)
	step.Result = nil
	x.exec(`INSERT INTO journal VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (uid, run, number)
		DO UPDATE SET ending = $4, due = $5, size = $7, content = $8, result = $9`,
		x.tenant.UID, run, step.Number, step.Order, millis(step.DueAt), event, size, k.sealJSON(row, step), result)
}

// An OpenRun is a run within one commit. What is done to its fields and its journal is stored together, or not at all.
type OpenRun struct {
	Run

	// Time is the database's.
	Time time.Time

	x *tx
	k key
}

// ChangeRun is the one commit that changes a run. If ref names a claim, that fences it: once the claim has
// ended, it stores nothing and returns ErrClaimLost. change may refuse, but only before it has written
// to the journal. It may be called more than once, so it must set its results anew each time.
// size is about how many bytes it stores.
func (s *Store) ChangeRun(ctx context.Context, t Tenant, ref RunRef, size int, change func(*OpenRun) error) (changed Run, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return changed, err
	}
	var dropped bool
	err = s.write(ctx, t, size, func(x *tx) error {
		var row runRow
		found := x.findRun(t, k, ref, "", row.columns())
		if ref.Key != "" && (!found || row.Claims != ref.Claim || row.Function != ref.Function) {
			return ErrClaimLost
		} else if !found {
			return errNoRun(t, ref)
		}
		o := &OpenRun{Run: row.open(k), Time: x.now, x: x, k: k}
		o.read, o.asked = x.now, x.asked
		if err := change(o); err != nil {
			return err
		}
		o.save(row.Run)
		changed = o.Run
		if o.State == wire.RunFailed && row.State != wire.RunFailed && s.opts.FailedRunWebhook != nil {
			w := s.opts.FailedRunWebhook(t, o.Run)
			w.Payload = k.seal(w.ID, w.Payload)
			dropped = !x.addWebhook(w, MaxWebhooks/2)
		}
		return nil
	})
	if err == nil && dropped {
		s.noteDroppedWebhook(t)
	}
	return changed, err
}

// save writes the run's row. It leaves out the columns that have not changed, since those have indexes.
func (o *OpenRun) save(before Run) {
	x := o.x
	o.Size += int64(len(o.Output))
	x.callBytes += o.Size - before.Size
	progress := o.k.sealJSON(o.Key, o.Progress)
	if o.Claims == before.Claims && o.Due.Equal(before.Due) && o.State == before.State {
		x.exec(`UPDATE runs SET size = $3, progress = $4 WHERE uid = $1 AND key = $2`, x.tenant.UID, o.Key, o.Size, progress)
		return
	}
	x.exec(`UPDATE runs SET size = $3, progress = $4, version = $5, state = $6, due = $7, ended = $8, claims = $9, output = $10
		WHERE uid = $1 AND key = $2`, x.tenant.UID, o.Key, o.Size, progress,
		o.Version, string(o.State), millis(o.Due), millis(o.Ended), o.Claims, o.k.seal(o.Key+"/output", o.Output))
	*x.runCount(before.State)--
	*x.runCount(o.State)++
	if !o.Due.IsZero() {
		x.openLane(RunLanePrefix+o.Function, o.Due)
	}
}

// Step returns one of the journal's rows.
func (o *OpenRun) Step(number int) (Step, bool) {
	if number > o.Steps {
		return Step{}, false
	}
	steps := o.x.steps(o.x.tenant, o.k, o.Key, `AND number = $3`, number)
	if len(steps) == 0 {
		return Step{}, false
	}
	return steps[0], true
}

// EndedAfter returns the steps whose Order is greater than order, by their numbers.
func (o *OpenRun) EndedAfter(order int) []Step {
	return o.x.steps(o.x.tenant, o.k, o.Key, `AND ending > $3`, order)
}

// From returns the steps from a number on.
func (o *OpenRun) From(number int) []Step {
	return o.x.steps(o.x.tenant, o.k, o.Key, `AND number >= $3`, number)
}

// Open returns the events that are kept, the latest first, and then the steps that wait.
func (o *OpenRun) Open() (open []OpenStep) {
	var step OpenStep
	rows := o.x.query(`SELECT number, due, event FROM journal WHERE uid = $1 AND run = $2 AND ending = 0 ORDER BY number`,
		o.x.tenant.UID, o.Key)
	for range rows.each(&step.Number, (*unixMillis)(&step.Due), &step.Event) {
		open = append(open, step)
	}
	return open
}

// EventOf returns the OpenStep.Event of an event's name.
func (o *OpenRun) EventOf(name string) string { return o.k.digest(o.Key + name) }

// Put writes a new row, or one that has been read and changed.
func (o *OpenRun) Put(step Step) {
	o.x.putStep(o.k, o.Key, step.Step)
	o.Size += storedSize(step.Step) - step.size
	o.Steps = max(o.Steps, step.Number)
}

// Remove deletes a row that has been read.
func (o *OpenRun) Remove(step Step) {
	o.x.exec(`DELETE FROM journal WHERE uid = $1 AND run = $2 AND number = $3`, o.x.tenant.UID, o.Key, step.Number)
	o.Size -= step.size
}

// CheckRoom returns an error if the tenant has no room for more bytes. The run must not have succeeded, or it might itself make room.
func (o *OpenRun) CheckRoom(more int) error { return o.x.checkQueueBytes(more + rowOverhead) }

// CheckRoomToGoOn returns an error if the tenant has no room for a run's next step. A run that was
// started must be able to finish, so that is only so at twice the limit.
func (o *OpenRun) CheckRoomToGoOn() error {
	x := o.x
	limit := 2 * x.tenant.Limits.InEffect().MaxQueueBytes
	return withRoom(func() error { return x.checkBytes("max-queue-bytes", limit, x.callBytes, rowOverhead) }, x.removeResults)
}

// CheckRunLimit returns an error if a run that has ended may not go on.
func (o *OpenRun) CheckRunLimit() error { return o.x.checkNewRun(Run{State: wire.RunRunning}, false) }

// A WholeRun is a run with its journal, as Import writes it.
type WholeRun struct {
	Run

	Journal []wire.Step
}

func (r WholeRun) demand() Demand {
	d := Demand{content: r.ownSize()}
	for _, step := range r.Journal {
		d.content += storedSize(step)
	}
	d.queueBytes = d.content
	if !r.State.Ended() {
		d.runs = 1
	}
	return d
}

// insert writes the journal in the run's own commit, so that no step can be run again for want of its row.
func (r WholeRun) insert(x *tx, k key) error {
	var row runRow
	if x.findRun(x.tenant, k, RunRef{Key: r.Key}, "", row.columns()) {
		return nil
	} else if x.findRun(x.tenant, k, RunRef{Function: r.Function, ID: r.ID}, "", row.columns()) {
		return fmt.Errorf("the run %q of the workflow %s %w", r.ID, r.Function, ErrOccupied)
	}
	r.Size = r.demand().content
	if err := x.checkNewRun(r.Run, false); err != nil {
		return err
	}
	x.addRun(k, r.Run)
	for _, step := range r.Journal {
		x.putStep(k, r.Key, step)
	}
	return nil
}
