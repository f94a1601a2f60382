package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/splice"
)

// A NetworkPolicy knows no names. So a tenant that has names or credentials gets GatewayPort as its pods'
// HTTP proxy, and the agent has a router make each connection.
const (
	// BuildAudience is that of a build's token, which the build can read. It opens only the proxy, with no credentials.
	BuildAudience = "tenon-build-proxy"

	HeaderDial   = "Tenon-Pod-Dial"   // HOST:PORT
	HeaderEgress = "Tenon-Pod-Egress" // the value of EnvEgress
	HeaderBuild  = "Tenon-Pod-Build"  // says that the token is for BuildAudience

	EnvEgress     = "TENON_AGENT_EGRESS"       // the rules of a sandbox that has asked for less than its tenant has
	EnvNoTenonURL = "TENON_AGENT_NO_TENON_URL" // is set for a sandbox that has none
)

// A Proxy is a pod's HTTP proxy.
type Proxy struct {
	Router, TokenFile string
	Function          func() string
	Egress            string
	IsBuild           bool
}

// A refusedError is a router's answer to a connection that it does not make.
type refusedError struct {
	status int
	text   string
}

func (e refusedError) Error() string { return e.text }

// Before returns a handler that serves the requests for a proxy, and leaves the others to next.
func (p Proxy) Before(next http.Handler) http.Handler {
	plain := &httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:        func(ctx context.Context, _, address string) (net.Conn, error) { return p.dial(ctx, address) },
			DisableCompression: true, MaxIdleConns: 16, IdleConnTimeout: 5 * time.Second,
		},
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // a reply that breaks off is the function's to see
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, err) },
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			p.tunnel(w, r)
		case r.URL.IsAbs():
			plain.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// NoTenonURL stands in for Gateway in a pod that has none.
func NoTenonURL(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "tenon: this pod has no TENON_URL", http.StatusForbidden)
}

func refuse(w http.ResponseWriter, err error) {
	if refused, ok := errors.AsType[refusedError](err); ok {
		http.Error(w, refused.text, refused.status)
		return
	}
	http.Error(w, fmt.Sprint("tenon: the connection failed: ", err), http.StatusBadGateway)
}

func (p Proxy) tunnel(w http.ResponseWriter, r *http.Request) {
	outside, err := p.dial(r.Context(), r.Host)
	if err != nil {
		refuse(w, err)
		return
	}
	defer outside.Close()
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		refuse(w, err)
		return
	}
	defer inside.Close()
	if _, err := io.WriteString(inside, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		splice.Join(splice.Buffered(inside, buffered.Reader), outside, func() { _ = errors.Join(inside.Close(), outside.Close()) })
	}
}

// dial returns a connection that a router has joined to one of its own.
func (p Proxy) dial(ctx context.Context, address string) (_ splice.Stream, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.Router+"/", http.NoBody)
	if err != nil {
		return nil, err
	}
	token, _ := os.ReadFile(p.TokenFile) // without one, the router refuses
	req.Header = http.Header{HeaderToken: {string(token)}, HeaderFunction: {p.Function()}, HeaderDial: {address}, HeaderEgress: {p.Egress}}
	if p.IsBuild {
		req.Header.Set(HeaderBuild, "true")
	}
	conn, err := dialRouter(ctx, "tcp", p.Router)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		stop()
		if err != nil {
			_ = conn.Close()
		}
	}()
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(conn)
	resp, err := http.ReadResponse(buffered, req) //nolint:bodyclose // the connection is closed, or is the caller's
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusSwitchingProtocols {
		text, _ := io.ReadAll(io.LimitReader(resp.Body, maxState)) // the status alone will do
		return nil, refusedError{resp.StatusCode, strings.TrimSpace(string(text))}
	}
	return splice.Buffered(conn, buffered), nil
}
