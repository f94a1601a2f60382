package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/volume"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

// maxNamed is how many conflicts a refusal names.
const maxNamed = 20

// A survey is what the tenant has before the import, and where the export collides with that.
type survey struct {
	stores       map[string]int
	archiveBytes int64
	objects      int             // that the import adds to, and that it leaves
	keyspaces    map[string]bool // that have keys
	topics       map[string]bool // that have had events
	conflicts    map[string]bool
}

// check reads all of the export, and finds what would stop the import halfway. It writes nothing.
func (j *job) check(ctx context.Context) error {
	found := &survey{objects: len(j.specs.objects), keyspaces: map[string]bool{}, topics: map[string]bool{}, conflicts: map[string]bool{}}
	// What a resumed import meets is its own work. Each write still keeps to the limits.
	if j.tenant.UID != "" && !j.resumed {
		for _, look := range []func(context.Context, *survey) error{j.surveyObjects, j.surveyStore, j.surveyVolumes} {
			if err := look(ctx, found); err != nil {
				return err
			}
		}
	}
	if err := j.checkRows(ctx, found); err != nil {
		return err
	}
	if len(found.conflicts) > 0 {
		return errConflicts(j.name, slices.Sorted(maps.Keys(found.conflicts)))
	}
	for _, obj := range j.specs.objects {
		j.report.Counts[nameOf(obj).kind]++
	}
	err := j.eachRelease(func(*v1.FunctionRelease) error {
		j.report.Counts["FunctionRelease"]++
		return nil
	})
	if err != nil {
		return err
	}
	if err := j.checkObjects(found); err != nil {
		return err
	}
	return j.checkVolumes()
}

func errConflicts(name string, conflicts []string) error {
	named := strings.Join(conflicts[:min(len(conflicts), maxNamed)], ", ")
	if more := len(conflicts) - maxNamed; more > 0 {
		named += fmt.Sprintf(" and %d more", more)
	}
	return wire.Problemf(http.StatusConflict, "an import overwrites nothing, and %s already has another %s; nothing was imported. "+
		"Delete those, or import into a new tenant", name, named)
}

// tooLarge refuses an export that the tenant has no room for.
func tooLarge(reason string) error {
	return wire.Problemf(http.StatusRequestEntityTooLarge, "the export does not fit, so nothing was imported: %s", reason).
		WithCode("limit_reached")
}

func overLimit(limit, format string, args ...any) error {
	return tooLarge(fmt.Sprintf(format, args...) + "; see the annotation " + tenant.AnnotationPrefix + limit)
}

func (j *job) surveyObjects(ctx context.Context, found *survey) error {
	for _, obj := range j.specs.objects {
		stored, err := j.stored(ctx, obj)
		if err != nil {
			return err
		}
		if stored == nil {
			continue
		}
		found.objects--
		if !j.isSame(stored, obj) {
			found.conflicts[nameOf(obj).String()] = true
		}
	}
	if !j.CountsObjects {
		return nil
	}
	for _, k := range specfile.Kinds() {
		if k.ClusterWide {
			continue
		}
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(k.GVK().GroupVersion().WithKind(k.Name + "List"))
		if err := j.Client.List(ctx, &list, client.InNamespace(j.name)); err != nil {
			return err
		}
		found.objects += len(list.Items)
	}
	return nil
}

func (j *job) surveyStore(ctx context.Context, found *survey) (err error) {
	if _, found.archiveBytes, err = j.Archives.Stores(ctx, j.name); err != nil || j.Store == nil {
		return err
	}
	if found.stores, err = j.Store.Stores(ctx, j.name, j.tenant.UID); err != nil {
		return err
	}
	keyspaces, err := j.Store.Keyspaces(ctx, j.tenant)
	if err != nil {
		return err
	}
	for _, k := range keyspaces {
		found.keyspaces[k.Name] = true
	}
	for after := ""; ; {
		topics, err := j.Store.Topics(ctx, j.tenant, after, 1000)
		if err != nil || len(topics) == 0 {
			return err
		}
		for _, topic := range topics {
			found.topics[topic.Name] = topic.Head > 0
			after = topic.Name
		}
	}
}

