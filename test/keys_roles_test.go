package e2e_test

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/offered"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// Who may do a thing, in their own tenant.
const (
	anyone  = "anyone"
	anyKey  = "call view deploy admin"
	readers = "view deploy admin"
	runners = "exec deploy admin"
	writers = "deploy admin"
	admins  = "admin"
	noKey   = ""
)

// routeRights has a row for each route of the admin listener that is not in the API's description.
func routeRights() map[string]string {
	const tenant = "/api/tenants/{tenant}"
	return map[string]string{
		"GET /{$}": anyone, "GET /console/": anyone, "GET /readyz": anyone, "GET /metrics": anyone,
		"POST /console/sign-in": anyone, "POST /console/sign-out": anyone,
		"GET /api/openapi.json": anyone,
		"/api/":                 anyKey, "GET /api/whoami": anyKey,

		"GET " + tenant + "/overview":                  readers,
		"GET " + tenant + "/archives":                  readers,
		"GET " + tenant + "/archives/{id}":             readers,
		"GET " + tenant + "/functions/{name}/overview": readers,
		"GET " + tenant + "/functions/{name}/calls":    readers,
		"GET " + tenant + "/packages/{name}/log":       readers,
		"GET " + tenant + "/overview/triggers":         readers,
		"POST " + tenant + "/ticket":                   readers,

		tenant + "/functions/{name}/call/{rest...}":   writers,
		"POST " + tenant + "/functions/{name}/trials": writers,
		"POST " + tenant + "/packages/{name}/build":   writers,
		"DELETE " + tenant + "/archives/{id}":         writers,

		"GET " + tenant + "/functions/{name}/awaited-versions": writers,

		"GET " + tenant + "/lag": readers,

		"POST /api/ticket": admins, "GET /api/walls": admins, "GET /api/backups": admins, "GET /api/overview": admins,
		"GET /api/sleep": admins,

		"POST " + tenant + "/token": noKey, "POST /api/token": noKey, "GET /api/backup": noKey, "/v1/archive": noKey,
	}
}

// mostRights has the most that some routes may allow, whatever the description says. Each key is a regular expression.
func mostRights() map[string]string {
	const tenant = ` /api/tenants/\{tenant\}`
	return map[string]string{
		` /api/(keys|backup|token)\b`: noKey,

		`^(PUT|DELETE)` + tenant + `$`: admins,
		tenant + `/keys\b`:             admins,
		` /api/(tenants|usage|audit)$`: admins,

		`^(PUT|PATCH|DELETE) `:           runners,
		tenant + `/(exec|sandboxes/.*/)`: runners,
		tenant + `/(secrets|state|keyspaces|topics|topic-events|async|dlq/|export|workflows)`: writers,
		tenant + `/functions/\{name\}/state`:                                                  writers,
	}
}

// allRights returns who may use each route of the admin listener: by its x-role if it is described, and otherwise by routeRights.
func allRights(t *testing.T, p *platform.Platform) map[string]string {
	t.Helper()
	byRole := map[string]string{"view": readers, "exec": runners, "deploy": writers, "admin": admins, "operator": noKey}
	all := routeRights()
	for _, op := range readDescription(t, p).operations() {
		rights, known := byRole[op.Role]
		if !known {
			t.Errorf("%s has the role %q", op.ID, op.Role)
		}
		all[op.method+" "+op.path] = rights
	}
	runsCode := regexp.MustCompile(`\{tenant\}/(exec|sandboxes)\b`)
	for expression, most := range mostRights() {
		bounded := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(pattern string) bool {
			return !regexp.MustCompile(expression).MatchString(pattern)
		})
		if len(bounded) == 0 {
			t.Errorf("no route matches %s", expression)
		}
		for _, pattern := range bounded {
			if !strings.HasSuffix(most, all[pattern]) || all[pattern] == runners && !runsCode.MatchString(pattern) {
				t.Errorf("%s is open to %q, and may be open to %q at most", pattern, all[pattern], most)
			}
		}
	}
	return all
}

func roles() []v1.Role { return []v1.Role{v1.RoleCall, v1.RoleView, v1.RoleDeploy} }

