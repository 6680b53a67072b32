package segment

import (
	"bytes"
	"fmt"
	"io"

	"github.com/galestream/gale/internal/state"
)

// Blob is a segment, in memory or in a file. It is safe for concurrent use.
type Blob interface {
	io.ReaderAt
	Size() int64
}

// windowSize is how much of a segment a reader holds, unless one record is larger.
const windowSize = 64 << 10

var errCutShort = fmt.Errorf("%w: a record is cut short or out of order", ErrDamaged)

// extent is a part of a segment.
type extent struct {
	blob     Blob
	from, to int64
}

// window reads an extent a little at a time. rest has been read, and the extent is what follows it.
type window struct {
	extent
	rest, buf []byte
}

func (w *window) ended() bool { return len(w.rest) == 0 && w.from == w.to }

// offset is where rest starts in the segment.
func (w *window) offset() int64 { return w.from - int64(len(w.rest)) }

// more adds to rest, and moves it.
func (w *window) more() error {
	if w.from == w.to {
		return errCutShort
	}
	size := min(int64(max(windowSize, 2*len(w.rest))), w.to-w.offset())
	if int64(cap(w.buf)) < size {
		w.buf = make([]byte, size)
	}
	kept := copy(w.buf[:size], w.rest)
	n, err := w.blob.ReadAt(w.buf[kept:size], w.from)
	if int64(kept+n) < size {
		return fmt.Errorf("read a segment: %w", err)
	}
	w.rest = w.buf[:size]
	w.from += int64(n)
	return nil
}

// body checks a segment's header, and returns what follows it.
func body(blob Blob) (extent, error) {
	// No label is longer than this.
	head := make([]byte, min(blob.Size(), 512))
	if n, err := blob.ReadAt(head, 0); n < len(head) {
		return extent{}, fmt.Errorf("read a segment: %w", err)
	}
	rest, ok := bytes.CutPrefix(head, []byte(Magic))
	if ok && len(rest) > 0 && rest[0] > Format {
		return extent{}, fmt.Errorf("%w, or newer: it has format %d, but this gale reads only up to %d", ErrDamaged, rest[0], Format)
	}
	in := parser{rest: rest}
	in.take(1)
	in.field()
	if !ok || in.bad {
		return extent{}, fmt.Errorf("%w: a segment has no header", ErrDamaged)
	}
	return extent{blob, int64(len(head) - len(in.rest)), blob.Size()}, nil
}

// Read reads a layer of so many segments, which it asks for as it needs them.
func Read(segments int, get func(i int) (Blob, error)) Source {
	next := 0
	d := decoder{extents: func() (extent, error) {
		if next == segments {
			return extent{}, nil
		}
		blob, err := get(next)
		next++
		if err != nil {
			return extent{}, err
		}
		return body(blob)
	}}
	return d.next
}

// decoder reads records, and checks their order.
type decoder struct {
	// extents gives the parts to read, and then one with no blob.
	extents func() (extent, error)
	in      window
	// record is the last that was read. inRecords says that it is of the current table, and no tombstone.
	record    Record
	inRecords bool
	// share is nil if all of the layer counts. Otherwise groups is its part of the current table.
	share  Share
	groups *groupSet
	// pieces is what has yet to be given of a tombstone, which groups may cut into several.
	pieces []state.Groups
}

func (d *decoder) next() (*Record, error) {
	r := &d.record
	for {
		if len(d.pieces) > 0 {
			r.Drops, d.pieces = d.pieces[0], d.pieces[1:]
			return r, nil
		}
		key, sub, rank := r.Key, r.Sub, r.rank
		size := cutRecord(d.in.rest, &r.Record)
		if size == 0 {
			if ended, err := d.advance(); ended || err != nil {
				return nil, err
			}
			continue
		}
		d.in.rest = d.in.rest[size:]
		r.rank = rankOf(r.Key)
		if r.Table == "" || d.inRecords && r.rank <= rank && (r.rank < rank || compareKeys(&state.Record{Key: key, Sub: sub}, &r.Record) >= 0) {
			return nil, errCutShort
		}
		d.inRecords = true
		if d.share == nil || d.groups.has(groupOf(r.rank)) {
			return r, nil
		}
	}
}

// advance takes one step where no whole record is next.
func (d *decoder) advance() (ended bool, err error) {
	r := &d.record
	table, tombstone, size := cutMarker(d.in.rest)
	d.in.rest = d.in.rest[size:]
	switch {
	case size == 0 && d.in.ended():
		if r.Table == shareTable {
			r.Component, r.Table = "", ""
		}
		d.in.extent, err = d.extents()
		return d.in.blob == nil, err
	case size == 0:
		// The next record is compared with these, and the window is about to move.
		r.Key, r.Sub = bytes.Clone(r.Key), bytes.Clone(r.Sub)
		return false, d.in.more()
	case tombstone.Drops.Empty():
		return false, d.enter(table)
	case d.inRecords || r.Table == "":
		return false, errCutShort
	case r.Table == shareTable:
		d.share = d.share.With(r.Component, tombstone.Drops)
	default:
		r.Record, r.rank = tombstone, 0
		d.pieces = []state.Groups{tombstone.Drops}
		if d.share != nil {
			d.pieces = d.groups.within(tombstone.Drops)
		}
	}
	return false, nil
}

// enter begins a table, or goes on with it in the next segment.
func (d *decoder) enter(table place) error {
	r := &d.record
	order := r.place().compare(table)
	if order > 0 {
		return errCutShort
	}
	d.inRecords = d.inRecords && order == 0
	r.Component, r.Table = table.component, table.table
	if d.share != nil {
		d.groups = d.share[table.component]
	}
	return nil
}
