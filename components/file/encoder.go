package file

import (
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// encoder turns tuples into lines of JSON.
type encoder struct{ buf []byte }

func newEncoder() *encoder { return new(encoder) }

// line returns the tuple's line, newline included, which is valid until the next call.
func (e *encoder) line(in topology.Tuple) ([]byte, error) {
	object, err := jsonrow.AppendObject(e.buf[:0], in)
	if err != nil {
		return nil, err
	}
	object = append(object, '\n')
	e.buf = object
	return e.buf, nil
}
