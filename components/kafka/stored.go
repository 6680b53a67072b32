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
	// Cluster is the brokers' cluster id, and Series is that of the task's marker at the time.
	Cluster string `json:"cluster"`
	Series  string `json:"series"`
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

// loadedOrigin makes the messages of an origin's tuples.
type loadedOrigin struct {
	origin
	unpacker *topology.Unpacker
	encoder  encoder
}

// storedTuple shares the memory of its batch. Its record is made only when it is sent, since a batch can be large.
type storedTuple struct {
	from   *loadedOrigin
	packed []byte
}

func (t storedTuple) encode() (message, error) {
	in, err := t.from.unpacker.Unpack(t.packed)
	if err != nil {
		return message{}, err
	}
	return t.from.encoder.encode(in)
}

// loaded is a checkpoint's tuples.
type loaded struct {
	sink.Batch[storedTuple]
	format byte
}

// first has the topic, the cluster and the series of the whole batch.
func (l *loaded) first() *origin { return &l.Records[0].from.origin }

// id describes the batch to a marker in this cluster.
func (l *loaded) id(checkpoint uint64, cluster string) batchID {
	return batchID{checkpoint, l.format, l.first().Series, len(l.Records), l.first().Cluster != cluster}
}

// load returns at least one tuple, or fails.
func load(data []byte) (l loaded, err error) {
	if len(data) < 2 || data[0] != storedFormat && data[0] != offsetFormat {
		return l, errStoredFormat
	}
	l.format = data[0]
	l.Records = make([]storedTuple, 0, countItems(data[1:])/2)
	var from *loadedOrigin
	// Tuples of several streams may alternate.
	origins := map[string]*loadedOrigin{}
	for data = data[1:]; len(data) > 0; {
		text, rest, _ := sink.CutItem(data)
		item, rest, ok := sink.CutItem(rest)
		if len(text) > 0 || from == nil {
			from = loadOrigin(origins, text)
		}
		if !ok || from == nil {
			return l, errStoredFormat
		}
		l.Records = append(l.Records, storedTuple{from, item})
		data = rest
	}
	return l, nil
}

// loadOrigin returns nil if text is no origin.
func loadOrigin(known map[string]*loadedOrigin, text []byte) *loadedOrigin {
	if o := known[string(text)]; o != nil {
		return o
	}
	var o origin
	if json.Unmarshal(text, &o) != nil {
		return nil
	}
	known[string(text)] = &loadedOrigin{o, topology.NewUnpacker(o.Fields), encoder{key: o.Key, value: o.Value}}
	return known[string(text)]
}

func countItems(data []byte) (n int) {
	for _, rest, ok := sink.CutItem(data); ok; _, rest, ok = sink.CutItem(rest) {
		n++
	}
	return n
}
