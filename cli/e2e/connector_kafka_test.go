package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/servers/kafka"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func startKafka(t *testing.T) *kafka.Broker {
	t.Helper()
	kafka.Need(t)
	t.Parallel()
	broker, err := kafka.Start()
	check(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func kafkaClient(t *testing.T, broker *kafka.Broker, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := broker.Client(options...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

// kafkaTrickle writes the numbers from 0 to a topic, through outages, until stop says how many there were.
func kafkaTrickle(t *testing.T, broker *kafka.Broker, topic string) (stop func() int) {
	const most = 200_000
	client := kafkaClient(t, broker, kgo.DefaultProduceTopic(topic), kgo.MetadataMaxAge(time.Second))
	ctx, cancel := context.WithCancel(t.Context())
	written, done := 0, make(chan error, 1)
	go func() {
		var err error
		for tick := time.Tick(50 * time.Millisecond); err == nil && ctx.Err() == nil && written < most; <-tick {
			var records []*kgo.Record
			for range 20 {
				records = append(records, kgo.KeyStringRecord(strconv.Itoa(written), strconv.Itoa(written)))
				written++
			}
			err = client.ProduceSync(t.Context(), records...).FirstErr()
		}
		done <- err
	}()
	return func() int {
		cancel()
		check(t, <-done)
		return written
	}
}

// kafkaTally counts the committed values of a topic.
type kafkaTally struct {
	mu   sync.Mutex
	seen map[string]int
}

func tallyKafka(t *testing.T, broker *kafka.Broker, topic string) *kafkaTally {
	client := kafkaClient(t, broker, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	tally := &kafkaTally{seen: map[string]int{}}
	go func() {
		for t.Context().Err() == nil {
			client.PollFetches(t.Context()).EachRecord(func(r *kgo.Record) {
				tally.mu.Lock()
				defer tally.mu.Unlock()
				tally.seen[string(r.Value)]++
			})
		}
	}()
	return tally
}

func (k *kafkaTally) counts() (distinct, all int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, n := range k.seen {
		all += n
	}
	return len(k.seen), all
}

// kafkaGroup follows a consumer group's offsets in the topic "in", and fails the test if one falls.
type kafkaGroup struct {
	name    string
	offsets map[int32]int64
}

func (g kafkaGroup) total(t *testing.T, admin *kadm.Client) (total int) {
	offsets, _ := admin.FetchOffsets(t.Context(), g.name) // the last ones stand while the coordinator starts
	for partition, o := range offsets["in"] {
		if o.Err == nil && o.At < g.offsets[partition] {
			t.Errorf("group %s went back from %d to %d in partition %d", g.name, g.offsets[partition], o.At, partition)
		}
		g.offsets[partition] = max(o.At, g.offsets[partition])
	}
	for _, offset := range g.offsets {
		total += int(offset)
	}
	return total
}

func TestKafkaIsCopiedThroughCrashesAnOutageAndARebalance(t *testing.T) {
	broker := startKafka(t)
	c := startCluster(t, 1)
	admin := kadm.NewClient(kafkaClient(t, broker))
	check(t, broker.CreateTopic(t.Context(), "in", 3))
	stop := kafkaTrickle(t, broker, "in")

	type copier struct {
		job
		group  kafkaGroup
		output *kafkaTally
	}
	var copiers []copier
	password := c.write("password", kafka.Password+"\n")
	for _, guarantee := range []string{"exactly-once", "at-least-once"} {
		check(t, broker.CreateTopic(t.Context(), guarantee, 2))
		copiers = append(copiers, copier{c.submit(fmt.Sprintf(`
workers: 2
config: {guarantee: %[1]s, message_timeout: 8s}
spouts: [{id: in, type: kafka, parallelism: 2, with: {brokers: [%[2]q], topic: in, group: %[1]s}}]
bolts:
  - id: out
    type: kafka
    parallelism: 2
    inputs: [{from: in}]
    with: {brokers: [%[3]q], topic: %[1]s, key: key, value: value, tls: {ca: %[4]q}, sasl: {mechanism: scram-sha-256, user: %[5]s, password: {file: %[6]q}}}
`, guarantee, broker.Addr, broker.SASLAddr, broker.Cert, kafka.User, password)), kafkaGroup{guarantee, map[int32]int64{}}, tallyKafka(t, broker, guarantee)})
	}
	flowing := func(after string) {
		t.Helper()
		for _, j := range copiers {
			j.awaitStatus(types.Active)
			written, _ := j.output.counts()
			committed := j.group.total(t, admin)
			eventually(t, j.group.name+" to go on after "+after, func() bool {
				now, _ := j.output.counts()
				return j.group.total(t, admin) > committed && now > written
			})
		}
	}
	flowing("its start")

	for _, j := range copiers {
		victim := j.workerWith(j.awaitStatus(types.Active), "out").PID
		j.signalWorker(victim, syscall.SIGKILL)
		j.await("a new worker", func(s types.Topology) bool { return len(s.Workers) == 2 && !slices.Contains(pids(s), victim) })
	}
	_, err := admin.CreatePartitions(t.Context(), 2, "in")
	check(t, err)
	flowing("a crash")

	broker.Stop()
	for _, j := range copiers {
		eventually(t, "the outage to show", func() bool { return strings.Contains(j.ok("status", j.name), "kafka at 127.0.0.1") })
	}
	check(t, broker.Restart())
	flowing("an outage")

	for _, j := range copiers {
		j.ok("rebalance", j.name, "-e", "in=3", "-t", "out=1", "-e", "out=1")
	}
	for _, j := range copiers {
		j.await("the new shape", func(s types.Topology) bool { return s.Status == types.Active && s.Component("in").Tasks == 3 })
	}
	flowing("a rebalance")

	written := stop()
	for _, j := range copiers {
		eventually(t, "every record", func() bool {
			distinct, _ := j.output.counts()
			return j.group.total(t, admin) == written && distinct == written
		})
		status := j.await("no lag", func(s types.Topology) bool {
			lag, shown := s.Component("in").Gauges["lag"]
			return shown && lag == 0
		})
		if status.DeadLetters > 0 {
			t.Errorf("%s has dead letters: %s", j.group.name, j.ok("dead-letters", j.name))
		}
	}
	if distinct, all := copiers[0].output.counts(); all != distinct {
		t.Errorf("exactly once, %d records became %d", distinct, all)
	}
}
