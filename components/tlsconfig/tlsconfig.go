// Package tlsconfig has the TLS settings that connectors share.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// Settings say which servers a connector trusts, and which certificate it presents. The files are on the nodes.
type Settings struct {
	CA         topology.Path `json:"ca,omitempty" doc:"A PEM file of the certificate authorities to trust, in place of the system's"`
	Cert       topology.Path `json:"cert,omitempty" doc:"A PEM file with the client's certificate, for mutual TLS"`
	Key        topology.Path `json:"key,omitempty" doc:"A PEM file with that certificate's key"`
	ServerName string        `json:"server_name,omitempty" place:"name" doc:"The name that the server's certificate must have. By default, the host that is connected to"`
}

// Check belongs in Declare. It takes the settings to be those under the key tls, and s may be nil.
func (s *Settings) Check() error {
	if s != nil && (s.Cert == "") != (s.Key == "") {
		return setting.Errorf("tls", "cert and key go together; give both or neither")
	}
	return nil
}

// Config reads the files. It returns nil if s is nil.
func (s *Settings) Config() (*tls.Config, error) {
	if s == nil {
		return nil, nil
	}
	config := &tls.Config{ServerName: s.ServerName, MinVersion: tls.VersionTLS12}
	if s.CA != "" {
		pem, err := os.ReadFile(string(s.CA))
		if err != nil {
			return nil, fmt.Errorf("tls.ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca: %s holds no PEM certificate", s.CA)
		}
	}
	if s.Cert != "" {
		pair, err := tls.LoadX509KeyPair(string(s.Cert), string(s.Key))
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
