// Package sandbox runs code that no function has: once, or in a sandbox that keeps its files and processes between commands.
//
// The executor gives each its instance. This file keeps a tenant's sandboxes, box.go is one's life and sleep,
// run.go runs a command, and check.go refuses what cannot be run. Nothing here is stored, so a restart ends them all.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/usage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	defaultLifetime = time.Hour
	// startTime bounds the start of an instance, which may have to pull its image.
	startTime = 2 * time.Minute
	// mostEnded is for how many of a tenant's sandboxes the cause of their end is remembered.
	mostEnded = 1000
	// An ID is a mark of this process, one of the tenant's stay in it, and a part that cannot be guessed.
	markLength = 4
)

var (
	errDeleted = errors.New("it was deleted")
	errPaused  = errors.New("its tenant was paused")
	errRevoked = errors.New("its key was revoked, or has expired")
)

// A Manager has all tenants' sandboxes.
type Manager struct {
	executor *executor.Executor
	meter    *usage.Meter
	mark     string
	tenants  tenant.Holder[tenantState]
}

// New returns a Manager that has none.
func New(e *executor.Executor, meter *usage.Meter) *Manager {
	return &Manager{executor: e, meter: meter, mark: randomText(markLength)}
}

func randomText(length int) string { return strings.ToLower(rand.Text()[:length]) }

type tenantState struct {
	mark  string
	ended *lru.Cache // of ending, by ID

	mu    sync.Mutex      // guards boxes
	boxes map[string]*box // by ID
}

// An ending is what is left of a sandbox.
type ending struct {
	owner wire.Identity
	cause error
}

// A Caller is who asks, and of which tenant.
type Caller struct {
	Tenant *tenant.Tenant
	wire.Identity
}

// reaches reports whether the caller may use what owner has made. An exec key reaches only its own.
func (c Caller) reaches(owner wire.Identity) bool {
	return c.Role != v1.RoleExec || owner.Role == v1.RoleExec && owner.Key == c.Key && owner.Valid()
}

func (m *Manager) stateOf(t *tenant.Tenant) (*tenantState, error) {
	s, err := m.tenants.Ensure(t, func() *tenantState {
		s := &tenantState{mark: m.mark + randomText(markLength), ended: lru.New(mostEnded), boxes: map[string]*box{}}
		t.OnChange(func() {
			if t.Paused() {
				t.Go(func(context.Context) { s.endSandboxes(errPaused) })
			}
		})
		return s
	})
	if err != nil {
		return nil, wire.Problemf(http.StatusConflict, "tenant %q is disabled, or the server is stopping", t.Name).WithCode("tenant_not_active")
	}
	return s, nil
}

func (s *tenantState) sandboxes() []*box {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.boxes))
}

func (s *tenantState) endSandboxes(cause error) {
	for _, b := range s.sandboxes() {
		b.Close(cause)
	}
}

// open starts the instance of an exec or a sandbox.
func (m *Manager) open(ctx context.Context, c Caller, around wire.Surroundings, order executor.SandboxOrder) (*box, error) {
	var err error
	if order.Egress, err = checkSurroundings(c, around); err != nil {
		return nil, err
	}
	b := &box{owner: c.Identity, tenant: c.Tenant, meter: m.meter, idle: make(chan struct{}, 1)}
	order.Function, order.TenonURL, order.Notices = around.Function, around.TenonURL, &b.notices
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	b.Sandbox, err = m.executor.OpenSandbox(ctx, c.Tenant, order)
	return b, err
}

// Exec runs code once, in an instance of its own.
func (m *Manager) Exec(ctx context.Context, c Caller, e wire.OneOffExecution, out Output) (wire.ExecutionResult, error) {
	command, err := commandOf(e.Execution)
	if err != nil {
		return wire.ExecutionResult{}, err
	}
	if err := checkQuota(m.meter, c.Tenant); err != nil {
		return wire.ExecutionResult{}, err
	}
	order := executor.SandboxOrder{Language: languageOf(e.Language), Warm: e.Code != "", Lifetime: timeoutOf(e.Execution), Once: true}
	b, err := m.open(ctx, c, e.Surroundings, order)
	if err != nil {
		return wire.ExecutionResult{}, err
	}
	defer b.Close(errDeleted)
	result, err := b.run(ctx, command, order.Lifetime, out)
	if wire.StatusOf(err) == http.StatusGone {
		err = wire.Problemf(http.StatusGone, "the exec was cut off, since %v", context.Cause(b.Context())).WithCode(wire.CodeSandboxEnded)
	}
	return result, err
}

func languageOf(name string) runtimes.Language {
	return cmp.Or(runtimes.Language(name), runtimes.Python)
}

