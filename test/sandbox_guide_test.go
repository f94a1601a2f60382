package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/tenon-faas/tenon/test/internal/platform"
)

func TestStandaloneGuideToRunningAnAgentsCode(t *testing.T) {
	suite.NeedWalls(t)
	text, flags := readGuide(t, "customer/exec.md")
	followGuide(t, suite.Dedicated(t, flags...), text)
}

func TestStandaloneGuideToCallingAnAPI(t *testing.T) {
	suite.OwnNetwork(t, func() {
		serveDNS(t, map[string]string{"api.example.com.": platform.PublicIPv4, "other.example.com.": platform.PublicIPv4})
		text, flags := readGuide(t, "backend/credentials.md")
		p := suite.Dedicated(t)
		p.Standalone().Env = []string{"SSL_CERT_FILE=" + serveTheGuidesAPI(t)}
		p.Restart(flags...)
		followGuide(t, p, text)
	})
}

// serveTheGuidesAPI plays https://api.example.com in a network of OwnNetwork's, and returns the file with its CA.
func serveTheGuidesAPI(t *testing.T) (caFile string) {
	chain, key, _ := certificateFor(t, "api.example.com")
	pair, err := tls.X509KeyPair(chain, key)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		fmt.Fprintln(w, "3 orders")
	}))
	must(t, server.Listener.Close())
	server.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(platform.PublicIPv4, "443"))
	must(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, chain, 0o644))
	return caFile
}
