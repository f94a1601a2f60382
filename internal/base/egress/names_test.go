package egress_test

import (
	"net/netip"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

func parse(t *testing.T, text string) egress.Rules {
	t.Helper()
	rules, err := egress.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// Nothing here is dialled.
func TestANameAllowsOnlyItsPublicAddresses(t *testing.T) {
	const public, private = "203.0.113.1:443", "10.1.2.3:443"
	own := []netip.Addr{netip.MustParseAddr("203.0.113.9")}
	for _, c := range []struct {
		tenant, narrowed, host, to string
		resolves, allowed          bool
	}{
		{"API.a.test.", "", "api.a.test", public, true, true},
		{"api.a.test:80", "", "api.a.test", public, true, false},
		{"api.a.test", "", "x.api.a.test", public, false, false},
		{"*.a.test", "", "x.y.a.test", public, true, true},
		{"*.a.test", "", "a.test", public, false, false},
		{"*.a.test", "", "nota.test", public, false, false},
		{"key.test", "", egress.Canonical("\u212aey.test"), public, false, false},
		{"a.test", "", "a.test", private, true, false},
		{"a.test", "", "a.test", "[::ffff:10.1.2.3]:443", true, false},
		{"a.test", "", "a.test", "203.0.113.9:443", true, false},
		{"a.test 10.1.2.3:443", "", "a.test", private, true, true},
		{"a.test 0.0.0.0/0", "", "a.test", "127.0.0.1:443", true, false},
		{"a.test host:443", "", "a.test", "127.0.0.1:443", true, true},
		{"public", "a.test", "a.test", public, true, true},
		{"public", "a.test", "b.test", public, false, false},
		{"public", "a.test", "a.test", private, true, false},
		{"10.0.0.0/8", "a.test", "a.test", private, true, true},
		{"10.0.0.0/8", "a.test", "a.test", public, true, false},
		{"a.test", "none", "a.test", public, false, false},
		{"a.test", "public", "b.test", public, false, false},
		{"none", "a.test", "a.test", public, false, false},
	} {
		rules, to := parse(t, c.tenant), netip.MustParseAddrPort(c.to)
		if c.narrowed != "" {
			rules = parse(t, c.narrowed).Within(rules)
		}
		if resolves, allowed := rules.Resolves(c.host), rules.AllowsNamed(c.host, to, own); resolves != c.resolves || allowed != c.allowed {
			t.Errorf("%+v: it resolves: %t, and is allowed: %t", c, resolves, allowed)
		}
		if c.to == public && rules.AllowsConnection(to, own) {
			t.Errorf("%+v: the bare address is allowed", c)
		}
	}
}

func TestBeyondNamesTheRuleThatAsksForMore(t *testing.T) {
	for _, c := range []struct{ tenant, asked, want string }{
		{"none", "none", ""},
		{"none", "a.test", "a.test"},
		{"public", "a.test *.b.test:443 203.0.113.0/24 public", ""},
		{"public", "a.test 10.0.0.0/8", "10.0.0.0/8"},
		{"public", "host:80", "host:80"},
		{"*.a.test", "x.a.test:443 *.y.a.test *.a.test", ""},
		{"*.a.test", "a.test", "a.test"},
		{"a.test", "*.a.test", "*.a.test"},
		{"a.test:443", "a.test", "a.test"},
		{"a.test", "public", "public"},
		{"10.1.0.0/16:5432 host:80", "10.1.2.3:5432 host:80", ""},
		{"10.1.0.0/16:5432", "10.1.2.3", "10.1.2.3"},
	} {
		if got := parse(t, c.asked).Beyond(parse(t, c.tenant)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
