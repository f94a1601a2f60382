package e2e_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/storetest"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// storeStories runs all that needs the store and leaves Tenon running.
func storeStories(p *platform.Platform) {
	p.Story("the function gets the request that was accepted", asyncKeepsTheRequest)
	p.Story("retries end in a result or a dead letter", asyncRetries)
	p.Story("a limit uses up no attempt", asyncWithinLimits)
	p.Story("calls and state follow their tenant", rowsFollowTheirTenant)
	p.Story("a timer's ticks are retried", asyncTimer)
	p.Story("state has versions, expiry and limits", stateAPI)
	p.Story("state outlives its function until it is purged", stateOfDeletedFunctions)
	p.Story("a name that is not text gets 400", badTextIsNoOutage)
	p.Story("built-in topics need no broker", builtInTopics)
	p.Story("a loop of async calls ends", asyncLoop)
	p.Story("usage is exact, and outlives its tenant", usageIsExact)
	p.Story("a monthly quota holds", monthlyQuota)
	p.Story("a call keeps its id through its attempts", oneIDThroughAttempts)
	p.Story("a run stays on its version", workflowStaysOnItsVersion)
}

func TestStandaloneOnSQLite(t *testing.T) { storeStories(suite.Dedicated(t)) }

func TestStandaloneOnPostgreSQL(t *testing.T) {
	p := suite.Dedicated(t)
	postgres := storetest.StartPostgres(t, "127.0.0.1")
	p.Restart("--database-url=" + postgres.URL)
	outage(t, p, postgres)
	storeStories(p)
}

func TestClusterOnPostgreSQL(t *testing.T) {
	p := suite.Dedicated(t)
	shop := p.Onboard("shop")
	shop.Deploy("hello")
	shop.WaitForBody("/hello", "hello")
	expectFailure(t, shop.Do(asyncRequest("/hello", "")), http.StatusNotImplemented, "router", "no_store")
	shop.CLI("fn", "dlq", "list").Fails("database.secret")

	postgres := storetest.StartPostgres(t, p.Operator().Leader().Status.HostIP)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: platform.Home, Name: "database"}, StringData: map[string]string{"url": postgres.URL + "\n"}}
	must(t, client.IgnoreNotFound(p.Kube().Delete(t.Context(), secret)))
	must(t, p.Kube().Create(t.Context(), secret))
	p.Operator().Configure("database.secret=database", "mcp.enabled=true", "api.enabled=true")
	outage(t, p, postgres)

	// What a router was delivering when it died is delivered by another.
	in := newInbox(t, p)
	in.deploy(shop, "work")
	shop.AddRoute("work", platform.Route("/work", "work"))
	shop.WaitForStatus("/work", http.StatusOK)
	release := in.hold()
	location := accept(t, shop.Caller, asyncRequest("/work", ""))
	in.waitFor(2)
	for _, router := range p.Operator().Pods(platform.Router) {
		p.Operator().Kill(router)
	}
	release()
	p.Operator().WaitForRollout()
	if r := awaitResult(p, shop.Caller, location, store.Succeeded); r.Attempts != 2 {
		t.Errorf("got %+v, want a second attempt", r)
	}
	logsOutlastALeader(t, p)                     // before the stories, which run together and need a leader
	p.Story("functions are tools", clusterTools) // which saves an upgrade
	p.Story("a customer moves here from one machine", customerOutgrowsOneMachine)
	storeStories(p)
}

func outage(t *testing.T, p *platform.Platform, postgres *storetest.Postgres) {
	shop, in := p.Onboard("shop"), newInbox(t, p)
	in.deploy(shop, "work")
	shop.AddRoute("work", platform.Route("/work", "work"))
	shop.WaitForStatus("/work", http.StatusOK)
	release := in.hold()
	location := accept(t, shop.Caller, asyncRequest("/work", "before"))
	in.waitFor(2)
	postgres.Crash()
	release()

	expectFailure(t, shop.Do(asyncRequest("/work", "during")), http.StatusServiceUnavailable, "router", "store_unavailable")
	shop.ExpectStatus("/work", http.StatusOK)
	if stores := shop.Ledger().Stores; stores["uncounted"] == 0 {
		t.Errorf("it claims to know that it stores %v", stores)
	}
	postgres.Start()
	awaitResult(p, shop.Caller, location, store.Succeeded)
	for _, call := range in.all() {
		if call.Body == "during" {
			t.Error("a call that was refused has been delivered")
		}
	}
}

