package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tenon-faas/tenon/internal/wire"
)

// RunLanePrefix, before a function's name, names the lane of its runs.
const RunLanePrefix = "runs/"

// A Run is the row of a workflow's run. Its times are by the database's clock.
type Run struct {
	Progress

	// Key is unique, and orders runs by their starts.
	Key               string
	Function, Version string
	State             wire.RunState
	// Due is the time of its next delivery, or the end of a lease. It is zero if only an event can wake it, or it has ended.
	Started, Due, Ended time.Time
	// Input and Output are JSON. They are read only by the methods that say so.
	Input, Output []byte
	// Claims goes up as a claim begins or ends, which fences off the holder of an earlier one.
	Claims int64
	// Size is what it counts for in its tenant's limit, with its journal.
	Size int64

	// read is when it was last claimed or changed, by the database's clock, and asked is just before that, by this process's.
	read, asked time.Time
}

// Progress is the part of a run that is encrypted. It outlives an upgrade, so fields can only be added.
type Progress struct {
	ID         string `json:"id"`
	VersionUID string `json:"versionUid,omitempty"`
	// Steps is the highest number of a step in the journal, Endings the highest order, and Events how many events it has been sent.
	Steps   int `json:"steps,omitempty"`
	Endings int `json:"endings,omitempty"`
	Events  int `json:"events,omitempty"`
	// Breaks counts the deliveries in a row that have broken off with no step recorded.
	Breaks     int    `json:"breaks,omitempty"`
	Error      string `json:"error,omitempty"`
	FailedStep int    `json:"failedStep,omitempty"`

	// These are about the present delivery: its first and last report in Unix milliseconds, and its longest timeout of a step.
	FirstHeard int64         `json:"firstHeard,omitempty"`
	LastHeard  int64         `json:"lastHeard,omitempty"`
	Longest    time.Duration `json:"longest,omitempty"`
}

// Now returns the database's time, as reckoned from when the run was claimed or changed. It is never behind.
func (r Run) Now() time.Time { return r.read.Add(time.Since(r.asked)) }

// LeaseLeft returns how long a claimed run stays its claimant's.
func (r Run) LeaseLeft() time.Duration { return r.Due.Sub(r.Now()) }

const runColumns = `key, function, version, state, started, due, ended, claims, size, progress`

// A runRow is a run as it is scanned.
type runRow struct {
	Run

	progress []byte
}

func (r *runRow) columns(more ...any) []any {
	return append([]any{
		&r.Key, &r.Function, &r.Version, &r.State, (*unixMillis)(&r.Started), (*unixMillis)(&r.Due), (*unixMillis)(&r.Ended),
		&r.Claims, &r.Size, &r.progress,
	}, more...)
}

// open decrypts a run. One that has been damaged has no ID.
func (r *runRow) open(k key) Run {
	run := r.Run
	_ = json.Unmarshal(k.open(r.Key, r.progress), &run.Progress) // see above
	run.Input = k.open(r.Key+"/input", r.Input)
	run.Output = k.open(r.Key+"/output", r.Output)
	return run
}

func (k key) sealJSON(row string, value any) []byte {
	text, _ := json.Marshal(value) // the types of this package always encode
	return k.seal(row, text)
}

// A RunRef names a run by its Function and ID, or else names a claim on it.
type RunRef struct {
	Function, ID string

	Key   string
	Claim int64
}

// Claim returns what names the claim on a run that has been claimed.
func (r Run) Claim() RunRef { return RunRef{Function: r.Function, Key: r.Key, Claim: r.Claims} }

func (k key) runDigest(t Tenant, function, id string) string {
	return k.digest(t.UID + "/" + function + "/" + id)
}

