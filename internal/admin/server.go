// Package admin serves the admin listener: health, metrics, and the API that the command line, the
// console, the SDKs and a product's backend all use. Each resource has a file, which begins with its routes.
package admin

import (
	"cmp"
	"context"
	"io"
	"log"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/admin/idempotency"
	"github.com/tenon-faas/tenon/internal/admin/importer"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/code/release"
	"github.com/tenon-faas/tenon/internal/executor/sandbox"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/store/audit"
	"github.com/tenon-faas/tenon/internal/wire"
)

// A Ledger reports tenants' phases, and what is held for them.
type Ledger interface {
	Tenant(ctx context.Context, namespace string) (wire.Tenant, error)
}

// Options configure the API.
type Options struct {
	Identify  Identify
	Ledger    Ledger
	Tenancy   Tenancy
	Files     Files
	Volumes   Volumes
	Releases  *release.Controller
	Importer  *importer.Importer
	URLs      URLs
	Functions *invoke.Client
	Key       sign.Key
	Client    client.Client // not a cache
	// RunCommand is the leader's, as is all of the API.
	RunCommand invoke.CommandRunner
	Sandboxes  *sandbox.Manager
	// Outbound returns what is counted of a tenant's connections.
	Outbound func(ctx context.Context, namespace string) []wire.OutboundHost
	// Routes are more of the API, by ServeMux pattern. One with {tenant} in it is
	// open to that namespace's token, as far as its role goes; any other needs an administrator's.
	Routes  map[string]http.Handler
	Audit   *audit.Trail
	Repeats *idempotency.Keeper
	// Log gets a line for each change that is made with a key.
	Log *slog.Logger
}

type api struct {
	Options

	huma huma.API // has the routes that are in the description
}

// A Mux is a ServeMux that can list its patterns.
type Mux struct {
	mux      http.ServeMux
	Patterns []string
}

// Handle adds a route that needs no token.
func (m *Mux) Handle(pattern string, h http.Handler) {
	m.mux.Handle(pattern, h)
	m.Patterns = append(m.Patterns, pattern)
}

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// HandleAPI adds all of /api/. It goes by bearer tokens alone, which a browser
// never adds by itself, so no other site can make a user's browser act.
func (m *Mux) HandleAPI(opts Options) {
	a := newAPI(m, opts)
	a.addResources()
	a.describeIdempotencyKey()
	m.Handle("GET /api/openapi.json", a.description())
	routes := map[string]http.Handler{
		callPattern:                        http.HandlerFunc(a.call),
		"POST /api/tenants/{tenant}/token": http.HandlerFunc(a.token),
		"POST /api/token":                  http.HandlerFunc(a.token),
	}
	maps.Copy(routes, opts.Routes)
	for pattern, h := range routes {
		m.Handle(pattern, opts.guard(h))
	}
	for pattern, h := range map[string]http.HandlerFunc{
		"GET /api/whoami": func(w http.ResponseWriter, r *http.Request) {
			reply.JSON(w, http.StatusOK, IdentityOf(r))
		},
		"/api/": func(w http.ResponseWriter, _ *http.Request) {
			reply.Fail(w, http.StatusNotFound, "the API has no such path and method")
		},
	} {
		m.Handle(pattern, opts.Identify.authenticate(h))
	}
}

func (a api) token(w http.ResponseWriter, r *http.Request) {
	if IdentityOf(r).Valid != nil {
		reply.Fail(w, http.StatusForbidden, "a key or a session cannot get a token, which would outlast it")
		return
	}
	name, namespace := r.PathValue("tenant"), &corev1.Namespace{}
	if name != "" {
		if err := a.Client.Get(r.Context(), client.ObjectKey{Name: name}, namespace); apierrors.IsNotFound(err) {
			reply.Fail(w, http.StatusNotFound,
				"there is no namespace %s to make a token for; `tenon tenant enable -n %[1]s` makes it", name)
			return
		} else if err != nil {
			reply.Fail(w, http.StatusServiceUnavailable, "%v", err)
			return
		}
	}
	token, err := a.Key.Token(cmp.Or(name, sign.AllNamespaces), string(namespace.UID), time.Now())
	if err != nil {
		reply.Fail(w, http.StatusInternalServerError, "%v", err)
		return
	}
	reply.JSON(w, http.StatusOK, wire.Token{Token: token})
}

// call passes a request on to a function, without the caller's token.
func (a api) call(w http.ResponseWriter, r *http.Request) {
	slashes := strings.Count(r.Pattern, "/")
	target := strings.SplitN(r.URL.RequestURI(), "/", slashes+1)[slashes] // {rest...} as it was sent, and the query
	key := lease.Key{Namespace: r.PathValue("tenant"), Function: r.PathValue("name")}
	out, err := a.Functions.Request(r.Context(), invoke.Call{Key: key, Target: "/" + target})
	if err != nil {
		reply.Fail(w, http.StatusBadRequest, "%v", err)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: a.Functions,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = out.URL
			p.Out.Header["Authorization"] = p.In.Header[wire.HeaderFunctionAuthorization]
			p.Out.Header.Del(wire.HeaderFunctionAuthorization)
		},
		ErrorLog: log.New(io.Discard, "", 0), // a reply that breaks off is the caller's to see
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			reply.Fail(w, http.StatusBadGateway, "cannot reach a router: %v", err)
		},
	}
	proxy.ServeHTTP(w, r)
}
