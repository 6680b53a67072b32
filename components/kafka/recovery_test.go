package kafka_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	server "github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// settle stores a task's positions, and returns them.
func (to topic) settle(d *jobtest.SpoutDriver) map[string]string {
	to.t.Helper()
	positions, err := d.SavePositions()
	check(to.t, errors.Join(err, d.AckAll()))
	return positions
}

func (to topic) readToEnd(d *jobtest.SpoutDriver) (values []any) {
	to.t.Helper()
	eventually(to.t, "the end", func() bool {
		emits, err := d.Poll()
		for _, e := range emits {
			values = append(values, e.Values[0])
		}
		return errors.Is(err, topology.ErrEnd)
	})
	return values
}

func (to topic) reports(d *jobtest.SpoutDriver, text string) {
	to.t.Helper()
	eventually(to.t, "the report "+text, func() bool {
		return slices.ContainsFunc(d.Reported(), func(err error) bool { return strings.Contains(err.Error(), text) })
	})
}

// released returns a run with a position in the first partition, as the first release stored it.
func (to topic) released(offset int64) *jobtest.Run {
	topics, err := to.admin.ListTopics(to.t.Context(), to.name)
	check(to.t, err)
	uuid, run := topics[to.name].ID, jobtest.NewRun()
	id := hex.EncodeToString(uuid[:])
	run.SetPosition("spout", to.name+"/0", fmt.Sprint(offset, "@", id))
	_, err = jobtest.Spout(func(task topology.Task) (topology.Spout, error) {
		_, err := task.Agree("start of "+to.name, `{"topic_id":"`+id+`","offsets":{"0":0}}`)
		return nil, errors.Join(err, topology.ErrEnd)
	}, jobtest.In(run), jobtest.Fields("value"))
	equal(to.t, errors.Is(err, topology.ErrEnd), true)
	return run
}

// awaitLeader waits until the first partition has a leader, or -1, and no other replica in sync.
func (to topic) awaitLeader(c *server.Cluster, leader int32) {
	to.t.Helper()
	check(to.t, c.AwaitPartition(to.t.Context(), to.name, 0, func(p kadm.PartitionDetail) bool { return p.Leader == leader && len(p.ISR) <= 1 }))
}

func TestReadingResumesWhereAnUncleanElectionCutTheLog(t *testing.T) {
	to, c := newReplicatedTopic(t, [][]int32{{0, 1}}, "unclean.leader.election.enable", "true")
	to.seeds = c.Addrs()[2:]
	to.write(0, "kept 0", "kept 1")
	c.Brokers[1].Freeze()
	to.awaitLeader(c, 0)
	to.write(0, "lost 2", "lost 3", "lost 4")

	s, grouped, bounded := to.spout(), to.spout(), to.spout()
	grouped.Group, bounded.StopAtEnd = to.name, true
	stored, unread, released := jobtest.NewRun(), jobtest.NewRun(), to.released(5)
	running, stopped, member := to.open(s), to.open(s, jobtest.In(stored)), to.open(grouped)
	for _, d := range []*jobtest.SpoutDriver{running, stopped, member} {
		to.read(d, 5)
		to.settle(d)
	}
	eventually(t, "the commit", func() bool { return to.committed() == 5 })
	check(t, errors.Join(stopped.Close(), member.Close(), to.open(bounded, jobtest.In(unread)).Close()))

	c.Brokers[0].Freeze()
	to.awaitLeader(c, -1)
	c.Brokers[1].Thaw()
	to.awaitLeader(c, 1)
	to.admin = kadm.NewClient(to.client()) // The old one may wait for a frozen coordinator.

	// The log is shorter than it was.
	to.write(0, "new 2")
	d := to.open(s, jobtest.In(released))
	equal(t, to.read(d, 1), []any{"new 2"})
	to.reports(d, "the stored offset 5 is past the end")
	d = to.open(bounded, jobtest.In(unread))
	equal(t, to.readToEnd(d), []any{"kept 0", "kept 1"})
	to.reports(d, "this run stops at offset 2")
	member = to.open(grouped)
	equal(t, to.read(member, 1), []any{"new 2"})
	to.reports(member, "Kafka lost offsets 2 to 4")
	to.settle(member)
	eventually(t, "the group to go back", func() bool { return to.committed() == 3 })

	// It is longer, so only the epochs show the cut.
	to.write(0, "new 3", "new 4", "new 5")
	for _, d := range []*jobtest.SpoutDriver{running, to.open(s, jobtest.In(stored))} {
		equal(t, to.read(d, 4), []any{"new 2", "new 3", "new 4", "new 5"})
		to.reports(d, to.name+"/0: Kafka lost offsets 2 to 4")
		equal(t, d.Task().Counter("truncated").Value(), int64(3))
	}
}

