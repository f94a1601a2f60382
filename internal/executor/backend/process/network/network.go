// Package network is the far end of a sandbox's only network device.
//
// It reads the sandbox's packets into a TCP/IP stack in this process, gVisor's.
// For each connection that the rules allow it makes one of its own, and copies
// between the two. So no packet of a function's ever reaches a real network.
//
// network.go runs the stack, and link.go joins it to the device. flow.go decides, tcp.go,
// download.go and udp.go copy, and names.go has the addresses that a sandbox sees. dns.go answers
// its lookups. advice.go and loopback.go explain a refusal.
package network

import (
	"context"
	"fmt"
	"os"
	"sync"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/tenon-faas/tenon/internal/base/splice"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/outbound"
)

const (
	// MTU is that of the sandbox's device.
	MTU = 16 << 10
	// window bounds what the stack buffers for one direction of one connection.
	window = 128 << 10
	// wideWindow takes its place for up to mostWide of a sandbox's downloads. The wider
	// the window, the less often the goroutines of a connection have to wake each other.
	wideWindow, mostWide = 1 << 20, 8
	// mostDialling bounds a sandbox's connections that have not been answered yet.
	mostDialling = 1024
	nic          = 1
)

// Options configure a Network.
type Options struct {
	// Device is the sandbox's TUN device, with IFF_VNET_HDR and not blocking. The Network closes it.
	Device *os.File
	// Resets, unless nil, is a raw socket that gets the packets by which the sandbox's
	// own loopback refuses connections. It does not block, and the Network closes it.
	Resets *os.File
	// Machine is what Resolver has found.
	Machine Machine
	// Gateway makes the connections to GatewayName, whatever the rules say. If it is nil, they are refused.
	Gateway func(context.Context) (splice.Stream, error)
	// Source says whose the sandbox is now. After a change of its rules, call Recheck.
	Source func() outbound.Source
	// Dialer makes the connections that go by name, and is told of all others.
	Dialer *outbound.Dialer
	// Hold takes one connection from the tenant's share, and returns what gives it
	// back, or nil if there is no room.
	Hold func() (release func())
	// Refused is told of each connection that there is no room for. It must not block.
	Refused func(reason, explanation string)
	// Advise is told what the sandbox's author may have meant. It must not block.
	Advise func(explanation string)
}

// A Network serves one sandbox.
type Network struct {
	opts  Options
	group *work.Group
	wide  chan struct{} // has an element for each connection with a wideWindow

	lookups lookups

	mu    sync.Mutex // guards the fields below
	link  *link      // nil until it is needed, so an idle sandbox costs no stack
	flows map[*flow]bool
}

// Start returns a Network, which must be closed.
func Start(ctx context.Context, opts Options) *Network {
	n := &Network{opts: opts, group: work.NewGroup(ctx), wide: make(chan struct{}, mostWide), flows: map[*flow]bool{}}
	n.group.Go(n.receive)
	if opts.Resets != nil {
		n.group.Go(n.watchLoopback)
	}
	return n
}

// Close returns once every connection is closed.
func (n *Network) Close() {
	_ = n.opts.Device.Close()
	n.stopWatchingLoopback()
	n.group.End()
	_ = n.opts.Resets.Close() // there may be none
	n.mu.Lock()
	l := n.link
	n.mu.Unlock()
	if l != nil {
		l.stack.Destroy()
	}
}

// Dial connects to a port on the sandbox's loopback.
func (n *Network) Dial(ctx context.Context, port uint16) (splice.Stream, error) {
	l, err := n.open()
	if err != nil {
		return nil, err
	}
	from := tcpip.FullAddress{Addr: tcpip.AddrFrom4(hostAddr().As4())}
	to := tcpip.FullAddress{Addr: tcpip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: port}
	conn, err := gonet.DialTCPWithBind(ctx, l.stack, from, to, ipv4.ProtocolNumber)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// receive passes the sandbox's packets to the stack, until the device is closed.
func (n *Network) receive(context.Context) {
	frame := make([]byte, offloadSize+MTU)
	var l *link
	for {
		size, err := n.opts.Device.Read(frame)
		if err != nil || size < offloadSize {
			return
		}
		packet := frame[offloadSize:size] // the kernel leaves nothing undone, so its header says nothing
		protocol := ipv4.ProtocolNumber
		if header.IPVersion(packet) == header.IPv6Version {
			// The kernel looks for routers by itself, which is no reason to make a stack.
			protocol = ipv6.ProtocolNumber
			if header.IsV6MulticastAddress(header.IPv6(frame[offloadSize:]).DestinationAddress()) {
				continue
			}
		}
		if l == nil {
			if l, err = n.open(); err != nil {
				return
			}
		}
		p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
		l.InjectInbound(protocol, p)
		p.DecRef()
	}
}

// open returns the link, which it makes at first use, with a stack that answers for every address.
func (n *Network) open() (*link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.group.Context().Err(); err != nil || n.link != nil {
		return n.link, err
	}
	newIPv4 := ipv4.NewProtocolWithOptions(ipv4.Options{AllowExternalLoopbackTraffic: true})
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{newIPv4, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	l := newLink(s, n.opts.Device)
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, tcp.NewForwarder(s, window, mostDialling, n.acceptTCP).HandlePacket)
	s.SetTransportProtocolHandler(udp.ProtocolNumber, udp.NewForwarder(s, n.acceptUDP).HandlePacket)
	for _, err := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPReceiveBufferSizeRangeOption{Min: MTU, Default: window, Max: window}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &tcpip.TCPSendBufferSizeRangeOption{Min: MTU, Default: window, Max: window}),
		s.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(linger))),
		s.CreateNIC(nic, l), s.SetPromiscuousMode(nic, true), s.SetSpoofing(nic, true),
	} {
		if err != nil {
			s.Destroy()
			return nil, fmt.Errorf("make a network stack: %s", err)
		}
	}
	s.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}, {Destination: header.IPv6EmptySubnet, NIC: nic}})
	n.link = l
	return l, nil
}
