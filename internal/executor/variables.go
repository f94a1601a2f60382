package executor

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// hiddenDir has a file for each variable from a Secret, since what is below secrets/ is kept out of messages.
const hiddenDir = "secrets/.variables/"

var (
	// readAtStart matches the variables that come too late for a process that runs.
	readAtStart = regexp.MustCompile(`^((NODE|UV|LD|LC|MALLOC|OPENSSL|SSL_CERT)_.*|PYTHON.*|LANG|TZ|BODY_PARSER_LIMIT)$`)
	reference   = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
)

// variableSources returns where t's variables come from, the weaker first. An environment's
// are among them only if its instances cannot get them by themselves.
func (s *tenantState) variableSources(t plan.Target) (sources []corev1.Container) {
	spec := t.Function.Spec
	if t.Environment != nil {
		readsObjects := func(c corev1.Container) bool {
			return len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil })
		}
		if overlays := backend.Overlays(t.Environment); !s.capabilities.ResolvesVariables && slices.ContainsFunc(overlays, readsObjects) {
			sources = overlays
		}
		sources = append(sources, cmp.Or(spec.PodSpec, &corev1.PodSpec{}).Containers...)
	}
	own := corev1.Container{EnvFrom: spec.EnvFrom}
	for _, v := range spec.Env {
		variable := corev1.EnvVar{Name: v.Name, Value: v.Value}
		if from := v.ValueFrom; from != nil {
			variable.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: from.SecretKeyRef, ConfigMapKeyRef: from.ConfigMapKeyRef}
		}
		own.Env = append(own.Env, variable)
	}
	return append(sources, own)
}

// sourceRef returns the object that a variable's source or an envFrom reads. It is zero for none.
func sourceRef(namespace string, one *corev1.EnvVarSource, all corev1.EnvFromSource) dataRef {
	ref := func(kind, name, key string, optional *bool) dataRef {
		return dataRef{dataKey: dataKey{kind, namespace, name}, key: key, optional: optional != nil && *optional}
	}
	switch one := cmp.Or(one, &corev1.EnvVarSource{}); {
	case one.SecretKeyRef != nil:
		return ref(kindSecret, one.SecretKeyRef.Name, one.SecretKeyRef.Key, one.SecretKeyRef.Optional)
	case one.ConfigMapKeyRef != nil:
		return ref(kindConfigMap, one.ConfigMapKeyRef.Name, one.ConfigMapKeyRef.Key, one.ConfigMapKeyRef.Optional)
	case all.SecretRef != nil:
		return ref(kindSecret, all.SecretRef.Name, "", all.SecretRef.Optional)
	case all.ConfigMapRef != nil:
		return ref(kindConfigMap, all.ConfigMapRef.Name, "", all.ConfigMapRef.Optional)
	}
	return dataRef{}
}

// spellOut turns an envFrom into a variable for each key that can be one.
func spellOut(from corev1.EnvFromSource, ref dataRef, values map[string][]byte) (variables []corev1.EnvVar) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		object := corev1.LocalObjectReference{Name: ref.name}
		source := &corev1.EnvVarSource{}
		if ref.kind == kindSecret {
			source.SecretKeyRef = &corev1.SecretKeySelector{LocalObjectReference: object, Key: key}
		} else {
			source.ConfigMapKeyRef = &corev1.ConfigMapKeySelector{LocalObjectReference: object, Key: key}
		}
		name := from.Prefix + key
		if !catalog.IsReserved(name) && len(validation.IsEnvVarName(name)) == 0 && isText(string(values[key])) {
			variables = append(variables, corev1.EnvVar{Name: name, ValueFrom: source})
		}
	}
	return variables
}

// isText reports whether a value can be a variable's, which Linux also bounds.
func isText(value string) bool {
	return len(value) < 127<<10 && utf8.ValidString(value) && !strings.Contains(value, "\x00")
}

// addVariables resolves sources as Kubernetes would, with the objects' values that data has.
func addVariables(t *plan.Target, sources []corev1.Container, data map[dataKey]map[string][]byte) error {
	fn := t.Function
	known := map[string]string{} // what $(NAME) can refer to
	if t.Environment != nil {
		for _, c := range backend.Overlays(t.Environment) {
			for _, v := range c.Env {
				known[v.Name] = v.Value
			}
		}
	}
	var all []corev1.EnvVar
	for _, c := range sources {
		for _, from := range c.EnvFrom {
			ref := sourceRef(fn.Namespace, nil, from)
			all = append(all, spellOut(from, ref, data[ref.dataKey])...)
		}
		all = append(all, c.Env...)
	}
	for _, v := range all {
		value, found := expand(v.Value, known), true
		if ref := sourceRef(fn.Namespace, v.ValueFrom, corev1.EnvFromSource{}); ref.name != "" {
			var content []byte
			content, found = data[ref.dataKey][ref.key]
			if found && ref.kind == kindSecret && len(validation.IsEnvVarName(v.Name)) == 0 {
				t.Files[hiddenDir+v.Name] = content
			}
			value = string(content)
		} else if v.ValueFrom != nil {
			field := cmp.Or(v.ValueFrom.FieldRef, &corev1.ObjectFieldSelector{}).FieldPath
			value = fieldsOf(fn)[field]
			if value == "" {
				return condition.Errorf(condition.Unsupported,
					"the variable %s can come from a Secret, a ConfigMap, or one of the fields %v",
					v.Name, slices.Sorted(maps.Keys(fieldsOf(fn))))
			}
		}
		if !isText(value) {
			return condition.Errorf(condition.Invalid,
				"the value of the variable %s is not text of under 127 KiB; give the function its Secret or ConfigMap as files", v.Name)
		}
		if found {
			known[v.Name] = value // where a name comes twice, the later one holds
			t.Variables = append(t.Variables, backend.Variable{EnvVar: v, Resolved: value})
		}
	}
	return nil
}

// fieldsOf returns what stands in for a pod's fields, where a variable refers to one.
func fieldsOf(fn *v1.Function) map[string]string {
	return map[string]string{
		"metadata.name": fn.Name, "metadata.namespace": fn.Namespace, "metadata.uid": string(fn.UID),
		"spec.nodeName": "localhost", "status.hostIP": "127.0.0.1", "status.podIP": "127.0.0.1",
	}
}

// expand replaces $$ with $, and $(NAME) with a known variable's value.
func expand(value string, known map[string]string) string {
	return reference.ReplaceAllStringFunc(value, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := known[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

// needsOwnStart reports whether an instance that is running already cannot become one of t.
func needsOwnStart(t plan.Target) bool {
	return t.Function.Spec.Command != "" || t.Function.Spec.Volume != "" ||
		!equality.Semantic.DeepEqual(backend.Limits(t.Environment, t.Function), backend.Limits(t.Environment, nil)) ||
		slices.ContainsFunc(t.Variables, isReadAtStart)
}

// isReadAtStart leaves out the variable of the tenant's CA, which each runtime takes in at its load.
func isReadAtStart(v backend.Variable) bool {
	return v.Name != "NODE_ENV" && v.Resolved != bundleFile && readAtStart.MatchString(v.Name)
}
