// Package server puts Tenon's parts together. A Node is one process: it has the
// router's half, the controller's half or, standalone, both.
package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/admin/logs"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/code/archive"
	"github.com/tenon-faas/tenon/internal/code/project"
	"github.com/tenon-faas/tenon/internal/erase"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/volume"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/outbound"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/certs"
	"github.com/tenon-faas/tenon/internal/router/routing"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/store/audit"
	"github.com/tenon-faas/tenon/internal/store/webhook"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/keys"
	"github.com/tenon-faas/tenon/internal/tenant/view"
	"github.com/tenon-faas/tenon/internal/trigger/async"
	"github.com/tenon-faas/tenon/internal/trigger/workflow"
	"github.com/tenon-faas/tenon/internal/usage"
)

// Options say what a Node is made of. It needs Controller, Router or both.
type Options struct {
	Config

	Client client.WithWatch
	Key    sign.Key // the install's
	// InternalURL is that of the internal listener of this node's router, or else of any.
	InternalURL string
	Tokens      admin.Identify // those of the platform, beside keys and sessions
	Controller  *ControllerOptions
	Router      *RouterOptions
	Store       *StoreOptions // nil on a cluster
	// NoWalls, if set, says why tenants cannot be kept apart and how to mend that, or returns nil.
	// While they cannot, one tenant is served, and no key works.
	NoWalls func() error
	// HasPredecessor, if set, reports whether a process that this one has replaced may still be running tenants' code.
	HasPredecessor func() bool
	Log            *slog.Logger

	// wrap, if set, comes between the manager and each subscriber.
	wrap func(name string, s tenant.Subscriber) tenant.Subscriber
}

// A Node is the parts of one process. It has no listeners of its own.
type Node struct {
	Executor     *executor.Executor // nil without the controller's half
	Router       *router.Router     // nil without the router's half
	Archives     *archive.Store     // nil without the controller's half
	Eraser       *erase.Eraser      // nil without the controller's half
	Certificates *certs.Chooser     // nil without RouterOptions.ByName
	Store        *store.Store       // nil on a cluster that has no database
	Audit        *audit.Trail       // nil without the controller's half
	Volumes      volume.Keeper      // nil without the controller's half, or if the backend has no volumes
	Async        *async.Queue
	Keys         *keys.Directory
	Outbound     *outbound.Dialer
	// Admin serves the admin listener.
	Admin *admin.Mux
	// Metrics are those on /metrics, apart from Go's own.
	Metrics *prometheus.Registry

	opts      Options
	hub       *view.Hub
	routes    *routing.Directory
	manager   *tenant.Manager
	functions *invoke.Client
	meter     *usage.Meter
	logs      *logs.Store        // nil without the controller's half
	failures  logs.Outbox        // failed calls, which a router on a cluster keeps for the controller's logs
	collector *archive.Collector // nil without the controller's half
	projects  *project.Store     // nil without the controller's half
	erasures  *erase.Queue       // nil unless it leads a cluster
	outbox    *webhook.Outbox    // nil if no webhooks are sent
	// connections are counted by the controller. A router on a cluster keeps connectionEvents for that.
	connections      outbound.Records
	connectionEvents outbound.Outbox
	ready            chan struct{}
	// endRunners returns once the runners have ended. It is set before ready is closed.
	endRunners func()
	// What the halves add to while the node is put together.
	tenancy   tenant.Options
	routing   routing.Options
	api       map[string]http.Handler // as admin.Options.Routes
	workflows *workflow.Engine
	holders   []func(string) map[string]int // count what is held for a tenant outside the subscribers
	runners   []func(context.Context) error // started once the node is ready; they end at Resign
	flushing  []func(context.Context) error // likewise, but they go on after Resign
	flushers  []func(context.Context) error // called once the tenants have ended
}

