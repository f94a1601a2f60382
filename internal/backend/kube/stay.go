package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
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

	"github.com/tenon-faas/tenon/internal/condition"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/view"
	"github.com/tenon-faas/tenon/internal/watch"
	"github.com/tenon-faas/tenon/internal/work"
)

// writeTimeout bounds a write that goes on although its caller has given up.
const writeTimeout = 15 * time.Second

// A stay is all that is kept for one tenant.
type stay struct {
	*Backend

	t           *tenant.Tenant
	pods        kind[corev1.Pod, *corev1.Pod]
	deployments kind[appsv1.Deployment, *appsv1.Deployment]
	services    kind[corev1.Service, *corev1.Service]
	autoscalers kind[autoscalingv2.HorizontalPodAutoscaler, *autoscalingv2.HorizontalPodAutoscaler]
	policies    kind[networkingv1.NetworkPolicy, *networkingv1.NetworkPolicy]

	instances sync.Map                     // of *instance, by the pod's name
	workloads sync.Map                     // of *workload, by the function's name
	follower  atomic.Pointer[func(string)] // from Follow
	recheck   *work.Queue[string]          // of functions
	repair    *work.Queue[string]          // of the NetworkPolicy

	creating sync.RWMutex // read-locked during a create, so that Clear sees its result; guards cleared
	cleared  bool

	policyMu sync.Mutex // guards policy
	policy   digest
}

func (b *Backend) stay(t *tenant.Tenant) *stay {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.stays.Get(t.Name); s != nil && s.t == t {
		return s
	}
	s, log := &stay{Backend: b, t: t}, b.log.With("tenant", t.Name)
	s.recheck = work.NewQueue(t, 1, log, func(_ context.Context, function string) error {
		s.changed(function)
		return nil
	})
	s.repair = work.NewQueue(t, 1, log, func(ctx context.Context, _ string) error {
		if len(s.pods.list()) == 0 || s.isCleared() {
			return nil
		}
		return s.isolate(ctx)
	})
	s.pods.changed = s.podChanged
	s.deployments.changed, s.services.changed, s.autoscalers.changed = s.partChanged, s.partChanged, s.partChanged
	s.policies.changed = func(name, _ string) { s.repair.Add(name) }
	if t.Context().Err() == nil {
		b.stays.Set(t.Name, s)
		t.OnEnd(s.end)
	}
	return s
}

func (s *stay) end() {
	s.recheck.Close()
	s.repair.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stays.Get(s.t.Name) == s {
		s.stays.Delete(s.t.Name)
	}
}

func (s *stay) podChanged(name, function string) {
	v, _ := s.instances.Load(name)
	if i, ok := v.(*instance); ok {
		i.observe(s.pods.get(name))
	}
	s.changed(function)
}

func (s *stay) partChanged(_, function string) { s.changed(function) }

func (s *stay) changed(function string) {
	if follower := s.follower.Load(); follower != nil && function != "" {
		(*follower)(function)
	}
}

func (s *stay) setCleared(cleared bool) {
	s.creating.Lock()
	defer s.creating.Unlock()
	s.cleared = cleared
}

func (s *stay) isCleared() bool {
	s.creating.RLock()
	defer s.creating.RUnlock()
	return s.cleared
}

// create makes obj. A request is never abandoned, since it might then take
// effect after the caller has cleaned up.
func (s *stay) create(ctx context.Context, obj client.Object) error {
	s.creating.RLock()
	defer s.creating.RUnlock()
	if s.cleared {
		return fmt.Errorf("tenant %s is leaving", s.t.Name)
	}
	patience, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
		err := s.client.Create(request, obj)
		cancel()
		if !tooEarly(err) || !pause(patience, delay) {
			return err
		}
	}
}

// isolate sees to the NetworkPolicy. It comes before every pod.
func (s *stay) isolate(ctx context.Context) error {
	if !s.options.NetworkPolicy {
		return nil
	}
	s.policyMu.Lock()
	defer s.policyMu.Unlock()
	return ensure(ctx, s, &s.policies, &s.policy, s.options.networkPolicy(s.t.Name),
		func(p *networkingv1.NetworkPolicy) *networkingv1.NetworkPolicySpec { return &p.Spec })
}

