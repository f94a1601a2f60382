package story_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// disableAndEnable may restart the server in between. A release that was accepted just before goes live in the end.
func (n *tenant) disableAndEnable() {
	fn := n.someFunction()
	n.beBusy(fn, true)
	finishRelease := n.beginRelease(fn)
	if n.byAPI() {
		n.Put("", wire.TenantSettings{Enabled: new(false)})
	} else {
		n.run("tenant disable --wait").OK()
	}
	n.enabled = false
	n.workplace.end()
	n.WaitForNothingHeld()
	if n.oneIn(3) {
		n.stop()
		n.start()
	}
	n.check()
	if n.byAPI() {
		n.Put("?wait=true", wire.TenantSettings{Enabled: new(true)})
	} else {
		n.run("tenant enable --wait").OK()
	}
	n.enabled = true
	finishRelease()
}

// pauseAndResume ends the tenant's sandbox, and must change nothing else.
func (n *tenant) pauseAndResume() {
	n.run("tenant pause --wait").OK()
	n.workplace.end()
	must(n.t, n.HasInstances(0))
	n.run("tenant resume --wait").OK()
}

func (n *tenant) stopAndStart() {
	n.beBusy(n.someFunction(), true)
	n.stop()
	n.start()
}

// reload replaces the server's process while it has work and a release in hand. A cluster has no such thing.
func (n *tenant) reload() {
	if n.p.OnCluster() {
		return
	}
	finish := n.beBusy(n.someFunction(), false)
	finishRelease := n.beginRelease(n.someFunction())
	n.p.Reload()
	n.endSandboxes()
	finish()
	finishRelease()
}

// killAndStart kills the server just after it has accepted a release.
func (n *tenant) killAndStart() {
	finish := n.beBusy(n.someFunction(), false)
	finishRelease := n.beginRelease(n.someFunction())
	n.p.Kill()
	n.recordCrash()
	finish()
	n.start()
	finishRelease()
}

// backUpAndRestore loses the data directory. A cluster has none.
func (n *tenant) backUpAndRestore() {
	if n.p.OnCluster() {
		return
	}
	finish := n.beBusy(n.someFunction(), false)
	backup := n.unique("backup")
	n.p.CLI("backup", "-o", backup).OK()
	// What comes after the backup is not in the model. Rows in PostgreSQL are in no backup, and stay as they are.
	n.run("secret create --name too-late --from-literal TOKEN=lost").OK()
	onPostgres := slices.ContainsFunc(n.flags, func(flag string) bool { return strings.HasPrefix(flag, "--database-url") })
	if !onPostgres {
		n.recordCrash()
		path := n.api("/functions/" + n.someFunction().name + "/state/too-late")
		n.expect(n.p.Admin().Do(platform.Request{Method: http.MethodPut, Path: path, Body: "lost"}), http.StatusNoContent)
		n.p.Kill()
		finish()
	} else {
		finish()
		n.check()
		n.stop()
	}

	dir := n.p.Standalone().DataDir()
	must(n.t, os.RemoveAll(dir))
	n.p.CLI("restore", backup, "--data-dir", dir).OK()
	n.start()
	n.Kubectl("get", "secret", "too-late").Fails("not found")
}

// deleteAndRemake replaces the shop with an empty one of the same name.
func (n *tenant) deleteAndRemake() {
	n.deleteTenant()
	n.CreateNamespace()
	n.shop = n.newTenant(n.Tenant)
	n.shop.keys = n.keys // which must not work for it
	n.shop.workplace.ended = n.workplace.ended
}

// deleteTenant leaves nothing but its usage.
func (n *tenant) deleteTenant() {
	n.run("tenant delete --yes --wait").OK()
	n.WaitForNothingStored()
	n.WaitForNoNamespace()
	n.workplace.end()
	n.credential = ""
	maps.Copy(n.pastUsage, n.usage())
}

// moveAway exports the shop in the middle of its work, deletes it, and imports it. Only its keys, its credential, its sandbox,
// its audit trail and its usage stay behind. With the chart's defaults, a cluster takes no import.
func (n *tenant) moveAway() {
	if n.p.OnCluster() {
		return
	}
	n.beBusy(n.someFunction(), true)
	export := n.unique("export")
	n.run("tenant export --final --with-secrets -o " + export).OK()
	n.deleteTenant()
	n.witness.forgetBill()
	n.pages.requests, n.diary.requests, n.workplace.commands, n.audited = 0, 0, 0, nil
	clear(n.refused)

	n.CreateNamespace()
	n.allowPartner()
	n.Onboard() // with its egress, which no import may grant
	n.run("tenant import --wait " + export).OK()
	n.movedFrom = append(n.movedFrom, n.uid)
	n.readUID()
	maps.DeleteFunc(n.objects, func(object, _ string) bool { // An export leaves out Services, and a canary that has ended.
		kind, _, _ := strings.Cut(object, "/")
		return kind == "TenantKey" || kind == "CanaryConfig" || kind == "Service"
	})
	n.wrote(sortedKeys(n.objects)...) // Each has a new UID.
}

func (s *story) stop() {
	s.p.Stop()
	s.shop.witness.stopped()
	s.neighbour.witness.stopped()
}

func (s *story) start() {
	s.p.Start(s.flags...)
	s.endSandboxes()
}

func (s *story) recordCrash() {
	s.shop.witness.crashed()
	s.neighbour.witness.crashed()
}
