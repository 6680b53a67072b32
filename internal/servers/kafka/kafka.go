// Package kafka runs a real Kafka broker on loopback, for tests and benchmarks. .ci/servers/kafka.sh installs it.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/network"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// User and Password are what the SASL listener takes, by any mechanism.
const (
	User     = "gale"
	Password = "kafka-test-password"
)

const startLimit = 3 * time.Minute

// Broker is a cluster of one, in KRaft mode. It creates no topic by itself.
type Broker struct {
	// Addr has neither TLS nor SASL. SASLAddr has both, and MutualAddr has TLS with a client certificate.
	Addr, SASLAddr, MutualAddr string
	// Cert and Key are PEM files. The certificate is the broker's, a client's, and its own authority.
	Cert, Key string

	dir, controller string
	release         func()
	// lifeline is the pipe whose end kills the process, and exited is closed once that has gone.
	lifeline io.Closer
	exited   chan struct{}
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
	if os.Getenv("TEST_ALL") != "1" {
		t.Skip("it needs a Kafka broker; run make test-all")
	}
}

// Start returns a new broker once it is ready. It dies with this process, if it is not closed before.
func Start() (_ *Broker, err error) {
	if err := Installed(); err != nil {
		return nil, err
	}
	port, release, err := network.ReserveBlock()
	if err != nil {
		return nil, err
	}
	at := func(i int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port+i)) }
	b := &Broker{Addr: at(0), SASLAddr: at(1), MutualAddr: at(2), controller: at(3), release: release}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	b.dir, err = os.MkdirTemp("", "gale-kafka-")
	if err != nil {
		return nil, err
	}
	if err := b.configure(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	credentials := fmt.Sprintf("=[name=%s,password=%s]", User, Password)
	format := b.java("kafka.tools.StorageTool", "format", "--cluster-id", "Z2FsZS10ZXN0LWthZmthIQ", "--config", b.path("server.properties"),
		"--add-scram", "SCRAM-SHA-256"+credentials, "--add-scram", "SCRAM-SHA-512"+credentials)
	if out, err := exec.CommandContext(ctx, "java", format...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("formatting Kafka's storage: %w\n%s", err, out)
	}
	return b, b.Restart()
}

func (b *Broker) path(name string) string { return filepath.Join(b.dir, name) }

// java returns the arguments of a JVM that starts quickly, and opens no port of its own.
func (b *Broker) java(args ...string) []string {
	return append([]string{
		"-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-XX:+DisableAttachMechanism", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + b.dir, "-Dlog4j2.disable.jmx=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars(), "*"),
	}, args...)
}

// untilInputEnds becomes the command in its arguments, which is killed when its standard input is closed.
const untilInputEnds = `exec 3<&0; (read -r _ <&3; kill -9 $$) & exec "$@"`

// Restart kills the broker if it is running, starts it on the same data and ports, and waits until it is ready.
func (b *Broker) Restart() error {
	b.Stop()
	log, err := os.Create(b.path("broker.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("sh", append([]string{"-c", untilInputEnds, "sh", "java"}, b.java("kafka.Kafka", b.path("server.properties"))...)...)
	cmd.Stdout, cmd.Stderr = log, log
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startLimit)
	defer cancel()
	exited := make(chan struct{})
	b.lifeline, b.exited = lifeline, exited
	go func() {
		_ = cmd.Wait() // it ends by a signal
		cancel()
		close(exited)
	}()
	for !b.answers(ctx) {
		backoff.Sleep(ctx, 50*time.Millisecond)
		if ctx.Err() != nil {
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("the Kafka broker did not start:\n%s", text)
		}
	}
	return nil
}

func (b *Broker) answers(ctx context.Context) bool {
	client, err := b.Client(kgo.RequestRetries(0))
	if err != nil {
		return false
	}
	defer client.Close()
	cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
	return err == nil && len(cluster.Brokers) == 1
}

// Client returns a client of the plain listener, which is quick to notice changes. The caller closes it.
func (b *Broker) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics(), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.RequestRetries(1000),
	}, options...)...)
}

// CreateTopic makes a topic. settings are names and values in turn.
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
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for ; ctx.Err() == nil; backoff.Sleep(ctx, 20*time.Millisecond) {
		if ends, err := admin.ListEndOffsets(ctx, topic); err == nil && ends.Error() == nil && len(ends[topic]) == int(partitions) {
			return nil
		}
	}
	return fmt.Errorf("topic %s has no leader: %w", topic, ctx.Err())
}

// Stop kills the broker, as a crash would.
func (b *Broker) Stop() {
	if b.lifeline != nil {
		b.lifeline.Close()
		<-b.exited
		b.lifeline = nil
	}
}

// Close stops the broker and removes its data.
func (b *Broker) Close() {
	b.Stop()
	b.release()
	_ = os.RemoveAll(b.dir) // it is a temporary folder
}
