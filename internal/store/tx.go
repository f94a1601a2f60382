package store

import (
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/machine"
)

// A tx is a transaction, as one write sees it.
type tx struct {
	session

	tenant Tenant
	*counters
	// now is the database's time. asked is this process's, from just before that was read.
	now, asked time.Time
	spare      int64 // the bytes that the disk has room for

	// New calls and their lanes wait here, so that they can be inserted together.
	added [][]any           // the columns of each call
	lanes map[laneKey]int64 // when each is due
}

// transact commits a batch, or none of it. With an error, last is the tenant that it had come to.
func (wr *writer) transact(ctx context.Context, batch []*write, late bool) (last Tenant, err error) {
	s := wr.store
	if err := s.ensurePrepared(ctx); err != nil {
		return last, fmt.Errorf("%w: %w", errUnprepared, err)
	}
	x := &tx{session: wr.session, spare: math.MaxInt64}
	x.ctx = context.WithoutCancel(ctx)
	if s.isSQLite() {
		takeTurn := s.turns.forData
		if wr == s.logWriter {
			takeTurn = s.turns.forLogs
		}
		endTurn := takeTurn()
		defer endTurn()
		x.spare = machine.SpareDisk(filepath.Dir(s.opts.File))
	} else { // a network can be silent for ever
		var cancel context.CancelFunc
		x.ctx, cancel = context.WithTimeout(x.ctx, timeout)
		defer cancel()
	}
	x.connect()
	if w := batch[0]; w.tenant.UID != "" {
		x.run(wr.counterTable, batch, late)
	} else if w.apply != nil {
		w.err = w.apply(x)
	}
	if x.err != nil {
		x.rollBack()
	}
	wr.session.conn, wr.session.statements = x.conn, x.statements
	return x.tenant, x.err
}

// rollBack undoes a transaction that has failed. It keeps the connection if that is sound.
func (x *tx) rollBack() {
	if x.conn != nil && causeOf(x.err) != outage {
		if _, err := x.conn.ExecContext(x.ctx, `ROLLBACK`); err == nil {
			return
		}
	}
	x.disconnect()
}

// begin opens the transaction, and runs its first commands. It returns how many of those have worked.
func (x *tx) begin(first ...command) int {
	commands := append([]command{{text: `BEGIN`}}, first...)
	done := x.execAll(commands)
	if done == 0 && x.conn != nil { // the database may have been restarted since the last write
		x.disconnect()
		x.err = nil
		x.connect()
		done = x.execAll(commands)
	}
	return max(done-1, 0)
}

// beginLocked opens the transaction, locks the row of each tenant in a batch, and returns their counters by UID.
// If it fails at a row, x.tenant is that row's.
func (x *tx) beginLocked(table counterTable, batch []*write, late bool) map[string]*counters {
	var commands []command
	if late && !x.store.isSQLite() {
		commands = append(commands, command{text: `SET LOCAL lock_timeout = '10ms'`})
	}
	firstLock := len(commands)
	tenants := map[string]Tenant{}
	for _, w := range batch {
		tenants[w.tenant.UID] = w.tenant
	}
	uids := slices.Sorted(maps.Keys(tenants)) // in one order, so that processes cannot deadlock
	current := map[string]*counters{}
	for _, uid := range uids {
		current[uid] = &counters{}
		row := append(table.fields(current[uid]), (*unixMillis)(&x.now))
		commands = append(commands, command{text: table.lock, args: []any{uid, tenants[uid].Name}, row: row})
	}

	x.asked = time.Now()
	done := x.begin(commands...)
	x.tenant = tenants[uids[min(max(done-firstLock, 0), len(uids)-1)]]
	return current
}

// run locks the row of each tenant in a batch, applies the writes, stores the counters that have changed, and commits.
func (x *tx) run(table counterTable, batch []*write, late bool) {
	current := x.beginLocked(table, batch, late)
	if x.err != nil {
		return
	}
	before := map[string]counters{}
	for uid, a := range current {
		before[uid] = *a
	}
	for _, w := range batch {
		x.tenant = w.tenant
		x.counters = current[w.tenant.UID]
		w.err = w.apply(x)
		if x.err != nil {
			return
		}
	}
	closing := x.takeInserts()
	for uid, a := range current {
		if *a != before[uid] {
			closing = append(closing, command{text: table.update, args: append([]any{uid}, table.fields(a)...)})
		}
	}
	x.execAll(append(closing, command{text: `COMMIT`}))
}
