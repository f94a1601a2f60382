package network

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/outbound"
)

const dnsPort = 53

// gateway is where GatewayName serves HTTP.
func gateway() netip.AddrPort { return netip.AddrPortFrom(gatewayAddr(), 80) }

// A flow is a TCP connection, or the UDP between one socket and one address.
type flow struct {
	asked    netip.AddrPort // by the sandbox
	dial     string         // on the machine
	name     string         // is set if the connection goes by that name, and so is the Dialer's to judge
	isLookup bool           // it has queries for a nameserver, which are judged one by one
	ctx      context.Context
	cancel   context.CancelFunc
	end      func() // must follow, once nothing is held for it
}

// resolve returns the address to dial for the one that a sandbox asked for, if the rules allow it.
func resolve(rules egress.Rules, asked netip.AddrPort, own, nameservers []netip.Addr) (to netip.AddrPort, allowed bool) {
	addr := asked.Addr().Unmap()
	port := asked.Port()
	for i, nameserver := range nameservers {
		if addr == nameserverAddr(i) {
			return netip.AddrPortFrom(nameserver, port), port == dnsPort && rules.AllowsDNS()
		}
	}
	if addr == hostAddr() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port), rules.AllowsHost(port)
	}
	if addr == gatewayAddr() {
		return netip.AddrPort{}, false // which is no address of the machine's
	}
	return netip.AddrPortFrom(addr, port), rules.AllowsConnection(asked, own)
}

// admit returns a new flow, or nil if it is refused.
func (n *Network) admit(id stack.TransportEndpointID, isUDP bool) *flow {
	addr, _ := netip.AddrFromSlice(id.LocalAddress.AsSlice()) // the stack has only these two families
	f := &flow{asked: netip.AddrPortFrom(addr, id.LocalPort)}
	if isUDP {
		f.isLookup = id.LocalPort == dnsPort && isNameserver(addr, n.opts.Machine.Nameservers)
	} else {
		f.name = n.nameToDial(addr.Unmap())
	}
	release := n.opts.Hold()
	if release == nil {
		n.opts.Refused("connections",
			fmt.Sprintf("refused a connection to %s: the tenant has its share of the server's connections; close some", f.asked))
		return nil
	}
	f.ctx, f.cancel = context.WithCancel(n.group.Context())
	f.end = func() {
		f.cancel()
		release()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.flows, f)
	}
	// It is listed before it is judged, so that no change of the rules can miss it.
	n.mu.Lock()
	n.flows[f] = true
	n.mu.Unlock()
	to, allowed := n.judge("refused", f)
	f.dial = to.String()
	if !allowed {
		f.end()
		return nil
	}
	return f
}

// nameToDial returns the name that an address stands for, or "" for an ordinary one.
func (n *Network) nameToDial(addr netip.Addr) string {
	if name, _ := n.lookups.nameOf(addr); name != "" {
		return name
	}
	listed := n.opts.Machine.Hosts[addr] // for which the sandbox asks no nameserver
	if i := slices.IndexFunc(listed, n.opts.Source().GoesByName); i >= 0 {
		return listed[i]
	}
	return ""
}

// judge asks the rules about f, and explains a no.
func (n *Network) judge(verdict string, f *flow) (netip.AddrPort, bool) {
	if f.name != "" || f.asked == gateway() && n.opts.Gateway != nil {
		return f.asked, true
	}
	from := n.opts.Source()
	own, err := egress.Own()
	if err != nil {
		n.opts.Dialer.Refuse(from, n.hostOf(f), fmt.Sprintf("%s a connection to %s: %v", verdict, f.asked, err))
		return netip.AddrPort{}, false
	}
	to, allowed := resolve(from.Rules(), f.asked, own, n.opts.Machine.Nameservers)
	if !allowed && !f.isLookup {
		n.opts.Dialer.Refuse(from, n.hostOf(f), verdict+" a connection to "+n.explain(from, f.asked))
	}
	return to, allowed || f.isLookup
}

// hostOf names where a flow leads, for the records.
func (n *Network) hostOf(f *flow) string {
	addr := f.asked.Addr().Unmap()
	standsFor, label := n.lookups.nameOf(addr)
	if addr == hostAddr() {
		label = egress.HostName
	}
	return net.JoinHostPort(cmp.Or(standsFor, label, addr.String()), strconv.Itoa(int(f.asked.Port())))
}

// report tells of a flow that leaves the machine.
func (n *Network) report(f *flow, e outbound.Event) {
	if f.asked != gateway() && !isNameserver(f.asked.Addr(), n.opts.Machine.Nameservers) {
		e.Host = n.hostOf(f)
		n.opts.Dialer.Report(n.opts.Source(), e)
	}
}

// Recheck cuts the connections that the rules no longer allow. It does not block.
func (n *Network) Recheck() {
	n.group.Go(func(context.Context) {
		n.mu.Lock()
		flows := slices.Collect(maps.Keys(n.flows))
		n.mu.Unlock()
		for _, f := range flows {
			if _, allowed := n.judge("cut", f); !allowed {
				f.cancel()
			}
		}
	})
}

// Connections counts the open ones.
func (n *Network) Connections() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.flows)
}
