package executor

import (
	"cmp"
	"maps"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/plan"
)

// Tenon ends TLS for a host that has a credential, so the instances of a tenant that has one must trust its CA.
const (
	trustDir = "/configs/.tenon/"
	// caFile has the tenant's CA, and bundleFile the machine's roots too.
	caFile, bundleFile = trustDir + "ca.pem", trustDir + "ca-bundle.pem"
)

// trustVariables returns the variables by which programs find those files. A process that is running
// already, as the Node runtime is, reads TENON_CA_FILE; NODE_EXTRA_CA_CERTS would come too late for it.
func trustVariables(startsLater bool) map[string]string {
	variables := map[string]string{
		"TENON_CA_FILE": caFile, "SSL_CERT_FILE": bundleFile, "REQUESTS_CA_BUNDLE": bundleFile, "CURL_CA_BUNDLE": bundleFile,
		"NODE_EXTRA_CA_CERTS": bundleFile, // for the function's commands and children; see isReadAtStart
	}
	if startsLater {
		variables["NODE_EXTRA_CA_CERTS"] = caFile // which takes Node less time to read
	}
	return variables
}

// addTrust gives t those variables, before its own, if its tenant has a credential. A container function gets no files from Tenon.
func (s *tenantState) addTrust(t *plan.Target) {
	credentials := s.tenant.Info().Credentials
	if len(credentials) == 0 || t.Environment == nil {
		return
	}
	t.TrustsCA = true
	// A connection that was made before its host had a credential gets none. So a new host gets new instances.
	hosts := map[string]bool{}
	for _, credential := range credentials {
		hosts[credential.Address()] = true
	}
	t.Version.Data = plan.Digest(t.Version.Data, slices.Sorted(maps.Keys(hosts)))
	variables := trustVariables(t.Function.Spec.Command != "")
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := variables[name]
		t.Variables = append(t.Variables, backend.Variable{EnvVar: corev1.EnvVar{Name: name, Value: value}, Resolved: value})
	}
}

// withTrust returns an instance's files, with caFile and bundleFile.
func (s *tenantState) withTrust(files map[string][]byte) map[string][]byte {
	ca, err := s.opts.CA(s.tenant)
	if err != nil {
		return files // the tenant has ended
	}
	all := map[string][]byte{caFile[1:]: ca, bundleFile[1:]: slices.Concat(ca, s.roots())}
	maps.Copy(all, files)
	return all
}

// readRoots returns the certificates that this machine trusts. crypto/x509 reads the same files, but does not give them out.
func readRoots() []byte {
	debian, fedora, alpine := "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"
	for _, file := range []string{cmp.Or(os.Getenv("SSL_CERT_FILE"), debian), fedora, alpine} {
		if roots, err := os.ReadFile(file); err == nil {
			return roots
		}
	}
	return nil
}
