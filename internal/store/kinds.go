package store

import (
	"math"

	"github.com/tenon-faas/tenon/internal/wire"
)

// A kind is one kind of thing that the store keeps for a tenant. Counting, sweeping and erasing go through the list of
// kinds. A test holds that each table belongs to a kind, and that each kind either moves with its tenant or says why not.
type kind struct {
	tables []string
	// logged says that the writer of logs has its rows.
	logged bool
	// count returns its part of a tenant's `stores`.
	count func(c *counters) map[string]int64
	// sweep deletes a page of what has outlived its retention. It is nil if the kind has a sweep of its own.
	sweep func(x *tx, keep Retention) int
	// ages says that it is swept even while its tenant is disabled.
	ages bool
	// erase deletes a page of its rows, and once those are gone, the rows that only describe them.
	erase func(x *tx) int
	// movesAs has the types of the rows that an export reads and Import writes. Without any, stays says why.
	movesAs []Row
	stays   string
}

func kinds() []kind {
	return []kind{callKind(), runKind(), stateKind(), topicKind(), logKind(), webhookKind(), requestKind(), auditKind()}
}

func callKind() kind {
	return kind{
		tables: []string{"calls", "lanes"},
		count: func(c *counters) map[string]int64 {
			return map[string]int64{
				"backlog": c.backlog, "results": c.results, "deadLetters": c.dead, "queueBytes": c.callBytes, "storeBytes": c.callBytes,
			}
		},
		sweep: func(x *tx, keep Retention) int {
			n := x.removeEnded(Succeeded, x.now.Add(-keep.Results))
			n += x.removeEnded(Failed, x.now.Add(-keep.DeadLetters))
			return n
		},
		erase: func(x *tx) int {
			x.flush()
			x.eraseTables("lanes") // first, so that no router claims what is left
			return x.removeCalls("")
		},
		movesAs: []Row{Call{}},
	}
}

// runKind counts no bytes, since those of runs are counted with those of calls. Runs are kept for as long as dead letters.
func runKind() kind {
	return kind{
		tables: []string{"runs", "journal"},
		count:  func(c *counters) map[string]int64 { return map[string]int64{"runs": c.runs, "endedRuns": c.endedRuns} },
		sweep: func(x *tx, keep Retention) (n int) {
			for _, state := range []wire.RunState{wire.RunSucceeded, wire.RunFailed, wire.RunCancelled} {
				n += x.removeEndedRuns(state, x.now.Add(-keep.DeadLetters))
			}
			return n
		},
		erase:   func(x *tx) int { return x.removeRuns("") },
		movesAs: []Row{WholeRun{}},
	}
}

func stateKind() kind {
	return kind{
		tables: []string{"entries", "keyspaces"},
		count: func(c *counters) map[string]int64 {
			return map[string]int64{"stateKeys": c.keys, "stateBytes": c.stateBytes, "storeBytes": c.stateBytes}
		},
		sweep: func(x *tx, _ Retention) int {
			n := x.removeExpired()
			n += x.removeAnyPurged()
			return n
		},
		erase: func(x *tx) int {
			n := x.removeEntries("")
			if n == 0 {
				x.eraseTables("keyspaces")
			}
			return n
		},
		movesAs: []Row{Entry{}, UsedVersions{}},
	}
}

// topicKind counts no bytes, since those of events are counted with those of calls.
func topicKind() kind {
	return kind{
		tables: []string{"events", "cursors", "topics"},
		count:  func(c *counters) map[string]int64 { return map[string]int64{"events": c.events} },
		sweep:  func(x *tx, _ Retention) int { return x.removeOldEvents() },
		erase: func(x *tx) int {
			n := x.removeEvents("")
			if n == 0 {
				x.eraseTables("cursors", "topics")
			}
			return n
		},
		movesAs: []Row{Event{}, Position{}},
	}
}

func logKind() kind {
	return kind{
		tables: []string{"logs"},
		logged: true,
		count:  func(c *counters) map[string]int64 { return map[string]int64{"savedLogBytes": c.logBytes} },
		sweep: func(x *tx, keep Retention) int {
			return x.removeLogs(`AND ended <= $2`, x.now.Add(-keep.Logs).UnixNano())
		},
		ages:    true,
		erase:   func(x *tx) int { return x.removeLogs("") },
		movesAs: []Row{LogBlock{}},
	}
}

// webhookKind is swept by sweepWebhooks, which also reports those that were never delivered.
func webhookKind() kind {
	return kind{
		tables: []string{"webhooks"},
		count:  func(c *counters) map[string]int64 { return map[string]int64{"webhooks": c.webhooks} },
		erase:  (*tx).removeWebhooks,
		stays:  "they are for the operator of this server",
	}
}

func requestKind() kind {
	return kind{
		tables: []string{"requests"},
		count:  func(c *counters) map[string]int64 { return map[string]int64{"idempotencyKeys": c.requests} },
		sweep:  func(x *tx, _ Retention) int { return x.removeExpiredRequests() },
		ages:   true,
		erase:  (*tx).removeAnyRequests,
		stays:  "they are answers to keys of this server, which stay too",
	}
}

func auditKind() kind {
	return kind{
		tables: []string{"audit"},
		logged: true,
		count:  func(c *counters) map[string]int64 { return map[string]int64{"auditEntries": c.auditEntries} },
		sweep:  func(x *tx, keep Retention) int { return x.removeAudit(x.now.Add(-keep.Audit).UnixNano(), pageSize) },
		ages:   true,
		erase:  func(x *tx) int { return x.removeAudit(math.MaxInt64, pageSize) },
		stays:  "it is the record of what was done on this server",
	}
}

// writerOf returns the write that locks the row with a kind's counters.
func (s *Store) writerOf(k kind) writeFunc {
	if k.logged {
		return s.writeLogs
	}
	return s.write
}
