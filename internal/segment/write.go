package segment

import (
	"sync/atomic"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// Writer cuts a layer into segments.
type Writer struct {
	// Label must differ from that of every other layer. Put is given each segment, which is valid during its call.
	Label string
	Put   func(segment []byte) error
	// Size, if it is set, is about how many bytes the layer will have.
	Size int64
	// Latest, if it is set, is shared by the writers of one shard. While it is true, every segment has the latest
	// format. A writer that needs that format sets it, since a lower one would then help no reader of the shard.
	Latest *atomic.Bool

	buf   []byte
	table place
}

// Add takes the records in order.
func (w *Writer) Add(r *Record) error {
	fresh := len(w.buf) == 0
	if fresh {
		if w.buf == nil {
			size := min(w.Size, fullSize)
			w.buf = make([]byte, 0, size+size/64+256)
		}
		w.buf = appendHeader(w.buf, w.Label)
		if w.Latest != nil && w.Latest.Load() {
			w.buf[len(Magic)] = Format
		}
	}
	if fresh || r.place() != w.table {
		w.table = r.place()
		w.buf = appendPlace(w.buf, w.table)
		if state.Shared(r.Table) {
			w.buf[len(Magic)] = Format
		}
	}
	w.buf = appendRecord(w.buf, &r.Record)
	switch format := &w.buf[len(Magic)]; {
	case !r.Drops.Empty():
		*format = Format
	case *format < wire.Format:
		*format = byte(max(wire.FormatOf(r.Key), wire.FormatOf(r.Sub), wire.FormatOf(r.Value)))
	}
	if len(w.buf) >= fullSize {
		return w.Flush()
	}
	return nil
}

// Flush ends the last segment. A layer with no records has none.
func (w *Writer) Flush() error {
	segment := w.buf
	w.buf = w.buf[:0]
	if len(segment) == 0 {
		return nil
	}
	if w.Latest != nil && segment[len(Magic)] == Format {
		w.Latest.Store(true)
	}
	return w.Put(segment)
}

// Into writes every record, and ends the layer.
func (s Source) Into(w *Writer) error {
	if err := s.Each(w.Add); err != nil {
		return err
	}
	return w.Flush()
}
