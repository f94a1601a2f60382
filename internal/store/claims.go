package store

import (
	"context"
	"errors"
	"time"
)

// ErrClaimLost says that a call or a run has been settled or claimed again, since the caller claimed it.
var ErrClaimLost = errors.New("the claim has been lost")

// Now returns the database's time, as reckoned from the start of a claimed call's lease. It is never behind.
func (c Call) Now() time.Time { return c.leased.Add(time.Since(c.asked)) }

// LeaseLeft returns how long a claimed call stays its claimant's.
func (c Call) LeaseLeft() time.Duration { return c.Due.Sub(c.Now()) }

// lease begins a call's lease.
func (x *tx) lease(c *Call, length time.Duration) {
	c.leased, c.asked = x.now, x.asked
	c.Due = x.now.Add(length)
}

// Claim takes up to n of a function's calls that are due, oldest first, and counts an attempt for
// each. They are due again when the lease ends. It also returns when
// the next call is due, by this process's clock, or the zero time if there is none.
func (s *Store) Claim(ctx context.Context, t Tenant, function string, n int, lease time.Duration) ([]Call, time.Time, error) {
	var calls []Call
	var next time.Time
	k, err := s.keyOf(t)
	if err != nil {
		return nil, next, err
	}
	err = s.write(ctx, t, 0, func(x *tx) error {
		calls = nil
		var c Call
		var nextDue time.Time // by the database's clock
		rows := x.query(`SELECT `+callColumns+`, reply, request FROM calls
			WHERE uid = $1 AND function = $2 AND ended = 0 ORDER BY due LIMIT $3`, t.UID, function, n+1)
		for range rows.each(c.columns(&c.Reply, &c.Request)...) {
			if len(calls) == n || c.Due.After(x.now) {
				nextDue = c.Due
				break
			}
			c.State = Running
			c.Attempts++
			c.claims++
			x.lease(&c, lease)
			calls = append(calls, c)
		}
		for _, c := range calls {
			x.exec(`UPDATE calls SET state = 'running', due = $3, attempts = $4, claims = $5 WHERE uid = $1 AND id = $2`,
				t.UID, c.ID, millis(c.Due), c.Attempts, c.claims)
		}
		if len(calls) == 0 {
			x.restLane(function, nextDue)
		}
		next = localTime(nextDue, x.now)
		return nil
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	for i := range calls {
		calls[i].decrypt(k)
	}
	return calls, next, nil
}

// Renew begins a claimed call's lease anew, and returns the call with that. It may fail with ErrClaimLost.
func (s *Store) Renew(ctx context.Context, t Tenant, c Call, lease time.Duration) (Call, error) {
	renewed := c
	err := s.write(ctx, t, 0, func(x *tx) error {
		x.lease(&renewed, lease)
		changed := x.exec(`UPDATE calls SET due = $4 WHERE uid = $1 AND id = $2 AND claims = $3`,
			t.UID, c.ID, c.claims, millis(renewed.Due))
		if changed == 0 {
			return ErrClaimLost
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	return renewed, nil
}

// A Sequel is what follows from an attempt: another call, an event, both or neither.
type Sequel struct {
	Call  *NewCall
	Event *Event
}

// Settle is the one commit that ends a claim. It stores the call's State, Attempts, Reason, Due and
// Reply, and its sequel, all at once. The claim fences it: if the call has been settled or
// claimed again since, it stores nothing and returns ErrClaimLost. So it may be repeated.
func (s *Store) Settle(ctx context.Context, t Tenant, c Call, then Sequel) error {
	k, err := s.keyOf(t)
	if err != nil {
		return err
	}
	whole := k.seal(c.ID, c.Reply)
	if then.Event != nil {
		defer s.announce(t, then.Event.Topic)
	}
	return s.writeCall(ctx, t, k, c, len(whole), func(x *tx) error {
		reply := whole
		if c.BriefReply != nil && x.checkOutsideBytes(len(whole)) != nil {
			reply = k.seal(c.ID, c.BriefReply)
		}
		size := c.requestSize + int64(len(reply)+rowOverhead)
		var ended int64
		var cleared string // the assignments that empty what is no longer needed
		if c.State.Ended() {
			ended = millis(x.now)
			cleared += ", dedup = NULL"
		}
		if c.State == Succeeded {
			size -= c.requestSize
			cleared += ", request = NULL"
		}
		changed := x.exec(`UPDATE calls SET claims = claims + 1, state = $4, attempts = $5, reason = $6, due = $7, ended = $8,
			size = $9, reply = $10`+cleared+` WHERE uid = $1 AND id = $2 AND claims = $3`,
			t.UID, c.ID, c.claims, string(c.State), c.Attempts, c.Reason, millis(c.Due), ended, size, reply)
		if changed == 0 {
			return ErrClaimLost
		}
		x.callBytes += size - c.size
		x.backlog--
		*x.count(c.State)++
		if !c.State.Ended() {
			x.openLane(c.Function, c.Due)
		}
		// A sequel is stored past the limits too: a call that was accepted must be able to finish.
		if next := then.Call; next != nil {
			x.add(NewCall{ID: next.ID, Function: next.Function, Due: next.Due, Request: k.seal(next.ID, next.Request)}, nil)
		}
		if e := then.Event; e != nil {
			x.trim(e.Topic)
			x.publish(e.Topic, k.sealEvent(*e))
		}
		return nil
	})
}
