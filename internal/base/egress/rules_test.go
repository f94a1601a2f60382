package egress_test

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// Nothing here is dialled.
func TestRulesAllowWhatTheySayAndNoMore(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.9"), netip.MustParseAddr("2001:db8::9")}
	const inside = `127.0.0.1:80 127.9.9.9:80 0.0.0.0:80 0.1.2.3:80 [::]:80 [::1]:80 [::ffff:127.0.0.1]:80 [::127.0.0.1]:80
		169.254.1.1:80 [::ffff:169.254.1.1]:80 [fe80::1%eth0]:80 [fec0::1]:80 [fd00::1]:80 [ff02::1]:80 [64:ff9b::a9fe:101]:80
		[2002:7f00:1::]:80 [2001:0:1::1]:80 224.0.0.1:80 255.255.255.255:80 10.96.0.1:80 172.31.0.1:80 192.168.1.1:80
		100.64.0.1:80 192.0.0.1:80 198.19.0.1:80 168.63.129.16:80 203.0.113.9:80 [::ffff:203.0.113.9]:80 [2001:db8::9]:80`
	for text, c := range map[string]struct{ allowed, refused string }{
		"none":                       {"", "203.0.113.1:80 [2001:db8::1]:80 " + inside},
		"host:80":                    {"", "203.0.113.1:80 " + inside},
		" Public\r\n":                {"203.0.113.1:80 172.32.0.1:1 [::ffff:203.0.113.1]:80 [2001:db8::1]:443", inside},
		"10.1.0.0/16":                {"10.1.0.0:1 10.1.255.255:9", "10.2.0.0:1 203.0.113.1:80"},
		"10.1.0.0/16:5432, public,":  {"10.1.2.3:5432 203.0.113.1:80", "10.1.2.3:5433"},
		"10.1.2.3:5432 10.1.2.4":     {"10.1.2.3:5432 10.1.2.4:1", "10.1.2.3:1 10.1.2.5:5432"},
		"fd00:1::/32:443":            {"[fd00:1::5]:443", "[fd00:1::5]:80 [fd00:2::5]:443"},
		"[fd00:1::/32]:443,fd00::5":  {"[fd00:1::5]:443 [fd00::5]:1", "[fd00::6]:1"},
		"[fd00::5]:443, fd00:2::/32": {"[fd00::5]:443 [fd00:2::1]:7", "[fd00::5]:80"},
	} {
		rules, err := egress.Parse(text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		}
		for want, list := range map[bool]string{true: c.allowed, false: c.refused} {
			for to := range strings.FieldsSeq(list) {
				if rules.Allows(netip.MustParseAddrPort(to), own) != want {
					t.Errorf("under %q, %s is allowed: %t", text, to, !want)
				}
			}
		}
	}
}

func TestRulesThatDoNotParseAllowNothing(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "public,none": "beside", "public,pubilc": `"pubilc" is not`, "public,host": "is not", "host:0": "port",
		"host:65536": "port",
		"host:*":     "port", "public:443": "is not", "db.*.com:5432": "is not", "10.1.2.3/8": "write 10.1.2.3/32 or 10.0.0.0/8",
		"10.0.0.0/33": "is not", "10.0.0.0/8:": "port", "10.0.0.0/8:80-90": "port", "127.0.0.1:5432": "host:PORT",
		"::ffff:0:0/96": "is not", "https://api.example.com": "is a URL", "*": "is not", "*.com": "is not", "10.1.2": "is not",
		"api.example.com/v1": "is not", "api.example.com:0": "port", "bücher.example": "is not",
	} {
		if rules, err := egress.Parse(text); err == nil || !strings.Contains(err.Error(), want) ||
			!reflect.DeepEqual(rules, egress.Rules{}) {
			t.Errorf("%q gives %v and %v, want nothing and an error with %q", text, rules, err, want)
		}
	}
}

func FuzzRulesReadBackAlike(f *testing.F) {
	f.Add("public, 10.0.0.0/8:5432 [fd00::1]:1,host:80")
	f.Add("API.example.com.:443 *.example.org")
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := egress.Parse(text)
		if again, err := egress.Parse(rules.String()); err != nil || !reflect.DeepEqual(again, rules) {
			t.Errorf("%q gives %+v, and then %+v and %v", text, rules, again, err)
		}
		if beyond := rules.Beyond(rules); beyond != "" {
			t.Errorf("%q of %q asks for more than they allow", beyond, text)
		}
		for _, name := range rules.Names {
			if rules.AllowsNamed(name.Host, netip.MustParseAddrPort("10.1.2.3:443"), nil) && len(rules.Ranges) == 0 {
				t.Errorf("%q allows a private address", text)
			}
		}
	})
}
