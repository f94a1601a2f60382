package network

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// Nothing here is dialled.
func TestWhereAnAddressLeads(t *testing.T) {
	files, machine := Resolver("10.0.0.5 db", "search example.test\nnameserver 127.0.0.53\nnameserver fd00::53")
	if got, want := files["/etc/resolv.conf"], "search example.test\nnameserver 192.0.0.3\nnameserver 192.0.0.4\n"; got != want {
		t.Errorf("resolv.conf is %q, want %q", got, want)
	}
	if hosts := files["/etc/hosts"]; !strings.HasPrefix(hosts, "10.0.0.5 db\n") ||
		!strings.Contains(hosts, "\n192.0.0.1 "+egress.HostName) {
		t.Errorf("hosts is %q", hosts)
	}
	for _, c := range []struct{ rules, asked, want string }{
		{"public", "192.0.0.3:53", "127.0.0.53:53"},
		{"10.0.0.0/8", "192.0.0.4:53", "[fd00::53]:53"},
		{"public", "192.0.0.3:22", ""},
		{"none", "192.0.0.3:53", ""},
		{"host:53", "192.0.0.3:53", ""},
		{"host:5432", "192.0.0.1:5432", "127.0.0.1:5432"},
		{"host:5432", "192.0.0.1:8880", ""},
		{"host:5432", "127.0.0.1:5432", ""},
		{"0.0.0.0/0 ::/0", "192.0.0.1:8880", ""},
		{"0.0.0.0/0 ::/0", "127.0.0.1:8880", ""},
		{"0.0.0.0/0 ::/0", "0.0.0.0:8880", ""},
		{"0.0.0.0/0 ::/0", "[::ffff:127.0.0.1]:8880", ""},
		{"0.0.0.0/0 ::/0", "[::]:8880", ""},
		{"0.0.0.0/0 ::/0", "10.0.0.5:80", "10.0.0.5:80"},
		{"public", "169.254.1.1:80", ""},
	} {
		rules, _ := egress.Parse(c.rules)
		to, allowed := resolve(rules, netip.MustParseAddrPort(c.asked), nil, machine.Nameservers)
		if allowed != (c.want != "") || allowed && to.String() != c.want {
			t.Errorf("under %q, %s leads to %s (allowed: %t), want %q", c.rules, c.asked, to, allowed, c.want)
		}
	}
}
