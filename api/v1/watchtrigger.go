package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KubernetesWatchTrigger calls a function when objects in its namespace change.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type KubernetesWatchTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec KubernetesWatchTriggerSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// KubernetesWatchTriggerList is a list of KubernetesWatchTrigger objects.
//
// +kubebuilder:object:root=true
type KubernetesWatchTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KubernetesWatchTrigger `json:"items"`
}

// KubernetesWatchTriggerSpec describes a KubernetesWatchTrigger.
type KubernetesWatchTriggerSpec struct {
	// Namespace is the one to watch, and must be the trigger's own.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// Type is pod, service, replicationcontroller or job, in any letter case.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['pod', 'service', 'replicationcontroller', 'job']",message="type must be pod, service, replicationcontroller or job"
	Type string `json:"type"`
	// LabelSelector limits the watch to objects with these labels.
	// +nullable
	LabelSelector map[string]string `json:"labelselector,omitempty"`
	// FunctionReference names what to call.
	FunctionReference FunctionReference `json:"functionref"`
}
