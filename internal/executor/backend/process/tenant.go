package process

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/network"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// A tenantState is what the Backend has made for one tenant.
type tenantState struct {
	*tenant.Tenant

	group *cgroup.Tenant
	disk  share.Share
	cache string // a directory that its builds share

	mu        sync.Mutex // guards the fields below, and is never held over I/O
	sandboxes map[*sandbox]bool
	shared    map[string]*tree     // the trees that its commands have now, by their code
	lenders   map[*instance]string // the code of each instance whose files others may link to
	cached    bool                 // cache may exist
	// cacheDirs are the directories below cache that the next builds on the disk will use.
	cacheDirs map[runtimes.Language]*cacheDir
}

func (b *Backend) stateOf(t *tenant.Tenant) (*tenantState, error) {
	return b.tenants.Ensure(t, func() *tenantState {
		s := &tenantState{
			Tenant:    t,
			disk:      share.Share{Pool: &b.disk},
			cache:     filepath.Join(b.dir, "cache-"+newID()),
			shared:    map[string]*tree{},
			lenders:   map[*instance]string{},
			sandboxes: map[*sandbox]bool{},
			cacheDirs: map[runtimes.Language]*cacheDir{},
		}
		s.group = b.newTenantGroup(t)
		t.OnChange(func() {
			for _, n := range s.networks() {
				n.Recheck()
			}
		})
		return s
	})
}

func (t *tenantState) add(s *sandbox) {
	s.tenant.Store(t)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sandboxes[s] = true
}

func (t *tenantState) remove(s *sandbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sandboxes, s)
}

func (t *tenantState) networks() (all []*network.Network) {
	for _, s := range t.list() {
		if n := s.network.Load(); n != nil {
			all = append(all, n)
		}
	}
	return all
}

// makeCacheRoot makes the directory that has all of the tenant's build caches.
func (t *tenantState) makeCacheRoot() error {
	t.mu.Lock()
	t.cached = true
	t.mu.Unlock()
	return os.MkdirAll(t.cache, 0o700)
}

// Clear ends the tenant's instances and builds, and drops its build cache and its unpacked code.
func (b *Backend) Clear(ctx context.Context, t *tenant.Tenant) error {
	var err error
	if s := b.tenants.Get(t.Name); s != nil && s.Tenant == t {
		err = s.clear(ctx)
	}
	return errors.Join(err, b.EraseUnpacked(t.Name, string(t.UID)))
}

// release clears once more, when the tenant has ended. Subscribers leave in
// parallel, so a build may have begun after Clear.
func (b *Backend) release(t *tenantState) {
	if err := t.clear(context.Background()); err != nil {
		b.log.Warn("Cannot remove a tenant's caches", "tenant", t.Name, "error", err)
	}
}

func (t *tenantState) list() []*sandbox {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.sandboxes))
}

func (t *tenantState) clear(ctx context.Context) error {
	all := t.list()
	for _, s := range all {
		s.cancel()
	}
	for _, s := range all {
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
	err := removeAll(t.cache)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cached = t.cached && err != nil
	return err
}

// Holds counts the namespace's processes, their connections to the outside, and its caches.
func (b *Backend) Holds(namespace string) map[string]int {
	holds := map[string]int{"processes": 0, "outboundConnections": 0, "buildCaches": 0, "unpackedCode": b.kept.count(namespace)}
	if t := b.tenants.Get(namespace); t != nil {
		for _, n := range t.networks() {
			holds["outboundConnections"] += n.Connections()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		holds["processes"] = len(t.sandboxes)
		if t.cached {
			holds["buildCaches"] = 1
		}
	}
	return holds
}
