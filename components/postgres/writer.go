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
	rows rowWriter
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
	return w.transact(ctx, func(tx *transaction) error {
		return w.write(ctx, tx, batch, len(batch.Records), func(i int) record { return batch.Records[i] })
	})
}

// write leaves in outcome the records that this transaction refuses, and no others.
func (w *writer) write(ctx context.Context, tx *transaction, outcome *sink.Batch[record], count int, at func(int) record) error {
	w.rows.policy.Now = w.task.Now
	clear(outcome.Failed)
	refused, err := w.rows.write(ctx, tx, count, at)
	for i, cause := range refused {
		outcome.Refuse(i, cause)
	}
	return err
}

func (w *writer) Commit(ctx context.Context, stored topology.Batch) error {
	return w.transact(ctx, func(tx *transaction) error {
		isNew, err := tx.mark(ctx, w.task.Component(), stored)
		if !isNew {
			return err
		}
		tuples, err := load(stored.Data)
		if err != nil {
			return err
		}
		var outcome sink.Batch[record]
		err = w.write(ctx, tx, &outcome, len(tuples), func(i int) record { return record{tuples[i].Fields, tuples[i].Packed} })
		refusals := outcome.Refusals(tuples)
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

// load returns a checkpoint's tuples in order.
func load(data []byte) (tuples []sink.Stored, err error) {
	if len(data) == 0 || data[0] != storedFormat {
		return nil, errStoredFormat
	}
	var origins []*sink.Origin
	for data = data[1:]; len(data) > 0; {
		i, n := binary.Uvarint(data)
		if n <= 0 || i > uint64(len(origins)) {
			return nil, errStoredFormat
		}
		item, rest, ok := sink.CutItem(data[n:])
		if i == uint64(len(origins)) {
			origins = append(origins, new(sink.Origin))
			if json.Unmarshal(item, origins[i]) != nil {
				return nil, errStoredFormat
			}
			item, rest, ok = sink.CutItem(rest)
		}
		if !ok {
			return nil, errStoredFormat
		}
		data = rest
		tuples = append(tuples, sink.Stored{Origin: origins[i], Packed: string(item)})
	}
	return tuples, nil
}
