package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Environment is a language runtime, and optionally a builder, that functions share.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=`.spec.runtime.image`
// +kubebuilder:printcolumn:name=Builder,type=string,JSONPath=`.spec.builder.image`,priority=1
// +kubebuilder:printcolumn:name=Pool,type=integer,JSONPath=`.spec.poolsize`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Environment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec EnvironmentSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// EnvironmentList is a list of Environment objects.
//
// +kubebuilder:object:root=true
type EnvironmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Environment `json:"items"`
}

// EnvironmentSpec describes an Environment.
type EnvironmentSpec struct {
	// Version is the runtime protocol: 1 loads a single file, 2 adds archives,
	// entry points and builders, and 3 adds poolsize.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=3
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="version cannot be changed; create another environment"
	Version int `json:"version"`
	// Runtime runs the functions.
	Runtime Runtime `json:"runtime"`
	// Builder turns source packages into runnable ones.
	// +optional
	Builder Builder `json:"builder,omitzero"`
	// Poolsize is the number of empty instances kept warm; 0 starts them on
	// demand. Below version 3 it is always 3.
	// +kubebuilder:validation:Minimum=0
	Poolsize int `json:"poolsize,omitempty"`
	// Resources are the requests and limits of each instance.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// TerminationGracePeriod is the time, in seconds, that a pod is given to
	// finish its calls when something other than Tenon deletes it.
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriod int64 `json:"terminationGracePeriod,omitempty"`
	// KeepArchive hands the archive to the runtime without unzipping it.
	KeepArchive bool `json:"keeparchive,omitempty"`
	// ImagePullSecret names the Secret to pull the images with.
	ImagePullSecret string `json:"imagepullsecret,omitempty"`
	// AllowedFunctionsPerContainer is "single"; "infinite" is not supported.
	// +kubebuilder:validation:Enum="";single;infinite
	AllowedFunctionsPerContainer string `json:"allowedFunctionsPerContainer,omitempty"`
	// AllowAccessToExternalNetwork turns Istio's sidecar off for the pods.
	AllowAccessToExternalNetwork bool `json:"allowAccessToExternalNetwork,omitempty"`
}

// Runtime is the image that loads and runs functions.
type Runtime struct {
	// Image speaks Fission's runtime protocol.
	Image string `json:"image"`
	// Container is laid over the runtime's container.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Container *corev1.Container `json:"container,omitempty"`
	// PodSpec is laid over the runtime's pod.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// Builder is the image that builds source packages.
type Builder struct {
	// Image holds the toolchain. Without one the environment cannot build.
	Image string `json:"image,omitempty"`
	// Command builds a package that has no buildcmd of its own.
	Command string `json:"command,omitempty"`
	// Container is laid over the builder's container.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Container *corev1.Container `json:"container,omitempty"`
	// PodSpec is laid over the builder's pod.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}
