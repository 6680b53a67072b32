package sink

import (
	"context"
	"encoding/binary"

	"github.com/galestream/gale/topology"
)

// Transactional is a Sink that can write a batch together with a marker, which says that the batch is written.
// It encodes each tuple as one record.
type Transactional[E any] interface {
	Sink[E]
	// Store appends a tuple to the data for the next checkpoint, which is nil at first. The data has tuples and not
	// records, so that one which is refused can become a dead letter.
	Store(data []byte, in topology.Tuple) []byte
	// Load calls add for each tuple in a checkpoint's data, with its record, or else why that cannot be encoded.
	Load(data []byte, add func(tuple Stored, record E, err error)) error
	// WriteOnce is Write in one transaction with the marker of id, and does nothing if that marker is there already.
	// It calls beforeCommit just before it commits, and aborts if that fails.
	WriteOnce(ctx context.Context, id topology.Batch, batch *Batch[E], beforeCommit func() error) error
}

// Origin is the stream that a tuple came on. It is part of stored formats.
type Origin struct {
	Source string   `json:"source"`
	Stream string   `json:"stream"`
	Fields []string `json:"fields"`
}

// OriginOf returns a tuple's origin.
func OriginOf(in topology.Tuple) Origin { return Origin{in.Source(), in.Stream(), in.Fields()} }

// Is reports whether a tuple came on this stream.
func (o Origin) Is(in topology.Tuple) bool { return o.Source == in.Source() && o.Stream == in.Stream() }

// Stored is a tuple in a checkpoint.
type Stored struct {
	*Origin
	Packed string
}

// AppendItem adds an item to a checkpoint's data: its length as a uvarint, and then its bytes.
func AppendItem[T string | []byte](data []byte, item T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(item))), item...)
}

// CutItem undoes AppendItem. It reports false if data does not start with a whole item.
func CutItem(data []byte) (item, rest []byte, ok bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, false
	}
	return data[n:][:length], data[n:][length:], true
}

// NewWriteAhead returns a bolt that is a topology.Committer. Gale bounds the data that it gathers.
func NewWriteAhead[E any](sink Transactional[E]) topology.Bolt { return &writeAhead[E]{sink: sink} }

type writeAhead[E any] struct {
	sink    Transactional[E]
	encoded []E
	data    []byte
}

// Execute encodes the tuple only to fail a bad one now, and not at the commit.
func (w *writeAhead[E]) Execute(in topology.Tuple, _ topology.Output) (err error) {
	w.encoded, _, err = w.sink.Encode(w.encoded[:0], in)
	if err == nil {
		w.data = w.sink.Store(w.data, in)
	}
	return err
}

func (w *writeAhead[E]) Prepare() ([]byte, error) {
	data := w.data
	w.data = nil
	return data, nil
}

// Commit returns an outage to Gale, which calls it again.
func (w *writeAhead[E]) Commit(ctx context.Context, stored topology.Batch) error {
	var batch Batch[E]
	err := w.sink.Load(stored.Data, func(_ Stored, record E, err error) {
		if err != nil {
			batch.Refuse(len(batch.Records), err)
		}
		batch.Records = append(batch.Records, record)
	})
	if err != nil {
		return topology.Fatal(err)
	}
	return w.sink.WriteOnce(ctx, stored, &batch, func() error { return w.storeRefused(ctx, stored, batch.Failed) })
}

// storeRefused makes dead letters. It loads the tuples again, since refusals are rare and a checkpoint can be large.
func (w *writeAhead[E]) storeRefused(ctx context.Context, stored topology.Batch, failed map[int]error) error {
	if len(failed) == 0 {
		return nil
	}
	var refusals []topology.Refusal
	number := 0
	err := w.sink.Load(stored.Data, func(t Stored, _ E, _ error) {
		if cause := failed[number]; cause != nil {
			refusals = append(refusals, topology.Refusal{Source: t.Source, Stream: t.Stream, Fields: t.Fields, Packed: t.Packed, Cause: cause})
		}
		number++
	})
	if err != nil {
		return err
	}
	return stored.Refuse(ctx, refusals)
}

func (w *writeAhead[E]) Close() error { return w.sink.Close() }
