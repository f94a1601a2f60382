package admin

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

// addWorkflows describes the routes of internal/trigger/workflow. All but the list show a run's data, so they take a deploy key.
func (a api) addWorkflows() {
	const runs, run = tenantPath + "/workflows/{name}/runs", tenantPath + "/workflows/{name}/runs/{id}"
	gives := jsonOf[wire.Run]()
	wait := []*huma.Param{queryParameter("wait", huma.TypeBoolean, "Answer once the run has ended, or else after 25 s")}
	a.mount(operation{pattern: "POST " + runs, id: "startRun", role: v1.RoleDeploy, summary: "Start a run of a workflow"},
		contract{parameters: wait, takes: reflect.TypeFor[wire.RunRequest](), gives: gives})
	a.mount(operation{pattern: "GET " + run, id: "getRun", role: v1.RoleDeploy, summary: "Read a run, with its steps"},
		contract{parameters: wait, gives: gives})
	a.mount(operation{pattern: "POST " + run + "/events", id: "sendRunEvent", role: v1.RoleDeploy, summary: "Send an event to a run"},
		contract{takes: reflect.TypeFor[wire.RunEvent](), gives: gives})
	a.mount(operation{pattern: "POST " + run + "/cancel", id: "cancelRun", role: v1.RoleDeploy, summary: "End a run where it is"},
		contract{gives: gives})
	live := queryParameter("live", huma.TypeBoolean, "Move the run to the version that is live now")
	a.mount(operation{
		pattern: "POST " + run + "/retry", id: "retryRun", role: v1.RoleDeploy, summary: "Have a run go on from the step that failed",
	}, contract{parameters: []*huma.Param{live}, gives: gives})

	filters := append(pageParameters("100"),
		queryParameter("workflow", huma.TypeString, "Only those of this workflow"),
		choiceParameter("state", "Only those in this state", "running", "waiting", "succeeded", "failed", "cancelled"))
	a.mount(operation{pattern: "GET " + tenantPath + "/runs", id: "listRuns", role: v1.RoleView, summary: "List runs, the newest first"},
		contract{parameters: filters, gives: jsonOf[wire.Page[wire.Run]]()})
	a.mount(operation{
		pattern: "GET " + tenantPath + specfile.RunsRoute, id: "exportRuns", role: v1.RoleDeploy, summary: "Read all runs that are kept",
	}, contract{gives: linesOf[wire.ExportedRun]()})
}
