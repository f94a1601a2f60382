package network

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// GatewayName is the host in the TENON_URL of every sandbox. Each reaches its own connection to the gateway there.
const GatewayName = "gateway.tenon.internal"

// A sandbox's IPv4 addresses are from a range that is never routed, so they hide
// nothing that a rule might allow.
func address(last byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 0, last}) }

func hostAddr() netip.Addr { return address(1) }

// nameserverAddr stands for the machine's nameserver i, which may be on its loopback.
func nameserverAddr(i int) netip.Addr { return address(3 + byte(i)) }

func isNameserver(addr netip.Addr, nameservers []netip.Addr) bool {
	return !addr.Less(nameserverAddr(0)) && addr.Less(nameserverAddr(len(nameservers)))
}

func gatewayAddr() netip.Addr { return address(6) }

// Addresses returns every sandbox's own. The second is a local one, so that
// programs try IPv4 first: the machine may have no IPv6.
func Addresses() (ipv4, ipv6 netip.Addr) { return address(2), netip.MustParseAddr("fd74:656e:6f6e::2") }

// A Machine is how the server's machine resolves names.
type Machine struct {
	Nameservers []netip.Addr
	Search      []string                // the domains that are tried after a name
	Hosts       map[netip.Addr][]string // the names in its hosts file
}

// Resolver takes the text of the machine's hosts and resolv.conf. It returns what those say, and a sandbox's files by path.
func Resolver(hosts, resolvConf string) (files map[string]string, m Machine) {
	const most = 3 // that a resolver uses
	var conf strings.Builder
	for line := range strings.Lines(resolvConf + "\n") {
		words := strings.Fields(line)
		if len(words) >= 2 && (words[0] == "search" || words[0] == "domain") {
			m.Search = words[1:]
		}
		if len(words) < 2 || words[0] != "nameserver" {
			conf.WriteString(line)
		} else if addr, err := netip.ParseAddr(words[1]); err == nil && len(m.Nameservers) < most {
			m.Nameservers = append(m.Nameservers, addr)
		}
	}
	if len(m.Nameservers) == 0 {
		m.Nameservers = append(m.Nameservers, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	for i := range m.Nameservers {
		fmt.Fprintln(&conf, "nameserver", nameserverAddr(i))
	}
	m.Hosts = parseHosts(hosts)
	return map[string]string{
		"/etc/hosts": fmt.Sprintf("%s\n127.0.0.1 localhost\n%s %s\n%s %s\n",
			hosts, hostAddr(), egress.HostName, gatewayAddr(), GatewayName),
		"/etc/resolv.conf":   conf.String(),
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	}, m
}

func parseHosts(text string) map[netip.Addr][]string {
	hosts := map[netip.Addr][]string{}
	for line := range strings.Lines(strings.ToLower(text)) {
		entry, _, _ := strings.Cut(line, "#")
		if words := strings.Fields(entry); len(words) >= 2 {
			if addr, err := netip.ParseAddr(words[0]); err == nil && !addr.IsLoopback() {
				hosts[addr] = append(hosts[addr], words[1:]...)
			}
		}
	}
	return hosts
}
