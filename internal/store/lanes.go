package store

import (
	"context"
	"time"
)

// A Lane is a function that has calls queued or running. Its runs have another, whose Function begins with RunLanePrefix.
type Lane struct {
	Tenant   Tenant
	Function string
	// Due is when Claim should next be called for it, by this process's clock. It may be too early, and is never too late.
	Due time.Time
}

// A laneKey is the key of a lane's row.
type laneKey struct{ uid, function string }

// Lanes returns the lanes of all tenants that are due within a time, with one query. The others cost it nothing.
func (s *Store) Lanes(ctx context.Context, within time.Duration) (lanes []Lane, err error) {
	err = s.read(ctx, Tenant{}, func(q *session) {
		var l Lane
		var due int64
		var now time.Time
		// As a subquery the clock is read once, and so can bound the scan of the index.
		rows := q.query(`SELECT uid, (SELECT name FROM tenants WHERE uid = l.uid), function, due, `+s.clock+`
			FROM lanes l WHERE due <= (SELECT `+s.clock+` + $1)`, within.Milliseconds())
		for range rows.each(&l.Tenant.UID, &l.Tenant.Name, &l.Function, &due, (*unixMillis)(&now)) {
			l.Due = localTime(time.UnixMilli(due), now)
			lanes = append(lanes, l)
		}
	})
	return lanes, err
}

// openLane sees to it that a function has a lane, which is due at the given time or sooner.
func (x *tx) openLane(function string, due time.Time) {
	if x.lanes == nil {
		x.lanes = map[laneKey]int64{}
	}
	key := laneKey{x.tenant.UID, function}
	if earlier, found := x.lanes[key]; !found || millis(due) < earlier {
		x.lanes[key] = millis(due)
	}
}

// takeLanes returns what writes the lanes that have been opened, and forgets them.
func (x *tx) takeLanes() (upserts []command) {
	const upsert = `INSERT INTO lanes VALUES ($1, $2, $3) ON CONFLICT (uid, function) DO UPDATE SET due = $3 WHERE lanes.due > $3`
	for key, due := range x.lanes {
		upserts = append(upserts, command{text: upsert, args: []any{key.uid, key.function, due}})
	}
	x.lanes = nil
	return upserts
}

// restLane is for a lane that has no call due now. next is when it will have one, or zero if it is empty.
func (x *tx) restLane(function string, next time.Time) {
	if next.IsZero() {
		x.exec(`DELETE FROM lanes WHERE uid = $1 AND function = $2`, x.tenant.UID, function)
		return
	}
	x.exec(`UPDATE lanes SET due = $3 WHERE uid = $1 AND function = $2 AND due <> $3`, x.tenant.UID, function, millis(next))
}
