package outbound

import (
	"crypto/aes"
	"crypto/cipher"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Seal returns c with a value that can be read only with the install's key, and only for that namespace, host and header.
func Seal(install sign.Key, uid types.UID, c tenant.Credential, value string) tenant.Credential {
	c.Sealed = cipherOf(install, uid).Seal(nil, nil, []byte(value), purposeOf(c))
	return c
}

func unseal(install sign.Key, uid types.UID, c tenant.Credential) (string, error) {
	value, err := cipherOf(install, uid).Open(nil, nil, c.Sealed, purposeOf(c))
	return string(value), err
}

func purposeOf(c tenant.Credential) []byte { return []byte(c.Address() + " " + c.Header) }

func cipherOf(install sign.Key, uid types.UID) cipher.AEAD {
	block, _ := aes.NewCipher(install.Derive("credentials:" + string(uid))) // a derived key has the right size
	aead, _ := cipher.NewGCMWithRandomNonce(block)                          // which takes any AES block
	return aead
}
