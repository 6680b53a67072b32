package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"math/big"
	"time"
)

// Derived certificates are valid for as long as their secret is, whatever a
// machine's clock says.
var (
	validFrom  = time.Date(1970, 1, 1, 0, 0, 0, 0, time.UTC)
	validUntil = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// authority is the cluster's CA, with the certificate that it gives to nodes.
type authority struct {
	ca   tls.Certificate
	pool *x509.CertPool
	node tls.Certificate
}

func newAuthority(root []byte) (*authority, error) {
	ca, err := selfSigned(root, "ca", &x509.Certificate{
		// The suffix tells two clusters apart in one trust store.
		Subject:               pkix.Name{CommonName: fmt.Sprintf("Gale cluster CA %x", derive(root, "ca name")[:4])},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		MaxPathLenZero:        true,
		BasicConstraintsValid: true,
	})
	if err != nil {
		return nil, err
	}
	a := &authority{ca: ca, pool: poolOf(ca.Leaf)}
	a.node, err = a.issue(mutualTemplate(nodeName))
	return a, err
}

// issue signs template for a fresh key.
func (a *authority) issue(template *x509.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	return sign(template, key, a.ca.Leaf, a.ca.PrivateKey)
}

// mutualTemplate describes a certificate for either end of a connection.
func mutualTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{name},
		NotBefore:   validFrom,
		NotAfter:    validUntil,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

// selfSigned returns the same certificate, byte for byte, for the same arguments.
func selfSigned(parent []byte, purpose string, template *x509.Certificate) (tls.Certificate, error) {
	scalar := derive(parent, purpose)
	scalar[0] &= 0x7f // Keeps it below the order of the curve.
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return tls.Certificate{}, err
	}
	template.SerialNumber = new(big.Int).SetBytes(derive(parent, purpose+" serial")[:16])
	template.NotBefore, template.NotAfter = validFrom, validUntil
	return sign(template, key, template, deterministicSigner{key})
}

func sign(template *x509.Certificate, key *ecdsa.PrivateKey, issuer *x509.Certificate, signer crypto.PrivateKey) (tls.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), signer)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}

// deterministicSigner signs by RFC 6979, which ecdsa does when it is given no
// source of randomness.
type deterministicSigner struct{ *ecdsa.PrivateKey }

func (s deterministicSigner) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return s.PrivateKey.Sign(nil, digest, opts)
}

func poolOf(certificate *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(certificate)
	return pool
}