// A kind is the tenant's view of one kind. It is empty until it is opened, so
// that a tenant pays only for the watches that it needs.
type kind[T any, P watch.Object[T]] struct {
	// changed gets an object's name, and its function if it is part of a workload.
	changed func(name, function string)
	objects atomic.Pointer[view.Objects[T]]

	mu        sync.Mutex        // guards functions
	functions map[string]string // by the object's name, since a deleted one cannot be asked
}

func (k *kind[T, P]) open(ctx context.Context, s *stay) error {
	if k.objects.Load() != nil {
		return nil
	}
	objects, err := view.Open[T, P](ctx, s.hub, s.t)
	if err == nil && k.objects.CompareAndSwap(nil, objects) {
		objects.Watch(k.notify)
	}
	return err
}

func (k *kind[T, P]) notify(name string) {
	k.mu.Lock()
	before, now := k.functions[name], ""
	if obj := k.get(name); obj != nil && P(obj).GetLabels()[labelRole] == roleReplica {
		now = P(obj).GetLabels()[labelFunction]
	}
	switch {
	case now == "":
		delete(k.functions, name)
	case k.functions == nil:
		k.functions = map[string]string{name: now}
	default:
		k.functions[name] = now
	}
	k.mu.Unlock()
	if before != "" && before != now {
		k.changed(name, before)
	}
	k.changed(name, now)
}

func (k *kind[T, P]) get(name string) *T {
	if objects := k.objects.Load(); objects != nil {
		return objects.Get(name)
	}
	return nil
}

func (k *kind[T, P]) list() []*T {
	objects := k.objects.Load()
	if objects == nil {
		return nil
	}
	return slices.DeleteFunc(objects.List(), func(obj *T) bool { return !ours(P(obj)) })
}

type digest [sha256.Size]byte

// ensure makes want exist, with its labels and spec, unless its name is the user's.
//
// The server fills in defaults, so what it stores never equals want. last
// therefore stands for the previous want together with what the server made of
// it, and while neither has changed there is nothing to write.
func ensure[T, S any, P watch.Object[T]](ctx context.Context, s *stay, k *kind[T, P], last *digest, want P, spec func(P) *S) error {
	if err := k.open(ctx, s); err != nil {
		return err
	}
	sum := func(stored P) digest {
		encoded, _ := json.Marshal([]any{want, stored.GetLabels(), stored.GetOwnerReferences(), spec(stored)}) // API objects always encode
		return sha256.Sum256(encoded)
	}
	what := fmt.Sprintf("%s %s", kindOf(want), want.GetName())
	have := P(k.get(want.GetName()))
	if have == nil {
		have = clone(want)
		err := s.create(ctx, have)
		if err == nil {
			*last = sum(have)
			return nil
		} else if !apierrors.IsAlreadyExists(err) {
			return refusal("create "+what, err)
		}
		have = new(T)
		if err := s.client.Get(ctx, client.ObjectKeyFromObject(want), have); err != nil {
			return fmt.Errorf("read %s: %w", what, err)
		}
	}
	if have.GetLabels()[labelRole] == "" {
		return condition.Errorf(reasonNameTaken, "%s exists, and Tenon did not make it; delete it or give it another name", what)
	}
	if *last == sum(have) || have.GetDeletionTimestamp() != nil {
		return nil
	}
	next := clone(have)
	*spec(next) = *spec(clone(want))
	maps.Copy(next.GetLabels(), want.GetLabels())
	next.SetOwnerReferences(want.GetOwnerReferences())
	err := s.client.Update(ctx, next)
	switch {
	case err == nil:
		*last = sum(next)
	case apierrors.IsConflict(err) && k.get(want.GetName()) != nil, apierrors.IsNotFound(err):
		// The change that outdated have is on its way, and brings us back here.
	default:
		return refusal("update "+what, err)
	}
	return nil
}

func clone[P client.Object](obj P) P {
	c, _ := obj.DeepCopyObject().(P)
	return c
}

// deletePod spares a newer pod of the same name.
func (s *stay) deletePod(ctx context.Context, pod *metav1.ObjectMeta, opts ...client.DeleteOption) error {
	if pod.UID != "" {
		opts = append(opts, client.Preconditions{UID: &pod.UID})
	}
	err := s.client.Delete(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}, opts...)
	if err == nil || apierrors.IsConflict(err) || s.moot(ctx, err) {
		return nil
	}
	return fmt.Errorf("delete pod %s: %w", pod.Name, err)
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
