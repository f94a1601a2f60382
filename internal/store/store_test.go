package store

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/store/storetest"
)

func shop() Tenant  { return Tenant{Name: "shop", UID: "uid-of-shop"} }
func rival() Tenant { return Tenant{Name: "rival", UID: "uid-of-rival"} }

// start returns a running store.
func start(t *testing.T, opts Options) *Store {
	t.Helper()
	opts.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	opts.Key = func(t Tenant) (cipher.Block, error) {
		key := sha256.Sum256([]byte(t.UID))
		return aes.NewCipher(key[:])
	}
	s, err := New(opts)
	ok(t, err)
	group := work.NewGroup(context.Background())
	group.Go(s.Run)
	t.Cleanup(group.End)
	return s
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func limitOf(err error) string {
	if limit, is := errors.AsType[*LimitError](err); is {
		return limit.Limit
	}
	return fmt.Sprint(err)
}

func add(t *testing.T, s *Store, who Tenant, ids ...string) {
	t.Helper()
	for _, id := range ids {
		_, err := s.Add(t.Context(), who, NewCall{ID: id, Function: "work", Request: []byte("request " + id)})
		ok(t, err)
	}
}

func claim(t *testing.T, s *Store, who Tenant, n int, lease time.Duration) []Call {
	t.Helper()
	calls, _, err := s.Claim(t.Context(), who, "work", n, lease)
	ok(t, err)
	return calls
}

// end gives one attempt to all that is due, which ends so.
func end(t *testing.T, s *Store, who Tenant, state State) {
	t.Helper()
	for _, c := range claim(t, s, who, 1000, time.Hour) {
		c.State, c.Reply = state, []byte("reply")
		ok(t, s.Settle(t.Context(), who, c, Sequel{}))
	}
}

// counts returns the backlog, results, dead letters and keys, having checked the tenant's row against all its others.
func counts(t *testing.T, s *Store, who Tenant) [4]int {
	t.Helper()
	n, err := s.Stores(t.Context(), who.Name, who.UID)
	ok(t, err)
	var rows, size, keys int
	ok(t, s.db.QueryRow(`SELECT count(*), coalesce(sum(size), 0), (SELECT coalesce(sum(keys), 0) FROM keyspaces WHERE uid = $1)
		FROM (SELECT size FROM calls WHERE uid = $1 UNION ALL SELECT size FROM entries WHERE uid = $1
			UNION ALL SELECT size FROM events WHERE uid = $1) AS sizes`, who.UID).Scan(&rows, &size, &keys))
	equal(t, "rows, bytes and keys",
		[]int{n["backlog"] + n["results"] + n["deadLetters"] + n["stateKeys"] + n["events"], n["storeBytes"], n["stateKeys"]},
		[]int{rows, size, keys})
	return [4]int{n["backlog"], n["results"], n["deadLetters"], n["stateKeys"]}
}

func put(t *testing.T, s *Store, who Tenant, key string, expires time.Time, maxKeys int64) error {
	e := Entry{Keyspace: "cart", Key: key, Value: []byte("value of " + key), Version: AnyVersion, Expires: expires}
	_, err := s.Put(t.Context(), who, e, maxKeys)
	return err
}

func TestOnBothDatabases(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *Store, Options){
		"a call lives its life":           life,
		"only the latest claim settles":   fencing,
		"duplicates are dropped":          duplicates,
		"limits hold":                     limits,
		"dead letters come back or go":    deadLetters,
		"a restart loses nothing":         restart,
		"a damaged row holds nothing up":  damage,
		"no call is claimed twice":        competingClaims,
		"no update is lost":               compareAndSet,
		"state is a map":                  stateModel,
		"sweeping takes only what is old": sweeping,
		"erasing takes one tenant's all":  erasing,
		"a topic keeps what is unread":    topics,
		"a batch of usage counts once":    batches,
		"usage outlives its namespace":    usageRetention,
		"logs are bounded and found":      logBlocks,
		"a newer schema is left as it is": newerSchema,
	})
}

