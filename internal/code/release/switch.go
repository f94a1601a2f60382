package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// annotationStyle, on a Function, is the style that its last release was found to have.
const annotationStyle = "tenon.dev/released-style"

// conflictBackoff is how a write of a Function is repeated, whose status others write meanwhile.
func conflictBackoff() wait.Backoff {
	return wait.Backoff{Steps: 20, Duration: time.Millisecond, Factor: 1.5, Jitter: 1}
}

// goLive switches from what before runs to v, which has passed its trial, and does all that follows.
func (r *run) goLive(ctx context.Context, before *v1.Function, v *v1.FunctionVersion, edit functionEdit) error {
	var fn *v1.Function
	err := r.keepVolume(ctx, func() (err error) {
		fn, err = r.switchOver(ctx, edit)
		return err
	})
	if err != nil {
		return err
	}
	if err := r.warnOfVolume(ctx, before, v); err != nil {
		return err
	}
	return r.finish(ctx, fn, v)
}

// A functionEdit returns a changed copy of a function as it is now.
type functionEdit func(live *v1.Function) (*v1.Function, error)

// switchOver takes the release live, in one write of what edit makes of the function. That write names
// the release too, so a run that comes after a crash can tell which side of the switch it is on.
func (r *run) switchOver(ctx context.Context, edit functionEdit) (fn *v1.Function, err error) {
	err = retry.RetryOnConflict(conflictBackoff(), func() error {
		live, err := r.readFunction(ctx)
		if err != nil {
			return err
		}
		if fn, err = edit(live); err != nil {
			return err
		}
		if end := r.cancellation(); end != nil {
			return end
		}
		removeHold(fn)
		if equality.Semantic.DeepEqual(fn, live) && r.status.Version == r.status.PreviousVersion {
			return nil
		}
		metav1.SetMetaDataAnnotation(&fn.ObjectMeta, catalog.AnnotationRelease, r.name)
		metav1.SetMetaDataAnnotation(&fn.ObjectMeta, annotationStyle, string(r.status.Style))
		return r.Client.Update(ctx, fn)
	})
	return fn, err
}

// pinned returns fn with the code and settings of v, which has passed its trial.
func (r *run) pinned(fn *v1.Function, v *v1.FunctionVersion) *v1.Function {
	at := catalog.At(fn, v).DeepCopy()
	markApp(&at.ObjectMeta, IsApp(r.status.Style) || r.status.Style == v1.StyleWorkflow) // Runs share instances, as an app's calls do.
	return at
}

// resume finishes a release that an earlier run has switched to.
func (r *run) resume(ctx context.Context, fn *v1.Function) error {
	r.status.Style = cmp.Or(v1.Style(fn.Annotations[annotationStyle]), v1.StyleFission)
	if r.status.Version == "" { // No run has come so far, so somebody else has written the annotation.
		return failed("function %q names this release as its live one already; send the release under another name", fn.Name)
	}
	v, err := get[v1.FunctionVersion](ctx, r.Client, fn.Namespace, r.status.Version)
	if err != nil {
		return err
	}
	if v == nil {
		return r.finishRoute(ctx, fn)
	}
	return r.finish(ctx, fn, v)
}

// finish does what follows the switch. It cannot be cancelled any more, and each part can be done twice.
func (r *run) finish(ctx context.Context, fn *v1.Function, v *v1.FunctionVersion) error {
	var parts errgroup.Group
	if v.Annotations[catalog.AnnotationCandidate] != "" || r.spec.Rollback != nil {
		parts.Go(func() error { return r.markLive(ctx, v) })
	}
	var notMirrored error
	parts.Go(func() error {
		if err := r.awaitTakenUp(ctx, fn); err != nil { // The executor must see the function move before its old Package changes.
			return err
		}
		notMirrored = r.mirror(ctx, fn, v)
		return nil
	})
	routeErr := r.finishRoute(ctx, fn)
	r.finishVolume(ctx, fn)
	if err := parts.Wait(); err != nil {
		return err
	}
	if notMirrored != nil && outcomeOf(notMirrored) == nil {
		return notMirrored
	}
	if notMirrored != nil {
		r.warnf("the function runs %s, but package %q could not be given that code: %v",
			v.Name, fn.Spec.Package.PackageRef.Name, notMirrored)
	}
	if env := r.environments.Get(v.Spec.Snapshot.Environment.Name); r.spec.Rollback != nil && env != nil && Drifted(v, env) {
		r.warnf("environment %q has changed since %s was published", env.Name, v.Name)
	}
	return routeErr
}

// markLive returns once the view shows that v has gone live, since the next release goes by that.
func (s *tenantReleases) markLive(ctx context.Context, v *v1.FunctionVersion) error {
	marked := v.DeepCopy()
	if err := markLive(ctx, s.Client, marked); err != nil {
		return client.IgnoreNotFound(err)
	}
	return s.awaitNotice(ctx, func() bool {
		cached := s.catalog.Versions.Get(v.Name)
		return !caughtUp(cached, v) || cached.Annotations[AnnotationLiveAt] == marked.Annotations[AnnotationLiveAt]
	})
}

// awaitTakenUp returns once the executor has acted on fn, or fn has been deleted.
func (r *run) awaitTakenUp(ctx context.Context, fn *v1.Function) error {
	err := r.awaitNotice(ctx, func() bool {
		cached := r.catalog.Functions.Get(fn.Name)
		if cached == nil || cached.UID != fn.UID {
			return true
		}
		return cached.Generation >= fn.Generation && condition.Current(cached.Status.Conditions, cached.Generation) != nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("wait for the executor to take up function %q: %w", fn.Name, err)
	}
	return err
}

// mirror gives the function's own Package the code that the function now runs, unless others
// use that. Whoever changes the Package afterwards then changes the function, as ever.
func (r *run) mirror(ctx context.Context, fn *v1.Function, v *v1.FunctionVersion) error {
	name, from := fn.Spec.Package.PackageRef.Name, v.Spec.Snapshot.Package.PackageRef.Name
	usesAnother := func(other *v1.Function) bool { return other.Spec.Package.PackageRef.Name != name }
	users := slices.DeleteFunc(r.catalog.Functions.List(), usesAnother)
	code := r.packages.Get(from)
	if name == from || code == nil || len(users) != 1 || catalog.Pin(users[0]) != v.Name {
		return nil
	}
	old, err := get[v1.Package](ctx, r.Client, fn.Namespace, name)
	if err != nil {
		return err
	}
	own := cmp.Or(old.DeepCopy(), &v1.Package{ObjectMeta: metav1.ObjectMeta{Namespace: fn.Namespace, Name: name}})
	if OwnerOf(own) != nil || catalog.Mirrors(own, v) && r.status.Version == r.status.PreviousVersion {
		return nil
	}
	metav1.SetMetaDataAnnotation(&own.ObjectMeta, v1.AnnotationMirrors, catalog.Identity(v))
	code.Spec.DeepCopyInto(&own.Spec)
	if old == nil {
		if isDeployed(fn) {
			metav1.SetMetaDataLabel(&own.ObjectMeta, LabelDeployed, fn.Labels[LabelDeployed])
		}
		return client.IgnoreAlreadyExists(r.Client.Create(ctx, own))
	}
	// The builder may be writing to the Package, so the spec is replaced whole, and not merged.
	patch, err := json.Marshal([]map[string]any{
		{"op": "add", "path": "/spec", "value": own.Spec}, {"op": "add", "path": "/metadata/annotations", "value": own.Annotations},
	})
	if err != nil {
		return err
	}
	return r.Client.Patch(ctx, own, client.RawPatch(types.JSONPatchType, patch))
}
