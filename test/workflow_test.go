package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// A workflowClient drives the runs of a tenant's workflow "order" through the API.
type workflowClient struct {
	resourceClient

	p *platform.Platform
	n *platform.Tenant
}

const workflowRuns = "/workflows/order/runs"

func workflowClientOf(t *testing.T, p *platform.Platform, n *platform.Tenant) workflowClient {
	return workflowClient{operatorAPI(t, p, n), p, n}
}

// workflowSource returns a module whose workflow has that body.
func workflowSource(body string) string {
	const head = `const instance = crypto.randomUUID(), seen = new Map();
		const count = (key) => seen.set(key, (seen.get(key) ?? 0) + 1).get(key);
		const raise = (message, more) => { throw Object.assign(new Error(message), more); };
		module.exports = { async workflow(input, step) {`
	return head + body + "\n} };"
}

func (c workflowClient) deploy(body string) {
	c.t.Helper()
	c.p.WriteFiles(map[string]string{"order.js": workflowSource(body)})
	cli(c.n, "deploy order.js").OK()
}

func (c workflowClient) start(id, input string) {
	c.t.Helper()
	c.expect("POST "+workflowRuns, fmt.Sprintf(`{"id": %q, "input": %s}`, id, input), http.StatusOK)
}

func (c workflowClient) send(id, event, data string) {
	c.t.Helper()
	c.expect("POST "+workflowRuns+"/"+id+"/events", fmt.Sprintf(`{"name": %q, "data": %s}`, event, data), http.StatusOK)
}

// until returns a run once it satisfies ok. It gives up on one that has ended otherwise.
func (c workflowClient) until(id, what string, ok func(wire.Run) bool) (run wire.Run) {
	c.t.Helper()
	c.p.Eventually(fmt.Sprintf("the run %s to be %s", id, what), func() error {
		reply := c.caller.Get(c.base + workflowRuns + "/" + id)
		run = wire.Run{}
		if json.Unmarshal([]byte(reply.Body), &run) != nil || reply.Status != http.StatusOK {
			return fmt.Errorf("got %v", reply)
		} else if ok(run) {
			return nil
		} else if run.State.Ended() {
			c.t.Fatalf("the run %s has ended as %.2000s, want it %s", id, reply.Body, what)
		}
		return fmt.Errorf("it is %.2000s", reply.Body)
	})
	return run
}

// waitsAt returns a run once it waits, and its last step has the name.
func (c workflowClient) waitsAt(id, step string) wire.Run {
	c.t.Helper()
	return c.until(id, "waiting at "+step, func(r wire.Run) bool {
		return r.State == wire.RunWaiting && r.Steps[len(r.Steps)-1].Name == step
	})
}

func (c workflowClient) gives(id, output string) wire.Run {
	c.t.Helper()
	return c.until(id, "done with "+output, func(r wire.Run) bool { return r.State == wire.RunSucceeded && string(r.Output) == output })
}

func (c workflowClient) fails(id, cause string) wire.Run {
	c.t.Helper()
	return c.until(id, "failed with "+cause, func(r wire.Run) bool { return r.State == wire.RunFailed && strings.Contains(r.Error, cause) })
}

// workflowOrder waits between two steps, and says which code has made each.
func workflowOrder(edition string) string {
	return fmt.Sprintf(`const charged = await step.do("charge", () => { console.log("charging", input); return %[1]q + " " + input; });
		await step.sleep("cool off", "10ms");
		const approval = await step.waitForEvent("approved");
		return step.do("ship", () => [charged, approval, %[1]q].join());`, edition)
}

func workflowStaysOnItsVersion(t *testing.T, p *platform.Platform) {
	c := workflowClientOf(t, p, p.Onboard("shop"))
	c.deploy(workflowOrder("old"))
	cli(c.n, "fn update --name order --versioning manual --retain-versions 1").OK()
	c.start("o1", `"tea"`)
	first := c.waitsAt("o1", "approved")
	c.deploy(workflowOrder("middle"))
	c.deploy(workflowOrder("new"))
	c.n.WaitForGone(&v1.FunctionVersion{}, "order-v2")
	c.n.Read(&v1.FunctionVersion{}, first.Version)

	c.start("o1", `"again"`)
	c.send("o1", "approved", `"ada"`)
	if run := c.gives("o1", `"old tea,ada,old"`); len(run.Steps) != 4 || !run.StartedAt.Equal(first.StartedAt) {
		t.Errorf("got %+v, want the first run, with four steps", run)
	}
	c.start("o2", `"jam"`)
	c.send("o2", "approved", `"bob"`)
	c.gives("o2", `"new jam,bob,new"`)
	c.expect("POST "+workflowRuns+"?wait=true", `{"id": "o1"}`, http.StatusOK, `"output":"old tea,ada,old"`)
}

