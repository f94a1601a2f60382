package admin

import (
	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
)

// addAsync describes the routes of internal/trigger/async. All but a list show what callers sent, so they take a deploy key.
func (a api) addAsync() {
	const calls, letters = tenantPath + "/async", tenantPath + "/dlq"
	a.mount(operation{pattern: "GET " + calls + "/{id}", id: "getResult", role: v1.RoleDeploy, summary: "Read an async call's result"},
		contract{gives: jsonOf[wire.CallResult]()})
	a.mount(operation{
		pattern: "DELETE " + calls + "/{id}", id: "cancelCall", role: v1.RoleDeploy, summary: "Cancel an async call before its first attempt",
	}, contract{})
	a.mount(operation{pattern: "GET " + calls, id: "exportCalls", role: v1.RoleDeploy, summary: "Read all async calls that are kept"},
		contract{gives: linesOf[wire.ExportedCall]()})

	a.mount(operation{pattern: "GET " + letters, id: "listDeadLetters", role: v1.RoleView, summary: "List dead letters"},
		contract{parameters: pageParameters("100"), gives: jsonOf[wire.Page[wire.DeadLetter]]()})
	a.mount(operation{pattern: "GET " + letters + "/{id}", id: "getDeadLetter", role: v1.RoleDeploy, summary: "Read a dead letter"},
		contract{gives: jsonOf[wire.DeadLetter]()})

	ids := queryParameter("id", huma.TypeArray, "A call's id; repeatable")
	ids.Schema.Items = &huma.Schema{Type: huma.TypeString}
	change := contract{
		parameters: []*huma.Param{ids, queryParameter("all", huma.TypeBoolean, "In place of id: all that there are now")},
		gives:      jsonOf[wire.Count](),
	}
	a.mount(operation{
		pattern: "POST " + letters + "/redrive", id: "redriveDeadLetters", role: v1.RoleDeploy, summary: "Queue dead letters again",
	}, change)
	a.mount(operation{
		pattern: "POST " + letters + "/purge", id: "purgeDeadLetters", role: v1.RoleDeploy, summary: "Delete dead letters",
	}, change)

	// This one is only for the command line, so it is not described.
	const awaited = "GET " + tenantPath + "/functions/{name}/awaited-versions"
	if h := a.Routes[awaited]; h != nil {
		a.Routes[awaited] = DeployOnly(h)
	}
}
