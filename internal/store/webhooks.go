package store

import (
	"context"
	"math"
	"time"
)

const (
	// MaxWebhooks bounds one tenant's webhooks. Those of dead letters and failed runs, which can come in floods, get only half.
	MaxWebhooks = 10_000
	// never is the due time of a webhook that gets no further attempt.
	never int64 = math.MaxInt64
)

// A Webhook is an event on its way to the operator's URL. The store does not look into its payload.
type Webhook struct {
	ID string
	// Payload is nil if it cannot be decrypted.
	Payload []byte
	// Lifetime is for how long attempts may be made.
	Lifetime time.Duration
	// Unique is for how long another webhook with this ID is dropped, even after this one has been delivered.
	Unique time.Duration
	// Attempts counts those that have failed.
	Attempts int
}

// AddWebhook queues a webhook, unless the tenant has one with that ID. Past the tenant's bound, it is dropped and counted.
func (s *Store) AddWebhook(ctx context.Context, t Tenant, w Webhook) error {
	k, err := s.keyOf(t)
	if err != nil {
		return err
	}
	w.Payload = k.seal(w.ID, w.Payload)
	return s.writeWithWebhook(ctx, t, len(w.Payload), w, MaxWebhooks, func(*tx) error { return nil })
}

// writeCall is write for a change that stores c. If c is a dead letter, its webhook is in the same commit.
func (s *Store) writeCall(ctx context.Context, t Tenant, k key, c Call, size int, apply func(*tx) error) error {
	if c.State != Failed || s.opts.DeadLetterWebhook == nil {
		return s.write(ctx, t, size, apply)
	}
	w := s.opts.DeadLetterWebhook(t, c)
	w.Payload = k.seal(w.ID, w.Payload)
	return s.writeWithWebhook(ctx, t, size, w, MaxWebhooks/2, apply)
}

// writeWithWebhook commits the changes of apply together with an encrypted webhook, if the tenant has fewer than bound.
func (s *Store) writeWithWebhook(ctx context.Context, t Tenant, size int, w Webhook, bound int64, apply func(*tx) error) error {
	var full bool
	err := s.write(ctx, t, size, func(x *tx) error {
		if err := apply(x); err != nil {
			return err
		}
		full = !x.addWebhook(w, bound)
		return nil
	})
	if err == nil && full {
		s.noteDroppedWebhook(t)
	}
	return err
}

// addWebhook stores an encrypted webhook, and reports whether the tenant had fewer than bound, and so room for it.
func (x *tx) addWebhook(w Webhook, bound int64) bool {
	if x.webhooks >= bound {
		return false
	}
	x.webhooks += x.exec(`INSERT INTO webhooks (uid, id, due, expires, kept, payload) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT DO NOTHING`, x.tenant.UID, w.ID, millis(x.now), millis(x.now.Add(w.Lifetime)), millis(x.now.Add(w.Unique)), w.Payload)
	return true
}

func (s *Store) noteDroppedWebhook(t Tenant) {
	s.droppedWebhooks.Add(1)
	s.warnOfDrop.Do(func() {
		s.opts.Log.Warn("a webhook was dropped, since its tenant has too many waiting", "tenant", t.Name)
	})
}

// DroppedWebhooks counts those that this process has dropped, at a tenant's bound or at the end of their lifetime.
func (s *Store) DroppedWebhooks() uint64 { return s.droppedWebhooks.Load() }

// TenantsWithDueWebhooks returns them with one query.
func (s *Store) TenantsWithDueWebhooks(ctx context.Context) (tenants []Tenant, err error) {
	err = s.read(ctx, Tenant{}, func(q *session) {
		var t Tenant
		rows := q.query(`SELECT uid, name FROM tenants t
			WHERE webhooks > 0 AND (SELECT min(due) FROM webhooks WHERE uid = t.uid) <= ` + s.clock)
		for range rows.each(&t.UID, &t.Name) {
			tenants = append(tenants, t)
		}
	})
	return tenants, err
}

// DueWebhooks returns up to n of a tenant's, the longest due first. It does not claim them,
// since only one process sends, and so an attempt that a crash has cut short is simply still due.
func (s *Store) DueWebhooks(ctx context.Context, t Tenant, n int) (due []Webhook, err error) {
	k, err := s.keyOf(t)
	if err != nil {
		return nil, err
	}
	err = s.read(ctx, t, func(q *session) {
		var w Webhook
		var at, now int64
		rows := q.query(`SELECT id, attempts, payload, due, `+s.clock+` FROM webhooks WHERE uid = $1 ORDER BY due LIMIT $2`, t.UID, n)
		for range rows.each(&w.ID, &w.Attempts, &w.Payload, &at, &now) {
			if at > now {
				break
			}
			w.Payload = k.open(w.ID, w.Payload)
			due = append(due, w)
		}
	})
	return due, err
}

// RetryWebhook counts a failed attempt, and makes the webhook due again after a pause.
func (s *Store) RetryWebhook(ctx context.Context, t Tenant, id string, pause time.Duration) error {
	return s.write(ctx, t, 0, func(x *tx) error {
		x.exec(`UPDATE webhooks SET attempts = attempts + 1, due = $3 WHERE uid = $1 AND id = $2 AND payload IS NOT NULL`,
			t.UID, id, millis(x.now.Add(pause)))
		return nil
	})
}

// EndWebhook ends the attempts of a webhook. Its ID stays for as long as it is to be unique.
func (s *Store) EndWebhook(ctx context.Context, t Tenant, id string) error {
	return s.write(ctx, t, 0, func(x *tx) error {
		x.endWebhook(id)
		return nil
	})
}

func (x *tx) endWebhook(id string) {
	deleted := x.exec(`DELETE FROM webhooks WHERE uid = $1 AND id = $2 AND kept <= $3`, x.tenant.UID, id, millis(x.now))
	x.webhooks -= deleted
	if deleted == 0 {
		x.exec(`UPDATE webhooks SET payload = NULL, due = $3, expires = kept WHERE uid = $1 AND id = $2`, x.tenant.UID, id, never)
	}
}

// sweepWebhooks ends a tenant's webhooks that have outlived their lifetime, and reports those that were never delivered.
func (s *Store) sweepWebhooks(ctx context.Context, t Tenant) error {
	for {
		var expired, undelivered int
		err := s.write(ctx, t, maxWriteBytes, func(x *tx) error {
			expired, undelivered = x.endExpiredWebhooks()
			return nil
		})
		if err != nil || expired == 0 {
			return err
		}
		if undelivered > 0 {
			s.droppedWebhooks.Add(uint64(undelivered))
			s.opts.Log.Error("webhooks were dropped, since none of their attempts succeeded in time", "tenant", t.Name, "count", undelivered)
		}
	}
}

// endExpiredWebhooks ends a page of them.
func (x *tx) endExpiredWebhooks() (expired, undelivered int) {
	var ids []string
	var id string
	var waiting bool
	rows := x.queryPage(`SELECT id, payload IS NOT NULL FROM webhooks WHERE uid = $1 AND expires <= $3`, millis(x.now))
	for range rows.each(&id, &waiting) {
		ids = append(ids, id)
		if waiting {
			undelivered++
		}
	}
	for _, id := range ids {
		x.endWebhook(id)
	}
	return len(ids), undelivered
}

// removeWebhooks deletes a page of the tenant's.
func (x *tx) removeWebhooks() int {
	n := x.exec(`DELETE FROM webhooks WHERE uid = $1 AND id IN (SELECT id FROM webhooks WHERE uid = $1 LIMIT $2)`, x.tenant.UID, pageSize)
	x.webhooks -= n
	return int(n)
}
