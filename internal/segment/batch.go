package segment

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/galestream/gale/internal/state"
)

// batch is records in memory, in their stored form and in the order in which they came.
type batch struct {
	data   []byte
	tables []*batchTable
	// last is the table that was last added to, and count is how many records there are in all.
	last   *batchTable
	count  int
	sorted bool
}

type batchTable struct {
	place
	records []entry
	// dropped has the offsets of the range tombstones.
	dropped []int
}

// entry has the top of a record's rank, and then its offset in data. A later record has a higher offset.
type entry uint64

const (
	offsetBits = 24
	// maxBatch is where a batch must end at the latest, so that offsets fit.
	maxBatch = 1 << offsetBits
)

func (e entry) offset() int { return int(e % maxBatch) }

// size is the memory that the batch needs, sorting included.
func (b *batch) size() int { return len(b.data) + 16*b.count }

func (b *batch) add(name place, r *state.Record) {
	if b.last == nil || b.last.place != name {
		b.last = b.table(name)
	}
	if t := b.last; r.Drops.Empty() {
		t.records = append(t.records, entry(rankOf(r.Key)&^(maxBatch-1))|entry(len(b.data)))
	} else {
		t.dropped = append(t.dropped, len(b.data))
	}
	b.data = appendRecord(b.data, r)
	b.count++
}

func (b *batch) table(name place) *batchTable {
	i, found := slices.BinarySearchFunc(b.tables, name, func(t *batchTable, name place) int { return t.compare(name) })
	if !found {
		b.tables = slices.Insert(b.tables, i, &batchTable{place: name})
	}
	return b.tables[i]
}

// reset empties the batch, and keeps the memory that it has just made good use of.
func (b *batch) reset() {
	b.data = reuse(b.data)
	for _, t := range b.tables {
		t.records, t.dropped = reuse(t.records), nil
	}
	b.count, b.sorted = 0, false
}

func reuse[S ~[]E, E any](s S) S {
	if len(s) < cap(s)/16 {
		return nil
	}
	return s[:0]
}

// read returns the batch as a layer. Nothing may be added afterwards.
func (b *batch) read() Source {
	if !b.sorted {
		b.sorted = true
		for _, t := range b.tables {
			t.records = b.sort(t.records)
		}
	}
	var r Record
	var rest batchTable
	var dropped tombstones
	tables := b.tables
	return func() (*Record, error) {
		for {
			switch {
			case len(rest.dropped) > 0:
				_, r.Record, _ = cutMarker(b.data[rest.dropped[0]:])
				r.rank = 0
				dropped.add(&r.Record, rest.dropped[0])
				rest.dropped = rest.dropped[1:]
				return &r, nil
			case len(rest.records) > 0:
				if len(rest.records)%lookAhead == 0 {
					b.prefetch(rest.records)
				}
				offset := rest.records[0].offset()
				rest.records = rest.records[1:]
				cutRecord(b.data[offset:], &r.Record)
				r.rank = rankOf(r.Key)
				if !dropped.deletes(&r, offset) {
					return &r, nil
				}
			case len(tables) > 0:
				rest, dropped, tables = *tables[0], tombstones{}, tables[1:]
				r.Component, r.Table = rest.component, rest.table
			default:
				return nil, nil
			}
		}
	}
}

const lookAhead = 16

// prefetch touches the next few records. They lie far apart, and this way their cache misses overlap.
func (b *batch) prefetch(next []entry) {
	var touched byte
	for _, e := range next[:lookAhead] {
		touched += b.data[e.offset()] + b.data[min(e.offset()+63, len(b.data)-1)]
	}
	runtime.KeepAlive(touched)
}

// sort puts a table's records in order, and keeps only the last for each place.
func (b *batch) sort(entries []entry) []entry {
	entries = sortByTop(entries)
	kept := entries[:0]
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n]>>(64-topBits) == entries[0]>>(64-topBits) {
			n++
		}
		if n == 1 {
			kept = append(kept, entries[0])
		} else {
			kept = append(kept, b.sortTies(entries[:n])...)
		}
		entries = entries[n:]
	}
	return kept
}

func (b *batch) sortTies(entries []entry) []entry {
	var x, y state.Record
	byPlace := func(e, f entry) int {
		if e>>offsetBits != f>>offsetBits {
			return cmp.Compare(e, f)
		}
		cutRecord(b.data[e.offset():], &x)
		cutRecord(b.data[f.offset():], &y)
		if string(x.Key) == string(y.Key) {
			return compareKeys(&x, &y)
		}
		return cmp.Or(cmp.Compare(rankOf(x.Key), rankOf(y.Key)), compareKeys(&x, &y))
	}
	slices.SortFunc(entries, func(e, f entry) int { return cmp.Or(byPlace(e, f), cmp.Compare(f, e)) })
	return slices.CompactFunc(entries, func(e, f entry) bool { return byPlace(e, f) == 0 })
}

const (
	digitBits = 10
	topBits   = 3 * digitBits
)

// sortByTop is a radix sort on the top bits. It returns entries, or another slice.
func sortByTop(entries []entry) []entry {
	if len(entries) < 256 {
		slices.Sort(entries)
		return entries
	}
	const digits = 1 << digitBits
	spare := make([]entry, len(entries))
	for shift := 64 - topBits; shift < 64; shift += digitBits {
		var starts [digits]int32
		for _, e := range entries {
			starts[e>>shift%digits]++
		}
		var total int32
		for digit, count := range starts {
			starts[digit] = total
			total += count
		}
		for _, e := range entries {
			start := &starts[e>>shift%digits]
			spare[*start] = e
			*start++
		}
		entries, spare = spare, entries
	}
	return entries
}
