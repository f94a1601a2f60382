package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// dialler answers with what it gets from ?host= and ?port=, or with the error's code.
const dialler = `
const net = require('node:net'), dgram = require('node:dgram');
const held = [];
const ways = {
  tcp: (host, port, done) => { const c = net.connect(port, host, () => { c.destroy(); done('connected') }).on('error', e => done(e.code ?? 'failed')) },
  hold: (host, port, done) => { const c = net.connect(port, host, () => { held.push(c.resume()); done('connected') }).on('error', e => done(e.code)) },
  held: (host, port, done) => done(String(held.filter(c => !c.destroyed).length)),
  drop: (host, port, done) => { held.forEach(c => c.destroy()); done('dropped') },
  fetch: (host, port, done) => fetch('http://' + host + ':' + port, {method: 'POST', body: 'x'.repeat(3e6)})
    .then(r => r.text()).then(text => done(String(text.length)), e => done(e.cause.code)),
  udp: (host, port, done) => {
    const s = dgram.createSocket(net.isIPv6(host) ? 'udp6' : 'udp4'), end = text => { s.close(); done(text) };
    s.on('message', m => end(String(m))).on('error', e => end(e.code)).connect(port, host, () => s.send('ping'));
  },
};
module.exports = async ({request: {query}}) => ({status: 200, body: await new Promise(done => ways[query.way](query.host, Number(query.port), done))});`

func dialPath(way, host string, port int) string {
	return "/dial?" + url.Values{"way": {way}, "host": {host}, "port": {strconv.Itoa(port)}}.Encode()
}

func deployDialler(n *platform.Tenant) {
	n.Deploy("dial", platform.Code(platform.Node, dialler), platform.Function(func(f *v1.FunctionSpec) { f.Concurrency, f.RetainPods = 1, 1 }))
	n.WaitForBody(dialPath("held", "", 0), "0")
}

// echo answers HTTP with the request's body, and counts the connections that reach it.
func echo(t *testing.T, host string) (port int, reached *atomic.Int32) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	must(t, err)
	reached = new(atomic.Int32)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				reached.Add(1)
			}
		},
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().(*net.TCPAddr).Port, reached
}

func serveUDP(t *testing.T, host string, port int, answer func([]byte) []byte) {
	conn, err := net.ListenPacket("udp", net.JoinHostPort(host, strconv.Itoa(port)))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	go func() {
		for datagram := make([]byte, 4096); ; {
			n, from, err := conn.ReadFrom(datagram)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(datagram[:n]), from)
		}
	}()
}

// serveDNS answers for IPv4 addresses by name, and counts the queries.
func serveDNS(t *testing.T, names map[string]string) *atomic.Int32 {
	var queries atomic.Int32
	serveDNSBy(t, func(name string) string {
		queries.Add(1)
		return names[name]
	})
	return &queries
}

// serveDNSBy asks addressOf about the name in every query.
func serveDNSBy(t *testing.T, addressOf func(name string) string) {
	serveUDP(t, platform.Nameserver, 53, func(query []byte) []byte {
		var m dnsmessage.Message
		if m.Unpack(query) != nil || len(m.Questions) != 1 {
			return nil
		}
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		q := m.Questions[0]
		if addr, err := netip.ParseAddr(addressOf(q.Name.String())); err == nil && q.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: addr.As4()}}}
		}
		reply, _ := m.Pack()
		return reply
	})
}

