package network

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/outbound"
	"github.com/tenon-faas/tenon/internal/tenant"
)

func sourceUnder(t *testing.T, text string) outbound.Source {
	rules, err := egress.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	shop := tenant.New(t.Context(), "shop", "1")
	shop.SetInfo(tenant.Info{Egress: rules})
	return outbound.Source{Tenant: shop}
}

func networkUnder(t *testing.T, rules string) *Network {
	from := sourceUnder(t, rules)
	dialer := outbound.New(outbound.Options{Report: func(*tenant.Tenant, outbound.Event) {}})
	return &Network{opts: Options{Source: func() outbound.Source { return from }, Dialer: dialer}}
}

// message returns a query, with an answer for each address.
func message(name string, kind dnsmessage.Type, answers ...netip.Addr) []byte {
	q := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}
	m := dnsmessage.Message{Questions: []dnsmessage.Question{q}}
	for _, addr := range answers {
		header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
		m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
	}
	data, _ := m.Pack()
	return data
}

func TestOnlyAHostNameLabelsAnAddress(t *testing.T) {
	addr := netip.MustParseAddr("203.0.113.1")
	for name, want := range map[string]string{"API.example.test.": "api.example.test", "a\n\x1b[2J.example.test.": ""} {
		var l lookups
		l.note(message(name, dnsmessage.TypeA, addr))
		if _, label := l.nameOf(addr); label != want {
			t.Errorf("%q gives the label %q, want %q", name, label, want)
		}
	}
}

func FuzzOnlyAllowedNamesAreAnsweredOrForwarded(f *testing.F) {
	for _, name := range []string{"x.Allowed.test.", "allowed.test.", "other.test."} {
		f.Add(message(name, dnsmessage.TypeA))
		f.Add(message(name, dnsmessage.TypeTXT))
	}
	f.Add([]byte("no query"))
	f.Fuzz(func(t *testing.T, query []byte) {
		n := networkUnder(t, "*.allowed.test")
		reply, forward := n.answer(query)
		var asked, answered dnsmessage.Message
		if asked.Unpack(query) != nil || len(asked.Questions) != 1 {
			if forward || reply != nil {
				t.Error("what is no query is forwarded or answered")
			}
			return
		}
		name := egress.Canonical(asked.Questions[0].Name.String())
		allowed := strings.HasSuffix(name, ".allowed.test")
		if reply != nil && (answered.Unpack(reply) != nil || answered.ID != asked.ID) {
			t.Fatalf("the reply for %q is %x", name, reply)
		}
		if got := forward || reply != nil && answered.RCode == dnsmessage.RCodeSuccess; got != allowed {
			t.Errorf("%q is forwarded: %t, and answered with %v", name, forward, answered.RCode)
		}
		for _, answer := range answered.Answers {
			if standsFor, _ := n.lookups.nameOf(netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A)); standsFor != name {
				t.Errorf("the answer for %q stands for %q", name, standsFor)
			}
		}
	})
}
