package deadletter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/wire"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// MatchFields arranges a stored tuple for the fields that its stream has now, by name. A new field is nil.
func MatchFields(values []byte, stored, fields []string) ([]byte, error) {
	if !wire.Holds(values, len(stored)) {
		return nil, errors.New("its values are damaged")
	}
	if slices.Equal(stored, fields) {
		return values, nil
	}
	each := make([][]byte, len(stored))
	for i := range each {
		each[i], values = wire.Cut(values)
	}
	var arranged []byte
	matched := len(stored) == 0
	for _, field := range fields {
		if i := slices.Index(stored, field); i >= 0 {
			arranged = append(arranged, each[i]...)
			matched = true
		} else {
			arranged = append(arranged, msgpcode.Nil)
		}
	}
	if !matched {
		return nil, fmt.Errorf("it has the fields %q, and its stream now has %q", stored, fields)
	}
	return arranged, nil
}

// streamOf returns the index of the stream that a letter is to be emitted on and its values for that, or why it cannot be.
func streamOf(p *plan.Plan, source *plan.Component, l control.Letter) (int, []byte, error) {
	index := source.StreamIndex(l.Stream)
	if index < 0 {
		return 0, nil, fmt.Errorf("%s no longer has the stream %q", source.ID, l.Stream)
	}
	readers := 0
	for _, bolt := range p.Components {
		for _, in := range bolt.Inputs {
			if in.From != source.ID || source.StreamIndex(in.Stream) != index || l.To != "" && l.To != bolt.ID {
				continue
			}
			readers++
			// With nil for a key, it would count for the wrong one.
			if i := slices.IndexFunc(in.Fields, func(key string) bool { return !slices.Contains(l.Fields, key) }); i >= 0 {
				return 0, nil, fmt.Errorf("it lacks the field %q, by which %s now groups", in.Fields[i], bolt.ID)
			}
		}
	}
	switch {
	case readers == 0 && l.To != "":
		return 0, nil, fmt.Errorf("it is for %s, which no longer reads stream %q of %s", l.To, l.Stream, source.ID)
	case readers == 0:
		return 0, nil, fmt.Errorf("no bolt reads stream %q of %s", l.Stream, source.ID)
	}
	values, err := MatchFields(l.Values, l.Fields, source.Streams[index].Fields)
	return index, values, err
}
