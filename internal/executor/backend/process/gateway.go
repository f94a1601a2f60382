package process

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/splice"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/network"
	"github.com/tenon-faas/tenon/internal/executor/specialize"
	"github.com/tenon-faas/tenon/internal/invoke"
)

// The gateway is the server that TENON_URL leads to. An instance with a network of its own is
// known there by its connection, which the Backend makes for it, and the gateway has no port on
// the machine. Any other instance is known by a secret path in its URL.

// ListenForGateway returns the listener that TENON_URL leads to, for the caller to serve and close.
// Call it before an instance is started.
func (b *Backend) ListenForGateway(ctx context.Context) (net.Listener, error) {
	if b.walls.network {
		b.gateway = newInnerListener()
		return b.gateway, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b.gatewayAddr = listener.Addr().String()
	return listener, nil
}

// gatewayVariables gives the instance its TENON_URL.
// That opens nothing until the instance is loaded, or after it has ended.
func (in *instance) gatewayVariables() (variables []string) {
	url := "http://" + network.GatewayName
	if in.callerKey == "" { // a workbench has it from its start
		in.callerKey = in.id
	}
	if !in.walls.network {
		in.callerKey = strings.ToLower(rand.Text())
		url = "http://" + in.backend.gatewayAddr + "/" + in.callerKey
	}
	for _, v := range specialize.Gateway(url, in.seen("userfunc")) {
		variables = append(variables, v[0]+"="+v[1])
	}
	return variables
}

// openGateway makes the instance's TENON_URL work, for the function that it is given.
func (in *instance) openGateway(function string) {
	caller := &invoke.Caller{Namespace: in.tenant.Load().Name, Function: function, Instance: in.id}
	if !in.walls.network {
		caller.Base = "/" + in.callerKey
	}
	in.backend.callers.Set(in.callerKey, caller)
}

// Identify returns the instance that a request to the gateway is from. If there is none it answers, and returns nil.
func (b *Backend) Identify(w http.ResponseWriter, r *http.Request) *invoke.Caller {
	key, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if b.walls.network {
		_, key, _ = net.SplitHostPort(r.RemoteAddr) // a sandboxAddr
	}
	caller := b.callers.Get(key)
	if caller == nil {
		reply.Fail(w, http.StatusForbidden, "this is not the TENON_URL of an instance that runs; each must use its own")
	}
	return caller
}

// dialGateway connects the sandbox to the gateway.
func (s *sandbox) dialGateway(ctx context.Context) (splice.Stream, error) {
	if s.backend.gateway == nil {
		return nil, net.ErrClosed
	}
	return s.backend.gateway.dial(ctx, sandboxAddr(s.id))
}

// An innerListener takes connections that are made within this process.
type innerListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newInnerListener() *innerListener {
	return &innerListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *innerListener) dial(ctx context.Context, from sandboxAddr) (splice.Stream, error) {
	client, server, err := connPair()
	if err != nil {
		return nil, err
	}
	select {
	case l.conns <- sandboxConn{server, from}:
		return client, nil
	case <-l.closed:
		err = net.ErrClosed
	case <-ctx.Done():
		err = ctx.Err()
	}
	return nil, errors.Join(err, client.Close(), server.Close())
}

func (l *innerListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *innerListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*innerListener) Addr() net.Addr { return sandboxAddr("gateway") }

// A sandboxConn is the gateway's end of a sandbox's connection.
type sandboxConn struct {
	splice.Stream

	from sandboxAddr
}

func (c sandboxConn) RemoteAddr() net.Addr { return c.from }

// A sandboxAddr is a sandbox's ID. It stands in the place of a port, so that the
// function which is called finds an IP address as its client's.
type sandboxAddr string

func (sandboxAddr) Network() string  { return "sandbox" }
func (a sandboxAddr) String() string { return "127.0.0.1:" + string(a) }
