package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver
)

func open(opts Options) (*sql.DB, error) {
	if opts.URL == "" {
		return openSQLite(opts.File, "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(8388608)",
			"auto_vacuum(FULL)", "secure_delete(ON)") // what is deleted leaves the file
	}
	config, err := pgx.ParseConfig(opts.URL)
	if err != nil { // whose text may have the password
		return nil, errors.New("--database-url cannot be read; " +
			"write postgres://USER:PASSWORD@HOST:5432/DATABASE, with %-escapes in the password")
	}
	return stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		// Every query has an index. A queue's statistics are always out of date, and a plan
		// that was made for an empty table would read a whole backlog for each call.
		const plans = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;"
		// A process that hangs in a transaction, or whose node dies, must not keep its locks.
		const timeouts = `SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '4s';
			SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 10000`
		_, err := conn.Exec(ctx, plans+timeouts)
		return err
	})), nil
}

func openSQLite(file string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"_pragma": append([]string{"busy_timeout(2000)", "temp_store(MEMORY)"}, pragmas...)}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: query.Encode()}).String())
}

func (s *Store) isSQLite() bool { return s.opts.URL == "" }

// ensurePrepared calls prepare, until that has worked once.
func (s *Store) ensurePrepared(ctx context.Context) error {
	s.preparing.Lock()
	defer s.preparing.Unlock()
	if s.prepared.Load() {
		return nil
	}
	err := s.prepare(ctx)
	s.prepared.Store(err == nil)
	return err
}

// prepare makes the database fit for use.
func (s *Store) prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := os.Stat(s.opts.File); s.isSQLite() && errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(s.opts.File, nil, 0o600); err != nil { // SQLite would let others read it
			return err
		}
	}
	// Opening all connections now means that none has to wait for a descriptor later.
	var conn *sql.Conn
	for range connections {
		dialling, cancel := context.WithTimeout(ctx, timeout)
		next, err := s.db.Conn(dialling)
		cancel()
		if err != nil {
			return err
		}
		defer next.Close()
		conn = next
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after Commit
	if s.isSQLite() {
		// A transaction that has read cannot wait for the lock to write, which a process that is being replaced may have.
		if _, err := tx.ExecContext(ctx, `ROLLBACK; BEGIN IMMEDIATE`); err != nil {
			return err
		}
	}
	if err := s.migrate(ctx, tx); err != nil {
		return err
	}
	if s.opts.Sole {
		// No other process can be running these calls and runs, so they are due at once.
		const running = `uid IN (SELECT uid FROM tenants) AND state = 'running' AND state <> 'queued'`
		const release = `UPDATE calls SET due = accepted WHERE ` + running + `;
			UPDATE lanes SET due = 0 WHERE (uid, function) IN (SELECT uid, function FROM calls WHERE ` + running + `)`
		const runningRuns = `uid IN (SELECT uid FROM tenants) AND state = 'running' AND state <> 'waiting'`
		const releaseRuns = `UPDATE runs SET due = started WHERE ` + runningRuns + `;
			UPDATE lanes SET due = 0 WHERE (uid, function) IN (SELECT uid, '` + RunLanePrefix + `' || function FROM runs WHERE ` + runningRuns + `)`
		if _, err := tx.ExecContext(ctx, release+";"+releaseRuns); err != nil {
			return err
		}
	}
	return tx.Commit()
}