func (j *job) surveyVolumes(ctx context.Context, found *survey) error {
	if len(j.volumes) == 0 {
		return nil
	}
	volumes, err := j.Volumes.List(ctx, volume.Owner{Name: j.name, UID: j.tenant.UID})
	for _, v := range volumes {
		if slices.Contains(j.volumes, v.Name) {
			found.conflicts[fmt.Sprintf("volume %q", v.Name)] = true
		}
	}
	return err
}

// checkRows counts the export's data, and stops as soon as that is more than the tenant may have.
func (j *job) checkRows(ctx context.Context, found *survey) error {
	var demand store.Demand
	return j.eachRow(func(row store.Row) error {
		counted := ""
		switch row := row.(type) {
		case store.Entry:
			counted = "stateKeys"
			if found.keyspaces[row.Keyspace] {
				found.conflicts[fmt.Sprintf("keyspace %q", row.Keyspace)] = true
			}
		case store.Event:
			counted = "events"
			if found.topics[row.Topic] {
				found.conflicts[fmt.Sprintf("topic %q", row.Topic)] = true
			}
		case store.Call:
			counted = map[store.State]string{store.Queued: "backlog", store.Succeeded: "results", store.Failed: "deadLetters"}[row.State]
		case store.WholeRun:
			counted = "runs"
			if row.State.Ended() {
				counted = "endedRuns"
			}
			if err := j.surveyRun(ctx, row.Run, found); err != nil {
				return err
			}
		}
		if counted == "" {
			return ctx.Err()
		}
		if j.Store == nil {
			return wire.Problemf(http.StatusNotImplemented, "the export has state, async calls, runs or topics, and %v", store.ErrNone)
		}
		j.report.Counts[counted]++
		demand.Add(row)
		if limit, ok := errors.AsType[*store.LimitError](demand.Check(j.tenant, found.stores)); ok {
			return tooLarge(limit.Message)
		}
		return ctx.Err()
	})
}

// surveyRun notes a conflict if the tenant has another run under the same id.
func (j *job) surveyRun(ctx context.Context, run store.Run, found *survey) error {
	if found.stores["runs"]+found.stores["endedRuns"] == 0 {
		return nil
	}
	other, err := j.Store.FindRun(ctx, j.tenant, store.RunRef{Function: run.Function, ID: run.ID})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err == nil && other.Key != run.Key {
		found.conflicts[fmt.Sprintf("run %q", run.Function+"/"+run.ID)] = true
	}
	return err
}

func (j *job) checkObjects(found *survey) error {
	limits := j.tenant.Limits
	if most := limits.MaxObjects.Int(); j.CountsObjects && most > 0 && found.objects > most {
		return overLimit("max-objects", "the tenant would have %d objects, and its limit is %d", found.objects, most)
	}
	total := found.archiveBytes
	counted := map[string]bool{} // Equal archives are stored once.
	for _, path := range j.source.paths("code/") {
		size, sum := j.source.size(path), j.source.sums[path]
		if size > j.Archives.MaxSize() {
			return tooLarge(fmt.Sprintf("%.200s has %d bytes, which is more than the server's --archive-max-size", path, size))
		}
		if !counted[sum] {
			total += size
		}
		counted[sum] = true
	}
	if most := limits.MaxArchiveBytes; most > 0 && total > int64(most) {
		return overLimit("max-archive-bytes", "the tenant would have %d bytes of code, and its limit is %v", total, most.Size())
	}
	return nil
}

func (j *job) checkVolumes() error {
	for _, name := range j.volumes {
		size, err := j.source.volumeBytes(name)
		if err != nil {
			return err
		}
		if most := j.tenant.Limits.MaxVolumeBytes; most > 0 && size > int64(most) {
			return overLimit("max-volume-bytes", "the volume %s has %d bytes, and the tenant's limit is %v", name, size, most.Size())
		}
		j.report.Counts["volumes"]++
	}
	return nil
}
