package network

import (
	"fmt"
	"net/netip"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/outbound"
)

// explain says, for the sandbox's log, what the rules do not allow and how to allow it.
func (n *Network) explain(from outbound.Source, asked netip.AddrPort) string {
	addr := asked.Addr().Unmap()
	port := asked.Port()
	place := asked.String()
	rule := egress.RuleFor(asked)
	standsFor, _ := n.lookups.nameOf(addr)
	switch {
	case standsFor != "":
		return standsFor + ": a host that goes by its name can be reached only by TCP"
	case addr == hostAddr():
		place = fmt.Sprint(egress.HostName, ":", port)
		rule = egress.HostRule(port)
	case isNameserver(addr, n.opts.Machine.Nameservers) && port == dnsPort:
		place, rule = place+" (DNS)", "public"
	case isNameserver(addr, n.opts.Machine.Nameservers) || addr == gatewayAddr():
		rule = ""
	case addr.IsLinkLocalUnicast():
		place += " (link-local, where a cloud hands out the server's own credentials)"
	}
	if rule == "" {
		return place + ": no rule allows that address"
	}
	return place + ": " + from.Explain(rule)
}
