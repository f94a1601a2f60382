package agent

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"time"
)

// noRouter is a wire.Problem. It is written out, since that package would bring Kubernetes' types into the agent, which every pod has.
const noRouter = `{"title":"Bad Gateway","status":502,"code":"bad_gateway","detail":"no router answers; try again"}`

// A function's TENON_URL is GatewayPort on its pod's loopback. The agent passes each request on
// to a router, with a token that Kubernetes has bound to the pod, and that is good for nothing else.
const (
	GatewayPort = 18007
	Audience    = "tenon-gateway"
	TokenFile   = "/var/run/tenon/token"

	HeaderToken    = "Tenon-Pod-Token"
	HeaderFunction = "Tenon-Pod-Function"

	EnvGateway  = "TENON_AGENT_GATEWAY"  // the routers' host and port
	EnvFunction = "TENON_AGENT_FUNCTION" // a container function's name in the catalog
)

// Gateway passes requests on to the routers at addr. function returns the name of what the pod runs.
func Gateway(addr, tokenFile string, function func() string) http.Handler {
	return &httputil.ReverseProxy{
		// A router keeps an idle connection for longer, so it does not close one that is about to be used.
		Transport: &http.Transport{
			DialContext: dialRouter, DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 15 * time.Second,
		},
		Rewrite: func(p *httputil.ProxyRequest) {
			token, _ := os.ReadFile(tokenFile) // the kubelet renews it; without one, the router refuses
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", addr, p.In.URL.RawQuery
			p.Out.Header.Del(HeaderDial) // only a Proxy asks for connections, since it adds the pod's own rules
			p.Out.Header.Set(HeaderToken, string(token))
			p.Out.Header.Set(HeaderFunction, function())
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // a reply that breaks off is the function's to see
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(w, noRouter) // if the function has gone, there is nobody to tell
		},
	}
}

// dialRouter tries again for a while, since the routers' NetworkPolicy admits a new pod only a moment after it starts.
func dialRouter(ctx context.Context, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil || !pause(ctx, 100*time.Millisecond) {
			return conn, err
		}
	}
}
