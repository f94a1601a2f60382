package tenant

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/wire"
)

// labelPrefix begins each label that is set through the API, so that none can mean anything to Tenon, Kubernetes or a mesh.
const labelPrefix = "label.tenon.dev/"

// Namespace returns the namespace as the manager last saw it, tenant or not, or nil. Do not change it.
func (m *Manager) Namespace(name string) *corev1.Namespace { return m.namespaces.Get("", name) }

// IsTenants reports whether ns is a tenant's, enabled or not.
func (m *Manager) IsTenants(ns *corev1.Namespace) bool {
	return ns != nil && (ns.Annotations[v1.AnnotationTenant] == "true" || m.enabled(ns) || Find(m, ns.Name, ns.UID) != nil)
}

// Listed reports whether --namespaces makes the namespace a tenant, whatever is stored.
func (m *Manager) Listed(name string) bool { return slices.Contains(m.opts.Namespaces, name) }

func (m *Manager) enabled(ns *corev1.Namespace) bool {
	f := m.facts(ns.Name)
	f.namespace = ns
	return f.member()
}

// Settings returns what a namespace's labels and annotations say.
func (m *Manager) Settings(ns *corev1.Namespace) wire.TenantSettings {
	if ns == nil {
		return wire.TenantSettings{Enabled: new(false)}
	}
	s := wire.TenantSettings{Enabled: new(m.enabled(ns)), Labels: labelsOf(ns), Limits: map[string]wire.Limit{}}
	if IsPaused(ns) {
		s.Paused = new(true)
	}
	if ns.Annotations[v1.AnnotationExecTool] == "true" {
		s.ExecTool = new(true)
	}
	for _, limit := range new(Limits).Table() {
		if text, set := ns.Annotations[AnnotationPrefix+limit.Name]; set {
			s.Limits[limit.Name] = wire.Limit(text)
		}
	}
	s.Hosts, _ = ParseHosts(ns.Annotations[v1.AnnotationHosts]) // a bad annotation is reported in the tenant's record
	s.Egress = strings.Fields(strings.ReplaceAll(ns.Annotations[v1.AnnotationEgress], ",", " "))
	return s
}

// EgressOf returns the rules of a namespace, tenant or not.
func (m *Manager) EgressOf(ns *corev1.Namespace) egress.Rules {
	rules, _ := parseEgress(ns.Annotations, m.opts.Egress) // a bad annotation allows nothing
	return rules
}

// GoesBy reports whether a namespace's tenant, if it has one, has the egress and the credentials that are in ns.
func (m *Manager) GoesBy(ns *corev1.Namespace) bool {
	t := Find(m, ns.Name, ns.UID)
	if t == nil {
		return true
	}
	want, _ := parseAnnotations(ns.Annotations, m.opts.Limits, m.opts.Egress) // the tenant leaves out the same
	return t.Info().Egress.String() == want.Egress.String() && reflect.DeepEqual(t.Info().Credentials, want.Credentials)
}

func labelsOf(ns *corev1.Namespace) map[string]string {
	if ns == nil {
		return nil
	}
	labels := map[string]string{}
	for key, value := range ns.Labels {
		if name, ok := strings.CutPrefix(key, labelPrefix); ok {
			labels[name] = value
		}
	}
	return labels
}

// Configure writes all that s has into ns, but for Enabled. It does not store ns. Its error is a *wire.Problem.
func (m *Manager) Configure(ns *corev1.Namespace, s wire.TenantSettings) error {
	if s.Paused != nil {
		SetPaused(ns, *s.Paused)
	}
	if s.ExecTool != nil && *s.ExecTool {
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, v1.AnnotationExecTool, "true")
	} else if s.ExecTool != nil {
		delete(ns.Annotations, v1.AnnotationExecTool)
	}
	if err := setLimits(ns, s.Limits); err != nil {
		return err
	}
	if err := m.setEgress(ns, s.Egress); err != nil {
		return err
	}
	if err := setLabels(ns, s.Labels); err != nil {
		return err
	}
	return m.setHosts(ns, s.Hosts)
}

func setLimits(ns *corev1.Namespace, limits map[string]wire.Limit) error {
	if limits == nil {
		return nil
	}
	table := map[string]Setting{}
	for _, limit := range new(Limits).Table() {
		table[limit.Name] = limit
		delete(ns.Annotations, AnnotationPrefix+limit.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		limit, known := table[name]
		if !known {
			names := strings.Join(slices.Sorted(maps.Keys(table)), ", ")
			return wire.Invalid("limits."+name, "there is no limit %.70q; there are %s", name, names)
		}
		text := string(limits[name])
		if len(text) > 32 {
			return wire.Invalid("limits."+name, "the limit %s is too long; give a number such as 10 or 2Gi", name)
		}
		if err := limit.Set(text); err != nil {
			return wire.Invalid("limits."+name, "the limit %s is %q; %v", name, text, err)
		}
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, AnnotationPrefix+name, text)
	}
	return nil
}

