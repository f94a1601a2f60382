// Package router takes calls to functions: it admits one, finds it a slot in an
// instance, and proxies it.
//
// The warm path asks nobody. Instances come from the executor's grants, and the
// router counts their slots itself; see package lease.
package router

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/router/edge/login"
	"github.com/tenon-faas/tenon/internal/router/proxy"
	"github.com/tenon-faas/tenon/internal/router/routing"
	"github.com/tenon-faas/tenon/internal/router/static"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/tenant/keys"
	"github.com/tenon-faas/tenon/internal/tenant/view"
	"github.com/tenon-faas/tenon/internal/usage"
)

// Options configure a Router.
type Options struct {
	Hub      *view.Hub
	Routes   *routing.Directory
	Keys     *keys.Directory
	Executor lease.Executor
	Sites    *static.Cache
	Holder   lease.Holder // this router
	Key      sign.Key     // the install's

	// DialBackend connects to an instance whose address begins with lease.ViaBackend. It is nil if none does.
	DialBackend func(ctx context.Context, addr string) (net.Conn, error)

	Meter *usage.Meter
	// Failed is told of each call that fails. It must not block.
	Failed func(*tenant.Tenant, usage.Failure)

	Queue Queue
	State StateAPI
	// Workflows answers a request about the runs of workflows.
	Workflows func(w http.ResponseWriter, r *http.Request, t *tenant.Tenant, caller invoke.Caller, leaving bool)
	// Publish answers a request to add an event to a built-in topic.
	Publish func(w http.ResponseWriter, r *http.Request, t *tenant.Tenant, topic string, depth int)
	// AskDepths returns the other routers' answers to Depth. It is nil if there are none.
	AskDepths func(ctx context.Context, caller invoke.Caller) []Depth

	// What tenants share: calls through each listener, connections kept to instances, and bytes of bodies that are read whole.
	PublicCalls, InternalCalls, SiblingCalls, ToolCalls, IdleConns, Bodies *share.Pool

	QueueLimit   int           // of one tenant's waiting calls
	QueueTimeout time.Duration // beyond a start in progress
	DrainTimeout time.Duration // for the calls of a tenant that leaves

	// EncodedPath has routes matched against the path as it was sent.
	EncodedPath        bool
	PublicFunctionURLs bool
	ErrorDetails       bool         // tell outside callers what a function threw, or why it did not start
	TrustedProxies     []net.IPNet  // that may say which host a call came to
	Login              *login.Guard // nil for no authentication
	Tracer             trace.Tracer // nil for no traces
	Log                *slog.Logger
}

// A Router is a tenant.Subscriber that holds leases, connections and calls.
type Router struct {
	opts                Options
	ownKey, internalKey sign.Key
	tenants             tenant.Holder[tenantState]
	misses              misses
	calls               sync.Pool // of *call
	tools               proxy.Tools
	ready               atomic.Bool
	unlinked, closing   atomic.Bool
	successor           atomic.Pointer[Successor] // nil unless another process has taken over
}

// New returns a router with no tenants.
func New(opts Options) *Router {
	return &Router{opts: opts, ownKey: opts.Key.Derive(invoke.Purpose), internalKey: opts.Key.Derive(sign.RouterInternal)}
}

// SetReady sets the answer of /readyz.
func (rt *Router) SetReady(ready bool) { rt.ready.Store(ready) }

// Join returns once t's functions can be called.
func (rt *Router) Join(ctx context.Context, t *tenant.Tenant) error {
	objects, err := catalog.Open(ctx, rt.opts.Hub, t)
	if err != nil {
		return err
	}
	if t.Info().MaxMonthlyCalls > 0 {
		ctx, cancel := context.WithTimeout(ctx, time.Second) // a store that is down keeps nobody from being served
		defer cancel()
		rt.opts.Meter.ReadMonth(ctx, t)
	}
	return rt.tenants.Add(t, newTenantState(rt, t, objects))
}

// Leave refuses t's new calls, waits for the others up to the drain timeout, cuts
// what is left, and gives t's instances back. Those still need their TENON_URL while they
// end, so the gateway knows t until t has ended.
func (rt *Router) Leave(ctx context.Context, t *tenant.Tenant) error {
	s := rt.tenants.Get(t.Name)
	if s == nil || s.calls.Load() < 0 {
		return nil
	}
	if err := s.drain(ctx); err != nil {
		return err
	}
	s.ticks.Close()
	for _, f := range s.functions.All() {
		f.drop()
	}
	return nil
}

