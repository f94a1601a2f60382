package tenant

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/base/condition"
)

// Limits bound what one tenant may use. Zero means no limit but the tenant's share.
type Limits struct {
	MaxInstances, MaxWarm, MaxInflight, RateLimit, MaxObjects, MaxArchiveBytes Limit
	MaxBacklog, MaxQueueBytes, MaxDeliveries, MaxStateKeys, MaxStateBytes      Limit
	MaxMonthlyCalls, MaxLogBytes, MaxCPU                                       Limit
	MaxBuildMemory, MaxBuildScratch, MaxVolumeBytes, MaxRuns                   Limit

	Bounds
}

// Bounds are the limits on each instance and build of a tenant.
type Bounds struct {
	MaxMemory, MaxProcesses, MaxOpenFiles, MaxScratch Limit
}

// A Setting is a row of the table of limits. It is a pflag.Value.
type Setting struct {
	// Name is that of its flag, and after AnnotationPrefix that of its annotation.
	Name         string
	Limits, Past string // what it limits, and what happens past it
	Default      string // its default, unless isolation is trusted
	kind         string // of its flag; only a float64 may have a fraction

	*Limit
}

// AnnotationPrefix begins the name of each annotation that sets a limit.
const AnnotationPrefix = "tenon.dev/"

// Table lists the limits. The flags, the annotations and docs/reference/limits.md come from it.
func (l *Limits) Table() []Setting {
	return []Setting{
		{
			Name: "max-instances", Limit: &l.MaxInstances, kind: "int", Default: "20",
			Limits: "instances that hold its code",
			Past:   "Calls queue, and the longest idle instance makes room",
		},
		{
			Name: "max-warm", Limit: &l.MaxWarm, kind: "int", Default: "0",
			Limits: "empty instances, in all its pools",
			Past:   "Pools are smaller than their `poolsize`. With 0, `max-instances` limits them too",
		},
		{
			Name: "max-inflight", Limit: &l.MaxInflight, kind: "int", Default: "500",
			Limits: "calls at a time, in each router",
			Past:   "429",
		},
		{
			Name: "rate-limit", Limit: &l.RateLimit, kind: "float64", Default: "0",
			Limits: "calls a second, in each router",
			Past:   "429, after a burst of one second's worth",
		},
		{
			Name: "max-monthly-calls", Limit: &l.MaxMonthlyCalls, kind: "int", Default: "0",
			Limits: "calls in a calendar month, in UTC",
			Past:   "429 until the next month; async calls and messages wait",
		},
		{
			Name: "max-objects", Limit: &l.MaxObjects, kind: "int", Default: "2000",
			Limits: "stored objects, standalone",
			Past:   "Creating one is refused with 403",
		},
		{
			Name: "max-archive-bytes", Limit: &l.MaxArchiveBytes, kind: "size", Default: "2Gi",
			Limits: "archives' size together, such as 2Gi",
			Past:   "Uploads get 507, and builds fail",
		},
		{
			Name: "max-backlog", Limit: &l.MaxBacklog, kind: "int", Default: "100000",
			Limits: "async calls that wait or run",
			Past:   "429",
		},
		{
			Name: "max-runs", Limit: &l.MaxRuns, kind: "int", Default: "100000",
			Limits: "runs of workflows that have not ended",
			Past:   "Starting one gets 429",
		},
		{
			Name: "max-queue-bytes", Limit: &l.MaxQueueBytes, kind: "size", Default: "1Gi",
			Limits: "async calls, results, dead letters, runs and events together, where 0 means 8Gi",
			Past:   "The oldest results make room; then 429",
		},
		{
			Name: "max-deliveries", Limit: &l.MaxDeliveries, kind: "int", Default: "0",
			Limits: "async calls and runs running at a time in each router, and messages for each trigger, where 0 means 20",
			Past:   "They wait",
		},
		{
			Name: "max-state-keys", Limit: &l.MaxStateKeys, kind: "int", Default: "0",
			Limits: "keys of state, where 0 means 100,000",
			Past:   "Writing a new one gets 429",
		},
		{
			Name: "max-state-bytes", Limit: &l.MaxStateBytes, kind: "size", Default: "256Mi",
			Limits: "state's size, where 0 means 8Gi",
			Past:   "Writing more gets 429",
		},
		{
			Name: "max-log-bytes", Limit: &l.MaxLogBytes, kind: "size", Default: "0",
			Limits: "logs, where 0 means 8Mi",
			Past:   "The function with the most loses its oldest lines",
		},
		{
			Name: "max-volume-bytes", Limit: &l.MaxVolumeBytes, kind: "size", Default: "1Gi",
			Limits: "size of each volume",
			Past:   "The app's write fails (`ENOSPC`), or the app is stopped",
		},
		{
			Name: "max-cpu", Limit: &l.MaxCPU, kind: "float64", Default: "0",
			Limits: "CPU cores, for all its instances and builds together; on a cluster, for each pod",
			Past:   "They run slower",
		},
		{
			Name: "max-memory", Limit: &l.MaxMemory, kind: "size", Default: "512Mi",
			Limits: "memory in each instance",
			Past:   "It is ended, as out of memory",
		},
		{
			Name: "max-processes", Limit: &l.MaxProcesses, kind: "int", Default: "256",
			Limits: "processes and threads in each instance and build, standalone",
			Past:   "No more start (`EAGAIN`)",
		},
		{
			Name: "max-open-files", Limit: &l.MaxOpenFiles, kind: "int", Default: "1024",
			Limits: "open files and sockets in each process, standalone",
			Past:   "No more open (`EMFILE`)",
		},
		{
			Name: "max-scratch", Limit: &l.MaxScratch, kind: "size", Default: "256Mi",
			Limits: "scratch space in each instance",
			Past:   "Writing fails (`ENOSPC`); a pod is evicted",
		},
		{
			Name: "max-build-memory", Limit: &l.MaxBuildMemory, kind: "size", Default: "1Gi",
			Limits: "memory in each build, if that is more than `max-memory`",
			Past:   "It fails, as out of memory",
		},
		{
			Name: "max-build-scratch", Limit: &l.MaxBuildScratch, kind: "size", Default: "2Gi",
			Limits: "scratch space in each build, if that is more than `max-scratch`",
			Past:   "It fails",
		},
	}
}

