package state

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// chunkSize is where a list's chunk is full. It bounds what an append copies, and what a checkpoint stores again.
const chunkSize = 256

// Lists is a table with a list of encoded items for each key.
//
// A list is stored in chunks. Each is an array: the index of its first item, and then its items. The last chunk has
// no sub-key, and each other has that index. So a short list is one record.
type Lists struct{ cells *Cells[struct{}] }

// ListOptions are those of a table of lists of V.
func ListOptions[V any]() (Options, error) {
	codec, err := codecOf[V]()
	var scratch V
	return Options{items: func(item []byte) error { return codec.decodeChecked(item, new(typeCheck), &scratch) }}, err
}

// ListsIn takes cells that were made with ListOptions, or nil, which has only empty lists.
func ListsIn(cells *Cells[struct{}]) Lists { return Lists{cells} }

// chunk is a stored chunk, taken apart.
type chunk struct {
	first, n int
	items    []byte
}

func chunkOf(stored []byte) chunk {
	_, header, n := wire.Header(stored)
	first, items := wire.Cut(stored[header:])
	return chunk{int(intOf(first)), n - 1, items}
}

var errNotAList = errors.New("it has values or a table's entries, and not lists")

func checkChunk(r Record, checkItem func([]byte) error) error {
	stored, spelling := r.Split()
	kind, header, n := wire.Header(stored)
	if !wire.Holds(stored, 1) || kind != wire.Array || n < 2 || wire.KindOf(stored[header:]) != wire.Int {
		return errNotAList
	}
	c := chunkOf(stored)
	if c.first < 0 || len(r.Sub) > 0 && (wire.KindOf(r.Sub) != wire.Int || intOf(r.Sub) != int64(c.first)) {
		return errNotAList
	}
	err := checkSpelling(spelling, r.Key)
	for rest := c.items; err == nil && len(rest) > 0; {
		var item []byte
		item, rest = wire.Cut(rest)
		err = checkItem(item)
	}
	if err != nil {
		return fmt.Errorf("for the key %s, %w", show(r.Key), err)
	}
	return nil
}

// chunk returns that of a key with a sub-key. It is empty if there is none.
func (t *Cells[V]) chunk(key, sub []byte) chunk {
	c, _ := t.find(t.idFor(key, sub))
	if c == nil && t.spilled > 0 {
		r, ok := t.readDisk(key, sub)
		switch {
		case !ok:
		case t.store.hasFetchedEnough():
			stored, _ := r.Split()
			return chunkOf(bytes.Clone(stored))
		default:
			c, _ = t.admit(r)
		}
	}
	if !t.present(c) {
		return chunk{}
	}
	stored, _ := t.splitBlob(c)
	return chunkOf(stored)
}

// chunksOf yields the chunks that a key's list has when it starts, in order, with their sub-keys.
func (t *Cells[V]) chunksOf(key []byte) iter.Seq2[[]byte, chunk] {
	return func(yield func([]byte, chunk) bool) {
		last := t.chunk(key, nil)
		if last.first > 0 && !t.sealedChunks(key, last.first, yield) {
			return
		}
		if last.n > 0 {
			yield(nil, last)
		}
	}
}

// listLoop is a loop in progress over a long list.
type listLoop struct {
	key     []byte
	cleared bool
}

// sealedChunks yields the chunks before an index. It reports false if yield stops it, or clears the list.
func (t *Cells[V]) sealedChunks(key []byte, end int, yield func([]byte, chunk) bool) bool {
	loop := &listLoop{key: bytes.Clone(key)} // The loop may use the store's scratch for another key.
	t.listLoops = append(t.listLoops, loop)
	defer func() { t.listLoops = slices.DeleteFunc(t.listLoops, func(l *listLoop) bool { return l == loop }) }()
	for first := 0; first < end; {
		sub := wire.AppendInt(nil, int64(first))
		c := t.chunk(loop.key, sub)
		if c.n == 0 {
			t.store.mustRead(t.name, fmt.Errorf("for the key %s, the items from %d on are missing", show(loop.key), first))
		}
		if !yield(sub, c) || loop.cleared {
			return false
		}
		first += c.n
	}
	return true
}

