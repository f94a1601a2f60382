// Package executor keeps the instances that package plan decides on.
//
// Every event is recorded and then merely asks for a new plan. tenant.go collects
// the events, act.go plans and carries out the actions, and start.go, coldstart.go,
// instance.go and deploy.go do the slow work, never under a lock. pool.go refills a pool
// of empty instances, for an Environment (pool_tenant.go) or for all tenants (pool_shared.go).
// A function's name here is the catalog's, so it may be that of a version; version.go has
// what differs for those, and volumes.go what differs for a function with a volume.
// sleep.go freezes and thaws idle instances, and sleepers.go shares the memory that those may keep.
// command.go runs one-off commands, and sandbox.go opens the instances of execs and sandboxes.
// reclaim.go makes room on a server that is full.
package executor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/view"
	"github.com/tenon-faas/tenon/internal/usage"
)

// Archives opens the code that a namespace's packages name.
type Archives interface {
	Open(ctx context.Context, namespace string, a v1.Archive) (io.ReadCloser, error)
}

// Options configure an Executor.
type Options struct {
	Client   client.WithWatch
	Hub      *view.Hub
	Backend  backend.Backend
	Sharer   backend.Sharer // nil to keep a pool for each Environment
	Archives Archives
	Logs     Logs
	Meter    *usage.Meter
	// CA returns the certificate, in PEM, that the instances of a tenant with credentials must trust.
	CA func(*tenant.Tenant) ([]byte, error)
	// Image returns that of a built-in language's runtime.
	Image func(ctx context.Context, language string) (string, error)

	Starts       int         // instances starting at once for calls, over all tenants; half as many more may be for pools
	Instances    *share.Pool // those that hold code, over all tenants; nil for no limit
	WarmBudget   int         // empty instances kept, over all tenants; 0 for no limit
	SleepMemory  int64       // bytes that frozen instances may keep, over all tenants; 0 for no sleep
	DrainTimeout time.Duration
	// AwaitRouters is for a new leader, whose routers may have calls in adopted
	// instances before they connect. No instance is let go until RoutersConnected.
	AwaitRouters bool
	// MCP says that routers offer tools.
	MCP bool
	Log *slog.Logger
}

// An Executor is a tenant.Subscriber that holds instances.
type Executor struct {
	opts         Options
	capabilities backend.Capabilities // of opts.Backend
	deployer     backend.Deployer     // opts.Backend, if it has Deployments

	roots func() []byte // that this machine trusts

	tenants   tenant.Holder[tenantState]
	occupants occupants
	starts    *work.Fair
	warmUps   *work.Fair // apart from starts, so that filling a pool delays no call
	budget    budget
	shared    sharedPools
	asleep    sleepers
	seq       atomic.Uint64 // of the last Grant

	givingUpVolumes atomic.Bool // see GiveUpVolumes

	group      *work.Group
	dismissals *work.Queue[dismissal]

	mu      sync.Mutex // orders writers of routers
	routers atomic.Pointer[routers]
	awaited atomic.Bool // there may be routers that have not connected
}

// New returns an executor with no tenants and no routers.
func New(opts Options) *Executor {
	e := &Executor{
		opts:         opts,
		capabilities: opts.Backend.Capabilities(),
		roots:        sync.OnceValue(readRoots),
		starts:       work.NewFair(opts.Starts),
		warmUps:      work.NewFair(opts.Starts / 2),
		occupants:    occupants{all: map[*tenantState]bool{}},
		budget:       budget{limit: cmp.Or(opts.WarmBudget, math.MaxInt32)},
	}
	if e.capabilities.Deployments {
		e.deployer = opts.Backend.(backend.Deployer)
	}
	e.asleep.memory.Total = opts.SleepMemory
	e.asleep.most = mostSleepers
	if opts.Instances != nil && opts.Instances.Total > 0 {
		e.asleep.most = min(int(opts.Instances.Total/2), mostSleepers)
	}
	e.seq.Store(rand.Uint64() >> 12) // unlike an earlier leader's, and exact in JSON
	e.routers.Store(&routers{plan.Routers{}, map[string]lease.Router{}})
	e.awaited.Store(opts.AwaitRouters)
	e.group = work.NewGroup(context.Background())
	e.dismissals = work.NewQueue(e.group, 1, opts.Log, e.dismiss)
	e.shared.Executor = e
	e.shared.pools = map[string]*sharedPool{}
	e.shared.refills = work.NewQueue(e.group, 1, opts.Log, e.shared.refill)
	return e
}

// Close waits for what the executor does for no tenant. Call it after the manager has stopped.
func (e *Executor) Close() { e.group.End() }

// Join adopts what t has running, and begins to follow its objects.
func (e *Executor) Join(ctx context.Context, t *tenant.Tenant) error {
	s, err := newTenantState(ctx, e, t, false)
	if err != nil {
		return err
	}
	s.follow()
	return nil
}

// Leave lets t's calls and the work after them finish, up to the drain timeout,
// and then removes what is left.
func (e *Executor) Leave(ctx context.Context, t *tenant.Tenant) error {
	s := e.tenants.Get(t.Name)
	if s == nil && e.opts.AwaitRouters {
		s = e.resumeDrain(ctx, t)
	}
	if s == nil {
		return e.opts.Backend.Clear(ctx, t)
	}
	s.drain(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Clear runs even if an instance could not be stopped, since it removes whatever is left.
	errClose := s.close(ctx)
	errClear := e.opts.Backend.Clear(ctx, t)
	if err := errors.Join(errClose, errClear); err != nil {
		return err
	}
	e.tenants.Drop(t)
	return nil
}

// resumeDrain takes over a drain that an earlier leader may have begun. It returns nil
// if what runs cannot be told, as in a namespace that has been deleted.
func (e *Executor) resumeDrain(ctx context.Context, t *tenant.Tenant) *tenantState {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	s, err := newTenantState(ctx, e, t, true)
	if err != nil {
		e.opts.Log.Debug("clearing a tenant without a drain", "tenant", t.Name, "error", err)
		return nil
	}
	// What the routers said before now is lost.
	s.editFunctions(func(f *plan.Function) { f.AskRouters(e.routers.Load().holders, e.seq.Add(1)) })
	return s
}
