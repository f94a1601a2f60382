package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

const (
	keyedHost, otherHost = "api.example.test", "other.example.test"
	keyedURL             = "https://" + keyedHost + "/"
	// keyPrefix begins the value of each credential. The hosts answer with the rest, and so do not give it away.
	keyPrefix = "Bearer s3same-"
)

// apiCaller has ways to call a host. raw sends text, over TLS if there is a name for that, and trusts any certificate.
const apiCaller = `
const net = require('node:net'), tls = require('node:tls');
const ways = {
  fetch: async ({url}) => (await fetch(url, {headers: {Authorization: 'own'}})).text(),
  stream: async ({url}) => {
    const reader = (await fetch(url + 'stream')).body.getReader(), next = async () => Buffer.from((await reader.read()).value);
    const first = await next();
    await fetch(url + 'release');
    return first + await next();
  },
  raw: ({host, port, name, text}) => new Promise(done => {
    let got = '';
    const c = name ? tls.connect({host, port, servername: name, rejectUnauthorized: false}) : net.connect(port, host);
    c.on('data', d => got += d).on('error', () => {}).on('close', () => done(got || 'cut')).write(text);
  }),
};
module.exports = async ({request: {query}}) => ({status: 200, body: await ways[query.way](query).catch(e => 'failed: ' + (e.cause ?? e))});`

func fetchPath(to string) string { return "/call?way=fetch&url=" + url.QueryEscape(to) }

func rawPath(host, port, tlsName, requestLine, hostHeader string) string {
	text := requestLine + " HTTP/1.1\r\nHost: " + hostHeader + "\r\nConnection: close\r\n\r\n"
	return "/call?" + url.Values{"way": {"raw"}, "host": {host}, "port": {port}, "name": {tlsName}, "text": {text}}.Encode()
}

// trustedCertificate makes one for keyedHost and otherHost, which the servers that this process starts will trust.
func trustedCertificate(t *testing.T) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, DNSNames: []string{keyedHost, otherHost}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	file := filepath.Join(t.TempDir(), "roots.pem")
	must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	must(t, os.Setenv("SSL_CERT_FILE", file)) // OwnNetwork has given the test a process of its own
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// serveHosts answers on ports 80, 443 and 8443 with "key=" and what it has got. A credential in a wrong place fails the test.
func serveHosts(t *testing.T) {
	released := make(chan struct{})
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{trustedCertificate(t)}}, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			key, isCredential := strings.CutPrefix(strings.Join(r.Header.Values("Authorization"), "+"), keyPrefix)
			inPlace := r.TLS != nil && r.TLS.ServerName == keyedHost && r.Host == keyedHost && strings.HasPrefix(r.RequestURI, "/")
			if isCredential && (!inPlace || r.Method != http.MethodGet) {
				t.Errorf("the credential came with %s %s for %s", r.Method, r.RequestURI, r.Host)
			}
			switch r.URL.Path {
			case "/away":
				http.Redirect(w, r, "https://"+otherHost, http.StatusFound)
			case "/release":
				close(released)
			case "/stream":
				fmt.Fprint(w, "begun,")
				_ = http.NewResponseController(w).Flush()
				select {
				case <-released:
				case <-r.Context().Done():
				}
			}
			fmt.Fprintf(w, "key=%s;", key)
		}),
	}
	t.Cleanup(func() { server.Close() })
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.TLSConfig.NextProtos = []string{"h2", "http/1.1"}
	for _, port := range []string{"80", "443", "8443"} {
		listener, err := net.Listen("tcp", ":"+port)
		must(t, err)
		if port != "80" {
			listener = tls.NewListener(listener, server.TLSConfig)
		}
		go func() { _ = server.Serve(listener) }()
	}
}

func allowEgress(t *testing.T, p *platform.Platform, n *platform.Tenant, rules string) {
	t.Helper()
	body, err := json.Marshal(map[string]any{"egress": strings.Fields(rules)})
	must(t, err)
	operatorAPI(t, p, n).expect("PUT ", string(body), http.StatusOK)
}

func createCredential(p *platform.Platform, n *platform.Tenant, host, stdin string) platform.Result {
	cmd := p.Command("credential", "create", "-n", n.Name, "--host", host, "--header", "authorization")
	cmd.Stdin = strings.NewReader(stdin)
	return p.Run(cmd)
}

