package soak_test

import (
	"flag"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

var execs = flag.Int("execs", 10000, "execs, of which a tenth are abusive")

// An errand is an exec, and what must come of it: the limit, or else the output.
type errand struct {
	wire.Execution

	limit, stdout string
}

// errandAt returns the exec with that number. Each tenth takes the next abuse.
// Those that could harm the machine have a bound of their own, far past Tenon's limit.
func errandAt(i int) errand {
	python := func(code string) wire.Execution { return wire.Execution{Language: "python", Code: code} }
	abusive := []errand{
		{limit: "timeout", Execution: wire.Execution{Language: "python", Code: "while True: pass", TimeoutSeconds: 1}},
		{limit: "max-processes", Execution: wire.Execution{
			Language: "shell", Code: `f() { [ $1 = 0 ] || { f $(($1 - 1)) & f $(($1 - 1)) & }; sleep 60; }; f 9`,
		}},
		{limit: "output", Execution: python("while True: print('flood' * 1000)")},
		{limit: "output-files", Execution: python("import os; open(os.environ['OUTPUT_DIR'] + '/huge', 'wb').write(b'x' * (64 << 20))")},
		{limit: "max-memory", Execution: python("kept = [b'x' * (16 << 20) for _ in range(128)]")},
	}
	if i%10 == 9 {
		return abusive[i/10%len(abusive)]
	}
	plain := []wire.Execution{
		python("print(open('input').read())"),
		{Language: "node", Code: "console.log(require('node:fs').readFileSync('input', 'utf8'))"},
		{Language: "shell", Code: "cat input; echo"},
	}[i%3]
	plain.Files = map[string]string{"input": fmt.Sprint(i)}
	return errand{Execution: plain, stdout: fmt.Sprintln(i)}
}

func (e errand) endedRight(got wire.ExecutionResult) bool {
	if e.limit != "" {
		return got.Limit == e.limit && got.TimedOut == (e.limit == "timeout")
	}
	return got.Limit == "" && got.ExitCode == 0 && got.Stdout == e.stdout
}

// runErrands makes the first count execs, four at a time, and returns how many have not ended as they must.
func runErrands(t *testing.T, p *platform.Platform, n *platform.Tenant, count int) int64 {
	var wrong atomic.Int64
	var callers errgroup.Group
	callers.SetLimit(4)
	for i := range count {
		callers.Go(func() error {
			e := errandAt(i)
			var got wire.ExecutionResult
			err := p.API().Call(t.Context(), http.MethodPost, n.Name, "/exec", e.Execution, &got)
			if (err != nil || !e.endedRight(got)) && wrong.Add(1) <= 10 {
				t.Errorf("exec %d, %q: exit code %d, limit %q, output %.100q, %.300q, notices %q, error %v",
					i, e.Code, got.ExitCode, got.Limit, got.Stdout, got.Stderr, got.Notices, err)
			}
			return nil
		})
	}
	_ = callers.Wait() // each reports for itself
	return wrong.Load()
}

func TestStandaloneAbusiveExecsLeaveNothing(t *testing.T) {
	suite.NeedWalls(t)
	p := suite.Dedicated(t)
	p.NeedSleep() // which shows that there are control groups, to bound memory and processes
	r := report{t, fmt.Sprintf("%d execs, a tenth abusive", *execs)}
	quiet, agent := p.Onboard("quiet"), p.Onboard("agent")
	quiet.Deploy("warm")
	quiet.WaitForBody("/warm", "warm")

	// serve leaves the tenant served, with its pools of spares, so that its leaving cannot clear up after its execs.
	serve := func(count int) (wrong int64, calls int, left footprint, processes float64) {
		traffic := quiet.KeepCalling("/warm")
		wrong = runErrands(t, p, agent, count)
		calls = len(traffic.Stop()) // ends the test if a call has failed
		agent.WaitForLedger("to have no sandbox or command", func(l wire.Tenant) bool {
			return l.Holds["sandboxes"]+l.Holds["commands"] == 0
		})
		agent.WaitForNoWorkloads()
		p.HangUp()
		left = measure(t, p, p.Admin())
		return wrong, calls, left, float64(len(p.Standalone().Processes()))
	}
	_, _, before, processesBefore := serve(9) // none of them abusive
	wrong, calls, after, processesAfter := serve(*execs)

	r.row("Execs with a wrong result or limit", fmt.Sprint(wrong), "none", wrong == 0)
	r.row("A neighbour", fmt.Sprintf("%d calls, none failed", calls), "served", calls > 0)
	r.unchanged("Processes", processesBefore, processesAfter)
	r.unchanged("Goroutines", before.goroutines, after.goroutines)
	r.unchanged("Descriptors", before.descriptors, after.descriptors)
	agent.Offboard()
	agent.WaitForNothingHeld()
}
