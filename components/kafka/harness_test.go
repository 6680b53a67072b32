package kafka_test

import (
	"flag"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/kafka"
	server "github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	// topics numbers them, so that a test can be repeated.
	topics atomic.Int64
	// The servers start when a test first needs them.
	broker, brokers = shared(server.Start), shared(server.StartCluster)
	// brokersInUse gives the three brokers to one test at a time.
	brokersInUse sync.Mutex
	started      = make(chan interface{ Close() }, 2)
)

func shared[Server interface{ Close() }](start func() (Server, error)) func() (Server, error) {
	return sync.OnceValues(func() (Server, error) {
		s, err := start()
		if err == nil {
			started <- s
		}
		return s, err
	})
}

func TestMain(m *testing.M) {
	// The tests mostly wait.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	m.Run()
	close(started)
	for s := range started {
		s.Close()
	}
}

// topic is a test's own, on brokers that others use too.
type topic struct {
	*server.Broker
	t     *testing.T
	name  string
	seeds []string
	admin *kadm.Client
}

// newTopic makes a topic on the single broker, which no test may stop or freeze.
func newTopic(t *testing.T, partitions int32, settings ...string) topic {
	t.Helper()
	server.Need(t)
	t.Parallel()
	b, err := broker()
	check(t, err)
	to := topic{Broker: b, t: t, name: newName(t), seeds: []string{b.Addr}}
	to.admin = kadm.NewClient(to.client())
	if partitions > 0 {
		check(t, b.CreateTopic(t.Context(), to.name, partitions, settings...))
	}
	return to
}

// newReplicatedTopic makes a topic on three brokers, with the ids of each partition's replicas, leader first.
// Until it ends, the test has the brokers to itself. It may stop and freeze them, and leave them so.
func newReplicatedTopic(t *testing.T, replicas [][]int32, settings ...string) (topic, *server.Cluster) {
	t.Helper()
	server.Need(t)
	t.Parallel()
	brokersInUse.Lock()
	t.Cleanup(brokersInUse.Unlock)
	c, err := brokers()
	check(t, err)
	check(t, c.Heal())
	to := topic{Broker: c.Brokers[0], t: t, name: newName(t), seeds: c.Addrs()}
	to.admin = kadm.NewClient(to.client())
	check(t, c.CreateTopic(t.Context(), to.name, replicas, settings...))
	return to, c
}

func newName(t *testing.T) string {
	return fmt.Sprint(strings.ReplaceAll(t.Name(), "/", "."), "-", topics.Add(1))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func (to topic) client(options ...kgo.Opt) *kgo.Client {
	client, err := to.Client(append(options, kgo.SeedBrokers(to.seeds...), kgo.DefaultProduceTopic(to.name), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	check(to.t, err)
	to.t.Cleanup(client.Close)
	return client
}

func (to topic) produce(records ...*kgo.Record) {
	to.t.Helper()
	check(to.t, to.client().ProduceSync(to.t.Context(), records...).FirstErr())
}

func (to topic) write(partition int32, values ...string) {
	to.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	to.produce(records...)
}

// transaction writes one value, and returns what ends the transaction.
func (to topic) transaction(id, value string) (end func(kgo.TransactionEndTry)) {
	client := to.client(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	check(to.t, client.BeginTransaction())
	check(to.t, client.ProduceSync(to.t.Context(), kgo.StringRecord(value)).FirstErr())
	return func(how kgo.TransactionEndTry) { check(to.t, client.EndTransaction(to.t.Context(), how)) }
}

func (to topic) set(setting, value string) {
	_, err := to.admin.AlterTopicConfigs(to.t.Context(), []kadm.AlterConfig{{Name: setting, Value: &value}}, to.name)
	check(to.t, err)
}

// committed returns the offset in the first partition of the group that has the topic's name, or -1.
func (to topic) committed() int64 {
	offsets, _ := to.admin.FetchOffsets(to.t.Context(), to.name)
	if o, ok := offsets.Lookup(to.name, 0); ok {
		return o.At
	}
	return -1
}

func (to topic) spout() kafka.Spout { return kafka.Spout{Brokers: to.seeds, Topic: to.name} }
func (to topic) bolt() kafka.Bolt   { return kafka.Bolt{Brokers: to.seeds, Topic: to.name} }

// opened tries again after a transient error, as Gale does: on a busy machine the broker may be too slow.
func opened[Driver any](t *testing.T, open func() (Driver, error)) (d Driver, err error) {
	t.Helper()
	eventually(t, "the task to open", func() bool {
		d, err = open()
		return !topology.IsTransient(err)
	})
	return d, err
}

func (to topic) open(s kafka.Spout, options ...jobtest.Option) *jobtest.SpoutDriver {
	to.t.Helper()
	d, err := opened(to.t, func() (*jobtest.SpoutDriver, error) { return jobtest.UseSpout(s, options...) })
	check(to.t, err)
	to.t.Cleanup(func() { check(to.t, d.Close()) })
	return d
}

// read returns the first field of the next n tuples.
func (to topic) read(d *jobtest.SpoutDriver, n int) (values []any) {
	to.t.Helper()
	eventually(to.t, "tuples", func() bool {
		emits, _ := d.Poll()
		for _, e := range emits {
			values = append(values, e.Values[0])
		}
		return len(values) >= n
	})
	return values
}

// all runs a spout to the end of the topic.
func (to topic) all(s kafka.Spout) (jobtest.Result, [][]any) {
	to.t.Helper()
	s.StopAtEnd = true
	b := topology.New("all")
	b.UseSpout("in", s)
	result, err := jobtest.Complete(to.t.Context(), b)
	check(to.t, err)
	var tuples [][]any
	for _, tuple := range result.Emitted("in") {
		tuples = append(tuples, tuple.Values())
	}
	return result, tuples
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.200v, not %.200v", got, want)
	}
}
