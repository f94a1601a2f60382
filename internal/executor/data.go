package executor

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/watch"
	"github.com/tenon-faas/tenon/internal/executor/plan"
)

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"

	dataTimeout = 10 * time.Second
)

// A dataKey names a Secret or a ConfigMap.
type dataKey struct{ kind, namespace, name string }

// A dataRef is one use of such an object.
type dataRef struct {
	dataKey

	dir      string // where its keys are files, if they are
	key      string // the one that is needed, if any
	optional bool
}

func mounts(fn *v1.Function) (refs []dataRef) {
	add := func(kind, root string, from []v1.DataReference) {
		for _, ref := range from {
			key := dataKey{kind, cmp.Or(ref.Namespace, fn.Namespace), ref.Name}
			refs = append(refs, dataRef{dataKey: key, dir: path.Join(root, cmp.Or(ref.MountPath, key.namespace+"/"+key.name))})
		}
	}
	add(kindSecret, "secrets", fn.Spec.Secrets)
	add(kindConfigMap, "configs", fn.Spec.ConfigMaps)
	return refs
}

func checkMounts(fn *v1.Function) error {
	taken := map[string]bool{path.Clean(hiddenDir): true}
	for _, ref := range mounts(fn) {
		if err := condition.Local(fn.Namespace, ref.kind, ref.namespace, ref.name); err != nil {
			return err
		}
		if taken[ref.dir] {
			return condition.Errorf(condition.Invalid, "%s %q would share the directory /%s; give it another mountPath",
				ref.kind, ref.name, ref.dir)
		}
		taken[ref.dir] = true
	}
	return nil
}

// dataRefs returns every use that t makes of a Secret or a ConfigMap, as files or as variables.
func (s *tenantState) dataRefs(t plan.Target) []dataRef {
	refs := mounts(t.Function)
	namespace := t.Function.Namespace
	for _, c := range s.variableSources(t) {
		for _, from := range c.EnvFrom {
			refs = append(refs, sourceRef(namespace, nil, from))
		}
		for _, v := range c.Env {
			refs = append(refs, sourceRef(namespace, v.ValueFrom, corev1.EnvFromSource{}))
		}
	}
	return slices.DeleteFunc(refs, func(ref dataRef) bool { return ref.name == "" })
}

// check returns the Problem with an object's version and values, if there is one.
func (r dataRef) check(version string, values map[string][]byte) error {
	switch _, found := values[r.key]; {
	case r.optional:
	case version == "":
		return condition.Errorf(r.kind+"NotFound", "%s %q does not exist in %s; create it", r.kind, r.name, r.namespace)
	case r.key != "" && !found:
		return condition.Errorf(r.kind+"KeyNotFound", "%s %q has no key %q; add it, or name another", r.kind, r.name, r.key)
	}
	return nil
}

func secretValues(o *corev1.Secret) map[string][]byte { return o.Data }

func configValues(o *corev1.ConfigMap) map[string][]byte {
	values := map[string][]byte{}
	for k, v := range o.Data {
		values[k] = []byte(v)
	}
	maps.Copy(values, o.BinaryData)
	return values
}

// A dataWatch follows one Secret or ConfigMap by name, for as long as a function
// that names it has instances or wants some. Nothing lists them.
type dataWatch struct {
	get   func() (version string, values map[string][]byte) // "" if it does not exist
	stop  context.CancelFunc
	users map[string]bool // functions
	err   error           // why get cannot be trusted yet
}

// watchDataLocked makes those of refs the objects that are watched for a function.
func (s *tenantState) watchDataLocked(function string, refs []dataRef) {
	for _, ref := range refs {
		switch key := ref.dataKey; {
		case s.data[key] != nil:
		case key.kind == kindSecret:
			s.data[key] = startWatch(s, key, secretValues)
		default:
			s.data[key] = startWatch(s, key, configValues)
		}
		s.data[ref.dataKey].users[function] = true
	}
	for key, w := range s.data {
		if slices.ContainsFunc(refs, func(ref dataRef) bool { return ref.dataKey == key }) {
			continue
		}
		delete(w.users, function)
		if len(w.users) == 0 {
			w.stop()
			delete(s.data, key)
		}
	}
}

