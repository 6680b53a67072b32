// Package kafka runs a real Kafka broker on loopback, for tests and benchmarks. .ci/servers/kafka.sh installs it.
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
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/servers/daemon"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// User and Password are what the SASL listener takes, by any mechanism.
const (
	User     = "gale"
	Password = "kafka-test-password"
)

const timeout = 3 * time.Minute

// Broker is a cluster of one, in KRaft mode. It creates no topic by itself.
type Broker struct {
	*daemon.Daemon
	// Addr has neither TLS nor SASL. SASLAddr has both, and MutualAddr has TLS with a client certificate.
	Addr, SASLAddr, MutualAddr string
	// Cert and Key are PEM files. The certificate is the broker's, a client's, and its own authority.
	Cert, Key string

	controller string
}

func jars() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../../../.ci/kafka")
}

// Installed says what is missing, if anything.
func Installed() error {
	_, noJava := exec.LookPath("java")
	if _, noJars := os.Stat(filepath.Join(jars(), "installed")); noJava != nil || noJars != nil {
		return errors.New("there is no Kafka broker to run; .ci/servers/kafka.sh installs one")
	}
	return nil
}

// Need skips a test unless TEST_ALL=1 is set.
func Need(t testing.TB) {
	t.Helper()
	daemon.SkipUnlessAll(t, "a Kafka broker")
}

// Start returns a new broker once it is ready. It dies with this process, if it is not closed before.
func Start() (_ *Broker, err error) {
	if err := Installed(); err != nil {
		return nil, err
	}
	d, err := daemon.New("kafka", syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	at := func(i int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(d.Port+i)) }
	b := &Broker{Daemon: d, Addr: at(0), SASLAddr: at(1), MutualAddr: at(2), controller: at(3)}
	d.Command = func() *exec.Cmd { return exec.Command("java", b.java("kafka.Kafka", b.path("server.properties"))...) }
	d.Ready = b.ready
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if err := b.configure(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	credentials := fmt.Sprintf("=[name=%s,password=%s]", User, Password)
	format := b.java("kafka.tools.StorageTool", "format", "--cluster-id", "Z2FsZS10ZXN0LWthZmthIQ", "--config", b.path("server.properties"),
		"--add-scram", "SCRAM-SHA-256"+credentials, "--add-scram", "SCRAM-SHA-512"+credentials)
	if out, err := exec.CommandContext(ctx, "java", format...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("formatting Kafka's storage: %w\n%s", err, out)
	}
	return b, b.Start()
}

func (b *Broker) path(name string) string { return filepath.Join(b.Dir, name) }

// java returns the arguments of a JVM that starts quickly, and opens no port of its own.
func (b *Broker) java(args ...string) []string {
	return append([]string{
		"-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-XX:+DisableAttachMechanism", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + b.Dir, "-Dlog4j2.disable.jmx=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars(), "*"),
	}, args...)
}

func (b *Broker) ready(ctx context.Context) error {
	client, err := b.Client(kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err == nil && len(cluster.Brokers) != 1 {
		return errors.New("the broker has not registered")
	}
	return err
}

// Client returns a client of the plain listener, which is quick to notice changes. The caller closes it.
func (b *Broker) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics(), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.RequestRetries(1000),
	}, options...)...)
}

// CreateTopic creates a topic, and waits until it has a leader. settings alternate between names and values.
func (b *Broker) CreateTopic(ctx context.Context, topic string, partitions int32, settings ...string) error {
	client, err := b.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	config := map[string]*string{}
	for i := 0; i < len(settings); i += 2 {
		config[settings[i]] = &settings[i+1]
	}
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, partitions, 1, config, topic); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for ; ctx.Err() == nil; backoff.Sleep(ctx, 20*time.Millisecond) {
		if ends, err := admin.ListEndOffsets(ctx, topic); err == nil && ends.Error() == nil && len(ends[topic]) == int(partitions) {
			return nil
		}
	}
	return fmt.Errorf("topic %s has no leader: %w", topic, ctx.Err())
}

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
