// Package pod runs functions and builds in pods.
//
// What a pod looks like is decided in pod.go, launcher.go, security.go, walls.go, bounds.go, gate.go and fission.go,
// the objects around it in objects.go, autoscaler.go and networkpolicy.go, and what is wrong with
// one in rules.go and problem.go; none of these does I/O. instance.go, run.go and build.go use bare pods,
// deploy.go and replicas.go use Deployments, and clear.go removes it all but the volumes.
// Those are laid out in volume_layout.go, and keeper.go leads to the rest of them.
package pod

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/view"
)

// defaultUser is the "nonroot" of distroless images.
const defaultUser = 65532

// Options say how pods are made.
type Options struct {
	// AgentImage holds /tenon-agent.
	AgentImage string
	// PullPolicy is that of every container that has none of its own.
	PullPolicy string
	// User runs the containers that name none. With 0 their images decide.
	User int64
	// ClusterAssignsUsers gives no container a user or a group, since admission will, as on OpenShift.
	ClusterAssignsUsers bool
	// AgentResources are the agent's, unless an Environment's podspec has others. Nil means the defaults.
	AgentResources *corev1.ResourceRequirements
	// Metadata has the labels and annotations that every pod gets.
	Metadata metav1.ObjectMeta
	// PullSecrets are files in Docker's config.json format, whose logins every pod gets.
	PullSecrets []string
	// NetworkPolicy lets only Tenon's own pods reach those made here.
	NetworkPolicy bool
	// RuntimeClass, if set, is that of every pod.
	RuntimeClass string
	// VolumeClass is the StorageClass of volumes. "" means the cluster's default.
	VolumeClass string
	// VolumeSize is that of a volume whose tenant has no limit. 0 means 10Gi.
	VolumeSize tenant.Limit
	// Walled holds every pod to the restricted Pod Security level, and to its tenant's egress rules.
	Walled bool
	// AwaitPolicy has each pod wait until its NetworkPolicy holds. It is for a cluster that enforces them.
	AwaitPolicy bool
	// Inside, if set, has the cluster's own ranges, which are never public. See RangesChanged.
	Inside *egress.Inside

	// DrainTimeout is how long a pooled pod's calls may go on once it is evicted.
	DrainTimeout time.Duration
	// Namespace is where Tenon's own pods are.
	Namespace string
	// Gateway is the host at which pods reach the routers.
	Gateway string
	// Owner, if set, owns everything made here.
	Owner *metav1.OwnerReference
	// Key is the install's.
	Key sign.Key
}

// Flags adds the options that an operator chooses to fs.
func (o *Options) Flags(fs *pflag.FlagSet) {
	fs.StringVar(&o.AgentImage, "agent-image", "", "image of tenon-agent, which runs beside each function")
	fs.StringVar(&o.PullPolicy, "image-pull-policy", string(corev1.PullIfNotPresent),
		"pull policy of the agent's, runtimes' and builders' images")
	fs.Int64Var(&o.User, "function-user", defaultUser,
		"user ID of functions and builds; 0 leaves the user and capabilities to their images")
	fs.BoolVar(&o.ClusterAssignsUsers, "cluster-assigns-users", false,
		"give functions and builds no user ID, for a cluster that assigns them, such as OpenShift")
	fs.Func("agent-resources", "requests and limits of tenon-agent, as a container's resources in `JSON`", func(text string) error {
		return yaml.UnmarshalStrict([]byte(text), &o.AgentResources)
	})
	fs.Func("pod-metadata", "labels and annotations for the pods of functions and builds, as metadata in `JSON`", func(text string) error {
		return yaml.UnmarshalStrict([]byte(text), &o.Metadata)
	})
	fs.StringArrayVar(&o.PullSecrets, "pull-secret", nil,
		"a .dockerconfigjson file to copy to each tenant, which can read it, for its pods' images; repeatable")
	fs.BoolVar(&o.NetworkPolicy, "network-policy", true, "give each tenant a NetworkPolicy that lets only Tenon reach its functions")
	fs.StringVar(&o.RuntimeClass, "runtime-class", "", "RuntimeClass of functions and builds, such as one for gVisor or Kata")
	fs.StringVar(&o.VolumeClass, "volume-class", "", "StorageClass of functions' volumes (default: the cluster's)")
	fs.Func("volume-size", "`size` of a volume whose tenant has no max-volume-bytes (default 10Gi)", func(text string) error {
		size, err := resource.ParseQuantity(text)
		if err != nil || size.Sign() <= 0 {
			return errors.New("it must be a size, such as 10Gi")
		}
		o.VolumeSize = tenant.Limit(size.Value())
		return nil
	})
}