// findRun scans a run's columns, and then those that more names.
func (q *session) findRun(t Tenant, k key, ref RunRef, more string, columns []any) bool {
	if ref.Key != "" {
		return q.query(`SELECT `+runColumns+more+` FROM runs WHERE uid = $1 AND key = $2`, t.UID, ref.Key).one(columns...)
	}
	return q.query(`SELECT `+runColumns+more+` FROM runs WHERE digest = $1`, k.runDigest(t, ref.Function, ref.ID)).one(columns...)
}

// StartRun stores a run that is due now. If its function has a run with that ID, it returns that one, with its Output, and false.
// A run that anyone may have asked for is outside, and gets only half of the tenant's room.
func (s *Store) StartRun(ctx context.Context, t Tenant, r Run, outside bool) (stored Run, isNew bool, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return r, false, err
	}
	err = s.write(ctx, t, len(r.Input), func(x *tx) error {
		var row runRow
		isNew = !x.findRun(t, k, RunRef{Function: r.Function, ID: r.ID}, `, output`, row.columns(&row.Output))
		if !isNew {
			stored = row.open(k)
			return nil
		}
		stored = r
		stored.State, stored.Started, stored.Due = wire.RunRunning, x.now, x.now
		stored.Size = stored.ownSize()
		if err := x.checkNewRun(stored, outside); err != nil {
			return err
		}
		x.addRun(k, stored)
		return nil
	})
	return stored, isNew, err
}

// ownSize returns what a run counts for without its journal.
func (r Run) ownSize() int64 { return int64(len(r.Input) + len(r.Output) + 2*rowOverhead) }

func (x *tx) checkNewRun(r Run, outside bool) error {
	most := int64(x.tenant.Limits.MaxRuns)
	switch {
	case most > 0 && x.runs >= most && !r.State.Ended():
		return overLimit("max-runs", "the tenant has its limit of %d runs that have not ended", most)
	case !outside:
		return x.checkQueueBytes(int(r.Size))
	case most > 0 && 2*x.runs >= most:
		return overLimit("max-runs", "calls to workflows may fill half of the tenant's limit of %d runs, and that is full", most)
	}
	return x.checkOutsideBytes(int(r.Size))
}

func (x *tx) addRun(k key, r Run) {
	x.exec(`INSERT INTO runs VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, $10, $11, $12, $13)`,
		x.tenant.UID, r.Key, k.runDigest(x.tenant, r.Function, r.ID), r.Function, r.Version, string(r.State),
		millis(r.Started), millis(r.Due), millis(r.Ended), r.Size,
		k.sealJSON(r.Key, r.Progress), k.seal(r.Key+"/input", r.Input), k.seal(r.Key+"/output", r.Output))
	*x.runCount(r.State)++
	x.callBytes += r.Size
	if !r.Due.IsZero() {
		x.openLane(RunLanePrefix+r.Function, r.Due)
	}
}

// runCount returns the counter of a tenant's runs in a state.
func (c *counters) runCount(state wire.RunState) *int64 {
	if state.Ended() {
		return &c.endedRuns
	}
	return &c.runs
}