func onBothDatabases(t *testing.T, stories map[string]func(*testing.T, *Store, Options)) {
	postgres := storetest.StartPostgres(t, "127.0.0.1")
	for name, story := range stories {
		for _, database := range []string{"SQLite", "PostgreSQL"} {
			t.Run(database+"/"+name, func(t *testing.T) {
				opts := Options{File: filepath.Join(t.TempDir(), "a store?.db")}
				if database == "PostgreSQL" {
					opts.URL = postgres.Database(strings.NewReplacer(" ", "_", "'", "").Replace(name))
				}
				s := start(t, opts)
				story(t, s, opts)
			})
		}
	}
}

func life(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), "a")
	equal(t, "another tenant's claim", len(claim(t, s, rival(), 5, time.Hour)), 0)
	_, err := s.Call(t.Context(), rival(), "a")
	equal(t, "another tenant's look", err, ErrNotFound)
	lanes, err := s.Lanes(t.Context(), 24*time.Hour)
	ok(t, err)
	equal(t, "lanes", lanes, []Lane{{shop(), "work", lanes[0].Due}})

	c := claim(t, s, shop(), 5, time.Hour)[0]
	equal(t, "the claimed call", []any{c.State, c.Attempts, string(c.Request)}, []any{Running, 1, "request a"})
	c.State, c.Due = Queued, time.Now().Add(time.Minute)
	ok(t, s.Settle(t.Context(), shop(), c, Sequel{}))
	early, next, err := s.Claim(t.Context(), shop(), "work", 5, time.Hour)
	ok(t, err)
	equal(t, "a claim before the retry", []any{len(early), next.Sub(c.Due).Round(10 * time.Second)}, []any{0, time.Duration(0)})

	add(t, s, shop(), "b")
	c = claim(t, s, shop(), 5, time.Hour)[0]
	c.State, c.Reply = Succeeded, []byte("done")
	for _, want := range []error{nil, ErrClaimLost} {
		then := Sequel{Call: &NewCall{ID: "c", Function: "next", Request: []byte("then")}}
		equal(t, "settling", s.Settle(t.Context(), shop(), c, then), want)
	}
	c, err = s.Call(t.Context(), shop(), "b")
	ok(t, err)
	equal(t, "the result", []any{c.State, string(c.Reply), c.Request}, []any{Succeeded, "done", []byte(nil)})
	equal(t, "counts", counts(t, s, shop()), [4]int{2, 1, 0, 0})
}

func fencing(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), "a")
	first := claim(t, s, shop(), 1, 0)[0]
	second := claim(t, s, shop(), 1, 0)[0]
	_, err := s.Renew(t.Context(), shop(), second, time.Hour)
	ok(t, err)
	_, err = s.Renew(t.Context(), shop(), first, 0)
	equal(t, "renewing the earlier claim", err, ErrClaimLost)
	equal(t, "claims under a renewed lease", len(claim(t, s, shop(), 1, 0)), 0)
	first.State, second.State = Failed, Succeeded
	equal(t, "settling the earlier claim",
		s.Settle(t.Context(), shop(), first, Sequel{Call: &NewCall{ID: "b", Function: "work"}}), ErrClaimLost)
	ok(t, s.Settle(t.Context(), shop(), second, Sequel{}))
	equal(t, "attempts", second.Attempts, 2)
	equal(t, "counts", counts(t, s, shop()), [4]int{0, 1, 0, 0})
	claim(t, s, shop(), 1, 0)
	lanes, err := s.Lanes(t.Context(), 24*time.Hour)
	ok(t, err)
	equal(t, "lanes", len(lanes), 0)
}

func duplicates(t *testing.T, s *Store, _ Options) {
	once := func(who Tenant, c NewCall) string {
		c.Function, c.Request = "work", []byte("request")
		id, err := s.Add(t.Context(), who, c)
		if err != nil {
			t.Error(err)
		}
		return id
	}
	ids := make([]string, 20)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() { ids[i] = once(shop(), NewCall{ID: strconv.Itoa(i), Dedup: "order 7"}) })
	}
	wg.Wait()
	equal(t, "different IDs", len(slices.Compact(ids)), 1)
	equal(t, "another tenant's", once(rival(), NewCall{ID: "own", Dedup: "order 7"}), "own")
	once(shop(), NewCall{ID: "tick", Repeated: true})
	end(t, s, shop(), Succeeded)
	equal(t, "after the first has ended", once(shop(), NewCall{ID: "later", Dedup: "order 7"}), "later")
	once(shop(), NewCall{ID: "tick", Repeated: true})
	equal(t, "counts", counts(t, s, shop()), [4]int{1, 2, 0, 0})
}

