package soak_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/store/storetest"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

var (
	accepted = flag.Int("accepted", 10_000, "async calls that must outlive the kills")
	kills    = flag.Int("kills", 20, "times that the server is killed meanwhile")
	backlog  = flag.Int("backlog", 1_000_000, "the larger backlog; the smaller is a tenth of it")
)

// onBoth runs measure on SQLite, where postgres is nil, and on PostgreSQL.
func onBoth(t *testing.T, measure func(r report, p *platform.Platform, postgres *storetest.Postgres, flags []string)) {
	t.Run("SQLite", func(t *testing.T) { measure(report{t, "SQLite"}, suite.Dedicated(t), nil, nil) })
	t.Run("PostgreSQL", func(t *testing.T) {
		p, postgres := suite.Dedicated(t), storetest.StartPostgres(t, "127.0.0.1")
		flags := []string{"--database-url=" + postgres.URL}
		p.Restart(flags...)
		measure(report{t, "PostgreSQL"}, p, postgres, flags)
	})
}

func alwaysAsync(d *platform.Deployment) {
	d.Trigger.InvocationMode = v1.InvokeAsync
	d.Function.Invocation = &v1.Invocation{Retry: v1.RetryPolicy{MaxAttempts: 20}}
}

func takes(instances, calls int32) platform.Option {
	return platform.Function(func(f *v1.FunctionSpec) { f.Concurrency, f.RequestsPerPod = instances, calls })
}

// send makes calls with the numbers from from up to to, on 32 connections, and ends at the first that fails.
func send(t *testing.T, from, to int, call func(ctx context.Context, n int) error) {
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(32)
	for n := from; n < to && ctx.Err() == nil; n++ {
		group.Go(func() error { return call(ctx, n) })
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func expect(c platform.Caller, method, path string, status int) func(context.Context, int) error {
	return func(context.Context, int) error {
		reply, err := c.Try(platform.Request{Method: method, Path: path})
		if err == nil && reply.Status != status {
			err = fmt.Errorf("%s answered %v", path, reply)
		}
		return err
	}
}

func TestStandaloneNoAcceptedCallIsLost(t *testing.T) {
	onBoth(t, func(r report, p *platform.Platform, postgres *storetest.Postgres, flags []string) {
		var mu sync.Mutex
		acknowledged, delivered := map[string]bool{}, map[string]int{}
		sinkURL := p.Expose(p.ServeBeside(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			id, _ := io.ReadAll(r.Body)
			mu.Lock()
			defer mu.Unlock()
			delivered[string(id)]++
		})))
		shop := p.Onboard("shop")
		const code = `module.exports = async ({ request }) => ({ status: (await fetch(%q, { method: 'POST', body: request.headers['x-fission-invocation-id'] })).status });`
		shop.Deploy("work", platform.Code(platform.Node, fmt.Sprintf(code, sinkURL)), alwaysAsync, takes(1, 16))
		shop.WaitForStatus("/work", http.StatusAccepted)

		// Each kill comes while calls are being accepted and delivered.
		random, crashes := rand.New(rand.NewPCG(19, 2)), 0
		count := func() (acks, deliveries int) {
			mu.Lock()
			defer mu.Unlock()
			return len(acknowledged), len(delivered)
		}
		for kill := 1; kill <= *kills; kill++ {
			var stop atomic.Bool
			var senders sync.WaitGroup
			router := shop.At(p.Endpoints().Router)
			_, before := count()
			for range 4 {
				senders.Go(func() {
					for ; !stop.Load(); time.Sleep(3 * time.Millisecond) {
						if reply, _ := router.Try(platform.Request{Path: "/work"}); reply.Status == http.StatusAccepted {
							mu.Lock()
							acknowledged[reply.Header.Get("X-Fission-Invocation-Id")] = true
							mu.Unlock()
						}
					}
				})
			}
			want := before + 50 + random.IntN(100)
			p.Eventually("calls to be accepted and delivered", func() error {
				if acks, deliveries := count(); acks < *accepted*kill / *kills || deliveries < want {
					return fmt.Errorf("there are %d and %d", acks, deliveries)
				}
				return nil
			})
			if postgres != nil && kill%4 == 0 {
				postgres.Crash()
				postgres.Start()
				crashes++
			}
			p.Kill()
			stop.Store(true)
			senders.Wait()
			p.Start(flags...)
		}
		shop.WaitForLedger("to have no backlog", func(l wire.Tenant) bool { return l.Stores["backlog"]+l.Stores["uncounted"] == 0 })
		mu.Lock()
		defer mu.Unlock()
		var lost, repeats int
		for id := range acknowledged {
			lost, repeats = lost+1-min(delivered[id], 1), repeats+max(delivered[id]-1, 0)
		}
		r.row(fmt.Sprintf("Accepted calls through %d kills, and %d crashes of the database", *kills, crashes),
			fmt.Sprintf("%d of %d lost, %d repeats", lost, len(acknowledged), repeats), "none lost", lost == 0)
	})
}