// curlInBuild deploys a function that answers with what its build has got from keyedHost.
func curlInBuild(p *platform.Platform, n *platform.Tenant) {
	n.Deploy("built", platform.Entry("hello.sh"), buildFrom(p, platform.Binary, platform.Zip(map[string]string{
		"hello.sh": `cat "$(dirname "$0")/got"`, "build.sh": "curl -fsSk -o got " + keyedURL,
	})))
}

func TestStandaloneEgressByName(t *testing.T) {
	suite.OwnNetwork(t, func() {
		serveHosts(t)
		port, reached := echo(t, "")
		var answers, asked sync.Map
		answers.Store("inside.example.test.", platform.PrivateIPv4)
		answers.Store("own.example.org.", platform.MachineIPv4)
		answers.Store("loop.example.org.", "127.0.0.1")
		serveDNSBy(t, func(name string) string {
			asked.Store(name, true)
			if addr, special := answers.Load(name); special {
				return addr.(string)
			}
			return platform.PublicIPv4
		})
		p := suite.Dedicated(t, "--isolation=strict")
		shop := p.Onboard("shop")
		api := operatorAPI(t, p, shop)
		for _, rule := range []string{"https://api.example.test", "*", "api.*.test", "api.example.test:99999"} {
			api.expect("PUT ", `{"egress": ["`+rule+`"]}`, http.StatusUnprocessableEntity, "egress")
		}
		allowEgress(t, p, shop, "API.example.test:443 *.example.org inside.example.test")
		deployDialler(shop)
		shop.Deploy("call", platform.Code(platform.Node, apiCaller))
		curlInBuild(p, shop)

		for _, host := range []string{keyedHost, "inside.example.test", "own.example.org", "loop.example.org", platform.PublicIPv4} {
			shop.Expect(dialPath("tcp", host, port), "ECONNREFUSED")
		}
		for _, host := range []string{otherHost, "example.org", "notexample.org", "a." + keyedHost} {
			shop.Expect(dialPath("tcp", host, port), "ENOTFOUND")
			if _, leaked := asked.Load(host + "."); leaked {
				t.Errorf("the resolver was asked for %s", host)
			}
		}
		shop.Expect(dialPath("udp", "a.example.org", port), "ECONNREFUSED")
		if reached.Load() != 0 {
			t.Error("a connection got through")
		}
		shop.Expect(dialPath("fetch", "a.b.example.org", port), "3000000")
		shop.WaitForStatus(rawPath(keyedHost, "443", keyedHost, "GET /", keyedHost), http.StatusOK, "key=;")
		shop.Expect(rawPath(keyedHost, "443", otherHost, "GET /", otherHost), "cut")
		shop.WaitForBody("/built", "key=;")

		shop.Expect(dialPath("hold", "fickle.example.org", port), "connected")
		answers.Store("fickle.example.org.", platform.PrivateIPv4)
		shop.Expect(dialPath("tcp", "fickle.example.org", port), "ECONNREFUSED")
		shop.Expect(dialPath("held", "", 0), "1")
		allowEgress(t, p, shop, fmt.Sprintf("inside.example.test %s:%d", platform.PrivateIPv4, port))
		shop.WaitForBody(dialPath("held", "", 0), "0")
		shop.Expect(dialPath("fetch", "inside.example.test", port), "3000000")

		waitForLogs(p, shop, "dial", "refused to look up "+otherHost, "its address, "+platform.PrivateIPv4+", is not public",
			"cut a connection to fickle.example.org", fmt.Sprintf("a.b.example.org:%d has ended; it sent 3000", port))
		waitForLogs(p, shop, "call", `asks for "`+otherHost)
		table := cli(shop, "tenant outbound").OK()
		for _, row := range []string{`a.b.example.org:\d+ +1 +3000\d{3} +30\d{5} `, otherHost + ` +0 +0 +0 +1`, `fickle\S+ +1 +0 +0 +2`} {
			if !regexp.MustCompile(`(?m)^` + row).MatchString(table) {
				t.Errorf("no row is like %s:\n%s", row, table)
			}
		}
		shop.Offboard()
		shop.WaitForNothingHeld()
	})
}

