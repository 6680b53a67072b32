package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/components/tlsconfig"
	server "github.com/galestream/gale/internal/servers/kafka"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFormatsTombstonesAndBadRecords(t *testing.T) {
	to := newTopic(t, 1, "max.message.bytes", "20000000")
	at := time.UnixMilli(time.Now().UnixMilli()).UTC()
	to.produce(
		&kgo.Record{Key: []byte("a"), Value: []byte(`{"n":9007199254740993}`), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}},
		&kgo.Record{Key: []byte("a")}, &kgo.Record{Value: []byte{0xff}}, &kgo.Record{Value: []byte{}})
	check(t, to.client(kgo.ProducerBatchMaxBytes(10<<20)).ProduceSync(t.Context(), kgo.StringRecord(strings.Repeat("x", 9<<20))).FirstErr())

	result, tuples := to.all(to.spout())
	equal(t, tuples, [][]any{{`{"n":9007199254740993}`, "a"}, {nil, "a"}, {[]byte{0xff}, nil}, {"", nil}})
	equal(t, result.Dead, 1)

	s := to.spout()
	s.Format, s.Fields, s.Metadata = "json", []string{"n"}, []string{"topic", "partition", "offset", "timestamp", "headers"}
	result, tuples = to.all(s)
	equal(t, fmt.Sprint(tuples), fmt.Sprint([][]any{{9007199254740993, to.name, 0, 0, at, map[string]any{"h": "v"}}}))
	equal(t, result.EmittedOn("in", kafka.TombstoneStream)[0].String("key"), "a")
	equal(t, result.Dead, 3)
	if !strings.Contains(result.DeadLetters[0].Error, to.name+"/0, offset 2") {
		t.Errorf("the letter does not say where its record is: %s", result.DeadLetters[0].Error)
	}
}

func TestDeclaredTypesApplyToWhatTheBrokerSends(t *testing.T) {
	to := newTopic(t, 1)
	to.produce(
		kgo.KeyStringRecord("7", `{"id":1.50,"price":"12345678901234567.80","at":"2030-01-31 12:00"}`),
		kgo.KeyStringRecord("8", `{"price":"free"}`), &kgo.Record{Key: []byte("9")})
	s := to.spout()
	s.Format, s.Fields, s.Metadata, s.StopAtEnd = "json", []string{"id", "price", "at"}, []string{"key"}, true
	s.Types = map[string]string{"id": "text", "price": "decimal", "at": "time", "key": "int"}
	b := topology.New("types")
	b.UseSpout("in", s).EventTime(topology.EventTime{Field: "at", Zone: "Europe/Paris"})
	result, err := jobtest.Complete(t.Context(), b)
	check(t, err)

	equal(t, len(result.Emitted("in")), 1)
	in := result.Emitted("in")[0]
	equal(t, []any{in.Field("id").Any(), in.Field("key").Any()}, []any{"1.50", int64(7)})
	equal(t, fmt.Sprint(in.Field("price").Scalar(), in.Field("at").Scalar()), "12345678901234567.80 2030-01-31T12:00:00+01:00")
	equal(t, result.EmittedOn("in", kafka.TombstoneStream)[0].Field("key").Any(), int64(9))
	equal(t, result.Dead, 1)
	if got := result.DeadLetters[0].Error; !strings.Contains(got, `offset 1: field "price": "free" is not a number`) {
		t.Errorf("the letter says %s", got)
	}
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	to := newTopic(t, 1)
	to.transaction("first", "kept")(kgo.TryCommit)
	endOpen := to.transaction("second", "open")
	to.transaction("third", "aborted")(kgo.TryAbort)
	d := to.open(to.spout())
	equal(t, to.read(d, 1), []any{"kept"})
	eventually(t, "a lag", func() bool { return d.Task().Gauge("lag").Value() > 0 })
	endOpen(kgo.TryCommit)
	equal(t, to.read(d, 1), []any{"open"})
	eventually(t, "no lag", func() bool { return len(to.read(d, 0)) == 0 && d.Task().Gauge("lag").Value() == 0 })
	_, tuples := to.all(to.spout())
	equal(t, tuples, [][]any{{"kept", nil}, {"open", nil}})
}

