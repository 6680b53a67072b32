package kafka

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/galestream/gale/topology"
)

// A batch, which checkpoints store, is batchVersion and then two items for each tuple: its origin as JSON, which
// is empty if it is that of the tuple before, and its packed values. An item is a uvarint and so many bytes.
//
// It has tuples and not records, so that one which the topic refuses can become a dead letter.
const batchVersion = 1

var errDamagedBatch = errors.New("the checkpoint holds output that this version of the kafka bolt cannot read")

// origin says where a tuple came from, and under which settings the bolt took it. An update may change them.
type origin struct {
	Source string   `json:"source"`
	Stream string   `json:"stream"`
	Fields []string `json:"fields"`
	Topic  string   `json:"topic"`
	Key    string   `json:"key"`
	Value  string   `json:"value"`
}

// batchBuilder gathers the tuples between two checkpoints.
type batchBuilder struct {
	data []byte
	last origin
}

func (b *batchBuilder) add(settings Bolt, in topology.Tuple) {
	var described []byte
	if b.data == nil || in.Source() != b.last.Source || in.Stream() != b.last.Stream {
		b.last = origin{in.Source(), in.Stream(), in.Fields(), settings.Topic, settings.Key, settings.Value}
		described, _ = json.Marshal(b.last) // strings always encode
	}
	if b.data == nil {
		b.data = []byte{batchVersion}
	}
	b.data = appendItem(appendItem(b.data, described), in.Pack())
}

func appendItem[T string | []byte](batch []byte, item T) []byte {
	return append(binary.AppendUvarint(batch, uint64(len(item))), item...)
}

// entry is one tuple of a batch.
type entry struct {
	*origin
	packed string
}

// parseBatch returns at least one entry, or an error.
func parseBatch(batch []byte) (entries []entry, err error) {
	if len(batch) < 2 || batch[0] != batchVersion {
		return nil, errDamagedBatch
	}
	rest := batch[1:]
	cut := func() (item []byte) {
		if size, n := binary.Uvarint(rest); n <= 0 || size > uint64(len(rest)-n) {
			rest, err = nil, errDamagedBatch
		} else {
			item, rest = rest[n:][:size], rest[n:][size:]
		}
		return item
	}
	var from *origin
	for len(rest) > 0 {
		if described := cut(); len(described) > 0 || from == nil {
			from = new(origin)
			if json.Unmarshal(described, from) != nil {
				return nil, errDamagedBatch
			}
		}
		entries = append(entries, entry{from, string(cut())})
	}
	return entries, err
}

func (e entry) message() (message, error) {
	in, err := topology.Unpack(e.Fields, e.packed)
	if err != nil {
		return message{}, err
	}
	return Bolt{Key: e.Key, Value: e.Value}.encode(in)
}

func (e entry) refusal(cause error) topology.Refusal {
	return topology.Refusal{Source: e.Source, Stream: e.Stream, Fields: e.Fields, Packed: e.packed, Cause: cause}
}
