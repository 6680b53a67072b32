package kafka

import (
	"encoding/json"
	"errors"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// A format starts the tuples in a checkpoint. After it, each tuple is two items: its origin as JSON, which is
// empty if it is that of the tuple before, and its packed values. The formats differ in the marker that says whether
// the batch is published, so a worker that cannot read the marker cannot read the batch either.
const (
	// offsetFormat has the checkpoint's number in the marker's offset.
	offsetFormat = 1
	// storedFormat has it in the marker's metadata.
	storedFormat = 2
)

var errStoredFormat = errors.New("the checkpoint holds output that this version of the kafka bolt cannot read; upgrade Gale")

// origin says where a tuple came from, and under which settings the bolt took it. An update may change them.
type origin struct {
	sink.Origin
	Topic string `json:"topic"`
	Key   string `json:"key"`
	Value string `json:"value"`
	// Series is that of the task's marker at the time.
	Series string `json:"series"`
}

// appendTuple adds a tuple to a batch, which is nil at first. from is nil if it is that of the tuple before.
func appendTuple(data []byte, from *origin, in topology.Tuple) []byte {
	var text []byte
	if from != nil {
		text, _ = json.Marshal(from) // strings always encode
	}
	if data == nil {
		data = []byte{storedFormat}
	}
	return sink.AppendItem(sink.AppendItem(data, text), in.Pack())
}

// loaded is a checkpoint's tuples, and a record for each. All are for one topic.
type loaded struct {
	sink.Batch[message]
	tuples []sink.Stored
	format byte
	// These are from the first tuple's origin.
	topic, series string
}

// load returns at least one tuple, or fails.
func load(data []byte) (l loaded, err error) {
	if len(data) < 2 || data[0] != storedFormat && data[0] != offsetFormat {
		return l, errStoredFormat
	}
	l.format = data[0]
	n := countItems(data[1:]) / 2
	l.Records, l.tuples = make([]message, 0, n), make([]sink.Stored, 0, n)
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

func countItems(data []byte) (n int) {
	for _, rest, ok := sink.CutItem(data); ok; _, rest, ok = sink.CutItem(rest) {
		n++
	}
	return n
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
	if len(l.Records) == 0 {
		l.topic, l.series = from.Topic, from.Series
	}
	l.Records = append(l.Records, m)
	l.tuples = append(l.tuples, sink.Stored{Origin: &from.Origin, Packed: packed})
}