func (m *Manager) setEgress(ns *corev1.Namespace, rules []string) error {
	switch {
	case rules == nil:
		return nil
	case slices.Equal(rules, []string{wire.EgressDefault}):
		delete(ns.Annotations, v1.AnnotationEgress)
		return nil
	case m.opts.Egress == nil:
		return wire.Invalid("egress", "egress has no effect with --isolation=trusted; leave it out, or start Tenon without that")
	}
	text := strings.Join(rules, ",")
	parsed, err := egress.Parse(text)
	if err != nil {
		return wire.Invalid("egress", "egress: %v", err)
	}
	if cause := m.noWalls(); cause != nil && len(parsed.Names) > 0 {
		return wire.Problemf(http.StatusConflict, "this server cannot hold code to host names: %v", cause).WithCode(wire.CodeNoWalls)
	}
	metav1.SetMetaDataAnnotation(&ns.ObjectMeta, v1.AnnotationEgress, text)
	return nil
}

func setLabels(ns *corev1.Namespace, labels map[string]string) error {
	if labels == nil {
		return nil
	}
	maps.DeleteFunc(ns.Labels, func(key, _ string) bool { return strings.HasPrefix(key, labelPrefix) })
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(labelPrefix+key))+len(validation.IsValidLabelValue(labels[key])) > 0 {
			return wire.Invalid("labels."+key, "the label %.70q=%.70q cannot be stored; for its name and its value, "+
				"use up to 63 letters and digits, with any of - _ . between them", key, labels[key])
		}
		metav1.SetMetaDataLabel(&ns.ObjectMeta, labelPrefix+key, labels[key])
	}
	return nil
}

func (m *Manager) setHosts(ns *corev1.Namespace, given []string) error {
	if given == nil {
		return nil
	}
	had, _ := ParseHosts(ns.Annotations[v1.AnnotationHosts]) // what is bad in it is about to be replaced
	var hosts []string
	added := map[string]bool{}
	for _, text := range given {
		parsed, err := ParseHosts(text)
		if err != nil || len(parsed) != 1 {
			return wire.Invalid("hosts", "hosts has %.70q; give each host name by itself, without scheme or port", text)
		}
		hosts = append(hosts, parsed[0])
		if !slices.Contains(had, parsed[0]) {
			if err := CheckHost(parsed[0], ns.Name, m.opts.Domain); err != nil {
				return err
			}
			added[parsed[0]] = true
		}
	}
	if err := m.checkHostsAreFree(ns.Name, added); err != nil {
		return err
	}
	delete(ns.Annotations, v1.AnnotationHosts)
	if len(hosts) > 0 {
		slices.Sort(hosts)
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, v1.AnnotationHosts, strings.Join(slices.Compact(hosts), ","))
	}
	return nil
}

// CheckHost refuses a host that by its name is another namespace's, or that of a function there. Its error is a *wire.Problem.
func CheckHost(host, namespace, tenantDomain string) error {
	_, owner := wire.SplitHost(host, strings.ToLower(tenantDomain))
	if owner != "" && owner != namespace {
		return wire.Invalid("hosts", "%s is kept for the tenant %s; give %s a host outside %s", host, owner, namespace, tenantDomain)
	}
	return nil
}

func (m *Manager) checkHostsAreFree(name string, hosts map[string]bool) error {
	if len(hosts) == 0 {
		return nil
	}
	for _, other := range m.namespaces.List("") {
		theirs, _ := ParseHosts(other.Annotations[v1.AnnotationHosts]) // their record tells of a bad one
		i := slices.IndexFunc(theirs, func(host string) bool { return hosts[host] })
		if i >= 0 && other.Name != name {
			taken := wire.Problemf(http.StatusConflict,
				"%s has the host %s; take it out of that tenant's hosts first", other.Name, theirs[i])
			taken.Field = "hosts"
			return taken
		}
	}
	return nil
}

// OnWire returns the status as the API gives it.
func (s Status) OnWire() wire.Tenant {
	t := wire.Tenant{Namespace: s.Namespace, Phase: s.Phase}
	for _, part := range s.Parts {
		subscriber := wire.Subscriber{Name: part.Name, State: string(part.State)}
		if part.Err != nil {
			subscriber.Error = part.Err.Error()
		}
		t.Subscribers = append(t.Subscribers, subscriber)
	}
	return t
}
