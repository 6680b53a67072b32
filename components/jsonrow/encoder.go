package jsonrow

import (
	"slices"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// Encoder is a faster AppendObject for many tuples. It is for one goroutine, and its zero value is ready for use.
type Encoder struct {
	// fields is those of the last tuple, and members has one for each.
	fields  []string
	members []member
}

// member is what was last written for a field.
type member struct {
	// prefix is the quoted name and the punctuation around it.
	prefix []byte
	// Formatting a time is slow, and the results of one window all have the same.
	time     value.Scalar
	timeJSON []byte
}

// AppendObject is as the function of that name.
func (e *Encoder) AppendObject(dst []byte, t topology.Tuple) ([]byte, error) {
	fields := t.Fields()
	if len(fields) == 0 || !e.prepare(fields) {
		return AppendObject(dst, t)
	}
	buf := dst
	for i := range e.members {
		var err error
		buf, err = e.members[i].append(buf, t.At(i))
		if err != nil {
			return dst, fieldError(fields[i], err)
		}
	}
	return append(buf, '}'), nil
}

// prepare reports false if a name cannot be written.
func (e *Encoder) prepare(fields []string) bool {
	if slices.Equal(fields, e.fields) {
		return true
	}
	e.fields, e.members = e.fields[:0], slices.Grow(e.members[:0], len(fields))[:len(fields)]
	before := byte('{')
	for i, field := range fields {
		m := &e.members[i]
		name, err := appendQuoted(append(m.prefix[:0], before), []byte(field))
		if err != nil {
			return false
		}
		name = append(name, ':')
		m.prefix, before = name, ','
	}
	e.fields = append(e.fields, fields...)
	return true
}

func (m *member) append(dst []byte, v topology.Value) (_ []byte, err error) {
	dst = append(dst, m.prefix...)
	switch s := v.Scalar(); {
	case s.Kind() >= value.KindList:
		return appendAny(dst, v.Exact())
	case s.Kind() != value.KindTime:
		return appendScalar(dst, s)
	case s != m.time:
		m.timeJSON, err = appendScalar(m.timeJSON[:0], s)
		if err != nil {
			m.time = value.Scalar{}
			return dst, err
		}
		m.time = s
	}
	return append(dst, m.timeJSON...), nil
}