func rowsFollowTheirTenant(t *testing.T, p *platform.Platform) {
	shop, in := p.Onboard("shop"), newInbox(t, p)
	deploy := func() {
		in.deploy(shop, "work")
		shop.CLI("fn", "update", "--name", "work", "--state", "--async-retry-max-attempts", "20").OK()
		shop.AddRoute("work", platform.Route("/work", "work"))
		shop.WaitForStatus("/work", http.StatusOK)
	}
	deploy()
	shop.CLI("fn", "state", "set", "--name", "work", "--key", "ada", "--value", "hi").OK()
	in.answer(http.StatusInternalServerError)
	location := accept(t, shop.Caller, asyncRequest("/work", "order"))
	in.waitFor(2)

	shop.Offboard()
	shop.WaitForNothingHeld()
	in.answer(http.StatusOK)
	p.Consistently("no delivery", 3*time.Second, in.staysAt(len(in.all())))
	if stores := shop.Ledger().Stores; stores["backlog"] != 1 || stores["stateKeys"] != 1 || stores["storeBytes"] == 0 {
		t.Errorf("it stores %v", stores)
	}
	shop.Onboard()
	awaitResult(p, shop.Caller, location, store.Succeeded)

	in.answer(http.StatusInternalServerError)
	waiting := accept(t, shop.Caller, asyncRequest("/work", "order"))
	shop.CLI("tenant", "export", "-o", "out").OK()
	for file, want := range map[string]string{"async": `"body":"b3JkZXI="`, "state": `"key":"ada","value":"aGk="`} {
		if text := cliReadFile(t, p.Dir(), "out", "data", file+".jsonl"); !strings.Contains(text, want) {
			t.Errorf("the export has %s, want %s", text, want)
		}
	}
	shop.CLI("tenant", "delete", "--yes", "--wait").OK("1 keys of state")
	shop.WaitForNothingStored()
	shop.WaitForNoNamespace()

	in.answer(http.StatusOK)
	shop.CreateNamespace()
	shop.Onboard()
	deploy()
	shop.ExpectStatus(waiting, http.StatusNotFound)
	shop.CLI("fn", "state", "get", "--name", "work", "--key", "ada").Fails("not found")
	shop.WaitForLedger("to have no rows", func(l wire.Tenant) bool { return l.Stores["storeBytes"] == 0 })
}

func TestStandaloneAcceptedWorkOutlivesAKillAndABackup(t *testing.T) {
	p := suite.Dedicated(t)
	shop, in := p.Onboard("shop"), newInbox(t, p)
	in.deploy(shop, "work")
	shop.CLI("fn", "update", "--name", "work", "--state", "--requestsperpod", "1").OK()
	shop.CLI("fn", "state", "set", "--name", "work", "--key", "private-key", "--value", "private-value").OK()
	shop.AddRoute("work", platform.Route("/work", "work"))
	shop.WaitForStatus("/work", http.StatusOK)
	release := in.hold()
	var locations []string
	for i := range 4 {
		locations = append(locations, accept(t, shop.Caller, asyncRequest("/work", fmt.Sprint("private-body-", i))))
	}
	in.waitFor(2)
	p.CLI("backup", "-o", "backup.tar").OK()
	p.Kill()
	release()
	expectNowhere(t, p.Standalone().DataDir(), "private-key", "private-value", "private-body")

	db, err := sql.Open("sqlite", filepath.Join(p.Standalone().DataDir(), "store.db"))
	must(t, err)
	_, err = db.Exec(`UPDATE calls SET request = x'00' WHERE id = $1`, strings.Split(locations[1], "/")[5])
	must(t, err)
	must(t, db.Close())
	p.Start()
	for i, location := range locations {
		if i == 1 {
			awaitResult(p, shop.Caller, location, store.Failed)
		} else {
			awaitResult(p, shop.Caller, location, store.Succeeded)
		}
	}
	shop.CLI("fn", "dlq", "list").OK("undecodable_envelope")

	p.Stop()
	must(t, os.RemoveAll(p.Standalone().DataDir()))
	p.CLI("restore", "backup.tar", "--data-dir", p.Standalone().DataDir()).OK()
	p.Start()
	for _, location := range locations {
		awaitResult(p, shop.Caller, location, store.Succeeded)
	}
	shop.CLI("fn", "state", "get", "--name", "work", "--key", "private-key").OK("private-value")

	p.Restart("--result-retention=1s", noUsageKept)
	shop.WaitForStatus(locations[0], http.StatusNotFound, "kept only for a time")
	shop.CLI("tenant", "delete", "--yes", "--wait").OK()
	expectNowhere(t, p.Standalone().DataDir(), shop.Name)
}