// credentialShop returns a tenant that may reach *.example.test, and has the credential "first" for keyedHost.
func credentialShop(t *testing.T) (*platform.Platform, *platform.Tenant) {
	serveHosts(t)
	serveDNSBy(t, func(string) string { return platform.PublicIPv4 })
	p := suite.Dedicated(t, "--isolation=strict")
	shop := p.Onboard("shop")
	allowEgress(t, p, shop, "*.example.test")
	createCredential(p, shop, keyedHost, "\ufeff"+keyPrefix+"first\r\n").OK("Authorization")
	return p, shop
}

func TestStandaloneCredentialsReachTheHostFromUnchangedCode(t *testing.T) {
	suite.OwnNetwork(t, func() {
		p, shop := credentialShop(t)
		const (
			nodeFetch = `fetch('` + keyedURL + `').then(r => r.text())`
			python    = "import urllib.request\nfrom pip._vendor import requests\n" +
				"def main(): return urllib.request.urlopen('" + keyedURL + "').read().decode() + requests.get('" + keyedURL + "').text\n"
		)
		shop.Deploy("call", platform.PoolSize(1), platform.Code(platform.Node, apiCaller))
		shop.Deploy("python", platform.PoolSize(1), platform.Code(platform.Python, python))
		shop.Deploy("curl", platform.Code(platform.Binary, "#!/bin/sh\ncurl -sS "+keyedURL+" 2>&1"))
		shop.Deploy("go", platform.Entry("Handler"), buildFrom(p, platform.Go, []byte(`package main
			import ("io"; "net/http")
			func Handler(w http.ResponseWriter, _ *http.Request) {
				if r, err := http.Get("`+keyedURL+`"); err != nil { io.WriteString(w, err.Error()) } else { io.Copy(w, r.Body) }
			}`)))
		shop.Deploy("program", platform.Code(platform.Node, platform.Zip(map[string]string{
			"app.js": `require('http').createServer(async (_, w) => w.end(await ` + nodeFetch + `)).listen(process.env.PORT)`,
		})), platform.Function(func(f *v1.FunctionSpec) { f.Style, f.Command = v1.StyleProgram, "node app.js" }))
		for path, want := range map[string]string{
			fetchPath(keyedURL): "key=first;", "/python": "key=first;key=first;", "/curl": "key=first;", "/program": "key=first;",
		} {
			shop.WaitForStatus(path, http.StatusOK)
			shop.Expect(path, want)
		}
		shop.Expect("/call?way=stream&url="+keyedURL, "begun,key=first;")
		p.CLI(execIn(shop, "--name call", "node", "-e", nodeFetch+".then(console.log)")...).OK("key=first;")

		api := operatorAPI(t, p, shop)
		for _, c := range []struct{ language, code, egress, want string }{
			{"node", nodeFetch + ".then(console.log)", "", "key=first;"},
			{"python", python + "print(main())", "", "key=first;key=first;"},
			{"shell", "curl -sS " + keyedURL, keyedHost + ":443", "key=first;"},
			{"shell", "curl -sS " + keyedURL, otherHost, "Could not resolve"},
			{"shell", "curl -sS " + keyedURL, "none", "Could not resolve"},
		} {
			body, err := json.Marshal(wire.OneOffExecution{
				Execution:    wire.Execution{Language: c.language, Code: c.code},
				Surroundings: wire.Surroundings{Egress: strings.Fields(c.egress)},
			})
			must(t, err)
			api.expect("POST /exec", string(body), http.StatusOK, c.want)
		}
		buildReaches(p, shop, "go", v1.BuildSucceeded)
		shop.WaitForBody("/go", "key=first;")

		cli(shop, "tenant export -o out").OK()
		for place, text := range map[string]string{
			"an instance": p.CLI(execIn(shop, "--name call", "sh", "-c",
				"env; grep -rh '' /configs /secrets /tmp /proc/[0-9]*/environ -a; true")...).OK("SSL_CERT_FILE", "BEGIN CERTIFICATE"),
			"the API":       api.expect("GET /credentials", "", http.StatusOK, keyedHost).Body + api.expect("GET ", "", http.StatusOK).Body,
			"the Namespace": p.Kubectl("get", "namespace", shop.Name, "-o", "yaml").OK(v1.AnnotationCredentials),
			"the export":    p.Run(p.Program("grep", "-rah", "", "out")).OK("python"),
			"the log":       p.Log(),
		} {
			if strings.Contains(text, "s3same") || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(keyPrefix[:12]))) {
				t.Errorf("%s has the value", place)
			}
		}
	})
}

