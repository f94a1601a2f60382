package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/tenant/manage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const listTenantsPattern = "GET /api/tenants"

func (a api) addTenants() {
	a.huma.OpenAPI().Components.Schemas.RegisterTypeAlias(reflect.TypeFor[wire.Limit](), reflect.TypeFor[numberOrString]())
	t := &tenantRoutes{api: a}
	handle(a, operation{pattern: listTenantsPattern, id: "listTenants", role: v1.RoleAdmin, summary: "List the tenants, by name"}, t.list)
	handle(a, operation{
		pattern: "GET " + tenantPath, id: "getTenant", role: v1.RoleView,
		summary: "Read a tenant's settings and phase, and what is held and stored for it. Any name gets 200; see exists",
	}, t.get)
	handle(a, operation{pattern: "PUT " + tenantPath, id: "putTenant", role: v1.RoleAdmin, summary: "Make or change a tenant"}, t.put)
	handle(a, operation{
		pattern: "DELETE " + tenantPath, id: "deleteTenant", role: v1.RoleAdmin, status: http.StatusAccepted,
		summary: "Delete a tenant, and erase all that is stored for it",
	}, t.delete)
}

// numberOrString describes a wire.Limit.
type numberOrString string

// Schema implements huma.SchemaProvider.
func (numberOrString) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeNumber}, {Type: huma.TypeString}}}
}

type tenantRoutes struct {
	api

	givingHosts sync.Mutex // keeps two tenants from getting one host at once
}

type listTenantsInput struct {
	Labels   []string `query:"label,explode" maxItems:"64" doc:"Only those with this label, as KEY=VALUE. It may be repeated"`
	Disabled bool     `query:"disabled" doc:"List the disabled ones too"`
	Limit    int      `query:"limit" minimum:"1" maximum:"1000" doc:"By default, all are listed"`
	Cursor   string   `query:"cursor" maxLength:"1000" doc:"From the Link header of the page before"`
}

type listTenantsOutput struct {
	Link string        `header:"Link" doc:"The next page, as rel=\"next\", if there is one"`
	Body []wire.Tenant `nullable:"false"`
}

func (t *tenantRoutes) list(ctx context.Context, in *listTenantsInput) (*listTenantsOutput, error) {
	for _, label := range in.Labels {
		if !strings.Contains(label, "=") {
			return nil, wire.Invalid("label", "label is %.70q; give it as KEY=VALUE", label)
		}
	}
	manager := t.Tenancy.Manager()
	names := manager.Names(in.Cursor, in.Labels)
	if scope := identityIn(ctx).Scope; scope != sign.AllNamespaces {
		names = slices.Values([]string{scope})
	}
	out := &listTenantsOutput{Body: []wire.Tenant{}}
	for name := range names {
		found := manager.Status(name).OnWire()
		if found.Phase == v1.PhaseNone && !in.Disabled {
			continue
		}
		if in.Limit > 0 && len(out.Body) == in.Limit {
			out.Link = in.linkPast(out.Body[in.Limit-1].Namespace)
			break
		}
		out.Body = append(out.Body, t.withSettings(ctx, found))
	}
	return out, nil
}

func (in *listTenantsInput) linkPast(name string) string {
	query := url.Values{"cursor": {name}, "limit": {strconv.Itoa(in.Limit)}, "label": in.Labels}
	if in.Disabled {
		query.Set("disabled", "true")
	}
	return fmt.Sprintf(`</api/tenants?%s>; rel="next"`, query.Encode())
}

func (t *tenantRoutes) withSettings(ctx context.Context, found wire.Tenant) wire.Tenant {
	manager := t.Tenancy.Manager()
	ns := manager.Namespace(found.Namespace)
	found.Exists = manager.IsTenants(ns)
	found.TenantSettings = manager.Settings(ns)
	if identityIn(ctx).Scope != sign.AllNamespaces {
		found.Labels = nil
	}
	return found
}

// get answers for any name, so that a caller can watch a tenant come and go.
func (t *tenantRoutes) get(ctx context.Context, in *InTenant) (*body[wire.Tenant], error) {
	found, err := t.Ledger.Tenant(ctx, in.Tenant)
	return &body[wire.Tenant]{t.withSettings(ctx, found)}, err
}

type putTenantInput struct {
	InTenant
	Wait  bool `query:"wait" doc:"Answer once it is served, or has paused or, if it is disabled, has left"`
	Purge bool `query:"purge" doc:"Stop a disabled tenant even if the server's --removal-strategy is track-only"`
	Adopt bool `query:"adopt" doc:"Make a tenant of a namespace that is there already. No key may"`
	Body  *wire.TenantSettings
}

