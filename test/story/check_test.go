package story_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/trigger/async"
	"github.com/tenon-faas/tenon/internal/wire"
)

// compare returns every way in which Tenon differs from the model. Usage comes last, since the others make calls.
func (n *tenant) compare() error {
	err := errors.Join(
		n.compareObjects(), n.compareReleases(), n.compareAnswers(), n.compareKeys(), n.compareState(),
		n.compareCalls(), n.compareRuns(), n.compareMessages(), n.compareLogs(), n.compareWebhooks(), n.compareAudit(),
		n.compareCommands(), n.comparePages(), n.compareDiary(),
	)
	if err != nil { // The next two start processes, which is too dear for each look.
		return err
	}
	return errors.Join(n.compareSandboxes(), n.compareCredential(), n.compareUsage())
}

// differences collects what a comparison finds.
type differences []error

func (d *differences) add(format string, args ...any) { *d = append(*d, fmt.Errorf(format, args...)) }

func (d differences) of(n *tenant) error {
	if len(d) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", n.Name, errors.Join(d...))
}

// readAll returns the JSON values that a route of the admin API answers with.
func readAll[T any](n *tenant, d *differences, path string) (values []T) {
	reply := n.p.Admin().Get(n.api(path))
	if reply.Status != http.StatusOK {
		d.add("%s answers %v", path, reply)
		return nil
	}
	for decoder := json.NewDecoder(strings.NewReader(reply.Body)); ; {
		var value T
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values
		}
		must(n.t, err)
		values = append(values, value)
	}
}

// storedObjects returns the UID and the content of each object, by "Kind/name".
// Of the core kinds it has only those in the model, since a cluster adds its own.
func (n *tenant) storedObjects() map[string]string {
	stored := map[string]string{}
	for _, step := range allSteps() {
		for _, kind := range step.kinds {
			if slices.Contains([]string{"Namespace", "FissionTenant", "Event", "FunctionRelease"}, kind) {
				continue // The first two are in no namespace, Events expire, and compareReleases has the last.
			}
			isCore := slices.Contains([]string{"Secret", "ConfigMap", "Service"}, kind)
			list := &unstructured.UnstructuredList{}
			list.SetKind(kind + "List")
			list.SetAPIVersion(v1.Group + "/" + v1.Version)
			if isCore {
				list.SetAPIVersion("v1")
			}
			must(n.t, n.p.Kube().List(n.t.Context(), list, client.InNamespace(n.Name)))
			for _, item := range list.Items {
				if name := kind + "/" + item.GetName(); !isCore || n.has(name) {
					stored[name] = fmt.Sprint(item.GetUID(), item.Object["spec"], item.Object["data"])
				}
			}
		}
	}
	return stored
}

func (n *tenant) compareObjects() error {
	var d differences
	stored := n.storedObjects()
	for name, want := range n.objects {
		switch got := stored[name]; {
		case n.mayChange(name):
		case got == "":
			d.add("%s has gone", name)
		case want == "":
			n.objects[name] = got
		case got != want:
			d.add("%s has changed from %.1000s to %.1000s", name, want, got)
		}
		delete(stored, name)
	}
	for _, fn := range n.functions {
		for _, version := range n.neededVersions(fn) {
			gone := stored["FunctionVersion/"+version] == "" || stored["Package/"+version+"-pkg"] == ""
			if gone && fn.name != n.releasing { // Its release may have gone live, and left an old version to retention.
				d.add("the version %s is needed, and it or its Package has gone", version)
			}
		}
		for version := range fn.contents {
			delete(stored, "FunctionVersion/"+version)
			delete(stored, "Package/"+version+"-pkg")
		}
	}
	for name := range stored {
		isOfPages := n.pages.text != "" && strings.Contains(name, "/"+pages+"-v")
		isOfDiary := n.diary.live != "" && strings.Contains(name, "/"+diary+"-v")
		isOfShipping := len(n.shipments) > 0 && strings.Contains(name, "/"+shipping+"-v")
		if !n.mayChange(name) && !isOfPages && !isOfDiary && !isOfShipping {
			d.add("%s should not exist", name)
		}
	}
	return d.of(n)
}

