// Package tenant decides which namespaces are served, and tells the rest of
// Tenon when one joins or leaves. It knows none of its subscribers.
//
// Read it in this order: tenant.go is the contract with subscribers, resolve.go
// says who is a member, manager.go moves a namespace from phase to phase,
// dispatch.go runs the subscribers, and record.go keeps the FissionTenant.
package tenant

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A Subscriber holds something for each tenant. Calls for one namespace never
// overlap; calls for different namespaces, and to different subscribers, do.
//
// When the process stops, tenants' contexts end but Leave is not called, since
// the tenants have not left.
type Subscriber interface {
	// Join returns once t is served. ctx bounds the joining alone: what stays
	// runs under t.Context. After an error, Join may be called again.
	Join(ctx context.Context, t *Tenant) error
	// Leave returns once nothing is held for t. It may be repeated, and may
	// follow a failed Join, or one that an earlier process made. t.Context is
	// still live.
	Leave(ctx context.Context, t *Tenant) error
	// Holds counts, by kind, what is held for the namespace right now. It has
	// the same keys for every namespace.
	Holds(namespace string) map[string]int
}

// A Tenant is one stay of one namespace.
type Tenant struct {
	Name string
	UID  types.UID

	ctx    context.Context
	cancel context.CancelFunc
	info   atomic.Pointer[Info]

	mu        sync.Mutex // orders Go against End, and guards the fields below
	running   int
	observers []func()
	wg        sync.WaitGroup
}

// Info is what can change about a tenant during its stay.
type Info struct {
	// Annotations are the Namespace's. They must not be edited.
	Annotations map[string]string
	// JoinedAt is when the stay began. It outlives a restart, and is zero in a
	// process that has not seen the tenant's record yet.
	JoinedAt time.Time
}

// New begins a stay that lasts until End is called or ctx ends.
func New(ctx context.Context, name string, uid types.UID) *Tenant {
	t := &Tenant{Name: name, UID: uid}
	t.ctx, t.cancel = context.WithCancel(ctx)
	t.info.Store(&Info{})
	return t
}

// Context ends with the stay.
func (t *Tenant) Context() context.Context { return t.ctx }

// Info returns what is true of the tenant now.
func (t *Tenant) Info() Info { return *t.info.Load() }

// OnChange has f called whenever Info changes. f must not block.
func (t *Tenant) OnChange(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observers = append(t.observers, f)
}

// SetInfo replaces Info. It is for the stay's owner, as End is.
func (t *Tenant) SetInfo(info Info) {
	t.info.Store(&info)
	t.mu.Lock()
	observers := t.observers
	t.mu.Unlock()
	for _, f := range observers {
		f()
	}
}

// Go runs f in a goroutine that the end of the stay cancels and waits for.
// Once the stay has ended it does nothing, and returns false.
func (t *Tenant) Go(f func(ctx context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running++
	t.wg.Go(func() {
		f(t.ctx)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.running--
	})
	return true
}

// Goroutines counts those that Go started and that still run.
func (t *Tenant) Goroutines() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.running
}

// End cancels the tenant's context and waits for its goroutines.
func (t *Tenant) End() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.wg.Wait()
}