// workflowReminders has a new wait in each turn, of which all but the last lose their races.
const workflowReminders = `for (let turn = 1; ; turn++) {
		const won = await Promise.race([WAIT, step.sleep("patience", turn < 3 ? 1 : "1h")]);
		if (won) return [turn, won];
		if (turn === 2) await step.waitForEvent("go");
	}`

// A workflowCase is the code of one run, and what comes of it.
type workflowCase struct {
	code          string
	output, cause string
	// events are sent in turn, each with its own name as its data, once the run waits at the step "go".
	events []string
}

func workflowCases() map[string]workflowCase {
	early := []string{"yes", "go"}
	return map[string]workflowCase{
		"early-events": {events: []string{"b", "a", "a", "go"}, output: `["a","b","a"]`, code: `await step.waitForEvent("go");
			return Promise.all([step.waitForEvent("a"), step.waitForEvent("b"), step.waitForEvent("a")]);`},
		"timer-wins-again": {events: early, output: `["timer","yes"]`, code: `
			const won = await Promise.race([step.waitForEvent("yes"), step.sleep("timer", 1).then(() => "timer")]);
			await step.waitForEvent("go");
			return [won, await step.waitForEvent("yes")];`},
		"event-wins": {events: []string{"go"}, output: `"go"`,
			code: `return Promise.race([step.sleep("timer", "1d"), step.waitForEvent("go")]);`},
		"reminders": {events: early, output: `[3,"yes"]`, code: strings.Replace(workflowReminders, "WAIT", `step.waitForEvent("yes")`, 1)},
		"chained-reminders": {events: early, output: `[3,"yes!"]`,
			code: strings.Replace(workflowReminders, "WAIT", `step.waitForEvent("yes").then((data) => data + "!").catch(() => "late")`, 1)},
		"one-wait-in-many-races": {events: early, output: `[3,"yes!"]`,
			code: `const yes = step.waitForEvent("yes").then((data) => data + "!");` +
				strings.Replace(workflowReminders, "WAIT", "yes", 1)},
		"loop": {events: []string{"go"}, output: `[[0,1],[1,1],[2,1]]`, code: `const turns = [];
			for (let i = 0; i < 3; i++) turns.push(await step.do("turn", ({ key }) => [i, count(key)]));
			await step.waitForEvent("go");
			return turns;`},
		"side-by-side": {output: `["a","b",null]`, code: `let open;
			const gate = new Promise((resolve) => (open = resolve));
			return Promise.all([step.do("a", () => gate.then(() => "a")), step.do("b", () => (open(), "b")), step.sleep("nap", 5)]);`},
		"long-step-loses": {output: `"slept"`, code: `
			return Promise.race([step.do("long", () => new Promise(() => {})), step.sleep("limit", 50).then(() => "slept")]);`},
		"retries-keep-their-key": {output: `[3,3]`, code: `return step.do("flaky", { retries: 2, delay: "10ms" },
			({ key, attempt }) => count(key) < 3 ? raise("not yet") : [attempt, seen.get(key)]);`},
		"retries-end": {cause: `step 1, "flaky": Error: attempt 2`,
			code: `await step.do("flaky", { retries: 1, delay: 1 }, ({ attempt }) => raise("attempt " + attempt));`},
		"final-error": {cause: "attempt 1", code: `await step.do("card", ({ attempt }) => raise("attempt " + attempt, { retry: false }));`},
		"step-timeout": {output: `2`, code: `return step.do("slow", { timeout: "300ms", delay: 1 },
			({ attempt }) => attempt > 1 ? attempt : new Promise(() => {}));`},
		"endless-loop": {cause: `step 1, "spin": TimeoutError`,
			code: `await step.do("spin", { timeout: "100ms", retries: 0 }, () => { for (;;); });`},
		"not-awaited": {cause: `step 1, "mail": Error: it ran`, code: `step.do("mail", { retries: 0 }, () => raise("it ran"));`},
		"event-timeout": {output: `"TimeoutError"`,
			code: `return step.waitForEvent("never", { timeout: 10 }).catch((error) => error.name);`},
		"past-time": {output: `"up"`, code: `await step.sleepUntil("dawn", new Date(0)); return "up";`},
		"another-path": {events: []string{"go"}, cause: `step 1, do "path 1": the code has taken another path`,
			code: `await step.do("path " + count(step.runId), () => 1); await step.waitForEvent("go");`},

		"not-json":        {cause: `"odd": its result is not JSON`, code: `try { await step.do("odd", () => new Map()); } catch {}`},
		"output-not-json": {cause: "its result is not JSON", code: `return 1n;`},
		"large":           {cause: `"big": its result has over 1 MiB`, code: `await step.do("big", () => "x".repeat(1 << 20));`},
		"largest":         {output: "1048574", code: `return (await step.do("big", () => "<".repeat((1 << 20) - 2))).length;`},
		"many-steps": {cause: "may have 10000 steps",
			code: `await Promise.all(Array.from({ length: 10001 }, () => step.do("n", () => 1)));`},
		"long-sleep":  {cause: "year", code: `try { await step.sleep("ages", "400d"); } catch {}`},
		"far-time":    {cause: "year", code: `await step.sleepUntil("ages", Date.now() + 400 * 864e5);`},
		"bad-sleep":   {cause: `"soon"`, code: `await step.sleep("nap", "soon");`},
		"bad-timeout": {cause: `"soon"`, code: `await step.do("work", { timeout: "soon" }, () => 1);`},
		"bad-option":  {cause: `no option "retry"`, code: `await step.do("work", { retry: 1 }, () => 1);`},
		"nested": {cause: `within the step "outer"`,
			code: `await step.do("outer", { timeout: "1h" }, () => step.sleep("inner", 1));`},
	}
}