// Append adds an encoded item to a key's list, and returns the list's length.
func (l Lists) Append(key, item []byte) int {
	t := l.cells
	c, i := t.lookUp(key, nil)
	var last chunk
	if c == nil {
		c, i = t.create(key, nil, nil)
	} else if t.present(c) {
		stored, _ := t.splitBlob(c)
		last = chunkOf(stored)
		if len(stored)+len(item) > chunkSize {
			l.seal(key, last.first, t.blobOf(c))
			last = chunk{first: last.first + last.n}
		}
	}
	t.logOld(c, i)
	t.write(c, i)
	t.buf = wire.AppendInt(wire.AppendArrayHeader(t.buf[:0], last.n+2), int64(last.first))
	t.buf = append(append(t.buf, last.items...), item...)
	_, spelling := t.splitBlob(c)
	t.setBlob(c, t.buf, spelling)
	return last.first + last.n + 1
}

// seal gives a full chunk a record of its own. The blob has the key's spelling too, since a window may find the key by any chunk.
func (l Lists) seal(key []byte, first int, blob []byte) {
	t, sub := l.cells, wire.AppendInt(make([]byte, 0, 9), int64(first))
	c, i := t.lookUp(key, sub)
	if c == nil {
		c, i = t.create(key, sub, nil)
	}
	t.logOld(c, i)
	t.setLive(c, i)
	t.mark(c, i, t.touched)
	t.setBlob(c, blob, nil)
}

// Len is the length of a key's list.
func (l Lists) Len(key []byte) int {
	if l.cells == nil {
		return 0
	}
	last := l.cells.chunk(key, nil)
	return last.first + last.n
}

// Each passes on the items that a key's list has when it starts, until yield returns false. They are valid until the call ends.
func (l Lists) Each(key []byte, yield func(item []byte) bool) {
	if l.cells == nil {
		return
	}
	for _, c := range l.cells.chunksOf(key) {
		if !c.each(yield) {
			return
		}
	}
}

// each reports whether yield has taken all the items.
func (c chunk) each(yield func(item []byte) bool) bool {
	for rest := c.items; len(rest) > 0; {
		var item []byte
		item, rest = wire.Cut(rest)
		if !yield(item) {
			return false
		}
	}
	return true
}

// ClosingItems is Each for the key whose window is being closed, in one pane after another.
func ClosingItems(p *Panes[struct{}], yield func(item []byte) bool) {
	for _, h := range p.schedule.closing {
		from := &p.schedule.cursors[h.cursor]
		if from.member != paned(p) {
			continue
		}
		t := from.source.(*Cells[struct{}])
		cell := t.at(h.slot)
		key, sub := t.split(cell)
		stored, _ := t.splitBlob(cell)
		// The scan has found all of a short list.
		if c := chunkOf(stored); len(sub) == 0 && c.first == 0 {
			if !c.each(yield) {
				return
			}
			continue
		}
		for _, c := range t.chunksOf(key) {
			if !c.each(yield) {
				return
			}
		}
	}
}

// Clear empties a key's list.
func (l Lists) Clear(key []byte) {
	for sub := range l.cells.chunksOf(key) {
		l.cells.Delete(key, sub)
	}
	for _, loop := range l.cells.listLoops {
		loop.cleared = loop.cleared || bytes.Equal(loop.key, key)
	}
}

// Items encodes and decodes the items of lists.
type Items[V any] struct {
	codec   codec[V]
	buf     []byte
	scratch V
}

// Encode returns an item's bytes, which are valid until the next.
func (it *Items[V]) Encode(item V) (_ []byte, err error) {
	it.scratch = item
	it.buf, err = it.codec.encode(it.buf[:0], &it.scratch)
	it.scratch = *new(V)
	if err == nil && len(it.buf) > MaxValueSize-chunkSize {
		err = fmt.Errorf("an item has %d bytes, and the limit is %d", len(it.buf), MaxValueSize-chunkSize)
	}
	return it.buf, err
}

// Decode returns an item. If that is a []byte, it is a view of what it was given.
func (it *Items[V]) Decode(encoded []byte) (V, error) {
	if view, ok := any(&it.scratch).(*[]byte); ok && wire.KindOf(encoded) == wire.Bytes {
		*view, _ = wire.Payload(encoded)
		return it.scratch, nil
	}
	err := it.codec.decode(encoded, &it.scratch)
	return it.scratch, err
}
