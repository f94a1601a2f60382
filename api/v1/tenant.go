package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Labels that concern tenancy.
const (
	// LabelManaged, set to "true" on a Namespace, makes it a tenant.
	LabelManaged = "fission.io/managed"
	// LabelEnabled is Fission's name for LabelManaged, and works as well.
	LabelEnabled = "fission.io/enabled"
	// LabelManagedBy, set to ManagedByLabel, marks a FissionTenant as a mere record.
	LabelManagedBy = "fission.io/managed-by"
	// ManagedByLabel is the value of LabelManagedBy on a record that Tenon made.
	ManagedByLabel = "label"
)

// Annotations of a tenant's Namespace.
const (
	// AnnotationTenant, set to "true", says that the namespace is a tenant's even while it is disabled.
	AnnotationTenant = "tenon.dev/is-tenant"
	// AnnotationPaused, set to "true", stops the tenant's calls, triggers and instances, and has the admin API refuse
	// changes. Its objects and data can still be read. It is for moving the tenant.
	AnnotationPaused = "tenon.dev/paused"
	// AnnotationHosts lists more hosts of the tenant's own, with commas between.
	AnnotationHosts = "tenon.dev/hosts"
	// AnnotationEgress lists what the tenant's code may connect to, under strict isolation.
	AnnotationEgress = "tenon.dev/egress"
	// AnnotationCredentials has the headers that are added to the tenant's requests, with their values encrypted. Only Tenon writes it.
	AnnotationCredentials = "tenon.dev/credentials"
	// AnnotationExecTool, set to "true", offers the tenant's keys a tool over MCP that runs code.
	AnnotationExecTool = "tenon.dev/exec-tool"
	// AnnotationMaxInstances limits the instances that hold the tenant's code.
	AnnotationMaxInstances = "tenon.dev/max-instances"
	// AnnotationMaxInflight limits the tenant's calls in each router at a time.
	AnnotationMaxInflight = "tenon.dev/max-inflight"
	// AnnotationRateLimit limits the tenant's calls a second in each router.
	AnnotationRateLimit = "tenon.dev/rate-limit"
)

// FissionTenant makes a namespace a tenant or, if Tenon made it, records that it is one.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=ftenant
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FissionTenant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec FissionTenantSpec `json:"spec"`
	// +optional
	Status FissionTenantStatus `json:"status,omitzero"`
}

// FissionTenantList is a list of FissionTenant objects.
//
// +kubebuilder:object:root=true
type FissionTenantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []FissionTenant `json:"items"`
}

// FissionTenantSpec describes a FissionTenant.
type FissionTenantSpec struct {
	// Namespace is the one to serve.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="namespace cannot be changed; create another FissionTenant"
	Namespace string `json:"namespace"`
	// FunctionNamespace is not supported: instances run in Namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$`
	FunctionNamespace string `json:"functionNamespace,omitempty"`
	// BuilderNamespace is not supported: builds run in Namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$`
	BuilderNamespace string `json:"builderNamespace,omitempty"`
}

// Phase is where a namespace is in its life as a tenant.
type Phase string

// The phases of a tenant.
const (
	// PhaseNone is not a member, with nothing held.
	PhaseNone Phase = "None"
	// PhaseActivating is joining.
	PhaseActivating Phase = "Activating"
	// PhaseActive is served.
	PhaseActive Phase = "Active"
	// PhaseFailed is waiting to try a join or a leave again.
	PhaseFailed Phase = "Failed"
	// PhaseDraining is leaving.
	PhaseDraining Phase = "Draining"
	// PhaseDetached is no longer a member, but still served.
	PhaseDetached Phase = "Detached"
)

// FissionTenantStatus is where a namespace stands since it last joined.
type FissionTenantStatus struct {
	Status `json:",inline"`

	// Phase is where the tenant is in its life.
	Phase Phase `json:"phase,omitempty"`
	// NamespaceUID tells the namespace from an earlier one of the same name.
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`
	// JoinedAt is when the namespace last joined.
	JoinedAt *metav1.MicroTime `json:"joinedAt,omitempty"`
}
