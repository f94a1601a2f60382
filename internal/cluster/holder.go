package cluster

import (
	"context"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/lease"
)

// holder names the run of a router that began at start.
func (p Pod) holder(start time.Time) lease.Holder {
	return lease.Holder{ID: p.Name + "@" + start.UTC().Format(time.RFC3339Nano), Addr: net.JoinHostPort(p.IP, internalPort)}
}

// hasEnded reports whether Kubernetes knows that a router's run is over.
func hasEnded(ctx context.Context, c client.Reader, namespace string, h lease.Holder) bool {
	name, since, _ := strings.Cut(h.ID, "@")
	start, err := time.Parse(time.RFC3339Nano, since)
	if err != nil {
		return false
	}
	var pod corev1.Pod
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &pod); err != nil {
		return apierrors.IsNotFound(err)
	}
	for _, status := range pod.Status.ContainerStatuses {
		for _, end := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
			if status.Name == "router" && end != nil && end.FinishedAt.After(start) {
				return true
			}
		}
	}
	return false
}
