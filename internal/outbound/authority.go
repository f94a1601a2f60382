package outbound

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"math/big"
	"time"

	"k8s.io/utils/lru"

	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	leafLifetime = 30 * 24 * time.Hour
	mostLeaves   = 64
)

// An authority is the CA that one tenant's instances trust, and no other's. It is derived from
// the install's key and the namespace's UID, so every process has the same one, and nothing is stored.
type authority struct {
	key    repeatableKey
	cert   *x509.Certificate
	leaves *lru.Cache // of *tls.Certificate, by host
}

// A repeatableKey signs as RFC 6979 says, so that the same certificate always has the same bytes.
type repeatableKey struct{ *ecdsa.PrivateKey }

func (k repeatableKey) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return k.PrivateKey.Sign(nil, digest, opts)
}

func newAuthority(install sign.Key, t *tenant.Tenant) (*authority, error) {
	secret := install.Derive("tenant-ca:" + string(t.UID))
	secret[0] &= 0x7f // which keeps it below the order of the curve
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret)
	if err != nil {
		return nil, err
	}
	a := &authority{key: repeatableKey{key}, leaves: lru.New(mostLeaves)}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{Organization: []string{"Tenon"}, CommonName: t.Name},
		NotBefore: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.cert, err = x509.ParseCertificate(der)
	return a, err
}

// CA returns the certificate, in PEM, that a tenant's instances must trust for its credentials to be added.
func (d *Dialer) CA(t *tenant.Tenant) ([]byte, error) {
	s, err := d.stateOf(t)
	if err != nil {
		return nil, err
	}
	a, err := s.authority()
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw}), nil
}

// leaf returns a certificate for a host.
func (a *authority) leaf(host string) (*tls.Certificate, error) {
	cached, _ := a.leaves.Get(host)
	if leaf, ok := cached.(*tls.Certificate); ok && time.Until(leaf.Leaf.NotAfter) > leafLifetime/2 {
		return leaf, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		DNSNames: []string{host}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(leafLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	leaf := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: template}
	a.leaves.Add(host, leaf)
	return leaf, nil
}
