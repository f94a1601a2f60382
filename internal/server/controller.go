package server

import (
	"context"
	"maps"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/admin/bill"
	"github.com/tenon-faas/tenon/internal/admin/idempotency"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/code/archive"
	"github.com/tenon-faas/tenon/internal/code/build"
	"github.com/tenon-faas/tenon/internal/code/project"
	"github.com/tenon-faas/tenon/internal/code/release"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/sandbox"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/trigger"
)

// ControllerOptions make a node's executor, builder, triggers and API.
type ControllerOptions struct {
	ControllerConfig

	// Namespace is Tenon's own.
	Namespace string
	Backend   backend.Backend
	Builder   backend.Builder
	Sharer    backend.Sharer // nil on a cluster
	Instances *share.Pool    // nil on a cluster, which has limits of its own
	Access    Access         // nil standalone
	Storage   Storage        // nil on a cluster
	Losses    trigger.Losses // nil on a cluster
	// EraseUnpacked, if set, deletes the code of a namespace that the backend keeps beyond a restart.
	EraseUnpacked func(namespace, uid string) error
	// SleepMemory is how many bytes frozen instances may keep. With 0, idle instances are stopped.
	SleepMemory int64
	// Ungranted is set on a cluster that has not given Tenon the rights to write tenants, keys and secrets.
	Ungranted bool
	// AskRouters returns the routers' answers by holder ID, and an error if any
	// gave none. It is nil in a node that has the router. Whoever sets it must
	// call Executor.RoutersConnected.
	AskRouters func(ctx context.Context, q Question) (map[string]Answer, error)
}

// Access is how Tenon, and tenants' keys, get their rights on a cluster.
type Access interface {
	tenant.Access
	Holds(namespace string) map[string]int
	// Changed is called when a tenant has gained or lost a key.
	Changed(namespace string)
}

func (n *Node) addController(o ControllerOptions) error {
	c, log := n.opts.Client, n.opts.Log
	n.routing.Writer = c
	if keeper, ok := o.Backend.(backend.VolumeKeeper); ok {
		n.Volumes = keeper.Volumes()
	}
	if o.Access != nil {
		n.tenancy.Access = o.Access
		n.holders = append(n.holders, o.Access.Holds)
	}
	n.hub.Malformed = func(ctx context.Context, obj *unstructured.Unstructured, cause error) error {
		return condition.Malformed(ctx, c, obj, cause)
	}

	store, err := archive.New(o.Archive, log)
	if err != nil {
		return err
	}
	run := func(ctx context.Context, t *tenant.Tenant, r build.Run) error {
		defer bill.ChargeBuild(n.meter, n.hub, t, r.Package, time.Now())
		return o.Builder.Build(ctx, t, backend.Build(r))
	}
	builder := build.New(build.Options{Config: o.Build, Client: c, Hub: n.hub, Archives: store, Run: run, Log: log})
	n.subscribe("builder", builder)
	n.projects = project.NewStore(store)
	n.subscribe("projects", n.projects)
	n.subscribe("releases", &release.Keeper{Client: c, Hub: n.hub, Awaited: n.awaitedVersions, Log: log})
	code := archives{n, store, builder}
	store.Tenants = code
	n.Archives = store
	n.collector = store.Collector(c, builder.Serves)
	n.runners = append(n.runners, n.collector.Run)
	n.Admin.Handle(archive.FissionPath, store.Handler(n.opts.Key))
	maps.Copy(n.api, store.Routes())
	maps.Copy(n.api, builder.Routes())

	n.api["GET /api/walls"] = http.HandlerFunc(n.serveWalls)
	n.api["GET /api/sleep"] = http.HandlerFunc(n.serveSleep)
	n.api["GET /api/backup"] = admin.OperatorOnly(backupHandler(o.Storage))
	n.api["GET /api/backups"] = backupStatusHandler(o.Storage)
	n.addLogs()
	n.addAudit()
	n.addErasure(o)
	n.addBill()
	n.Executor = executor.New(executor.Options{
		Client: c, Hub: n.hub, Backend: o.Backend, Sharer: o.Sharer, Archives: code,
		Instances: o.Instances, SleepMemory: o.SleepMemory, Logs: n.logs, Meter: n.meter,
		CA: n.Outbound.CA, Image: n.runtimeImages(),
		Starts: o.starts(), WarmBudget: o.WarmBudget, DrainTimeout: n.opts.DrainTimeout,
		AwaitRouters: o.AskRouters != nil, MCP: n.opts.MCPListen != "", Log: log,
	})
	n.subscribe("executor", n.Executor)
	n.Metrics.MustRegister(n.Executor.Collector(), store.Metrics())

	triggers := n.addTriggers(o)
	n.addStoreRoutes()
	n.addSweeper(o, triggers)
	identify := n.addConsole(triggers)
	if err := n.addWebhooks(); err != nil {
		return err
	}
	n.Admin.HandleAPI(admin.Options{
		Identify: identify, Ledger: ledger{n}, Functions: n.functions, Key: n.opts.Key, Client: c, Routes: n.api, Log: log,
		Audit: n.Audit, Repeats: &idempotency.Keeper{Store: n.Store, Client: c},
		Tenancy:  n.tenancyAPI(o),
		Files:    n.projects,
		Volumes:  admin.Volumes{Keeper: n.Volumes, WithAppStopped: n.Executor.WithAppStopped},
		Importer: n.newImporter(o),
		Releases: n.addReleases(builder), URLs: n.urls(), RunCommand: n.Executor.RunCommand,
		Sandboxes: sandbox.New(n.Executor, n.meter), Outbound: n.outboundHosts,
	})
	return nil
}
