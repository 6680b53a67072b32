package segment

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/galestream/gale/internal/state"
)

// Index says where a segment has each table and key group, so that a task can read only its own records. It is not
// stored, since one quick pass makes it. It is safe for concurrent use.
type Index struct {
	blob   Blob
	tables []tableIndex
	// Share is nil unless the segment holds one.
	Share Share
}

// tableIndex has offsets in a segment. The table's range tombstones lie before its first mark, and its records after.
type tableIndex struct {
	place
	start, end int64
	marks      []mark
}

// mark locates a record. There is one in every markEvery bytes.
type mark struct {
	group  uint16
	offset int64
}

const markEvery = 16 << 10

// NewIndex reads a segment through.
func NewIndex(blob Blob) (*Index, error) {
	whole, err := body(blob)
	if err != nil {
		return nil, err
	}
	x, in := &Index{blob: blob}, window{extent: whole}
	for !in.ended() {
		if err := x.step(&in); err != nil {
			return nil, err
		}
	}
	if len(x.tables) == 0 {
		return nil, fmt.Errorf("%w: a segment is empty", ErrDamaged)
	}
	return x, nil
}

// step notes a marker or some records, or else reads more.
func (x *Index) step(in *window) error {
	name, tombstone, size := cutMarker(in.rest)
	in.rest = in.rest[size:]
	var t *tableIndex
	if len(x.tables) > 0 {
		t = &x.tables[len(x.tables)-1]
	}
	var r state.Record
	switch {
	case size == 0 && cutRecord(in.rest, &r) == 0:
		return in.more()
	case name.table != "" && (t == nil || t.compare(name) < 0):
		x.tables = append(x.tables, tableIndex{place: name, start: in.offset(), end: in.offset()})
		return nil
	case name.table != "" || t == nil || size > 0 && len(t.marks) > 0:
		return errCutShort
	case size == 0:
		t.marks = append(t.marks, mark{groupOf(rankOf(r.Key)), in.offset()})
		in.rest = in.rest[skipRecords(in.rest, markEvery):]
	case t.table == shareTable:
		x.Share = x.Share.With(t.component, tombstone.Drops)
	}
	t.end = in.offset()
	return nil
}

// skipRecords returns the size of the whole records that start within so many bytes.
func skipRecords(data []byte, limit int) (skipped int) {
	var r state.Record
	for skipped < limit {
		size := cutRecord(data[skipped:], &r)
		if size == 0 {
			break
		}
		skipped += size
	}
	return skipped
}

// Tables yields the component and name of each table that the segment has anything of.
func (x *Index) Tables() iter.Seq2[string, string] {
	return func(yield func(component, table string) bool) {
		for _, t := range x.tables {
			if t.table != shareTable && !yield(t.component, t.table) {
				return
			}
		}
	}
}

// extents returns the parts that have a table's range tombstones, and its records in some key groups.
func (x *Index) extents(name place, groups state.Groups) []extent {
	i, found := slices.BinarySearchFunc(x.tables, name, func(t tableIndex, name place) int { return t.compare(name) })
	if !found {
		return nil
	}
	t := x.tables[i]
	offset := func(mark int) int64 {
		if mark == len(t.marks) {
			return t.end
		}
		return t.marks[mark].offset
	}
	first := func(group uint16) int {
		return sort.Search(len(t.marks), func(i int) bool { return t.marks[i].group >= group })
	}
	from := max(first(groups.From)-1, 0)
	return []extent{{x.blob, t.start, offset(0)}, {x.blob, offset(from), offset(max(from, first(groups.To)))}}
}

// ReadTable reads what a layer of so many segments has of one table, in some key groups. Beside the segments that have the
// table, it asks only for the first, and for those that a binary search needs.
func ReadTable(segments int, get func(i int) (*Index, error), component, table string, groups state.Groups) (Source, error) {
	name := place{component, table}
	head, err := get(0)
	if err != nil {
		return nil, err
	}
	next := 0
	if head.Share != nil {
		next++
	}
	next += sort.Search(segments-next, func(i int) bool {
		x, failure := get(next + i)
		err = cmp.Or(err, failure)
		return failure != nil || x.tables[len(x.tables)-1].compare(name) >= 0
	})
	var extents []extent
	for more := true; more && next < segments && err == nil; next++ {
		var x *Index
		x, err = get(next)
		if err == nil {
			extents = append(extents, x.extents(name, groups)...)
			more = x.tables[len(x.tables)-1].place == name
		}
	}
	if err != nil {
		return nil, err
	}
	d := decoder{share: Share{}.With(component, groups).Within(head.Share), extents: func() (e extent, _ error) {
		if len(extents) > 0 {
			e, extents = extents[0], extents[1:]
		}
		return e, nil
	}}
	return d.next, d.enter(name)
}