func TestOrdinaryElectionsLoseAndRepeatNothing(t *testing.T) {
	to, _ := newReplicatedTopic(t, [][]int32{{0, 1}})
	elect := func(replicas ...int32) {
		_, err := to.admin.AlterPartitionAssignments(t.Context(), kadm.AlterPartitionAssignmentsReq{to.name: {0: replicas}})
		check(t, err)
		eventually(t, "the election", func() bool {
			_, _ = to.admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{to.name: {0: {}}}) // it fails until the broker has caught up
			cluster, err := to.admin.Metadata(t.Context(), to.name)
			return err == nil && cluster.Topics[to.name].Partitions[0].Leader == replicas[0]
		})
	}
	to.write(0, "a", "b")
	// Nothing is written in this epoch, so the later leaders have no record of it.
	elect(1, 0)
	s, grouped, latest := to.spout(), to.spout(), to.spout()
	grouped.Group, latest.Start = to.name, "latest"
	stored, pinned := jobtest.NewRun(), jobtest.NewRun()
	running, stopped, member := to.open(s), to.open(s, jobtest.In(stored)), to.open(grouped)
	for _, d := range []*jobtest.SpoutDriver{running, stopped, member} {
		to.read(d, 2)
		to.settle(d)
	}
	eventually(t, "the commit", func() bool { return to.committed() == 2 })
	check(t, errors.Join(stopped.Close(), member.Close(), to.open(latest, jobtest.In(pinned)).Close()))

	elect(0, 1)
	to.write(0, "c")
	elect(2, 0)
	// The leader forgets the epochs of deleted records.
	var read kadm.Offsets
	read.AddOffset(to.name, 0, 2, -1)
	_, err := to.admin.DeleteRecords(t.Context(), read)
	check(t, err)
	to.write(0, "d")
	for _, d := range []*jobtest.SpoutDriver{running, to.open(s, jobtest.In(stored)), to.open(grouped), to.open(latest, jobtest.In(pinned))} {
		equal(t, to.read(d, 2), []any{"c", "d"})
		equal(t, d.Task().Counter("truncated").Value()+d.Task().Counter("deleted_unread").Value(), int64(0))
	}
}

func TestALeaderlessPartitionHoldsUpOnlyItself(t *testing.T) {
	to, c := newReplicatedTopic(t, [][]int32{{0}, {2}})
	to.seeds = c.Addrs()[2:]
	to.write(0, "old 0")
	to.write(1, "old 1")
	running := to.open(to.spout())
	to.read(running, 2)
	lag, unknown := running.Task().Gauge("lag"), running.Task().Gauge("lag_unknown")
	c.Brokers[0].Freeze()
	to.awaitLeader(c, -1)

	latest, bounded := to.spout(), to.spout()
	latest.Start, bounded.StopAtEnd = "latest", true
	run := jobtest.NewRun()
	fromStart, fromEnd, toEnd := to.open(to.spout()), to.open(latest, jobtest.In(run)), to.open(bounded)
	to.write(1, "new 1")
	equal(t, to.read(fromStart, 2), []any{"old 1", "new 1"})
	equal(t, to.read(fromEnd, 1), []any{"new 1"})
	equal(t, to.read(toEnd, 1), []any{"old 1"})
	equal(t, toEnd.Next(), nil)
	to.reports(fromStart, to.name+"/0: the partition has no leader")
	eventually(t, "the lag to be unknown", func() bool { return math.IsNaN(lag.Value()) && unknown.Value() > 0 })
	to.settle(fromEnd)
	check(t, fromEnd.Close())

	check(t, c.Heal())
	// A fetch shows that the thawed broker knows its new epoch. Until then it would put a record in the old one.
	equal(t, to.read(fromStart, 1), []any{"old 0"})
	to.write(0, "new 0")
	equal(t, to.read(fromStart, 1), []any{"new 0"})
	equal(t, to.read(to.open(latest, jobtest.In(run)), 1), []any{"new 0"})
	equal(t, to.readToEnd(toEnd), []any{"old 0"})
	equal(t, len(to.read(running, 2)), 2)
	eventually(t, "no lag", func() bool { return lag.Value() == 0 && unknown.Value() == 0 })
}

func TestTasksThatCannotFindTheTopicCountEachPartitionOnce(t *testing.T) {
	to := newTopic(t, 1)
	owner, spare := to.open(to.spout(), jobtest.AsTask(0, 2)), to.open(to.spout(), jobtest.AsTask(1, 2))
	_, err := to.admin.DeleteTopic(t.Context(), to.name)
	check(t, err)
	for partitions, d := range []*jobtest.SpoutDriver{spare, owner} {
		to.reports(d, "has no topic")
		equal(t, math.IsNaN(d.Task().Gauge("lag").Value()), true)
		equal(t, d.Task().Gauge("lag_unknown").Value(), float64(partitions))
	}
}

func TestAReleasedPositionResumesAndStaysReadable(t *testing.T) {
	to := newTopic(t, 1)
	to.write(0, "a", "b", "c")
	run := to.released(1)
	was, _ := run.Position("spout", to.name+"/0")
	d := to.open(to.spout(), jobtest.In(run))
	equal(t, to.read(d, 2), []any{"b", "c"})
	equal(t, to.settle(d), map[string]string{to.name + "/0": "3" + was[1:], to.name + "/0 v2": `{"offset":3,"epoch":0}`})
	check(t, d.Close())

	// A released worker moves only the offset.
	to.write(0, "d", "e")
	run.SetPosition("spout", to.name+"/0", "4"+was[1:])
	equal(t, to.read(to.open(to.spout(), jobtest.In(run)), 1), []any{"e"})
}

