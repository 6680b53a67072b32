package kafka

import (
	"encoding/json"
	"errors"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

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
