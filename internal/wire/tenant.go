package wire

import (
	"encoding/json"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
)

// On a cluster, the routes that write tenants, keys and secrets answer with CodeAPIDisabled unless the chart's value
// api.enabled is set. A client that has a kubeconfig therefore writes these with its user's own rights, on either
// backend: tenants and keys through internal/tenant/manage, as the server does, and Secrets as they are. Only a key
// that is made so can go into a kubeconfig for a cluster. A client that has only a key uses the routes.

// Codes of problems with tenants and keys.
const (
	// CodeAPIDisabled says that the cluster has not given Tenon the rights that the request needs.
	CodeAPIDisabled = "api_disabled"
	// CodeNoWalls says that the server cannot keep tenants apart, so it serves only one and makes no keys.
	CodeNoWalls = "no_walls"
	// CodeNotATenant says that the name is that of a namespace which is no tenant's.
	CodeNotATenant = "not_a_tenant"
	// CodeBadExport says that an export is cut short, changed or partial.
	CodeBadExport = "bad_export"
	// CodePaused says that the tenant is paused, so nothing of it can be changed.
	CodePaused = "paused"
)

// EgressDefault, alone in a tenant's egress, stands for the server's own rules.
const EgressDefault = "default"

// TenantSettings are what an administrator decides for a tenant. In a request, a field
// that is left out stays as it is, and one that is given is replaced as a whole.
type TenantSettings struct {
	Enabled  *bool             `json:"enabled,omitempty" doc:"Whether it is served. A new tenant is. One that is not keeps its data"`
	Paused   *bool             `json:"paused,omitempty" doc:"Whether its calls, triggers and instances are stopped, as for a move"`
	Limits   map[string]Limit  `json:"limits,omitempty" doc:"By name, such as max-instances or max-memory. The others are the server's"`
	Hosts    []string          `json:"hosts,omitempty" maxItems:"1000" doc:"Host names of its own, beside the one that every tenant has"`
	Egress   []string          `json:"egress,omitempty" maxItems:"1000" doc:"What it may reach: default, none, or public, NAME[:PORT], CIDR[:PORT]"`
	ExecTool *bool             `json:"execTool,omitempty" doc:"Whether its exec and deploy keys get the tool run_code over MCP"`
	Labels   map[string]string `json:"labels,omitempty" maxProperties:"64" doc:"To find it by. Only an administrator sees them"`
}

// A Pause is how far a tenant's pause has come. It is empty for a tenant that no part of the server takes for paused.
type Pause string

// A tenant is Pausing until every router knows of the pause, and nothing runs for it any more.
const (
	Pausing Pause = "pausing"
	Paused  Pause = "paused"
)

// A Limit is a number, or a size such as 512Mi.
type Limit string

// UnmarshalJSON takes a number as well as a string.
func (l *Limit) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = Limit(data)
	return nil
}

// A KeyRequest asks for a key of a tenant.
type KeyRequest struct {
	AdminKeyRequest

	Role v1.Role `json:"role" enum:"deploy,view,call,exec" doc:"deploy changes, view reads, call calls keyed routes, exec runs code"`
}

// An AdminKeyRequest asks for a key that works for all tenants.
type AdminKeyRequest struct {
	Name      string     `json:"name" maxLength:"63" pattern:"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" example:"ci" doc:"Logs and functions see it"`
	ExpiresAt *time.Time `json:"expiresAt,omitempty" doc:"When it stops working. By default, when it is revoked"`
}

// A Key is what is known of one, which is never its token.
type Key struct {
	Name       string     `json:"name"`
	Role       v1.Role    `json:"role" enum:"admin,deploy,view,call,exec"`
	CreatedAt  time.Time  `json:"createdAt"`
	ExpiresAt  *time.Time `json:"expiresAt,omitempty"`
	LastUsedAt *time.Time `json:"lastUsedAt,omitempty" doc:"To within a minute"`
}

// A NewKey is the one answer that has a key's token.
type NewKey struct {
	Key

	Token string `json:"token,omitempty" doc:"Send it as Authorization: Bearer TOKEN. It is stored nowhere, so a repeated request lacks it"`
}

// A SecretRequest has all of a secret's values.
type SecretRequest struct {
	Values       map[string]string `json:"values,omitempty" maxProperties:"1000" doc:"Text, by the name of its variable or file"`
	BinaryValues map[string][]byte `json:"binaryValues,omitempty" maxProperties:"1000" doc:"Values that are not text, in Base64"`
}

// A SecretUpdate changes some of a secret's values, and leaves the others.
type SecretUpdate struct {
	SecretRequest

	Unset []string `json:"unset,omitempty" maxItems:"1000" doc:"The names of values to remove"`
}

// A Secret is what can be read of one, which is never a value.
type Secret struct {
	Name string   `json:"name"`
	Keys []string `json:"keys" nullable:"false" doc:"The names of its values"`
}

// Running returns those of a tenant's holds that may yet change its data, and so keep it Pausing.
func Running(holds map[string]int) map[string]int {
	running := map[string]int{}
	for _, kind := range []string{
		"calls", "deliveries", "consumers", "instances", "sleepers", "deployments", "commands", "sandboxes", "releases",
	} {
		if holds[kind] > 0 {
			running[kind] = holds[kind]
		}
	}
	return running
}
