package postgres

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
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
		err = w.write(ctx, tx, &outcome, len(tuples.places), tuples.record)
		refusals := tuples.refusals(outcome.Failed)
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

// storedTuples is a checkpoint's data, and where each tuple starts in it.
type storedTuples struct {
	data    []byte
	origins []*sink.Origin
	places  []struct{ origin, start uint32 }
}

// load copies no tuple, since a checkpoint can be large.
func load(all []byte) (*storedTuples, error) {
	if len(all) == 0 || all[0] != storedFormat {
		return nil, errStoredFormat
	}
	s := &storedTuples{data: all}
	for data := all[1:]; len(data) > 0; {
		i, n := binary.Uvarint(data)
		if n <= 0 || i > uint64(len(s.origins)) {
			return nil, errStoredFormat
		}
		data = data[n:]
		if i == uint64(len(s.origins)) {
			text, rest, _ := sink.CutItem(data)
			s.origins = append(s.origins, new(sink.Origin))
			if json.Unmarshal(text, s.origins[i]) != nil {
				return nil, errStoredFormat
			}
			data = rest
		}
		_, rest, ok := sink.CutItem(data)
		if !ok {
			return nil, errStoredFormat
		}
		s.places = append(s.places, struct{ origin, start uint32 }{uint32(i), uint32(len(all) - len(data))})
		data = rest
	}
	return s, nil
}

func (s *storedTuples) at(i int) sink.Stored {
	packed, _, _ := sink.CutItem(s.data[s.places[i].start:])
	return sink.Stored{Origin: s.origins[s.places[i].origin], Packed: string(packed)}
}

func (s *storedTuples) record(i int) record {
	t := s.at(i)
	return record{t.Fields, t.Packed}
}

func (s *storedTuples) refusals(causes map[int]error) (refusals []topology.Refusal) {
	for _, i := range slices.Sorted(maps.Keys(causes)) {
		t := s.at(i)
		refusals = append(refusals, topology.Refusal{Source: t.Source, Stream: t.Stream, Fields: t.Fields, Packed: t.Packed, Cause: causes[i]})
	}
	return refusals
}
