package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/network"
	"github.com/tenon-faas/tenon/internal/executor/program"
)

// mostProvisional bounds the connections that are remembered while a program may still open $PORT.
const mostProvisional = 1024

var (
	_ backend.Dialer = (*Backend)(nil)

	errEnded = fmt.Errorf("the instance has ended: %w", syscall.ECONNREFUSED)
)

// A listener is the way to a program's own listening socket.
type listener struct {
	in        *instance
	namespace *network.Namespace // nil if it has none, or the server may not enter it
	tasks     *work.Group
	dialling  chan struct{} // has an element while a connection is being made

	mu sync.Mutex // guards the fields below
	at program.Listener
	// provisional are the newest connections, while following is set. They are closed if at moves.
	provisional []net.Conn
	following   bool
}

// Dial implements backend.Dialer.
func (b *Backend) Dial(ctx context.Context, addr string) (net.Conn, error) {
	l := b.programs.Get(addr)
	if l == nil {
		return nil, errEnded
	}
	return l.dial(ctx)
}

func (l *listener) dial(ctx context.Context) (net.Conn, error) {
	at := l.current()
	conn, err := l.dialInTurn(ctx, at)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	moved := l.at.Addr != at.Addr
	if l.following {
		l.provisional = append(l.provisional[max(len(l.provisional)+1-mostProvisional, 0):], conn)
	}
	l.mu.Unlock()
	if moved {
		_ = conn.Close() // nothing has been sent
		return l.dial(ctx)
	}
	return conn, nil
}

func (l *listener) current() program.Listener {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.at
}

// dialInTurn waits for room in the program's backlog, which may have only five places. The kernel drops what does not
// fit, and would try again only after seconds. Two that come at once may even seem connected, and then wait for a minute.
func (l *listener) dialInTurn(ctx context.Context, at program.Listener) (net.Conn, error) {
	select {
	case l.dialling <- struct{}{}:
		defer func() { <-l.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for patience := backoff.Doubling(20*time.Millisecond, 320*time.Millisecond); ; {
		attempt, cancel := context.WithTimeout(ctx, patience.Step())
		conn, err := l.dialAt(attempt, at)
		cancel()
		timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
		if !timedOut || ctx.Err() != nil {
			return conn, err
		}
		if l.in.ctx.Err() != nil {
			return nil, errEnded
		}
	}
}

func (l *listener) dialAt(ctx context.Context, at program.Listener) (net.Conn, error) {
	switch {
	case l.namespace != nil:
		return program.Dial(ctx, at.Addr, l.namespace.DialContext)
	case l.in.walls.network:
		return l.dialThroughStack(ctx, at.Addr.Port())
	case runtime.GOOS == "linux":
		return l.dialIfOwn(ctx, at)
	}
	return program.Dial(ctx, at.Addr, new(net.Dialer).DialContext)
}

// dialIfOwn is for the machine's own network, where anyone may take a port that the program has closed.
// A socket that is the program's both before and after the connection was made is the one that has got it.
func (l *listener) dialIfOwn(ctx context.Context, at program.Listener) (net.Conn, error) {
	closed := fmt.Errorf("the program has closed its listener: %w", syscall.ECONNREFUSED)
	if !at.IsOpen() { // another of its processes may have the socket, or it may have made a new one
		own := l.in.listeners(at.Addr.Port())
		i := slices.IndexFunc(own, func(other program.Listener) bool { return other.Addr == at.Addr })
		if i < 0 {
			return nil, closed
		}
		at = own[i]
		l.mu.Lock()
		if l.at.Addr == at.Addr {
			l.at = at
		}
		l.mu.Unlock()
	}
	conn, err := program.Dial(ctx, at.Addr, new(net.Dialer).DialContext)
	if err == nil && !at.IsOpen() {
		return nil, errors.Join(closed, conn.Close())
	}
	return conn, err
}

// dialThroughStack returns a socket whose bytes are copied to and from a connection of the sandbox's network.Network.
func (l *listener) dialThroughStack(ctx context.Context, port uint16) (net.Conn, error) {
	inside, err := l.in.dialInside(ctx, port)
	if err != nil {
		return nil, err
	}
	near, far, err := connPair()
	if err != nil {
		return nil, errors.Join(err, inside.Close())
	}
	started := l.tasks.Go(func(ctx context.Context) { carry(ctx, far, inside) })
	if !started {
		return nil, errors.Join(net.ErrClosed, near.Close(), far.Close(), inside.Close())
	}
	return near, nil
}

// followTo moves the calls to that port if the program opens it soon. What it had opened first was then for something else.
func (l *listener) followTo(port uint16) {
	l.mu.Lock()
	l.following = true
	l.mu.Unlock()
	l.tasks.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, program.FollowTime)
		defer cancel()
		for backoff.Sleep(ctx, program.FollowEvery) {
			for _, found := range l.in.listeners(port) {
				if found.Addr.Port() == port && l.check(found.Addr) == nil {
					l.moveTo(found.Addr)
					return
				}
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.provisional, l.following = nil, false
	})
}

func (l *listener) moveTo(addr netip.AddrPort) {
	l.mu.Lock()
	stale := l.provisional
	l.at, l.provisional, l.following = program.Listener{Addr: addr}, nil, false
	l.mu.Unlock()
	for _, conn := range stale {
		_ = conn.Close() // the router may have closed it already
	}
	fmt.Fprintln(&l.in.output, "tenon: the program listens on $PORT now, and calls go there")
}

// close returns once nothing is left of the way in, but the connections that the router still has.
func (l *listener) close() {
	l.in.backend.programs.Delete(l.in.Addr())
	l.tasks.End()
	if l.namespace != nil {
		l.namespace.Close()
	}
}
