package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/wire"
)

// These routes are exceptions to the rule that GET and HEAD only read, and other methods change something.
const (
	callPattern = "/api/tenants/{tenant}/functions/{name}/call/{rest...}"
	// TicketPattern changes nothing: a link gives no more than its maker has.
	TicketPattern = "POST /api/tenants/{tenant}/ticket"
)

// roleOperator is more than any key has. It is for what would let an admin key outlast itself.
const roleOperator v1.Role = "operator"

// Identify returns what a bearer token is for. Its Scope is "" for one that is refused.
type Identify func(ctx context.Context, token string) (wire.Identity, error)

// AdminOnly lets only an administrator through to next.
func (identify Identify) AdminOnly(next http.Handler) http.Handler {
	return identify.authenticate(authorize(next))
}

// DeployOnly keeps a view key from next, though it may only read.
func DeployOnly(next http.Handler) http.Handler { return withRole(v1.RoleDeploy, next) }

// OperatorOnly keeps every key and session from next.
func OperatorOnly(next http.Handler) http.Handler { return withRole(roleOperator, next) }

func withRole(least v1.Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if problem := checkRole(r, least); problem != nil {
			reply.Problem(w, problem)
			return
		}
		next.ServeHTTP(w, r)
	})
}

type identityKey struct{}

// IdentityOf returns who a request to the API is from.
func IdentityOf(r *http.Request) wire.Identity { return identityIn(r.Context()) }

func identityIn(ctx context.Context) wire.Identity {
	who, _ := ctx.Value(identityKey{}).(wire.Identity)
	return who
}

// Bearer returns a request's token, or "".
func Bearer(r *http.Request) string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return ""
}

func (identify Identify) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
		var who wire.Identity
		var err error
		if token := Bearer(r); token != "" {
			who, err = identify(r.Context(), token)
		}
		if err != nil {
			reply.Fail(w, http.StatusServiceUnavailable, "cannot check the token: %v", err)
			return
		} else if who.Scope == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			reply.Fail(w, http.StatusUnauthorized, "a valid bearer token is needed")
			return
		}
		ctx := context.WithValue(r.Context(), identityKey{}, who)
		if who.Valid != nil { // so that a log which is being followed ends with the key
			var cancel context.CancelFunc
			ctx, cancel = work.While(ctx, who.Valid)
			defer cancel()
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// changes reports whether a request may change something, and so takes a deploy key and is audited.
func changes(r *http.Request) bool {
	return r.Pattern == callPattern || r.Method != http.MethodGet && r.Method != http.MethodHead && r.Pattern != TicketPattern
}

// deploys reports whether a request has the server touch Secrets, or write objects through which code could read one.
// A change counts as that unless it is known not to.
func deploys(r *http.Request) bool {
	_, below, _ := strings.Cut(r.Pattern, tenantPath+"/")
	resource, _, _ := strings.Cut(strings.TrimPrefix(below, "functions/{name}/"), "/")
	harmless := []string{"call", "trials", "rollback", "state", "keyspaces", "topics", "dlq", "archives", "files", "packages", "token"}
	readsSandbox := strings.HasPrefix(below, "sandboxes/{id}/")
	return resource == "secrets" || resource == "export" || readsSandbox || changes(r) && !slices.Contains(harmless, resource)
}

// listsOwnTenant reports whether a request lists tenants with something other than a key. A namespace's token sees only its own.
func listsOwnTenant(r *http.Request) bool {
	return r.Pattern == listTenantsPattern && IdentityOf(r).Key == ""
}

// guard puts before a route all that each route of the API has. A repeat that is answered from its record is no change to audit.
func (o Options) guard(route http.Handler) http.Handler {
	return o.Identify.authenticate(authorize(o.repeatable(o.audited(o.unlessPaused(route)))))
}

func authorize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, namespace, name := IdentityOf(r), r.PathValue("tenant"), r.PathValue("name")
		switch {
		case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
			reply.Fail(w, http.StatusBadRequest, "%q is not a namespace's name", namespace)
		case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
			reply.Fail(w, http.StatusBadRequest, "%.70q has a NUL or is not UTF-8, so it cannot be a name; check how it was escaped", name)
		case who.Scope != sign.AllNamespaces && who.Scope != namespace && !listsOwnTenant(r):
			reply.Fail(w, http.StatusForbidden, "the token is only for the namespace %s", who.Scope)
		case who.Role == v1.RoleExec && !runsCode(r):
			reply.Fail(w, http.StatusForbidden, "the role exec does not allow that; it is only for execs and sandboxes")
		case who.Role == v1.RoleCall || who.Role == v1.RoleView && changes(r):
			reply.Fail(w, http.StatusForbidden, "the role %s does not allow that; it takes a deploy key", who.Role)
		case who.NoDeploys && deploys(r):
			reply.Fail(w, http.StatusForbidden, "that takes a deploy key, or the right to create a token for the ServiceAccount "+
				"tenon-deployer in %s, which the roles edit and admin have", who.Scope)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// checkRole returns the refusal of a caller whose role is less than least. authorize has checked the tenant.
func checkRole(r *http.Request, least v1.Role) *wire.Problem {
	switch who := IdentityOf(r); {
	case least == roleOperator && (who.Scope != sign.AllNamespaces || who.Valid != nil):
		return wire.Problemf(http.StatusForbidden, "no key or session may do that; run `tenon` with the operator's kubeconfig")
	case least == v1.RoleAdmin && who.Scope != sign.AllNamespaces && !listsOwnTenant(r):
		return wire.Problemf(http.StatusForbidden, "that takes an admin key; `tenon key create --role admin` makes one")
	case (least == v1.RoleDeploy || least == v1.RoleExec) && who.Role == v1.RoleView:
		return wire.Problemf(http.StatusForbidden, "the role %s does not allow that; it takes a deploy key", who.Role)
	default:
		return nil
	}
}
