// Package standalone runs all of Tenon in one process: the API, the controller
// and a router, with functions as local processes.
package standalone

import (
	"cmp"
	"context"
	"crypto/cipher"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/apiserver"
	"github.com/tenon-faas/tenon/internal/backup"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/base/reload"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/base/vault"
	"github.com/tenon-faas/tenon/internal/executor/backend/process"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/server"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

// apiListener is the name under which the embedded API's listener is handed over. The others' names are their flags.
const apiListener = "kubernetes"

// Options configure Run.
type Options struct {
	server.Config

	Router     server.RouterConfig
	Controller server.ControllerConfig
	Process    process.Options // without its directories
	Remote     Remote
	Domains    Domains
	Backup     backup.Config

	DataDir             string
	DatabaseSize        tenant.Limit
	SleepMemory         *tenant.Limit // nil for a quarter of the machine's
	Listen, AdminListen string
	Tracer              trace.Tracer
	Log                 *slog.Logger
	Self                *reload.Process
	// Started is called once everything serves. If it fails, so does Run.
	Started func(ctx context.Context, e Endpoints) error
}

// Run serves until ctx ends or a successor has taken over, and then lets the calls in flight finish.
func Run(ctx context.Context, opts Options) error {
	err := errors.Join(opts.Check(), opts.Router.Check(), opts.Controller.Check(), opts.Webhooks.CheckSecret(),
		opts.Remote.check(), opts.Domains.check(opts.Router))
	if err != nil {
		return err
	}
	s := &standalone{Options: opts, nodeReady: make(chan struct{}), releaseAPI: make(chan struct{}), apiReleased: make(chan struct{})}
	if err := s.planBackups(); err != nil {
		return err
	}
	return opts.Self.Run(ctx, s.checkTakeover, s.runWithAPI)
}

// runWithAPI runs the embedded API and the server. The API outlasts the server, unless that gives it up in a reload.
func (s *standalone) runWithAPI(ctx context.Context) error {
	if s.backups != nil {
		if err := s.backups.Probe(ctx); err != nil {
			return err
		}
	}
	opts, err := s.apiOptions()
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var serving errgroup.Group
	err = apiserver.Run(ctx, opts, func(alive context.Context, api apiserver.Access) error {
		s.api = api
		s.dir = filepath.Dir(api.Kubeconfig)
		s.Self.Keep(apiListener, api.Listener)
		keepRunning := context.AfterFunc(alive, stop)
		defer keepRunning()
		ended := make(chan struct{})
		serving.Go(func() error {
			defer close(ended)
			err := s.run(running)
			if running.Err() != nil && errors.Is(err, context.Canceled) {
				return nil // the server was asked to stop
			}
			return err
		})
		select {
		case <-ended:
		case <-s.releaseAPI:
		}
		return nil
	})
	close(s.apiReleased)
	servingErr := serving.Wait()
	return cmp.Or(err, servingErr)
}

func (s *standalone) apiOptions() (apiserver.Options, error) {
	opts := apiserver.Options{
		DataDir: s.DataDir, DatabaseSize: int64(s.DatabaseSize), Log: s.Log,
		Home: wire.DefaultNamespace, Published: wire.EndpointsName, Authenticate: s.key, Audit: s.beginAudit,
		MaxObjects: func(annotations map[string]string) int {
			limits, _ := s.Limits.With(annotations) // a bad annotation is reported in the tenant's record
			return limits.MaxObjects.Int()
		},
		Refused: func(namespace, reason string) {
			if node := s.node.Load(); node != nil {
				node.Refused(namespace, reason)
			}
		},
	}
	listener, err := s.Self.Inherit(apiListener)
	if listener != nil {
		opts.Inherited = &apiserver.Inherited{Listener: listener, Ready: s.nodeReady}
	} else {
		opts.Stale = []string{endpointsName} // in a reload it names the old process, which still serves
	}
	return opts, err
}

type standalone struct {
	Options

	api  apiserver.Access
	dir  string
	node atomic.Pointer[server.Node] // nil while it is put together

	public, internal, gateway, admin net.Listener
	secure, remote, mcp              net.Listener // nil unless asked for

	install string      // marks the database and the backups that are this server's
	backups *backup.Job // nil without --backup-to
	erasing sync.Mutex  // keeps encryption keys from being destroyed during a backup

	client       client.Client
	instances    *instancesDir
	closeBackend func() error // may be repeated

	nodeReady   chan struct{}
	resigned    atomic.Bool   // the API is, or will be, a successor's
	releaseAPI  chan struct{} // is closed to stop the API, and unlock the data directory
	apiReleased chan struct{}
}

func (s *standalone) run(ctx context.Context) error {
	defer s.removeEndpoints()
	for _, l := range []struct {
		listener   *net.Listener
		addr, flag string
	}{
		{&s.public, cmp.Or(s.Listen, ":0"), "--listen"},
		{&s.admin, cmp.Or(s.AdminListen, ":0"), "--admin-listen"},
		{&s.secure, s.Domains.Listen, "--https-listen"},
		{&s.remote, s.Remote.Listen, "--api-listen"},
		{&s.mcp, s.MCPListen, "--mcp-listen"},
	} {
		if l.addr == "" {
			continue
		}
		listener, err := s.Self.Listen(ctx, l.flag, l.addr)
		if err != nil {
			return fmt.Errorf("%w; choose another address with %s, where port 0 picks a free one", err, l.flag)
		}
		defer listener.Close()
		*l.listener = listener
	}

	var err error
	if s.internal, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil { // each process has its own
		return err
	}
	defer s.internal.Close()

	processes, err := s.openBackend()
	if err != nil {
		return err
	}
	defer func() { _ = s.closeBackend() }()
	if s.gateway, err = processes.ListenForGateway(ctx); err != nil {
		return err
	}
	defer s.gateway.Close()
	if cause := processes.NoWalls(); cause != nil {
		s.Log.Warn("Tenants cannot be kept apart here, so only one can be served, and no key works", "cause", cause)
	}
	config := rest.CopyConfig(s.api.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return follower{next, &s.resigned, s.api.Token} })
	c, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	s.client = c
	key, err := s.announce(ctx, c)
	if err != nil {
		return fmt.Errorf("publish the server's addresses: %w", err)
	}

	s.install, err = claimDatabase(ctx, s.dir, s.Database.URL, server.StoreInstall(key))
	if err != nil {
		return err
	}

	s.Controller.Archive.Dir = cmp.Or(s.Controller.Archive.Dir, filepath.Join(s.dir, archivesDir))
	s.Controller.Archive.Vault = s.api.Vault
	s.Controller.Archive.PackagesLost = s.api.Gaps.Cover
	// Empty instances get a quarter of the processes at most, and those with code the rest.
	most := machine.OpenFiles().Instances
	if s.Walled() {
		most /= 2 // each has three more descriptors: two for its network, and its scratch space
	}
	s.Controller.WarmBudget = min(cmp.Or(s.Controller.WarmBudget, most), max(most/4, 1))
	instances := &share.Pool{Total: int64(max(most-s.Controller.WarmBudget, 1)), Spare: machine.SpareInstances()}
	node, err := server.New(server.Options{
		Config: s.Config, Client: c, Key: key, Tokens: s.identify, Log: s.Log, InternalURL: "http://" + s.internal.Addr().String(),
		NoWalls: processes.NoWalls, HasPredecessor: s.instances.hasPredecessor,
		Store: &server.StoreOptions{
			File: filepath.Join(s.dir, storeFile), Install: s.install, Key: s.encryptionKey, Shared: s.instances.hadPredecessors,
		},
		Router: &server.RouterOptions{
			RouterConfig: s.Router, Holder: lease.Holder{ID: "standalone"}, Tracer: s.Tracer, ByName: s.byName(),
			APIURL:   func() string { return "http://" + s.admin.Addr().String() },
			SitesDir: filepath.Join(s.Process.Dir, "sites"), // the backend has emptied that directory
		},
		Controller: &server.ControllerOptions{
			ControllerConfig: s.Controller, Namespace: wire.DefaultNamespace, Backend: processes, Builder: processes, Sharer: processes,
			Instances: instances, SleepMemory: s.sleepMemory(), EraseUnpacked: processes.EraseUnpacked, Storage: s, Losses: s.api.Gaps,
		},
	})
	if err != nil {
		return err
	}
	processes.UseDialer(node.Outbound)
	if node.Certificates != nil {
		defer node.Certificates.Close()
	}
	if err := node.Archives.EncryptAll(ctx); err != nil {
		return err
	}
	if s.backups != nil {
		node.Metrics.MustRegister(s.backups.Metrics()...)
	}
	s.node.Store(node)
	return s.serve(ctx, node, processes)
}

