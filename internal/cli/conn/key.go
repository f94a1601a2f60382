package conn

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant/keys"
	"github.com/tenon-faas/tenon/internal/tenant/manage"
	"github.com/tenon-faas/tenon/internal/wire"
)

// isKey reports whether a token belongs to a tenant's key on a cluster.
func isKey(token string) bool {
	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(token, &claims)
	return err == nil && strings.Contains(claims.Subject, ":"+keys.AccountPrefix)
}

// Keys returns what makes and revokes keys with the user's own rights.
func (c *Conn) Keys(ctx context.Context) (manage.Keys, error) {
	e, err := c.Endpoints(ctx) // which settles Home
	return manage.Keys{Client: c, Home: c.Home, Accounts: !e.Standalone()}, err
}

// An Address is where the bearer of a key reaches Tenon's API.
type Address struct {
	URL string
	// CA is the one to trust there, in PEM, unless that is a public one.
	CA []byte
	// Local says that the address works only on the server's machine.
	Local bool
}

// PublicAPI returns the address to give out with a key.
func (c *Conn) PublicAPI(ctx context.Context) (Address, error) {
	if c.Direct {
		config := rest.CopyConfig(c.config)
		err := rest.LoadTLSFiles(config)
		return Address{URL: config.Host, CA: config.CAData}, err
	}
	e, err := c.Endpoints(ctx)
	switch {
	case err != nil:
		return Address{}, err
	case e.API != "":
		return Address{URL: e.API, CA: e.APICA}, nil
	case e.Standalone():
		return Address{URL: e.Admin, Local: true}, nil
	default:
		return Address{}, errors.New("a cluster does not know the address at which others reach its Service api; " +
			"leave out -o, and give that address as TENON_API_URL with the token as TENON_KEY")
	}
}

// TryKey returns nil once the server has heard of a new key.
func (c *Conn) TryKey(ctx context.Context, key *v1.TenantKey, token string) error {
	req, err := c.NewRequest(ctx, http.MethodGet, "", "/whoami", nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if err := c.DoJSON(req, nil); err != nil || key.Spec.ServiceAccount == "" || key.Spec.Role == v1.RoleCall || key.Spec.Role == v1.RoleExec {
		return err
	}
	config := rest.AnonymousClientConfig(c.config)
	config.BearerToken = token
	bearer, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	return errors.Join(
		bearer.List(ctx, &v1.FunctionList{}, client.InNamespace(key.Namespace), client.Limit(1)),
		bearer.Get(ctx, client.ObjectKey{Namespace: c.Home, Name: wire.EndpointsName}, &corev1.ConfigMap{}))
}

// Kubeconfig returns a file with which the bearer of a key works in its namespace.
func (c *Conn) Kubeconfig(ctx context.Context, key *v1.TenantKey, token string) ([]byte, error) {
	e, err := c.Endpoints(ctx)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{
		Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName,
		InsecureSkipTLSVerify: config.Insecure,
	}
	if e.API != "" {
		cluster = &clientcmdapi.Cluster{Server: e.API, CertificateAuthorityData: e.APICA}
	}
	name := "tenon-" + key.Namespace + "-" + key.Name
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: key.Namespace}},
		CurrentContext: name,
	})
}

// RequestBuild asks for a package to be built again. A key may not write a status, so it has the server do that.
func (c *Conn) RequestBuild(ctx context.Context, pkg *v1.Package) error {
	err := c.Status().Patch(ctx, pkg, client.RawPatch(types.MergePatchType, []byte(`{"status":{"buildstatus":"pending"}}`)))
	if apierrors.IsForbidden(err) {
		return c.Call(ctx, http.MethodPost, pkg.Namespace, "/packages/"+pkg.Name+"/build", nil)
	}
	return err
}
