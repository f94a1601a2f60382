package network

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// Nothing here is dialled.
func TestTheAdvisedRulesAllowWhatWasRefused(t *testing.T) {
	_, machine := Resolver("", "")
	nameservers := machine.Nameservers
	n := &Network{opts: Options{Machine: machine}}
	for _, c := range []struct{ rules, asked, want string }{
		{"public", "10.1.2.3:5432", "public,10.1.2.3/32:5432"},
		{"public, host:80", "[fd00:1::5]:443", "public,host:80,fd00:1::5/128:443"},
		{"none", "[::ffff:10.1.2.3]:80", "10.1.2.3/32:80"},
		{"none", "192.0.0.1:6379", "host:6379"},
		{"host:6379", "192.0.0.3:53", "host:6379,public"},
		{"public", "192.0.0.3:22", ""},
		{"0.0.0.0/0", "192.0.0.6:80", ""},
		{"public", "224.0.0.251:5353", ""},
	} {
		rules, _ := egress.Parse(c.rules)
		asked := netip.MustParseAddrPort(c.asked)
		text := n.explain(sourceUnder(t, c.rules), asked)
		_, advised, _ := strings.Cut(text, "kubectl annotate --overwrite namespace shop tenon.dev/egress=")
		if advised != c.want {
			t.Errorf("under %q the advice for %s is %q, want the rules %q", c.rules, c.asked, text, c.want)
		}
		_, before := resolve(rules, asked, nil, nameservers)
		rules, _ = egress.Parse(advised)
		if _, after := resolve(rules, asked, nil, nameservers); before || after != (c.want != "") {
			t.Errorf("%s is allowed under %q: %t, and under %q: %t", c.asked, c.rules, before, advised, after)
		}
	}
}
