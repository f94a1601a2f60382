package v1

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Function is code with an entry point, and the rules for scaling it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=fn
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environment.name`
// +kubebuilder:printcolumn:name=Package,type=string,JSONPath=`.spec.package.packageref.name`,priority=1
// +kubebuilder:printcolumn:name=Executor,type=string,JSONPath=`.spec.InvokeStrategy.ExecutionStrategy.ExecutorType`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Function struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	// Spec is the function's settings. A state.maxValueBytes above 1048576 is refused, unless it is stored already.
	// +kubebuilder:validation:XValidation:rule="self.?state.?maxValueBytes.orValue(0) <= 1048576 || oldSelf.?state.?maxValueBytes.orValue(0) == self.state.maxValueBytes",optionalOldSelf=true,fieldPath=".state.maxValueBytes",message="a value can have 1048576 bytes (1 MiB) at most; give that or less"
	Spec FunctionSpec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// FunctionList is a list of Function objects.
//
// +kubebuilder:object:root=true
type FunctionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Function `json:"items"`
}

// FunctionSpec describes a Function.
//
// +kubebuilder:validation:XValidation:rule="self.InvokeStrategy.?ExecutionStrategy.?ExecutorType.orValue('-') != 'container' || has(self.podspec)",message="a container function needs a podspec"
// +kubebuilder:validation:XValidation:rule="!has(self.provisionedConcurrency) || !(self.InvokeStrategy.?ExecutionStrategy.?ExecutorType.orValue('-') in ['newdeploy', 'container'])",message="provisionedConcurrency is for poolmgr; set MinScale instead"
type FunctionSpec struct {
	// Environment runs the code. It is empty for a container function.
	Environment Reference `json:"environment"`
	// Package holds the code.
	Package FunctionPackage `json:"package"`
	// Style says how the code is called. If it is empty, Tenon's runtimes recognise
	// an app by what the code exports, and take all else for a handler of Fission's.
	Style Style `json:"style,omitempty"`
	// Command makes the function a program. It is a line for the shell, which must listen for HTTP on $PORT.
	// +kubebuilder:validation:MaxLength=4096
	Command string `json:"command,omitempty"`
	// ReleaseCommand runs once for each release of new code, before that takes calls.
	// +kubebuilder:validation:MaxLength=4096
	ReleaseCommand string `json:"releaseCommand,omitempty"`
	// WorkingDir is the directory of the package in which the code runs. By default it is the package's top.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.matches('^/|(^|/)[.][.](/|$)')",message="workingDir must be relative and have no .. in it"
	WorkingDir string `json:"workingDir,omitempty"`
	// Volume is a directory whose files are kept for good: one of the code's, "." for all of the code, or an absolute path.
	// A function with a volume has one instance at a time. The volume has the function's name, and outlives it.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.matches('(^|/)[.][.](/|$)')",message="volume must have no .. in it"
	Volume string `json:"volume,omitempty"`
	// Detection is written by each deploy, for the next one.
	// +optional
	Detection Detection `json:"detection,omitzero"`
	// Secrets appear under /secrets/<namespace>/<name>/.
	// +nullable
	// +listType=map
	// +listMapKey=name
	Secrets []DataReference `json:"secrets,omitempty"`
	// ConfigMaps appear under /configs/<namespace>/<name>/.
	// +nullable
	// +listType=map
	// +listMapKey=name
	ConfigMaps []DataReference `json:"configmaps,omitempty"`
	// Env are the function's own variables. They come before EnvFrom and the environment's.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1000
	Env []EnvVar `json:"env,omitempty"`
	// EnvFrom makes a variable of each key. A later source comes before an earlier one.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:XValidation:rule="has(self.secretRef) != has(self.configMapRef)",message="give one of secretRef and configMapRef"
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
	// Resources replace the environment's. With limits of its own, a poolmgr function takes no warm instance.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// InvokeStrategy chooses the executor.
	InvokeStrategy InvokeStrategy `json:"InvokeStrategy"`
	// FunctionTimeout is the time allowed for one call, in seconds. 0 means 60.
	// +kubebuilder:validation:Minimum=0
	FunctionTimeout int32 `json:"functionTimeout,omitempty"`
	// IdleTimeout is how long an unused instance is kept, in seconds: by
	// default 120, or 60 for a container function.
	// +kubebuilder:validation:Minimum=0
	IdleTimeout *int32 `json:"idletimeout,omitempty"`
	// Concurrency is the most instances that poolmgr runs. 0 means 500.
	// +kubebuilder:validation:Minimum=0
	Concurrency int32 `json:"concurrency,omitempty"`
	// RequestsPerPod is the most calls in one poolmgr instance at a time. 0 means 1, or for an app until it is busy.
	// +kubebuilder:validation:Minimum=0
	RequestsPerPod int32 `json:"requestsPerPod,omitempty"`
	// OnceOnly gives every call a new instance.
	OnceOnly bool `json:"onceOnly,omitempty"`
	// RetainPods is the number of poolmgr instances that outlast IdleTimeout.
	// +kubebuilder:validation:Minimum=0
	RetainPods int32 `json:"retainPods,omitempty"`
	// PodSpec is the pod of a container function: one container with one port.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
	// Streaming lets replies stay open past FunctionTimeout.
	Streaming *Streaming `json:"streaming,omitempty"`
	// Tool offers the function over MCP.
	Tool *Tool `json:"tool,omitempty"`
	// Versioning has versions published, and old ones deleted.
	Versioning *Versioning `json:"versioning,omitempty"`
	// ProvisionedConcurrency keeps instances of a poolmgr function loaded, called or not.
	ProvisionedConcurrency *ProvisionedConcurrency `json:"provisionedConcurrency,omitempty"`
	// Invocation says how async calls are retried, and who is told of their end.
	Invocation *Invocation `json:"invocation,omitempty"`
	// State gives it keys and values, at TENON_URL. An empty object is enough.
	State *KeyedState `json:"state,omitempty"`
}

// Detection is what a deploy found out about its code. Where the function's style or commands differ
// from those here, someone has chosen them, and they outlast the next deploy.
type Detection struct {
	// Rule names what in the code decided how it runs, such as procfile. It is empty for a module.
	// +kubebuilder:validation:MaxLength=32
	Rule string `json:"rule,omitempty"`
	// Style is the one that the rule gave.
	Style Style `json:"style,omitempty"`
	// Command is the one that the rule gave.
	// +kubebuilder:validation:MaxLength=4096
	Command string `json:"command,omitempty"`
	// ReleaseCommand is the one that the code names.
	// +kubebuilder:validation:MaxLength=4096
	ReleaseCommand string `json:"releaseCommand,omitempty"`
	// SiteDir is the directory that the deploy was told has the site.
	// +kubebuilder:validation:MaxLength=1024
	SiteDir string `json:"siteDir,omitempty"`
	// Entrypoint is the one that the deploy was given for a directory.
	// +kubebuilder:validation:MaxLength=1024
	Entrypoint string `json:"entrypoint,omitempty"`
}

// A Style is a way in which code answers calls.
//
// +kubebuilder:validation:Enum="";fission;fetch;server;lambda;lambda-v1;program;static;workflow
type Style string

// The styles.
const (
	// StyleFission is a handler as Fission's runtimes call it.
	StyleFission Style = "fission"
	// StyleFetch turns a web Request into a Response.
	StyleFetch Style = "fetch"
	// StyleServer is an app of an HTTP framework: Express and its like, WSGI, ASGI or an http.Handler.
	StyleServer Style = "server"
	// StyleLambda takes API Gateway's event, in version 2.0.
	StyleLambda Style = "lambda"
	// StyleLambdaV1 takes API Gateway's event, in version 1.0.
	StyleLambdaV1 Style = "lambda-v1"
	// StyleProgram listens on a port itself: a Command, or a module that starts a server as it loads.
	StyleProgram Style = "program"
	// StyleStatic is a site. Routers serve the files of its package, and it has no instances.
	StyleStatic Style = "static"
	// StyleWorkflow takes an input and steps. A call to it starts a run.
	StyleWorkflow Style = "workflow"
)

// FunctionPackage is a package and an entry point in it.
type FunctionPackage struct {
	// PackageRef names the package.
	// +optional
	PackageRef PackageReference `json:"packageref,omitzero"`
	// FunctionName is the entry point, in the runtime's own notation.
	FunctionName string `json:"functionName,omitempty"`
}

// PackageReference names a Package in the function's namespace.
type PackageReference struct {
	Reference `json:",inline"`

	// ResourceVersion replaces the instances when it changes. If it is the name of one
	// of the function's versions, the function runs that version's code; see AnnotationMirrors.
	ResourceVersion string `json:"resourceversion,omitempty"`
}

// DataReference names a Secret or a ConfigMap in the function's namespace.
type DataReference struct {
	// Namespace is the function's own.
	// +optional
	Namespace string `json:"namespace"`
	// Name is the object's name.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// MountPath is the directory below /secrets or /configs, in place of <namespace>/<name>.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^(\.?[\w-][\w.-]*/?)*$`
	MountPath string `json:"mountPath,omitempty"`
}