func TestStandaloneWorkflowSteps(t *testing.T) {
	p := suite.Shared(t)
	c := workflowClientOf(t, p, p.Onboard("shop"))
	cases := workflowCases()
	var code strings.Builder
	for id, test := range cases {
		fmt.Fprintf(&code, "if (input === %q) { %s\nreturn; }\n", id, test.code)
	}
	deployIdle(p, c.n, "order", platform.Code(platform.Node, workflowSource(code.String())), oneInstance) // for count
	for id := range cases {
		c.start(id, fmt.Sprintf("%q", id))
	}
	for id, test := range cases {
		t.Run(id, func(t *testing.T) {
			c := workflowClientOf(t, p, c.n)
			if len(test.events) > 0 {
				c.waitsAt(id, "go")
			}
			for _, event := range test.events {
				c.send(id, event, fmt.Sprintf("%q", event))
				c.until(id, "at rest", func(r wire.Run) bool { return r.State != wire.RunRunning })
			}
			if test.cause == "" {
				c.gives(id, test.output)
			} else {
				c.fails(id, test.cause)
			}
		})
	}
}

func TestStandaloneWorkflowRunsAreRetriedAndCancelled(t *testing.T) {
	p := suite.Shared(t)
	c := workflowClientOf(t, p, p.Onboard("shop"))
	const code = `const charged = await step.do("charge", () => instance);
		if (input === "exit") return step.do("exit", ({ attempt }) => (charged === instance ? process.exit(1) : attempt));
		await step.waitForEvent("approved");
		try {
			return [await step.do("ship", { retries: 0 }, () => SHIP), await step.waitForEvent("note")];
		} catch (error) {
			await step.do("refund", () => "refunded");
			await step.waitForEvent("note");
			throw error;
		}`
	c.deploy(strings.Replace(code, "SHIP", `raise("no van")`, 1))
	c.start("o1", "null")
	c.send("o1", "note", `"first"`)
	c.send("o1", "note", `"second"`)
	c.send("o1", "approved", "true")
	failed := c.fails("o1", `step 3, "ship": Error: no van`)
	if failed.FailedStep != 3 || len(failed.Steps) != 5 || string(failed.Steps[3].Result) != `"refunded"` {
		t.Fatalf("got %+v, want a refund after the third step", failed)
	}
	c.deploy(strings.Replace(code, "SHIP", `"shipped"`, 1))
	c.expect("POST "+workflowRuns+"/o1/retry", "", http.StatusOK)
	again := c.fails("o1", "no van")
	if !again.Steps[2].EndedAt.After(failed.Steps[2].EndedAt) || string(again.Steps[4].Result) != `"first"` {
		t.Errorf("got %+v, want the step run again, and the same note", again)
	}
	c.expect("POST "+workflowRuns+"/o1/retry?live=true", "", http.StatusOK)
	if run := c.gives("o1", `["shipped","first"]`); len(run.Steps) != 4 || !slices.Equal(run.Steps[0].Result, failed.Steps[0].Result) {
		t.Errorf("got %+v, want the first charge and no refund", run)
	}
	c.expect("POST "+workflowRuns+"/o1/retry", "", http.StatusConflict, "succeeded")
	c.expect("POST "+workflowRuns+"/o1/cancel", "", http.StatusConflict, "succeeded")

	c.start("o2", "null")
	c.waitsAt("o2", "approved")
	c.expect("POST "+workflowRuns+"/o2/cancel", "", http.StatusOK, `"state":"cancelled"`)
	c.expect("POST "+workflowRuns+"/o2/events", `{"name": "approved"}`, http.StatusConflict, "cancelled")
	c.expect("POST "+workflowRuns+"/o9/events", `{"name": "approved"}`, http.StatusNotFound, "o9")
	c.expect("POST "+workflowRuns, `{"id": "a/b"}`, http.StatusUnprocessableEntity, "id")
	c.expect("POST "+workflowRuns, `{"input": "`+strings.Repeat("x", 1<<20)+`"}`, http.StatusRequestEntityTooLarge, "1 MiB")
	c.expect("POST /workflows/none/runs", "", http.StatusNotFound, "none")

	c.start("o3", `"exit"`)
	c.gives("o3", "1") // The end of an instance uses up no attempt.

	deployIdle(p, c.n, "plain")
	c.expect("POST /workflows/plain/runs?wait=true", "", http.StatusOK, `"state":"failed"`, "is no workflow")
}

