package kafka

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"
)

func TestBadSettingsAreRefusedWithTheirPath(t *testing.T) {
	at := []string{"127.0.0.1:1"}
	for _, c := range []struct {
		path     string
		settings topology.Declarer
	}{
		{"brokers", Spout{Topic: "t"}},
		{"brokers[0]", Spout{Brokers: []string{"kafka://me:hunter2@host:9092"}, Topic: "t"}},
		{"brokers[1]", Bolt{Brokers: []string{"a:1", "b"}, Topic: "t"}},
		{"topic", Spout{Brokers: at}},
		{"topic", Bolt{Brokers: at, Topic: "a b"}},
		{"start", Spout{Brokers: at, Topic: "t", Start: "now"}},
		{"format", Spout{Brokers: at, Topic: "t", Format: "avro"}},
		{"fields", Spout{Brokers: at, Topic: "t", Format: "json"}},
		{"fields", Spout{Brokers: at, Topic: "t", Fields: []string{"a"}}},
		{"metadata[0]", Spout{Brokers: at, Topic: "t", Metadata: []string{"size"}}},
		{"metadata[0]", Spout{Brokers: at, Topic: "t", Format: "json", Fields: []string{"key"}, Metadata: []string{"key"}}},
		{"sasl.mechanism", Spout{Brokers: at, Topic: "t", SASL: &SASL{Mechanism: "gssapi"}}},
		{"sasl.password", Bolt{Brokers: at, Topic: "t", SASL: &SASL{Mechanism: "PLAIN", User: "me"}}},
		{"key", Bolt{Brokers: at, Topic: "t", Key: "id"}},
	} {
		_, err := c.settings.Declare([]topology.Source{{Available: []string{"n"}}})
		if fault, ok := err.(*topology.SpecError); !ok || fault.Path != "with."+c.path || strings.Contains(fault.Message, "hunter2") { //nolint:errorlint // it must not be wrapped
			t.Errorf("%+v gave %v, not a fault at %s", c.settings, err, c.path)
		}
	}
}

func TestAPartitionIsIdleOnlyOnTheBrokersRecentWord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const after = 3 * time.Second
		var q idleDetector
		now := time.Unix(1e9, 0)
		// doubted is the last moment at which there may have been something to read.
		doubted, heard, streak := now, now, 0
		for range 60 {
			now = now.Add(pollEvery)
			switch rapid.SampledFrom([]string{"end", "end", "end", "end", "records", "silence", "outage"}).Draw(t, "survey") {
			case "end":
				q.observe(true, now)
				heard, streak = now, streak+1
			case "records":
				q.observe(false, now)
				doubted, streak = now, 0
			case "outage":
				now = now.Add(pollTimeout)
				fallthrough
			default:
				streak = 0
			}
			if now.Sub(heard) > pollTimeout {
				doubted = now
			}
			if idle := q.idle(after, now); idle && now.Sub(doubted) < after || !idle && time.Duration(streak-1)*pollEvery >= after {
				t.Fatalf("idle is %v, %v after the last doubt and with %d surveys at the end", idle, now.Sub(doubted), streak)
			}
		}
	})
}

func TestRefusalsCostOnlyTheRecordsThatCauseThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		truth := limits{batchBytes: rapid.IntRange(minBatchBytes, 3000).Draw(t, "limit"), needsKey: rapid.Bool().Draw(t, "compacted")}
		inTransaction := rapid.Bool().Draw(t, "in a transaction")
		invalid := func(m message) bool { return string(m.key) == "invalid" || m.key == nil && truth.needsKey }
		var messages, want, written []message
		for range rapid.IntRange(1, 40).Draw(t, "messages") {
			m := message{rapid.SampledFrom([][]byte{nil, {}, {1}, {2}, []byte("invalid")}).Draw(t, "key"), make([]byte, rapid.IntRange(0, 2000).Draw(t, "size"))}
			messages = append(messages, m)
			if truth.check(m) == nil && !invalid(m) {
				want = append(want, m)
			}
		}
		broker := func(step []message) error {
			total := 0
			for _, m := range step {
				total += m.size()
			}
			if total > truth.batchBytes {
				return kerr.MessageTooLarge
			} else if slices.ContainsFunc(step, invalid) {
				return kerr.InvalidRecord
			}
			written = append(written, step...)
			return nil
		}
		p, l := &sink.Batch[message]{Records: messages}, &limits{batchBytes: defaultBatchBytes, step: fullStep}
		for tries := 0; l != nil; tries++ {
			if inTransaction {
				p.Done, written = 0, nil
			}
			l, _ = sendInSteps(p, l, broker)
			if tries > 12*len(messages) {
				t.Fatal("it makes no headway")
			}
		}
		if !reflect.DeepEqual(written, want) || len(p.Failed) != len(messages)-len(want) {
			t.Fatalf("%d written and %d refused, where %d of %d are good", len(written), len(p.Failed), len(want), len(messages))
		}
	})
}

func TestTuplesAreStoredAsTheyWereReleased(t *testing.T) {
	const released = "\x01U" + `{"source":"a","stream":"default","fields":["v"],"topic":"topic","key":"","value":"v"}` + "\x01\x01" + "\x00\x02\xa1z"
	d, err := jobtest.Bolt(func(topology.Task) (topology.Bolt, error) {
		return sink.NewWriteAhead(&writer{settings: Bolt{Topic: "topic", Value: "v"}, to: newDestination(nil, "topic")}), nil
	}, jobtest.From("a", "v"), jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		d.Feed(1)
		d.Feed("z")
		if data, err := d.Instance().(topology.Committer).Prepare(); err != nil || string(data) != released {
			t.Fatalf("it stores %q, %v", data, err)
		}
	}
	l, err := load([]byte(released))
	if want := []message{{value: []byte("1")}, {value: []byte("z")}}; err != nil || l.topic != "topic" || !reflect.DeepEqual(l.Records, want) {
		t.Fatalf("it loads %v, %v", l, err)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte{})
	f.Add(sink.AppendItem(sink.AppendItem([]byte{storedFormat}, "{}"), "values"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if l, err := load(data); err == nil && (len(l.Records) == 0 || len(l.Records) > len(data)/2) {
			t.Fatalf("%d messages in %d bytes", len(l.Records), len(data))
		}
		in, err := topology.Unpack([]string{"v"}, string(wire.AppendBytes(nil, data)))
		if err != nil {
			t.Fatal(err)
		}
		w := &writer{settings: Bolt{Topic: "topic", Value: "v"}, to: newDestination(nil, "topic")}
		first, _ := w.Store(nil, in)
		stored, err := w.Store(first, in)
		if topology.IsBadRecord(err) {
			t.Skip("too large for the topic")
		}
		l, err := load(stored)
		if err != nil || len(l.Failed) > 0 || len(l.Records) != 2 {
			t.Fatalf("got %v, %v", l, err)
		}
		if m := l.Records[1]; l.topic != "topic" || m.key != nil || !bytes.Equal(m.value, data) {
			t.Fatalf("got %q for %s", m, l.topic)
		}
		if _, err := load(stored[:len(stored)-1]); err == nil {
			t.Fatal("a batch that is cut short was taken")
		}
	})
}