// EnvVar is one variable of a function.
//
// +kubebuilder:validation:XValidation:rule="!has(self.valueFrom) || !has(self.value) || size(self.value) == 0",message="give value or valueFrom, not both"
type EnvVar struct {
	// Name is the variable's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z][-._a-zA-Z0-9]*$`
	// +kubebuilder:validation:XValidation:rule="!self.matches('^((FISSION|TENON)_.*|RESOURCE_VERSION_COUNT|(?i:(HTTPS?|NO)_PROXY)|LD_PRELOAD|NODE_OPTIONS|PYTHONPATH|RUNTIME_PORT|USERFUNCVOL)$')",message="this name is reserved; choose another"
	Name string `json:"name"`
	// Value may name an earlier variable as $(NAME). $$ is a single $.
	Value string `json:"value,omitempty"`
	// ValueFrom takes the value from an object of the function's namespace.
	ValueFrom *EnvVarSource `json:"valueFrom,omitempty"`
}

// EnvVarSource is one key of a Secret or of a ConfigMap.
//
// +kubebuilder:validation:XValidation:rule="has(self.secretKeyRef) != has(self.configMapKeyRef)",message="give one of secretKeyRef and configMapKeyRef"
type EnvVarSource struct {
	// SecretKeyRef is a key of a Secret.
	SecretKeyRef *corev1.SecretKeySelector `json:"secretKeyRef,omitempty"`
	// ConfigMapKeyRef is a key of a ConfigMap.
	ConfigMapKeyRef *corev1.ConfigMapKeySelector `json:"configMapKeyRef,omitempty"`
}

