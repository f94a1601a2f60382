package e2e_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// podExec runs code once, or in the sandbox at a path, and requires texts in the result.
func podExec(t *testing.T, p *platform.Platform, n *platform.Tenant, sandbox, request string, texts ...string) {
	t.Helper()
	reply := p.Admin().Do(platform.Request{Method: http.MethodPost, Path: "/api/tenants/" + n.Name + sandbox + "/exec", Body: request})
	if reply.Status != http.StatusOK || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(reply.Body, text) }) {
		t.Errorf("%.200s: got %v, want %q", request, reply, texts)
	}
}

func podSandbox(t *testing.T, p *platform.Platform, n *platform.Tenant, request string) (path string) {
	t.Helper()
	return "/sandboxes/" + answerTo[wire.Sandbox](t, p.Admin(), "POST /api/tenants/"+n.Name+"/sandboxes", request, http.StatusCreated).ID
}

func TestClusterRunsCodeInPodsThatEndWithIt(t *testing.T) {
	p := suite.Dedicated(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	at := "/api/tenants/" + shop.Name
	shop.Label(podSecurityLabel, "restricted")
	shop.Annotate("tenon.dev/max-memory", "128Mi")
	podExec(t, p, shop, "", `{"language": "python", "files": {"in/a.txt": "bun"}, "stdin": "cake",
		"code": "open('output/b.txt', 'w').write(open('in/a.txt').read()); print(input()); exit(3)"}`,
		`"exitCode":3`, `"stdout":"cake\n"`, `"b.txt":"bun"`)
	podExec(t, p, shop, "", `{"language": "node", "env": {"A": "b"}, "code": "console.error(process.env.A, process.env.TENON_URL)"}`,
		`"stderr":"b undefined\n"`)
	podExec(t, p, shop, "", `{"language": "shell", "code": "echo begun; sleep 600", "timeoutSeconds": 1}`, `"timedOut":true`, "begun")
	podExec(t, p, shop, "", `{"language": "python", "code": "b'x' * 2**29"}`, `"limit":"max-memory"`)

	kept := podSandbox(t, p, shop, `{"language": "shell"}`)
	answerTo[any](t, p.Admin(), "PUT "+at+kept+"/file?path=a.txt", "bun", http.StatusNoContent)
	podExec(t, p, shop, kept, `{"code": "sleep 600 & echo $! >pid"}`, `"exitCode":0`)
	podExec(t, p, shop, kept, `{"code": "kill $(cat pid) && cp a.txt b.txt && echo ${TENON_URL-none}"}`, `"stdout":"none\n"`)
	podExec(t, p, shop, kept, fmt.Sprintf(`{"code": "wget -O- http://127.0.0.1:%d/"}`, agent.GatewayPort), "403")
	p.Admin().Expect(at+kept+"/file?path=b.txt", "bun")
	answerTo[any](t, p.Admin(), "DELETE "+at+kept, "", http.StatusNoContent)
	shop.WaitForInstances(0)

	rival.Apply(&corev1.Secret{ObjectMeta: platform.Named("till"), StringData: map[string]string{"key": "sesame"}})
	code := platform.Zip(map[string]string{"index.js": platform.Probe("greet"), "node_modules/price/index.js": "module.exports = 'two'"})
	rival.Deploy("greet", platform.Code(platform.Node, code), platform.Entry("index"), platform.Function(func(f *v1.FunctionSpec) {
		f.Secrets = []v1.DataReference{{Namespace: rival.Name, Name: "till"}}
	}))
	rival.WaitForBody("/greet", "greet")
	left := podSandbox(t, p, rival, `{"function": "greet", "language": "node", "tenonUrl": true}`)
	podExec(t, p, rival, left, `{"code": "console.log(require('price'), require('fs').readdirSync('/secrets'))"}`, `"two []\n"`)
	podExec(t, p, rival, left, `{"language": "shell", "code": "wget -qO- $TENON_URL/functions/greet"}`, `"stdout":"greet"`)
	rival.Offboard()
	rival.WaitForInstances(0)

	lost := podSandbox(t, p, shop, `{"language": "shell"}`)
	p.Operator().Kill(p.Operator().Leader())
	p.Admin().WaitForStatus(at+lost, http.StatusGone, wire.CodeSandboxEnded)
	shop.WaitForInstances(0)
}

// servePublicHosts plays hosts on the internet, with the address and the certificate of hack/cluster. They echo the header
// Authorization. host makes a name for them, and returns it with the port.
func servePublicHosts(t *testing.T, p *platform.Platform) (host func(name string) string, ca string) {
	var files corev1.ConfigMap
	must(t, p.Kube().Get(t.Context(), client.ObjectKey{Namespace: platform.Home, Name: "test-hosts"}, &files))
	certificate, err := tls.X509KeyPair([]byte(files.Data["tls.crt"]), []byte(files.Data["tls.key"]))
	must(t, err)
	listener, err := net.Listen("tcp", platform.PublicIPv4+":0")
	must(t, err)
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "got [%s]", r.Header.Get("Authorization"))
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: echo}}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return func(name string) string {
		meta := fmt.Sprintf("metadata: {namespace: default, name: %s, labels: {kubernetes.io/service-name: %[1]s}}", name)
		for _, obj := range []client.Object{
			fromYAML[corev1.Service](t, `{`+meta+`, spec: {clusterIP: None}}`),
			fromYAML[discoveryv1.EndpointSlice](t, `{`+meta+`, addressType: IPv4, endpoints: [{addresses: [`+platform.PublicIPv4+`]}]}`),
		} {
			must(t, p.Kube().Create(t.Context(), obj))
			t.Cleanup(func() { must(t, p.Kube().Delete(context.Background(), obj)) })
		}
		return fmt.Sprintf("%s.default.svc.cluster.local:%d", name, listener.Addr().(*net.TCPAddr).Port)
	}, files.Data["tls.crt"]
}

