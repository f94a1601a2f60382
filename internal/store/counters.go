package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/tenon-faas/tenon/internal/usage"
)

// counters are a tenant's running totals. They are kept beside its rows, so that no check of a limit has to count those.
type counters struct {
	backlog, results, dead, callBytes, keys, stateBytes, events, logBytes int64
	webhooks, requests, requestBytes, auditEntries, runs, endedRuns       int64
	// retired is the highest version that a key had in any keyspace that has been forgotten.
	retired int64
}

const (
	counterColumns = `backlog, results, dead, call_bytes, keys, state_bytes, events, retired, ` +
		`webhooks, requests, request_bytes, runs, ended_runs`
	logCounterColumns = `log_bytes, audit_entries`
)

func (c *counters) columns() []any {
	return []any{
		&c.backlog, &c.results, &c.dead, &c.callBytes, &c.keys, &c.stateBytes, &c.events, &c.retired,
		&c.webhooks, &c.requests, &c.requestBytes, &c.runs, &c.endedRuns,
	}
}

func (c *counters) logColumns() []any { return []any{&c.logBytes, &c.auditEntries} }

// A counterTable is a table that has some of each tenant's counters. A write locks its tenant's row there first.
type counterTable struct {
	lock, update string // statements
	fields       func(*counters) []any
}

func (s *Store) newCounterTable(table, columns string, fields func(*counters) []any) counterTable {
	assignments := strings.Split(columns, ", ")
	for i, column := range assignments {
		assignments[i] = fmt.Sprintf("%s = $%d", column, i+2)
	}
	return counterTable{
		lock: `INSERT INTO ` + table + ` (uid, name) VALUES ($1, $2)
			ON CONFLICT (uid) DO UPDATE SET name = $2 RETURNING ` + columns + `, ` + s.clock,
		update: `UPDATE ` + table + ` SET ` + strings.Join(assignments, ", ") + ` WHERE uid = $1`,
		fields: fields,
	}
}

// Stores counts what is stored under a namespace's name: for the namespace with that UID, or with "" for any.
func (s *Store) Stores(ctx context.Context, name, uid string) (map[string]int, error) {
	counts := map[string]int{}
	add := func(c *counters) {
		for _, k := range kinds() {
			for name, n := range k.count(c) {
				counts[name] += int(n)
			}
		}
	}
	add(&counters{}) // so that each count is there, even for a tenant that has no row
	condition, value := `uid = $1`, uid
	if uid == "" {
		condition, value = `name = $1`, name
	}
	err := s.read(ctx, Tenant{UID: uid}, func(q *session) {
		var data, logs counters
		for range q.query(`SELECT `+counterColumns+` FROM tenants WHERE `+condition, value).each(data.columns()...) {
			add(&data)
		}
		for range q.query(`SELECT `+logCounterColumns+` FROM log_accounts WHERE `+condition, value).each(logs.logColumns()...) {
			add(&logs)
		}
	})
	return counts, err
}

// count returns the counter of a tenant's calls in a state.
func (c *counters) count(state State) *int64 {
	switch state {
	case Succeeded:
		return &c.results
	case Failed:
		return &c.dead
	}
	return &c.backlog
}

// StoredBytes returns what each namespace's calls, events and state take.
func (s *Store) StoredBytes(ctx context.Context) (map[usage.Account]int64, error) {
	all := map[usage.Account]int64{}
	err := s.read(ctx, Tenant{}, func(q *session) {
		var a usage.Account
		var size int64
		rows := q.query(`SELECT name, uid, call_bytes + state_bytes FROM tenants WHERE uid <> $1`, Operator().UID)
		for range rows.each(&a.Name, &a.UID, &size) {
			all[a] = size
		}
	})
	return all, err
}
