package kafka

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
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

func TestAStepIsOneBatchThatTheTopicTakes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var messages []message
		for _, size := range rapid.SliceOfN(rapid.IntRange(0, 500), 1, 50).Draw(t, "sizes") {
			messages = append(messages, message{value: make([]byte, size)})
		}
		limit := rapid.IntRange(0, 5000).Draw(t, "limit")
		taken, size := cutStep(nil, slices.Values(messages), limit)
		if n := len(taken); n == 0 || n > 1 && size > limit || n < len(messages) && size+messages[n].size() <= limit {
			t.Fatalf("it takes %d records, with %d bytes", n, size)
		}
	})
}

func TestStepsFitAnySpeed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate := rapid.Float64Range(4<<10, 1<<30).Draw(t, "bytes a second")
		latency := time.Duration(rapid.IntRange(0, 1000).Draw(t, "latency")) * time.Millisecond
		size := 100
		for range 20 {
			took := latency + time.Duration(float64(size)/rate*float64(time.Second))
			if took > requestTimeout*3/4 {
				t.Fatalf("a step of %d bytes takes %v", size, took)
			}
			size = nextStep(size, took)
		}
		if float64(size) < min(rate, maxStep) {
			t.Fatalf("it stays at %d bytes", size)
		}
	})
}

// Writers crash at any time, and the brokers lose the marker at any time.
func TestAMarkerNeverMisleads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type batch struct {
			batchID
			written int
		}
		var batches []*batch
		none := marker{offset: -1}
		stored, writer, opens, everLost := none, marker{}, 0, false
		open := func(remembered marker) {
			opens++
			writer = stored.recovered(remembered, strconv.Itoa(opens))
			stored = writer
		}
		open(marker{})
		next := 0
		t.Repeat(map[string]func(*rapid.T){
			"prepare": func(t *rapid.T) {
				batches = append(batches, &batch{batchID: batchID{uint64(2*len(batches) + 1), storedFormat, writer.Series, rapid.IntRange(1, 3).Draw(t, "records"), false}})
			},
			"commit": func(t *rapid.T) {
				if next == len(batches) {
					t.Skip()
				}
				b := batches[next]
				from, sure := writer.published(b.batchID)
				switch {
				case !sure && !everLost:
					t.Fatal("it is in doubt for no reason")
				case !sure:
					b.written = b.records // as dead letters
					next++
				case from != b.written:
					t.Fatalf("it takes %d records to be published, not %d", from, b.written)
				case from == b.records:
					next++
				default:
					b.written++
					writer = writer.after(b.batchID, b.written)
					stored, _ = parseMarker(writer.offset, *writer.metadata())
				}
			},
			"lose":      func(*rapid.T) { stored, everLost = none, true },
			"reset":     func(*rapid.T) { stored, everLost = marker{offset: 1000}, true },
			"reconnect": func(*rapid.T) { open(writer) },
			"crash": func(t *rapid.T) {
				open(marker{})
				next = rapid.IntRange(0, next).Draw(t, "first restored")
			},
		})
	})
}

func FuzzMarker(f *testing.F) {
	f.Add(int64(-1), `{"gale":1,"series":"a","checkpoint":7,"partial":2}`)
	f.Add(int64(7), "")
	f.Add(int64(-1), `{"gale":2}`)
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		m, err := parseMarker(offset, metadata)
		if err != nil {
			return
		}
		if n, _ := m.published(batchID{7, storedFormat, "a", 3, false}); n < 0 || n > 3 {
			t.Fatalf("%d of 3 records are published", n)
		}
		m.Format, m.Series = markerFormat, cmp.Or(m.Series, "new")
		if again, err := parseMarker(offset, *m.metadata()); err != nil || again != m {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

// storing returns a committer that has no brokers.
func storing() *committer {
	c := &committer{settings: Bolt{Topic: "topic", Value: "v"}, to: newDestination(nil, "topic", nil), own: new(transactor), checker: encoder{value: "v"}}
	c.to.clusterID = "c"
	c.own.series.Store(new("s"))
	return c
}

func encodeAll(t *testing.T, l loaded) (messages []message) {
	for _, tuple := range l.Records {
		m, err := tuple.encode()
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, m)
	}
	return messages
}

func TestTuplesAreStoredInAFixedFormatAndTheReleasedOneLoads(t *testing.T) {
	const (
		from, tuples = `{"source":"a","stream":"default","fields":["v"],"topic":"topic","key":"","value":"v"`, "\x01\x01" + "\x00\x02\xa1z"
		released     = "\x01U" + from + "}" + tuples
		current      = "\x02p" + from + `,"cluster":"c","series":"s"}` + tuples
	)
	d, err := jobtest.Bolt(func(topology.Task) (topology.Bolt, error) {
		return sink.NewWriteAhead(storing()), nil
	}, jobtest.From("a", "v"), jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		d.Feed(1)
		d.Feed("z")
		if data, err := d.Instance().(topology.Committer).Prepare(); err != nil || string(data) != current {
			t.Fatalf("it stores %q, %v", data, err)
		}
	}
	for _, data := range []string{released, current} {
		l, err := load([]byte(data))
		if want := []message{{value: []byte("1")}, {value: []byte("z")}}; err != nil || l.first().Topic != "topic" || !reflect.DeepEqual(encodeAll(t, l), want) {
			t.Fatalf("it loads %v, %v", l, err)
		}
	}
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte{})
	f.Add(sink.AppendItem(sink.AppendItem([]byte{storedFormat}, "{}"), "values"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if l, err := load(data); err == nil {
			if len(l.Records) == 0 || len(l.Records) > len(data)/2 {
				t.Fatalf("%d messages in %d bytes", len(l.Records), len(data))
			}
			_, _ = l.Records[0].encode() // it must only not panic
		}
		in, err := topology.Unpack([]string{"v"}, string(wire.AppendBytes(nil, data)))
		if err != nil {
			t.Fatal(err)
		}
		w := storing()
		first, _ := w.Store(nil, in)
		stored, err := w.Store(first, in)
		if topology.IsBadRecord(err) {
			t.Skip("too large for the topic")
		}
		l, err := load(stored)
		if err != nil || len(l.Records) != 2 {
			t.Fatalf("got %v, %v", l, err)
		}
		if m := encodeAll(t, l)[1]; l.first().Topic != "topic" || m.key != nil || !bytes.Equal(m.value, data) {
			t.Fatalf("got %q for %s", m, l.first().Topic)
		}
		if _, err := load(stored[:len(stored)-1]); err == nil {
			t.Fatal("a batch that is cut short was taken")
		}
	})
}