func TestStandaloneACredentialGoesNowhereElseAndEndsWithItsNamespace(t *testing.T) {
	suite.OwnNetwork(t, func() {
		p, shop := credentialShop(t)
		const impostor = "impostor.example.test" // which the hosts' certificate does not name
		createCredential(p, shop, impostor, keyPrefix+"impostor").OK()
		createCredential(p, shop, "*.example.test", "x").Fails("not one host")
		createCredential(p, shop, keyedHost, "two\nlines").Fails("one line")
		createCredential(p, shop, keyedHost, "\n").Fails("no value")
		// Node has roots of its own, and the hosts' certificate is not among them.
		shop.Deploy("call", platform.Code(platform.Node, "process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';"+apiCaller), oneInstance)
		curlInBuild(p, shop)
		shop.WaitForBody(fetchPath(keyedURL), "key=first;")
		for path, want := range map[string]string{
			fetchPath(keyedURL + "away"):                                            "key=;",
			fetchPath("https://" + otherHost):                                       "key=own;",
			fetchPath("http://" + keyedHost):                                        "key=own;",
			fetchPath("https://" + keyedHost + ":8443"):                             "key=own;",
			fetchPath("https://" + impostor):                                        "its certificate is not valid",
			rawPath(keyedHost, "443", keyedHost, "GET /", otherHost):                "421 ",
			rawPath(keyedHost, "443", keyedHost, "GET https://a.test", keyedHost):   "421 ",
			rawPath(keyedHost, "443", keyedHost, "GET a:http://a.test/", keyedHost): "is no path",
			rawPath(keyedHost, "443", keyedHost, "TRACE /", keyedHost):              "405 ",
			rawPath(keyedHost, "443", otherHost, "GET /", keyedHost):                "cut",
			rawPath(otherHost, "443", keyedHost, "GET /", keyedHost):                "key=;",
			rawPath(keyedHost, "443", "", "GET /", keyedHost):                       "400 ",
		} {
			shop.ExpectStatus(path, http.StatusOK, want)
		}
		shop.WaitForBody("/built", "key=;")
		waitForLogs(p, shop, "call", "the answer to TRACE", "its certificate is not valid")

		// Node keeps its connection, so these changes reach one that is open.
		createCredential(p, shop, keyedHost, keyPrefix+"second").OK()
		shop.Expect(fetchPath(keyedURL), "key=second;")
		cli(shop, "credential delete --header Authorization --host "+keyedHost).OK()
		shop.Expect(fetchPath(keyedURL), "key=own;")
		createCredential(p, shop, keyedHost, keyPrefix+"third").OK()
		shop.WaitForBody(fetchPath(keyedURL), "key=third;")

		p.Restart("--isolation=strict")
		shop.WaitForBody(fetchPath(keyedURL), "key=third;")
		shop.Offboard()
		shop.WaitForNothingHeld()
		shop.Onboard()
		shop.WaitForBody(fetchPath(keyedURL), "key=third;")

		var ns corev1.Namespace
		shop.Read(&ns, shop.Name)
		getsNone := func(n *platform.Tenant) {
			t.Helper()
			allowEgress(t, p, n, keyedHost)
			n.Deploy("call", platform.Code(platform.Node, apiCaller))
			n.WaitForStatus(rawPath(keyedHost, "443", keyedHost, "GET /", keyedHost), http.StatusOK, "key=;")
			n.Annotate(v1.AnnotationCredentials, ns.Annotations[v1.AnnotationCredentials])
			n.WaitForBody(fetchPath(keyedURL), "key=own;")
			waitForLogs(p, n, "call", "create it again")
		}
		getsNone(p.Onboard("bakery"))
		shop.DeleteNamespace()
		shop.WaitForNoNamespace()
		shop.CreateNamespace()
		shop.Onboard()
		getsNone(shop)

		p.Restart("--isolation=trusted")
		createCredential(p, shop, keyedHost, keyPrefix+"bare").Fails("--isolation=trusted")
	})
}
