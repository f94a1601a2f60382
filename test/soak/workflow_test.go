package soak_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenon-faas/tenon/internal/store/storetest"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

var runs = flag.Int("runs", 10_000, "runs of a workflow that must outlive the kills")

// orderWorkflow takes a stepSink's URL, and the number of its deploy.
const orderWorkflow = `module.exports = {
	async workflow(order, step) {
		const work = (n) => step.do("work", { retries: 10 }, async () => (await fetch(%q + "/" + order + "/" + n)).json());
		const tickets = [await work(0)];
		await step.sleep("cool off", "1s");
		tickets.push(await work(1));
		const approval = await step.waitForEvent("approved", { timeout: "1d" });
		tickets.push(await work(2));
		return { tickets, approval, deploy: %d };
	},
};`

const stepsOfAnOrder = 3

type orderResult struct {
	Tickets          [stepsOfAnOrder]int
	Approval, Deploy int
}

// A stepSink is outside Tenon, and gives a new ticket each time that a step runs.
type stepSink struct {
	mu     sync.Mutex // guards the fields below
	issued int
	// newest has each step's last ticket, by order.
	newest map[int][stepsOfAnOrder]int
	// late counts the steps that ran after the next one had, and so after they were recorded.
	late int
}

func (s *stepSink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var order, step int
	if _, err := fmt.Sscanf(r.URL.Path, "/%d/%d", &order, &step); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tickets := s.newest[order]
	if step+1 < stepsOfAnOrder && tickets[step+1] != 0 {
		s.late++
	}
	s.issued++
	tickets[step] = s.issued
	s.newest[order] = tickets
	fmt.Fprint(w, s.issued)
}

func (s *stepSink) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issued
}

// An orderDesk starts and approves orders, and repeats each request until some server has answered it.
type orderDesk struct {
	tenant string
	api    atomic.Pointer[wire.Client]
}

// post takes a 409 for an answer: that is what a repeated event gets once the first has ended its run.
func (d *orderDesk) post(ctx context.Context, path string, body any) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = d.api.Load().Call(ctx, http.MethodPost, d.tenant, "/workflows/order/runs"+path, body, nil)
		problem, refused := errors.AsType[*wire.Problem](last)
		return last == nil || refused && problem.Status == http.StatusConflict, nil
	})
	if err != nil {
		return fmt.Errorf("gave up on %+v: %w", body, last)
	}
	return nil
}

func (d *orderDesk) start(ctx context.Context, order int) error {
	return d.post(ctx, "", wire.RunRequest{ID: strconv.Itoa(order), Input: json.RawMessage(strconv.Itoa(order))})
}

func (d *orderDesk) approve(ctx context.Context, order int) error {
	return d.post(ctx, fmt.Sprintf("/%d/events", order), wire.RunEvent{Name: "approved", Data: json.RawMessage(strconv.Itoa(order))})
}

func TestStandaloneNoRunIsLost(t *testing.T) {
	onBoth(t, func(r report, p *platform.Platform, postgres *storetest.Postgres, flags []string) {
		sink := &stepSink{newest: map[int][stepsOfAnOrder]int{}}
		sinkURL := p.Expose(p.ServeBeside(sink))
		shop := p.Onboard("shop")
		desk := &orderDesk{tenant: shop.Name}
		desk.api.Store(new(p.API()))

		// Each round deploys, starts a batch, and approves the batch before. Its faults come while steps are running.
		random, batch, crashes := rand.New(rand.NewPCG(34, 1)), *runs / *kills, 0
		total := batch * *kills
		for round := range *kills {
			shop.Release("order", platform.OneFile("order.js", fmt.Sprintf(orderWorkflow, sinkURL, round)))
			busy := sink.count() + batch/4 + random.IntN(batch/2+1)
			var sender sync.WaitGroup
			r.t.Cleanup(sender.Wait)
			sender.Go(func() {
				send(r.t, round*batch, (round+1)*batch, func(ctx context.Context, order int) error {
					if err := desk.start(ctx, order); err != nil || round == 0 {
						return err
					}
					return desk.approve(ctx, order-batch)
				})
			})
			p.Eventually("steps to run", func() error {
				if n := sink.count(); n < busy {
					return fmt.Errorf("%d of %d have", n, busy)
				}
				return nil
			})
			if round == *kills/2 {
				shop.Offboard()
				shop.WaitForNothingHeld()
				shop.Onboard()
			}
			if postgres != nil && round%4 == 0 {
				postgres.Crash()
				postgres.Start()
				crashes++
				time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond) // in which the server meets the database again
			}
			p.Kill()
			p.Start(flags...)
			desk.api.Store(new(p.API()))
			sender.Wait()
		}
		send(r.t, total-batch, total, desk.approve)
		awaitEnds(shop, total)

		wrong, again := checkOrders(r.t, p, shop, sink, batch)
		faults := fmt.Sprintf("%d kills and deploys, a leave, and %d crashes of the database", *kills, crashes)
		r.row("Runs through "+faults, fmt.Sprintf("%d of %d wrong", wrong, total), "none wrong", wrong == 0)
		repeats := sink.count() - total*stepsOfAnOrder
		r.row("Their recorded steps that ran again", fmt.Sprintf("%d, of %d repeats", again, repeats), "none", again == 0)
	})
}

// awaitEnds is patient for as long as runs go on ending.
func awaitEnds(shop *platform.Tenant, total int) {
	for ended := 0; ended < total; ended = shop.Ledger().Stores["endedRuns"] {
		shop.WaitForLedger("to have more runs that have ended", func(l wire.Tenant) bool { return l.Stores["endedRuns"] > ended })
	}
}

// checkOrders counts the runs with a wrong result, and the steps that ran after they had been recorded.
func checkOrders(t *testing.T, p *platform.Platform, shop *platform.Tenant, sink *stepSink, batch int) (wrong, again int) {
	exported, err := p.API().Open(t.Context(), http.MethodGet, shop.Name, "/export/runs")
	if err != nil {
		t.Fatal(err)
	}
	defer exported.Close()
	stored := map[string]wire.Run{}
	for lines := json.NewDecoder(exported); lines.More(); {
		var run wire.Run
		if err := lines.Decode(&run); err != nil {
			t.Fatal(err)
		}
		stored[run.ID] = run
	}

	sink.mu.Lock()
	defer sink.mu.Unlock()
	for order := range batch * *kills {
		run := stored[strconv.Itoa(order)]
		var got orderResult
		if err := json.Unmarshal(run.Output, &got); err != nil || got.Approval != order || got.Deploy != order/batch {
			wrong++
			if wrong <= 5 {
				t.Logf("order %d of deploy %d is %q with the result %s and the error %q", order, order/batch, run.State, run.Output, run.Error)
			}
		} else if got.Tickets != sink.newest[order] {
			again++
			t.Logf("order %d has recorded the tickets %v, and the last were %v", order, got.Tickets, sink.newest[order])
		}
	}
	return wrong, again + sink.late
}
