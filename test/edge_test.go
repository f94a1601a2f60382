package e2e_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// certificateFor makes a certificate and its key, and a client that trusts no other.
func certificateFor(t *testing.T, host string) (chain, key []byte, trusting *http.Client) {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(chain) {
		t.Fatal("cannot make a certificate:", err)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: host}, ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	return chain, key, &http.Client{Transport: transport, Timeout: platform.Patience}
}

// answersOver is a check that a host answers with the text, over the protocol.
func answersOver(t *testing.T, c *http.Client, url, host, protocol, text string) func() error {
	return func() error {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		req.Host = host
		resp, err := c.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err == nil && (resp.Proto != protocol || string(body) != text) {
			err = fmt.Errorf("it answers %s %s %q", resp.Proto, resp.Status, body)
		}
		return err
	}
}

func TestStandaloneServesTLSAndTakesUpANewCertificate(t *testing.T) {
	certFile, keyFile := filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	renew := func() *http.Client {
		chain, key, trusting := certificateFor(t, "fn.test")
		if err := errors.Join(os.WriteFile(certFile, chain, 0o600), os.WriteFile(keyFile, key, 0o600)); err != nil {
			t.Fatal(err)
		}
		return trusting
	}
	first := renew()
	p := suite.Dedicated(t, "--tls-cert="+certFile, "--tls-key="+keyFile)
	shop := p.Onboard("shop")
	shop.Deploy("hello")
	url, host := p.Endpoints().Router+"/hello", shop.Name+".localhost"
	p.Eventually("an answer over HTTP/2", answersOver(t, first, url, host, "HTTP/2.0", "hello"))
	p.Eventually("the new certificate", answersOver(t, renew(), url, host, "HTTP/2.0", "hello"))
	if err := answersOver(t, first, url, host, "HTTP/2.0", "hello")(); err != nil {
		t.Errorf("the connection from before the change was lost: %v", err)
	}
	shop.CLI("fn", "test", "--name", "hello").OK("hello")
}

// requireLogin turns authentication on as an operator would, until undo is called.
func requireLogin(t *testing.T, p *platform.Platform, account map[string]string) (undo func()) {
	t.Helper()
	if server, ok := p.Installation().(*platform.Standalone); ok {
		for name, value := range account {
			server.Env = append(server.Env, name+"="+value)
		}
		p.Restart("--auth")
		return func() {}
	}
	secret := homeSecret(t, p, &corev1.Secret{ObjectMeta: platform.Named("login"), StringData: account})
	upgrade := func(args ...string) {
		p.Run(p.Operator().Helm(args...)).OK()
		p.Operator().WaitForRollout()
	}
	upgrade("--set=auth.secret=" + secret.Name)
	return func() { upgrade() }
}

// homeSecret keeps a Secret in Tenon's namespace until the test ends.
func homeSecret(t *testing.T, p *platform.Platform, secret *corev1.Secret) *corev1.Secret {
	t.Helper()
	secret.Namespace = platform.Home
	remove := func() error { return client.IgnoreNotFound(p.Kube().Delete(context.Background(), secret)) }
	if err := errors.Join(remove(), p.Kube().Create(t.Context(), secret)); err != nil { // a run that was killed may have left it
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := remove(); err != nil {
			t.Error(err)
		}
	})
	return secret
}

func TestCallsNeedATokenButTriggersAndProbesDoNot(t *testing.T) {
	const password, signingKey = "open sesame", "the signing key of this test alone"
	p := suite.Dedicated(t)
	defer requireLogin(t, p, map[string]string{"AUTH_USERNAME": "ops", "AUTH_PASSWORD": password, "JWT_SIGNING_KEY": signingKey})()
	shop, in := p.Onboard("shop"), newInbox(t, p)
	shop.Deploy("hello")
	in.deploy(shop, "report")
	shop.Apply(timerOf("often", everySecond, "report"))
	shop.WaitForReady(&v1.HTTPTrigger{}, "hello")

	login := func(password string) platform.Reply {
		return shop.Do(platform.Request{Method: http.MethodPost, Path: "/auth/login", Body: fmt.Sprintf(`{"username": "ops", "password": %q}`, password)})
	}
	with := func(token string) platform.Reply {
		return shop.Do(platform.Request{Path: "/hello", Header: http.Header{"Authorization": {"Bearer " + token}}})
	}
	p.Eventually("a call with a token", func() error {
		var issued struct{ AccessToken, TokenType string }
		if reply := login(password); reply.Status != http.StatusCreated || json.Unmarshal([]byte(reply.Body), &issued) != nil || issued.TokenType != "Bearer" {
			t.Fatalf("the login answered %v", reply)
		}
		if reply := with(issued.AccessToken); reply.Body != "hello" {
			return errors.New(reply.String())
		}
		return nil
	})
	shop.ExpectStatus("/hello", http.StatusUnauthorized, "log in")
	shop.ExpectStatus("/router-healthz", http.StatusOK)
	shop.CLI("fn", "test", "--name", "hello").OK("hello")
	in.waitFor(1)

	p.CLI("token", "create", "--username", "ops", "--password", "forgotten").Fails("wrong user name or password")
	printed := p.CLI("token", "create", "--username", "ops", "--password", password).OK()
	if reply := with(strings.TrimSpace(printed)); reply.Body != "hello" {
		t.Errorf("a call with the token that the CLI printed got %v", reply)
	}

	for what, c := range map[string]struct {
		method jwt.SigningMethod
		key    string
		life   time.Duration
		status int
	}{
		"made elsewhere with the key": {jwt.SigningMethodHS256, signingKey, time.Hour, http.StatusOK},
		"expired":                     {jwt.SigningMethodHS256, signingKey, -time.Hour, http.StatusUnauthorized},
		"of another key":              {jwt.SigningMethodHS256, "another", time.Hour, http.StatusUnauthorized},
		"of another algorithm":        {jwt.SigningMethodHS512, signingKey, time.Hour, http.StatusUnauthorized},
	} {
		token, err := jwt.NewWithClaims(c.method, jwt.MapClaims{"exp": time.Now().Add(c.life).Unix()}).SignedString([]byte(c.key))
		if reply := with(token); err != nil || reply.Status != c.status {
			t.Errorf("a token %s gets %v and %v, want %d", what, reply, err, c.status)
		}
	}

	var replies []platform.Reply
	for range 100 {
		replies = append(replies, login("forgotten"))
	}
	if n := platform.Count(replies, func(r platform.Reply) int { return r.Status }); len(n) != 2 || n[http.StatusUnauthorized] == 0 || n[http.StatusTooManyRequests] == 0 {
		t.Errorf("wrong logins got %v, want 401 and then 429", n)
	}
}

func TestStandaloneServesARouteButMakesNoIngress(t *testing.T) {
	shop := suite.Shared(t).Onboard("shop")
	path := "/" + shop.Name
	shop.Deploy("hello", platform.At(path), func(d *platform.Deployment) { d.Trigger.CreateIngress = true })
	shop.WaitForProblem(&v1.HTTPTrigger{}, "hello", "Unsupported", "createingress")
	shop.WaitForBody(path, "hello")

	// One problem does not hide another.
	rival := platform.Route(path, "hello")
	rival.CreateIngress = true
	shop.AddRoute("rival", rival)
	shop.WaitForProblem(&v1.HTTPTrigger{}, "rival", "RouteConflict", "createingress")
}