func (o *Options) validate() error {
	policies := []corev1.PullPolicy{corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}
	switch {
	case o.AgentImage == "":
		return errors.New("--agent-image is required")
	case !slices.Contains(policies, corev1.PullPolicy(o.PullPolicy)):
		return fmt.Errorf("--image-pull-policy is %q; use one of %v", o.PullPolicy, policies)
	case o.User < 0 || o.User > math.MaxInt32:
		return fmt.Errorf("--function-user is %d, which is not a user ID", o.User)
	case o.Walled && o.User == 0:
		return errors.New("only --isolation=trusted runs functions as root; " +
			"use that, or give --function-user (chart: functions.user) another ID")
	case len(o.Key) == 0 || o.Namespace == "":
		return errors.New("the pod backend needs the install's key and namespace")
	}
	_, err := o.logins()
	return err
}

func (o *Options) controllerKey() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(o.Key.Derive("agent-controller"))
}

// seed is the secret in the spec of one bare pod, or of one Deployment's pods.
// It tells nothing of any other's.
func (o *Options) seed(meta *metav1.ObjectMeta) []byte {
	role, name := meta.Labels[labelRole], meta.Name
	if role == roleReplica {
		name = meta.Labels[labelFunctionUID] // a name might pass to the namespace's next owner
	}
	return o.Key.Derive("agent:" + meta.Namespace + "/" + role + "/" + name)
}

// agentOf returns the client of a pod that has an address.
func (o *Options) agentOf(pod *corev1.Pod) agent.Client {
	return agent.Client{
		Addr:       net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(controlPort(pod))),
		Controller: o.controllerKey(),
		Pod:        agent.Public(agent.PodKey(o.seed(&pod.ObjectMeta), string(pod.UID))),
	}
}

// Backend is a backend.Backend, Deployer, Runner and Builder. Only the leader may use it.
type Backend struct {
	options  Options
	client   client.Client
	logs     corev1client.PodsGetter
	hub      *view.Hub
	log      *slog.Logger
	security policy.Evaluator
	revision string // see Options.revision

	tenants tenant.Holder[tenantState]
}

var (
	_ backend.Backend  = (*Backend)(nil)
	_ backend.Deployer = (*Backend)(nil)
	_ backend.Builder  = (*Backend)(nil)
)

// New returns a Backend that writes through c, and reads pods' logs with config.
func New(config *rest.Config, c client.Client, hub *view.Hub, options Options, log *slog.Logger) (*Backend, error) {
	options.PullPolicy = cmp.Or(options.PullPolicy, string(corev1.PullIfNotPresent))
	if err := options.validate(); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, 0 // a log is followed for as long as its pod lasts
	logs, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("make a client for logs: %w", err)
	}
	security, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return nil, err
	}
	revision, err := options.revision()
	if err != nil {
		return nil, err
	}
	return &Backend{
		options: options, client: c, logs: logs, hub: hub, log: log, security: security, revision: revision,
		tenants: tenant.Holder[tenantState]{Release: (*tenantState).end},
	}, nil
}

// Capabilities implements backend.Backend.
func (b *Backend) Capabilities() backend.Capabilities {
	return backend.Capabilities{
		Deployments: true, Ingresses: true, SlowStarts: true, ResolvesVariables: true, Proxy: true, Revision: b.revision,
	}
}

// RangesChanged has each tenant's NetworkPolicy follow the cluster's own ranges.
func (b *Backend) RangesChanged() {
	for _, s := range b.tenants.All() {
		s.repair.Add(policyName)
	}
}

// Holds counts the namespace's objects that were made here.
func (b *Backend) Holds(namespace string) map[string]int {
	s := b.tenants.Get(namespace)
	if s == nil {
		s = &tenantState{}
	}
	return map[string]int{
		"pods":            len(s.pods.list()),
		"deployments":     len(s.deployments.list()),
		"services":        len(s.services.list()),
		"autoscalers":     len(s.autoscalers.list()),
		"networkPolicies": len(s.policies.list()),
		"pullSecrets":     int(s.pullSecret.count.Load()),
	}
}
