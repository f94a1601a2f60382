package release

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// DefaultRetain is how many of a function's newest versions are kept.
const DefaultRetain = 10

// LiveAt returns when v last became what its function runs.
func LiveAt(v *v1.FunctionVersion) time.Time {
	if at, err := time.Parse(time.RFC3339Nano, v.Annotations[AnnotationLiveAt]); err == nil {
		return at
	}
	return v.Spec.PublishedAt.Time
}

// Previous returns the version that was live last, of those that differ from fn as it stands, or nil.
func (s State) Previous(fn *v1.Function) (previous *v1.FunctionVersion) {
	for _, v := range s.Versions {
		if !catalog.IsCandidate(v, fn) && !Same(v, fn, s.Code()) && (previous == nil || !LiveAt(v).Before(LiveAt(previous))) {
			previous = v
		}
	}
	return previous
}

// Users are whatever in a namespace can name a version.
type Users struct {
	// Awaited are the versions that async calls and dead letters were accepted for, and those of runs.
	Awaited []string

	Aliases  []*v1.FunctionAlias
	Routes   []*v1.HTTPTrigger
	Timers   []*v1.TimeTrigger
	Watches  []*v1.KubernetesWatchTrigger
	Queues   []*v1.MessageQueueTrigger
	Canaries []*v1.CanaryConfig
}

func (u Users) names() []string {
	names := slices.Clone(u.Awaited)
	for _, a := range u.Aliases {
		names = append(append(names, a.Status.ResolvedVersion), catalog.Targets(a)...)
		if history := a.Status.History; len(history) > 0 {
			names = append(names, history[len(history)-1].Version)
		}
	}
	for _, t := range u.Routes {
		names = append(names, t.Spec.FunctionReference.Version)
	}
	for _, t := range u.Timers {
		names = append(names, t.Spec.FunctionReference.Version)
	}
	for _, t := range u.Watches {
		names = append(names, t.Spec.FunctionReference.Version)
	}
	for _, t := range u.Queues {
		names = append(names, t.Spec.FunctionReference.Version)
	}
	for _, c := range u.Canaries {
		if c.Status.Status == "" || c.Status.Status == "pending" {
			names = append(names, c.Spec.NewFunction)
		}
	}
	return names
}

// Surplus returns the versions that are older than the newest keep, and counts those
// of them that are spared: what is in use, and what a rollback would return to.
func (s State) Surplus(fn *v1.Function, keep int, users Users) (surplus []*v1.FunctionVersion, spared int) {
	needed := append(users.names(), catalog.Pin(fn))
	if previous := s.Previous(fn); previous != nil {
		needed = append(needed, previous.Name)
	}
	released := slices.DeleteFunc(slices.Clone(s.Versions), func(v *v1.FunctionVersion) bool { return catalog.IsCandidate(v, fn) })
	for _, v := range released[:max(len(released)-keep, 0)] {
		if slices.Contains(needed, v.Name) {
			spared++
		} else {
			surplus = append(surplus, v)
		}
	}
	return surplus, spared
}

// Delete deletes a version that has not changed, and its Package.
func Delete(ctx context.Context, c client.Client, v *v1.FunctionVersion) error {
	if err := c.Delete(ctx, v.DeepCopy(), client.Preconditions{ResourceVersion: &v.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return err
	}
	var pkg v1.Package
	err := c.Get(ctx, client.ObjectKey{Namespace: v.Namespace, Name: v.Name + packageSuffix}, &pkg)
	if o := OwnerOf(&pkg); o != nil && o.UID == v.UID {
		err = c.Delete(ctx, &pkg, client.Preconditions{UID: &pkg.UID})
	}
	return client.IgnoreNotFound(err)
}
