package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/keys"
	"github.com/tenon-faas/tenon/internal/wire"
)

// noticeTime is ample for this server to notice what it has written.
const noticeTime = 10 * time.Second

// Tenancy is what the routes of tenants, keys and secrets work with.
type Tenancy struct {
	// Manager is a function, since the manager is made after the API.
	Manager func() *tenant.Manager
	Keys    *keys.Directory
	// Home is Tenon's own namespace.
	Home string
	// NoWalls says why tenants cannot be kept apart, or returns nil.
	NoWalls func() error
	// Trusted says that the server has been asked for no walls.
	Trusted bool
	// Ungranted is set on a cluster whose chart does not have api.enabled.
	Ungranted bool
}

// checkNotReserved refuses the namespaces that the API never touches, even if they have been labelled.
func (t Tenancy) checkNotReserved(name string) error {
	if name == t.Home || strings.HasPrefix(name, "kube-") {
		return wire.Problemf(http.StatusConflict, "the name %s is kept for Tenon's or Kubernetes' own use; choose another", name).
			WithCode(wire.CodeNotATenant)
	}
	return nil
}

// namespaceOf returns a tenant's namespace, whether or not it is enabled.
func (t Tenancy) namespaceOf(name string) (*corev1.Namespace, error) {
	if err := t.checkNotReserved(name); err != nil {
		return nil, err
	}
	ns := t.Manager().Namespace(name)
	if !t.Manager().IsTenants(ns) {
		return nil, noSuchTenant(name)
	}
	return ns, nil
}

func noSuchTenant(name string) error {
	return wire.Problemf(http.StatusNotFound,
		"there is no tenant %s; `tenon tenant enable -n %[1]s` or PUT /api/tenants/%[1]s makes it", name)
}

// explain names the chart's value in an error that comes of its being unset.
func (t Tenancy) explain(err error) error {
	if !t.Ungranted || !apierrors.IsForbidden(err) {
		return err
	}
	return wire.Problemf(http.StatusNotImplemented, "this cluster has not given Tenon the right to do that; "+
		"set the chart's value api.enabled=true, or run `tenon` with a kubeconfig that has the right (%v)", err).
		WithCode(wire.CodeAPIDisabled)
}

// needWalls refuses what is safe only behind the walls. what completes "this server cannot".
func (t Tenancy) needWalls(what string) error {
	refuse := func(cause any) error {
		return wire.Problemf(http.StatusConflict, "this server cannot %s, since it has no walls: %v", what, cause).WithCode(wire.CodeNoWalls)
	}
	if t.Trusted {
		return refuse("it runs with --isolation=trusted; start it without that")
	}
	if cause := t.NoWalls(); cause != nil {
		return refuse(cause)
	}
	return nil
}

// awaitSeen returns once this server goes by a namespace that it has just written, so that the next request does too.
func (t Tenancy) awaitSeen(ctx context.Context, ns *corev1.Namespace) {
	waitUntil(ctx, noticeTime, func() bool {
		seen := t.Manager().Namespace(ns.Name)
		if seen == nil {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(seen.ResourceVersion, ns.ResourceVersion)
		return err != nil || order >= 0
	})
	// A tenant that is leaving, or has failed, takes no change in. So this wait is short.
	waitUntil(ctx, time.Second, func() bool {
		seen := t.Manager().Namespace(ns.Name)
		return seen == nil || t.Manager().GoesBy(seen)
	})
}

// waitUntil asks done at growing intervals, and reports whether it has said yes within the limit.
func waitUntil(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for start := time.Now(); !done(); {
		pause := min(time.Millisecond+time.Since(start)/8, 500*time.Millisecond)
		if !backoff.Sleep(ctx, pause) {
			return false
		}
	}
	return true
}