// Create returns a new sandbox.
func (m *Manager) Create(ctx context.Context, c Caller, r wire.SandboxRequest) (wire.Sandbox, error) {
	variables, err := variablesOf(r.Env)
	if err != nil {
		return wire.Sandbox{}, err
	}
	s, err := m.stateOf(c.Tenant)
	if err != nil {
		return wire.Sandbox{}, err
	}
	if err := checkQuota(m.meter, c.Tenant); err != nil {
		return wire.Sandbox{}, err
	}
	lifetime := cmp.Or(time.Duration(r.TimeoutSeconds)*time.Second, defaultLifetime)
	b, err := m.open(ctx, c, r.Surroundings, executor.SandboxOrder{Language: languageOf(r.Language), Lifetime: lifetime})
	if err != nil {
		return wire.Sandbox{}, err
	}
	now := time.Now().UTC()
	b.variables = variables
	b.described = wire.Sandbox{
		Surroundings: r.Surroundings, ID: s.mark + randomText(16), Language: string(languageOf(r.Language)), Key: c.Key,
		CreatedAt: now, ExpiresAt: now.Add(lifetime),
	}
	s.mu.Lock()
	s.boxes[b.described.ID] = b
	s.mu.Unlock()
	kept := c.Tenant.Go(func(context.Context) {
		b.live(lifetime)
		s.forget(b)
	})
	if !kept {
		b.Close(executor.ErrTenantLeft)
	} else if c.Tenant.Paused() { // since the request began
		b.Close(errPaused)
	}
	return b.describe(), nil
}

func (s *tenantState) forget(b *box) {
	s.ended.Add(b.described.ID, ending{b.owner, context.Cause(b.Context())})
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.boxes, b.described.ID)
}

// find returns a sandbox that the caller reaches, or says how it has ended.
func (m *Manager) find(c Caller, id string) (*box, error) {
	s, err := m.stateOf(c.Tenant)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	b := s.boxes[id]
	s.mu.Unlock()
	remembered, _ := s.ended.Get(id)
	switch end, hasEnded := remembered.(ending); {
	case b != nil && c.reaches(b.owner):
		return b, b.ended()
	case hasEnded && c.reaches(end.owner):
		return nil, errEnded(end.cause)
	case len(id) != len(s.mark)+16 || strings.HasPrefix(id, s.mark):
		return nil, wire.Problemf(http.StatusNotFound, "there is no sandbox %q", id)
	case strings.HasPrefix(id, m.mark):
		return nil, errEnded(errors.New("its tenant was disabled or deleted"))
	default:
		return nil, errEnded(errors.New("the server has restarted"))
	}
}

func errEnded(cause error) error {
	return wire.Problemf(http.StatusGone, "the sandbox has ended, with its files, since %v; create another", cause).WithCode(wire.CodeSandboxEnded)
}

// Get describes a sandbox.
func (m *Manager) Get(c Caller, id string) (wire.Sandbox, error) {
	b, err := m.find(c, id)
	if err != nil {
		return wire.Sandbox{}, err
	}
	return b.describe(), nil
}

// List describes those that the caller reaches, in no order.
func (m *Manager) List(c Caller) (all []wire.Sandbox) {
	if s := m.tenants.Get(c.Tenant.Name); s != nil {
		for _, b := range s.sandboxes() {
			if c.reaches(b.owner) && b.ended() == nil {
				all = append(all, b.describe())
			}
		}
	}
	return all
}

// Delete ends a sandbox. One that has ended already is no error.
func (m *Manager) Delete(c Caller, id string) error {
	b, err := m.find(c, id)
	if wire.StatusOf(err) == http.StatusGone {
		return nil
	} else if err != nil {
		return err
	}
	b.Close(errDeleted)
	return nil
}

// ExecIn runs code in a sandbox.
func (m *Manager) ExecIn(ctx context.Context, c Caller, id string, e wire.Execution, out Output) (wire.ExecutionResult, error) {
	b, err := m.find(c, id)
	if err != nil {
		return wire.ExecutionResult{}, err
	}
	e.Language = cmp.Or(e.Language, b.described.Language)
	command, err := commandOf(e)
	if err != nil {
		return wire.ExecutionResult{}, err
	}
	if err := checkQuota(m.meter, c.Tenant); err != nil {
		return wire.ExecutionResult{}, err
	}
	return b.run(ctx, command, timeoutOf(e), out)
}

// WithFiles lends the way to a sandbox's files.
func (m *Manager) WithFiles(ctx context.Context, c Caller, id string, use func(context.Context, Files) error) error {
	b, err := m.find(c, id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	return b.use(ctx, func(ctx context.Context) error { return b.explain(use(ctx, b.Workbench())) })
}

func lifetimeOver(lifetime time.Duration) error {
	return fmt.Errorf("its time limit of %v is over", lifetime)
}