// ProvisionedConcurrency says how many instances are kept loaded: at most 20, and within the tenant's limits.
type ProvisionedConcurrency struct {
	// Target is the number while no window is open.
	// +kubebuilder:validation:Minimum=1
	Target int32 `json:"target"`
	// Windows replace Target, with the largest of those that are open.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Windows []ProvisionedWindow `json:"windows,omitempty"`
}

// ProvisionedWindow is a time that comes again and again.
type ProvisionedWindow struct {
	// Name tells it from the others.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Start is a schedule, as a TimeTrigger has.
	// +kubebuilder:validation:MinLength=1
	Start string `json:"start"`
	// Duration is how long it stays open, such as 90m.
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$`
	Duration string `json:"duration"`
	// Target is the number while it is open.
	// +kubebuilder:validation:Minimum=0
	Target int32 `json:"target"`
}

// InvokeStrategy wraps the ExecutionStrategy.
type InvokeStrategy struct {
	// ExecutionStrategy says how instances are run and scaled.
	// +optional
	ExecutionStrategy ExecutionStrategy `json:"ExecutionStrategy,omitzero"`
	// StrategyType has no effect.
	// +kubebuilder:validation:Enum="";execution
	StrategyType string `json:"StrategyType,omitempty"`
}

// ExecutorType is a way to run a function.
//
// +kubebuilder:validation:Enum="";poolmgr;newdeploy;container
type ExecutorType string

// The executors.
const (
	// ExecutorPool loads the code into a warm instance when a call needs one.
	ExecutorPool ExecutorType = "poolmgr"
	// ExecutorDeploy keeps between MinScale and MaxScale instances.
	ExecutorDeploy ExecutorType = "newdeploy"
	// ExecutorContainer is ExecutorDeploy for an image that serves HTTP itself.
	ExecutorContainer ExecutorType = "container"
)

// ExecutionStrategy says how a function's instances are run and scaled.
//
// +kubebuilder:validation:XValidation:rule="!(self.?ExecutorType.orValue('-') in ['newdeploy', 'container']) || (self.?MinScale.orValue(0) >= 0 && self.?MaxScale.orValue(0) > 0 && self.?MaxScale.orValue(0) >= self.?MinScale.orValue(0))",message="MinScale must be 0 or more, and MaxScale at least 1 and at least MinScale"
// +kubebuilder:validation:XValidation:rule="!(self.?ExecutorType.orValue('-') in ['newdeploy', 'container']) || (self.?TargetCPUPercent.orValue(0) >= 0 && self.?TargetCPUPercent.orValue(0) <= 100)",message="TargetCPUPercent must be from 0 to 100"
type ExecutionStrategy struct {
	// ExecutorType is poolmgr when empty.
	ExecutorType ExecutorType `json:"ExecutorType,omitempty"`
	// MinScale is the fewest instances; 0 lets the function scale to zero.
	MinScale int32 `json:"MinScale,omitempty"`
	// MaxScale is the most instances.
	MaxScale int32 `json:"MaxScale,omitempty"`
	// TargetCPUPercent is the autoscaler's target when there are no hpaMetrics. 0 means 80.
	TargetCPUPercent int32 `json:"TargetCPUPercent,omitempty"`
	// SpecializationTimeout is the time allowed for a cold start, in seconds, at least 120.
	SpecializationTimeout int32 `json:"SpecializationTimeout,omitempty"`
	// Metrics are passed to the HorizontalPodAutoscaler.
	Metrics []autoscalingv2.MetricSpec `json:"hpaMetrics,omitempty"`
	// Behavior is passed to the HorizontalPodAutoscaler.
	Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"hpaBehavior,omitempty"`
}

// Streaming sets the limits of replies that stay open.
type Streaming struct {
	// Protocol is the kind of stream.
	// +kubebuilder:validation:Enum=auto;sse;chunked;websocket
	// +kubebuilder:default=auto
	Protocol string `json:"protocol,omitempty"`
	// IdleTimeoutSeconds ends a stream that carries nothing for this long. 0 means 60.
	// +kubebuilder:validation:Minimum=0
	IdleTimeoutSeconds int32 `json:"idleTimeoutSeconds,omitempty"`
	// MaxDurationSeconds ends a stream at this age. 0 means never.
	// +kubebuilder:validation:Minimum=0
	MaxDurationSeconds int32 `json:"maxDurationSeconds,omitempty"`
}

// Tool describes a function as an MCP tool.
type Tool struct {
	// Description says what the tool does.
	Description string `json:"description,omitempty"`
	// InputSchema is the JSON Schema of the tool's input.
	// +kubebuilder:pruning:PreserveUnknownFields
	InputSchema *runtime.RawExtension `json:"inputSchema,omitempty"`
	// ToolName is the name it is listed under.
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9_-]{0,64}$`
	ToolName string `json:"toolName,omitempty"`
}
