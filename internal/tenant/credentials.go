package tenant

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
)

// A Credential is a header that Tenon adds to a tenant's HTTPS requests to one host.
// All of a tenant's are in one annotation of its Namespace, so every process has them, and they end with it.
type Credential struct {
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Header string `json:"header"`
	// Sealed is the value, encrypted for this very namespace, host, port and header. Package outbound does that.
	Sealed []byte `json:"sealed"`
}

// Address returns HOST:PORT.
func (c Credential) Address() string { return fmt.Sprint(c.Host, ":", c.Port) }

// Replaces reports whether c is for the same header of the same requests as other.
func (c Credential) Replaces(other Credential) bool {
	return c.Address() == other.Address() && c.Header == other.Header
}

// ParseCredentials returns those in a namespace's annotations.
func ParseCredentials(annotations map[string]string) (all []Credential, _ error) {
	text, set := annotations[v1.AnnotationCredentials]
	if set && json.Unmarshal([]byte(text), &all) != nil {
		return nil, condition.Errorf(condition.Invalid,
			"annotation %s is not as Tenon has written it; remove it, and run `tenon credential create` again", v1.AnnotationCredentials)
	}
	return all, nil
}

// NameCredentials returns those in a namespace's annotations, each as HOST:PORT (HEADER).
func NameCredentials(annotations map[string]string) (names []string) {
	all, _ := ParseCredentials(annotations) // a bad annotation is reported in the tenant's record
	for _, c := range all {
		names = append(names, fmt.Sprintf("%s (%s)", c.Address(), c.Header))
	}
	return names
}

// SetCredentials writes all of a tenant's into ns. It does not store ns.
func SetCredentials(ns *corev1.Namespace, all []Credential) {
	delete(ns.Annotations, v1.AnnotationCredentials)
	if len(all) > 0 {
		text, _ := json.Marshal(all) // strings and numbers always encode
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, v1.AnnotationCredentials, string(text))
	}
}

// HasCredentialFor reports whether the tenant has a credential for a host, on any port.
func (info Info) HasCredentialFor(host string) bool {
	return slices.ContainsFunc(info.Credentials, func(c Credential) bool { return c.Host == host })
}

// UsesNames reports whether Tenon must know the names that the tenant's code connects to.
func (info Info) UsesNames() bool { return len(info.Egress.Names) > 0 || len(info.Credentials) > 0 }

// HasCredentialForService reports whether the tenant has a credential for a Kubernetes Service.
func (info Info) HasCredentialForService() bool {
	return slices.ContainsFunc(info.Credentials, func(c Credential) bool { return strings.HasSuffix(c.Host, ".cluster.local") })
}
