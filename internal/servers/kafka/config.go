package kafka

import (
	"context"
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
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

const clusterID = "Z2FsZS10ZXN0LWthZmthIQ"

// properties keep a server small, and make it quick to start, to come back after a crash and to compact.
const properties = `process.roles={roles}
node.id={id}
controller.quorum.voters={voter}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners={listeners}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
log.dirs={dir}/data
metric.reporters=

ssl.keystore.type=PEM
ssl.keystore.location={dir}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={dir}/cert.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:{user};User:CN={user}

auto.create.topics.enable=false
auto.leader.rebalance.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor={replicas}
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor={replicas}
transaction.state.log.min.isr=1
num.network.threads=1
num.io.threads=4
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=2500
controller.quorum.election.timeout.ms=100
replica.fetch.backoff.ms=100
replica.fetch.wait.max.ms=200
log.index.size.max.bytes=1048576
log.cleaner.backoff.ms=100
log.cleaner.dedupe.buffer.size=4194304
`

// configure writes a server's files. replicas is the replication factor of Kafka's own topics.
func (b *Broker) configure(roles string, controller *Broker, replicas int) error {
	pair, err := certificate()
	if err != nil {
		return err
	}
	var listeners []string
	if strings.Contains(roles, "broker") {
		listeners = append(listeners, "PLAINTEXT://"+b.Addr, "SASL_SSL://"+b.SASLAddr, "SSL://"+b.MutualAddr)
	}
	if b == controller {
		listeners = append(listeners, "CONTROLLER://"+b.controllerAddr)
	}
	settings := strings.NewReplacer(
		"{roles}", roles, "{id}", fmt.Sprint(b.ID), "{voter}", fmt.Sprint(controller.ID, "@", controller.controllerAddr),
		"{listeners}", strings.Join(listeners, ","), "{dir}", b.Dir, "{user}", User, "{password}", Password, "{replicas}", fmt.Sprint(replicas),
	).Replace(properties)
	return errors.Join(
		os.WriteFile(b.Cert, pair.cert, 0o600), os.WriteFile(b.Key, pair.key, 0o600),
		os.WriteFile(b.path("keystore.pem"), slices.Concat(pair.key, pair.cert), 0o600),
		os.WriteFile(b.path("server.properties"), []byte(settings), 0o600))
}

// format prepares a controller's storage, with the cluster's features and first user.
func (b *Broker) format() error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	credentials := fmt.Sprintf("=[name=%s,password=%s]", User, Password)
	format := b.java("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", b.path("server.properties"),
		"--add-scram", "SCRAM-SHA-256"+credentials, "--add-scram", "SCRAM-SHA-512"+credentials)
	if out, err := exec.CommandContext(ctx, "java", format...).CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, out)
	}
	return nil
}

// label prepares the storage of a server that is only a broker. It needs no more than this, which saves starting a JVM.
func (b *Broker) label() error {
	if err := os.Mkdir(b.path("data"), 0o700); err != nil {
		return err
	}
	return os.WriteFile(b.path("data/meta.properties"), fmt.Appendf(nil, "version=1\ncluster.id=%s\nnode.id=%d\n", clusterID, b.ID), 0o600)
}

// keyPair is in PEM.
type keyPair struct{ cert, key []byte }

// certificate is self-signed, and the same for all brokers.
var certificate = sync.OnceValues(func() (keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keyPair{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: User}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return keyPair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return keyPair{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})}, err
})
