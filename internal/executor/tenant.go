package executor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/tenant/view"
)

// A tenantState is all that the executor holds for one tenant.
type tenantState struct {
	*Executor

	tenant  *tenant.Tenant
	objects objects

	plans   *work.Queue[string]  // by function
	deploys *work.Queue[string]  // by function
	refills *work.Queue[string]  // by environment
	reports *work.Queue[subject] // status writes
	tasks   *work.Group          // starts, stops and watches of Secrets; ends with the drain

	commands *work.Group  // one-off commands and sandboxes; ends once the drain has no exec to wait for
	execs    atomic.Int64 // that are running, which a drain waits for as for calls

	mu          sync.Mutex // guards all below, and all that they point to
	state       plan.Tenant
	pools       map[string]*pool              // by environment
	wants       map[string]want               // by environment, of those that use a shared pool
	instances   map[string]*instance          // by ID, from their start until they have been stopped
	graces      map[string]context.CancelFunc // by ID, of the instances that have had SIGTERM
	batches     map[string]batch              // by function
	data        map[dataKey]*dataWatch
	histories   map[string]*history // by function, with its versions
	noVariables map[string]string   // by environment: the version whose runtime takes none at a load
	sandboxes   int                 // the places of state.Commands that execs and sandboxes have
	lastExec    time.Time
	leaving     bool

	share   share.Share    // of Options.Instances
	counted map[string]int // what each function has added to share
	warm    warmShare
	sleep   share.Share // of the sleepers' memory, whose lock guards it
}

// A subject is a function or an environment.
type subject struct {
	environment bool
	name        string
}

type objects struct {
	environments *view.Objects[v1.Environment]
	packages     *view.Objects[v1.Package]
	catalog      *catalog.Catalog
}

// newTenantState adopts what t has running, and adds the result to e's tenants.
func newTenantState(ctx context.Context, e *Executor, t *tenant.Tenant, leaving bool) (*tenantState, error) {
	s := &tenantState{
		Executor: e, tenant: t, leaving: leaving,
		state:       plan.Tenant{Namespace: t.Name, Functions: map[string]*plan.Function{}},
		pools:       map[string]*pool{},
		wants:       map[string]want{},
		instances:   map[string]*instance{},
		graces:      map[string]context.CancelFunc{},
		batches:     map[string]batch{},
		data:        map[dataKey]*dataWatch{},
		histories:   map[string]*history{},
		noVariables: map[string]string{},
		counted:     map[string]int{},
	}
	s.share.Pool = e.opts.Instances
	s.sleep.Pool = &e.asleep.memory
	var err error
	if s.objects.environments, err = view.Open[v1.Environment](ctx, e.opts.Hub, t); err != nil {
		return nil, err
	}
	if s.objects.packages, err = view.Open[v1.Package](ctx, e.opts.Hub, t); err != nil {
		return nil, err
	}
	if s.objects.catalog, err = catalog.Open(ctx, e.opts.Hub, t); err != nil {
		return nil, err
	}
	found, err := e.opts.Backend.Adopt(ctx, t)
	if err != nil {
		return nil, err
	}

	s.plans = work.NewQueue(t, 1, e.opts.Log, s.plan)
	s.deploys = work.NewQueue(t, 2, e.opts.Log, s.deploy)
	s.refills = work.NewQueue(t, 1, e.opts.Log, s.refill)
	s.reports = work.NewQueue(t, 1, e.opts.Log, s.writeStatus)
	s.tasks = t.Child()
	s.commands = s.tasks.Child()
	s.adopt(found)
	if e.capabilities.Deployments {
		if err := e.deployer.Follow(ctx, t, s.workloadChanged); err != nil {
			s.endWork()
			return nil, err
		}
	}
	return s, e.tenants.Add(t, s)
}

func (s *tenantState) log() *slog.Logger { return s.opts.Log.With("tenant", s.tenant.Name) }

// adopt takes over the instances that an earlier leader left.
func (s *tenantState) adopt(found []backend.Adopted) {
	var all []*instance
	s.mu.Lock()
	for _, a := range found {
		inst := &instance{Instance: a.Instance}
		s.instances[a.ID()] = inst
		all = append(all, inst)
		known := plan.Instance{ID: a.ID(), Addr: a.Addr(), Proof: a.Proof(), Version: a.Version, Program: backend.IsProgram(a.Instance)}
		if a.Function == "" {
			inst.owner = subject{environment: true, name: a.Environment}
			p := s.poolLocked(a.Environment)
			p.Warm = append(p.Warm, known)
			continue
		}
		inst.owner = subject{name: s.ownerOfInstances(a.Function)}
		s.state.Function(inst.owner.name).Adopt(known, time.Now())
		if fn := s.runnable(a.Function); fn != nil {
			env := s.objects.environments.Get(fn.Spec.Environment.Name)
			a.Resume(s.load(plan.Target{Function: fn, Environment: env, Release: lease.KeyOf("", a.Function).Version}))
		}
	}
	s.mu.Unlock()
	for _, inst := range all {
		s.watchExit(inst)
	}
	s.planAll()
}

