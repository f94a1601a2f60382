package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/tenon-faas/tenon/internal/base/splice"
	"github.com/tenon-faas/tenon/internal/outbound"
)

const (
	dialTimeout = 30 * time.Second
	// keepAlive is how soon a connection is found whose socket in the sandbox has gone.
	keepAlive = 30 * time.Second
	// linger is how long the stack keeps a connection that both sides have closed. No packet is ever late on its link.
	linger = 10 * time.Millisecond
)

// acceptTCP answers the sandbox only once the far end has, so that a connection
// which cannot be made fails in connect, as it would anywhere.
func (n *Network) acceptTCP(r *tcp.ForwarderRequest) {
	started := n.group.Go(func(context.Context) {
		f := n.admit(r.ID(), false)
		if f == nil {
			r.Complete(true)
			return
		}
		defer f.end()
		if f.name != "" {
			n.connectByName(f, r)
		} else {
			n.connect(f, r)
		}
	})
	if !started {
		r.Complete(true)
	}
}

func (n *Network) connect(f *flow, r *tcp.ForwarderRequest) {
	outside, err := n.dialOutside(f)
	if err != nil {
		r.Complete(true)
		return
	}
	defer outside.Close()
	stop := context.AfterFunc(f.ctx, func() {
		if conn, ok := outside.(*net.TCPConn); ok {
			_ = conn.SetLinger(0) // a reset, so that it does not take what it has for the whole
		}
		_ = outside.Close()
	})
	defer stop()
	var sent, received int64
	n.report(f, outbound.Event{Opened: true})
	n.carry(f, r, func(inside splice.Stream) { sent, received = splice.Join(inside, outside, f.cancel) })
	n.report(f, outbound.Event{Closed: true, Sent: sent, Received: received})
}

func (n *Network) connectByName(f *flow, r *tcp.ForwarderRequest) {
	from := n.opts.Source()
	conn, err := n.opts.Dialer.Dial(f.ctx, from, f.name, f.asked.Port())
	if err != nil {
		if _, explained := errors.AsType[*outbound.Refusal](err); !explained && f.ctx.Err() == nil {
			n.opts.Advise(fmt.Sprintf("cannot connect to %s: %v", f.name, err))
		}
		r.Complete(true)
		return
	}
	defer conn.Close()
	stop := context.AfterFunc(conn.Context(), f.cancel)
	defer stop()
	n.carry(f, r, conn.Carry)
}

func (n *Network) dialOutside(f *flow) (splice.Stream, error) {
	ctx, cancel := context.WithTimeout(f.ctx, dialTimeout)
	defer cancel()
	if f.asked == gateway() {
		return n.opts.Gateway(ctx)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", f.dial)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// carry accepts r for serve, which must return soon once the flow is cancelled.
// It returns when the stack holds nothing more for the connection.
func (n *Network) carry(f *flow, r *tcp.ForwarderRequest, serve func(inside splice.Stream)) {
	var events waiter.Queue
	hangUp, hungUp := waiter.NewChannelEntry(waiter.EventHUp)
	events.EventRegister(&hangUp)
	endpoint, err := r.CreateEndpoint(&events)
	r.Complete(err != nil)
	if err != nil {
		return
	}
	defer endpoint.Close()
	endpoint.SocketOptions().SetKeepAlive(true)
	_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(keepAlive))) // any time is valid
	_ = endpoint.SetSockOpt(new(tcpip.TCPLingerTimeoutOption(linger)))

	inside := &insideConn{TCPConn: gonet.NewTCPConn(&events, endpoint), endpoint: endpoint, events: &events, wideSlots: n.wide}
	defer inside.release()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		serve(inside)
		if f.ctx.Err() == nil {
			// If the stack has to repeat its last FIN, it forgets that the sandbox's has come, and waits for
			// another. Only a closed endpoint gives that up. What it has yet to send is still sent.
			endpoint.Close()
		}
	}()
	select {
	case <-hungUp:
		if tcp.EndpointState(endpoint.State()) == tcp.StateError {
			f.cancel()
		}
	case <-f.ctx.Done():
	}
	select {
	case <-copied:
	case <-f.ctx.Done():
	}
	if f.ctx.Err() != nil {
		endpoint.Abort() // a reset, so that the sandbox does not take what it has for the whole
	}
	<-copied
}
