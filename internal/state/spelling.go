package state

import (
	"bytes"
	"errors"

	"github.com/galestream/gale/internal/wire"
)

// A key's canonical form has the decimal 1.50 as the float 1.5, and a time in UTC. So that timers and iterators give
// back what the tuple had, a cell with such a key also keeps its spelling: the key's values in the tuple that made the
// cell. Later tuples change none of its digits, since a sink may be using them as a key of its own.

// splitBlob returns the encoded value that a cell has, if any, and its spelling, if any.
func (t *Cells[V]) splitBlob(c *Cell[V]) (value, spelling []byte) {
	blob := t.blobOf(c)
	switch {
	case !t.encoded:
		return nil, blob
	case !t.hasSpellings:
		return blob, nil
	}
	return Record{Value: blob}.Split()
}

// spellingOf returns the values of a cell's key, as they are to be given back.
func (t *Cells[V]) spellingOf(c *Cell[V]) []byte {
	if _, spelling := t.splitBlob(c); len(spelling) > 0 {
		return spelling
	}
	return t.keyOf(c)
}

// spell comes before a write, whose key is the one that Store.Key returned last.
func (t *Cells[V]) spell(c *Cell[V]) {
	s, key := t.store, t.keyOf(c)
	value, was := t.splitBlob(c)
	var spelling []byte
	if bytes.Equal(s.scratch, key) && wire.FormatOf(s.spelling) > 1 {
		spelling = s.spelling
	}
	if t.present(c) {
		if len(was) > 0 || spelling == nil {
			return
		}
		// A key that was a float until now is exact from now on.
		t.id = wire.AppendFromKey(t.id[:0], s.scratch)
		spelling = t.id
	}
	if bytes.Equal(spelling, key) {
		spelling = nil
	}
	if bytes.Equal(spelling, was) {
		return
	}
	if t.encoded && len(value) == 0 {
		value = wire.AppendNil(nil) // It holds the place until the call ends.
	}
	t.hasSpellings = true
	t.setBlob(c, value, spelling)
}

// Split returns the two parts of Value. A Value that is malformed is all in the first.
func (r Record) Split() (value, spelling []byte) {
	n, err := wire.Size(r.Value)
	if err != nil {
		return r.Value, nil
	}
	return r.Value[:n], r.Value[n:]
}

var errNotTheKey = errors.New("what follows the value is not the key")

func checkSpelling(spelling, key []byte) error {
	if len(spelling) == 0 {
		return nil
	}
	canonical := make([]byte, 0, 64)
	for len(spelling) > 0 {
		n, err := wire.Size(spelling)
		if err != nil {
			return errNotTheKey
		}
		canonical, spelling = wire.AppendKey(canonical, spelling[:n]), spelling[n:]
	}
	if !bytes.Equal(canonical, key) {
		return errNotTheKey
	}
	return nil
}
