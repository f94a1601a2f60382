package remote

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"
)

// mutualTLS returns a configuration, for either end, that trusts only those who
// know the install's key. Everyone derives the same authority from it, so there
// is none to hand out or renew.
func mutualTLS(installKey []byte) (*tls.Config, error) {
	const name = "leases.tenon.invalid"
	if len(installKey) == 0 {
		return nil, errors.New("the install's key is empty")
	}
	seed, err := hkdf.Key(sha256.New, installKey, nil, "tenon-leases-v1", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the key for leases: %w", err)
	}
	key := ed25519.NewKeyFromSeed(seed)
	authority, err := certify(key, &x509.Certificate{
		Subject: pkix.Name{CommonName: "tenon"}, IsCA: true, BasicConstraintsValid: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	leaf, err := certify(key, &x509.Certificate{DNSNames: []string{name}}, authority)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(authority)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}},
		ServerName:   name,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}

// certify makes a certificate for key that never expires. With no issuer it is its own.
func certify(key ed25519.PrivateKey, template, issuer *x509.Certificate) (*x509.Certificate, error) {
	template.NotBefore = time.Unix(0, 0)
	template.NotAfter = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)
	der, err := x509.CreateCertificate(rand.Reader, template, cmp.Or(issuer, template), key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate for leases: %w", err)
	}
	return x509.ParseCertificate(der)
}
