package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenon-faas/tenon/internal/store/storetest"
	"github.com/tenon-faas/tenon/internal/usage"
)

func TestNoProcessIsTrusted(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *Store, Options){
		"bad text is refused":              badText,
		"a bad statement fails only one":   badStatementInABatch,
		"a process is behind the database": func(t *testing.T, s *Store, _ Options) { skewedClock(t, s, time.Hour) },
		"a process is ahead of it":         func(t *testing.T, s *Store, _ Options) { skewedClock(t, s, -time.Hour) },
	})
}

func badText(t *testing.T, s *Store, _ Options) {
	ctx := t.Context()
	add(t, s, shop(), "a")
	second := func(_ any, err error) error { return err }
	for _, text := range []string{"\x00", "caf\xe9"} {
		for what, err := range map[string]error{
			"usage of a function": s.EachUsage(ctx, UsageQuery{Function: text}, func(usage.Record) error { return nil }),
			"usage of a tenant":   s.EachUsage(ctx, UsageQuery{Name: text}, func(usage.Record) error { return nil }),
			"logs":                second(s.Logs(ctx, shop(), text, 1, 1)),
			"a call":              second(s.Call(ctx, shop(), text)),
			"a write":             second(s.Put(ctx, shop(), Entry{Keyspace: text, Key: "k"}, 9)),
			"a purge":             second(s.PurgeKeyspace(ctx, shop(), text)),
			"a new call":          second(s.Add(ctx, shop(), NewCall{ID: "b", Function: text})),
		} {
			equal(t, what, []any{Status(err), s.Up()}, []any{http.StatusBadRequest, true})
		}
	}
	equal(t, "counts", counts(t, s, shop()), [4]int{1, 0, 0, 0})
}

func badStatementInABatch(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), "taken")
	var batch []*write
	for i := range 7 {
		id := strconv.Itoa(i)
		if i == 4 {
			id = "taken"
		}
		batch = append(batch, &write{tenant: shop(), done: make(chan struct{}), apply: func(x *tx) error {
			x.add(NewCall{ID: id, Function: "work"}, nil)
			return nil
		}})
	}
	wr := newWriter(s, s.dataWriter.counterTable, maxWriteBytes)
	defer wr.session.disconnect()
	wr.commit(t.Context(), batch, false)
	var errs []error
	for _, w := range batch {
		errs = append(errs, w.err)
	}
	equal(t, "errors", errs, []error{nil, nil, nil, nil, ErrStatement, nil, nil})
	err := s.read(t.Context(), shop(), func(q *session) { q.query(`SELECT nonsense FROM calls`).one(new(int)) })
	equal(t, "a bad query", []any{err, s.Up()}, []any{ErrStatement, true})
	equal(t, "counts", counts(t, s, shop()), [4]int{7, 0, 0, 0})
}

// skewedClock has the database's clock ahead of this process's.
func skewedClock(t *testing.T, s *Store, ahead time.Duration) {
	ctx := t.Context()
	s.clock = fmt.Sprintf("(%s + %d)", s.clock, ahead.Milliseconds())
	s.dataWriter.counterTable = s.newCounterTable("tenants", counterColumns, (*counters).columns)
	near := func(what string, got time.Time, fromNow time.Duration) {
		t.Helper()
		equal(t, what, (time.Until(got) - fromNow).Round(time.Minute), 0)
	}
	add(t, s, shop(), "a")
	c := claim(t, s, shop(), 1, 10*time.Minute)[0]
	near("the time of the claim", c.Now(), ahead)
	c, err := s.Renew(ctx, shop(), c, 20*time.Minute)
	ok(t, err)
	near("the end of the lease", c.Due, ahead+20*time.Minute)

	c.State = Succeeded
	ok(t, s.Settle(ctx, shop(), c, Sequel{Call: &NewCall{ID: "later", Function: "work", Due: c.Now().Add(5 * time.Minute)}}))
	early, next, err := s.Claim(ctx, shop(), "work", 1, time.Minute)
	equal(t, "a claim before the sequel is due", []any{len(early), err}, []any{0, nil})
	near("the next claim", next, 5*time.Minute)
	lanes, err := s.Lanes(ctx, 24*time.Hour)
	ok(t, err)
	near("the lane", lanes[0].Due, 5*time.Minute)

	putVersion(t, s, Entry{Keyspace: "cart", Key: "k", TTL: 10 * time.Minute})
	keep := Retention{Results: 10 * time.Minute}
	_, stale, err := s.Tenants(ctx, keep)
	equal(t, "to be swept", []any{len(stale), err}, []any{0, nil})
	ok(t, s.Sweep(ctx, shop(), keep))
	e, err := s.Get(ctx, shop(), "cart", "k")
	ok(t, err)
	near("the key's expiry", e.Expires, ahead+10*time.Minute)
	equal(t, "counts", counts(t, s, shop()), [4]int{1, 1, 0, 1})

	billed := usage.Account{Name: shop().Name, UID: shop().UID}
	ok(t, s.AddUsage(ctx, usage.Batch{Writer: "a", Number: 1, Records: []usage.Record{{Key: usage.Key{Account: billed}}}}))
	ok(t, s.RetireUsage(ctx, billed))
	var retired time.Time
	ok(t, s.db.QueryRow(`SELECT deleted FROM usage_accounts`).Scan((*unixMillis)(&retired)))
	near("the start of usage's retention", retired, ahead)
}

func TestLocksOnPostgreSQL(t *testing.T) {
	t.Parallel()
	postgres := storetest.StartPostgres(t, "127.0.0.1")
	// hang has a writer stop in the middle of a transaction, until resume is called.
	hang := func(t *testing.T, write writeFunc) (resume func() error) {
		hanging, resumed, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		go func() {
			result <- write(t.Context(), shop(), 0, func(*tx) error {
				close(hanging)
				<-resumed
				return nil
			})
		}()
		<-hanging
		resume = sync.OnceValue(func() error {
			close(resumed)
			return <-result
		})
		t.Cleanup(func() { _ = resume() })
		return resume
	}

	t.Run("a locked row holds up no other tenant, and is freed", func(t *testing.T) {
		opts := Options{URL: postgres.Database("locked")}
		s, hung := start(t, opts), start(t, opts)
		add(t, s, shop(), "first")
		resume := hang(t, hung.write)
		ctx, giveUp := context.WithCancel(t.Context())
		var waiting sync.WaitGroup
		for _, id := range many(8) {
			waiting.Go(func() {
				_, err := s.Add(ctx, shop(), NewCall{ID: id, Function: "work"})
				if !errors.Is(err, ErrUnavailable) {
					t.Errorf("a write of the locked tenant got %v", err)
				}
			})
		}
		for n := 0; s.dataWriter.pauseOf(shop().UID) <= 0 || n < 10; n++ {
			add(t, s, rival(), strconv.Itoa(n))
		}
		giveUp()
		waiting.Wait()
		equal(t, "up", s.Up(), true)
		ok(t, wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := s.Add(ctx, shop(), NewCall{ID: "last", Function: "work"})
			return err == nil, nil
		}))
		equal(t, "the transaction that hung", resume(), ErrUnavailable)
	})

	t.Run("logs that hang hold up no state", func(t *testing.T) {
		s := start(t, Options{URL: postgres.Database("logs")})
		resume := hang(t, s.writeLogs)
		ok(t, put(t, s, shop(), "k", time.Time{}, 9))
		ok(t, resume())
	})
}
