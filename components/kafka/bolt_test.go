package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var exactlyOnce = jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce})

func (to topic) openBolt(b kafka.Bolt, options ...jobtest.Option) *jobtest.BoltDriver {
	to.t.Helper()
	options = append(options, jobtest.From("in", "k", "v"))
	d, err := opened(to.t, func() (*jobtest.BoltDriver, error) { return jobtest.UseBolt(b, options...) })
	check(to.t, err)
	to.t.Cleanup(func() { check(to.t, d.Close()) })
	return d
}

func (to topic) pairs() kafka.Bolt {
	b := to.bolt()
	b.Key, b.Value = "k", "v"
	return b
}

func (to topic) contents() [][]any {
	to.t.Helper()
	_, tuples := to.all(to.spout())
	return tuples
}

// prepare returns the batch of a checkpoint that has one record for each value.
func (to topic) prepare(d *jobtest.BoltDriver, checkpoint uint64, values ...string) topology.Batch {
	for _, value := range values {
		check(to.t, d.Feed(nil, value).Err())
	}
	data, err := d.Instance().(topology.Committer).Prepare()
	check(to.t, err)
	return topology.Batch{Run: d.Task().Run(), Checkpoint: checkpoint, Data: data}
}

func (to topic) commit(d *jobtest.BoltDriver, batch topology.Batch) error {
	return d.Instance().(topology.Committer).Commit(to.t.Context(), batch)
}

// publish commits a batch, and tries again after an outage. It returns the values that became dead letters.
func (to topic) publish(d *jobtest.BoltDriver, batch topology.Batch) (refused []string) {
	to.t.Helper()
	batch.Refuse = func(_ context.Context, refusals []topology.Refusal) error {
		for _, r := range refusals {
			in, err := topology.Unpack(r.Fields, r.Packed)
			check(to.t, err)
			refused = append(refused, string(in.Bytes("v")))
		}
		return nil
	}
	_, err := opened(to.t, func() (any, error) { return nil, to.commit(d, batch) })
	check(to.t, err)
	return refused
}

// noise does not compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return string(data)
}

// shrink lowers the topic's limit behind the back of its writers.
func (to topic) shrink() {
	to.set("max.message.bytes", "2000")
	eventually(to.t, "the new limit", func() bool {
		client := to.client(kgo.TransactionalID(to.name))
		check(to.t, client.BeginTransaction())
		err := client.ProduceSync(to.t.Context(), kgo.StringRecord(noise(3000))).FirstErr()
		check(to.t, client.EndTransaction(to.t.Context(), kgo.TryAbort))
		return err != nil
	})
}

func TestKeysValuesAndRecordsThatTheTopicCannotTake(t *testing.T) {
	to := newTopic(t, 1, "cleanup.policy", "compact", "max.message.bytes", "2000")
	pairs := to.openBolt(to.pairs())
	for _, bad := range [][]any{{nil, "no key"}, {"large", noise(2000)}} {
		if err := pairs.Feed(bad...).Wait(); !topology.IsBadRecord(err) {
			t.Errorf("%.10q gave %v", bad, err)
		}
	}
	for _, good := range [][]any{{"text", ""}, {7, []int{1}}, {[]byte("tombstone"), nil}} {
		check(t, pairs.Feed(good...).Wait())
	}
	whole := to.bolt()
	whole.Key = "k"
	check(t, to.openBolt(whole).Feed("whole", 1<<60+1).Wait())
	equal(t, to.contents(), [][]any{{"", "text"}, {"[1]", "7"}, {nil, "tombstone"}, {`{"k":"whole","v":1152921504606846977}`, "whole"}})
	check(t, pairs.Feed("k", noise(1899)).Wait())
}

func TestEqualValuesAreOneKeyAndAreWrittenAsTheyAre(t *testing.T) {
	to := newTopic(t, 1)
	d := to.openBolt(to.pairs())
	for _, v := range []any{1.5, value.NewDecimal(150, 2), time.Unix(0, 0).In(value.FixedZone(3600))} {
		check(t, d.Feed(v, v).Wait())
	}
	equal(t, to.contents(), [][]any{{"1.5", "1.5"}, {"1.50", "1.5"}, {`"1970-01-01T01:00:00+01:00"`, `"1970-01-01T00:00:00Z"`}})
}

func TestFinishWaitsForTuplesThatNoSpoutWaitsFor(t *testing.T) {
	to := newTopic(t, 1)
	d := to.openBolt(to.pairs(), jobtest.Config(topology.Config{Guarantee: topology.AtMostOnce}))
	last := d.Feed(nil, "last")
	check(t, d.Finish())
	equal(t, last.Outcome(), jobtest.Acked)
}

func TestARecordThatTheBrokerRefusesFailsAlone(t *testing.T) {
	to := newTopic(t, 1)
	d := to.openBolt(to.pairs())
	to.shrink()
	before, large, after := d.Feed(nil, "before"), d.Feed(nil, noise(5000)), d.Feed(nil, "after")
	check(t, before.Wait())
	check(t, after.Wait())
	if err := large.Wait(); !topology.IsBadRecord(err) {
		t.Errorf("got %v", err)
	}
	equal(t, to.contents(), [][]any{{"before", nil}, {"after", nil}})
}

