package story_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

func (n *tenant) deploySome() {
	name := n.someName()
	if fn := n.functions[name]; fn != nil && n.oneIn(2) {
		defer n.beBusy(fn, true)()
	}
	n.deploy(name)
}

func (n *tenant) deploy(name string) {
	word := n.unique("release")
	n.wentLive(n.release(name, n.code(name, word), word), content{word, word})
}

// code returns that of a function which answers with the word.
func (n *tenant) code(name, word string) string {
	style := cmp.Or(map[string]string{site: "app.js", stall: "program.js", shipping: "workflow.js"}[name], "handler.js")
	code := fmt.Sprintf("const self = {name: %q, release: %q, witness: %q};\n", name, word, n.reportTo)
	for _, file := range []string{"common.js", style} {
		text, err := os.ReadFile("testdata/" + file)
		must(n.t, err)
		code += string(text)
	}
	return code
}

func releaseRequest(name, code, variable string) wire.ReleaseRequest {
	request := platform.OneFile(name+".js", code)
	if name == stall {
		request.Main, request.Command, request.ReleaseCommand = "", new(stallCommand), new("")
	}
	request.Env = map[string]*string{"RELEASE": &variable}
	request.Secrets = []string{"till"}
	request.State = &wire.StateSettings{Enabled: new(true)}
	return request
}

// release returns one that has ended. Most are a backend's request, and some a customer's command.
func (n *tenant) release(name, code, variable string) wire.Release {
	n.expectEnvironment()
	if name != stall && n.oneIn(4) {
		n.p.WriteFiles(map[string]string{name + ".js": code})
		result := n.run(fmt.Sprintf("deploy %s.js --state --secret till -e RELEASE=%s", name, variable))
		release := n.newestRelease(name)
		if release.State == wire.ReleaseLive {
			result.OK("version: " + release.Version)
		} else {
			result.Fails()
		}
		return release
	}
	n.t.Log("release", name, variable)
	release, err := n.p.API().Deploy(n.t.Context(), n.Name, name, releaseRequest(name, code, variable))
	must(n.t, err)
	return release
}

// expectEnvironment records the one that a tenant's first release makes.
func (n *tenant) expectEnvironment() {
	if !n.has("Environment/node") {
		n.wrote("Environment/node")
	}
}

func (n *tenant) newestRelease(name string) wire.Release {
	all, err := n.p.API().ListReleases(n.t.Context(), n.Name, name)
	must(n.t, err)
	if len(all) == 0 {
		n.t.Fatalf("%s has no release", name)
	}
	return all[0]
}

// acceptRelease returns a release that the server has just accepted.
func (n *tenant) acceptRelease(name string, request wire.ReleaseRequest) wire.Release {
	release, err := n.p.API().CreateRelease(n.t.Context(), n.Name, name, request)
	must(n.t, err)
	return release
}

// awaitEnd asks again after an error, since a server that has just started may have yet to serve the tenant.
func (n *tenant) awaitEnd(release wire.Release) (ended wire.Release) {
	n.eventually("the release to end", func() (err error) {
		ended, err = n.p.API().AwaitRelease(n.t.Context(), n.Name, release.Function, release.ID)
		return err
	})
	return ended
}

// ended records a release, which must have the state.
func (n *tenant) ended(release wire.Release, want wire.ReleaseState) {
	n.t.Helper()
	if release.State != want {
		n.t.Fatalf("the release is %+v, want it %s", release, want)
	}
	n.history[release.Function+"/"+release.ID] = release
	if fn := n.functions[release.Function]; fn != nil {
		fn.newestRelease = release.ID
	}
}

// wentLive records a release that has made a version.
func (n *tenant) wentLive(release wire.Release, c content) {
	n.t.Helper()
	name := release.Function
	isNew := n.functions[name] == nil
	if isNew {
		n.functions[name] = &function{name: name, contents: map[string]content{}}
	}
	n.ended(release, wire.ReleaseLive)
	if isNew {
		platform.Edit(n.Tenant, name, func(f *v1.Function) { f.Spec.Versioning.Retain = retained })
	}
	fn := n.functions[name]
	fn.contents[release.Version] = c
	fn.made = append(fn.made, release.Version)
	fn.live, fn.previous = release.Version, fn.live
	n.wrote("Function/"+name, "Package/"+name, "HTTPTrigger/"+name)
	for _, m := range n.messages {
		if m.topic == name && !m.due && !m.abandoned {
			m.due, m.release = true, c.code
		}
	}
	n.check() // which waits for the route, and for the messages that waited
}

