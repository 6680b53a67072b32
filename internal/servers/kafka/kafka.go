// Package kafka runs real Kafka brokers on loopback, for tests and benchmarks. .ci/servers/kafka.sh installs them.
package kafka

import (
	"context"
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

	"github.com/galestream/gale/internal/servers/daemon"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// User and Password are what the SASL listener takes, by any mechanism. User needs no ACLs, nor do the other listeners' clients.
const (
	User     = "gale"
	Password = "kafka-test-password"
)

const timeout = 3 * time.Minute

// Broker is a Kafka server in KRaft mode. It creates no topic by itself.
type Broker struct {
	*daemon.Daemon
	ID int32
	// Addr has neither TLS nor SASL. SASLAddr has both, and MutualAddr has TLS with a client certificate.
	Addr, SASLAddr, MutualAddr string
	// Cert and Key are PEM files. The certificate is the broker's, a client's, and its own authority.
	Cert, Key string

	controllerAddr string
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

// Start returns a cluster of one once it is ready. It dies with this process, if it is not closed before.
func Start() (*Broker, error) {
	b, err := newBroker(0)
	if err != nil {
		return nil, err
	}
	err = b.configure("broker,controller", b, 1)
	if err == nil {
		err = b.format()
	}
	if err == nil {
		err = b.Start()
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func newBroker(id int32) (*Broker, error) {
	if err := Installed(); err != nil {
		return nil, err
	}
	d, err := daemon.New("kafka", syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	at := func(i int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(d.Port+i)) }
	b := &Broker{Daemon: d, ID: id, Addr: at(0), SASLAddr: at(1), MutualAddr: at(2), controllerAddr: at(3)}
	b.Cert, b.Key = b.path("cert.pem"), b.path("key.pem")
	d.Command = func() *exec.Cmd { return exec.Command("java", b.java("kafka.Kafka", b.path("server.properties"))...) }
	d.Ready = b.ready
	return b, nil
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
	if err == nil && !slices.Contains(cluster.Brokers.NodeIDs(), b.ID) {
		return fmt.Errorf("broker %d has not registered", b.ID)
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
