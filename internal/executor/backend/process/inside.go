package process

import (
	"context"
	"errors"
	"net/netip"

	"github.com/tenon-faas/tenon/internal/base/splice"
)

var errNoNetwork = errors.New("the instance has no network yet")

// hasInnerPort reports whether the instance is a custom runtime whose port is in a network of its own.
func (in *instance) hasInnerPort() bool { return in.port != 0 && in.walls.network }

// reachInnerPort opens the way to that port, which is the same as to a program's, once the network is there.
func (in *instance) reachInnerPort() error {
	in.loading.Lock() // which keeps it from being released meanwhile
	defer in.loading.Unlock()
	if in.innerPort.Load() != nil {
		return nil
	}
	if in.ctx.Err() != nil || in.network.Load() == nil {
		return errNoNetwork
	}
	l := in.newListener(netip.AddrPortFrom(loopback(), uint16(in.port)))
	in.innerPort.Store(l)
	in.backend.programs.Set(in.Addr(), l)
	return nil
}

// carry copies between the two until both have ended, or ctx has, and closes them.
func carry(ctx context.Context, conn, inside splice.Stream) {
	hangUp := func() {
		_ = conn.Close()
		_ = inside.Close()
	}
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	splice.Join(conn, inside, hangUp)
}

func (in *instance) dialInside(ctx context.Context, port uint16) (splice.Stream, error) {
	n := in.network.Load()
	if n == nil {
		return nil, errNoNetwork
	}
	return n.Dial(ctx, port)
}