// Served returns a tenant that is not leaving, and its functions, or nil.
func (rt *Router) Served(namespace string) (*tenant.Tenant, *catalog.Catalog) {
	if s := rt.tenants.Get(namespace); s != nil && !s.leaving.Load() {
		return s.tenant, s.objects
	}
	return nil, nil
}

// Hold takes the place of one call from a tenant's share, for something else that
// needs a descriptor. It returns what gives the place back, or nil if there is none.
func (rt *Router) Hold(namespace string) (release func()) {
	return rt.hold(namespace, func(s *tenantState) *share.Share { return &s.publicCalls })
}

// HoldTool is Hold for a request to the MCP endpoint.
func (rt *Router) HoldTool(namespace string) (release func()) {
	return rt.hold(namespace, func(s *tenantState) *share.Share { return &s.toolCalls })
}

func (rt *Router) hold(namespace string, shareOf func(*tenantState) *share.Share) (release func()) {
	s := rt.tenants.Get(namespace)
	if s == nil || !shareOf(s).Take(1) {
		return nil
	}
	return func() { shareOf(s).Add(-1) }
}

// Holds counts the namespace's calls and what they need.
func (rt *Router) Holds(namespace string) map[string]int {
	holds := map[string]int{"leases": 0, "connections": 0, "calls": 0, "queuedCalls": 0, "timers": 0, "metricSeries": 0}
	maps.Copy(holds, siteHolds(static.Held{}))
	s := rt.tenants.Get(namespace)
	if s == nil {
		return holds
	}
	holds["calls"] = int(max(s.calls.Load(), 0))
	maps.Copy(holds, siteHolds(s.sites.Held()))
	holds["timers"] = s.ticks.Timers()
	holds["metricSeries"] = len(s.stats().Series)
	for _, f := range s.functions.All() {
		f.mu.Lock()
		holds["leases"] += len(f.instances)
		holds["queuedCalls"] += f.waiters.Len()
		for _, in := range slices.Concat(f.instances, f.peers) {
			holds["connections"] += in.upstream.Conns()
		}
		f.mu.Unlock()
	}
	return holds
}

// Grant implements lease.Router.
func (rt *Router) Grant(g lease.Grant) {
	if s := rt.tenants.Get(g.Namespace); s != nil {
		for s.calls.Load() >= 0 {
			if s.function(g.Name()).apply(g) {
				return
			}
		}
	}
	// The executor may be waiting to hear that we hold nothing.
	rt.opts.Executor.Report(rt.opts.Holder, lease.Usage{Key: g.Key, Seen: g.Seq, Leaving: true})
}

// SetLinked says whether the executor can be reached. While it cannot, a call
// with no instance here goes to a router that has one.
func (rt *Router) SetLinked(linked bool) {
	rt.unlinked.Store(!linked)
	rt.eachFunction(func(f *function) {
		f.starting = f.starting && linked
		f.dispatchLocked()
	})
}

// Resync reports every Usage again, as a new leader needs.
func (rt *Router) Resync() { rt.eachFunction((*function).reportLocked) }

// Close hands each lease back as soon as its calls have ended, and returns when
// no lease and no call is left. Call it once the public listener has drained:
// other routers' calls may still arrive, and are passed on to the next holder.
func (rt *Router) Close(ctx context.Context) error {
	rt.closing.Store(true)
	rt.eachFunction(func(f *function) {
		for _, in := range f.instances {
			in.withdrawn = in.withdrawn || !in.Shared
		}
		f.pruneLocked()
		f.dispatchLocked()
		f.reportLocked()
	})
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		idle := true
		rt.eachFunction(func(f *function) { idle = idle && f.active == 0 })
		return idle, nil
	})
}

// eachFunction calls visit for every function of every tenant, with its lock held.
func (rt *Router) eachFunction(visit func(*function)) {
	for _, s := range rt.tenants.All() {
		for _, f := range s.functions.All() {
			f.mu.Lock()
			visit(f)
			f.mu.Unlock()
		}
	}
}