func TestARefusedRecordInACheckpointDoesNotBlockTheRest(t *testing.T) {
	to := newTopic(t, 1)
	d := to.openBolt(to.pairs(), exactlyOnce)
	batch, hopeless := to.prepare(d, 1, "before", noise(5000), "after"), to.prepare(d, 2, noise(4000))
	to.shrink()
	batch.Refuse = func(context.Context, []topology.Refusal) error { return topology.Fatal(errors.New("halt")) }
	if err := to.commit(d, batch); !topology.IsFatal(err) {
		t.Fatalf("with nowhere to put the refusal, got %v", err)
	}
	var refused []int
	for _, b := range []topology.Batch{batch, batch, hopeless, to.prepare(d, 3, "later")} {
		b.Refuse = func(_ context.Context, refusals []topology.Refusal) error {
			equal(t, []any{len(refusals), refusals[0].Source}, []any{1, "in"})
			in, err := topology.Unpack(refusals[0].Fields, refusals[0].Packed)
			refused = append(refused, len(in.Bytes("v")))
			return err
		}
		check(t, to.commit(d, b))
	}
	equal(t, to.contents(), [][]any{{"before", nil}, {"after", nil}, {"later", nil}})
	equal(t, refused, []int{5000, 4000})
}

func TestRivalWritersPublishEachBatchOnce(t *testing.T) {
	to := newTopic(t, 1)
	run := jobtest.In(jobtest.NewRun())
	zombie, successor := to.openBolt(to.pairs(), exactlyOnce, run), to.openBolt(to.pairs(), exactlyOnce, run)
	// A writer has crashed in mid-transaction.
	to.transaction(markerGroup(zombie), "half written")
	var batches []topology.Batch
	var want [][]any
	for i, value := range strings.Fields("a b c d e f") {
		batches, want = append(batches, to.prepare(zombie, uint64(i+1), value)), append(want, []any{value, nil})
	}
	to.publish(zombie, batches[0])
	to.publish(successor, batches[0])
	to.publish(successor, batches[1])
	var wg sync.WaitGroup
	for _, d := range []*jobtest.BoltDriver{zombie, successor} {
		wg.Go(func() {
			for _, batch := range batches {
				for tries := 0; to.commit(d, batch) != nil && tries < 20; tries++ {
					time.Sleep(mathrand.N(time.Second))
				}
			}
		})
	}
	wg.Wait()
	equal(t, to.contents(), want)
}

func TestARescaleIsNoOutage(t *testing.T) {
	to := newTopic(t, 1)
	d, other := to.openBolt(to.pairs(), exactlyOnce), to.openBolt(to.pairs(), exactlyOnce)
	to.publish(other, to.prepare(d, 1, "restored"))
	if err := to.commit(d, to.prepare(d, 2, "new")); errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) {
		t.Fatal(err)
	}
}

// The brokers answer a commit before its marker is visible. Another task's batch has the marker read each time.
func TestABatchThatIsCommittedAgainAtOnceIsSkipped(t *testing.T) {
	to := newTopic(t, 1)
	d, other := to.openBolt(to.pairs(), exactlyOnce), to.openBolt(to.pairs(), exactlyOnce)
	var want [][]any
	for i := range 20 {
		batch := to.prepare(d, uint64(i+1), strconv.Itoa(i))
		want = append(want, []any{strconv.Itoa(i), nil})
		check(t, to.commit(other, batch))
		check(t, to.commit(other, batch))
	}
	equal(t, to.contents(), want)
}

// numbered returns values for which the first bytes of each are enough to compare them.
func numbered(n, size int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf("%06d", i)+noise(size))
	}
	return values
}

// numbers returns those of the topic's numbered values, in order for each key.
func (to topic) numbers() map[any][]int {
	s := to.spout()
	s.Format = "bytes"
	_, tuples := to.all(s)
	byKey := map[any][]int{}
	for _, tuple := range tuples {
		n, err := strconv.Atoi(fmt.Sprintf("%.6s", tuple[0]))
		check(to.t, err)
		key := tuple[1]
		if key != nil {
			key = fmt.Sprintf("%s", key)
		}
		byKey[key] = append(byKey[key], n)
	}
	return byKey
}

// Without DescribeConfigs, the bolt knows nothing of the topic's limit.
func TestTheBrokersDecideWhatIsTooLargeAndEachKeyKeepsItsOrder(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			to := newTopic(t, 3, "max.message.bytes", "1500000")
			d := to.openBolt(to.user(0), jobtest.Config(topology.Config{Guarantee: guarantee}))
			values, want := numbered(60, 10), map[any][]int{}
			values[9] += noise(1_200_000)
			var inputs []*jobtest.Input
			for i, value := range values {
				key := strconv.Itoa(i % 7)
				if i == 20 || i == 21 || i == 59 {
					value += noise(1_600_000)
				} else {
					want[key] = append(want[key], i)
				}
				inputs = append(inputs, d.Feed(key, value))
			}
			refused := 0
			if guarantee == topology.ExactlyOnce {
				refused = len(to.publish(d, to.prepare(d, 1)))
				inputs = nil
			}
			for _, in := range inputs {
				if topology.IsBadRecord(awaitInput(t, in)) {
					refused++
				}
			}
			equal(t, refused, 3)
			equal(t, to.numbers(), want)
		})
	}
}
