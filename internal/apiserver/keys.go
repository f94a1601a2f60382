package apiserver

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/work"
)

// maxOpen bounds the requests of one tenant's keys at a time, watches included.
const maxOpen = 64

// A Key is a tenant's credential for the API.
type Key struct {
	Namespace, Name string
	Role            v1.Role
	// Valid turns false when the key has been revoked, or has stopped working otherwise.
	Valid func() bool
}

// A bearer is the user of a request that came with a key.
type bearer struct {
	user.DefaultInfo

	key *Key
}

// A gate lets in the administrator, who may do anything, and keys, which may do
// what the chart's roles tenon-key-deploy and tenon-key-view allow on a cluster.
type gate struct {
	*admission.Handler

	opts Options
	id   *identity
	log  *slog.Logger

	mu   sync.Mutex     // guards open
	open map[string]int // requests, by namespace
}

func newGate(opts Options, id *identity, log *slog.Logger) *gate {
	return &gate{Handler: admission.NewHandler(admission.Create, admission.Update), opts: opts, id: id, log: log, open: map[string]int{}}
}

// AuthenticateToken implements authenticator.Token.
func (g *gate) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	info := user.DefaultInfo{Name: "tenon", Groups: []string{user.AllAuthenticated}}
	if subtle.ConstantTimeCompare([]byte(token), []byte(g.id.Token)) == 1 {
		return &authenticator.Response{User: &info}, true, nil
	} else if g.opts.Authenticate == nil {
		return nil, false, nil
	}
	key := g.opts.Authenticate(token)
	if key == nil {
		return nil, false, nil
	}
	info.Name = "key:" + key.Namespace + "/" + key.Name
	return &authenticator.Response{User: &bearer{DefaultInfo: info, key: key}}, true, nil
}

func (g *gate) authorize(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	b, limited := a.GetUser().(*bearer)
	if !limited || g.allows(b.key, a) {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionDeny, fmt.Sprintf("it is a %s key of the tenant %s", b.key.Role, b.key.Namespace), nil
}

func (g *gate) allows(key *Key, a authorizer.Attributes) bool {
	if !a.IsResourceRequest() { // only what a client needs to find the kinds
		first, _, _ := strings.Cut(strings.TrimPrefix(a.GetPath(), "/"), "/")
		return a.GetVerb() == "get" && slices.Contains([]string{"api", "apis", "openapi", "version"}, first)
	}
	resource, core := a.GetResource(), a.GetAPIGroup() == ""
	if core && resource == "configmaps" && a.GetVerb() == "get" && a.GetNamespace() == g.opts.Home && a.GetName() == g.opts.Published {
		return true
	} else if a.GetNamespace() != key.Namespace || a.GetSubresource() != "" || key.Namespace == g.opts.Home {
		return false
	}
	reads := slices.Contains([]string{"get", "list", "watch"}, a.GetVerb())
	writes := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, a.GetVerb())
	deploys := key.Role == v1.RoleDeploy && (reads || writes)
	views := (key.Role == v1.RoleDeploy || key.Role == v1.RoleView) && reads
	switch {
	case core && resource == "secrets":
		return deploys
	case core && resource == "events":
		return views
	case core && resource == "configmaps", a.GetAPIGroup() == v1.Group && resource != "tenantkeys" && resource != "fissiontenants":
		return deploys || views
	}
	return false
}

// Validate keeps a key from setting a finalizer, which would hold up its tenant's erasure.
func (g *gate) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	_, limited := a.GetUserInfo().(*bearer)
	obj, ok := a.GetObject().(metav1.Object)
	if ok {
		noteCreated(ctx, obj.GetName())
	}
	if !limited || !ok {
		return nil
	}
	var before []string
	if old, ok := a.GetOldObject().(metav1.Object); ok {
		before = old.GetFinalizers()
	}
	if !slices.Equal(obj.GetFinalizers(), before) {
		return admission.NewForbidden(a, errors.New("a key may not change metadata.finalizers"))
	}
	return nil
}

// limit bounds the requests of keys, and ends them with their key.
func (g *gate) limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, _ := request.UserFrom(r.Context())
		b, limited := who.(*bearer)
		if !limited {
			next.ServeHTTP(w, r)
			return
		}
		open := g.addOpen(b.key.Namespace, 1)
		defer g.addOpen(b.key.Namespace, -1)
		if open > maxOpen {
			w.Header().Set("Retry-After", "1")
			http.Error(w, fmt.Sprintf("the tenant's keys have %d requests and watches open; end some", maxOpen), http.StatusTooManyRequests)
			return
		}
		ctx, cancel := work.While(r.Context(), b.key.Valid)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// addOpen adds n to the count of a namespace's open requests, and returns the result.
func (g *gate) addOpen(namespace string, n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	open := g.open[namespace] + n
	g.open[namespace] = open
	if open == 0 {
		delete(g.open, namespace)
	}
	return open
}
