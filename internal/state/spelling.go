package state

import (
	"bytes"
	"errors"

	"github.com/galestream/gale/internal/wire"
)

// A key's canonical form has the decimal 1.50 as the float 1.5, and a time in UTC. So that timers and iterators give
// back what the tuple had, a cell with such a key also keeps its spelling: the key's values in the tuple that made the
// cell. Later tuples change none of its digits, since a sink may be using them as a key of its own.

// respelling is a cell's spelling as it was before the call in progress.
type respelling[V any] struct {
	cell *Cell[V]
	was  string
}

// Spelling returns the values of a cell's key, as they are to be given back.
func (t *Cells[V]) Spelling(c *Cell[V]) string {
	if spelling, ok := t.spellings[c]; ok {
		return spelling
	}
	return c.Key()
}

// spell comes before a write, whose key is the one that Store.Key returned last.
func (t *Cells[V]) spell(c *Cell[V]) {
	s, was := t.store, t.spellings[c]
	var spelling []byte
	if string(s.scratch) == c.Key() && wire.FormatOf(s.spelling) > 1 {
		spelling = s.spelling
	}
	if t.Present(c) {
		if was != "" || spelling == nil {
			return
		}
		// A key that was a float until now is exact from now on.
		t.id = wire.AppendFromKey(t.id[:0], s.scratch)
		spelling = t.id
	}
	if string(spelling) == c.Key() {
		spelling = nil
	}
	if string(spelling) != was {
		t.respelled = append(t.respelled, respelling[V]{c, was})
		t.setSpelling(c, string(spelling))
	}
}

func (t *Cells[V]) setSpelling(c *Cell[V], spelling string) {
	switch {
	case spelling == "":
		delete(t.spellings, c)
	case t.spellings != nil:
		t.spellings[c] = spelling
	}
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
