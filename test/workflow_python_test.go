package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// pythonWorkflows has a case for each test, which the run's input names.
const pythonWorkflows = `import asyncio, collections, datetime, time

calls = collections.Counter()
def count(key):
    calls[key] += 1
    return calls[key]

class Declined(Exception):
    retry = False

def throw(error):
    raise error

async def workflow(input, step):
    return await globals()[input](step)

async def forgets(step):
    step.do("mail", lambda: throw(Declined("it ran")))

async def order(step):
    keys = calls.setdefault("keys", set())
    def charge(context):
        keys.add(context.key)
        print("charging", context.attempt)
        if context.attempt < 3:
            raise OSError("busy")
        return [context.attempt, len(keys)]
    async def ship():
        print("shipping")
        return count("ship")
    charged = await step.do("charge", charge, delay=0.01)
    try:
        await step.sleep("nap", datetime.timedelta(milliseconds=50))
        await step.sleep_until("past", datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc))
        approval = await step.wait_for_event("approved", timeout="7d")
    finally:
        await step.do("tidy", lambda: count("tidy"))
    return [step.run_id, charged, approval, await step.do("ship", ship), calls["tidy"]]

async def together(step):
    async def branch(name, seconds, hops):
        await step.do(name, lambda: time.sleep(seconds))
        for _ in range(hops):
            await asyncio.sleep(0)
        return await step.do(name + " then", lambda: name)
    both = await asyncio.gather(branch("slow", 0.1, 0), branch("quick", 0, 20), step.do("plain", lambda: 1))
    async with asyncio.TaskGroup() as group:
        task = group.create_task(step.do("grouped", lambda: asyncio.sleep(0, 2)))
    done, _ = await asyncio.wait([step.sleep("long", "1d"), step.do("first", lambda: 3)], return_when=asyncio.FIRST_COMPLETED)
    await step.wait_for_event("go")
    return [both, task.result(), [each.result() for each in done]]

async def raced(step):
    first = await step.race(step.wait_for_event("late"), step.sleep("short", 0.05))
    waiter = asyncio.create_task(step.wait_for_event("late"))
    await step.sleep("pause", "10ms")
    waiter.cancel()
    second = await step.race(step.sleep("long", "1d"), step.wait_for_event("go"))
    return [first, second, await step.wait_for_event("late")]

async def loop(step):
    steps = [step.do("turn", lambda n=n: n * n) for n in range(3)]
    keys = [await step.do("turn", lambda context: context.key.split(":", 1)[1]) for _ in range(2)]
    return [[await each for each in steps], keys]

async def undone(step):
    caught = []
    for begin in (
        lambda: step.do("pay", lambda: throw(Declined(f"no money {count('pay')}"))),
        lambda: step.do("slow", lambda: time.sleep(0.5), timeout="20ms", retries=0),
        lambda: step.do("empty", lambda: next(iter([])), retries=0),
        lambda: step.wait_for_event("never", timeout=0.01),
    ):
        try:
            await begin()
        except Exception as error:
            caught.append(f"{error.step} {error.name} {isinstance(error, TimeoutError)}")
            if error.step == "pay":
                caught.append(str(error))
    live = await step.do("refund", lambda: caught)
    await step.wait_for_event("go")
    return [live == caught, caught]

async def retried(step):
    before = await step.do("before", lambda: count("before"))
    async with asyncio.TaskGroup() as group:
        task = group.create_task(step.do("flaky", lambda: count("flaky") > 1 or throw(KeyError("down")), retries=0))
    return [before, task.result()]

async def strays(step):
    await step.do(f"path {count('path')}", lambda: 1)
    await step.wait_for_event("go")

async def nan(step): await step.do("odd", lambda: float("nan"))
async def keyed(step): await step.do("odd", lambda: {1: 2})
async def large(step): await step.do("odd", lambda: "x" * 2**20)
async def output(step): return {1}
async def naive(step): await step.sleep_until("odd", datetime.datetime(2020, 1, 1))
async def unread(step): await step.sleep("odd", "soon")
async def nested(step): await step.do("outer", lambda: step.sleep("inner", 1))
async def exits(step): raise SystemExit("enough")
`

// pythonRuns drives the runs of pythonWorkflows, each of which has its case's name as its id.
type pythonRuns struct {
	t    *testing.T
	p    *platform.Platform
	shop *platform.Tenant
}

func (r pythonRuns) path() string { return "/api/tenants/" + r.shop.Name + "/workflows/flows/runs" }

func (r pythonRuns) post(path, body string) {
	r.t.Helper()
	header := http.Header{"Content-Type": {"application/json"}}
	if reply := r.p.Admin().Do(platform.Request{Method: http.MethodPost, Path: r.path() + path, Header: header, Body: body}); reply.Status != http.StatusOK {
		r.t.Fatalf("POST %s got %v", path, reply)
	}
}