func TestAGroupPastTheEndIsReportedAndRepaired(t *testing.T) {
	t.Parallel()
	for start, want := range map[string][]any{"earliest": {"old", "new"}, "latest": {"new"}} {
		t.Run(start, func(t *testing.T) {
			to := newTopic(t, 2)
			to.write(0, "old")
			var past kadm.Offsets
			past.AddOffset(to.name, 0, 1000, -1)
			eventually(t, "the coordinator", func() bool { return to.admin.CommitAllOffsets(t.Context(), to.name, past) == nil })
			to.write(1, "other")
			s, run := to.spout(), jobtest.NewRun()
			s.Group, s.Start = to.name, start
			d := to.open(s, jobtest.In(run))
			to.read(d, len(want))
			to.reports(d, "/0: the group's offset 1000 is past the end")
			_ = d.Close() // A busy machine may miss the last commit.

			to.write(0, "new")
			d = to.open(s, jobtest.In(run))
			got := to.read(d, len(want)+1)
			// The group has read the topic, so latest does not apply to its other partition.
			equal(t, slices.DeleteFunc(got, func(value any) bool { return value == "other" }), want)
			to.settle(d)
			eventually(t, "the commit", func() bool { return to.committed() == 2 })
		})
	}
}

func TestATopicMadeAgainWhileTheJobWasDownIsReported(t *testing.T) {
	to := newTopic(t, 1)
	to.write(0, "old")
	s, run := to.spout(), jobtest.NewRun()
	s.Group = to.name
	d := to.open(s, jobtest.In(run))
	to.read(d, 1)
	to.settle(d)
	eventually(t, "the commit", func() bool { return to.committed() == 1 })
	check(t, d.Close())
	_, err := to.admin.DeleteTopic(t.Context(), to.name)
	check(t, errors.Join(err, to.CreateTopic(t.Context(), to.name, 1)))
	to.write(0, "new 0", "new 1")
	d = to.open(s, jobtest.In(run))
	equal(t, to.read(d, 2), []any{"new 0", "new 1"})
	to.reports(d, "was deleted and made again")
	to.settle(d)
	eventually(t, "the commit", func() bool { return to.committed() == 2 })
	check(t, d.Close())
	equal(t, len(to.open(to.spout(), jobtest.In(run)).Reported()), 0)
}

func TestABatchTooLargeToDecompressIsADeadLetter(t *testing.T) {
	to := newTopic(t, 1, "max.message.bytes", "1000000000")
	to.write(0, "before")
	producer := to.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(300<<20), kgo.BrokerMaxWriteBytes(400<<20), kgo.ManualFlushing())
	value := make([]byte, 1<<20)
	for range 260 {
		producer.Produce(t.Context(), &kgo.Record{Value: value}, nil)
	}
	check(t, producer.Flush(t.Context()))
	to.write(0, "after")
	result, tuples := to.all(to.spout())
	equal(t, tuples, [][]any{{"before", nil}, {"after", nil}})
	equal(t, result.Dead, 1)
	if got := result.DeadLetters[0].Error; !strings.Contains(got, to.name+"/0, offsets 1 to 260") {
		t.Errorf("the letter says %s", got)
	}
}

func TestACorruptBatchHoldsUpOnlyItsPartition(t *testing.T) {
	to := newTopic(t, 2)
	to.write(0, "first")
	segment, err := os.OpenFile(filepath.Join(to.Dir, "data", to.name+"-0", "00000000000000000000.log"), os.O_RDWR, 0)
	check(t, err)
	defer segment.Close()
	batch, err := io.ReadAll(segment)
	check(t, err)
	overwrite := func(text string) {
		_, err := segment.WriteAt([]byte(text), int64(bytes.Index(batch, []byte("first"))))
		check(t, err)
	}
	overwrite("wrong")
	d := to.open(to.spout())
	eventually(t, "the error", func() bool { return len(to.read(d, 0)) == 0 && len(d.Reported()) > 0 })
	to.reports(d, to.name+"/0, offset 0")
	to.write(1, "other")
	equal(t, to.read(d, 1), []any{"other"})
	overwrite("first")
	equal(t, to.read(d, 1), []any{"first"})
}

func TestAQuotaOnFetchesShows(t *testing.T) {
	u := newTenant(t)
	_, err := u.admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &u.name}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1000}},
	}})
	check(t, err)
	u.allow(true, u.onTopic(kadm.OpRead, "Read"))
	check(t, u.client(kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(t.Context(), &kgo.Record{Value: make([]byte, 100_000)}).FirstErr())
	s := u.spout()
	s.Brokers, s.TLS, s.SASL = u.signIn()
	d := u.open(s)
	eventually(t, "the pauses", func() bool { return len(u.read(d, 0)) == 0 && d.Task().Counter("throttled_ms").Value() > 0 })
	u.reports(d, "throttling")
}
