package e2e_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

func TestClusterPodEventsReachAFunctionButNotThoseOfItsOwnPods(t *testing.T) {
	p := suite.Shared(t)
	shop, in := p.Onboard("shop"), newInbox(t, p)
	in.deploy(shop, "audit")
	for _, kind := range []string{"pod", "job", "replicationcontroller"} {
		shop.Apply(watchOf(shop, kind, kind, "audit"))
		shop.WaitForReady(&v1.KubernetesWatchTrigger{}, kind)
	}
	pod := &corev1.Pod{ObjectMeta: platform.Named("chore"), Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Name: "chore", Image: p.Image(platform.Node), Command: []string{"node", "--version"}}},
	}}
	// A pod is refused until Kubernetes has made the namespace's ServiceAccount.
	pod.Namespace = shop.Name
	p.Eventually("the pod to be made", func() error { return p.Kube().Create(t.Context(), pod) })
	waitForCall := func(what string, ok func(seenRequest) bool) {
		p.Eventually(what, func() error {
			if calls := in.all(); !slices.ContainsFunc(calls, ok) {
				return fmt.Errorf("the calls are %q", watchEvents(calls))
			}
			return nil
		})
	}
	waitForCall("news of its success", func(call seenRequest) bool {
		status, _ := watchedObject(call).Object["status"].(map[string]any)
		return status["phase"] == "Succeeded"
	})
	shop.Delete(pod, "chore")
	waitForCall("news of its deletion", func(call seenRequest) bool { return call.Headers["x-kubernetes-event-type"] == "DELETED" })
	if got := slices.Compact(watchEvents(in.all())); !slices.Equal(got, []string{"ADDED Pod chore", "MODIFIED Pod chore", "DELETED Pod chore"}) {
		t.Errorf("got %q", got)
	}
}

func TestClusterDoublesNoTickAcrossAChangeOfLeader(t *testing.T) {
	p := suite.Dedicated(t)
	op, shop, in := p.Operator(), p.Onboard("shop"), newInbox(t, p)
	in.deploy(shop, "report")
	shop.Apply(timerOf("often", everySecond, "report"))
	in.waitFor(3)

	old := op.Leader()
	op.Kill(old)
	p.Eventually("another leader", func() error {
		if op.Leader().Name == old.Name {
			return fmt.Errorf("%s still leads", old.Name)
		}
		return nil
	})
	expectEachTickOnce(t, in.waitFor(len(in.all())+3))
}