// compareAnswers calls each function and alias. The answer shows the code, the variables and the Secret.
func (n *tenant) compareAnswers() error {
	var d differences
	for _, fn := range n.functions {
		versions := map[string]string{fn.name: fn.live}
		if fn.aliased != "" {
			versions[aliasOf(fn.name)] = fn.aliased
		}
		for route, version := range versions {
			caller := n.Caller
			if route == stall {
				caller = n.ownHost(stall)
			}
			reply := caller.Do(order{Job: n.unique(succeeds)}.to("/" + route))
			want := fmt.Sprintf("%s %s %s", fn.contents[version].code, fn.contents[version].variable, n.secret)
			if n.enabled && (reply.Status != http.StatusOK || reply.Body != want) {
				d.add("/%s answers %v, want %q", route, reply, want)
			} else if !n.enabled && reply.Status != http.StatusNotFound {
				d.add("/%s answers %v while the tenant is disabled", route, reply)
			}
		}
	}
	for _, r := range n.witness.runsOf("unasked") {
		d.add("%s of %s ran though nobody had called it", r.Release, r.Function)
	}
	return d.of(n)
}

func (n *tenant) compareKeys() error {
	var d differences
	for name, token := range n.keys {
		reply := n.p.Admin().With(token).Get("/api/whoami")
		if want := n.enabled && n.has("TenantKey/"+name); want != (reply.Status == http.StatusOK) {
			d.add("the key %s gets %v; that it should work is %v", name, reply, want)
		}
	}
	return d.of(n)
}

func (n *tenant) compareState() error {
	var d differences
	got := map[stateKey]string{}
	for _, entry := range readAll[store.Entry](n, &d, "/state") {
		key, value := stateKey{entry.Keyspace, entry.Key}, string(entry.Value)
		got[key] = value
		if n.versions[key] == nil {
			n.versions[key] = map[int64]string{}
		}
		if earlier, used := n.versions[key][entry.Version]; used && earlier != value {
			d.add("%v has had version %d before, with another value", key, entry.Version)
		} else {
			n.versions[key][entry.Version] = value
		}
	}
	if !maps.Equal(got, n.state) {
		d.add("the state is %v, want %v", got, n.state)
	}
	return d.of(n)
}

// compareCalls covers async calls, and the dead letters of messages.
func (n *tenant) compareCalls() error {
	type storedCall struct {
		wire.CallResult
		Envelope async.Envelope
	}
	var d differences
	stored := map[string]storedCall{}
	for _, c := range readAll[storedCall](n, &d, "/async") {
		stored[c.ID] = c
	}
	for _, c := range n.calls {
		got, runs := stored[c.id], n.witness.runsOf(c.job)
		if attempts := len(runs) - c.redrivenAfter; got.State != c.state || attempts == 0 || got.Attempts != attempts {
			d.add("the call %s is %+v, want %s; its function has had it %d times", c.job, got.CallResult, c.state, attempts)
		}
		for _, r := range runs {
			if want := c.function.contents[c.version].code; r.Function != c.function.name || c.version != "" && r.Release != want {
				d.add("the call %s for %s %s ran %s of %s", c.job, c.function.name, want, r.Release, r.Function)
			}
		}
		delete(stored, c.id)
	}

	// What is left are timers' ticks, which succeed, and messages that have failed.
	dead, wantDead := map[string]bool{}, map[string]bool{}
	for _, c := range stored {
		var o order
		if c.State == store.Failed && json.Unmarshal(c.Envelope.Body, &o) == nil {
			dead[o.Job] = true
		} else if c.State != store.Succeeded && n.enabled {
			d.add("there is a call %+v", c.CallResult)
		}
	}
	for _, m := range n.messages {
		if m.due && strings.HasPrefix(m.job, fails) {
			wantDead[m.job] = true
		}
	}
	if !maps.Equal(dead, wantDead) {
		d.add("the messages %v are dead letters, want %v", sortedKeys(dead), sortedKeys(wantDead))
	}
	return d.of(n)
}