func TestBothEachRoleOnEveryAdminRoute(t *testing.T) {
	p := suite.Shared(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	tokens := map[v1.Role]string{v1.RoleAdmin: newAdminKey(t, p)}
	for _, role := range roles() {
		tokens[role] = shop.Key(string(role), role)
	}
	table := allRights(t, p)
	wildcard := regexp.MustCompile(`\{.*?\}`)
	for _, pattern := range offered.AdminRoutes(t) {
		rights, known := table[pattern]
		if !known {
			t.Errorf("routeRights has no row for %s", pattern)
		}
		if !known || rights == anyone {
			continue
		}
		method, path, ok := strings.Cut(pattern, " ")
		if !ok {
			method, path = http.MethodGet, pattern
		}
		for _, n := range []*platform.Tenant{shop, rival} {
			filled := strings.NewReplacer("{tenant}", n.Name, "{member}", "Not_A_Name", "{rest...}", "").Replace(path)
			request := platform.Request{Method: method, Path: wildcard.ReplaceAllString(filled, "missing")}
			if pattern == "DELETE /api/tenants/{tenant}" {
				request.Path += "?wait=never" // refused after the role's check, so that the tenant stays
			}
			if reply := p.Anonymous().Do(request); reply.Status != http.StatusUnauthorized {
				t.Errorf("%s with no key: got %v", pattern, reply)
			}
			for role, token := range tokens {
				want := strings.Contains(rights, string(role)) && (n == shop || role == v1.RoleAdmin || !strings.Contains(path, "{tenant}"))
				reply := p.Admin().With(token).Do(request)
				refused := reply.Status == http.StatusForbidden || pattern == "/v1/archive" && reply.Status == http.StatusUnauthorized
				if refused == want || want && reply.Status == http.StatusUnauthorized {
					t.Errorf("%s for %s, with a %s key of %s: got %v", pattern, n.Name, role, shop.Name, reply)
				}
			}
		}
	}
}

func TestBothEachRoleOnEveryKind(t *testing.T) {
	p := suite.Shared(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	type rights struct{ read, write string }
	own := rights{readers, writers}
	table := map[string]rights{
		"Environment": own, "Package": own, "Function": own, "HTTPTrigger": own, "TimeTrigger": own, "KubernetesWatchTrigger": own,
		"MessageQueueTrigger": own, "CanaryConfig": own, "FunctionRelease": own,
		"FunctionVersion": own, "FunctionAlias": own, "ConfigMap": own,
		"Secret": {writers, writers}, "Event": {read: readers},
		"TenantKey": {}, "FissionTenant": {}, "Namespace": {}, "Service": {},
	}
	var kinds []schema.GroupVersionKind
	for _, kind := range []string{"Namespace", "Secret", "ConfigMap", "Service", "Event"} {
		kinds = append(kinds, corev1.SchemeGroupVersion.WithKind(kind))
	}
	for kind := range p.Kube().Scheme().AllKnownTypes() {
		if list := kind.GroupVersion().WithKind(kind.Kind + "List"); kind.Group == v1.Group && p.Kube().Scheme().Recognizes(list) {
			kinds = append(kinds, kind)
		}
	}
	for _, role := range roles() {
		c := clientOf(t, shop.Kubeconfig(string(role), role))
		for _, kind := range kinds {
			may, known := table[kind.Kind]
			if !known {
				t.Fatalf("the table has no row for %s", kind.Kind)
			}
			for _, namespace := range []string{shop.Name, rival.Name, wire.DefaultNamespace} {
				obj, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
				obj.SetGroupVersionKind(kind)
				obj.SetNamespace(namespace)
				obj.SetName("missing")
				list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
				expect := func(verb, rights string, err error) {
					want := namespace == shop.Name && strings.Contains(rights, string(role))
					if apierrors.IsForbidden(err) == want || apierrors.IsUnauthorized(err) {
						t.Errorf("%s %s in %s, with a %s key of %s: got %v", verb, kind.Kind, namespace, role, shop.Name, err)
					}
				}
				patch := client.RawPatch(types.MergePatchType, []byte("{}"))
				expect("get", may.read, c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj.DeepCopy()))
				expect("list", may.read, c.List(t.Context(), list.DeepCopy(), client.InNamespace(namespace)))
				expect("list all", noKey, c.List(t.Context(), list.DeepCopy()))
				expect("create", may.write, c.Create(t.Context(), obj.DeepCopy(), client.DryRunAll))
				expect("patch", may.write, c.Patch(t.Context(), obj.DeepCopy(), patch))
				expect("delete", may.write, c.Delete(t.Context(), obj.DeepCopy()))
				expect("patch the status of", noKey, c.Status().Patch(t.Context(), obj.DeepCopy(), patch))
			}
		}
	}
}
