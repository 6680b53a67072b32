// Package segment is the stored form of managed state.
//
// A layer is what changed between two checkpoints, or several such merged. It is records in one order: by
// component, table, key group, hash, key and sub-key. So layers merge as streams. A layer is cut into
// segments, each of which is a blob:
//
//	Magic, the format as a byte, and a label that makes the blob unique
//	0, component, table                           before the records of each table
//	0, 0, 0, from, to, sub                        for each range tombstone
//	1 + the key's length, key, sub, value, time   for each record; an empty value is a deletion
//
// Numbers are varints, and every other field starts with its length. A table's range tombstones come before its
// records, and apply only to older layers. A layer may start with a segment that holds a Share.
//
// Formats 1 and 2 are those of the values. Format 3 adds range tombstones, shares and shared tables. It also marks
// the state of windows and joins, whose tables an older reader would misread.
package segment

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math/bits"
	"strings"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

const (
	// Magic starts every segment.
	Magic = "GALESTATE"
	// Format is the latest version of a segment. Each has the lowest that its shard allows.
	Format = 3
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
	// rank is 0 for a range tombstone.
	rank uint64
}

// Source gives records in order, and then nil. Each is valid until the next call.
type Source func() (*Record, error)

// place names a table.
type place struct{ component, table string }

func (r *Record) place() place { return place{r.Component, r.Table} }

func (p place) compare(o place) int {
	return cmp.Or(strings.Compare(p.component, o.component), strings.Compare(p.table, o.table))
}

// rankOf puts the key group in the top bits.
func rankOf(key []byte) uint64 {
	return bits.RotateLeft64(state.Hash(key), -bits.TrailingZeros(wire.KeyGroups))
}

func groupOf(rank uint64) uint16 { return uint16(rank / (1 << 64 / wire.KeyGroups)) }

// Owner returns which of so many tasks the record belongs to.
func (r *Record) Owner(tasks int) int { return wire.Owner(uint64(groupOf(r.rank)), tasks) }

// compareKeys orders two records that have one table and one rank.
func compareKeys(a, b *state.Record) int {
	if order := bytes.Compare(a.Key, b.Key); order != 0 {
		return order
	}
	return bytes.Compare(a.Sub, b.Sub)
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

func appendHeader(dst []byte, label string) []byte {
	return appendField(append(append(dst, Magic...), 1), label)
}

func appendPlace(dst []byte, p place) []byte {
	return appendField(appendField(append(dst, 0), p.component), p.table)
}

func appendRecord(dst []byte, r *state.Record) []byte {
	if !r.Drops.Empty() {
		dst = binary.AppendUvarint(appendPlace(dst, place{}), uint64(r.Drops.From))
		return appendField(binary.AppendUvarint(dst, uint64(r.Drops.To)), r.Sub)
	}
	dst = append(binary.AppendUvarint(dst, 1+uint64(len(r.Key))), r.Key...)
	return binary.AppendVarint(appendField(appendField(dst, r.Sub), r.Value), r.Time)
}

// parser takes fields off the front of rest. After a mistake bad is set, and rest is empty.
type parser struct {
	rest []byte
	bad  bool
}

func (p *parser) take(n uint64) (field []byte) {
	if n > uint64(len(p.rest)) {
		p.rest, p.bad = nil, true
		return nil
	}
	field, p.rest = p.rest[:n:n], p.rest[n:]
	return field
}

func (p *parser) skip(size int) {
	if size <= 0 {
		size = len(p.rest) + 1
	}
	p.take(uint64(size))
}

func (p *parser) number() uint64 {
	n, size := binary.Uvarint(p.rest)
	p.skip(size)
	return n
}

func (p *parser) field() []byte { return p.take(p.number()) }

// cutRecord reads the record that data starts with, and returns its size. If data does not start with a whole one, or starts
// with a range tombstone, it returns 0 and leaves into alone.
func cutRecord(data []byte, into *state.Record) int {
	// Most records have a key and a sub-key whose lengths take a byte each, and a value whose length takes one or two.
	if len(data) == 0 || data[0] == 0 {
		return 0
	}
	keyEnd := int(data[0])
	if keyEnd >= 0x80 || keyEnd >= len(data) || data[keyEnd] >= 0x80 {
		return cutAnyRecord(data, into)
	}
	subEnd := keyEnd + 1 + int(data[keyEnd])
	if subEnd+1 >= len(data) {
		return 0
	}
	value, length := subEnd+1, int(data[subEnd])
	if length >= 0x80 {
		if data[value] >= 0x80 {
			return cutAnyRecord(data, into)
		}
		length = length&0x7f | int(data[value])<<7
		value++
	}
	end := value + length
	if end >= len(data) {
		return 0
	}
	time, size := int64(0), 1
	if data[end] != 0 {
		time, size = binary.Varint(data[end:])
		if size <= 0 {
			return 0
		}
	}
	into.Key, into.Sub, into.Value = data[1:keyEnd:keyEnd], data[keyEnd+1:subEnd:subEnd], data[value:end:end]
	into.Time, into.Drops = time, state.Groups{}
	return end + size
}

func cutAnyRecord(data []byte, into *state.Record) int {
	in := parser{rest: data}
	r := state.Record{Key: in.take(in.number() - 1), Sub: in.field(), Value: in.field()}
	var size int
	r.Time, size = binary.Varint(in.rest)
	in.skip(size)
	if in.bad {
		return 0
	}
	*into = r
	return len(data) - len(in.rest)
}

// cutMarker reads the name of a table or the range tombstone that data starts with. Its size is 0 if there is neither.
func cutMarker(data []byte) (table place, tombstone state.Record, size int) {
	if len(data) == 0 || data[0] != 0 {
		return table, tombstone, 0
	}
	in := parser{rest: data[1:]}
	table = place{string(in.field()), string(in.field())}
	if table.table == "" {
		from, to := in.number(), in.number()
		tombstone = state.Record{Sub: in.field(), Drops: state.Groups{From: uint16(from), To: uint16(to)}}
		in.bad = in.bad || table.component != "" || from >= to || to > wire.KeyGroups
	}
	if in.bad {
		return place{}, state.Record{}, 0
	}
	return table, tombstone, len(data) - len(in.rest)
}
