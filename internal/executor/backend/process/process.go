// Package process runs instances and builds as confined processes of this machine.
//
// check.go says what can run, and tools.go finds the interpreter for it.
// sandbox.go is the life of one process; instance.go and build.go are its two uses.
// view.go says what that process sees, and handover.go takes the descriptors that its helper makes.
// buildcache.go and cachedir.go keep what builds have cached, and gateway.go knows whose a TENON_URL is.
// command.go runs a program's command in an instance, and run.go a one-off one. listener.go finds where
// a program listens, and dial.go connects the router to that, and by inside.go to a custom runtime.
// spare.go starts instances for no tenant. unpacked.go passes code from one instance to the next, by way of
// kept.go, and shared.go and linked.go show it to several. codecache.go adds what V8 has compiled.
// workbench.go makes an instance for an exec or a sandbox.
// volume.go gives an instance its volume, and exec.go runs commands inside such an instance.
// sleep.go freezes and thaws an instance, with care for the servers of prefork.go.
// walls.go and bounds.go add the walls between tenants, and trial.go proves them.
package process

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/base/syncmap"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/volumestore"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/outbound"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Options configure a Backend.
type Options struct {
	// Dir is for this Backend alone, which empties it.
	Dir string
	// DataDir is kept from functions, as Dir is, even if it lies in a directory that they see. It has the volumes,
	// and the unpacked code that is kept.
	DataDir string
	// Runtimes are more runtimes, each as IMAGE=COMMAND.
	Runtimes []string
	// BuildEnv are variables for builds, each as NAME=VALUE.
	BuildEnv []string
	// Path is where interpreters are looked for, and Home is for the shims among them.
	Path, Home string
	// Walled builds every wall that this machine can. With RequireWalls, New fails unless that is all of them.
	Walled, RequireWalls bool
	// Bounds are those of a tenant that has none of its own.
	Bounds tenant.Bounds
	// User is who functions are behind the walls, if the server is root.
	User int
	// Hold takes one connection from a namespace's share, as network.Options.Hold does.
	Hold func(namespace string) (release func())
	Log  *slog.Logger
}

// A Backend runs instances and builds. Each ends with its tenant's context at the latest.
type Backend struct {
	dir      string
	hide     []string
	self     string // this executable, which is the Go and shell runtimes too
	custom   map[string][]string
	buildEnv []string
	tools    *toolbox
	sockets  *socketDir
	cgroups  *cgroup.Parent
	volumes  *volumestore.Store
	walls    walls
	hold     func(namespace string) (release func())
	outbound *outbound.Dialer
	log      *slog.Logger
	// noWalls names the walls that were asked for and cannot be built, or is nil.
	noWalls error
	// unconfined is why processes cannot be confined, or nil.
	unconfined error
	unlimited  atomic.Bool // says that limits cannot be set

	// TENON_URL leads to gateway if instances have networks of their own, and else to gatewayAddr.
	gateway     *innerListener
	gatewayAddr string

	callers   syncmap.Map[invoke.Caller] // the loaded instances, by their ID, or by the secret in their TENON_URL
	programs  syncmap.Map[listener]      // by their instances' Addr
	tenants   tenant.Holder[tenantState]
	nobody    *tenant.Tenant
	kept      keptTrees
	guard     *work.Group
	disk      share.Pool
	unwritten atomic.Int64 // bytes that have been reserved, and that the disk still shows as free

	maxCacheDir int64 // bytes of one cacheDir

	seeding    chan struct{} // is held while Go's cache is seeded, and guards seedFailed
	seedFailed bool

	mu    sync.Mutex   // guards ports
	ports map[int]bool // given to instances
}

var (
	_ backend.Backend = (*Backend)(nil)
	_ backend.Builder = (*Backend)(nil)
	_ backend.Sharer  = (*Backend)(nil)
)