func limits(t *testing.T, s *Store, _ Options) {
	who := shop()
	refusal := func() string {
		_, err := s.Add(t.Context(), who, NewCall{ID: "refused", Function: "work", Request: []byte("request")})
		return limitOf(err)
	}
	who.Limits.MaxBacklog = 2
	add(t, s, who, "a", "b")
	equal(t, "a full backlog", refusal(), "max-backlog")
	end(t, s, who, Succeeded)
	who.Limits.MaxBacklog, who.Limits.MaxQueueBytes = 0, 800
	add(t, s, who, "c", "d")
	equal(t, "counts once results have made room", counts(t, s, who), [4]int{2, 0, 0, 0})
	end(t, s, who, Failed)
	equal(t, "dead letters make none", refusal(), "max-queue-bytes")

	ok(t, put(t, s, who, "a", time.Time{}, 2))
	ok(t, put(t, s, who, "expired", time.UnixMilli(1), 2))
	ok(t, put(t, s, who, "b", time.Time{}, 2))
	ok(t, put(t, s, who, "b", time.Time{}, 2))
	equal(t, "a full keyspace", limitOf(put(t, s, who, "c", time.Time{}, 2)), "state-keys")
	who.Limits.MaxStateKeys = 2
	equal(t, "the operator's keys", limitOf(put(t, s, who, "c", time.Time{}, 100)), "max-state-keys")
	who.Limits.MaxStateKeys, who.Limits.MaxStateBytes = 0, 100
	equal(t, "the operator's bytes", limitOf(put(t, s, who, "c", time.Time{}, 100)), "max-state-bytes")
	ok(t, put(t, s, who, "b", time.Time{}, 100)) // it is no larger
	equal(t, "counts", counts(t, s, who), [4]int{0, 0, 2, 2})
}

func many(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("%04d", i))
	}
	return ids
}

func deadLetters(t *testing.T, s *Store, _ Options) {
	ids := many(pageSize + 6)
	add(t, s, shop(), ids...)
	end(t, s, shop(), Failed)
	add(t, s, shop(), "waiting")
	var listed []string
	for after, more := (Call{}), true; more; {
		calls, err := s.DeadLetters(t.Context(), shop(), after, 7)
		ok(t, err)
		for _, after = range calls {
			listed = append(listed, after.ID)
		}
		more = len(calls) > 0
	}
	equal(t, "the list", slices.Sorted(slices.Values(listed)), ids)

	changed := func(n int, err error) int { ok(t, err); return n }
	equal(t, "purged by another", changed(s.Purge(t.Context(), rival(), ids)), 0)
	equal(t, "redriven", changed(s.Redrive(t.Context(), shop(), []string{ids[0], ids[0], "waiting", "unknown"})), 1)
	equal(t, "purged", changed(s.Purge(t.Context(), shop(), ids)), len(ids)-1)
	for _, c := range claim(t, s, shop(), 5, time.Hour) {
		equal(t, "a call", []any{c.Attempts, string(c.Request)}, []any{1, "request " + c.ID})
	}
	equal(t, "counts", counts(t, s, shop()), [4]int{2, 0, 0, 0})
}

func restart(t *testing.T, s *Store, opts Options) {
	add(t, s, shop(), "a", "b")
	claim(t, s, shop(), 1, time.Hour)
	beside := start(t, opts)
	equal(t, "claimed beside the first", len(claim(t, beside, shop(), 5, time.Hour)), 1)
	opts.Sole = true
	after := start(t, opts)
	equal(t, "claimed by a sole process", len(claim(t, after, shop(), 5, time.Hour)), 2)
}

