package soak_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/brokers"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

var (
	messages = flag.Int("messages", 10_000, "messages on each broker that must outlive the faults")
	rejoins  = flag.Int("rejoins", 100, "times that a tenant with a trigger on each broker leaves and returns")
)

func TestStandaloneNoMessageIsLost(t *testing.T) {
	p, r := suite.Dedicated(t), report{t, "Queues"}
	var mu sync.Mutex
	seen := map[string]map[string]int{} // by trigger, then body
	sinkURL := p.Expose(p.ServeBeside(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		seen[r.URL.Path[1:]][string(body)]++
	})))
	shop := p.Onboard("shop")
	all := map[string]brokers.Broker{}
	kinds := append(slices.Sorted(maps.Keys(brokers.All())), "statestore")
	ready := func() {
		for _, kind := range kinds {
			shop.WaitForReady(&v1.MessageQueueTrigger{}, kind)
		}
	}
	var bodies []string
	for i := range *messages {
		bodies = append(bodies, strconv.Itoa(i))
	}
	for _, kind := range kinds {
		seen[kind] = map[string]int{}
	}
	for _, kind := range kinds {
		const code = `module.exports = async ({ request }) => ({ status: (await fetch(%q, { method: 'POST', body: String(request.body) })).status });`
		shop.Deploy(kind, platform.Code(platform.Node, fmt.Sprintf(code, sinkURL+"/"+kind)), platform.NoRoute, takes(1, 10))
		if kind == "statestore" {
			shop.CLI("mqt", "create", "--name", kind, "--function", kind, "--mqtype", kind, "--topic", "orders", "-c", "text/plain").OK()
		} else {
			site := brokers.NewSite(t, "127.0.0.1")
			all[kind] = brokers.All()[kind](site)
			all[kind].Create("orders")
			shop.Apply(brokers.Secret(kind, site.CA, brokers.Password), brokers.Trigger(kind, all[kind], "orders", kind))
		}
	}
	ready()

	for _, kind := range kinds {
		count := func() (different, repeats int) {
			mu.Lock()
			defer mu.Unlock()
			for _, n := range seen[kind] {
				repeats += n - 1
			}
			return len(seen[kind]), repeats
		}
		await := func(want int) {
			p.Eventually(fmt.Sprint(want, " messages from ", kind), func() error {
				if n, _ := count(); n < want {
					return fmt.Errorf("there are %d", n)
				}
				return nil
			})
		}
		// Each fault comes while its share of the messages is being consumed.
		b := all[kind]
		faults := []func(){
			func() { p.Kill(); p.Start() },
			func() { shop.Offboard(); shop.WaitForNothingHeld(); shop.Onboard() },
			func() {
				if b != nil {
					b.Stop()
					b.Start()
				}
			},
			func() { p.Kill(); p.Start() },
		}
		for i, batch := range slices.Collect(slices.Chunk(bodies, *messages/len(faults)))[:len(faults)] {
			if b != nil {
				b.Publish("orders", batch...)
			} else {
				send(t, 0, len(batch), func(_ context.Context, n int) error {
					reply, err := p.Admin().Try(platform.Request{Method: http.MethodPost, Path: "/api/tenants/" + shop.Name + "/topics/orders", Body: batch[n]})
					if err == nil && reply.Status != http.StatusOK {
						err = fmt.Errorf("publishing got %v", reply)
					}
					return err
				})
			}
			await(i*len(batch) + len(batch)/4)
			faults[i]()
		}
		await(*messages)
		n, repeats := count()
		r.row(kind+", through two kills, a restart of the broker and a leave", fmt.Sprintf("%d of %d lost, %d repeats", *messages-n, *messages, repeats), "none lost", n == *messages)
	}

	left := func() (goroutines float64) {
		shop.Offboard()
		shop.WaitForNothingHeld()
		return measure(t, p, p.Admin()).goroutines
	}
	before := left()
	for range *rejoins {
		shop.Onboard()
		p.Eventually("all to consume", func() error {
			if lags := p.Admin().Get("/api/tenants/" + shop.Name + "/lag").Body; strings.Count(lags, ":") < len(kinds) {
				return fmt.Errorf("only %s do", lags)
			}
			return nil
		})
		shop.Offboard()
		shop.WaitForNothingHeld()
	}
	r.unchanged(fmt.Sprint("Goroutines, before and after ", *rejoins, " joins"), before, left())
	var connections int
	for _, b := range all {
		connections += b.Connections()
	}
	r.row("Connections that the brokers then list", strconv.Itoa(connections), "none", connections == 0)
}
