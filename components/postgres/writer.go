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

func (w *writer) Commit(ctx context.Context, stored topology.Batch) error {
	return w.transact(ctx, func(tx *transaction) error {
		isNew, err := tx.mark(ctx, w.task.Component(), stored)
		if !isNew {
			return err
		}
		var refusals []topology.Refusal
		err = load(stored.Data, func(tuples []sink.Stored) error {
			var batch sink.Batch[record]
			for _, t := range tuples {
				batch.Records = append(batch.Records, record{t.Fields, t.Packed})
			}
			err := tx.write(ctx, &batch)
			refusals = append(refusals, batch.Refusals(tuples)...)
			return err
		})
		if err != nil || len(refusals) == 0 {
			return err
		}
		return stored.Refuse(ctx, refusals)
	})
}

func (w *writer) Store(data []byte, in topology.Tuple) ([]byte, error) {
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
	return sink.AppendItem(data, in.Pack()), nil
}

// load passes a checkpoint's tuples to write in order. It does so a batch at a time, since a checkpoint can be large.
func load(data []byte, write func([]sink.Stored) error) error {
	if len(data) == 0 || data[0] != storedFormat {
		return errStoredFormat
	}
	var origins []*sink.Origin
	var tuples []sink.Stored
	size := 0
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
		data = rest
		tuples = append(tuples, sink.Stored{Origin: origins[i], Packed: string(item)})
		size += len(item)
		if len(data) == 0 || len(tuples) == sink.DatabaseBatch.Tuples || size > sink.DatabaseBatch.Bytes {
			if err := write(tuples); err != nil {
				return err
			}
			tuples, size = nil, 0
		}
	}
	return nil
}