func damage(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), "a", "b")
	_, err := s.db.Exec(`UPDATE calls SET request = (SELECT request FROM calls WHERE id = 'b') WHERE id = 'a'`)
	ok(t, err)
	requests := map[string][]byte{}
	for _, c := range claim(t, s, shop(), 5, time.Hour) {
		requests[c.ID] = c.Request
	}
	equal(t, "requests", requests, map[string][]byte{"a": nil, "b": []byte("request b")})
}

// processes returns s, and on PostgreSQL a second store of the same database.
func processes(t *testing.T, s *Store, opts Options) []*Store {
	if opts.URL == "" {
		return []*Store{s, s}
	}
	second := start(t, opts)
	return []*Store{s, second}
}

func competingClaims(t *testing.T, s *Store, opts Options) {
	stores, ids := processes(t, s, opts), many(120)
	var wg sync.WaitGroup
	var mu sync.Mutex
	claimed := map[string][]string{}
	for i, ids := range slices.Collect(slices.Chunk(ids, 15)) {
		for _, who := range []Tenant{shop(), rival()} {
			wg.Go(func() {
				for _, id := range ids {
					_, err := stores[i%2].Add(t.Context(), who, NewCall{ID: id, Function: "work", Request: []byte("request")})
					calls, _, failed := stores[i%2].Claim(t.Context(), who, "work", 3, time.Hour)
					if err != nil || failed != nil {
						t.Error(err, failed)
					}
					mu.Lock()
					for _, c := range calls {
						claimed[who.Name] = append(claimed[who.Name], c.ID)
					}
					mu.Unlock()
				}
			})
		}
	}
	wg.Wait()
	for _, who := range []Tenant{shop(), rival()} {
		for _, c := range claim(t, s, who, 1000, time.Hour) {
			claimed[who.Name] = append(claimed[who.Name], c.ID)
		}
		equal(t, "claimed", slices.Sorted(slices.Values(claimed[who.Name])), ids)
		equal(t, "counts", counts(t, s, who), [4]int{len(ids), 0, 0, 0})
	}
}

