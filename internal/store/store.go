// Package store keeps tenants' async calls, runs, state, topics, logs, usage, webhooks and audit trail in SQLite or PostgreSQL.
//
// What a method has acknowledged is on disk. Every row has its tenant's UID, and what
// a tenant wrote is encrypted under its key. Any number of processes may share a
// PostgreSQL database: a write first locks its tenant's row, so one tenant's writes
// happen one after another.
//
// Read schema/ first, and then these:
//
//   - database.go and migrate.go connect, and bring the schema up to date.
//   - write.go commits writes in groups, tx.go is one transaction, and counters.go has what each write locks.
//   - failure.go tells a bad statement from an outage.
//   - calls.go, lanes.go and claims.go are the queue of async calls, and ended.go has results and dead letters.
//   - runs.go and journal.go have the runs of workflows, whose lanes are beside those of calls.
//   - entries.go, keyspaces.go and key_pages.go have state; topics.go, cursors.go and listen.go have events.
//   - webhooks.go has what is yet to be sent to the operator, and requests.go the requests that may be repeated.
//   - logs.go, usage.go and audit.go have a writer of their own, so that they hold up no call.
//   - stale.go finds what is old and sweep.go deletes it. erase.go deletes a whole tenant.
package store

import (
	"context"
	"crypto/cipher"
	"database/sql"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/vault"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// timeout bounds a read, the wait for a turn to write, and a transaction.
	timeout = 5 * time.Second
	readers = 4
	// connections are those of the readers and the two writers.
	connections = readers + 2
)

// A Tenant is a namespace that has rows, whether or not it is served.
type Tenant struct {
	Name, UID string
	Limits    tenant.Limits
}

// Of returns a served tenant, with the limits that it has now.
func Of(t *tenant.Tenant) Tenant { return Tenant{t.Name, string(t.UID), t.Info().Limits} }

// Operator owns the rows that belong to no tenant. No namespace can have its name.
func Operator() Tenant {
	nobody := vault.Nobody()
	return Tenant{Name: nobody.Name, UID: nobody.UID}
}

// A Handler answers a request of the admin API about a tenant's rows, or returns an error for Status.
type Handler func(w http.ResponseWriter, r *http.Request, t Tenant) error

// Options configure a Store.
type Options struct {
	// URL is that of a PostgreSQL database. Without one, File is SQLite's.
	URL, File string
	// Install tells this Tenon from any other that is given the same URL.
	Install string
	// Sole says that no other process uses the database, so that what is claimed
	// at the start was cut short, and need not wait for its lease to end.
	Sole bool
	// Key returns a tenant's encryption key.
	Key func(Tenant) (cipher.Block, error)
	// DeadLetterWebhook, if set, returns the webhook that is committed with a dead letter.
	DeadLetterWebhook func(Tenant, Call) Webhook
	// FailedRunWebhook is the same for a run that fails.
	FailedRunWebhook func(Tenant, Run) Webhook
	Log              *slog.Logger
}

// A Store works while Run does. A nil Store answers everything with ErrNone.
type Store struct {
	opts    Options
	db      *sql.DB
	reading *work.Fair
	stopped chan struct{}
	clock   string // the SQL expression for the database's time

	dataWriter, logWriter *writer
	turns                 turnstile
	preparing             sync.Mutex // lets only one writer prepare the database

	mu        sync.Mutex                // guards listeners
	listeners map[[2]string][]*Listener // by tenant and topic

	keyOrders keyOrders

	prepared, down atomic.Bool
	statements     atomic.Uint64

	droppedWebhooks atomic.Uint64
	warnOfDrop      rate.Sometimes
}

// New checks the options. It does not connect, so a server starts while its database is down.
func New(opts Options) (*Store, error) {
	db, err := open(opts)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	s := &Store{
		opts: opts, db: db, reading: work.NewFair(readers), stopped: make(chan struct{}), clock: postgresClock,
		listeners: map[[2]string][]*Listener{}, warnOfDrop: rate.Sometimes{Interval: time.Minute},
	}
	s.keyOrders.orders = map[keyspaceID]*keyOrder{}
	if s.isSQLite() {
		s.clock = sqliteClock
	}
	s.dataWriter = newWriter(s, s.newCounterTable("tenants", counterColumns, (*counters).columns), maxWriteBytes)
	s.logWriter = newWriter(s, s.newCounterTable("log_accounts", logCounterColumns, (*counters).logColumns), maxLogWriteBytes)
	return s, nil
}

// Up reports whether the last use of the database worked.
func (s *Store) Up() bool { return s.prepared.Load() && !s.down.Load() }

// Statements counts the SQL statements sent to the database.
func (s *Store) Statements() uint64 { return s.statements.Load() }

// read runs queries outside any transaction. Tenants that wait to read take turns.
func (s *Store) read(caller context.Context, t Tenant, queries func(*session)) error {
	if s == nil {
		return ErrNone
	}
	if !s.prepared.Load() { // an empty write has the writer prepare the database
		if err := s.write(caller, Tenant{}, 0, nil); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(caller, timeout)
	defer cancel()
	q := &session{ctx: ctx, store: s}
	err := s.reading.Do(ctx, t.UID, func() error {
		queries(q)
		return nil
	})
	if err != nil { // the tenant's turn did not come
		return ErrUnavailable
	}
	if q.err != nil && caller.Err() != nil { // a caller that gives up is no sign of an outage
		return ErrUnavailable
	}
	return s.readOutcome(caller, q.err)
}
