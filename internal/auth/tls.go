package auth

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	// nodeName is in the certificate of every node and in no other. A peer
	// proves that it holds the secret, not that it owns an address.
	nodeName = "node.gale.invalid"

	// Apple's systems refuse a server certificate that lasts over 825 days.
	apiCertificateLife = 820 * 24 * time.Hour
	clockSkew          = 24 * time.Hour
)

// CAPEM returns the cluster's CA certificate. It is public, and the same on
// every node.
func (k *Keys) CAPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: k.authority.ca.Leaf.Raw})
}

// PeerServerTLS returns a new configuration for a node's peer port. Workers
// connect without a certificate, so whatever is for nodes must check IsNode.
func (k *Keys) PeerServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.authority.node},
		ClientAuth:   tls.VerifyClientCertIfGiven,
		ClientCAs:    k.authority.pool,
	}
}

// PeerClientTLS returns a new configuration for a node that dials a peer port.
func (k *Keys) PeerClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{k.authority.node},
		RootCAs:      k.authority.pool,
		ServerName:   nodeName,
	}
}

// IsNode reports whether the other end proved that it is a node. The state may
// be nil.
func IsNode(state *tls.ConnectionState) bool {
	return state != nil && len(state.VerifiedChains) > 0 &&
		slices.Contains(state.VerifiedChains[0][0].DNSNames, nodeName)
}

// APIServerTLS returns a configuration with a new certificate for the given IP
// addresses and host names. The certificate cannot pass for a node's.
func (k *Keys) APIServerTLS(hosts ...string) (*tls.Config, error) {
	if len(hosts) == 0 {
		return nil, errors.New("an API certificate needs at least one IP address or host name")
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Gale API"},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(apiCertificateLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if template.VerifyHostname(nodeName) == nil {
		return nil, fmt.Errorf("the host name %s is reserved for nodes", nodeName)
	}
	certificate, err := k.authority.issue(template)
	if err != nil {
		return nil, fmt.Errorf("make an API certificate for %v: %w", hosts, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}, nil
}

// TrustCA returns a configuration for an API client that trusts only caPEM.
func TrustCA(caPEM []byte) (*tls.Config, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(caPEM) {
		return nil, errors.New("the CA holds no PEM certificate")
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: pool}, nil
}

// WorkerClientTLS returns a configuration for a worker that dials the peer
// port of any node.
func WorkerClientTLS(caPEM []byte) (*tls.Config, error) {
	config, err := TrustCA(caPEM)
	if err != nil {
		return nil, err
	}
	config.MinVersion = tls.VersionTLS13
	config.ServerName = nodeName
	return config, nil
}
