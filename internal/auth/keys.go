// Package auth derives every credential of a cluster from its one secret: the
// gossip key, the certificates of nodes, API tokens and the key of each
// topology. Nothing is stored, so any holder of the secret gets the same keys.
//
// The salt and the purpose strings are a wire format: nodes that differ in
// them cannot talk to each other.
package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	minSecretLength = 16
	keySize         = 32

	// Stretching costs about 15 ms, which every command that derives a token
	// pays. It slows the guessing of a weak secret and does not make one safe.
	stretchRounds = 60_000
	stretchSalt   = "gale cluster secret v1"
)

// Keys holds the keys that are derived from a cluster secret. It is safe for concurrent use.
type Keys struct {
	root      []byte
	authority *authority
}

// NewKeys derives the keys of the cluster that has this secret.
func NewKeys(secret string) (*Keys, error) {
	if secret == "" {
		return nil, errors.New("GALE_SECRET is not set: give every node the same secret of 16 characters or more")
	}
	if length := utf8.RuneCountInString(secret); length < minSecretLength {
		return nil, fmt.Errorf("GALE_SECRET has %d characters: use %d or more", length, minSecretLength)
	}
	root, err := pbkdf2.Key(sha256.New, secret, []byte(stretchSalt), stretchRounds, keySize)
	if err != nil {
		return nil, fmt.Errorf("derive keys from GALE_SECRET: %w", err)
	}
	authority, err := newAuthority(root)
	if err != nil {
		return nil, fmt.Errorf("derive certificates from GALE_SECRET: %w", err)
	}
	return &Keys{root: root, authority: authority}, nil
}

// NewSecret returns a random cluster secret.
func NewSecret() string { return rand.Text() }

// GossipKey returns the AES-256 key that encrypts gossip.
func (k *Keys) GossipKey() []byte { return derive(k.root, "gossip") }

// derive returns a key that says nothing about parent or about the key of any
// other purpose.
func derive(parent []byte, purpose string) []byte {
	key, err := hkdf.Expand(sha256.New, parent, purpose, keySize)
	if err != nil {
		panic(err) // Only a length that SHA-256 cannot give fails.
	}
	return key
}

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
