package auth

import (
	"crypto/aes"
	"crypto/cipher"
)

// Seal encrypts what the cluster has to store and must never show. The result is a stored format: AES-256-GCM,
// with the nonce first.
func (k *Keys) Seal(text []byte) []byte { return k.sealer().Seal(nil, nil, text, nil) }

// Unseal reverses Seal. It fails under another secret.
func (k *Keys) Unseal(sealed []byte) ([]byte, error) { return k.sealer().Open(nil, nil, sealed, nil) }

func (k *Keys) sealer() cipher.AEAD {
	block, err := aes.NewCipher(derive(k.root, "sealed settings v1"))
	if err != nil {
		panic(err) // Only a key of the wrong length fails.
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		panic(err) // Only a cipher other than AES fails.
	}
	return aead
}