func TestStandaloneStrictNetworkReachesWhatIsAllowed(t *testing.T) {
	suite.OwnNetwork(t, func() {
		port, reached := echo(t, "")
		for _, host := range []string{platform.PublicIPv4, platform.PrivateIPv4, "127.0.0.1"} {
			serveUDP(t, host, port, func(ping []byte) []byte { return append(ping, " pong"...) })
		}
		queries := serveDNS(t, map[string]string{"shop.example.test.": platform.PublicIPv4, "inside.example.test.": platform.PrivateIPv4})
		p := suite.Dedicated(t, "--isolation=strict")
		shop, bakery := p.Onboard("shop"), p.Onboard("bakery")
		deployDialler(shop)
		deployDialler(bakery)

		refused := func(n *platform.Tenant, hosts ...string) {
			t.Helper()
			before := reached.Load()
			for _, host := range hosts {
				n.Expect(dialPath("tcp", host, port), "ECONNREFUSED")
			}
			if reached.Load() != before {
				t.Errorf("a connection to one of %v got through", hosts)
			}
		}
		refused(shop, "127.0.0.1", "::1", "0.0.0.0", "host.tenon.internal", platform.PrivateIPv4, "::ffff:"+platform.PrivateIPv4, "inside.example.test", platform.MachineIPv4)
		shop.Expect(dialPath("udp", platform.PrivateIPv4, port), "ECONNREFUSED")
		waitForLogs(p, shop, "dial", fmt.Sprintf("refused a connection to %s:%d", platform.PrivateIPv4, port), v1.AnnotationEgress)
		for _, host := range []string{platform.PublicIPv4, "[" + platform.PublicIPv6 + "]", "shop.example.test"} {
			shop.Expect(dialPath("fetch", host, port), "3000000")
		}
		shop.Expect(dialPath("udp", platform.PublicIPv4, port), "ping pong")
		shop.Expect(dialPath("tcp", platform.PublicIPv4, 1), "ECONNREFUSED") // allowed, but nobody listens

		// A change holds at once, for its tenant alone, and for what is open.
		shop.Expect(dialPath("hold", platform.PublicIPv4, port), "connected")
		bakery.Expect(dialPath("hold", platform.PublicIPv4, port), "connected")
		shop.Annotate(v1.AnnotationEgress, fmt.Sprintf("10.1.0.0/16:%d, host:%[1]d", port))
		shop.WaitForBody(dialPath("held", "", 0), "0")
		bakery.Expect(dialPath("held", "", 0), "1")
		for _, host := range []string{"inside.example.test", "host.tenon.internal"} {
			shop.Expect(dialPath("fetch", host, port), "3000000")
			shop.Expect(dialPath("udp", host, port), "ping pong")
		}
		refused(shop, platform.PublicIPv4, platform.PublicIPv6)
		refused(bakery, platform.PrivateIPv4, "host.tenon.internal")
		other, _ := echo(t, "")
		shop.Expect(dialPath("tcp", "host.tenon.internal", other), "ECONNREFUSED")

		// A mistake closes the network, names included.
		shop.Annotate(v1.AnnotationEgress, "public, 10.1.2.3/8")
		p.Eventually("the mistake to be reported", func() error {
			if out := p.Kubectl("get", "fissiontenants", "-o", "yaml").OK(); !strings.Contains(out, "10.1.2.3/32") {
				return errors.New(out)
			}
			return nil
		})
		refused(shop, platform.PublicIPv4, platform.PrivateIPv4, "host.tenon.internal")
		before := queries.Load()
		shop.Expect(dialPath("tcp", "shop.example.test", port), "ENOTFOUND")
		if queries.Load() != before {
			t.Error("a query got through")
		}
		shop.WaitForLedger("to hold no connection", func(l wire.Tenant) bool { return l.Holds["outboundConnections"] == 0 })

		bakery.WaitForLedger("to hold a connection", func(l wire.Tenant) bool { return l.Holds["outboundConnections"] == 1 })
		bakery.Offboard()
		bakery.WaitForNothingHeld()
	})
}

func TestStandaloneStrictBuildsHaveTheTenantsNetwork(t *testing.T) {
	suite.NeedWalls(t)
	port, reached := echo(t, "127.0.0.1")
	cache := t.TempDir()
	p := suite.Dedicated(t, "--isolation=strict", "--egress=none", "--build-env=PIP_CACHE_DIR="+cache)
	shop := p.Onboard("shop")
	shop.Deploy("app", platform.Entry("hello.sh"), buildFrom(p, platform.Binary, platform.Zip(map[string]string{
		"hello.sh": `cat "$(dirname "$0")/got"`,
		"build.sh": fmt.Sprintf(`test ! -e %s && test -z "$PIP_CACHE_DIR" && curl -fsS -o got -d fetched http://host.tenon.internal:%d/`, cache, port),
	})))
	shop.WaitForProblem(&v1.Package{}, "app", "BuildFailed")
	shop.CLI("pkg", "info", "--name", "app").OK(fmt.Sprint("refused a connection to host.tenon.internal:", port))
	if reached.Load() != 0 {
		t.Error("the build got through")
	}
	shop.Annotate(v1.AnnotationEgress, fmt.Sprint("host:", port))
	shop.CLI("pkg", "rebuild", "--name", "app").OK()
	shop.WaitForBody("/app", "fetched")
}

func TestStandaloneStrictConnectionsCountAgainstTheShare(t *testing.T) {
	suite.NeedWalls(t)
	port, _ := echo(t, "127.0.0.1")
	flags := []string{"--isolation=strict", fmt.Sprint("--egress=host:", port)}
	p := suite.Dedicated(t, flags...)
	p.LimitOpenFiles(1024, flags...)
	shop, bakery := p.Onboard("shop"), p.Onboard("bakery")
	deployDialler(shop)
	deployDialler(bakery)

	hold, held := dialPath("hold", "host.tenon.internal", port), 0
	for ; shop.Get(hold).Body == "connected"; held++ {
		if held > 512 {
			t.Fatal("nothing is refused")
		}
	}
	waitForLogs(p, shop, "dial", "its share of the server's connections")
	bakery.Expect(hold, "connected")
	bakery.Expect(dialPath("drop", "", 0), "dropped")
	shop.WaitForBody(dialPath("drop", "", 0), "dropped")
	shop.WaitForLedger("to hold no connection", func(l wire.Tenant) bool { return l.Holds["outboundConnections"] == 0 })
	shop.Expect(hold, "connected")
}
