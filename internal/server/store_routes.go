package server

import (
	"maps"
	"net/http"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin/export"
	"github.com/tenon-faas/tenon/internal/admin/storeapi"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/state"
	"github.com/tenon-faas/tenon/internal/store/topics"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// addStoreRoutes adds the admin API's routes to state, async calls, runs and topics, and the export, which needs those and the logs'.
func (n *Node) addStoreRoutes() {
	routes := state.Routes(n.Store, n.opts.Client)
	maps.Copy(routes, n.Async.Routes())
	maps.Copy(routes, n.workflows.Routes())
	maps.Copy(routes, topics.Routes(n.Store))
	maps.Copy(routes, n.exportParts().Routes())
	for pattern, h := range routes {
		n.api[pattern] = storeapi.Handler(lazyManager{n}, h)
	}
	n.api[export.Pattern] = export.New(export.Options{
		Client: n.opts.Client, TenantDomain: n.opts.TenantDomain, OpenArchive: n.Archives.Open, Routes: n.api,
	})
}

// serveState answers a function's request for its state. It is the router.StateAPI.
func (n *Node) serveState(w http.ResponseWriter, r *http.Request, rest string, t *tenant.Tenant, fn *v1.Function, all []*v1.Function) {
	keyspace, err := state.Open(n.Store, store.Of(t), fn, all)
	if err == nil {
		err = keyspace.Serve(w, r, rest)
	}
	if err != nil {
		store.CountRefusal(t, err)
		state.Fail(w, err)
	}
}

// publish answers a function's request to add an event to a topic.
func (n *Node) publish(w http.ResponseWriter, r *http.Request, t *tenant.Tenant, topic string, depth int) {
	if err := topics.Publish(w, r, n.Store, store.Of(t), topic, depth); err != nil {
		store.CountRefusal(t, err)
		reply.Fail(w, store.Status(err), "%v", err)
	}
}
