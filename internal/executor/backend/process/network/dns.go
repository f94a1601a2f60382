package network

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// A packet does not say which name was looked up for its address. So a name that has a rule or a credential is
// answered with an address that stands for it. Tenon resolves the name itself, when that address is dialled.
const (
	// mostStandIns is the size of 198.19.240.0/20, which is part of a range that is never public. They are used in turn.
	mostStandIns = 4096
	standInTTL   = 5
	// mostLabels bounds the real addresses whose names are remembered.
	mostLabels = 256
)

func standInAddr(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 19, 240 + byte(i>>8), byte(i)})
}

// lookups is what a sandbox has been told of names.
type lookups struct {
	mu       sync.Mutex
	standIns map[netip.Addr]string
	byName   map[string]netip.Addr
	next     int
	labels   map[netip.Addr]string // only for the records, since the code may have had an address from anywhere
}

func (l *lookups) standInFor(name string) netip.Addr {
	l.mu.Lock()
	defer l.mu.Unlock()
	if addr, known := l.byName[name]; known {
		return addr
	}
	if l.standIns == nil {
		l.standIns, l.byName = map[netip.Addr]string{}, map[string]netip.Addr{}
	}
	addr := standInAddr(l.next)
	l.next = (l.next + 1) % mostStandIns
	delete(l.byName, l.standIns[addr])
	l.standIns[addr], l.byName[name] = name, addr
	return addr
}

// nameOf returns the name that an address stands for, or else one that has had it as its answer. Both may be "".
func (l *lookups) nameOf(addr netip.Addr) (standsFor, label string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.standIns[addr], l.labels[addr]
}

// note remembers the addresses in a nameserver's reply.
func (l *lookups) note(reply []byte) {
	var m dnsmessage.Message
	if m.Unpack(reply) != nil || len(m.Questions) != 1 {
		return
	}
	name := egress.Canonical(m.Questions[0].Name.String())
	if !egress.IsHostName(name) {
		return // it may have any byte, and would be printed in logs
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.labels == nil || len(l.labels) >= mostLabels {
		l.labels = map[netip.Addr]string{}
	}
	for _, answer := range m.Answers {
		switch body := answer.Body.(type) {
		case *dnsmessage.AResource:
			l.labels[netip.AddrFrom4(body.A)] = name
		case *dnsmessage.AAAAResource:
			l.labels[netip.AddrFrom16(body.AAAA)] = name
		}
	}
}

// answer returns Tenon's own reply to a query. If that is nil, forward says whether the machine's nameserver may get the query.
func (n *Network) answer(query []byte) (reply []byte, forward bool) {
	from := n.opts.Source()
	rules := from.Rules()
	var m dnsmessage.Message
	if m.Unpack(query) != nil || len(m.Questions) != 1 {
		return nil, rules.AllowsDNS()
	}
	q := m.Questions[0]
	name := egress.Canonical(q.Name.String())
	asksAddress := q.Type == dnsmessage.TypeA || q.Type == dnsmessage.TypeAAAA
	m = dnsmessage.Message{
		Header:    dnsmessage.Header{ID: m.ID, Response: true, RecursionDesired: m.RecursionDesired, RecursionAvailable: true},
		Questions: m.Questions,
	}
	switch {
	case asksAddress && egress.IsHostName(name) && from.GoesByName(name):
		if q.Type == dnsmessage.TypeA {
			header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: standInTTL}
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: n.lookups.standInFor(name).As4()}}}
		}
	case rules.Resolves(name):
		return nil, true
	default:
		m.RCode = dnsmessage.RCodeNameError
		if q.Type == dnsmessage.TypeA && egress.IsHostName(name) && !n.isSearched(name) {
			n.opts.Dialer.Refuse(from, name, "refused to look up "+name+": "+from.Explain(name))
		}
	}
	reply, _ = m.Pack() // without a reply, the lookup fails all the same
	return reply, false
}

// isSearched reports whether a resolver has made the name up, by adding one of the machine's search domains to another.
func (n *Network) isSearched(name string) bool {
	return slices.ContainsFunc(n.opts.Machine.Search, func(domain string) bool {
		rest, found := strings.CutSuffix(name, "."+egress.Canonical(domain))
		return found && strings.Contains(rest, ".")
	})
}
