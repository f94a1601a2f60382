package cluster

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/base/watch"
	"github.com/tenon-faas/tenon/internal/executor/backend/pod"
	"github.com/tenon-faas/tenon/internal/lease/remote"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/edge/listen"
	"github.com/tenon-faas/tenon/internal/server"
)

// handBackTimeout is how long a stopping router waits for a leader to take its leases.
// That covers an election.
const handBackTimeout = 15 * time.Second

// RouterOptions configure RunRouter.
type RouterOptions struct {
	Options

	Router server.RouterConfig
	Tracer trace.Tracer // nil for no traces
}

// RunRouter takes calls until ctx ends. It then finishes them and hands its leases back.
func RunRouter(ctx context.Context, o RouterOptions) error {
	if err := errors.Join(o.check(), o.Router.Check()); err != nil {
		return err
	}
	api, err := kube.NewClient(o.API)
	if err != nil {
		return err
	}
	leader := newLeaderWatch(api, o.Pod.Namespace, o.Log)
	holder := o.Pod.holder(time.Now())
	link, err := remote.NewClient(remote.ClientOptions{
		Key: o.Key, Holder: holder, FlushTimeout: handBackTimeout, Log: o.Log,
		Leader: func() string { return leader.addr(leasePort) },
	})
	if err != nil {
		return err
	}
	inside := &egress.Inside{}
	var walls *watch.One[corev1.ConfigMap]
	walls = watch.NewOne[corev1.ConfigMap](api, client.ObjectKey{Namespace: o.Pod.Namespace, Name: verdictName}, o.Log, func() {
		inside.Set(recordedRanges(walls.Get()))
	})
	var noWalls func() error
	if o.Walled() {
		noWalls = func() error { return recordedNoWalls(walls.Get()) }
	}
	sitesDir := filepath.Join(os.TempDir(), "tenon-sites")
	if err := os.RemoveAll(sitesDir); err != nil { // a pod keeps its volume when its container restarts
		return err
	}
	peers := newPeers(o.Options)
	defer peers.transport.CloseIdleConnections()
	node, err := server.New(server.Options{
		Config: o.Config, Client: api, Key: o.Key, Tokens: o.tokens(api), Log: o.Log,
		InternalURL: "http://" + net.JoinHostPort(o.Pod.IP, internalPort),
		NoWalls:     noWalls,
		Router: &server.RouterOptions{
			RouterConfig: o.Router, Holder: holder, Executor: link, Tracer: o.Tracer, AskDepths: peers.depths,
			Sites: link, SitesDir: sitesDir, Inside: inside,
			APIURL: func() string { return "http://" + leader.addr(adminPort) },
		},
	})
	if err != nil {
		return err
	}
	ledgerTopic.Handle(link, node.Answer)
	rt := &linkedRouter{Router: node.Router}
	rt.SetLinked(false)

	// One deadline covers the whole drain, so that the pod's grace period can.
	overdue, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(o.DrainTimeout, giveUp) })()
	handBack := func(ctx context.Context) error {
		<-ctx.Done()
		node.Async.Drain(overdue)
		if rt.Close(overdue) != nil {
			o.Log.Warn("cutting off the calls that outlasted --drain-timeout")
		}
		return nil
	}

	files := machine.OpenFiles()
	public := listen.Options{MaxConns: files.Public, Drain: o.DrainTimeout, CertFile: o.Router.TLSCert, KeyFile: o.Router.TLSKey}
	tools := func(context.Context) error { return nil }
	if o.MCPListen != "" {
		_, port, _ := net.SplitHostPort(o.MCPListen)
		opts := public
		opts.MaxConns = files.MCP
		tools = o.serve(port, node.MCP(), opts)
	}
	// A connection that a pod merely keeps open must leave the leases some of the drain's time.
	tunnels, cutTunnels := context.WithCancel(overdue)
	defer cutTunnels()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(o.DrainTimeout/2, cutTunnels) })()
	gateway := o.serve(strconv.Itoa(pod.GatewayPort), newPodReviewer(api).gateway(tunnels, node),
		listen.Options{MaxConns: files.Gateway, Drain: o.DrainTimeout})
	internal := o.serve(internalPort, peers.answer(node.Router), listen.Options{MaxConns: files.Internal, Drain: o.DrainTimeout})
	return runStages(ctx,
		after(node.Ready(), tools),
		after(node.Ready(), o.serve(publicPort, rt.Public(), public)),
		// Functions reach the other routers' gateways by now.
		after(node.Ready(), gateway),
		handBack,
		// Other routers pass calls here until they have heard who has the leases now.
		after(node.Ready(), internal),
		after(node.Ready(), func(ctx context.Context) error { return link.Run(ctx, rt) }),
		node.Run,
		infallible(leader.Run),
		infallible(walls.Run),
		o.serveCanaries,
		o.serve(adminPort, withProbes(node.Admin, rt.notReady), listen.Options{MaxConns: files.Admin}),
	)
}

// A linkedRouter remembers whether it has ever reached a leader.
type linkedRouter struct {
	*router.Router

	wasLinked atomic.Bool
}

// SetLinked implements remote.Router.
func (r *linkedRouter) SetLinked(linked bool) {
	r.Router.SetLinked(linked)
	r.wasLinked.CompareAndSwap(false, linked)
}

// notReady keeps calls from a router that knows of no instance. Once it does, it
// stays ready without a leader.
func (r *linkedRouter) notReady() string {
	if !r.wasLinked.Load() {
		return "it has yet to load its routes and reach the controller"
	}
	return ""
}
