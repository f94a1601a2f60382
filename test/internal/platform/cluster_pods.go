package platform

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const leaseName = "tenon-controller"

func (c *Cluster) pods(ctx context.Context, components ...string) ([]corev1.Pod, error) {
	selector := "app.kubernetes.io/component in (" + strings.Join(components, ",") + ")"
	pods, err := c.kube.CoreV1().Pods(Home).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

func (c *Cluster) leader(ctx context.Context) (*corev1.Pod, error) {
	lease, err := c.kube.CoordinationV1().Leases(Home).Get(ctx, leaseName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" {
		return nil, errors.New("nobody leads")
	}
	name, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "@")
	return c.kube.CoreV1().Pods(Home).Get(ctx, name, metav1.GetOptions{})
}

func (c *Cluster) token(ctx context.Context, namespace, account string, audiences ...string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	request, err := c.kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for %s: %w", account, err)
	}
	return request.Status.Token, nil
}

// podLogs collects what Tenon's containers log, since a log ends with its pod.
type podLogs struct {
	mu   sync.Mutex
	text strings.Builder
}

func followLogs(c *Cluster) *podLogs {
	logs, since := &podLogs{}, metav1.Now()
	c.group.Go(func(ctx context.Context) {
		for followed := map[string]bool{}; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			pods, _ := c.pods(ctx, Controller, Router) // the next round makes up for a failure
			for _, pod := range pods {
				for _, status := range pod.Status.ContainerStatuses {
					if status.ContainerID == "" || followed[status.ContainerID] {
						continue
					}
					request := c.kube.CoreV1().Pods(Home).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true, SinceTime: &since})
					if stream, err := request.Stream(ctx); err == nil {
						followed[status.ContainerID] = true
						c.group.Go(func(context.Context) {
							defer stream.Close()
							logs.copy(pod.Name, bufio.NewScanner(stream))
						})
					}
				}
			}
		}
	})
	return logs
}

func (l *podLogs) copy(pod string, lines *bufio.Scanner) {
	for lines.Scan() {
		l.mu.Lock()
		if fields, ok := strings.CutPrefix(lines.Text(), `{"`); ok { // it stays JSON
			_, _ = fmt.Fprintf(&l.text, `{"pod":%q,"%s`+"\n", pod, fields)
		} else {
			_, _ = fmt.Fprintf(&l.text, "%s [%s]\n", lines.Text(), pod)
		}
		l.mu.Unlock()
	}
}

func (l *podLogs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