func (n *tenant) compareMessages() error {
	var d differences
	kept := map[string]string{}
	for _, event := range readAll[store.Event](n, &d, "/topic-events") {
		var o order
		if json.Unmarshal(event.Payload, &o) == nil && event.Topic != "failed" {
			kept[o.Job] = event.Topic
		}
	}
	for _, m := range n.messages { // no story has more than a topic keeps
		if kept[m.job] != m.topic {
			d.add("the message %s is not in its topic", m.job)
		}
		delete(kept, m.job)
		runs := n.witness.runsOf(m.job)
		if m.due && n.enabled && len(runs) == 0 {
			d.add("the message %s has not been delivered", m.job)
		} else if !m.due && len(runs) > 0 {
			d.add("the message %s was delivered with no function or trigger for it", m.job)
		} else if m.release != "" && len(runs) > 0 && runs[0].Release != m.release {
			d.add("the message %s waited for %s, and ran %s", m.job, m.release, runs[0].Release)
		}
	}
	for job := range kept {
		d.add("nobody has published %s", job)
	}
	return d.of(n)
}

func (n *tenant) compareLogs() error {
	var d differences
	runs := n.witness.all()
	for _, name := range []string{orders, billing, site, stall} {
		printed := map[string]int{}
		for _, line := range readAll[wire.LogLine](n, &d, "/functions/"+name+"/logs?tail=100000") {
			if job, ok := strings.CutPrefix(line.Text, "ran "); ok {
				printed[job]++
			}
		}
		least, most := map[string]int{}, map[string]int{}
		for _, r := range runs {
			if r.Function == name {
				most[r.Job]++
			}
			if r.Function == name && !r.lineAtRisk {
				least[r.Job]++
			}
		}
		var lost, surplus []string
		for job := range least {
			if printed[job] < least[job] {
				lost = append(lost, job)
			}
		}
		for job := range printed {
			if printed[job] > most[job] {
				surplus = append(surplus, job)
			}
		}
		if len(lost)+len(surplus) > 0 {
			d.add("the log of %s lacks the lines of %v, and has too many of %v", name, lost, surplus)
		}
	}
	return d.of(n)
}

// A tally is the part of a function's usage that can be known exactly.
type tally struct{ Calls, Calls2xx, Calls4xx, Calls5xx, Refused int64 }

// compareUsage covers the namespace's earlier tenants too, whose usage stays.
func (n *tenant) compareUsage() error {
	var d differences
	got, want := map[string]tally{}, n.usage()
	for _, rows := range readAll[[]wire.UsageRow](n, &d, "/usage?since=24h") {
		for _, r := range rows {
			if r.Function == shipping {
				continue // A run is billed for its deliveries, and the witness hears only of its steps.
			}
			if counted := (tally{r.Calls, r.Calls2xx, r.Calls4xx, r.Calls5xx, r.Refused}); counted != (tally{}) {
				got[r.UID+"/"+r.Function] = counted
			}
		}
	}
	if n == n.shop {
		maps.Copy(want, n.pastUsage)
	}
	if !maps.Equal(got, want) {
		d.add("usage is %+v, want %+v", got, want)
	}
	return d.of(n)
}

// usage returns what the witness has seen, by "UID/function".
func (n *tenant) usage() map[string]tally {
	tallies := map[string]tally{}
	for name, refused := range n.refused {
		tallies[n.uid+"/"+name] = tally{Refused: refused}
	}
	for name, requests := range map[string]int64{pages: n.pages.requests, diary: n.diary.requests, wire.ExecName: n.workplace.commands} {
		if requests > 0 {
			tallies[n.uid+"/"+name] = tally{Calls: requests, Calls2xx: requests}
		}
	}
	for _, r := range n.witness.all() {
		if !r.Billed {
			continue
		}
		t := tallies[n.uid+"/"+r.Function]
		t.Calls++
		switch r.status {
		case http.StatusOK:
			t.Calls2xx++
		case http.StatusBadRequest:
			t.Calls4xx++
		case http.StatusServiceUnavailable:
			t.Calls5xx++
		}
		tallies[n.uid+"/"+r.Function] = t
	}
	return tallies
}
