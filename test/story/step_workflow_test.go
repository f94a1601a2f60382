package story_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// shipping is the name of a tenant's workflow.
const shipping = "shipping"

// A shipment is a run of that workflow. Between two steps of the story it waits or has ended,
// so no crash cuts off one of its own steps, and each must run exactly once.
type shipment struct {
	id string
	// version is the one that was live at its start, and word is in that version's code.
	version, word string
	// approval is the data of its event, or "" until that is sent.
	approval string
}

// startRuns deploys the workflow, approves a run of the version before, and starts two.
// One of those waits until the story's end, on a version that retention would otherwise delete.
func (n *tenant) startRuns() {
	word := n.unique("release")
	n.expectEnvironment()
	release := n.awaitEnd(n.acceptRelease(shipping, platform.OneFile(shipping+".js", n.code(shipping, word))))
	n.ended(release, wire.ReleaseLive)
	n.wrote("Function/"+shipping, "Package/"+shipping, "HTTPTrigger/"+shipping)
	if len(n.shipments) == 0 {
		platform.Edit(n.Tenant, shipping, func(f *v1.Function) { f.Spec.Versioning.Retain = 1 })
	} else {
		n.approve(n.shipments[len(n.shipments)-1])
	}
	for range 2 {
		s := &shipment{id: n.unique("shipment"), version: release.Version, word: word}
		n.postToRuns("", wire.RunRequest{ID: s.id, Input: json.RawMessage(strconv.Quote(s.id))})
		n.shipments = append(n.shipments, s)
	}
	n.postToRuns("", wire.RunRequest{ID: n.shipments[0].id}) // Starting an id again changes nothing.
}

func (n *tenant) approve(s *shipment) {
	s.approval = n.unique("approval")
	n.postToRuns("/"+s.id+"/events", wire.RunEvent{Name: "approved", Data: json.RawMessage(strconv.Quote(s.approval))})
}

func (n *tenant) approveAllRuns() {
	for _, s := range n.shipments {
		if s.approval == "" {
			n.approve(s)
		}
	}
}

func (n *tenant) postToRuns(path string, body any) {
	n.t.Helper()
	must(n.t, n.p.API().Call(n.t.Context(), http.MethodPost, n.Name, "/workflows/"+shipping+"/runs"+path, body, nil))
}

// compareRuns also requires that no run is left of an earlier tenant of the name.
func (n *tenant) compareRuns() error {
	var d differences
	stored := map[string]wire.Run{}
	for _, r := range readAll[wire.Run](n, &d, "/export/runs") {
		stored[r.ID] = r
	}
	var waiting, ended int
	for _, s := range n.shipments {
		state, output, shipped := wire.RunWaiting, "", 0
		if s.approval == "" {
			waiting++
		} else {
			state, output, shipped = wire.RunSucceeded, fmt.Sprintf(`"%s %s %[1]s"`, s.word, s.approval), 1
			ended++
		}
		if got := stored[s.id]; got.State != state || got.Version != s.version || string(got.Output) != output {
			d.add("the run %s is %q on %q with the result %q and the error %q, want %s on %s with %q",
				s.id, got.State, got.Version, got.Output, got.Error, state, s.version, output)
		}
		for step, want := range map[string]int{"charge": 1, "ship": shipped} {
			if got := len(n.witness.runsOf(s.id + "/" + step)); got != want {
				d.add("the step %s of %s has run %d times, want %d", step, s.id, got, want)
			}
		}
		delete(stored, s.id)
	}
	for id := range stored {
		d.add("nobody has started the run %s", id)
	}
	if stores := n.Ledger().Stores; stores["runs"] != waiting || stores["endedRuns"] != ended {
		d.add("the ledger has %v, want %d runs and %d ended ones", stores, waiting, ended)
	}
	return d.of(n)
}