func TestGapsFromCompactionArePassed(t *testing.T) {
	to := newTopic(t, 1, "cleanup.policy", "compact", "min.cleanable.dirty.ratio", "0", "segment.ms", "1")
	to.produce(kgo.KeyStringRecord("a", "old"), kgo.KeyStringRecord("b", "kept"), kgo.KeyStringRecord("a", "older"), kgo.KeyStringRecord("a", "new"))
	to.produce(&kgo.Record{Key: []byte("c"), Timestamp: time.Now().Add(time.Second)})
	s := to.spout()
	s.Metadata = []string{"offset"}
	eventually(t, "compaction", func() bool {
		_, tuples := to.all(s)
		return fmt.Sprint(tuples) == "[[kept b 1] [new a 3] [<nil> c 4]]"
	})
}

func TestAGapThatNoRecordFollowsIsPassed(t *testing.T) {
	to := newTopic(t, 1)
	to.write(0, "kept")
	end := to.transaction("aborts", "aborted")
	s, run := to.spout(), jobtest.NewRun()
	s.StopAtEnd = true
	check(t, to.open(s, jobtest.In(run)).Close())
	// The end is now agreed, and the marker of the abort is hidden behind a transaction that stays open.
	to.transaction("stays", "open")
	end(kgo.TryAbort)
	d := to.open(s, jobtest.In(run))
	equal(t, to.read(d, 1), []any{"kept"})
	eventually(t, "the end", func() bool { return errors.Is(d.Next(), topology.ErrEnd) })
	equal(t, len(d.Take()), 0)
}

func TestRecordsThatKafkaDeletedAreReportedAndPassed(t *testing.T) {
	to := newTopic(t, 2)
	to.write(0, "a", "b", "c")
	to.write(1, "x", "y")
	s, run := to.spout(), jobtest.NewRun()
	s.StopAtEnd = true
	check(t, to.open(s, jobtest.In(run)).Close())
	var before kadm.Offsets
	before.AddOffset(to.name, 0, 2, -1)
	before.AddOffset(to.name, 1, 2, -1)
	_, err := to.admin.DeleteRecords(t.Context(), before)
	check(t, err)
	d := to.open(s, jobtest.In(run))
	equal(t, to.read(d, 1), []any{"c"})
	eventually(t, "the end", func() bool { return errors.Is(d.Next(), topology.ErrEnd) })
	equal(t, d.Task().Counter("deleted_unread").Value(), int64(4))
}

func TestLatestIsPinnedAndNewPartitionsAreReadWhole(t *testing.T) {
	to := newTopic(t, 1)
	to.write(0, "before")
	s, run := to.spout(), jobtest.NewRun()
	s.Start = "latest"
	check(t, to.open(s, jobtest.In(run)).Close())
	to.write(0, "while it was down")
	first, second := to.open(s, jobtest.In(run), jobtest.AsTask(0, 2)), to.open(s, jobtest.In(run), jobtest.AsTask(1, 2))
	equal(t, to.read(first, 1), []any{"while it was down"})
	_, err := to.admin.CreatePartitions(t.Context(), 2, to.name)
	check(t, err)
	for _, partition := range []int32{1, 2} {
		eventually(t, "the partition", func() bool {
			return to.client().ProduceSync(t.Context(), &kgo.Record{Partition: partition, Value: fmt.Append(nil, partition)}).FirstErr() == nil
		})
	}
	equal(t, to.read(second, 1), []any{"1"})
	equal(t, to.read(first, 1), []any{"2"})
}

func TestATopicThatIsMadeLaterOrAgainIsReadFromItsStart(t *testing.T) {
	to := newTopic(t, 0)
	s := to.spout()
	s.Start = "latest"
	d := to.open(s)
	if err := d.AwaitReport(); !strings.Contains(err.Error(), "has no topic") {
		t.Fatal(err)
	}
	for _, value := range []string{"first", "second"} {
		check(t, to.CreateTopic(t.Context(), to.name, 1))
		to.write(0, value)
		equal(t, to.read(d, 1), []any{value})
		_, err := d.SavePositions()
		check(t, errors.Join(err, d.AckAll()))
		_, err = to.admin.DeleteTopic(t.Context(), to.name)
		check(t, err)
	}
}

