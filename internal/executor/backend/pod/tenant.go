package pod

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// writeTimeout bounds a write that goes on although its caller has given up.
const writeTimeout = 15 * time.Second

// A tenantState is all that is kept for one tenant.
type tenantState struct {
	*Backend

	t           *tenant.Tenant
	pods        kind[corev1.Pod, *corev1.Pod]
	deployments kind[appsv1.Deployment, *appsv1.Deployment]
	services    kind[corev1.Service, *corev1.Service]
	autoscalers kind[autoscalingv2.HorizontalPodAutoscaler, *autoscalingv2.HorizontalPodAutoscaler]
	policies    kind[networkingv1.NetworkPolicy, *networkingv1.NetworkPolicy]

	instances sync.Map                     // of *instance, by the pod's name
	followed  sync.Map                     // of the context.CancelFunc that ends followLog, by the pod's name
	workloads sync.Map                     // of *workload, by the function's name
	reserved  sync.Map                     // has the names of the volumes for which reserveVolume has succeeded
	adopted   atomic.Bool                  // instances has all the pods that an earlier leader left
	follower  atomic.Pointer[func(string)] // from Follow
	recheck   *work.Queue[string]          // of functions
	repair    *work.Queue[string]          // of the NetworkPolicy, and of a pull secret that should not be there

	creating sync.RWMutex // read-locked during a create, so that Clear sees its result; guards cleared
	cleared  bool

	policyMu               sync.Mutex // guards policy and narrowedPolicy
	policy, narrowedPolicy digest
	hasNarrowed            atomic.Bool // a pod has needed the second

	pullSecret pullSecret
}

func (b *Backend) stateOf(t *tenant.Tenant) (*tenantState, error) {
	return b.tenants.Ensure(t, func() *tenantState { return newTenantState(b, t) })
}

func newTenantState(b *Backend, t *tenant.Tenant) *tenantState {
	s := &tenantState{Backend: b, t: t}
	s.recheck = work.NewQueue(t, 1, b.log, func(_ context.Context, function string) error {
		s.changed(function)
		return nil
	})
	s.repair = work.NewQueue(t, 1, b.log, func(ctx context.Context, name string) error {
		if name == pullSecretName {
			return persist(ctx, s.deletePullSecret)
		}
		if len(s.pods.list()) == 0 || s.isCleared() {
			return nil
		}
		return s.isolate(ctx)
	})
	s.pods.changed = s.podChanged
	s.deployments.changed, s.services.changed, s.autoscalers.changed = s.partChanged, s.partChanged, s.partChanged
	s.policies.changed = func(name, _ string) { s.repair.Add(name) }
	if b.options.Walled {
		t.OnChange(func() { s.repair.Add(policyName) })
	}
	return s
}

func (s *tenantState) end() {
	s.recheck.Close()
	s.repair.Close()
}

func (s *tenantState) podChanged(name, function string) {
	v, _ := s.instances.Load(name)
	if i, ok := v.(*instance); ok {
		i.observe(s.pods.get(name))
	}
	v, _ = s.followed.Load(name)
	if gone, ok := v.(context.CancelFunc); ok && s.pods.get(name) == nil {
		gone()
	}
	s.changed(function)
}

func (s *tenantState) partChanged(_, function string) { s.changed(function) }

func (s *tenantState) changed(function string) {
	if follower := s.follower.Load(); follower != nil && function != "" {
		(*follower)(function)
	}
}

func (s *tenantState) setCleared(cleared bool) {
	s.creating.Lock()
	defer s.creating.Unlock()
	s.cleared = cleared
}

func (s *tenantState) isCleared() bool {
	s.creating.RLock()
	defer s.creating.RUnlock()
	return s.cleared
}

// create makes obj, unless the tenant is leaving.
func (s *tenantState) create(ctx context.Context, obj client.Object) error {
	s.creating.RLock()
	defer s.creating.RUnlock()
	if s.cleared {
		return fmt.Errorf("tenant %s is leaving", s.t.Name)
	}
	return persist(ctx, func(ctx context.Context) error { return s.client.Create(ctx, obj) })
}

// persist repeats a write that came too early. A request is never abandoned, since it
// might then take effect after the caller has cleaned up.
func persist(ctx context.Context, write func(context.Context) error) error {
	retrying, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for retry := backoff.Doubling(50*time.Millisecond, time.Second); ; {
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
		err := write(request)
		cancel()
		if !tooEarly(err) || !backoff.Sleep(retrying, retry.Step()) {
			return err
		}
	}
}

// prepare comes before every pod. See Options.inert.
func (s *tenantState) prepare(ctx context.Context, pod *corev1.Pod, inert bool) error {
	bounds := s.t.Info().Bounds
	if pod.Labels[labelRole] == roleBuild {
		bounds = s.t.Info().ForBuild()
	}
	s.options.useProxy(pod, s.t.Info())
	bound(pod, bounds)
	boundCPU(pod, s.CPUBound(s.t))
	installLauncher(pod) // after the bounds, which are shared out among the tenant's own containers
	s.options.gate(pod, inert, s.t.Info().Egress)
	if err := s.checkSecurity("the pod", pod); err != nil {
		return err
	}
	if err := s.copyPullSecret(ctx); err != nil {
		return err
	}
	if isNarrowed(pod) {
		s.hasNarrowed.Store(true)
	}
	return s.isolate(ctx)
}

// isolate sees to the NetworkPolicies.
func (s *tenantState) isolate(ctx context.Context) error {
	if !s.options.NetworkPolicy {
		return nil
	}
	s.policyMu.Lock()
	defer s.policyMu.Unlock()
	spec := func(p *networkingv1.NetworkPolicy) *networkingv1.NetworkPolicySpec { return &p.Spec }
	if s.hasNarrowed.Load() {
		if err := ensure(ctx, s, &s.policies, &s.narrowedPolicy, s.options.narrowedPolicy(s.t.Name), spec); err != nil {
			return err
		}
	}
	return ensure(ctx, s, &s.policies, &s.policy, s.options.networkPolicy(s.t.Name, s.t.Info().Egress), spec)
}

// deletePod spares a newer pod of the same name.
func (s *tenantState) deletePod(ctx context.Context, pod *metav1.ObjectMeta, opts ...client.DeleteOption) error {
	if pod.UID != "" {
		opts = append(opts, client.Preconditions{UID: &pod.UID})
	}
	err := s.client.Delete(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}, opts...)
	if err == nil || apierrors.IsConflict(err) || s.needsNoRetry(ctx, err) {
		return nil
	}
	return fmt.Errorf("delete pod %s: %w", pod.Name, err)
}