// podFetcher defines get, which trusts the hosts' own certificate beside what Tenon has it trust.
const podFetcher = `import os, ssl, urllib.request
def get(host):
    trust = ssl.create_default_context()
    trust.load_verify_locations(cadata=%q)
    try:
        return urllib.request.urlopen('https://' + host, context=trust, timeout=10).read().decode()
    except OSError as e:
        return 'refused by the proxy' if '403' in str(e) else 'failed: %%s' %% e
`

func TestClusterPodsReachNamesThroughTheRouters(t *testing.T) {
	p := suite.Shared(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	host, ca := servePublicHosts(t, p)
	api, other, fetcher := host(shop.Name+"-api"), host(shop.Name+"-other"), fmt.Sprintf(podFetcher, ca)
	function := fetcher + "from flask import request\ndef main():\n    return get(request.args['host'])\n"
	// The function runs before its tenant has a name, and so must be given the proxy.
	shop.Annotate(v1.AnnotationEgress, "none")
	shop.Deploy("get", platform.Code(platform.Python, function))
	shop.WaitForStatus("/get?host="+api, http.StatusOK, "failed")
	shop.Annotate(v1.AnnotationEgress, api)
	rival.Annotate(v1.AnnotationEgress, other)
	shop.WaitForBody("/get?host="+api, "got []")
	shop.Put("/credentials/"+api+"/Authorization", wire.CredentialRequest{Value: "Bearer sesame"})
	shop.WaitForBody("/get?host="+api, "got [Bearer sesame]")
	shop.Expect("/get?host="+other, "refused by the proxy")

	script := func(code string, egress ...string) string {
		request, err := json.Marshal(wire.OneOffExecution{
			Execution: wire.Execution{Language: "python", Code: fetcher + code}, Surroundings: wire.Surroundings{Egress: egress},
		})
		must(t, err)
		return string(request)
	}
	both := fmt.Sprintf("print(get(%q), get(%q), sep=', ')\n", api, other)
	podExec(t, p, rival, "", script(both), "refused by the proxy, got []")

	shop.Deploy("built", func(d *platform.Deployment) {
		platform.Code(platform.Python, "")(d)
		d.Environment.Builder.Image = p.BuilderImage(platform.Python)
		build := fetcher + fmt.Sprintf("open(os.environ['DEPLOY_PKG'], 'w').write('def main(): return %%r' %% get(%q))", api)
		d.Package = v1.PackageSpec{Source: v1.Archive{Literal: platform.Zip(map[string]string{"b.py": build})}, BuildCommand: "python3 b.py"}
	})
	shop.WaitForBody("/built", "got []")

	// What the tenant reaches by its NetworkPolicy is closed too, for code that asks for less.
	_, port, _ := net.SplitHostPort(api)
	direct := fmt.Sprintf("import socket; print(socket.socket().connect_ex((%q, %s)) == 0)", platform.PublicIPv4, port)
	shop.Annotate(v1.AnnotationEgress, "public")
	p.Eventually("the new rules", func() error {
		if policy := shop.Kubectl("get", "networkpolicy", "tenon-functions", "-o", "yaml").OK(); !strings.Contains(policy, "0.0.0.0/0") {
			return fmt.Errorf("the policy is %s", policy)
		}
		return nil
	})
	podExec(t, p, shop, "", script(both+direct), `got [Bearer sesame], got []\nTrue`)
	podExec(t, p, shop, "", script(both+direct, api), `got [Bearer sesame], refused by the proxy\nFalse`)
	podExec(t, p, shop, "", script(both+direct, "none"), `refused by the proxy, refused by the proxy\nFalse`)

	hosts := answerTo[wire.Page[wire.OutboundHost]](t, p.Admin(), "GET /api/tenants/"+shop.Name+"/outbound", "", http.StatusOK).Items
	if len(hosts) != 2 || hosts[0].Host != api || hosts[0].BytesReceived == 0 || hosts[1].Connections != 1 || hosts[1].Refused != 3 {
		t.Errorf("the tenant's connections are %+v", hosts)
	}
	shop.Offboard()
	shop.WaitForNothingHeld()
	if left := shop.Kubectl("get", "networkpolicies", "-o", "name").OK(); left != "" {
		t.Errorf("the tenant has left %s", left)
	}
}