func (t *tenantRoutes) put(ctx context.Context, in *putTenantInput) (*body[wire.Tenant], error) {
	if in.Body == nil {
		in.Body = &wire.TenantSettings{}
	}
	if err := t.Tenancy.checkNotReserved(in.Tenant); err != nil {
		return nil, err
	}
	ns, err := t.store(ctx, in)
	if err != nil {
		return nil, t.Tenancy.explain(err)
	}
	if enabled := in.Body.Enabled; enabled != nil && !*enabled {
		if err := manage.DeleteClaims(ctx, t.Client, in.Tenant); err != nil {
			return nil, err
		}
	}
	found, err := t.settle(ctx, in, ns)
	return &body[wire.Tenant]{t.withSettings(ctx, found)}, err
}

// store returns once the manager has seen the change, so that the next request does too.
func (t *tenantRoutes) store(ctx context.Context, in *putTenantInput) (*corev1.Namespace, error) {
	if len(in.Body.Hosts) > 0 {
		t.givingHosts.Lock()
		defer t.givingHosts.Unlock()
	}
	ns, err := manage.Edit(ctx, t.Client, in.Tenant, func(ns *corev1.Namespace) error { return t.edit(ctx, in, ns) })
	if err != nil {
		return nil, err
	}
	t.Tenancy.awaitSeen(ctx, ns)
	return ns, nil
}

func (t *tenantRoutes) edit(ctx context.Context, in *putTenantInput, ns *corev1.Namespace) error {
	manager, enabled := t.Tenancy.Manager(), in.Body.Enabled
	adopts := in.Adopt && identityIn(ctx).Key == ""
	switch isNew := !manager.IsTenants(ns); {
	case ns.DeletionTimestamp != nil:
		return wire.Problemf(http.StatusConflict, "%s is being deleted; try again once it is gone", ns.Name)
	case isNew && ns.UID != "" && !adopts:
		return notATenant(ns.Name)
	case enabled != nil && !*enabled && manager.Listed(ns.Name):
		return listedTenant(ns.Name)
	case enabled == nil && (isNew || ns.UID == ""):
		enabled = new(true)
	}
	if err := manager.Configure(ns, *in.Body); err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&ns.ObjectMeta, v1.AnnotationTenant, "true")
	if enabled == nil {
		return nil
	}
	return manage.SetEnabled(ns, *enabled)
}

func notATenant(name string) error {
	return wire.Problemf(http.StatusConflict, "%s is a namespace that is no tenant's; "+
		"choose another name, or have the operator run `tenon tenant enable -n %[1]s`", name).WithCode(wire.CodeNotATenant)
}

func listedTenant(name string) error {
	return wire.Problemf(http.StatusConflict, "the server's --namespaces lists %s; remove it there", name)
}

type deleteTenantInput struct {
	InTenant
	Wait bool `query:"wait" doc:"Answer once nothing is held or stored for it"`
}

type deleteTenantOutput struct {
	Status int
	Body   wire.Tenant
}

func (t *tenantRoutes) delete(ctx context.Context, in *deleteTenantInput) (*deleteTenantOutput, error) {
	if err := t.Tenancy.checkNotReserved(in.Tenant); err != nil {
		return nil, err
	}
	if err := t.deleteNamespace(ctx, in.Tenant); err != nil {
		return nil, t.Tenancy.explain(err)
	}
	if !in.Wait {
		manager := t.Tenancy.Manager()
		found := manager.Status(in.Tenant).OnWire()
		found.Exists = manager.IsTenants(manager.Namespace(in.Tenant))
		found.Enabled = new(false)
		return &deleteTenantOutput{http.StatusAccepted, found}, nil
	}
	found, err := t.await(ctx, in.Tenant, "erased", isErased)
	return &deleteTenantOutput{http.StatusOK, t.withSettings(ctx, found)}, err
}

// deleteNamespace takes the one step from which all of the erasure follows, so that no restart can leave it half done.
func (t *tenantRoutes) deleteNamespace(ctx context.Context, name string) error {
	manager, ns := t.Tenancy.Manager(), &corev1.Namespace{}
	err := t.Client.Get(ctx, client.ObjectKey{Name: name}, ns)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return err
	case err != nil: // an earlier request may not have waited for the end
		left, err := t.Ledger.Tenant(ctx, name)
		if err == nil && isErased(left) {
			return wire.Problemf(http.StatusNotFound, "there is no tenant %s", name)
		}
		return err
	case ns.DeletionTimestamp != nil:
		return nil
	case !manager.IsTenants(ns):
		return notATenant(name)
	case manager.Listed(name):
		return listedTenant(name)
	}
	if err := t.Client.Delete(ctx, ns, client.Preconditions{UID: &ns.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	return manage.DeleteClaims(ctx, t.Client, name)
}
