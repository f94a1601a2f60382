package store

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tenon-faas/tenon/internal/store/storetest"
)

func TestCostFollowsWork(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *Store, Options){
		"idle tenants have no lanes":   idleLanes,
		"lanes that wait are not read": waitingLanes,
		"a page of keys costs its own": keyPages,
		"tenants are read in pages":    tenantPages,
		"one query serves all topics":  unreadTopics,
	})
}

// addIdleTenants adds n tenants that have stored nothing, and whose UIDs come before those of shop and rival.
func addIdleTenants(t *testing.T, s *Store, n int) {
	t.Helper()
	_, err := s.db.Exec(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO tenants (uid, name) SELECT 'idle-' || i, 'idle-' || i FROM n`, n))
	ok(t, err)
}

func idleLanes(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), "waiting")
	add(t, s, rival(), "done")
	end(t, s, rival(), Succeeded)
	claim(t, s, rival(), 1, time.Hour)
	addIdleTenants(t, s, 100)
	before := s.Statements()
	lanes, err := s.Lanes(t.Context(), 24*time.Hour)
	ok(t, err)
	equal(t, "statements and rows", []int{int(s.Statements() - before), len(lanes)}, []int{1, 1})
}

func waitingLanes(t *testing.T, s *Store, _ Options) {
	due := func() int {
		lanes, err := s.Lanes(t.Context(), time.Second)
		ok(t, err)
		return len(lanes)
	}
	add(t, s, shop(), "a")
	equal(t, "with a new call", due(), 1)
	c := claim(t, s, shop(), 1, time.Hour)[0]
	claim(t, s, shop(), 1, time.Hour)
	equal(t, "while it runs", due(), 0)
	c.State, c.Due = Queued, c.Now()
	ok(t, s.Settle(t.Context(), shop(), c, Sequel{}))
	equal(t, "with its retry due", due(), 1)
	c = claim(t, s, shop(), 1, time.Hour)[0]
	c.State, c.Due = Queued, c.Now().Add(time.Hour)
	ok(t, s.Settle(t.Context(), shop(), c, Sequel{}))
	claim(t, s, shop(), 1, time.Hour)
	equal(t, "with its retry far off", due(), 0)
	add(t, s, shop(), "b")
	equal(t, "with another call", due(), 1)
}

func keyPages(t *testing.T, s *Store, _ Options) {
	write := func(key string) {
		_, err := s.Put(t.Context(), shop(), Entry{Keyspace: "cart", Key: key, Version: AnyVersion}, 1000)
		ok(t, err)
	}
	page := func(prefix, after string) []string {
		keys, err := s.Keys(t.Context(), shop(), "cart", prefix, after, 3)
		ok(t, err)
		return keys
	}
	var writers sync.WaitGroup
	for i := range leastOrderedKeys {
		writers.Go(func() { write(fmt.Sprintf("k%03d", i)) })
	}
	writers.Wait()
	equal(t, "the first page", page("", ""), []string{"k000", "k001", "k002"})
	order := s.keyOrders.get(keyspaceID{shop().Name, shop().UID, "cart"})
	equal(t, "held", s.Holds(shop().Name), map[string]int{"cacheEntries": 1})
	ok(t, s.Delete(t.Context(), shop(), "cart", "k004", AnyVersion))
	equal(t, "after a deletion", page("", "k002"), []string{"k003", "k005", "k006"})
	equal(t, "the end of a prefix", page("k01", "k017"), []string{"k018", "k019"})
	equal(t, "the order is used again", s.keyOrders.get(keyspaceID{shop().Name, shop().UID, "cart"}) == order, true)
	write("k002a")
	equal(t, "after an addition", page("", "k002"), []string{"k002a", "k003", "k005"})
}

func tenantPages(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), "a")
	end(t, s, shop(), Succeeded)
	ok(t, s.writeLogs(t.Context(), shop(), 0, func(*tx) error { return nil })) // so that it is in both tables
	addIdleTenants(t, s, 2*tenantsPerQuery)
	before := s.Statements()
	all, stale, err := s.Tenants(t.Context(), Retention{})
	ok(t, err)
	equal(t, "tenants", []any{len(all), stale}, []any{2*tenantsPerQuery + 1, []Tenant{shop()}})
	equal(t, "statements: the time, three pages and one of logs", s.Statements()-before, 5)
}

// unreadTopics polls by hand, on a store that is not run.
func unreadTopics(t *testing.T, other *Store, _ Options) {
	ctx := t.Context()
	s, err := New(other.opts)
	ok(t, err)
	defer s.db.Close()
	ok(t, s.ensurePrepared(ctx))
	var listeners []*Listener
	poll := func() (statements uint64, woken []string) {
		before := s.Statements()
		s.announceUnread(ctx)
		for _, l := range listeners {
			if l.TakeNews() {
				<-l.Woken()
				woken = append(woken, l.key[1])
			}
		}
		return s.Statements() - before, woken
	}
	expect := func(what string, statements uint64, woken ...string) {
		t.Helper()
		gotStatements, gotWoken := poll()
		equal(t, what, []any{gotStatements, gotWoken}, []any{statements, woken})
	}
	expect("with no listener", 0)

	topics := []string{"a", "b", "c"}
	for _, topic := range topics {
		ok(t, other.Publish(ctx, shop(), Event{Topic: topic}))
		_, err := other.Subscribe(ctx, Cursor{shop(), topic, "trigger"})
		ok(t, err)
		l := s.Listen(shop(), topic)
		defer l.Close()
		equal(t, "the first news", l.TakeNews(), true)
		listeners = append(listeners, l)
	}
	expect("at rest", 1)
	ok(t, other.Publish(ctx, shop(), Event{Topic: "b"}))
	expect("after another process has published", 1, "b")
	expect("while that is unread", 1, "b")
	ok(t, other.Advance(ctx, Cursor{shop(), "b", "trigger"}, 2))
	expect("once it has been read", 1)
	ok(t, s.db.Close())
	expect("while the store fails", 1, topics...)
}

// A countingConn counts what is sent to the database.
type countingConn struct {
	net.Conn

	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestNewCallsTakeTwoRoundTripsToPostgreSQL(t *testing.T) {
	t.Parallel()
	postgres := storetest.StartPostgres(t, "127.0.0.1")
	s, err := New(Options{URL: postgres.URL, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	ok(t, err)
	ok(t, s.db.Close())
	config, err := pgx.ParseConfig(postgres.URL)
	ok(t, err)
	var writes atomic.Int64
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingConn{conn, &writes}, err
	}
	s.db = stdlib.OpenDB(*config)
	defer s.db.Close()
	defer s.dataWriter.session.disconnect()

	for _, round := range []string{"preparing", "counted"} {
		writes.Store(0)
		_, err := s.dataWriter.transact(t.Context(), []*write{{tenant: shop(), apply: func(x *tx) error {
			for _, id := range many(32) {
				x.add(NewCall{ID: round + id, Function: "work"}, nil)
			}
			return nil
		}}}, false)
		ok(t, err)
	}
	equal(t, "round trips", writes.Load(), 2)
	equal(t, "counts", counts(t, s, shop()), [4]int{64, 0, 0, 0})
}
