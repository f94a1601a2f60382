package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"iter"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// A session runs statements until one fails. It keeps that error, and the rest
// do nothing and find no rows, so its user checks once, at the end.
type session struct {
	ctx   context.Context
	store *Store
	err   error

	// These are set for a writer, which has a connection of its own.
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// keepFirst makes err the session's error, unless it has one.
func (q *session) keepFirst(err error) {
	if q.err == nil {
		q.err = err
	}
}

// connect gives a writer its connection, if it has none.
func (q *session) connect() {
	if q.conn != nil || q.err != nil {
		return
	}
	q.conn, q.err = q.store.db.Conn(q.ctx)
	q.statements = map[string]*sql.Stmt{}
	if q.err == nil && !q.store.isSQLite() {
		_, q.err = q.conn.ExecContext(q.ctx, fmt.Sprintf("SET lock_timeout = %d", lockWait.Milliseconds()))
	}
}

// disconnect closes a writer's connection, which rolls back what it had begun.
func (q *session) disconnect() {
	if q.conn != nil {
		_ = q.conn.Raw(func(any) error { return driver.ErrBadConn }) // so that it is not used again
		q.conn, q.statements = nil, nil
	}
}

// statement prepares a statement once for each connection. It returns nil once the session has failed.
func (q *session) statement(text string) *sql.Stmt {
	if q.err == nil && q.statements[text] == nil {
		q.statements[text], q.err = q.conn.PrepareContext(q.ctx, text)
	}
	if q.err != nil {
		return nil
	}
	return q.statements[text]
}

// exec is for the writer. It returns the number of rows changed.
func (q *session) exec(text string, args ...any) (changed int64) {
	q.keepFirst(checkText(args...))
	statement := q.statement(text)
	if statement == nil {
		return 0
	}
	q.store.statements.Add(1)
	result, err := statement.ExecContext(q.ctx, args...)
	if err != nil {
		q.err = err
		return 0
	}
	changed, q.err = result.RowsAffected()
	return changed
}

// A command is a statement with its arguments.
type command struct {
	text string
	args []any
	row  []any // where the one row that it returns is scanned to; nil if it returns none
}

// execAll is for the writer. It runs commands in order, up to the first that fails, and returns
// how many have worked. On PostgreSQL they share one round trip.
func (q *session) execAll(commands []command) (done int) {
	if !q.store.isSQLite() {
		return q.sendBatch(commands)
	}
	for i, c := range commands {
		if c.row == nil {
			q.exec(c.text, c.args...)
		} else {
			q.query(c.text, c.args...).one(c.row...)
		}
		if q.err != nil {
			return i
		}
	}
	return len(commands)
}

func (q *session) sendBatch(commands []command) (done int) {
	var batch pgx.Batch
	for _, c := range commands {
		q.keepFirst(checkText(c.args...))
		batch.Queue(c.text, c.args...).Fn = func(results pgx.BatchResults) (err error) {
			if c.row == nil {
				_, err = results.Exec()
			} else {
				err = results.QueryRow().Scan(c.row...)
			}
			if err == nil {
				done++
			}
			return err
		}
	}
	if q.err != nil || len(commands) == 0 {
		return 0
	}
	q.store.statements.Add(uint64(len(commands)))
	q.err = q.conn.Raw(func(conn any) error { return conn.(*stdlib.Conn).Conn().SendBatch(q.ctx, &batch).Close() })
	return done
}

// query returns a result set, which must be read before the next statement.
func (q *session) query(text string, args ...any) resultSet {
	c := resultSet{session: q}
	q.keepFirst(checkText(args...))
	q.store.statements.Add(1)
	if q.conn == nil && q.err == nil {
		c.rows, q.err = q.store.db.QueryContext(q.ctx, text, args...)
	} else if statement := q.statement(text); statement != nil {
		c.rows, q.err = statement.QueryContext(q.ctx, args...)
	}
	return c
}

// A resultSet is the rows of a query. An error in reading them becomes the session's.
type resultSet struct {
	*session

	rows *sql.Rows // nil after a failure
}

// each scans one row after another into columns.
func (c resultSet) each(columns ...any) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		if c.rows == nil {
			return
		}
		for c.rows.Next() {
			c.err = c.rows.Scan(columns...)
			if c.err != nil || !yield(struct{}{}) {
				break
			}
		}
		c.keepFirst(c.rows.Close())
		c.keepFirst(c.rows.Err())
	}
}

// one scans the first row into columns, and reports whether there was one.
func (c resultSet) one(columns ...any) (found bool) {
	for range c.each(columns...) {
		return true
	}
	return false
}