// changeSettings makes a release that has no code, and so keeps what is live.
func (n *tenant) changeSettings() {
	fn := n.someFunction()
	variable := n.unique("setting")
	request := wire.ReleaseRequest{Settings: wire.Settings{Env: map[string]*string{"RELEASE": &variable}}}
	n.wentLive(n.Release(fn.name, request), content{fn.contents[fn.live].code, variable})
}

// deployBroken changes nothing, whether or not the function exists.
func (n *tenant) deployBroken() {
	name := n.someName()
	broken := []string{"module.exports = async () => `cut short", `throw new Error("no database");`}
	if name == site {
		broken = append(broken, `module.exports = { fetch: () => new Response("down", {status: 500}) };`)
	}
	n.ended(n.release(name, pick(n.story, broken...), "broken"), wire.ReleaseFailed)
}

// cancelRelease changes nothing. The code never finishes loading, so it cannot go live first.
func (n *tenant) cancelRelease() {
	const stuck = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);"
	name := n.someFunction().name
	release := n.acceptRelease(name, releaseRequest(name, stuck, "stuck"))
	if n.oneIn(2) {
		n.eventually("the trial to begin", func() error {
			if state := n.newestRelease(name).State; state != wire.ReleaseTrying {
				return fmt.Errorf("the release is %s", state)
			}
			return nil
		})
	}
	must(n.t, n.p.API().CancelRelease(n.t.Context(), n.Name, name, release.ID))
	n.ended(n.awaitEnd(release), wire.ReleaseCancelled)
}

// beginRelease has the server accept one, for whatever comes next to interrupt. finish requires that it has gone live.
func (n *tenant) beginRelease(fn *function) (finish func()) {
	word := n.unique("release")
	release := n.acceptRelease(fn.name, releaseRequest(fn.name, n.code(fn.name, word), word))
	n.releasing = fn.name
	return func() {
		n.releasing = ""
		n.wentLive(n.awaitEnd(release), content{word, word})
	}
}

// mayChange reports whether an object, as "Kind/name", belongs to a release that has been begun and not finished.
func (n *tenant) mayChange(object string) bool {
	kind, name, _ := strings.Cut(object, "/")
	isCode := kind == "Function" || kind == "FunctionVersion" || kind == "Package"
	return n.releasing != "" && isCode && strings.HasPrefix(name, n.releasing)
}

func (n *tenant) rollBack() {
	fn := n.someFunction()
	if fn.previous == "" {
		n.deploy(fn.name)
	}
	var release wire.Release
	if n.oneIn(3) {
		n.run("fn rollback --name " + fn.name).OK(fn.live + " -> " + fn.previous)
		release = n.newestRelease(fn.name)
	} else {
		path := "/functions/" + fn.name + "/rollback?wait=true"
		must(n.t, n.p.API().Call(n.t.Context(), http.MethodPost, n.Name, path, nil, &release))
	}
	n.ended(release, wire.ReleaseLive)
	if !release.Rollback || release.Version != fn.previous || release.PreviousVersion != fn.live {
		n.t.Fatalf("the release is %+v, want a rollback from %s to %s", release, fn.live, fn.previous)
	}
	fn.live, fn.previous = fn.previous, fn.live
	n.wrote("Function/"+fn.name, "Package/"+fn.name)
}

// compareReleases requires that each has the state and the version that it ended with. Retention deletes old ones.
func (n *tenant) compareReleases() error {
	var d differences
	others := maps.Clone(n.functions)
	delete(others, n.releasing)
	for name, fn := range others {
		all, err := n.p.API().ListReleases(n.t.Context(), n.Name, name)
		if err != nil || len(all) == 0 || all[0].ID != fn.newestRelease {
			d.add("the releases of %s are %+v (%v), want %s first", name, all, err, fn.newestRelease)
		}
		for _, got := range all {
			want := n.history[name+"/"+got.ID]
			if got.State != want.State || got.Version != want.Version {
				d.add("a release is %+v, want %+v", got, want)
			}
		}
	}
	return d.of(n)
}
