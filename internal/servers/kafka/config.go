package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"
)

// properties keep the broker small, and make it quick to start, to come back after a crash and to compact.
const properties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[4]s
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://%[1]s,SASL_SSL://%[2]s,SSL://%[3]s,CONTROLLER://%[4]s
advertised.listeners=PLAINTEXT://%[1]s,SASL_SSL://%[2]s,SSL://%[3]s,CONTROLLER://%[4]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
log.dirs=%[5]s/data
metric.reporters=

ssl.keystore.type=PEM
ssl.keystore.location=%[5]s/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=%[5]s/cert.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[6]s="%[7]s";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;

auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
num.network.threads=1
num.io.threads=4
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=2500
controller.quorum.election.timeout.ms=100
log.index.size.max.bytes=1048576
log.cleaner.backoff.ms=100
log.cleaner.dedupe.buffer.size=4194304
`

func (b *Broker) configure() error {
	cert, key, err := selfSigned()
	if err != nil {
		return err
	}
	b.Cert, b.Key = b.path("cert.pem"), b.path("key.pem")
	return errors.Join(
		os.WriteFile(b.Cert, cert, 0o600), os.WriteFile(b.Key, key, 0o600), os.WriteFile(b.path("keystore.pem"), slices.Concat(key, cert), 0o600),
		os.WriteFile(b.path("server.properties"), fmt.Appendf(nil, properties, b.Addr, b.SASLAddr, b.MutualAddr, b.controller, b.Dir, User, Password), 0o600))
}

func selfSigned() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: User}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), err
}
