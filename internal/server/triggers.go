package server

import (
	"context"
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/router/ingress"
	"github.com/tenon-faas/tenon/internal/router/route"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/trigger"
	"github.com/tenon-faas/tenon/internal/trigger/async"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
	"github.com/tenon-faas/tenon/internal/trigger/workflow"
)

// TriggerConfig is the operator's part of the triggers.
type TriggerConfig struct {
	Ingress ingress.Config
	Queues  queue.Config
}

// Flags binds c to flags.
func (c *TriggerConfig) Flags(flags *pflag.FlagSet) {
	c.Ingress.Flags(flags)
	c.Queues.Flags(flags)
}

// addAsync adds the queue of async calls, and workflows. Only a node with a router delivers them.
func (n *Node) addAsync() {
	n.workflows = workflow.New(workflow.Options{
		Store: n.Store, Hub: n.hub, Tenants: lazyManager{n}, Functions: n.functions.ForDeliveries(),
		Wake: func(t store.Tenant, function string, after time.Duration) { n.Async.WakeRuns(t, function, after) },
	})
	opts := async.Options{Store: n.Store, ClaimRuns: n.workflows.Claim, Log: n.opts.Log}
	if n.Store == nil || n.opts.Router == nil {
		n.Async = async.New(opts)
		return
	}
	opts.Functions = n.functions
	// n.Router is made after this.
	opts.Served = func(namespace string) (*tenant.Tenant, *catalog.Catalog) { return n.Router.Served(namespace) }
	// The other half of the internal listener is for triggers and other routers.
	opts.Deliveries = &share.Pool{Total: machine.Calls(machine.OpenFiles().Internal) / 2}
	n.Async = async.New(opts)
	n.subscribe("async", n.Async)
	n.runners = append(n.runners, n.Async.Run)
	n.Metrics.MustRegister(n.Async.Collector())
}

// awaitedVersions returns the versions of a function that async calls and runs wait for, which release.Keeper must not delete.
func (n *Node) awaitedVersions(ctx context.Context, t *tenant.Tenant, function string) ([]string, error) {
	return n.Async.AwaitedVersions(ctx, store.Of(t), function)
}

// addTriggers adds the subscribers that call functions, or bring calls to them.
func (n *Node) addTriggers(o ControllerOptions) *trigger.Triggers {
	functions := n.functions.ForDeliveries()
	opts := trigger.Options{
		Client: n.opts.Client, Hub: n.hub, Functions: functions, Route: route.Describe,
		TickRate: o.tickRate(), Stats: n.routerStats, Losses: o.Losses, Log: n.opts.Log,
	}
	if n.Store != nil {
		opts.Accept = n.Async.Accept
	}
	opts.Brokers = queue.New(queue.Options{
		Config: o.Triggers.Queues, Functions: functions, Store: n.Store, SetAside: n.Async.SetAside, Walled: n.opts.Walled(),
	})
	opts.Connections = &share.Pool{Total: int64(machine.OpenFiles().Brokers)}
	triggers := trigger.New(opts)
	n.subscribe("triggers", triggers)
	n.Metrics.MustRegister(triggers.Collector())
	n.api["GET /api/tenants/{tenant}/lag"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply.JSON(w, http.StatusOK, triggers.Lags(r.PathValue("tenant")))
	})
	n.addIngress(o)
	return triggers
}

func (n *Node) addIngress(o ControllerOptions) {
	if !o.Backend.Capabilities().Ingresses {
		n.routing.Check = ingress.Unsupported
		return
	}
	keeper := ingress.New(ingress.Options{
		Config: o.Triggers.Ingress, Client: n.opts.Client, Hub: n.hub, Namespace: o.Namespace,
		TenantDomain: n.opts.TenantDomain, SharedRoutes: n.opts.SharedRoutes, Log: n.opts.Log,
		// n.routes is made after this.
		TenantAt: func(host string) (string, bool) { return n.routes.TenantAt(host) },
		Changed:  func(namespace string) { n.routes.Recheck(namespace) },
	})
	n.subscribe("ingress", keeper)
	n.routing.Check = keeper.Check
	n.runners = append(n.runners, keeper.Start)
}
