package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/wire"
)

// A State is how far a call has come.
type State = wire.CallState

// The states. A call that has failed is a dead letter.
const (
	Queued    = wire.CallQueued
	Running   = wire.CallRunning
	Succeeded = wire.CallSucceeded
	Failed    = wire.CallFailed
)

// A Call is a row of the queue. The store does not look into its request or reply.
type Call struct {
	ID, Function string
	State        State
	Attempts     int
	Reason       string
	// Due is the time of the next attempt, or the end of a running one's lease. All are by the database's clock.
	Accepted, Due, Ended time.Time
	// Request and Reply are nil if there is none, or if it cannot be decrypted. Success drops the request.
	Request, Reply []byte
	// BriefReply, if set, is what Settle stores in place of a Reply that the room for outside calls cannot hold.
	BriefReply []byte

	// claims goes up with each claim and each settlement, which fences off the holder of an earlier claim.
	claims int64
	// size is what the row counts for in the tenant's limit, and requestSize is the encrypted request's part of that.
	size, requestSize int64
	// leased is when its lease began, by the database's clock, and asked is just before that, by this process's.
	leased, asked time.Time
}

const callColumns = `id, function, state, attempts, reason, accepted, due, ended, claims, size`

func (c *Call) columns(more ...any) []any {
	return append([]any{
		&c.ID, &c.Function, &c.State, &c.Attempts, &c.Reason,
		(*unixMillis)(&c.Accepted), (*unixMillis)(&c.Due), (*unixMillis)(&c.Ended), &c.claims, &c.size,
	}, more...)
}

func (c *Call) decrypt(k key) {
	c.requestSize = int64(len(c.Request))
	c.Request, c.Reply = k.open(c.ID, c.Request), k.open(c.ID, c.Reply)
}

// A NewCall is one to be queued.
type NewCall struct {
	ID, Function string
	Request      []byte
	// Due, if set, is the time of its first attempt, by the database's clock.
	Due time.Time
	// Dedup, if set, drops the call while another with the same waits or runs.
	Dedup string
	// Repeated says that the ID may have been added before, in which case nothing happens.
	Repeated bool
	// Outside says that anyone may have sent it, so that it gets only half of the tenant's room.
	Outside bool
}

// Add queues a call. It returns the call's ID, or that of the call which it duplicates.
func (s *Store) Add(ctx context.Context, t Tenant, c NewCall) (id string, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return "", err
	}
	c.Request = k.seal(c.ID, c.Request)
	var dedup any
	if c.Dedup != "" {
		dedup = k.digest(t.UID + c.Dedup)
	}
	err = s.write(ctx, t, len(c.Request), func(x *tx) error {
		id = c.ID
		if dedup != nil || c.Repeated {
			x.flush() // the duplicate may have been added in this transaction
		}
		if dedup != nil && x.query(`SELECT id FROM calls WHERE dedup = $1`, dedup).one(&id) {
			return nil
		}
		if c.Repeated && x.query(`SELECT id FROM calls WHERE uid = $1 AND id = $2`, t.UID, c.ID).one(&id) {
			return nil
		}
		if err := x.checkNewCall(c); err != nil {
			return err
		}
		x.add(c, dedup)
		return nil
	})
	return id, err
}

func (x *tx) add(c NewCall, dedup any) {
	size := int64(len(c.Request) + rowOverhead)
	x.backlog++
	x.callBytes += size
	due := max(millis(x.now), millis(c.Due))
	x.added = append(x.added, []any{x.tenant.UID, c.ID, c.Function, millis(x.now), due, dedup, size, c.Request})
	x.openLane(c.Function, time.UnixMilli(due))
}

// flush inserts the new calls and their lanes now, rather than with the commit.
func (x *tx) flush() { x.execAll(x.takeInserts()) }

// takeInserts returns what inserts the new calls, a dozen to a statement, and their lanes. It then forgets them.
func (x *tx) takeInserts() (inserts []command) {
	for rows := range slices.Chunk(x.added, 12) {
		values := make([]string, len(rows))
		for i, row := range rows {
			n := i * len(row)
			values[i] = fmt.Sprintf("($%d, $%d, $%d, $%d, $%d, $%d, $%d, $%d)", n+1, n+2, n+3, n+4, n+5, n+6, n+7, n+8)
		}
		text := `INSERT INTO calls (uid, id, function, accepted, due, dedup, size, request) VALUES ` + strings.Join(values, ", ")
		inserts = append(inserts, command{text: text, args: slices.Concat(rows...)})
	}
	x.added = nil
	return append(inserts, x.takeLanes()...)
}
