package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/outbound"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/manage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// maxCredentials keeps a tenant's well within what the annotations of a Namespace can hold.
	maxCredentials = 32
	httpsPort      = 443
)

func (a api) addOutbound() {
	const one = tenantPath + "/credentials/{host}/{header}"
	handle(a, operation{
		pattern: "GET " + tenantPath + "/credentials", id: "listCredentials", role: v1.RoleView,
		summary: "List the credentials, without their values",
	}, a.listCredentials)
	handle(a, operation{
		pattern: "PUT " + one, id: "putCredential", role: v1.RoleAdmin,
		summary: "Have a header added to the tenant's HTTPS requests to a host, or change its value",
	}, a.putCredential)
	handle(a, operation{pattern: "DELETE " + one, id: "deleteCredential", role: v1.RoleAdmin, summary: "Delete a credential"},
		a.deleteCredential)
	handle(a, operation{
		pattern: "GET " + tenantPath + "/outbound", id: "listOutbound", role: v1.RoleView,
		summary: "List the hosts that the tenant's code has connected to, or was refused",
	}, a.listOutbound)
}

// OfCredential is the input of a route to one credential.
type OfCredential struct {
	InTenant
	Host   string `path:"host" maxLength:"259" doc:"Such as api.example.com, with a port unless that is 443"`
	Header string `path:"header" maxLength:"128" doc:"Such as Authorization"`
}

func (in OfCredential) parse() (tenant.Credential, error) {
	name, err := egress.ParseName(in.Host)
	if err != nil || name.Below {
		return tenant.Credential{}, wire.Invalid("host",
			"%q is not one host; give a name such as api.example.com, with no scheme or path", in.Host)
	}
	if name.Host == egress.HostName {
		return tenant.Credential{}, wire.Invalid("host", "connections to the server's own ports get no credential; "+
			"give the API a name of its own, with an address that is not loopback")
	}
	header := http.CanonicalHeaderKey(in.Header)
	framing := []string{"Host", "Connection", "Content-Length", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}
	if !httpguts.ValidHeaderFieldName(header) || slices.Contains(framing, header) {
		return tenant.Credential{}, wire.Invalid("header",
			"%q cannot hold a credential; give a name such as Authorization or X-Api-Key", in.Header)
	}
	if name.Port == 0 {
		name.Port = httpsPort
	}
	return tenant.Credential{Host: name.Host, Port: name.Port, Header: header}, nil
}

func (a api) listCredentials(_ context.Context, in *listInTenantInput) (*body[wire.Page[wire.Credential]], error) {
	ns, err := a.Tenancy.namespaceOf(in.Tenant)
	if err != nil {
		return nil, err
	}
	stored, _ := tenant.ParseCredentials(ns.Annotations) // a bad annotation is reported in the tenant's record
	var all []wire.Credential
	for _, c := range stored {
		all = append(all, a.credentialOnWire(ns, c))
	}
	return pageOf(in.Paged, all, func(c wire.Credential) string { return c.Host + " " + c.Header }), nil
}

func (a api) credentialOnWire(ns *corev1.Namespace, c tenant.Credential) wire.Credential {
	allowed := a.Tenancy.Manager().EgressOf(ns).MayReach(c.Host, c.Port)
	return wire.Credential{Host: strings.TrimSuffix(c.Address(), ":443"), Header: c.Header, Allowed: allowed}
}

func (a api) putCredential(ctx context.Context, in *struct {
	OfCredential
	Body wire.CredentialRequest
}) (*body[wire.Credential], error) {
	credential, err := in.parse()
	if err != nil {
		return nil, err
	}
	if err := a.Tenancy.needWalls("keep a credential from the code"); err != nil {
		return nil, err
	}
	value := strings.TrimSpace(in.Body.Value)
	if value == "" || !httpguts.ValidHeaderFieldValue(value) {
		return nil, wire.Invalid("value", "the value is empty, or has a line break or a control character; give it as one line")
	}
	ns, err := a.editCredentials(ctx, in.Tenant, func(ns *corev1.Namespace, all []tenant.Credential) ([]tenant.Credential, error) {
		others := slices.DeleteFunc(all, credential.Replaces)
		if len(others) >= maxCredentials {
			return nil, wire.Problemf(http.StatusConflict, "the tenant has %d credentials already; delete one", maxCredentials)
		}
		return append(others, outbound.Seal(a.Key, ns.UID, credential, value)), nil
	})
	if err != nil {
		return nil, err
	}
	return &body[wire.Credential]{a.credentialOnWire(ns, credential)}, nil
}

func (a api) deleteCredential(ctx context.Context, in *OfCredential) (*struct{}, error) {
	credential, err := in.parse()
	if err != nil {
		return nil, err
	}
	_, err = a.editCredentials(ctx, in.Tenant, func(_ *corev1.Namespace, all []tenant.Credential) ([]tenant.Credential, error) {
		if !slices.ContainsFunc(all, credential.Replaces) {
			return nil, wire.Problemf(http.StatusNotFound, "there is no credential %s for %s", credential.Header, in.Host)
		}
		return slices.DeleteFunc(all, credential.Replaces), nil
	})
	return nil, err
}

// editCredentials returns once this server goes by the change.
func (a api) editCredentials(
	ctx context.Context, name string, edit func(*corev1.Namespace, []tenant.Credential) ([]tenant.Credential, error),
) (*corev1.Namespace, error) {
	if _, err := a.Tenancy.namespaceOf(name); err != nil {
		return nil, err
	}
	ns, err := manage.Edit(ctx, a.Client, name, func(ns *corev1.Namespace) error {
		if ns.UID == "" {
			return noSuchTenant(name)
		}
		all, _ := tenant.ParseCredentials(ns.Annotations) // what cannot be read is replaced
		all, err := edit(ns, all)
		tenant.SetCredentials(ns, all)
		return err
	})
	if err != nil {
		return nil, a.Tenancy.explain(err)
	}
	a.Tenancy.awaitSeen(ctx, ns)
	return ns, nil
}

func (a api) listOutbound(ctx context.Context, in *listInTenantInput) (*body[wire.Page[wire.OutboundHost]], error) {
	if _, err := a.Tenancy.namespaceOf(in.Tenant); err != nil {
		return nil, err
	}
	return pageOf(in.Paged, a.Outbound(ctx, in.Tenant), func(h wire.OutboundHost) string { return h.Host }), nil
}
