package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// Call returns one call, whatever its state.
func (s *Store) Call(ctx context.Context, t Tenant, id string) (c Call, err error) {
	var found bool
	err = s.read(ctx, t, func(q *session) {
		row := q.query(`SELECT `+callColumns+`, reply, request FROM calls WHERE uid = $1 AND id = $2`, t.UID, id)
		found = row.one(c.columns(&c.Reply, &c.Request)...)
	})
	if err != nil {
		return c, err
	}
	if !found {
		return c, ErrNotFound
	}
	k, err := s.keyOf(t)
	if err == nil {
		c.decrypt(k)
	}
	return c, err
}

// ErrCallBegun says that it is too late to cancel a call.
var ErrCallBegun = errors.New("the call can no longer be cancelled: its delivery has begun")

// CancelCall deletes a call that no router has ever claimed. It may fail with ErrNotFound or ErrCallBegun.
func (s *Store) CancelCall(ctx context.Context, t Tenant, id string) error {
	return s.write(ctx, t, 0, func(x *tx) error {
		var c Call
		if !x.query(`SELECT `+callColumns+` FROM calls WHERE uid = $1 AND id = $2`, t.UID, id).one(c.columns()...) {
			return ErrNotFound
		}
		// An attempt that was cut off, or came before a redrive, shows only in the claims. An imported call has none.
		if c.State != Queued || c.Attempts > 0 || c.claims > 0 {
			return ErrCallBegun
		}
		x.removeCall(c)
		return nil
	})
}

// AddDeadLetter stores the ID, Function, Attempts, Reason, Request and Reply of a call that has failed elsewhere.
func (s *Store) AddDeadLetter(ctx context.Context, t Tenant, c Call) error {
	k, err := s.keyOf(t)
	if err != nil {
		return err
	}
	request, reply := k.seal(c.ID, c.Request), k.seal(c.ID, c.Reply)
	size := len(request) + len(reply) + rowOverhead
	reason := strings.ToValidUTF8(strings.ReplaceAll(c.Reason, "\x00", ""), "?") // which checkText would otherwise refuse
	c.State = Failed
	return s.writeCall(ctx, t, k, c, size, func(x *tx) error {
		if err := x.checkQueueBytes(size); err != nil {
			return err
		}
		x.exec(`INSERT INTO calls (uid, id, function, state, accepted, due, ended, attempts, reason, size, reply, request)
			VALUES ($1, $2, $3, 'failed', $4, $4, $4, $5, $6, $7, $8, $9)`,
			t.UID, c.ID, c.Function, millis(x.now), c.Attempts, reason, size, reply, request)
		x.dead++
		x.callBytes += int64(size)
		return nil
	})
}

// DeadLetters returns up to n, without their requests and replies, in the order in which
// they failed. It begins after the one that has the Ended and ID of after, which may be zero.
func (s *Store) DeadLetters(ctx context.Context, t Tenant, after Call, n int) (calls []Call, err error) {
	err = s.read(ctx, t, func(q *session) {
		var c Call
		rows := q.query(`SELECT `+callColumns+` FROM calls
			WHERE uid = $1 AND state = 'failed' AND state <> 'queued' AND (ended, id) > ($2, $3) ORDER BY ended, id LIMIT $4`,
			t.UID, millis(after.Ended), after.ID, n)
		for range rows.each(c.columns()...) {
			calls = append(calls, c)
		}
	})
	return calls, err
}

// Redrive queues dead letters again, as if they had just been accepted. It skips other IDs.
func (s *Store) Redrive(ctx context.Context, t Tenant, ids []string) (int, error) {
	return s.eachDeadLetter(ctx, t, ids, func(x *tx, c Call) {
		x.exec(`UPDATE calls SET state = 'queued', attempts = 0, reason = '', ended = 0, accepted = $3, due = $3
			WHERE uid = $1 AND id = $2`, t.UID, c.ID, millis(x.now))
		x.dead--
		x.backlog++
		x.openLane(c.Function, x.now)
	})
}

// Purge deletes dead letters. It skips other IDs.
func (s *Store) Purge(ctx context.Context, t Tenant, ids []string) (int, error) {
	return s.eachDeadLetter(ctx, t, ids, (*tx).removeCall)
}

// eachDeadLetter applies a change to the dead letters among ids, a page in each write. It returns how many it has changed.
func (s *Store) eachDeadLetter(ctx context.Context, t Tenant, ids []string, change func(*tx, Call)) (total int, err error) {
	for some := range slices.Chunk(ids, pageSize) {
		var changed int
		err := s.write(ctx, t, 0, func(x *tx) error {
			changed = 0
			for _, id := range some {
				var c Call
				found := x.query(`SELECT `+callColumns+` FROM calls WHERE uid = $1 AND id = $2`, t.UID, id).one(c.columns()...)
				if found && c.State == Failed {
					change(x, c)
					changed++
				}
			}
			return nil
		})
		if err != nil {
			return total, err
		}
		total += changed
	}
	return total, nil
}

// removeEnded deletes a page of the oldest calls that ended in a state, up to a time.
func (x *tx) removeEnded(state State, until time.Time) int {
	return x.removeCalls(`AND state = $3 AND state <> 'queued' AND ended <= $4 ORDER BY ended`, string(state), millis(until))
}

// removeCalls deletes a page of the tenant's calls. The condition's arguments begin at $3.
func (x *tx) removeCalls(condition string, args ...any) int {
	var calls []Call
	var c Call
	for range x.queryPage(`SELECT `+callColumns+` FROM calls WHERE uid = $1 `+condition, args...).each(c.columns()...) {
		calls = append(calls, c)
	}
	for _, c := range calls {
		x.removeCall(c)
	}
	return len(calls)
}

func (x *tx) removeCall(c Call) {
	x.exec(`DELETE FROM calls WHERE uid = $1 AND id = $2`, x.tenant.UID, c.ID)
	x.callBytes -= c.size
	*x.count(c.State)--
}
