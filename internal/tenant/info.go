package tenant

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/egress"
)

// Info is what is known of a tenant. It can change while the tenant is served.
type Info struct {
	Limits

	// Hosts are those of the tenon.dev/hosts annotation, in lower case.
	Hosts []string
	// Egress is what the tenant's code may connect to, behind the walls.
	Egress egress.Rules
	// Credentials are added to the requests of the tenant's code, behind the walls.
	Credentials []Credential
	// ExecTool says that its keys may run code over MCP.
	ExecTool bool
	// Paused says that nothing may run for the tenant, though it is still served.
	Paused bool
	// CreatedAt is when the Namespace was made.
	CreatedAt time.Time
	// JoinedAt is when the namespace last joined. It outlives a restart, and is zero in a
	// follower that has not seen the record yet.
	JoinedAt time.Time
}

// updateInfo tells the subscribers if the facts have changed a tenant's Info.
func (m *Manager) updateInfo(s *tenantState, f facts) {
	old := s.Info()
	var info Info
	info, s.invalid = parseAnnotations(f.namespace.Annotations, m.opts.Limits, m.opts.Egress)
	info.CreatedAt = f.namespace.CreationTimestamp.Time
	info.JoinedAt = old.JoinedAt
	switch {
	case !m.opts.Follower && !old.JoinedAt.IsZero():
	case f.recorded() && f.record.Status.JoinedAt != nil:
		info.JoinedAt = f.record.Status.JoinedAt.Time
	case !m.opts.Follower:
		info.JoinedAt = time.Now().Truncate(time.Microsecond) // as it will be stored
	}
	if !reflect.DeepEqual(info, old) {
		s.SetInfo(info)
	}
}

// parseAnnotations keeps the default for each limit that it reports as bad.
func parseAnnotations(annotations map[string]string, defaults Limits, rules *egress.Rules) (Info, error) {
	info := Info{Paused: annotations[v1.AnnotationPaused] == "true", ExecTool: annotations[v1.AnnotationExecTool] == "true"}
	var errs [4]error
	info.Limits, errs[0] = defaults.With(annotations)
	info.Hosts, errs[1] = ParseHosts(annotations[v1.AnnotationHosts])
	info.Egress, errs[2] = parseEgress(annotations, rules)
	if rules != nil {
		info.Credentials, errs[3] = ParseCredentials(annotations)
	}
	return info, errors.Join(errs[:]...)
}

// ParseHosts returns the hosts in the text of the annotation, and an error for the rest of it.
func ParseHosts(text string) (hosts []string, err error) {
	for host := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(text, ",", " "))) {
		if len(validation.IsDNS1123Subdomain(host)) > 0 {
			err = errors.Join(err, condition.Errorf(condition.Invalid,
				"annotation %s has %q; give host names without scheme or port", v1.AnnotationHosts, host))
		} else {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// parseEgress closes the network after a mistake, since the default may allow more than was meant.
func parseEgress(annotations map[string]string, defaults *egress.Rules) (egress.Rules, error) {
	text, set := annotations[v1.AnnotationEgress]
	switch {
	case defaults == nil && set:
		return egress.Rules{}, condition.Errorf(condition.Unsupported,
			"annotation %s has no effect with --isolation=trusted; remove it, or start Tenon without that", v1.AnnotationEgress)
	case defaults == nil:
		return egress.Rules{}, nil
	case !set:
		return *defaults, nil
	}
	rules, err := egress.Parse(text)
	if err != nil {
		return rules, condition.Errorf(condition.Invalid,
			"annotation %s: %v. Until it is mended, the tenant has no network", v1.AnnotationEgress, err)
	}
	return rules, nil
}
