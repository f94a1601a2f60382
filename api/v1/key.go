package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AnnotationAuth, set to AuthKey on an HTTPTrigger, makes its callers show a key of the tenant.
const (
	AnnotationAuth = "tenon.dev/auth"
	AuthKey        = "key"
)

// TenantKey lets the bearer of a token act for one tenant. `tenon key create` makes one.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.spec.role`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name=Used,type=date,JSONPath=`.status.lastUsedAt`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type TenantKey struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a key cannot be changed; create another, and revoke this one"
	Spec TenantKeySpec `json:"spec"`
	// +optional
	Status TenantKeyStatus `json:"status,omitzero"`
}

// TenantKeyList is a list of TenantKey objects.
//
// +kubebuilder:object:root=true
type TenantKeyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TenantKey `json:"items"`
}

// A Role says what a key may do.
//
// +kubebuilder:validation:Enum=deploy;view;call;exec;admin
type Role string

// The roles.
const (
	// RoleDeploy may do everything in its namespace but write status, or touch keys.
	RoleDeploy Role = "deploy"
	// RoleView may read objects other than Secrets, logs and the console.
	RoleView Role = "view"
	// RoleCall may call the routes that ask for a key.
	RoleCall Role = "call"
	// RoleExec may run code, once or in sandboxes of its own.
	RoleExec Role = "exec"
	// RoleAdmin may do everything in the API, for every tenant. It is for a product's backend.
	// Such a key works only if it is stored in Tenon's own namespace.
	RoleAdmin Role = "admin"
)

// TenantKeySpec describes a TenantKey.
type TenantKeySpec struct {
	// Role says what the key may do.
	Role Role `json:"role"`
	// Hash is the token's SHA-256. The token itself is stored nowhere.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	Hash string `json:"hash"`
	// NamespaceUID keeps the key from opening a later namespace of the same name.
	NamespaceUID types.UID `json:"namespaceUID"`
	// ExpiresAt is when the key stops working. With none, it works until it is revoked.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// ServiceAccount is, on a cluster, the one in Tenon's namespace that the token is for.
	ServiceAccount string `json:"serviceAccount,omitempty"`
}

// TenantKeyStatus is what has been seen of a key.
type TenantKeyStatus struct {
	// LastUsedAt is when Tenon last saw the token, to within a minute.
	LastUsedAt *metav1.Time `json:"lastUsedAt,omitempty"`
}
