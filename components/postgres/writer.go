package postgres

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/topology"
)

// storedFormat starts the tuples in a checkpoint. After it, each tuple is the index of its origin as a uvarint, an item
// with that origin as JSON if it is new, and an item with its packed values.
const storedFormat = 1

var errStoredFormat = topology.Fatal(errors.New("the checkpoint has rows in a format that this gale does not read; upgrade it"))

// writer is the sink.Transactional of one task.
type writer struct {
	*session
	// origins are those in the data for the next checkpoint.
	origins []sink.Origin
}

// record is a packed tuple. It becomes a row only when it is written, since that depends on the types of the columns.
type record struct {
	fields []string
	packed string
}

func (*writer) Encode(records []record, in topology.Tuple) ([]record, int, error) {
	packed := in.Pack()
	return append(records, record{in.Fields(), packed}), len(packed), nil
}

func (w *writer) Write(ctx context.Context, batch *sink.Batch[record]) error {
	return w.transact(ctx, func(tx *transaction) error { return tx.write(ctx, batch) })
}

func (w *writer) WriteOnce(ctx context.Context, id topology.Batch, batch *sink.Batch[record], beforeCommit func() error) error {
	return w.transact(ctx, func(tx *transaction) error {
		isNew, err := tx.mark(ctx, w.task.Component(), id)
		if !isNew {
			return err
		}
		if err := tx.write(ctx, batch); err != nil {
			return err
		}
		return beforeCommit()
	})
}

func (w *writer) Store(data []byte, in topology.Tuple) []byte {
	if data == nil {
		data = []byte{storedFormat}
		w.origins = nil
	}
	if i := slices.IndexFunc(w.origins, func(o sink.Origin) bool { return o.Is(in) }); i >= 0 {
		data = binary.AppendUvarint(data, uint64(i))
	} else {
		text, _ := json.Marshal(sink.OriginOf(in)) // strings always encode
		data = sink.AppendItem(binary.AppendUvarint(data, uint64(len(w.origins))), text)
		w.origins = append(w.origins, sink.OriginOf(in))
	}
	return sink.AppendItem(data, in.Pack())
}

func (*writer) Load(data []byte, add func(sink.Stored, record, error)) error {
	if len(data) == 0 || data[0] != storedFormat {
		return errStoredFormat
	}
	var origins []*sink.Origin
	for data = data[1:]; len(data) > 0; {
		i, n := binary.Uvarint(data)
		if n <= 0 || i > uint64(len(origins)) {
			return errStoredFormat
		}
		item, rest, ok := sink.CutItem(data[n:])
		if i == uint64(len(origins)) {
			origins = append(origins, new(sink.Origin))
			if json.Unmarshal(item, origins[i]) != nil {
				return errStoredFormat
			}
			item, rest, ok = sink.CutItem(rest)
		}
		if !ok {
			return errStoredFormat
		}
		packed := string(item)
		add(sink.Stored{Origin: origins[i], Packed: packed}, record{origins[i].Fields, packed}, nil)
		data = rest
	}
	return nil
}