func (s *standalone) sleepMemory() int64 {
	if s.SleepMemory == nil {
		return machine.Memory().Total / 4
	}
	return int64(*s.SleepMemory)
}

// openBackend starts the process backend, in a directory of this process's own.
func (s *standalone) openBackend() (_ *process.Backend, err error) {
	if s.instances, err = openInstancesDir(s.dir, s.Log); err != nil {
		return nil, err
	}
	s.configureProcesses()
	processes, err := process.New(s.Process)
	if err != nil {
		return nil, errors.Join(err, s.instances.close())
	}
	s.adoptUnpacked(processes)
	s.closeBackend = sync.OnceValue(func() error {
		err := processes.Close()
		return errors.Join(err, s.instances.close())
	})
	return processes, nil
}

func (s *standalone) adoptUnpacked(processes *process.Backend) {
	if err := processes.AdoptUnpacked(); err != nil {
		s.Log.Warn("cannot remove unpacked code that is not needed", "error", err)
	}
}

// configureProcesses adds to the process backend's options what its flags do not give.
func (s *standalone) configureProcesses() {
	s.Process.Dir = s.instances.own
	s.Process.DataDir = s.dir
	s.Process.Log = s.Log
	s.Process.Walled = s.Walled()
	s.Process.RequireWalls = s.RequiresWalls()
	s.Process.Hold = func(namespace string) func() { return s.node.Load().Router.Hold(namespace) }
	s.Process.Bounds = s.Limits.Bounds
}

func (s *standalone) encryptionKey(t store.Tenant) (cipher.Block, error) {
	return s.api.Vault.Key(vault.Owner{Name: t.Name, UID: t.UID})
}

// identify takes the kubeconfig's token, and no other.
func (s *standalone) identify(_ context.Context, token string) (who wire.Identity, _ error) {
	if subtle.ConstantTimeCompare([]byte(token), []byte(s.api.Token)) == 1 {
		who.Scope = sign.AllNamespaces
	}
	return who, nil
}

// beginAudit connects the API server to the audit trail. That takes no entry until the node has been put together.
func (s *standalone) beginAudit(namespace string) (record func(wire.AuditEntry)) {
	if node := s.node.Load(); node != nil {
		return node.Audit.Begin(namespace)
	}
	return func(wire.AuditEntry) {}
}

// key tells the API server of tenants' keys.
func (s *standalone) key(token string) *apiserver.Key {
	if node := s.node.Load(); node != nil {
		if k := node.Keys.Use(token); k != nil {
			return &apiserver.Key{Namespace: k.Namespace, Name: k.Name, Role: k.Role, Valid: k.Valid}
		}
	}
	return nil
}
