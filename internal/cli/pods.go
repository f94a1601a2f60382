package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (a *app) listPods(ctx context.Context, selector client.MatchingLabels) error {
	endpoints, err := a.server.Endpoints(ctx)
	if err != nil {
		return err
	}
	if endpoints.Standalone() {
		return fmt.Errorf("a standalone server runs processes, not pods; `tenon tenant status -n %s` counts them", a.namespace)
	}
	var pods corev1.PodList
	if err := a.server.List(ctx, &pods, client.InNamespace(a.namespace), selector); err != nil {
		return err
	}
	var rows [][]any
	for _, pod := range pods.Items {
		var ready int
		for _, c := range pod.Status.ContainerStatuses {
			if c.Ready {
				ready++
			}
		}
		if pod.DeletionTimestamp == nil {
			rows = append(rows, []any{
				pod.Name, pod.Namespace, fmt.Sprintf("%d/%d", ready, len(pod.Spec.Containers)), pod.Status.Phase, pod.Status.PodIP,
				pod.Labels["executorType"], pod.Labels["managed"],
			})
		}
	}
	a.table("NAME NAMESPACE READY STATUS IP EXECUTORTYPE MANAGED", rows)
	return nil
}
