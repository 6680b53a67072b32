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

// writer is what a task needs under any guarantee.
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

func (w *writer) Encode(records []record, in topology.Tuple) ([]record, int, error) {
	r := w.rows.receive(in)
	return append(records, r), len(r.packed), nil
}

// tally counts what a transaction has done with its records.
type tally struct{ rows, duplicates int64 }

// write leaves in outcome the records that this transaction refuses, and no others. It adds the rest to a tally.
func (w *writer) write(ctx context.Context, tx *transaction, outcome *sink.Batch[record], t *tally, count int, at func(int) record) error {
	w.rows.policy.Now = w.task.Now
	clear(outcome.Failed)
	refused, err := w.rows.write(ctx, tx, count, at)
	for i, cause := range refused {
		outcome.Refuse(i, cause)
	}
	t.rows += tx.written
	t.duplicates += tx.duplicates
	return err
}

const lostCommits = "the database has lost commits, as after a failover or a restore"

// count follows a commit of new rows, and of rows that the database had lost.
func (w *writer) count(fresh, again tally) {
	w.task.Counter("rows").Add(fresh.rows)
	w.task.Counter("duplicates").Add(fresh.duplicates)
	if again.rows > 0 {
		w.task.Counter("rewritten").Add(again.rows)
		w.task.Log().Warn(lostCommits+"; the rows that Gale still had are written again", "rows", again.rows)
	}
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
	return sink.AppendItem(data, w.rows.receive(in).packed), nil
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