func TestTheGroupGetsWhatIsCompleteAndNeverGoesBack(t *testing.T) {
	to := newTopic(t, 1)
	to.write(0, "a", "b")
	s := to.spout()
	s.Group = to.name
	behind, ahead := to.open(s), to.open(s)
	settle := func(d *jobtest.SpoutDriver, n int) {
		to.read(d, n)
		_, err := d.SavePositions()
		check(t, err)
	}
	settle(behind, 2)
	eventually(t, "the start to be committed", func() bool { return to.committed() == 0 })
	to.write(0, "c")
	settle(ahead, 3)
	check(t, ahead.AckAll())
	eventually(t, "the commit", func() bool { return to.committed() == 3 })
	check(t, errors.Join(ahead.Close(), behind.AckAll(), behind.Close()))
	equal(t, to.committed(), int64(3))

	to.write(0, "d")
	unacked := to.open(s)
	settle(unacked, 1)
	check(t, unacked.Close())
	_, tuples := to.all(s)
	equal(t, tuples, [][]any{{"d", nil}})
	equal(t, to.committed(), int64(4))
}

func TestAnEmptyPartitionDoesNotHoldTimeBack(t *testing.T) {
	to := newTopic(t, 2)
	to.write(0, `{"ts":1000}`, `{"ts":5000}`)
	s := to.spout()
	s.Format, s.Fields = "json", []string{"ts"}
	b := topology.New("idle")
	b.UseSpout("in", s).Parallelism(3).EventTime(topology.EventTime{Field: "ts", Idle: topology.Duration(time.Second)})
	var clock watermarks
	b.Bolt("clock", func(task topology.Task) (topology.Bolt, error) {
		clock.task = task
		return &clock, nil
	}).Shuffle("in").Tick(10 * time.Millisecond)
	built, err := b.Build()
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = local.Run(ctx, built, local.Options{}) // it ends by being cancelled
	}()
	defer func() { stop(); <-ended }()
	eventually(t, "the watermark", func() bool { return clock.last.Load() == 5000 })
	to.write(1, `{"ts":9000}`)
	eventually(t, "the watermark after a silence", func() bool { return clock.last.Load() == 9000 })
}

type watermarks struct {
	task topology.Task
	last atomic.Int64
}

func (*watermarks) Execute(topology.Tuple, topology.Output) error { return nil }

func (w *watermarks) Tick(time.Time, topology.Output) error {
	w.last.Store(w.task.Watermark().UnixMilli())
	return nil
}

func TestTLSAndSASL(t *testing.T) {
	to := newTopic(t, 1)
	trust := &tlsconfig.Settings{CA: topology.Path(to.Cert)}
	as := func(mechanism, password string) *kafka.SASL {
		return &kafka.SASL{Mechanism: mechanism, User: server.User, Password: topology.Secret{Text: password}}
	}
	for i, s := range []kafka.Spout{
		{Brokers: []string{to.SASLAddr}, TLS: trust, SASL: as("PLAIN", server.Password)},
		{Brokers: []string{to.SASLAddr}, TLS: trust, SASL: as("scram-sha-256", server.Password)},
		{Brokers: []string{to.SASLAddr}, TLS: trust, SASL: as("scram-sha-512", server.Password)},
		{Brokers: []string{to.MutualAddr}, TLS: &tlsconfig.Settings{CA: trust.CA, Cert: trust.CA, Key: topology.Path(to.Key)}},
	} {
		s.Topic = to.name
		d := to.openBolt(kafka.Bolt{Brokers: s.Brokers, Topic: s.Topic, TLS: s.TLS, SASL: s.SASL})
		check(t, d.Feed(i, nil).Wait())
		equal(t, len(to.read(to.open(s), i+1)), i+1)
	}
	for cause, s := range map[string]kafka.Spout{
		"SASL_AUTHENTICATION_FAILED": {TLS: trust, SASL: as("plain", "hunter2")},
		"SCRAM-SHA-512":              {TLS: trust, SASL: as("scram-sha-512", "hunter2")},
		"unknown authority":          {TLS: &tlsconfig.Settings{}, SASL: as("plain", "hunter2")},
	} {
		s.Brokers, s.Topic = []string{to.SASLAddr}, to.name
		_, err := opened(t, func() (*jobtest.SpoutDriver, error) { return jobtest.UseSpout(s) })
		if !topology.IsFatal(err) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("wanted a fatal error with %s, and got %v", cause, err)
		}
		if _, err := jobtest.UseSpout(s, jobtest.Restarted()); !topology.IsTransient(err) {
			t.Errorf("a restarted task is to wait out %s, but got %v", cause, err)
		}
	}
}
