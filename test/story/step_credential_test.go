package story_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
)

// partnerName is one that httptest's certificate is good for.
const partnerName = "api.example.com"

// callPartner takes a certificate and a URL. A tenant with no credential meets the partner's own certificate, so it trusts that too.
const callPartner = `import ssl, urllib.request
context = ssl.create_default_context()
context.load_verify_locations(cadata=%q)
urllib.request.urlopen(%q, timeout=30, context=context)
`

// A partner is a TLS server of the story's, which every tenant may reach.
type partner struct {
	address     string // with partnerName
	certificate string
	// inUse says that there has been a credential for it.
	inUse bool
	// heard has each request's Authorization header, by its path.
	heard sync.Map
}

func (p *partner) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	p.heard.Store(r.URL.Path, r.Header.Get("Authorization"))
}

// startPartner restarts a standalone server with files of its own, by which it finds the partner and trusts it.
// Sandboxes get a copy of the hosts file. The dot after the name keeps them from finding it there, so they ask Tenon.
func (s *story) startPartner() {
	if s.p.OnCluster() || !suite.Walled() {
		return
	}
	s.partner = &partner{}
	server := httptest.NewTLSServer(s.partner)
	s.t.Cleanup(server.Close)
	port := strings.TrimPrefix(server.URL, "https://127.0.0.1:")
	s.partner.address = partnerName + ":" + port
	s.partner.certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.p.Expose("http://127.0.0.1:" + port)
	s.p.WriteFiles(map[string]string{
		"hosts":       "127.0.0.1 localhost " + partnerName + ".\n",
		"resolv.conf": "nameserver 127.0.33.1\n", // so that no lookup can leave the machine
		"partner.pem": s.partner.certificate,
	})
	const mount = `mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/resolv.conf" /etc/resolv.conf && exec "$@"`
	s.p.Standalone().Wrap = []string{"unshare", "--mount", "sh", "-c", mount, s.p.Dir()}
	s.p.Standalone().Env = []string{"SSL_CERT_FILE=" + filepath.Join(s.p.Dir(), "partner.pem")}
	s.p.Restart(s.flags...)
}

// allowPartner adds the partner's name to the egress of a namespace that has just been made.
func (n *tenant) allowPartner() {
	if n.partner == nil {
		return
	}
	var ns corev1.Namespace
	n.Read(&ns, n.Name)
	n.Annotate(v1.AnnotationEgress, ns.Annotations[v1.AnnotationEgress]+" "+n.partner.address)
}

// changeCredential makes the credential or gives it a new value, and may delete it first.
func (n *tenant) changeCredential() {
	if n.partner == nil {
		return
	}
	n.partner.inUse = true
	path := "/credentials/" + n.partner.address + "/Authorization"
	if n.credential != "" && n.oneIn(2) {
		must(n.t, n.p.API().Call(n.t.Context(), http.MethodDelete, n.Name, path, nil, nil))
		n.credential = ""
		must(n.t, n.compareCredential())
	}
	n.credential = "Bearer " + n.unique("credential")
	n.Put(path, wire.CredentialRequest{Value: n.credential})
	must(n.t, n.compareCredential())
}

// compareCredential has the tenant's code call the partner, from an exec and from its sandbox.
func (n *tenant) compareCredential() error {
	if n.partner == nil || !n.partner.inUse {
		return nil
	}
	var d differences
	for _, page := range readAll[wire.Page[wire.Credential]](n, &d, "/credentials") {
		if want := n.credential != ""; want != (len(page.Items) > 0) {
			d.add("the credentials are %v; that there should be one is %v", page.Items, want)
		}
	}
	if !n.enabled {
		return d.of(n)
	}
	path := "/" + n.unique("request")
	code := fmt.Sprintf(callPartner, n.partner.certificate, "https://"+n.partner.address+path)
	// With no sandbox, this is an exec.
	if _, err := n.execute(n.workplace.id, wire.Execution{Language: "python", Code: code}); err != nil {
		d.add("its code cannot call the partner: %v", err)
	} else if got, _ := n.partner.heard.Load(path); got != n.credential {
		d.add("the partner has had the credential %q, want %q", got, n.credential)
	}
	return d.of(n)
}