func TestStandaloneAStopFinishesAttemptsAndATickThatFellDueRunsOnce(t *testing.T) {
	p := suite.Dedicated(t)
	shop, in := p.Onboard("shop"), newInbox(t, p)
	in.deploy(shop, "work")
	shop.Deploy("slow")
	shop.WaitForBody("/slow", "slow")
	due := time.Now().Add(10 * time.Second).UTC().Truncate(time.Second)
	timer := &v1.TimeTrigger{ObjectMeta: platform.Named("nightly"), Spec: v1.TimeTriggerSpec{
		Cron: due.Format("CRON_TZ=UTC 5 4 15 * * *"), FunctionReference: functionNamed("work"), InvocationMode: v1.InvokeAsync,
	}}
	shop.Apply(timer)
	shop.WaitForReady(timer, "nightly")
	location := accept(t, shop.Caller, asyncRequest("/slow?sleep=1500", ""))
	awaitResult(p, shop.Caller, location, store.Running, store.Succeeded)

	p.Stop()
	p.Eventually("the tick to be too late for an ordinary timer", func() error {
		if late := time.Since(due); late < 61*time.Second {
			return fmt.Errorf("it is %v late", late)
		}
		return nil
	})
	p.Start()
	if r := awaitResult(p, shop.Caller, location, store.Succeeded); r.Attempts != 1 {
		t.Errorf("got %+v, want the attempt that the stop waited for", r)
	}
	taken := func() error {
		shop.Read(timer, "nightly")
		if !timer.Status.NextRun.After(time.Now()) {
			return fmt.Errorf("its status is %+v", timer.Status)
		}
		return nil
	}
	p.Eventually("the tick to be taken", taken)
	if at := in.waitFor(1)[0].Headers["x-fission-timer-time"]; at != due.Format(time.RFC3339) {
		t.Errorf("the tick is of %s, want %v", at, due)
	}

	// As if the server had died between storing the tick and recording it.
	before := timer.DeepCopy()
	timer.Status.NextRun.Time = due
	must(t, p.Kube().Status().Patch(t.Context(), timer, client.MergeFrom(before)))
	p.Eventually("the tick to be taken again", taken)
	p.Consistently("one tick", 2*time.Second, in.staysAt(1))
}

func TestStandaloneAFullStoreRefusesAndRecovers(t *testing.T) {
	p := suite.Dedicated(t)
	disk := p.LimitDisk(160)
	florist, bakery := p.Onboard("florist"), p.Onboard("bakery")
	florist.Deploy("job", platform.Code(platform.Node, `module.exports = () => ({ status: 400 });`), oneInstance)
	bakery.Deploy("bread", oneInstance)
	florist.WaitForStatus("/job", http.StatusBadRequest)
	bakery.WaitForBody("/bread", "bread")
	p.Eventually("a reserve", func() error { _, err := os.Stat(filepath.Join(disk, "data", "reserve")); return err })
	other := filepath.Join(disk, "other")
	leave := func(spare int64) {
		must(t, os.RemoveAll(other))
		must(t, os.WriteFile(other, make([]byte, machine.SpareDisk(disk)-spare), 0o600))
	}

	leave(24 << 20)
	large, accepted := asyncRequest("/job", strings.Repeat("x", 256<<10)), 0
	reply := florist.Do(large)
	for ; reply.Status == http.StatusAccepted; reply = florist.Do(large) {
		accepted++
	}
	expectFailure(t, reply, http.StatusTooManyRequests, "router", "backlog_full")
	awaitResult(p, bakery.Caller, accept(t, bakery.Caller, asyncRequest("/bread", "")), store.Succeeded)
	florist.WaitForLedger("to keep all that was accepted", func(l wire.Tenant) bool { return l.Stores["deadLetters"] == accepted })

	leave(-4 << 20)
	expectFailure(t, bakery.Do(asyncRequest("/bread", "")), http.StatusServiceUnavailable, "router", "store_unavailable")
	bakery.Expect("/bread", "bread")
	must(t, os.Remove(other))
	florist.CLI("fn", "dlq", "purge").OK(fmt.Sprint("purged ", accepted))
	accept(t, florist.Caller, large)
}