func TestStandaloneABacklogCostsNobody(t *testing.T) {
	onBoth(t, func(r report, p *platform.Platform, _ *storetest.Postgres, _ []string) {
		quiet, busy := p.Onboard("quiet"), p.Namespace("busy")
		busy.Annotate("tenon.dev/max-backlog", "0")
		busy.Annotate("tenon.dev/max-queue-bytes", "0")
		busy.Onboard()
		quiet.Deploy("clock", platform.Code(platform.Node, platform.Clock), alwaysAsync, takes(1, 10))
		quiet.WaitForStatus("/clock", http.StatusAccepted)
		delay := func() time.Duration {
			return median(101, func() time.Duration { return quiet.AsyncDelay("/clock") })
		}
		usual := delay()

		deploy := func(milliseconds int) {
			code := fmt.Sprintf(`module.exports = async () => { if (%d) await new Promise((done) => setTimeout(done, %[1]d)); return { status: 200 }; };`, milliseconds)
			busy.Deploy("work", platform.Code(platform.Node, code), alwaysAsync, takes(1, 16))
			busy.CLI("fn", "test", "--name", "work").OK()
		}
		fill := func(size int) {
			deploy(100)
			send(r.t, busy.Ledger().Stores["backlog"], size, expect(busy.Caller, http.MethodGet, "/work", http.StatusAccepted))
		}
		cost := func() (each time.Duration, heap float64) {
			deploy(0)
			done := func() int { return busy.Ledger().Stores["results"] }
			time.Sleep(2 * time.Second) // Node compiles as it goes
			before, began := done(), time.Now()
			time.Sleep(8 * time.Second)
			each = time.Since(began) / time.Duration(done()-before)
			deploy(100)
			return each, liveHeap(r.t, p.Admin())
		}
		fill(*backlog / 10)
		r.slowdown(fmt.Sprintf("From 202 to the function, beside a tenant with %d calls of 100 ms waiting", *backlog/10), usual, delay(), 2)
		smallCost, smallHeap := cost()
		fill(*backlog)
		largeCost, largeHeap := cost()
		sizes := fmt.Sprintf("a backlog of %d, then %d", *backlog/10, *backlog)
		r.row("Time for each call, with "+sizes, fmt.Sprintf("%v, then %v", smallCost.Round(time.Microsecond), largeCost.Round(time.Microsecond)), "within 25%", largeCost < smallCost*5/4)
		r.row("Live heap, with "+sizes, fmt.Sprintf("%.1f MB, then %.1f MB", smallHeap/1e6, largeHeap/1e6), "within 5 MB", largeHeap < smallHeap+5e6)
	})
}

func TestStandaloneCompareAndSetLosesNoUpdate(t *testing.T) {
	const instances, updates = 16, 800
	onBoth(t, func(r report, p *platform.Platform, _ *storetest.Postgres, _ []string) {
		code, err := os.ReadFile(filepath.Join(suite.Root, "examples", "state", "counter.mjs"))
		if err != nil {
			r.t.Fatal(err)
		}
		shop := p.Onboard("shop")
		p.WriteFiles(map[string]string{"counter.mjs": string(code)})
		shop.CLI("deploy", "counter.mjs", "--state").OK()
		shop.CLI("fn", "update", "--name", "counter", "--executortype", "newdeploy", "--minscale", strconv.Itoa(instances)).OK()
		p.Eventually("the instances", func() error {
			if n := shop.Ledger().Holds["leases"]; shop.Get("/counter").Status != http.StatusOK || n < instances {
				return fmt.Errorf("there are %d", n)
			}
			return nil
		})
		send(r.t, 0, updates, expect(shop.Caller, http.MethodPost, "/counter", http.StatusOK))
		count := shop.Get("/counter").Body
		r.row(fmt.Sprintf("%d updates of one key from %d instances", updates, instances), "it counts "+count[:len(count)-1], "none lost", count == fmt.Sprintln(updates))
	})
}
