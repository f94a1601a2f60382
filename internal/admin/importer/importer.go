// Package importer brings a tenant's export into a tenant, with its data.
//
// An import first reads all of the export, and refuses what is damaged, too large or in conflict. It then pauses the
// tenant, writes whatever is missing, and resumes the tenant. The namespace records which export is on its way
// and which has arrived, so an import that was interrupted goes on, and one that has ended does nothing.
//
// source.go verifies the zip, specs.go reads its objects, rows.go its data, and check.go compares all that with the tenant.
package importer

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/executor/volume"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/manage"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

// annotationImported, on a namespace, has the digest of the last export that has arrived whole.
const annotationImported = "tenon.dev/imported"

// Archives stores tenants' code.
type Archives interface {
	Put(ctx context.Context, namespace string, content io.Reader, sum string) (v1.Archive, error)
	Stores(ctx context.Context, namespace string) (count int, bytes int64, err error)
	MaxSize() int64
}

// A Spool holds an export on the disk while it is imported.
type Spool interface {
	io.Writer
	io.ReaderAt
	Size() int64
	Close()
}

// Options say where an import puts things.
type Options struct {
	Client   client.Client // not a cache
	Store    *store.Store  // nil on a cluster that has no database
	Archives Archives
	Volumes  volume.Keeper // nil if the backend has none
	NewSpool func() (Spool, error)
	// Limits are those of a namespace without annotations.
	Limits tenant.Limits
	// CountsObjects says that max-objects has an effect.
	CountsObjects bool
	// RestoreRun returns an exported run as the store takes it.
	RestoreRun func(wire.ExportedRun) (store.WholeRun, error)
	// RestoreCall returns an exported call as the store takes it.
	RestoreCall func(wire.ExportedCall) (c store.Call, lacksCredentials bool, err error)
	// UseOwnImages gives env this server's images, if it has another server's for a built-in runtime.
	UseOwnImages func(ctx context.Context, env *v1.Environment) error
	// AwaitSeen returns once the controller and every router have seen the object that is named for each kind.
	AwaitSeen func(ctx context.Context, namespace string, names map[string]string) error
}

// An Importer runs imports, one at a time for each tenant.
type Importer struct {
	Options

	running sync.Map // has the names of the tenants
}

// A Request asks for one import.
type Request struct {
	Tenant string
	Zip    io.Reader
	// Partial takes an export that says that it lacks something.
	Partial bool
	// Admit refuses a namespace that is there, and cannot be imported into.
	Admit func(*corev1.Namespace) error
	// AwaitPaused returns once the tenant is served, and nothing runs for it.
	AwaitPaused func(context.Context) error
}

// A job is one import.
type job struct {
	*Options

	name    string
	tenant  store.Tenant // has no UID until the namespace is there
	resumed bool         // an earlier import of this export was interrupted

	source  *source
	specs   *specs
	volumes []string

	archives map[string]v1.Archive    // that it has stored, by their checksums
	uids     map[objectName]types.UID // in the new tenant
	renamed  map[types.UID]objectName // by the UIDs in the old tenant
	newest   map[string]string        // the name of the last object of each kind that it has made

	report           wire.ImportReport
	lacksCredentials bool // some call does
	unreadable       bool // some key of state was
}

// Import returns once the export has arrived. What the caller can mend is a *wire.Problem.
func (im *Importer) Import(ctx context.Context, req Request) (wire.ImportReport, error) {
	_, busy := im.running.LoadOrStore(req.Tenant, true)
	if busy {
		return wire.ImportReport{}, wire.Problemf(http.StatusConflict, "another import into %s is in progress; try again later", req.Tenant)
	}
	defer im.running.Delete(req.Tenant)
	spool, err := im.NewSpool()
	if err != nil {
		return wire.ImportReport{}, err
	}
	defer spool.Close()
	if _, err := io.CopyBuffer(spool, req.Zip, make([]byte, 1<<20)); err != nil {
		return wire.ImportReport{}, fmt.Errorf("receive the export: %w", err)
	}
	j := &job{
		Options: &im.Options, name: req.Tenant, report: wire.ImportReport{Counts: map[string]int{}},
		archives: map[string]v1.Archive{}, newest: map[string]string{},
		uids: map[objectName]types.UID{}, renamed: map[types.UID]objectName{},
	}
	if err := j.read(ctx, spool, req.Partial); err != nil {
		return wire.ImportReport{}, err
	}
	err = j.run(ctx, req)
	return j.report, err
}

func (j *job) read(ctx context.Context, spool Spool, partial bool) (err error) {
	if j.source, err = openSource(ctx, spool, spool.Size()); err != nil {
		return err
	}
	if refusal := j.source.checkComplete(); refusal != nil {
		if !partial {
			return refusal
		}
		j.notef("the export is partial: %s", j.source.lacks())
	}
	if j.specs, err = readSpecs(j.source, j.name); err != nil {
		return err
	}
	if j.volumes, err = j.source.volumeNames(); err != nil {
		return err
	}
	if len(j.volumes) > 0 && j.Volumes == nil {
		return wire.Problemf(http.StatusNotImplemented, "the export has volumes, and this server can keep none")
	}
	return j.useOwnImages(ctx)
}

func (j *job) run(ctx context.Context, req Request) error {
	ns := &corev1.Namespace{}
	if err := j.Client.Get(ctx, client.ObjectKey{Name: j.name}, ns); client.IgnoreNotFound(err) != nil {
		return err
	}
	if ns.UID != "" {
		if err := req.Admit(ns); err != nil {
			return err
		}
	}
	j.describeSource(ns)
	if ns.Annotations[annotationImported] == j.source.digest {
		j.report.Repeated = true
		j.report.Notes = nil
		return nil
	}
	j.resumed = tenant.IsPaused(ns) && ns.Annotations[tenant.AnnotationImporting] == j.source.digest
	j.setTenant(ns)
	if err := j.check(ctx); err != nil {
		return err
	}
	if err := j.begin(ctx); err != nil {
		return err
	}
	if err := j.write(ctx, req); err != nil {
		return &Interrupted{j.name, err}
	}
	j.describeLosses()
	return nil
}