func TestStandaloneWorkflowRunsAreStartedByTriggers(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	c := workflowClientOf(t, p, shop)
	c.deploy(`return step.do("echo", () => input ?? "tick");`)
	shop.WaitForStatus("/order", http.StatusMethodNotAllowed, "POST its input")
	post := func(path, body string, status int, header http.Header) {
		t.Helper()
		if reply := shop.Do(platform.Request{Method: http.MethodPost, Path: path, Body: body, Header: header}); reply.Status != status {
			t.Fatalf("%s gives %v, want %d", path, reply, status)
		}
	}
	post("/order?id=routed", `"tea"`, http.StatusAccepted, nil)
	c.gives("routed", `"tea"`)
	post("/order", `"jam"`, http.StatusAccepted, http.Header{"Idempotency-Key": {"keyed"}})
	c.gives("keyed", `"jam"`)
	post("/order", `{`, http.StatusBadRequest, nil)
	const delivery = `{"id":"x","input":1,"steps":[]}`
	post("/order?id=forged", delivery, http.StatusAccepted, http.Header{"X-Fission-Run": {"x"}})
	c.gives("forged", delivery)

	shop.Deploy("front", platform.Code(platform.Node, `module.exports = async () => {
		const body = JSON.stringify({ id: "inner", input: "bun" });
		const reply = await fetch(process.env.TENON_URL + "/workflows/order/runs?wait=true", { method: "POST", body });
		return { status: reply.status, body: await reply.text() };
	};`))
	shop.WaitForStatus("/front", http.StatusOK, `"output":"bun"`)

	cli(shop, "mqt create --name orders --function order --mqtype statestore --topic orders").OK()
	shop.WaitForReady(&v1.MessageQueueTrigger{}, "orders")
	cli(shop, `topic publish --topic orders --content-type application/json --data "message"`).OK()
	shop.Apply(timerOf("often", "@every 1s", "order"))
	for _, output := range []string{`"output":"message"`, `"output":"tick"`} {
		c.caller.WaitForStatus(c.base+"/export/runs", http.StatusOK, output)
	}
}

func TestStandaloneWorkflowOfADeletedFunctionGoesOnOnlyIfAsked(t *testing.T) {
	p := suite.Shared(t)
	c := workflowClientOf(t, p, p.Onboard("shop"))
	c.deploy(workflowOrder("old"))
	c.start("o1", `"tea"`)
	c.waitsAt("o1", "approved")
	if got := cli(c.n, "fn delete --name order"); got.Code != 0 || !strings.Contains(got.Stderr, "runs that wait") {
		t.Errorf("the delete has said nothing of the run: %v", got)
	}
	c.n.WaitForGone(&v1.FunctionVersion{}, "order-v1")
	c.deploy(workflowOrder("new"))
	c.send("o1", "approved", `"yes"`)
	c.fails("o1", "order-v1, has been deleted")
	cli(c.n, "workflow retry --id o1 --live").OK()
	c.gives("o1", `"old tea,yes,new"`)
}
