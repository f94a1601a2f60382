package store

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
)

const (
	// These bound one transaction. The bound for logs is small, since on SQLite all other writes wait for it.
	maxWrites        = 128
	maxWriteBytes    = 4 << 20
	maxLogWriteBytes = 256 << 10

	// lockWait is how long a writer waits for a row that another process has locked. That
	// tenant's writes then stay away for lockPause, so that the writer can serve the others.
	lockWait  = 250 * time.Millisecond
	lockPause = 750 * time.Millisecond
)

// A write is one caller's part of a transaction.
type write struct {
	tenant Tenant // zero for a write that runs alone, outside any transaction
	size   int
	// apply may refuse with an error, which fails no other write. It must leave its rows in order all the same.
	// It is run again if its transaction is rolled back, so it must set its results anew each time.
	apply func(*tx) error
	err   error
	done  chan struct{}
}

// A writer commits writes in groups, on a connection of its own.
type writer struct {
	store        *Store
	counterTable counterTable
	maxBytes     int
	writes       chan *write
	session      session // only run uses it

	mu     sync.Mutex           // guards locked
	locked map[string]time.Time // the UIDs of tenants whose rows were found locked, and when to try again
}

func newWriter(s *Store, table counterTable, maxBytes int) *writer {
	return &writer{
		store:        s,
		counterTable: table,
		maxBytes:     maxBytes,
		writes:       make(chan *write),
		session:      session{store: s},
		locked:       map[string]time.Time{},
	}
}

// write returns once the changes of apply have been committed. size is about how many bytes it stores.
func (s *Store) write(ctx context.Context, t Tenant, size int, apply func(*tx) error) error {
	if s == nil {
		return ErrNone
	}
	return s.dataWriter.submit(ctx, t, size, apply)
}

// writeLogs is write for logs, usage and the audit trail. Its transaction has only the tenant's logBytes and auditEntries.
func (s *Store) writeLogs(ctx context.Context, t Tenant, size int, apply func(*tx) error) error {
	if s == nil {
		return ErrNone
	}
	return s.logWriter.submit(ctx, t, size, apply)
}

// submit hands a write to the writer and waits for its commit. It tries again while the tenant's row is locked.
func (wr *writer) submit(ctx context.Context, t Tenant, size int, apply func(*tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		if pause := wr.pauseOf(t.UID); pause > 0 && !backoff.Sleep(ctx, pause) {
			return ErrUnavailable
		}
		w := &write{tenant: t, size: size, apply: apply, done: make(chan struct{})}
		select {
		case wr.writes <- w:
			<-w.done
		case <-ctx.Done():
			return ErrUnavailable
		case <-wr.store.stopped:
			return ErrUnavailable
		}
		if !errors.Is(w.err, errLocked) {
			return w.err
		}
	}
}

// pauseOf returns how long a tenant's writes must yet stay away.
func (wr *writer) pauseOf(uid string) time.Duration {
	wr.mu.Lock()
	defer wr.mu.Unlock()
	return time.Until(wr.locked[uid])
}

// pause keeps a tenant's writes away for lockPause.
func (wr *writer) pause(uid string) {
	wr.mu.Lock()
	defer wr.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(wr.locked, func(_ string, until time.Time) bool { return until.Before(now) })
	wr.locked[uid] = now.Add(lockPause)
}

// Run commits writes and wakes topics' listeners until ctx ends, and then closes the database.
func (s *Store) Run(ctx context.Context) {
	defer s.db.Close()
	defer close(s.stopped)
	var parts sync.WaitGroup
	parts.Go(func() { s.dataWriter.run(ctx) })
	parts.Go(func() { s.logWriter.run(ctx) })
	parts.Go(func() {
		for backoff.Sleep(ctx, topicPollInterval) {
			s.announceUnread(ctx)
			s.keyOrders.dropOld()
		}
	})
	parts.Wait()
}

// run commits the writes that arrive during one commit together in the next, so a lone write waits for nothing.
func (wr *writer) run(ctx context.Context) {
	defer wr.session.disconnect()
	for {
		select {
		case w := <-wr.writes:
			alone, batch := wr.gather(w)
			wr.commit(ctx, batch, false)
			wr.commit(ctx, alone, false)
		case <-ctx.Done():
			return
		}
	}
}

// gather returns w and the writes that are waiting behind it. A write that has no tenant ends the batch, and is to run alone after it.
func (wr *writer) gather(w *write) (alone, batch []*write) {
	size := 0
	for w.tenant.UID != "" {
		batch = append(batch, w)
		size += w.size
		if len(batch) == maxWrites || size >= wr.maxBytes {
			return nil, batch
		}
		select {
		case w = <-wr.writes:
		default:
			return nil, batch
		}
	}
	return []*write{w}, batch
}

// commit answers every write of a batch. One that fails, or whose tenant's row is locked, takes no other with it.
// A batch that is late has waited for one lock already, and waits for no more.
func (wr *writer) commit(ctx context.Context, batch []*write, late bool) {
	if len(batch) == 0 {
		return
	}
	last, err := wr.transact(ctx, batch, late)
	switch cause := causeOf(err); {
	case cause == lockedRow:
		wr.store.opts.Log.Warn("another connection keeps a row of the store locked, so its tenant's writes wait", "tenant", last.Name)
		wr.pause(last.UID)
		var blocked, others []*write
		for _, w := range batch {
			if w.tenant.UID == last.UID {
				blocked = append(blocked, w)
			} else {
				others = append(others, w)
			}
		}
		answer(blocked, errLocked)
		wr.commit(ctx, others, true)
	case cause == badStatement && len(batch) > 1: // halving finds the bad write, so that no commit needs savepoints
		wr.commit(ctx, batch[:len(batch)/2], late)
		wr.commit(ctx, batch[len(batch)/2:], late)
	default:
		answer(batch, wr.store.outcome(err))
	}
}

// answer gives each write the failure, or without one its own result.
func answer(batch []*write, failure error) {
	for _, w := range batch {
		if failure != nil {
			w.err = failure
		}
		close(w.done)
	}
}
