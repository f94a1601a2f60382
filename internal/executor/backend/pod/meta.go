package pod

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/tenant/view"
)

// labelRole marks an object as made by this package, and says what for.
const (
	labelRole = "tenon.dev/role"
	// labelVersionOf takes the place of labelFunction on a version's workload, which the live function's must not select.
	labelVersionOf = "tenon.dev/version-of"
	// labelVolume names the volume that a claim keeps, or that a pod has mounted.
	labelVolume = "tenon.dev/volume"
	// labelNarrowed marks a sandbox that has asked for less than its tenant may reach. It reaches only the routers.
	labelNarrowed = "tenon.dev/narrowed"

	roleInstance = "instance"
	roleReplica  = "replica" // a Deployment, and all that goes with it
	roleBuild    = "build"
	roleRun      = "run"    // a one-off command, an exec or a sandbox
	roleVolume   = "volume" // a claim, or a pod for one operation on it
	rolePolicy   = "policy"
	rolePull     = "pull-secret"
)

// Fission's labels, by which its CLI and users' dashboards find pods.
const (
	labelExecutor             = "executorType"
	labelPooled               = "managed"
	labelEnvironment          = "environmentName"
	labelEnvironmentNamespace = "environmentNamespace"
	labelEnvironmentUID       = "environmentUid"
	labelFunction             = "functionName"
	labelFunctionNamespace    = "functionNamespace"
	labelFunctionUID          = "functionUid"
)

// Annotations of pods.
const (
	annotationVersion = "tenon.dev/version"
	annotationPort    = "tenon.dev/port"
	annotationPackage = "tenon.dev/package"
	// annotationLauncher marks a pod that runs a command.
	annotationLauncher = "tenon.dev/launcher"
	// annotationProgramPort takes the place of annotationPort in a Deployment's pod whose calls
	// go to the user's own listener. The pod has it before it turns ready.
	annotationProgramPort = "tenon.dev/program-port"
	// annotationMain names the runtime's, the function's or the builder's container.
	annotationMain = "kubectl.kubernetes.io/default-container"
)

func ours(obj metav1.Object) bool { return obj.GetLabels()[labelRole] != "" }

func kindOf(obj metav1.Object) string { return reflect.TypeOf(obj).Elem().Name() }

func (o *Options) meta(namespace, name, role string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: namespace,
		Name:      name,
		Labels:    map[string]string{view.ManagedByLabel: view.ManagedByTenon, labelRole: role},
	}
	if o.Owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*o.Owner}
		// Without a controller, a bare pod holds up kubectl drain, and any ReplicaSet may claim it.
		meta.OwnerReferences[0].Controller = new(true)
	}
	return meta
}

// inherit returns meta with the labels and annotations of the users' objects
// under its own. Those that tell a tool what it has applied are left out, or the
// tool would take the pod for its own. So are those of ours that only some pods have.
func inherit(meta metav1.ObjectMeta, from ...metav1.Object) metav1.ObjectMeta {
	labels, annotations := map[string]string{}, map[string]string{}
	for _, obj := range from {
		maps.Copy(labels, obj.GetLabels())
		maps.Copy(annotations, obj.GetAnnotations())
	}
	leftOut := []string{corev1.LastAppliedConfigAnnotation, "argocd.argoproj.io/tracking-id", annotationLauncher, annotationProgramPort}
	for _, key := range leftOut {
		delete(annotations, key)
	}
	delete(labels, labelVolume)
	delete(labels, labelNarrowed) // which would take the pod out of its tenant's NetworkPolicy
	maps.Copy(labels, meta.Labels)
	meta.Labels, meta.Annotations = labels, annotations
	return meta
}

func environmentLabels(env *v1.Environment) map[string]string {
	return map[string]string{labelEnvironment: env.Name, labelEnvironmentNamespace: env.Namespace, labelEnvironmentUID: string(env.UID)}
}

func functionLabels(fn *v1.Function) map[string]string {
	return map[string]string{
		labelFunction: fn.Name, labelFunctionNamespace: fn.Namespace, labelFunctionUID: string(fn.UID),
		labelExecutor: string(fn.Executor()), labelPooled: "false",
	}
}

// workloadLabels select all that belongs to a function's Deployment.
func workloadLabels(name string) map[string]string {
	labels := map[string]string{view.ManagedByLabel: view.ManagedByTenon, labelRole: roleReplica}
	if function, version, ok := strings.Cut(name, ":"); ok {
		labels[labelVersionOf], labels[v1.LabelFunctionVersion] = function, version
	} else {
		labels[labelFunction] = name
	}
	return labels
}

// replicaLabels are on all of a workload.
func replicaLabels(load backend.Load) map[string]string {
	labels := functionLabels(load.Function)
	delete(labels, labelFunction)
	maps.Copy(labels, workloadLabels(load.Name()))
	return labels
}

// functionOf is the reverse of workloadLabels.
func functionOf(obj metav1.Object) string {
	labels := obj.GetLabels()
	return cmp.Or(labels[labelFunction], labels[labelVersionOf]+":"+labels[v1.LabelFunctionVersion])
}

// workloadName is that of a function's Deployment, Service and autoscaler.
func workloadName(function string) string {
	name := "fn-" + function
	if len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	if _, version, ok := strings.Cut(function, ":"); ok {
		name = "fn-" + version
	}
	sum := sha256.Sum256([]byte(function))
	return suffixed(name, hex.EncodeToString(sum[:6]))
}

// podName returns a name that no pod has had before.
func podName(prefix string) string { return suffixed(prefix, strings.ToLower(rand.Text()[:12])) }

func suffixed(name, suffix string) string {
	name = name[:min(len(name), validation.DNS1035LabelMaxLength-len(suffix)-1)]
	return strings.ReplaceAll(name, ".", "-") + "-" + suffix
}
