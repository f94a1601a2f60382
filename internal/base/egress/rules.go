// Package egress decides which addresses Tenon dials for a tenant: for its
// functions' connections, and for the URLs of its archives.
//
// Even a rule with a name is about addresses in the end, so ask it about the very address that is
// to be dialled. That covers redirects, and names that change their answer.
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// HostName is the name under which a tenant finds the ports of host:PORT.
const HostName = "host.tenon.internal"

// Rules say what may be reached. The zero Rules allow nothing. They are a pflag.Value.
type Rules struct {
	Public    bool
	Ranges    []Range
	Names     []Name
	HostPorts []uint16 // on this machine's loopback

	text  string
	outer *Rules // see Within
}

// A Range is some addresses, with one port or, for 0, all.
type Range struct {
	Prefix netip.Prefix
	Port   uint16
}

// Parse reads a list of none, public, CIDR[:PORT], [*.]NAME[:PORT] and host:PORT, with commas or
// spaces between. After an error the Rules allow nothing.
func Parse(text string) (Rules, error) {
	items := strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))
	if len(items) == 0 {
		return Rules{}, errors.New("it is empty; write none to allow nothing")
	} else if slices.Equal(items, []string{"none"}) {
		return Rules{}, nil
	}
	r := Rules{text: strings.Join(items, ",")}
	for _, item := range items {
		if err := r.add(item); err != nil {
			return Rules{}, fmt.Errorf("%.60q %w", item, err)
		}
	}
	return r, nil
}

func (r *Rules) add(item string) error {
	switch item {
	case "none":
		return errors.New("cannot stand beside anything else")
	case "public":
		r.Public = true
		return nil
	}
	if strings.Contains(item, "://") {
		return errors.New("is a URL; give only its host, and perhaps a port, as in api.example.com:443")
	}
	if name, err := ParseName(item); err == nil {
		r.Names = append(r.Names, name)
		return nil
	}
	place, port, err := cutPort(item)
	if err != nil {
		return err
	} else if place == "host" && port != 0 {
		r.HostPorts = append(r.HostPorts, port)
		return nil
	}
	prefix, err := netip.ParsePrefix(place)
	if addr, bad := netip.ParseAddr(place); bad == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return errors.New("is not none, public, a name such as api.example.com:443 or *.example.org, " +
			"a range such as 10.1.0.0/16 or 10.1.2.3/32:5432, or a port of the server such as host:5432")
	case prefix != prefix.Masked():
		return fmt.Errorf("is neither one address nor a whole range; write %s/%d or %s",
			prefix.Addr(), prefix.Addr().BitLen(), prefix.Masked())
	case prefix.Addr().IsLoopback():
		return errors.New("is each function's own; write host:PORT for a port on the server's loopback")
	}
	r.Ranges = append(r.Ranges, Range{prefix, port})
	return nil
}

// cutPort takes an optional port from the end. The colons of an IPv6 address come before its / or ].
func cutPort(item string) (place string, port uint16, err error) {
	last := strings.LastIndex(item, ":")
	closed := strings.LastIndexAny(item, "/]")
	if last < 0 || last < closed || closed < 0 && strings.Count(item, ":") > 1 {
		return strings.Trim(item, "[]"), 0, nil
	}
	n, err := strconv.ParseUint(item[last+1:], 10, 16)
	if err != nil || n == 0 {
		return "", 0, errors.New("does not end in a port from 1 to 65535")
	}
	return strings.Trim(item[:last], "[]"), uint16(n), nil
}

// Allows reports whether to may be dialled from a machine that has the addresses own.
func (r Rules) Allows(to netip.AddrPort, own []netip.Addr) bool {
	addr := to.Addr().Unmap().WithZone("")
	holds := func(r Range) bool { return r.Prefix.Contains(addr) && (r.Port == 0 || r.Port == to.Port()) }
	allowed := slices.ContainsFunc(r.Ranges, holds) || r.Public && isPublic(addr) && !slices.Contains(own, addr)
	return allowed && (r.outer == nil || r.outer.Allows(to, own))
}

// AllowsConnection is Allows for a connection of a tenant's own. Even under 0.0.0.0/0,
// only host:PORT leads that to the machine's loopback.
func (r Rules) AllowsConnection(to netip.AddrPort, own []netip.Addr) bool {
	addr := to.Addr().Unmap()
	return (addr.IsGlobalUnicast() || addr.IsLinkLocalUnicast()) && r.Allows(to, own)
}

// AllowsHost reports whether a port on the machine's loopback may be dialled.
func (r Rules) AllowsHost(port uint16) bool {
	return slices.Contains(r.HostPorts, port) && (r.outer == nil || r.outer.AllowsHost(port))
}

// HostRule returns the rule that allows a port on the machine's loopback.
func HostRule(port uint16) string { return fmt.Sprint("host:", port) }

// RuleFor returns the narrowest rule that allows a tenant's connection to an address, or "" if none does.
func RuleFor(to netip.AddrPort) string {
	addr := to.Addr().Unmap().WithZone("")
	rule := fmt.Sprintf("%s/%d:%d", addr, addr.BitLen(), to.Port())
	if rules, err := Parse(rule); err != nil || !rules.AllowsConnection(to, nil) {
		return ""
	}
	return rule
}

// With returns the text of the rules with one more.
func (r Rules) With(rule string) string {
	if r.text == "" {
		return rule
	}
	return r.text + "," + rule
}

// AllowsDNS reports whether any name may be looked up. Queries can carry data out,
// so they are refused where no answer could be of use.
func (r Rules) AllowsDNS() bool { return r.hasAddresses() && (r.outer == nil || r.outer.AllowsDNS()) }

func (r Rules) hasAddresses() bool { return r.Public || len(r.Ranges) > 0 }

func (r Rules) String() string {
	if r.text == "" {
		return "none"
	}
	return r.text
}

// Set replaces the rules with those of text.
func (r *Rules) Set(text string) (err error) {
	*r, err = Parse(text)
	return err
}

// Type names the kind of value in a flag's help.
func (*Rules) Type() string { return "rules" }
