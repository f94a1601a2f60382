package bench_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/measured"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// Both contestants take a number of steps, each of which adds one to the last one's result.
const (
	countingWorkflow = `module.exports = {
		async workflow(steps, step) {
			let n = 0;
			for (let i = 0; i < steps; i++) n = await step.do("add", () => n + 1);
			return n;
		},
	};`
	countingService = `const restate = require("@restatedev/restate-sdk");
	async function run(ctx, steps) {
		let n = 0;
		for (let i = 0; i < steps; i++) n = await ctx.run("add", () => n + 1);
		return n;
	}
	const handler = restate.createEndpointHandler({ services: [restate.service({ name: "count", handlers: { run } })] });
	require("node:http2").createServer(handler).listen(process.env.PORT, "127.0.0.1");`
)

const runCallers = 32

// A runner makes one run of so many steps, and returns once it has the right result.
type runner func(steps int) error

// newPoster returns what posts JSON with a bearer token, if there is one, and reads the answer.
func newPoster(t *testing.T, token string) func(url, body string, answer any) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: runCallers}, Timeout: time.Minute}
	t.Cleanup(client.CloseIdleConnections)
	return func(url, body string, answer any) error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return err
		} else if response.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("%s answered %d %s", url, response.StatusCode, text)
		}
		return json.Unmarshal(text, answer)
	}
}

// startRestate leaves its durability as it comes: each step is synced to disk.
func startRestate(t *testing.T, p *platform.Platform) runner {
	installed := filepath.Join(os.Getenv("TENON_TEST_LIBRARIES"), "restate", "node_modules")
	programs, _ := filepath.Glob(filepath.Join(installed, "@restatedev/restate-server-*/bin/restate-server"))
	if len(programs) == 0 {
		t.Skip("it needs Restate, which `make bench` installs")
	}
	service, servicePort := exec.Command("node22", "-e", countingService), freePort(t)
	service.Stderr = os.Stderr
	service.Env = append(os.Environ(), "NODE_PATH="+installed, "PORT="+servicePort, "NODE_ENV=production", "RESTATE_LOGGING=ERROR")
	background(t, service)

	admin, ingress := "127.0.0.1:"+freePort(t), "127.0.0.1:"+freePort(t)
	// It asks GitHub for its newest release, and no setting stops that. So it gets a hosts file with an address that TCP refuses.
	hosts := filepath.Join(t.TempDir(), "hosts")
	must(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost\n255.255.255.255 api.github.com\n"), 0o644))
	server := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts,
		programs[0], "--base-dir="+t.TempDir(), "--listen-mode=tcp",
		"--bind-ip=127.0.0.1", "--advertised-host=127.0.0.1", "--bind-port="+freePort(t))
	server.Env = []string{
		"PATH=" + os.Getenv("PATH"), "RESTATE_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=1", "RESTATE_LOG_FILTER=error,octocrab=off",
		"RESTATE_ADMIN__BIND_ADDRESS=" + admin, "RESTATE_INGRESS__BIND_ADDRESS=" + ingress,
	}
	server.Stderr = os.Stderr
	background(t, server)

	post := newPoster(t, "")
	p.Eventually("Restate to take its service", func() error {
		return post("http://"+admin+"/deployments", fmt.Sprintf(`{"uri": "http://127.0.0.1:%s"}`, servicePort), new(any))
	})
	run := func(steps int) error {
		var result int
		err := post("http://"+ingress+"/count/run", fmt.Sprint(steps), &result)
		if err == nil && result != steps {
			return fmt.Errorf("%d steps of Restate's gave %d", steps, result)
		}
		return err
	}
	p.Eventually("Restate's first run", func() error { return run(1) })
	return run
}

// startWorkflow deploys it to a server with the default limits, which the other scenarios lift.
// It has Node 22, since Restate's SDK needs that.
func startWorkflow(t *testing.T) (*platform.Platform, runner) {
	platform.NeedPrograms(t, "node22")
	link, err := exec.LookPath("node22")
	must(t, err)
	node, err := filepath.EvalSymlinks(link)
	must(t, err)
	first := suite.Dedicated(t) // which waits for this test's turn
	first.Stop()
	lifted := suite.Flags
	suite.Flags = nil
	defer func() { suite.Flags = lifted }()
	p := first.Another()
	p.Standalone().Env = []string{"PATH=" + filepath.Dir(node) + ":" + os.Getenv("PATH")}
	p.Restart()
	shop := p.Onboard("bench")
	shop.Release("count", platform.OneFile("count.js", countingWorkflow))

	post := newPoster(t, p.Endpoints().AdminToken)
	url := p.Endpoints().Admin + "/api/tenants/" + shop.Name + "/workflows/count/runs?wait=true"
	return p, func(steps int) error {
		var run wire.Run
		err := post(url, fmt.Sprintf(`{"input": %d}`, steps), &run)
		for giveUp := time.Now().Add(5 * time.Minute); err == nil && !run.State.Ended() && time.Now().Before(giveUp); {
			err = post(url, fmt.Sprintf(`{"id": %q}`, run.ID), &run) // One request waits for 25 s.
		}
		if err == nil && string(run.Output) != fmt.Sprint(steps) {
			return fmt.Errorf("a run of %d steps is %s with the result %q and the error %q", steps, run.State, run.Output, run.Error)
		}
		return err
	}
}

// rate returns the runs of three steps a second in one turn.
func (run runner) rate(t *testing.T) float64 {
	var callers errgroup.Group
	var runs atomic.Int64
	began := time.Now()
	for range runCallers {
		callers.Go(func() error {
			for ; time.Since(began) < *turn; runs.Add(1) {
				if err := run(3); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, callers.Wait())
	return float64(runs.Load()) / time.Since(began).Seconds()
}

func (run runner) time(t *testing.T, steps int) time.Duration {
	return timed(func() { must(t, run(steps)) })
}

// latency returns the median time of a run of three steps, with one caller.
func (run runner) latency(t *testing.T) time.Duration {
	times := make([]time.Duration, 51)
	for i := range times {
		times[i] = run.time(t, 3)
	}
	return measured.Quantile(times, 0.5)
}

func TestStandaloneRunsBesideRestate(t *testing.T) {
	p, ours := startWorkflow(t)
	theirs := startRestate(t, p)
	theirs.rate(t) // Node compiles as it goes
	ours.rate(t)

	rate, theirRate := series{format: "%.0f runs/s"}, series{format: "Restate, %.0f"}
	latency, theirLatency := series{format: "%.1f ms"}, series{format: "Restate, %.1f"}
	for range *rounds {
		theirLatency.addTime(theirs.latency(t))
		theirRate.add(theirs.rate(t))
		latency.addTime(ours.latency(t))
		rate.add(ours.rate(t))
	}
	record("Runs of three steps, 32 callers", rate, theirRate, target{least: 2})
	record("One run of three steps, from its start to its result", latency, theirLatency, target{most: 0.75})
}

func TestStandaloneLongRun(t *testing.T) {
	const few, many = 1000, 10_000
	_, run := startWorkflow(t)
	run.time(t, few) // Node compiles as it goes
	long, short := series{format: "%.2f ms"}, series{format: "with 1,000, %.2f"}
	for range min(*rounds, 3) {
		short.addTime(run.time(t, few) / few)
		long.addTime(run.time(t, many) / many)
	}
	record("Each step of a run of 10,000", long, short, target{most: 1.2})
}