// New puts a node together. It starts nothing.
func New(opts Options) (*Node, error) {
	n := &Node{
		opts: opts, Admin: &admin.Mux{}, hub: view.NewHub(opts.Client, opts.Scope, opts.Log),
		Metrics: prometheus.NewRegistry(), ready: make(chan struct{}), api: map[string]http.Handler{},
	}
	n.tenancy = tenant.Options{
		Client: opts.Client, Subscribers: map[string]tenant.Subscriber{}, Follower: opts.Controller == nil,
		Strategy: opts.Strategy, Namespaces: opts.Namespaces, Limits: opts.Limits, Egress: opts.egress(), NoWalls: opts.NoWalls,
		Domain: opts.TenantDomain, LeaveTimeout: opts.DrainTimeout + time.Minute, Log: opts.Log,
	}
	n.routing = routing.Options{Hub: n.hub, TenantDomain: opts.TenantDomain, SharedRoutes: opts.SharedRoutes, Log: opts.Log}
	n.holders = append(n.holders, n.hub.Holds)
	n.tenancy.NamespaceChanged = n.namespaceChanged
	n.Keys = keys.New(keys.Options{
		Client: opts.Client, Log: opts.Log, Changed: n.keysChanged, IsHome: n.isHome,
		Serves: func(namespace string, uid types.UID) bool {
			return n.noWalls() == nil && n.manager.Serves(namespace, uid)
		},
	})
	n.functions = invoke.NewClient(opts.InternalURL, opts.Key)
	if err := n.addStore(); err != nil {
		return nil, err
	}
	n.addMeter()
	n.addOutbox()
	n.addAsync()
	n.addOutbound()
	if opts.Controller != nil {
		if err := n.addController(*opts.Controller); err != nil {
			return nil, err
		}
	}
	n.routes = routing.New(n.routing)
	n.subscribe("routes", n.routes)
	if opts.Router != nil {
		if err := n.addRouter(*opts.Router); err != nil {
			return nil, err
		}
	}
	n.manager = tenant.NewManager(n.tenancy)
	n.addMetrics()
	n.Admin.Handle("GET /readyz", http.HandlerFunc(n.serveReady))
	return n, nil
}

func (n *Node) serveReady(w http.ResponseWriter, _ *http.Request) {
	select {
	case <-n.ready:
	default:
		http.Error(w, "the tenants have not been loaded yet", http.StatusServiceUnavailable)
	}
}

func (n *Node) subscribe(name string, s tenant.Subscriber) {
	if n.opts.wrap != nil {
		s = n.opts.wrap(name, s)
	}
	n.tenancy.Subscribers[name] = s
}

func (n *Node) namespaceChanged(name string, ns *corev1.Namespace) {
	var hosts []string
	if ns != nil {
		hosts, _ = tenant.ParseHosts(ns.Annotations[v1.AnnotationHosts]) // a bad annotation is reported in the tenant's record
	}
	n.routes.Give(name, hosts)
	if n.erasures != nil {
		n.erasures.Observe(name, ns)
	}
}

// Ready is closed once the tenants that were there at the start are served.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Run serves tenants until ctx ends. Calls in flight end with it, so drain the
// listeners first.
func (n *Node) Run(ctx context.Context) error {
	if n.Store != nil { // it ends last, since tenants record their attempts as they end
		writer := work.NewGroup(context.WithoutCancel(ctx))
		defer writer.End()
		writer.Go(n.Store.Run)
		defer n.finalFlush(ctx)
	}
	defer n.functions.Close()
	defer n.hub.Close()
	defer n.Keys.Close()
	if n.erasures != nil {
		defer n.erasures.Close()
	}
	n.Keys.Start(ctx) // before any tenant joins, or its keys would lose their rights for a moment
	if n.Executor != nil {
		defer n.Executor.Close()
	}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return n.manager.Run(ctx) })
	select {
	case <-n.manager.Ready():
		n.routes.Settle()
		if n.Router != nil {
			n.Router.SetReady(true)
		}
		n.startRunners(ctx, g)
		close(n.ready)
		for _, run := range n.flushing {
			g.Go(func() error { return run(ctx) })
		}
	case <-ctx.Done():
	}
	return g.Wait()
}