func compareAndSet(t *testing.T, s *Store, opts Options) {
	stores := processes(t, s, opts)
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			for done := 0; done < 5; {
				e, _ := stores[i%2].Get(t.Context(), shop(), "cart", "count")
				e.Value = append(e.Value, 'x')
				if _, err := stores[i%2].Put(t.Context(), shop(), e, 1); err == nil {
					done++
				} else if !errors.Is(err, ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	e, err := s.Get(t.Context(), shop(), "cart", "count")
	ok(t, err)
	equal(t, "updates and version", []int{len(e.Value), int(e.Version)}, []int{80, 80})
}

func stateModel(t *testing.T, s *Store, _ Options) {
	random, ctx := rand.New(rand.NewPCG(19, 1)), t.Context()
	names := []string{"a", "a/b", "a\x00", "B", "é", "z", "%", "ab"}
	model := map[string]map[string]Entry{"cart": {}, "cart.old": {}}
	highest := map[[2]string]int64{} // that each key has ever had
	for step := range 300 {
		keyspace, key := []string{"cart", "cart.old"}[random.IntN(2)], names[random.IntN(len(names))]
		have := model[keyspace][key]
		version := []int64{AnyVersion, have.Version, random.Int64N(3)}[random.IntN(3)]
		var want error
		if version != AnyVersion && version != have.Version {
			want = ErrConflict
		}
		e := Entry{Keyspace: keyspace, Key: key, Value: bytes.Repeat([]byte{byte(step)}, random.IntN(3)), Version: version}
		action := random.IntN(5)
		if action == 0 {
			equal(t, fmt.Sprint("step ", step), s.Delete(ctx, shop(), keyspace, key, version), want)
		} else {
			if action == 1 {
				e.Expires = time.UnixMilli(1)
			}
			var err error
			e.Version, err = s.Put(ctx, shop(), e, 100)
			equal(t, fmt.Sprint("step ", step), err, want)
			if name := [2]string{keyspace, key}; err == nil {
				rose := e.Version > highest[name] && (have.Version == 0 || e.Version == have.Version+1)
				equal(t, fmt.Sprint("a new version at step ", step), rose, true)
				highest[name] = e.Version
			}
		}
		if want == nil && action > 1 {
			model[keyspace][key] = e
		} else if want == nil {
			delete(model[keyspace], key)
		}

		got, err := s.Get(ctx, shop(), keyspace, key)
		if e, exists := model[keyspace][key]; exists {
			equal(t, fmt.Sprint("the entry at step ", step), got, e)
		} else {
			equal(t, fmt.Sprint("no entry at step ", step), err, ErrNotFound)
		}
		prefix, after := []string{"", "a"}[random.IntN(2)], append(names, "", "")[random.IntN(len(names)+2)]
		listed := slices.DeleteFunc(slices.Sorted(maps.Keys(model[keyspace])), func(k string) bool {
			return k <= after || !strings.HasPrefix(k, prefix)
		})
		n := 1 + random.IntN(3)
		keys, err := s.Keys(ctx, shop(), keyspace, prefix, after, n)
		ok(t, err)
		equal(t, fmt.Sprint("the keys at step ", step), fmt.Sprintf("%q", keys), fmt.Sprintf("%q", listed[:min(n, len(listed))]))
	}
	_, err := s.PurgeKeyspace(ctx, shop(), "cart.old")
	ok(t, err)
	exported := map[string]Entry{}
	ok(t, s.EachEntry(ctx, shop(), func(e Entry) error { exported[e.Key] = e; return nil }))
	equal(t, "the export", exported, model["cart"])
	counts(t, s, shop())
}

func sweeping(t *testing.T, s *Store, _ Options) {
	add(t, s, shop(), many(pageSize+1)...)
	end(t, s, shop(), Succeeded)
	add(t, s, shop(), "dead")
	end(t, s, shop(), Failed)
	add(t, s, shop(), "waiting")
	add(t, s, rival(), "waiting")
	ok(t, put(t, s, shop(), "lasting", time.Now().Add(time.Hour), 9))
	sweep := func(keep Retention, wantStale []Tenant, want [4]int) {
		t.Helper()
		all, stale, err := s.Tenants(t.Context(), keep)
		ok(t, err)
		equal(t, "tenants", []any{len(all), stale}, []any{2, wantStale})
		ok(t, s.Sweep(t.Context(), shop(), keep))
		equal(t, "counts", counts(t, s, shop()), want)
	}
	sweep(Retention{Results: time.Hour, DeadLetters: time.Hour}, nil, [4]int{1, pageSize + 1, 1, 1})
	ok(t, put(t, s, shop(), "expired", time.UnixMilli(1), 9))
	sweep(Retention{Results: time.Hour, DeadLetters: time.Hour}, []Tenant{shop()}, [4]int{1, pageSize + 1, 1, 1})
	sweep(Retention{Results: 0, DeadLetters: time.Hour}, []Tenant{shop()}, [4]int{1, 0, 1, 1})
	sweep(Retention{Results: 0, DeadLetters: 0}, []Tenant{shop()}, [4]int{1, 0, 0, 1})
}

func erasing(t *testing.T, s *Store, opts Options) {
	inFiles := func(text string) bool {
		content, _ := os.ReadFile(opts.File)
		log, _ := os.ReadFile(opts.File + "-wal")
		return bytes.Contains(append(content, log...), []byte(text))
	}
	for _, who := range []Tenant{shop(), rival()} {
		add(t, s, who, many(pageSize+1)...)
		ok(t, put(t, s, who, "secret-key", time.Time{}, 9))
		ok(t, s.Publish(t.Context(), who, Event{Topic: "orders"}))
		_, err := s.Subscribe(t.Context(), Cursor{who, "orders", "trigger"})
		ok(t, err)
	}
	var exported []string
	ok(t, s.EachCall(t.Context(), shop(), func(c Call) error {
		exported = append(exported, strings.TrimPrefix(string(c.Request), "request "))
		return nil
	}))
	equal(t, "the export", exported, many(pageSize+1))
	equal(t, "a name, a request and a key in the files",
		[]bool{inFiles("shop"), inFiles("request 0"), inFiles("secret-key")}, []bool{opts.URL == "", false, false})

	ok(t, s.Erase(t.Context(), shop()))
	equal(t, "the name in the files", inFiles("shop"), false)
	equal(t, "counts", [][4]int{counts(t, s, shop()), counts(t, s, rival())}, [][4]int{{}, {pageSize + 1, 0, 0, 1}})
	all, _, err := s.Tenants(t.Context(), Retention{})
	ok(t, err)
	lanes, err := s.Lanes(t.Context(), 24*time.Hour)
	ok(t, err)
	equal(t, "tenants and lanes", []any{all, len(lanes)}, []any{[]Tenant{rival()}, 1})
}

func topics(t *testing.T, s *Store, _ Options) {
	ctx, cursor := t.Context(), Cursor{shop(), "orders", "trigger"}
	publish := func(n int) {
		for range n {
			ok(t, s.Publish(ctx, shop(), Event{Topic: "orders", Type: "text/plain", Payload: []byte("order")}))
		}
	}
	oldest := func() (seq int64) {
		counts(t, s, shop())
		events, err := s.Events(ctx, shop(), "orders", 0, 1)
		ok(t, err)
		for _, e := range events {
			equal(t, "the event", e.Type+" "+string(e.Payload), "text/plain order")
			seq = e.Seq
		}
		return seq
	}
	place := func() int64 {
		seq, err := s.Subscribe(ctx, cursor)
		ok(t, err)
		return seq
	}
	publish(3)
	equal(t, "a new cursor", place(), 3)
	publish(MaxPeek + 10)
	equal(t, "an old cursor, and the oldest event", []int64{place(), oldest()}, []int64{3, 4})
	ok(t, s.Advance(ctx, cursor, 8))
	ok(t, s.Advance(ctx, cursor, 5))
	publish(1)
	equal(t, "the oldest unread", oldest(), 9)

	_, err := s.db.Exec(`UPDATE topics SET head = $1`, 8+maxUnread)
	ok(t, err)
	equal(t, "a full topic", limitOf(s.Publish(ctx, shop(), Event{Topic: "orders"})), "topic")
	ok(t, s.Unsubscribe(ctx, cursor))
	publish(1)
	_, err = s.db.Exec(`UPDATE events SET published = 1`)
	ok(t, err)
	ok(t, s.Sweep(ctx, shop(), Retention{}))
	head, err := s.Head(ctx, shop(), "orders")
	ok(t, err)
	equal(t, "what is left after a week", []int64{oldest(), head}, []int64{0, 0})
}

func newerSchema(t *testing.T, s *Store, opts Options) {
	add(t, s, shop(), "a")
	_, err := s.db.Exec(`INSERT INTO migrations VALUES (999, '')`)
	ok(t, err)
	older := start(t, opts)
	_, err = older.Call(t.Context(), shop(), "a")
	equal(t, "an older version's answer", err, ErrUnavailable)
}

func TestAnOutageRefusesAndThenEnds(t *testing.T) {
	postgres := storetest.StartPostgres(t, "127.0.0.1")
	s := start(t, Options{URL: postgres.URL, Install: "ours"})
	add(t, s, shop(), "before")
	postgres.Crash()
	late := start(t, Options{URL: postgres.URL, Install: "ours"})
	for _, s := range []*Store{s, late} {
		_, err := s.Add(t.Context(), shop(), NewCall{ID: "during", Function: "work"})
		equal(t, "during the outage", []any{err, s.Up()}, []any{ErrUnavailable, false})
	}
	postgres.Start()
	add(t, s, shop(), "after")
	add(t, late, shop(), "late")
	postgres.Crash()
	postgres.Start()
	add(t, s, shop(), "unnoticed")
	equal(t, "claimed", len(claim(t, late, shop(), 9, time.Hour)), 4)

	other := start(t, Options{URL: postgres.URL, Install: "another's"})
	equal(t, "another install's erasure", other.Erase(t.Context(), shop()), ErrUnavailable)
}

func TestABadURLDoesNotShowItsPassword(t *testing.T) {
	_, err := New(Options{URL: "postgres://shop:sesame%zz@db:port/x"})
	if err == nil || strings.Contains(err.Error(), "sesame") || !strings.Contains(err.Error(), "--database-url") {
		t.Fatalf("got %v", err)
	}
}
