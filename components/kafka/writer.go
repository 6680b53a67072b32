package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// writer is the sink.Transactional of one task.
type writer struct {
	settings Bolt
	task     topology.Task
	to       *destination
	// lastStored is the origin of the last tuple in the data for the next checkpoint.
	lastStored sink.Origin

	// mu keeps Close from a write.
	mu       sync.Mutex
	producer producer
}

// admit returns a tuple's message, or the reason why the topic would not take it.
func (w *writer) admit(in topology.Tuple) (message, error) {
	m, err := w.settings.encode(in)
	if err != nil {
		return m, err
	}
	return m, topology.BadRecord(w.to.limits.Load().check(m))
}

func (w *writer) Encode(messages []message, in topology.Tuple) ([]message, int, error) {
	m, err := w.admit(in)
	return append(messages, m), m.size(), err
}

func (w *writer) Write(ctx context.Context, batch *sink.Batch[message]) error {
	// An outage must fail tuples as transient well before they would time out, which could count against them.
	timeout := max(time.Second, min(time.Duration(w.task.Spec().Config.MessageTimeout)/4, requestTimeout))
	return w.untilNoRefusal(func() error {
		l, err := w.producer.connect()
		if err != nil {
			return err
		}
		err = w.producer.send(ctx, l, batch, timeout)
		// A client that is only slow is kept, since a new one would have to connect and sign in within the same time.
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			w.producer.disconnect()
		}
		return err
	})
}

func (w *writer) Commit(ctx context.Context, stored topology.Batch) error {
	l, err := load(stored.Data)
	if err != nil {
		return topology.Fatal(err)
	}
	return w.untilNoRefusal(func() error {
		w.useTransactionalID(fmt.Sprintf("gale-%s-%s-%d", stored.Run, w.task.Component(), stored.Shard), l.topic)
		return w.producer.publish(ctx, stored, &l)
	})
}

// untilNoRefusal repeats a write while the brokers refuse records, since each try narrows down which those are.
func (w *writer) untilNoRefusal(write func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		err := write()
		switch {
		case topology.IsFatal(err):
			return err
		case !isRefusal(err):
			return w.to.outage(err)
		}
	}
}

// useTransactionalID replaces the producer unless it has this id and topic. A restored batch may be another task's, or
// from before an update changed the topic.
func (w *writer) useTransactionalID(id, topic string) {
	if w.producer.id == id && w.producer.to.topic == topic {
		return
	}
	w.producer.disconnect()
	to := w.to
	if topic != to.topic {
		to = newDestination(to.cluster, topic)
	}
	w.producer = transactionalProducer(id, to)
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.producer.disconnect()
	return nil
}

// storedFormat starts the tuples in a checkpoint. After it, each tuple is two items: its origin as JSON, which is
// empty if it is that of the tuple before, and its packed values.
const storedFormat = 1

var errStoredFormat = errors.New("the checkpoint holds output that this version of the kafka bolt cannot read")

// origin says where a tuple came from, and under which settings the bolt took it. An update may change them.
type origin struct {
	sink.Origin
	Topic string `json:"topic"`
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Store encodes the tuple only to fail a bad one now, and not at the commit.
func (w *writer) Store(data []byte, in topology.Tuple) ([]byte, error) {
	if _, err := w.admit(in); err != nil {
		return nil, err
	}
	var text []byte
	if data == nil || !w.lastStored.Is(in) {
		w.lastStored = sink.OriginOf(in)
		text, _ = json.Marshal(origin{w.lastStored, w.settings.Topic, w.settings.Key, w.settings.Value}) // strings always encode
	}
	if data == nil {
		data = []byte{storedFormat}
	}
	return sink.AppendItem(sink.AppendItem(data, text), in.Pack()), nil
}

// loaded is a checkpoint's tuples, and a record for each. All are for one topic.
type loaded struct {
	sink.Batch[message]
	tuples []sink.Stored
	topic  string
}

// load returns at least one tuple, or fails.
func load(data []byte) (l loaded, err error) {
	if len(data) < 2 || data[0] != storedFormat {
		return l, errStoredFormat
	}
	var from *origin
	for data = data[1:]; len(data) > 0; {
		text, rest, _ := sink.CutItem(data)
		item, rest, ok := sink.CutItem(rest)
		if len(text) > 0 || from == nil {
			from = new(origin)
			ok = ok && json.Unmarshal(text, from) == nil
		}
		if !ok {
			return l, errStoredFormat
		}
		l.add(from, string(item))
		data = rest
	}
	return l, nil
}

func (l *loaded) add(from *origin, packed string) {
	var m message
	in, err := topology.Unpack(from.Fields, packed)
	if err == nil {
		m, err = Bolt{Key: from.Key, Value: from.Value}.encode(in)
	}
	if err != nil {
		l.Refuse(len(l.Records), err)
	}
	l.topic = from.Topic
	l.Records = append(l.Records, m)
	l.tuples = append(l.tuples, sink.Stored{Origin: &from.Origin, Packed: packed})
}
