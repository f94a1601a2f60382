package store

import (
	"context"
	"fmt"
)

// tenantsPerQuery bounds each query of Tenants, so that no number of tenants makes one outlast its timeout.
const tenantsPerQuery = 500

// These say whether a row t of tenants, or of log_accounts, has anything to sweep. Where its
// counters show that it has nothing of a kind, that kind's table is not looked into.
const (
	// Logs that were written under schema 3 may have no row in log_accounts.
	hasStaleData = `
		results > 0 AND EXISTS (SELECT 1 FROM calls WHERE uid = t.uid AND state = 'succeeded' AND state <> 'queued' AND ended <= $2) OR
		dead > 0 AND EXISTS (SELECT 1 FROM calls WHERE uid = t.uid AND state = 'failed' AND state <> 'queued' AND ended <= $3) OR
		ended_runs > 0 AND EXISTS (SELECT 1 FROM runs
			WHERE uid = t.uid AND state IN ('succeeded', 'failed', 'cancelled') AND state <> 'waiting' AND ended <= $3) OR
		keys > 0 AND EXISTS (SELECT 1 FROM entries WHERE uid = t.uid AND expires > 0 AND expires <= $4) OR
		keys > 0 AND EXISTS (SELECT 1 FROM keyspaces WHERE uid = t.uid AND purged > 0) OR
		events > 0 AND EXISTS (SELECT 1 FROM events WHERE uid = t.uid AND published <= $5) OR
		webhooks > 0 AND EXISTS (SELECT 1 FROM webhooks WHERE uid = t.uid AND expires <= $4) OR
		requests > 0 AND EXISTS (SELECT 1 FROM requests WHERE uid = t.uid AND expires <= $4) OR
		log_bytes > 0 AND EXISTS (SELECT 1 FROM logs WHERE uid = t.uid AND ended <= $6)`
	hasStaleLogs = `
		EXISTS (SELECT 1 FROM logs WHERE uid = t.uid AND ended <= $2) OR
		audit_entries > 0 AND EXISTS (SELECT 1 FROM audit WHERE uid = t.uid AND made <= $3)`
)

// Tenants returns the tenants that have stored anything, and those that have something to Sweep, of which Operator may be one.
// With an error, it returns those that it has found so far.
func (s *Store) Tenants(ctx context.Context, keep Retention) (all, stale []Tenant, err error) {
	now, err := s.Now(ctx)
	if err != nil {
		return nil, nil, err
	}
	inAll := map[string]bool{Operator().UID: true}
	inStale := map[string]bool{}
	found := func(t Tenant, isStale bool) {
		if !inAll[t.UID] {
			inAll[t.UID] = true
			all = append(all, t)
		}
		if isStale && !inStale[t.UID] {
			inStale[t.UID] = true
			stale = append(stale, t)
		}
	}
	oldLogs := now.Add(-keep.Logs).UnixNano()
	err = s.eachTenant(ctx, found, "tenants", hasStaleData,
		millis(now.Add(-keep.Results)), millis(now.Add(-keep.DeadLetters)), millis(now), millis(now.Add(-eventAge)), oldLogs)
	if err != nil {
		return all, stale, err
	}
	err = s.eachTenant(ctx, found, "log_accounts", hasStaleLogs, oldLogs, now.Add(-keep.Audit).UnixNano())
	return all, stale, err
}

// eachTenant tells found of each row in a table of counters, and whether it meets a condition, whose arguments begin at $2.
func (s *Store) eachTenant(ctx context.Context, found func(Tenant, bool), table, condition string, args ...any) error {
	// As the condition of a CASE, it is evaluated only as far as is needed.
	query := fmt.Sprintf(`SELECT uid, name, CASE WHEN %s THEN TRUE ELSE FALSE END FROM %s t WHERE uid > $1 ORDER BY uid LIMIT %d`,
		condition, table, tenantsPerQuery)
	var last Tenant
	for {
		var rows int
		err := s.read(ctx, Tenant{}, func(q *session) {
			var meets bool
			for range q.query(query, append([]any{last.UID}, args...)...).each(&last.UID, &last.Name, &meets) {
				found(last, meets)
				rows++
			}
		})
		if err != nil || rows < tenantsPerQuery {
			return err
		}
	}
}
