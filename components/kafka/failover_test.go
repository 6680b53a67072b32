package kafka_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	server "github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// spread gives each broker a partition to lead, and a replica of all.
var spread = [][]int32{{0, 1, 2}, {1, 2, 0}, {2, 0, 1}}

const (
	trickleKeys = 30
	// mostRounds bounds a trickle.
	mostRounds = 20_000
)

// trickle writes the numbers from 0 under each key, through outages, until stop says how many each key has.
func (to topic) trickle() (stop func() int) {
	client := to.client()
	ctx, cancel := context.WithCancel(to.t.Context())
	rounds, done := 0, make(chan error, 1)
	go func() {
		outcome := kgo.AbortingFirstErrPromise(client)
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil && rounds < mostRounds; <-tick {
			for key := range trickleKeys {
				record := kgo.KeyStringRecord(strconv.Itoa(key), strconv.Itoa(rounds))
				record.Partition = int32(key % len(spread))
				client.Produce(to.t.Context(), record, outcome.Promise())
			}
			rounds++
		}
		done <- outcome.Err()
	}()
	return func() int {
		cancel()
		check(to.t, <-done)
		return rounds
	}
}

// copier is a local run that copies a trickle, and a consumer of its output.
type copier struct {
	guarantee topology.Guarantee
	group     string
	run       *local.Running

	mu sync.Mutex
	// next is the number that each key is to have next. Those before it have come in order.
	next             map[string]int
	repeated, passed int
}

func startCopier(from topic, c *server.Cluster, guarantee topology.Guarantee) *copier {
	t, to := from.t, from
	to.name = newName(t)
	check(t, c.CreateTopic(t.Context(), to.name, spread, "min.insync.replicas", "2"))
	spout := from.spout()
	spout.Group = to.name
	bolt := to.bolt()
	bolt.Key, bolt.Value = "key", "value"
	b := topology.New("copy")
	b.Config.Guarantee = guarantee
	b.Config.CheckpointInterval = topology.Duration(500 * time.Millisecond)
	b.UseSpout("in", spout).Parallelism(2)
	b.UseBolt("out", bolt).Parallelism(2).ByFields("in", "key")
	built, err := b.Build()
	check(t, err)
	j := &copier{guarantee: guarantee, group: spout.Group, next: map[string]int{}}
	j.run = local.Start(t.Context(), built, local.Options{Log: slog.New(slog.DiscardHandler)})

	client := to.client(kgo.ConsumeTopics(to.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(200*time.Millisecond))
	go func() {
		for t.Context().Err() == nil {
			client.PollFetches(t.Context()).EachRecord(j.see)
		}
	}()
	return j
}

func (j *copier) see(r *kgo.Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	n, _ := strconv.Atoi(string(r.Value)) // a trickle has only numbers
	switch key := string(r.Key); {
	case n < j.next[key]:
		j.repeated++
	case n > j.next[key]:
		j.passed++
		j.next[key] = n + 1
	default:
		j.next[key]++
	}
}

// rounds returns how far the slowest key and the fastest have come.
func (j *copier) rounds() (least, most int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	least = mostRounds
	for key := range trickleKeys {
		n := j.next[strconv.Itoa(key)]
		least, most = min(least, n), max(most, n)
	}
	return least, most
}

// lead makes broker 0 the leader of the first partition of each topic.
func (to topic) lead(topics ...string) {
	to.t.Helper()
	var assignment kadm.AlterPartitionAssignmentsReq
	var partitions kadm.TopicsSet
	for _, name := range topics {
		assignment.Assign(name, 0, spread[0])
		partitions.Add(name, 0)
	}
	_, err := to.admin.AlterPartitionAssignments(to.t.Context(), assignment)
	check(to.t, err)
	tick := time.Tick(200 * time.Millisecond)
	eventually(to.t, fmt.Sprint("broker 0 to lead ", topics), func() bool {
		<-tick
		_, _ = to.admin.ElectLeaders(to.t.Context(), kadm.ElectPreferredReplica, partitions) // it fails until the broker has caught up
		cluster, err := to.admin.Metadata(to.t.Context(), topics...)
		maps.DeleteFunc(cluster.Topics, func(_ string, d kadm.TopicDetail) bool {
			return d.Partitions[0].Leader == 0 && len(d.Partitions[0].ISR) == 3
		})
		return err == nil && len(cluster.Topics) == 0
	})
}

func TestATopicIsCopiedWhileItsLeaderAndTheCoordinatorsDieAndReturn(t *testing.T) {
	from, c := newReplicatedTopic(t, spread, "min.insync.replicas", "2")
	stop := from.trickle()
	copiers := []*copier{startCopier(from, c, topology.ExactlyOnce), startCopier(from, c, topology.AtLeastOnce)}
	flowing := func(after string) {
		t.Helper()
		for _, j := range copiers {
			_, before := j.rounds()
			eventually(t, fmt.Sprint(j.guarantee, " to go on after ", after), func() bool {
				least, _ := j.rounds()
				return least > before+2
			})
		}
	}
	led := []string{"__consumer_offsets", "__transaction_state", from.name, copiers[0].group, copiers[1].group}
	flowing("its start")
	from.lead(led...)
	flowing("an election")
	c.Brokers[0].Stop()
	flowing("a crash")
	check(t, c.Brokers[0].Start())
	from.lead(led...)
	flowing("the leader's return")

	rounds := stop()
	for _, j := range copiers {
		eventually(t, fmt.Sprint("every record, ", j.guarantee), func() bool {
			least, _ := j.rounds()
			return least == rounds && from.committedBy(j.group) == int64(rounds*trickleKeys)
		})
		result, err := j.run.Stop()
		check(t, err)
		j.mu.Lock()
		if result.Dead > 0 || j.passed > 0 || j.repeated > 0 && j.guarantee == topology.ExactlyOnce {
			t.Errorf("%s: %d dead letters, %d records came before an earlier one, and %d came late or again\n%q", j.guarantee, result.Dead, j.passed, j.repeated, result.Errors)
		}
		j.mu.Unlock()
	}
}

// committedBy returns the sum of a group's offsets in the topic.
func (to topic) committedBy(group string) (sum int64) {
	offsets, _ := to.admin.FetchOffsets(to.t.Context(), group) // there are none while the coordinator starts
	for _, o := range offsets[to.name] {
		sum += o.At
	}
	return sum
}