func (r pythonRuns) start(id string) { r.post("", fmt.Sprintf(`{"id": %q, "input": %[1]q}`, id)) }

func (r pythonRuns) send(id, event string) {
	r.post("/"+id+"/events", fmt.Sprintf(`{"name": %q, "data": %[1]q}`, event))
}

// await returns a run once it has ended, or waits with its last step of that name.
func (r pythonRuns) await(id, step string) (run wire.Run) {
	r.t.Helper()
	r.p.Eventually("the run "+id, func() error {
		reply := r.p.Admin().Get(r.path() + "/" + id)
		run = wire.Run{}
		must(r.t, json.Unmarshal([]byte(reply.Body), &run))
		if run.State.Ended() || run.State == wire.RunWaiting && run.Steps[len(run.Steps)-1].Name == step {
			return nil
		}
		return fmt.Errorf("it is %v", reply)
	})
	return run
}

// wake sends an event once the run waits for it, so that the run is replayed.
func (r pythonRuns) wake(id, event string) {
	r.t.Helper()
	if run := r.await(id, event); run.State.Ended() {
		r.t.Fatalf("the run %s has ended before %q: %s %s", id, event, run.Output, run.Error)
	}
	r.send(id, event)
}

func (r pythonRuns) expectOutput(id, want string) {
	r.t.Helper()
	if run := r.await(id, ""); string(run.Output) != want {
		r.t.Errorf("the run %s has %s with %s %s, want %s", id, run.State, run.Output, run.Error, want)
	}
}

func (r pythonRuns) expectFailure(id, want string) {
	r.t.Helper()
	if run := r.await(id, ""); run.State != wire.RunFailed || !strings.Contains(run.Error, want) {
		r.t.Errorf("the run %s has %s with %q, want it failed with %q", id, run.State, run.Error, want)
	}
}

func TestAPythonWorkflowRunsItsStepsOnce(t *testing.T) {
	p := suite.Shared(t)
	shop := styleShop(p, map[string]string{"flows.py": pythonWorkflows, "plain.py": "def workflow(input, step):\n    return 1\n"})
	cli(shop, "deploy plain.py").Fails("async def workflow(input, step)")
	cli(shop, "deploy flows.py").OK("style: workflow")
	runs := pythonRuns{t, p, shop}

	runs.start("order")
	runs.wake("order", "approved")
	runs.expectOutput("order", `["order",[3,1],"approved",1,1]`)
	waitForLines(p, shop, "order", "charging 1\n", "OSError: busy", "charging 3\n", "shipping\n")

	runs.start("together")
	runs.wake("together", "go")
	runs.expectOutput("together", `[["slow","quick",1],2,[3]]`)

	// Neither the wait that has lost nor the one that is cancelled takes the event.
	runs.start("raced")
	runs.await("raced", "go")
	runs.send("raced", "late")
	runs.send("raced", "go")
	runs.expectOutput("raced", `[null,"go","late"]`)

	runs.start("undone")
	runs.wake("undone", "go")
	runs.expectOutput("undone",
		`[true,["pay Declined False","no money 1","slow TimeoutError True","empty StopIteration False","never TimeoutError True"]]`)

	runs.start("retried")
	runs.expectFailure("retried", `step 2, "flaky": KeyError: 'down'`)
	runs.post("/retried/retry", "")
	runs.expectOutput("retried", `[1,true]`)

	runs.start("forgets")
	runs.expectFailure("forgets", `step 1, "mail": Declined: it ran`)

	runs.start("strays")
	runs.wake("strays", "go")
	runs.expectFailure("strays", `step 1, do "path 1": the code has taken another path on replay`)

	for id, cause := range map[string]string{
		"nan":    `step 1, "odd": its result is not JSON`,
		"keyed":  "it has a key of the type int",
		"large":  "over 1 MiB",
		"output": "the workflow: its result is not JSON",
		"naive":  "its time has no zone",
		"unread": `"soon" is no duration`,
		"nested": `step "inner" is called within the step "outer"`,
		"exits":  "SystemExit: enough",
	} {
		runs.start(id)
		runs.expectFailure(id, cause)
	}

	shop.WaitForStatus("/flows", http.StatusMethodNotAllowed, "This is a workflow")
	reply := shop.Do(platform.Request{Method: http.MethodPost, Path: "/flows?id=routed", Body: `"loop"`})
	if reply.Status != http.StatusAccepted || !strings.Contains(reply.Body, `"routed"`) {
		t.Fatalf("a POST to the route got %v", reply)
	}
	runs.expectOutput("routed", `[[0,1,4],["turn:4","turn:5"]]`)
}