// follow turns every change of the tenant's objects into work.
func (s *tenantState) follow() {
	usersOf := func(uses func(*v1.Function) bool) {
		for _, fn := range s.objects.catalog.Functions.List() {
			if uses(fn) {
				s.functionChanged(fn.Name)
			}
		}
		s.planVersions()
	}
	// Watch begins by naming every object that exists. For environments and packages
	// that is skipped, since watching the functions then plans each of them once.
	var following atomic.Bool
	s.objects.environments.Watch(func(name string) {
		s.refills.Add(name)
		if following.Load() {
			usersOf(func(fn *v1.Function) bool { return fn.Spec.Environment.Name == name })
		}
	})
	s.objects.packages.Watch(func(name string) {
		if following.Load() {
			usersOf(func(fn *v1.Function) bool {
				return fn.Spec.Package.PackageRef.Name == name || s.packageName(fn, "") == name
			})
		}
	})
	s.tenant.OnChange(s.planAll)
	s.tenant.OnResume(s.resume)
	following.Store(true)
	s.objects.catalog.Watch(s.functionChanged)
}

// resume brings back what runs uncalled. The pause has left no state of that for planAll to find.
func (s *tenantState) resume() {
	for _, env := range s.objects.environments.List() {
		s.refills.Add(env.Name)
	}
	for _, fn := range s.objects.catalog.Functions.List() {
		s.functionChanged(fn.Name)
	}
	for _, v := range s.objects.catalog.Versions.List() {
		s.plans.Add(lease.Key{Function: v.Spec.FunctionName, Version: v.Name}.Name())
	}
}

func (s *tenantState) functionChanged(name string) {
	s.plans.Add(name)
	s.reports.Add(subject{name: name})
	s.reportNamesakes(name)
}

func (s *tenantState) planAll() {
	s.editFunctions(func(*plan.Function) {})
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.pools {
		s.refills.Add(name)
	}
	for name := range s.wants {
		s.refills.Add(name)
	}
}

// editFunctions records an event for every function, and asks for their plans.
func (s *tenantState) editFunctions(edit func(*plan.Function)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, f := range s.state.Functions {
		edit(f)
		s.plans.Add(name)
	}
}

// drain returns once the tenant's calls have ended, and then its instances, or its time is up.
func (s *tenantState) drain(ctx context.Context) {
	s.mu.Lock()
	s.leaving = true
	s.mu.Unlock()
	s.reports.Close()
	s.planAll()
	// The routers cut their calls at the drain timeout, and should be first.
	const routersFirst = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, s.opts.DrainTimeout+routersFirst)
	defer cancel()
	execsEnded := func(context.Context) (bool, error) { return s.execs.Load() == 0, nil }
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, s.opts.DrainTimeout, true, execsEnded) // End cuts off what is left
	s.commands.End()
	drained := func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.state.Functions) == 0 || s.tasks.Context().Err() != nil, nil
	}
	_ = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, drained) // close stops what is left
}

// close ends the tenant's work, and stops the instances that outlasted the drain.
func (s *tenantState) close(ctx context.Context) error {
	s.endWork()
	var grants []lease.Grant
	s.mu.Lock()
	for _, f := range s.state.Functions {
		grants = append(grants, lease.Grant{Key: f.Grant.Key, Seq: s.seq.Add(1)})
	}
	for _, p := range s.pools {
		s.budget.claim(p, 0, 0, false)
	}
	for name := range s.wants {
		s.wantLocked(name, want{})
	}
	s.share.Add(-s.share.Held())
	s.occupants.set(s, false)
	left := slices.Collect(maps.Values(s.instances))
	clear(s.state.Functions)
	clear(s.pools)
	clear(s.instances)
	clear(s.data)
	s.mu.Unlock()
	for _, r := range s.routers.Load().links {
		for _, g := range grants {
			r.Grant(g)
		}
	}

	var stops errgroup.Group
	for _, inst := range left {
		s.asleep.remove(inst)
		stops.Go(func() error { return inst.Stop(ctx) })
	}
	return stops.Wait()
}

func (s *tenantState) endWork() {
	s.plans.Close()
	s.deploys.Close()
	s.refills.Close()
	s.reports.Close()
	s.tasks.End()
}