// Interrupted is the error of an import that has begun to write.
type Interrupted struct {
	Tenant string
	Cause  error
}

func (e *Interrupted) Error() string {
	return fmt.Sprintf("the import has stopped: %v. Tenant %q stays paused; import the same export again to go on", e.Cause, e.Tenant)
}

func (e *Interrupted) Unwrap() error { return e.Cause }

func (j *job) setTenant(ns *corev1.Namespace) {
	limits, _ := j.Limits.With(ns.Annotations) // a bad annotation is reported in the tenant's record
	j.tenant = store.Tenant{Name: j.name, UID: string(ns.UID), Limits: limits}
}

// begin pauses the tenant. A new one is paused from the start.
func (j *job) begin(ctx context.Context) error {
	ns, err := j.editNamespace(ctx, func(ns *corev1.Namespace) error {
		tenant.SetPaused(ns, true)
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, tenant.AnnotationImporting, j.source.digest)
		if ns.UID != "" {
			return nil
		}
		return manage.SetEnabled(ns, true)
	})
	if err == nil {
		j.setTenant(ns)
	}
	return err
}

// editNamespace edits only the namespace that has been checked, and not another that has got its name.
func (j *job) editNamespace(ctx context.Context, edit func(*corev1.Namespace) error) (*corev1.Namespace, error) {
	return manage.Edit(ctx, j.Client, j.name, func(ns *corev1.Namespace) error {
		if string(ns.UID) != j.tenant.UID {
			return wire.Problemf(http.StatusConflict, "%s was made or deleted during the import; try again", j.name)
		}
		return edit(ns)
	})
}

// write brings all that is missing, and then resumes the tenant.
func (j *job) write(ctx context.Context, req Request) error {
	if err := req.AwaitPaused(ctx); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{j.writeObjects, j.writeReleases, j.writeVolumes, j.writeRows} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	// A router that had yet to see a version would make dead letters of its calls.
	if err := j.AwaitSeen(ctx, j.name, j.newest); err != nil {
		return err
	}
	_, err := j.editNamespace(ctx, func(ns *corev1.Namespace) error {
		tenant.SetPaused(ns, false)
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, annotationImported, j.source.digest)
		return nil
	})
	return err
}

func (j *job) writeReleases(ctx context.Context) error {
	return j.eachRelease(func(rel *v1.FunctionRelease) error { return j.writeRelease(ctx, rel) })
}

func (j *job) writeRows(ctx context.Context) error {
	if j.Store == nil {
		return nil // check has refused all but logs.
	}
	rows := store.Import{Store: j.Store, Tenant: j.tenant}
	if err := j.eachRow(func(row store.Row) error { return rows.Add(ctx, row) }); err != nil {
		return err
	}
	return rows.Flush(ctx)
}

func (j *job) notef(format string, args ...any) {
	j.report.Notes = append(j.report.Notes, fmt.Sprintf(format, args...))
}

// describeSource lists what the old tenant was given, less what the new one has too.
func (j *job) describeSource(ns *corev1.Namespace) {
	setup := j.source.manifest.Inventory.Setup
	maps.DeleteFunc(setup.Limits, func(name string, limit wire.Limit) bool {
		return ns.Annotations[tenant.AnnotationPrefix+name] == string(limit)
	})
	given, _ := tenant.ParseHosts(ns.Annotations[v1.AnnotationHosts]) // a bad annotation is reported in the tenant's record
	setup.Hosts = slices.DeleteFunc(setup.Hosts, func(host string) bool { return slices.Contains(given, host) })
	egress := strings.Fields(strings.ReplaceAll(ns.Annotations[v1.AnnotationEgress], ",", " "))
	setup.Egress = slices.DeleteFunc(setup.Egress, func(rule string) bool { return slices.Contains(egress, rule) })
	credentials := tenant.NameCredentials(ns.Annotations)
	setup.Credentials = slices.DeleteFunc(setup.Credentials, func(name string) bool { return slices.Contains(credentials, name) })
	j.report.From = j.source.manifest.Tenant
	j.report.LeftBehind = setup
}

// describeLosses says what the export could not bring.
func (j *job) describeLosses() {
	manifest := j.source.manifest
	hasSecret := slices.ContainsFunc(j.specs.objects, func(obj client.Object) bool { return nameOf(obj).kind == "Secret" })
	if !manifest.Secrets && !hasSecret {
		j.notef("the export has no Secrets, since only --with-secrets adds them; make those that the functions need")
	}
	if j.lacksCredentials {
		j.notef("some async calls lack their Authorization and Cookie headers, which only an export with Secrets has")
	}
	if j.unreadable {
		j.notef("some keys of state could not be read when they were exported, and are missing")
	}
	if j.Store == nil && j.source.files[specfile.LogsFile] != nil {
		j.notef("the logs are left out, since this server has no database")
	}
	switch {
	case j.source.old:
		j.notef("the export has no manifest, so nothing shows that it is whole, or which keys and limits have stayed behind. " +
			"Its triggers begin at the ends of their topics, and a new key may get a version that a deleted one had")
	case !manifest.Final:
		j.notef("the export is not final, so it lacks what %s has written since, and its waiting calls may run in both tenants",
			j.report.From)
	}
}
