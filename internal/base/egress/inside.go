package egress

import (
	"net/netip"
	"slices"
	"sync/atomic"
)

// Inside holds a cluster's own ranges: those of its pods, Services and nodes. They are never
// public, though they may look it. They change as nodes come and go. A nil Inside has none.
type Inside struct {
	ranges atomic.Pointer[[]netip.Prefix]
}

// Set replaces the ranges, and reports whether that changes what is public.
func (in *Inside) Set(ranges []netip.Prefix) bool {
	var kept []netip.Prefix
	for _, prefix := range slices.SortedFunc(slices.Values(ranges), netip.Prefix.Compare) {
		prefix = prefix.Masked()
		holds := func(wider netip.Prefix) bool { return within(prefix, wider) }
		looksPublic := func(s Space) bool { return prefix.Overlaps(s.Within) && !slices.ContainsFunc(s.Except, holds) }
		if slices.ContainsFunc(PublicSpaces(), looksPublic) && !slices.ContainsFunc(kept, holds) {
			kept = append(kept, prefix)
		}
	}
	changed := !slices.Equal(kept, in.Ranges())
	in.ranges.Store(&kept)
	return changed
}

// Ranges returns those that look public.
func (in *Inside) Ranges() []netip.Prefix {
	if in == nil {
		return nil
	}
	if ranges := in.ranges.Load(); ranges != nil {
		return *ranges
	}
	return nil
}

// Own returns what Rules.Allows is to take as own when addr is dialled: the machine's addresses, and addr if it is the cluster's.
func (in *Inside) Own(machine []netip.Addr, addr netip.Addr) []netip.Addr {
	addr = addr.Unmap().WithZone("")
	if in.Contains(addr) {
		return append(slices.Clone(machine), addr)
	}
	return machine
}

// Contains reports whether addr looks public, and is the cluster's.
func (in *Inside) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(in.Ranges(), func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// PublicSpaces returns what "public" means in this cluster.
func (in *Inside) PublicSpaces() (spaces []Space) {
	for _, space := range PublicSpaces() {
		if slices.ContainsFunc(in.Ranges(), func(prefix netip.Prefix) bool { return within(space.Within, prefix) }) {
			continue
		}
		for _, prefix := range in.Ranges() {
			if within(prefix, space.Within) {
				space.Except = append(space.Except, prefix)
			}
		}
		spaces = append(spaces, space)
	}
	return spaces
}

func within(narrow, wide netip.Prefix) bool {
	return wide.Bits() <= narrow.Bits() && wide.Contains(narrow.Addr())
}
