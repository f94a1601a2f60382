package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
)

func TestStandaloneWorkflowRunsAreTheirTenantsAlone(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	c, rival := workflowClientOf(t, p, shop), workflowClientOf(t, p, p.Onboard("rival"))
	c.deploy(workflowOrder("old"))
	shop.Annotate("tenon.dev/max-runs", "1")
	c.start("o1", `"tea"`)
	c.waitsAt("o1", "approved")
	waitForLines(p, shop, "o1", "charging tea")
	c.expect("POST "+workflowRuns, `{"id": "o2"}`, http.StatusTooManyRequests, "max-runs")
	c.start("o1", `"tea"`)

	viewer := resourceClient{t, p.Admin().With(shop.Key("viewer", v1.RoleView)), c.base}
	if list := viewer.expect("GET /runs", "", http.StatusOK, `"id":"o1"`); bytes.Contains([]byte(list.Body), []byte("tea")) {
		t.Errorf("a view key reads %s", list.Body)
	}
	for _, request := range []string{"GET " + workflowRuns + "/o1", "POST " + workflowRuns, "POST " + workflowRuns + "/o1/cancel"} {
		viewer.expect(request, "", http.StatusForbidden)
	}
	rival.expect("GET "+workflowRuns+"/o1", "", http.StatusNotFound)
	rival.expect("POST "+workflowRuns+"/o1/events", `{"name": "approved"}`, http.StatusNotFound)
	rival.expect("GET /runs", "", http.StatusOK, `"items":[]`)

	before := waitForUsage(t, p, shop, "a delivery", func(rows []wire.UsageRow) bool { return len(rows) == 1 && rows[0].Calls > 0 })[0]
	p.Consistently("a wait to cost nothing", time.Second, func() error {
		if now := usageOf(t, shop, "--by", "tenant")[0]; now.Calls != before.Calls || now.CallSeconds != before.CallSeconds {
			return fmt.Errorf("the usage has gone from %+v to %+v", before, now)
		}
		return nil
	})

	c.send("o1", "spare", `"kept"`)
	cli(shop, "tenant export -o out --final").OK()
	moved := workflowClientOf(t, p, unborn(p, shop))
	importInto(moved.n, "out").OK()
	if run := moved.waitsAt("o1", "approved"); len(run.Events) != 1 || string(run.Events[0].Data) != `"kept"` {
		t.Errorf("got %+v, want the event that was kept", run)
	}
	moved.send("o1", "approved", `"ada"`)
	moved.gives("o1", `"old tea,ada,old"`)

	if stores := shop.Ledger().Stores; stores["runs"] != 1 {
		t.Errorf("it stores %v, want a run", stores)
	}
	shop.DeleteNamespace()
	shop.WaitForNothingStored()
}

func TestStandaloneWorkflowRunsOutlastAPauseALeaveAndACrash(t *testing.T) {
	p := suite.Dedicated(t)
	backend := newWebhookReceiver(t, p)
	shop := p.Onboard("shop")
	c := workflowClientOf(t, p, shop)
	c.deploy(`const first = await step.do("name-sesame", () => "result-sesame " + instance);
		const data = await step.waitForEvent("approved");
		if (!data) raise("error-sesame");
		await step.sleep("nap", "1s");
		await step.waitForEvent("go");
		return first.endsWith(instance) ? "run again" : data;`)
	const id = "id-sesame"
	c.start(id, `"input-sesame"`)
	c.waitsAt(id, "approved")
	c.start("bad", "null")
	c.send("bad", "approved", "false")
	c.fails("bad", "error-sesame")
	failed := onlyEvent[wire.RunFailure](t, backend.waitFor(backend.received, wire.EventRunFailed, 1))
	if failed.Tenant != shop.Name || failed.Data != (wire.RunFailure{ID: "bad", Workflow: "order", Version: "order-v1"}) {
		t.Errorf("got %+v", failed)
	}

	c.send(id, "approved", `"event-sesame"`)
	c.until(id, "past its approval", func(r wire.Run) bool { return len(r.Steps) > 2 })
	cli(shop, "tenant pause --wait").OK()
	c.expect("POST "+workflowRuns, "", http.StatusConflict, wire.CodePaused)
	p.Consistently("a paused tenant to run nothing", 1200*time.Millisecond, func() error { return shop.HasInstances(0) })
	cli(shop, "tenant resume --wait").OK()
	c.waitsAt(id, "go")

	cli(shop, "tenant disable --wait").OK()
	shop.WaitForNothingHeld()
	cli(shop, "tenant enable --wait").OK()
	p.Kill()
	files, err := filepath.Glob(filepath.Join(p.Standalone().DataDir(), "store.db*"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no database: %v", err)
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		if at := bytes.Index(content, []byte("-sesame")); at >= 0 {
			t.Errorf("%s has %q", file, content[max(at-40, 0):at+7])
		}
	}
	p.Start(backend.flags...)
	shop.WaitForPhase(v1.PhaseActive)
	c = workflowClientOf(t, p, shop)
	c.send(id, "go", "null")
	c.gives(id, `"event-sesame"`)
}