// ClaimRuns is Claim for a function's runs. It reads their Input.
func (s *Store) ClaimRuns(ctx context.Context, t Tenant, function string, n int, lease time.Duration) ([]Run, time.Time, error) {
	var runs []Run
	var next time.Time
	k, err := s.keyOf(t)
	if err != nil {
		return nil, next, err
	}
	err = s.write(ctx, t, 0, func(x *tx) error {
		runs = nil
		var row runRow
		var nextDue time.Time // by the database's clock
		rows := x.query(`SELECT `+runColumns+`, input FROM runs WHERE uid = $1 AND function = $2 AND due > 0 ORDER BY due LIMIT $3`,
			t.UID, function, n+1)
		for range rows.each(row.columns(&row.Input)...) {
			if len(runs) == n || row.Due.After(x.now) {
				nextDue = row.Due
				break
			}
			r := row.open(k)
			r.State, r.Due = wire.RunRunning, x.now.Add(lease)
			r.read, r.asked = x.now, x.asked
			r.Claims++
			runs = append(runs, r)
		}
		for _, r := range runs {
			x.exec(`UPDATE runs SET state = 'running', due = $3, claims = $4 WHERE uid = $1 AND key = $2`,
				t.UID, r.Key, millis(r.Due), r.Claims)
		}
		if len(runs) == 0 {
			x.restLane(RunLanePrefix+function, nextDue)
		}
		next = localTime(nextDue, x.now)
		return nil
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return runs, next, nil
}

// FindRun returns a run with its Input and Output.
func (s *Store) FindRun(ctx context.Context, t Tenant, ref RunRef) (Run, error) {
	k, err := s.keyOf(t)
	if err != nil {
		return Run{}, err
	}
	var row runRow
	var found bool
	err = s.read(ctx, t, func(q *session) {
		found = q.findRun(t, k, ref, `, input, output`, row.columns(&row.Input, &row.Output))
	})
	if err == nil && !found {
		err = errNoRun(t, ref)
	}
	return row.open(k), err
}

func errNoRun(t Tenant, ref RunRef) error {
	return fmt.Errorf("the run %.130q of the workflow %.70q was %w in %s; one that has ended is kept only for a time",
		ref.ID, ref.Function, ErrNotFound, t.Name)
}

// A RunFilter chooses runs. A field that is empty chooses all.
type RunFilter struct {
	Function string
	State    wire.RunState
	Before   string // a Key
}

// Runs returns up to n, the newest first.
func (s *Store) Runs(ctx context.Context, t Tenant, f RunFilter, n int) (runs []Run, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return nil, err
	}
	if f.Before == "" {
		f.Before = "g" // which comes after all hexadecimal digits
	}
	err = s.read(ctx, t, func(q *session) {
		var row runRow
		rows := q.query(`SELECT `+runColumns+` FROM runs
			WHERE uid = $1 AND key < $2 AND $3 IN ('', function) AND $4 IN ('', state) ORDER BY key DESC LIMIT $5`,
			t.UID, f.Before, f.Function, string(f.State), n)
		for range rows.each(row.columns()...) {
			runs = append(runs, row.open(k))
		}
	})
	return runs, err
}

// RunVersions returns the versions of a function that have runs which may yet be delivered: those that have not ended, or have failed.
func (s *Store) RunVersions(ctx context.Context, t Tenant, function string) (versions []string, err error) {
	err = s.read(ctx, t, func(q *session) {
		var version string
		rows := q.query(`SELECT DISTINCT version FROM runs
			WHERE uid = $1 AND function = $2 AND version <> '' AND state NOT IN ('succeeded', 'cancelled')`, t.UID, function)
		for range rows.each(&version) {
			versions = append(versions, version)
		}
	})
	return versions, err
}

// removeEndedRuns deletes a page of the oldest runs that ended in a state, up to a time.
func (x *tx) removeEndedRuns(state wire.RunState, until time.Time) int {
	return x.removeRuns(`AND state = $3 AND state <> 'waiting' AND ended <= $4 ORDER BY ended`, string(state), millis(until))
}

// removeRuns deletes a page of the tenant's runs, with their journals. The condition's arguments begin at $3.
func (x *tx) removeRuns(condition string, args ...any) int {
	var runs []Run
	var r Run
	var size int64
	for range x.queryPage(`SELECT key, state, size FROM runs WHERE uid = $1 `+condition, args...).each(&r.Key, &r.State, &r.Size) {
		runs = append(runs, r)
		if size += r.Size; size >= maxWriteBytes {
			break
		}
	}
	for _, r := range runs {
		x.exec(`DELETE FROM journal WHERE uid = $1 AND run = $2`, x.tenant.UID, r.Key)
		x.exec(`DELETE FROM runs WHERE uid = $1 AND key = $2`, x.tenant.UID, r.Key)
		x.callBytes -= r.Size
		*x.runCount(r.State)--
	}
	return len(runs)
}