func startWatch[T any, P watch.Object[T]](s *tenantState, key dataKey, values func(*T) map[string][]byte) *dataWatch {
	ctx, stop := context.WithCancel(s.tasks.Context())
	w := &dataWatch{stop: stop, users: map[string]bool{}, err: plan.ErrReading}
	changed := func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.err = err
		for name := range w.users {
			s.functionChanged(name)
		}
	}
	name := client.ObjectKey{Namespace: key.namespace, Name: key.name}
	cache := watch.NewOne[T, P](s.opts.Client, name, s.log(), func() { changed(nil) })
	w.get = func() (string, map[string][]byte) {
		obj := cache.Get()
		if obj == nil {
			return "", nil
		}
		return string(P(obj).GetUID()) + P(obj).GetResourceVersion(), values(obj)
	}
	s.tasks.Go(func(context.Context) { cache.Run(ctx) })
	s.tasks.Go(func(context.Context) {
		attempt, cancel := context.WithTimeout(ctx, dataTimeout)
		defer cancel()
		if err := cache.Wait(attempt); err != nil {
			changed(err)
		}
		if cache.Wait(ctx) == nil {
			changed(nil)
		}
	})
	return w
}

// addDataLocked is addData with the objects that are watched.
func (s *tenantState) addDataLocked(t *plan.Target) error {
	return s.addData(t, func(key dataKey) (string, map[string][]byte, error) {
		w := s.data[key]
		if w == nil {
			return "", nil, plan.ErrReading
		}
		if w.err != nil {
			return "", nil, w.err
		}
		version, values := w.get()
		return version, values, nil
	})
}

// addData puts t's Secrets and ConfigMaps into it, as files and variables, and their versions into its own.
func (s *tenantState) addData(t *plan.Target, read func(dataKey) (version string, values map[string][]byte, err error)) error {
	t.Files = map[string][]byte{}
	var versions []string
	data := map[dataKey]map[string][]byte{}
	for _, ref := range s.dataRefs(*t) {
		version, values, err := read(ref.dataKey)
		if err != nil {
			return err
		}
		if err := ref.check(version, values); err != nil {
			return err
		}
		versions = append(versions, version)
		data[ref.dataKey] = values
		if ref.dir != "" {
			for name, value := range values {
				t.Files[path.Join(ref.dir, name)] = value
			}
		}
	}
	if versions != nil {
		t.Version.Data = plan.Digest(versions)
	}
	s.addTrust(t)
	return addVariables(t, s.variableSources(*t), data)
}

// checkData finds a missing object or key, for the status of a function that may not be running.
func (s *tenantState) checkData(ctx context.Context, t plan.Target) (problem, err error) {
	for _, ref := range s.dataRefs(t) {
		version, values, err := s.readData(ctx, ref.dataKey)
		if err != nil && !ref.optional {
			return nil, err
		}
		if problem := ref.check(version, values); problem != nil {
			return problem, nil
		}
	}
	return nil, nil
}

// readData returns an object's values, and its version, which is "" if it does not exist.
// It asks the server only if the object is not watched.
func (s *tenantState) readData(ctx context.Context, key dataKey) (version string, values map[string][]byte, err error) {
	s.mu.Lock()
	w := s.data[key]
	watched := w != nil && w.err == nil
	s.mu.Unlock()
	if watched {
		version, values = w.get()
		return version, values, nil
	}
	name := client.ObjectKey{Namespace: key.namespace, Name: key.name}
	if key.kind == kindSecret {
		var secret corev1.Secret
		err = s.opts.Client.Get(ctx, name, &secret)
		return secret.ResourceVersion, secretValues(&secret), client.IgnoreNotFound(err)
	}
	var config corev1.ConfigMap
	err = s.opts.Client.Get(ctx, name, &config)
	return config.ResourceVersion, configValues(&config), client.IgnoreNotFound(err)
}
