package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/watch"
)

const (
	// networkBits is the size of the IPv6 range that a cloud gives one private network. Some network plugins, such as
	// that of EKS, take pods' addresses from anywhere in it, and tell Kubernetes of no range.
	networkBits = 56
	// serviceBits is the usual size of a range for Services that looks public, as GKE's does.
	serviceBits = 20

	rangesKey = "ranges"
)

// A rangeWatch keeps the cluster's own ranges current.
type rangeWatch struct {
	inside  *egress.Inside
	record  func(context.Context, []netip.Prefix) error // for the routers
	fixed   []netip.Prefix
	nodes   *watch.Cache[corev1.Node]
	changed chan struct{}
	found   chan struct{} // closed once inside has been filled
}

// newRangeWatch is given the address of any Service.
func (c *controller) newRangeWatch(ctx context.Context, service string) (*rangeWatch, error) {
	var services networkingv1.ServiceCIDRList
	if err := c.client.List(ctx, &services); err != nil && !meta.IsNoMatchError(err) { // the kind came with Kubernetes 1.33
		return nil, fmt.Errorf("list the ranges of Services: %w", err)
	}
	var own corev1.Pod
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: c.Pod.Namespace, Name: c.Pod.Name}, &own); err != nil {
		return nil, fmt.Errorf("read this pod's addresses: %w", err)
	}
	w := &rangeWatch{inside: &egress.Inside{}, record: c.recordRanges, changed: make(chan struct{}, 1), found: make(chan struct{})}
	w.fixed = append(fixedRanges(services.Items, service, own.Status.PodIPs), parseRanges(c.Ranges)...)
	w.nodes = watch.New[corev1.Node](c.client, watch.Options{Log: c.Log, Changed: func(_, _ string) {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}})
	return w, nil
}

// follow returns a stage that calls notify whenever what is public has changed.
func (w *rangeWatch) follow(notify func()) stage {
	return func(ctx context.Context) error {
		if w.nodes.Wait(ctx) != nil {
			return nil //nolint:nilerr // waiting fails only when ctx ends, which is no fault
		}
		w.update()
		if err := w.publish(ctx); err != nil {
			return err
		}
		close(w.found)
		for backoff.Sleep(ctx, time.Second) { // nodes come in bursts, and each change rewrites every tenant's policy
			select {
			case <-ctx.Done():
			case <-w.changed:
				if w.update() {
					notify()
					if err := w.publish(ctx); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
}

// publish tries for a while. If it fails, the next leader does it.
func (w *rangeWatch) publish(ctx context.Context) error {
	patient := wait.Backoff{Duration: time.Second, Steps: 30}
	err := retry.OnError(patient, func(error) bool { return ctx.Err() == nil }, func() error { return w.record(ctx, w.inside.Ranges()) })
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the controller is stopping
	}
	return err
}

// recordRanges puts the ranges beside the verdict on the walls, since the routers dial for tenants too.
func (c *controller) recordRanges(ctx context.Context, ranges []netip.Prefix) error {
	var texts []string
	for _, prefix := range ranges {
		texts = append(texts, prefix.String())
	}
	patch, _ := json.Marshal(map[string]any{"data": map[string]string{rangesKey: strings.Join(texts, " ")}}) // strings always encode
	record := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Pod.Namespace, Name: verdictName}}
	if err := c.client.Patch(ctx, record, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("record the cluster's own ranges: %w", err)
	}
	return nil
}

// recordedRanges returns those that recordRanges has written. record may be nil.
func recordedRanges(record *corev1.ConfigMap) []netip.Prefix {
	if record == nil {
		return nil
	}
	return parseRanges(strings.Fields(record.Data[rangesKey]))
}

func (w *rangeWatch) update() (changed bool) {
	return w.inside.Set(append(nodeRanges(w.nodes.List("")), w.fixed...))
}

// fixedRanges returns the ranges of Services, and the networks of one pod.
func fixedRanges(services []networkingv1.ServiceCIDR, oneService string, onePod []corev1.PodIP) (ranges []netip.Prefix) {
	for _, s := range services {
		ranges = append(ranges, parseRanges(s.Spec.CIDRs)...)
	}
	if len(ranges) == 0 {
		ranges = around(oneService, serviceBits)
	}
	for _, ip := range onePod {
		ranges = append(ranges, around(ip.IP, 32)...)
	}
	return ranges
}

// nodeRanges returns the nodes' addresses, and the ranges of their pods.
func nodeRanges(nodes []*corev1.Node) (ranges []netip.Prefix) {
	for _, node := range nodes {
		ranges = append(ranges, parseRanges(node.Spec.PodCIDRs)...)
		for _, a := range node.Status.Addresses {
			ranges = append(ranges, around(a.Address, 32)...)
		}
	}
	return ranges
}

// around returns the range that an address is in, or none for a host's name.
func around(address string, bitsIfIPv4 int) []netip.Prefix {
	addr, err := netip.ParseAddr(address)
	switch {
	case err != nil:
		return nil
	case addr.Is4():
		return []netip.Prefix{netip.PrefixFrom(addr, bitsIfIPv4).Masked()}
	}
	return []netip.Prefix{netip.PrefixFrom(addr, networkBits).Masked()}
}

// parseRanges is for texts that have been checked.
func parseRanges(texts []string) (ranges []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, prefix.Masked())
		}
	}
	return ranges
}

func checkRanges(texts []string) error {
	for _, text := range texts {
		if _, err := netip.ParsePrefix(text); err != nil {
			return fmt.Errorf("--cluster-ranges has %q; give ranges such as 203.0.113.0/24", text)
		}
	}
	return nil
}
