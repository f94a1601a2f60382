// Package workflow runs code that has steps, sleeps and waits for events.
//
// A run is delivered to its function as an async call is, together with its journal. The code runs from its start each
// time, and a step that has ended gives what the journal has. The runtime reports all else to its TENON_URL, and
// is told which steps have ended, in the order that every replay will see. docs/reference/workflows.md has the protocol.
//
// This file starts runs, and control.go sends events, cancels and retries. deliver.go makes one delivery, protocol.go has
// what a runtime is sent and says, and journal.go decides what follows from that. routes.go and gateway.go are the API,
// show.go has runs as people see them, wait.go waits for their ends, and move.go exports and imports.
package workflow

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/tenant/view"
	"github.com/tenon-faas/tenon/internal/wire"
)

// The bounds of one run.
const (
	maxSteps = 10_000
	// maxValue bounds an input, an output, a step's result and an event's data.
	maxValue = 1 << 20
	// maxSize bounds all of those together, and so the memory of a delivery.
	maxSize = 16 << 20
	// maxKept bounds the events that no wait has taken.
	maxKept    = 1000
	maxName    = 200
	maxMessage = 2000
)

// validID matches what can stand in a path, and can name a call in the log.
var validID = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.:@+=]{0,127}$`)

// Options configure an Engine.
type Options struct {
	Store   *store.Store
	Hub     *view.Hub
	Tenants tenant.Lookup
	// Functions leads to this process's own router.
	Functions *invoke.Client
	// Wake tells of a run that is due after a time.
	Wake func(t store.Tenant, function string, after time.Duration)
}

// An Engine holds nothing for a tenant but the requests that wait for a run's end.
type Engine struct {
	opts    Options
	waiters waiters
	gateway *http.ServeMux
}

// New returns an Engine.
func New(opts Options) *Engine {
	e := &Engine{opts: opts}
	e.gateway = e.newGateway()
	return e
}

// A start is a request for a run.
type start struct {
	wire.RunRequest

	// name is the function's, perhaps with a version or an alias.
	name string
	// outside says that anyone may have caused it.
	outside bool
}

// start returns a new run, or the one that has that id already.
func (e *Engine) start(ctx context.Context, t store.Tenant, s start) (store.Run, error) {
	key := newKey()
	s.ID = cmp.Or(s.ID, key)
	if !validID.MatchString(s.ID) {
		return store.Run{}, wire.Invalid("id", "%.140q cannot be a run's id; begin with a letter or a digit, "+
			"and go on with up to 127 of those or of - _ . : @ + =", s.ID)
	}
	if err := checkValue("input", s.Input); err != nil {
		return store.Run{}, err
	}
	run, err := e.pin(ctx, t, s.name)
	if err != nil {
		return run, err
	}
	run.Key, run.ID, run.Input = key, s.ID, s.Input
	run, isNew, err := e.opts.Store.StartRun(ctx, t, run, s.outside)
	if err == nil && isNew {
		e.opts.Wake(t, run.Function, 0)
	}
	return run, err
}

// newKey begins with the time, so that new rows lie together.
func newKey() string {
	random := make([]byte, 10)
	_, _ = rand.Read(random) // it never fails
	return fmt.Sprintf("%012x%x", time.Now().UnixMilli(), random)
}

func checkValue(field string, value []byte) error {
	if len(value) > maxValue {
		return wire.Problemf(http.StatusRequestEntityTooLarge, "the %s has over 1 MiB; store it elsewhere, and give a link", field)
	}
	return nil
}

// pin returns a run that has only the function and the version which a name stands for now.
// It has no version if the function has none, or has a volume, which only the live version can use.
func (e *Engine) pin(ctx context.Context, t store.Tenant, name string) (run store.Run, _ error) {
	functions, err := e.functionsOf(ctx, t)
	if err != nil {
		return run, err
	}
	if err := functions.Check(t.Name, name); err != nil {
		return run, wire.Problemf(http.StatusNotFound, "%v", err)
	}
	function, version, _ := strings.Cut(functions.Pick(name), ":")
	fn := functions.Functions.Get(function)
	if fn == nil {
		return run, wire.Problemf(http.StatusNotFound, "function %q has just been deleted", function)
	}
	v := functions.Version(fn, version)
	if v == nil || catalog.IsCandidate(v, fn) { // A canary's version may be gone before the run has ended.
		v = functions.Version(fn, catalog.Pin(fn))
	}
	run.Function = function
	if v != nil && fn.Spec.Volume == "" {
		run.Version, run.VersionUID = v.Name, string(v.UID)
	}
	return run, nil
}

// functionsOf returns a catalog that is only for looking names up.
func (e *Engine) functionsOf(ctx context.Context, owner store.Tenant) (c *catalog.Catalog, err error) {
	t := e.served(owner)
	if t == nil {
		return nil, wire.Problemf(http.StatusNotFound, "%s is not a tenant", owner.Name)
	}
	c = &catalog.Catalog{}
	if c.Functions, err = view.Open[v1.Function](ctx, e.opts.Hub, t); err != nil {
		return nil, err
	}
	if c.Versions, err = view.Open[v1.FunctionVersion](ctx, e.opts.Hub, t); err != nil {
		return nil, err
	}
	c.Aliases, err = view.Open[v1.FunctionAlias](ctx, e.opts.Hub, t)
	return c, err
}

func (e *Engine) served(t store.Tenant) *tenant.Tenant {
	return tenant.Find(e.opts.Tenants, t.Name, types.UID(t.UID))
}

// change commits a change to a run, and tells those who wait for what has come of it.
func (e *Engine) change(ctx context.Context, t store.Tenant, ref store.RunRef, size int, apply func(journal) error) (store.Run, error) {
	var released bool
	run, err := e.opts.Store.ChangeRun(ctx, t, ref, size, func(o *store.OpenRun) error {
		claims := o.Claims
		err := apply(journal{o})
		released = o.Claims != claims
		return err
	})
	switch {
	case err != nil || !released:
	case run.State.Ended():
		e.waiters.tell(t, run)
	case !run.Due.IsZero():
		e.opts.Wake(t, run.Function, run.Due.Sub(run.Now()))
	}
	return run, err
}
