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

func (w *writer) Store(data []byte, in topology.Tuple) []byte {
	var text []byte
	if data == nil || !w.lastStored.Is(in) {
		w.lastStored = sink.OriginOf(in)
		text, _ = json.Marshal(origin{w.lastStored, w.settings.Topic, w.settings.Key, w.settings.Value}) // strings always encode
	}
	if data == nil {
		data = []byte{storedFormat}
	}
	return sink.AppendItem(sink.AppendItem(data, text), in.Pack())
}

// Load adds at least one tuple, or fails.
func (*writer) Load(data []byte, add func(sink.Stored, message, error)) error {
	if len(data) < 2 || data[0] != storedFormat {
		return errStoredFormat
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
			return errStoredFormat
		}
		packed := string(item)
		m := message{topic: from.Topic}
		in, err := topology.Unpack(from.Fields, packed)
		if err == nil {
			m, err = Bolt{Topic: from.Topic, Key: from.Key, Value: from.Value}.encode(in)
		}
		add(sink.Stored{Origin: &from.Origin, Packed: packed}, m, err)
		data = rest
	}
	return nil
}
