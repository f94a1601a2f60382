package egress

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// hostName has at least two labels, of which the last is no number. So neither a mistyped keyword nor an address is one.
var hostName = regexp.MustCompile(`^([a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?\.)+[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

// A Name is a host, or with Below all hosts under one, with one port or, for 0, all.
type Name struct {
	Host  string
	Below bool
	Port  uint16
}

// ParseName reads [*.]HOST[:PORT].
func ParseName(text string) (Name, error) {
	place, port, err := cutPort(strings.ToLower(text))
	if err != nil {
		return Name{}, err
	}
	host, below := strings.CutPrefix(Canonical(place), "*.")
	if !IsHostName(host) {
		return Name{}, errors.New("is no host name such as api.example.com or *.example.com:443")
	}
	return Name{Host: host, Below: below, Port: port}, nil
}

// Canonical returns a host name in the form in which rules have it.
// It changes only ASCII, since the lower case of the Kelvin sign is k, and a host would not take the two for the same.
func Canonical(host string) string {
	lower := []byte(strings.TrimSuffix(host, "."))
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// IsHostName reports whether a canonical host could be in a rule.
func IsHostName(host string) bool { return len(host) <= 253 && hostName.MatchString(host) }

func (n Name) matches(host string) bool {
	if n.Below {
		return strings.HasSuffix(host, "."+n.Host)
	}
	return host == n.Host
}

// covers reports whether n allows all that other does.
func (n Name) covers(other Name) bool {
	sameHosts := n.Host == other.Host && n.Below == other.Below
	return (sameHosts || n.Below && n.matches(other.Host)) && (n.Port == 0 || n.Port == other.Port)
}

// HasName reports whether a rule names a canonical host, for any port.
func (r Rules) HasName(host string) bool {
	named := slices.ContainsFunc(r.Names, func(n Name) bool { return n.matches(host) })
	if r.outer != nil {
		return r.Resolves(host) && (named || r.outer.HasName(host))
	}
	return named
}

// Resolves reports whether a canonical host may be looked up.
func (r Rules) Resolves(host string) bool {
	named := slices.ContainsFunc(r.Names, func(n Name) bool { return n.matches(host) })
	return (named || r.hasAddresses()) && (r.outer == nil || r.outer.Resolves(host))
}

// AllowsNamed reports whether to may be dialled, which Tenon itself has found as an address of a canonical host.
// A rule with that name allows only a public address. Here 127.0.0.1 is the machine's, as for host:PORT.
func (r Rules) AllowsNamed(host string, to netip.AddrPort, own []netip.Addr) bool {
	addr := to.Addr().Unmap().WithZone("")
	if r.outer != nil && !r.outer.AllowsNamed(host, to, own) {
		return false
	}
	named := slices.ContainsFunc(r.Names, func(n Name) bool { return n.covers(Name{Host: host, Port: to.Port()}) })
	switch {
	case named && (r.outer != nil || isPublic(addr) && !slices.Contains(own, addr)):
		return true
	case addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}):
		return slices.Contains(r.HostPorts, to.Port())
	}
	r.outer = nil
	return r.AllowsConnection(to, own)
}

// MayReach reports whether a host may be dialled, if it has the right address.
func (r Rules) MayReach(host string, port uint16) bool {
	return r.covers(Rules{Names: []Name{{Host: host, Port: port}}})
}

// Within returns rules that allow only what both r and outer do.
func (r Rules) Within(outer Rules) Rules {
	r.outer = &outer
	return r
}

// Beyond returns the first of r's rules that asks for more than outer allows, or "".
func (r Rules) Beyond(outer Rules) string {
	for item := range strings.SplitSeq(r.text, ",") {
		var one Rules
		if item != "" && one.add(item) == nil && !outer.covers(one) {
			return item
		}
	}
	return ""
}

// covers is for Rules that have a single rule.
func (r Rules) covers(one Rules) bool {
	switch {
	case len(one.Names) > 0: // its addresses are judged when it is dialled
		return r.hasAddresses() || slices.ContainsFunc(r.Names, func(n Name) bool { return n.covers(one.Names[0]) })
	case len(one.HostPorts) > 0:
		return r.AllowsHost(one.HostPorts[0])
	case len(one.Ranges) > 0:
		asked := one.Ranges[0]
		holds := func(r Range) bool { return within(asked.Prefix, r.Prefix) && (r.Port == 0 || r.Port == asked.Port) }
		return slices.ContainsFunc(r.Ranges, holds) || r.Public && isPublic(asked.Prefix.Addr())
	}
	return r.Public
}

// OnlySingleAddresses returns the rules without their wider ranges.
func (r Rules) OnlySingleAddresses() Rules {
	r.Ranges = slices.DeleteFunc(slices.Clone(r.Ranges), func(r Range) bool { return !r.Prefix.IsSingleIP() })
	r.HostPorts = nil
	return r
}