// New removes what an earlier Backend left in o.Dir, and tries out confinement.
// The Backend must be closed.
func New(o Options) (*Backend, error) {
	b, err := open(o)
	if err != nil {
		return nil, err
	}
	if o.Walled {
		b.noWalls = b.buildWalls()
	} else {
		b.unconfined = b.try(walls{}, ":")
	}
	if b.noWalls != nil && o.RequireWalls {
		refusal := fmt.Errorf("--isolation=strict needs every wall: %w\n%s", b.noWalls, tenant.WaysOut)
		return nil, errors.Join(refusal, b.Close())
	}
	if b.unconfined != nil {
		b.log.Warn("Functions run unconfined, with this user's files, and cannot have Secrets or ConfigMaps", "cause", b.unconfined)
	}
	b.openVolumes(o.DataDir)
	b.guard.Go(b.guardDisk)
	return b, nil
}

// UseDialer says who makes the connections that go by name, and hears of all others. Call it before an instance is started.
func (b *Backend) UseDialer(d *outbound.Dialer) { b.outbound = d }

// NoWalls names the walls that were asked for and cannot be built, each with its fix, or returns nil.
func (b *Backend) NoWalls() error { return b.noWalls }

func open(o Options) (*Backend, error) {
	b := &Backend{
		custom: map[string][]string{}, buildEnv: o.BuildEnv, tools: newToolbox(o.Path, o.Home), log: o.Log,
		ports: map[int]bool{}, seeding: make(chan struct{}, 1), hold: o.Hold, guard: work.NewGroup(context.Background()),
	}
	b.maxCacheDir = mostCached
	b.outbound = outbound.New(outbound.Options{Report: func(*tenant.Tenant, outbound.Event) {}}) // for the trial of the walls
	b.nobody = nobody(o.Bounds)
	b.tenants.Release = b.release
	b.disk.Spare = func() int64 { return machine.SpareDisk(b.dir) - b.unwritten.Load() }
	for _, runtime := range o.Runtimes {
		image, command, _ := strings.Cut(runtime, "=")
		b.custom[image] = strings.Fields(command)
		if image == "" || len(b.custom[image]) == 0 {
			return nil, fmt.Errorf("--runtime %q: want IMAGE=COMMAND", runtime)
		}
	}
	for _, variable := range o.BuildEnv {
		if strings.Index(variable, "=") < 1 {
			return nil, fmt.Errorf("--build-env %q: want NAME=VALUE", variable)
		}
	}
	if o.Walled {
		if err := b.planWalls(o.User); err != nil {
			return nil, err
		}
	}
	if err := b.prepare(o); err != nil {
		return nil, fmt.Errorf("prepare %s for functions: %w", o.Dir, err)
	}
	b.cgroups = openGroups(b.dir)
	return b, nil
}

func (b *Backend) prepare(o Options) (err error) {
	if o.Dir == "" {
		return errors.New("no directory was given")
	}
	if err := removeAll(o.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return err
	}
	if b.dir, err = realPath(o.Dir); err != nil {
		return err
	}
	b.hide = []string{b.dir}
	b.kept.dir, b.kept.trash = filepath.Join(b.dir, keptName), b.dir
	b.kept.tenants = map[string][]*list.Element{}
	if data, err := realPath(o.DataDir); err == nil && o.DataDir != "" {
		b.hide = []string{data, b.dir}
		b.kept.dir = filepath.Join(data, keptName)
	}
	if b.self, err = os.Executable(); err != nil {
		return err
	}
	if err := runtimes.Write(b.sources()); err != nil {
		return err
	}
	b.sockets, err = openSocketDir(filepath.Join(b.dir, "sockets"))
	return err
}

func (b *Backend) sources() string { return filepath.Join(b.dir, "sources") }

// Close removes the Backend's files. Every tenant must have ended.
func (b *Backend) Close() error {
	b.guard.End()
	b.nobody.End()
	return errors.Join(b.sockets.close(), removeAll(b.dir))
}

// Adopt finds nothing, since no process outlives its server.
func (*Backend) Adopt(context.Context, *tenant.Tenant) ([]backend.Adopted, error) { return nil, nil }
