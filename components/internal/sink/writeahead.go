package sink

import (
	"context"
	"encoding/binary"

	"github.com/galestream/gale/topology"
)

// Transactional is a Sink that can write tuples together with a marker, which says that they are written.
type Transactional interface {
	// Store appends a tuple to the data for the next checkpoint, which is nil at first. The data has tuples and not
	// records, so that one which is refused can become a dead letter. An error fails the tuple.
	Store(data []byte, in topology.Tuple) ([]byte, error)
	// Commit writes a checkpoint's data as Write does, in one transaction with the checkpoint's marker, unless that
	// marker is there already. It stores the dead letters just before it commits. After an outage Gale calls it again.
	Commit(ctx context.Context, stored topology.Batch) error
	Close() error
}

// NewWriteAhead returns a bolt that is a topology.Committer. Gale bounds the data that it gathers.
func NewWriteAhead(sink Transactional) topology.Bolt { return &writeAhead{Transactional: sink} }

type writeAhead struct {
	Transactional
	data []byte
}

func (w *writeAhead) Execute(in topology.Tuple, _ topology.Output) error {
	data, err := w.Store(w.data, in)
	if err == nil {
		w.data = data
	}
	return err
}

func (w *writeAhead) Prepare() ([]byte, error) {
	data := w.data
	w.data = nil
	return data, nil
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