// ForBuild returns the bounds of a build, which needs more room than the code that it makes.
func (l Limits) ForBuild() Bounds {
	b := l.Bounds
	b.MaxMemory = max(b.MaxMemory, l.MaxBuildMemory)
	b.MaxScratch = max(b.MaxScratch, l.MaxBuildScratch)
	return b
}

// InEffect returns l with the defaults of the limits for which 0 does not mean none.
func (l Limits) InEffect() Limits {
	l.MaxQueueBytes = cmp.Or(l.MaxQueueBytes, 8<<30)
	l.MaxStateBytes = cmp.Or(l.MaxStateBytes, 8<<30)
	l.MaxLogBytes = cmp.Or(l.MaxLogBytes, 8<<20)
	l.MaxDeliveries = cmp.Or(l.MaxDeliveries, 20)
	l.MaxStateKeys = cmp.Or(l.MaxStateKeys, 100_000)
	return l
}

// Deliveries returns MaxDeliveries, which is never without a limit.
func (l Limits) Deliveries() int { return l.InEffect().MaxDeliveries.Int() }

// LogBytes returns MaxLogBytes, which is never without a limit.
func (l Limits) LogBytes() int64 { return int64(l.InEffect().MaxLogBytes) }

// Flags binds l to flags.
func (l *Limits) Flags(flags *pflag.FlagSet) {
	for _, s := range l.Table() {
		usage := "default limit on one tenant's " + s.Limits
		if !strings.Contains(usage, "0 means") {
			usage += " (0 for none)"
		}
		flags.Var(s, s.Name, usage)
	}
}

// With returns l with the limits that a Namespace's annotations set. One that does
// not parse is reported, and leaves its limit as it was.
func (l Limits) With(annotations map[string]string) (Limits, error) {
	var errs []error
	for _, s := range l.Table() {
		text, ok := annotations[AnnotationPrefix+s.Name]
		if !ok {
			continue
		}
		if err := s.Set(text); err != nil {
			errs = append(errs, condition.Errorf(condition.Invalid,
				"annotation %s%s is %q; set it to a number such as 10, or 0 for no limit", AnnotationPrefix, s.Name, text))
		}
	}
	return l, errors.Join(errs...)
}

// Subject returns what the setting limits, without the advice on its value.
func (s Setting) Subject() string {
	subject, _, _ := strings.Cut(s.Limits, ", where 0")
	subject, _, _ = strings.Cut(subject, ", such as")
	return subject
}

// Type names the kind of value in a flag's help.
func (s Setting) Type() string { return s.kind }

// Set sets the limit, or else leaves it as it was.
func (s Setting) Set(text string) error {
	var l Limit
	if err := l.Set(text); err != nil {
		return err
	} else if s.kind != "float64" && l != Limit(l.Int()) {
		return errors.New("it must be a whole number")
	}
	*s.Limit = l
	return nil
}
