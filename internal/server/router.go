package server

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/certs"
	"github.com/tenon-faas/tenon/internal/router/edge/login"
)

// RouterOptions make a node's router.
type RouterOptions struct {
	RouterConfig

	Holder lease.Holder
	// Executor is the way to the leader. It is nil in a node that has the executor.
	Executor lease.Executor
	// Sites is how the files of sites come from the leader. It is nil in a node that has the executor.
	Sites lease.Sites
	// SitesDir is where they are kept. It must not be there yet.
	SitesDir string
	Tracer   trace.Tracer // nil for no traces
	// AskDepths asks the other routers how deep a caller's chain of calls is. It is nil standalone.
	AskDepths func(context.Context, invoke.Caller) []router.Depth
	// Inside has a cluster's own ranges. It is nil standalone.
	Inside *egress.Inside
	// APIURL returns that of the admin API, without /api.
	APIURL func() string
	// ByName, standalone, has certificates chosen by the name that a caller asks for. It needs only ACME set.
	ByName *certs.Options
}

func (n *Node) addRouter(o RouterOptions) error {
	files := machine.OpenFiles()
	opts := router.Options{
		PublicCalls:   &share.Pool{Total: machine.Calls(files.Public)},
		InternalCalls: &share.Pool{Total: machine.Calls(files.Internal)},
		SiblingCalls:  &share.Pool{Total: machine.Calls(files.Gateway)},
		ToolCalls:     &share.Pool{Total: machine.Calls(files.MCP)},
		IdleConns:     &share.Pool{Total: int64(files.Idle)},
		Bodies:        &share.Pool{Total: min(machine.Memory().Total/16, 256<<20)},

		Hub: n.hub, Routes: n.routes, Keys: n.Keys, Executor: o.Executor, Holder: o.Holder, Key: n.opts.Key,
		Queue: n.Async, Workflows: n.workflows.ServeFunction,
		State: n.serveState, Publish: n.publish, AskDepths: o.AskDepths, Meter: n.meter,
		Sites: n.newSiteCache(o), Tracer: o.Tracer, Log: n.opts.Log,

		QueueLimit: o.QueueLimit, QueueTimeout: o.QueueTimeout, DrainTimeout: n.opts.DrainTimeout,
		PublicFunctionURLs: o.PublicFunctionURLs, EncodedPath: o.EncodedPath, ErrorDetails: o.ErrorDetails,
		TrustedProxies: o.TrustedProxies,
	}
	if n.logs != nil {
		opts.Failed = n.logs.Failed
	} else { // the logs are the controller's, which asks for these failures
		opts.Failed = n.failures.Failed
		n.holders = append(n.holders, n.failures.Holds)
	}
	if o.Auth {
		var err error
		if opts.Login, err = login.New(o.Login); err != nil {
			return err
		}
	}
	if n.Executor != nil {
		opts.Executor = n.Executor
		if dialer, ok := n.opts.Controller.Backend.(backend.Dialer); ok {
			opts.DialBackend = dialer.Dial
		}
	}
	n.Router = router.New(opts)
	if n.Executor != nil {
		n.Executor.Connect(o.Holder, n.Router)
	}
	n.subscribe("router", n.Router)
	if o.ByName != nil {
		n.Certificates = certs.New(certs.Options{ACME: o.ByName.ACME, Client: n.opts.Client, InUse: n.routes.InUse, Log: n.opts.Log})
		n.subscribe("certificates", n.Certificates)
	}
	n.Metrics.MustRegister(n.Router.Collector())
	return nil
}
