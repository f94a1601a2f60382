package network

import (
	"context"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/tenon-faas/tenon/internal/outbound"
)

// UDP has no end, so a flow ends after a silence. Each lookup of a name is a flow
// of its own, and gives its place back soon after it has been answered.
const (
	silence    = time.Minute
	dnsSilence = time.Second
	dnsSize    = 4096
)

// acceptUDP returns false to have the stack tell the sandbox that nobody listens.
func (n *Network) acceptUDP(r *udp.ForwarderRequest) bool {
	f := n.admit(r.ID(), true)
	if f == nil {
		return false
	}
	if f.asked == gateway() {
		f.end()
		return false
	}
	outside, err := new(net.Dialer).DialContext(f.ctx, "udp", f.dial)
	if err != nil {
		f.end()
		return false
	}
	var events waiter.Queue
	endpoint, failure := r.CreateEndpoint(&events)
	if failure == nil {
		started := n.group.Go(func(context.Context) { n.relay(f, gonet.NewUDPConn(&events, endpoint), outside) })
		if started {
			return true
		}
	}
	_ = outside.Close()
	f.end()
	return false
}

func (n *Network) relay(f *flow, inside, outside net.Conn) {
	defer f.end()
	idle := time.AfterFunc(silence, f.cancel)
	defer idle.Stop()
	size := math.MaxUint16
	dns := f.asked.Port() == dnsPort
	if dns {
		size = dnsSize
	}
	var unanswered atomic.Int32
	count := func(queries int32) {
		if unanswered.Add(queries) == 0 && dns {
			idle.Reset(dnsSilence)
		} else {
			idle.Reset(silence)
		}
	}
	// each passes on datagrams until the flow ends, and returns their bytes. UDP promises nothing, so no write is checked.
	each := func(from net.Conn, pass func(datagram []byte)) (total int64) {
		defer f.cancel()
		for datagram := make([]byte, size); ; {
			n, err := from.Read(datagram)
			if err != nil {
				return total
			}
			total += int64(n)
			pass(datagram[:n])
		}
	}
	send := func(datagram []byte) {
		reply, forward := []byte(nil), true
		if f.isLookup {
			reply, forward = n.answer(datagram)
		}
		if forward {
			count(1)
			_, _ = outside.Write(datagram)
		} else if reply != nil {
			count(0)
			_, _ = inside.Write(reply)
		}
	}
	receive := func(datagram []byte) {
		if f.isLookup {
			n.lookups.note(datagram)
		}
		count(-1)
		_, _ = inside.Write(datagram)
	}

	n.report(f, outbound.Event{Opened: true})
	end := outbound.Event{Closed: true}
	var wg sync.WaitGroup
	wg.Go(func() { end.Sent = each(inside, send) })
	wg.Go(func() { end.Received = each(outside, receive) })
	<-f.ctx.Done()
	_ = inside.Close()
	_ = outside.Close()
	wg.Wait()
	n.report(f, end)
}
