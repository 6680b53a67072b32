// Package segment is the stored form of managed state.
//
// A layer is what changed between two checkpoints, or several such merged. It is records in one order: by
// component, table, key group, hash, key and sub-key. So layers merge as streams. A layer is cut into
// segments, each of which is a blob:
//
//	Magic, the format as a byte, and a label that makes the blob unique
//	0, component, table                       before the records of each table
//	1 + the key's length, key, sub, value, time   for each record; an empty value is a deletion
//
// Numbers are varints, and every other field starts with its length.
package segment

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

const (
	// Magic starts every segment.
	Magic = "GALESTATE"
	// Format is the latest version of a segment. Each has the lowest that its keys and values allow.
	Format = wire.Format
	// MaxSize bounds a segment, which ends with the record that takes it past fullSize.
	MaxSize  = fullSize + 2*state.MaxValueSize
	fullSize = 8 << 20
)

// ErrDamaged is the cause of every error about what a segment holds.
var ErrDamaged = errors.New("the stored state is damaged")

// Record is a record and its place.
type Record struct {
	Component, Table string
	state.Record
	rank uint64
}

// rankOf puts the key group in the top bits.
func rankOf(key []byte) uint64 {
	return bits.RotateLeft64(state.Hash(key), -bits.TrailingZeros(wire.KeyGroups))
}

// Owner returns which of so many tasks the record belongs to.
func (r *Record) Owner(tasks int) int {
	return wire.Owner(bits.RotateLeft64(r.rank, bits.TrailingZeros(wire.KeyGroups)), tasks)
}

func compare(a, b *Record) int {
	if a.Table != b.Table || a.Component != b.Component {
		return cmp.Or(strings.Compare(a.Component, b.Component), strings.Compare(a.Table, b.Table))
	}
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	return cmp.Or(bytes.Compare(a.Key, b.Key), bytes.Compare(a.Sub, b.Sub))
}

// Source gives records in order, and then nil. Each is valid until the next call.
type Source func() (*Record, error)

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func appendRecord(dst []byte, r *state.Record) []byte {
	dst = append(binary.AppendUvarint(dst, 1+uint64(len(r.Key))), r.Key...)
	return binary.AppendVarint(appendField(appendField(dst, r.Sub), r.Value), r.Time)
}

// reader takes fields off the front of rest. After a mistake bad is set, and rest is empty.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) take(n uint64) (field []byte) {
	if n > uint64(len(r.rest)) {
		r.rest, r.bad = nil, true
		return nil
	}
	field, r.rest = r.rest[:n:n], r.rest[n:]
	return field
}

func (r *reader) skip(size int) {
	if size <= 0 {
		size = len(r.rest) + 1
	}
	r.take(uint64(size))
}

func (r *reader) length() uint64 {
	n, size := binary.Uvarint(r.rest)
	r.skip(size)
	return n
}

func (r *reader) field() []byte { return r.take(r.length()) }

func (r *reader) record(into *state.Record) {
	into.Key = r.take(r.length() - 1)
	into.Sub, into.Value = r.field(), r.field()
	var size int
	into.Time, size = binary.Varint(r.rest)
	r.skip(size)
}

// Writer cuts a layer into segments.
type Writer struct {
	// Label must differ from that of every other layer. Put is given each segment, and may keep it.
	Label string
	Put   func(segment []byte) error

	buf              []byte
	component, table string
}

// Add takes the records in order.
func (w *Writer) Add(r *Record) error {
	fresh := w.buf == nil
	if fresh {
		w.buf = appendField(append([]byte(Magic), 1), w.Label)
	}
	if fresh || r.Table != w.table || r.Component != w.component {
		w.component, w.table, w.buf = r.Component, r.Table, appendField(appendField(append(w.buf, 0), r.Component), r.Table)
	}
	w.buf = appendRecord(w.buf, &r.Record)
	if format := &w.buf[len(Magic)]; *format < Format {
		*format = byte(max(wire.FormatOf(r.Key), wire.FormatOf(r.Sub), wire.FormatOf(r.Value)))
	}
	if len(w.buf) >= fullSize {
		return w.Flush()
	}
	return nil
}

// Flush ends the last segment. A layer with no records has none.
func (w *Writer) Flush() error {
	buf := w.buf
	w.buf = nil
	if buf == nil {
		return nil
	}
	return w.Put(buf)
}

// Read reads a layer of so many segments, which it asks for as it needs them.
func Read(segments int, get func(i int) ([]byte, error)) Source {
	var in reader
	var r, last Record
	next := 0
	return func() (*Record, error) {
		for len(in.rest) == 0 {
			if next == segments {
				return nil, nil
			}
			data, err := get(next)
			if err == nil {
				in, err = open(data)
			}
			next++
			if err != nil {
				return nil, err
			}
		}
		last = r
		if in.rest[0] == 0 {
			in.take(1)
			r.Component, r.Table = string(in.field()), string(in.field())
		}
		in.record(&r.Record)
		r.rank = rankOf(r.Key)
		if in.bad || r.Table == "" || compare(&last, &r) >= 0 {
			return nil, fmt.Errorf("%w: a record is cut short or out of order", ErrDamaged)
		}
		return &r, nil
	}
}

func open(data []byte) (reader, error) {
	rest, ok := bytes.CutPrefix(data, []byte(Magic))
	ok = ok && len(rest) > 0
	if ok && rest[0] > Format {
		return reader{}, fmt.Errorf("%w, or newer: it has format %d, but this gale reads only up to %d", ErrDamaged, rest[0], Format)
	}
	in := reader{rest: rest}
	in.take(1)
	in.field()
	if !ok || in.bad {
		return reader{}, fmt.Errorf("%w: a segment has no header", ErrDamaged)
	}
	return in, nil
}
