package task

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// EventTime reads the event time in a component's emits. It is nil for a component that has none.
type EventTime struct {
	settings *topology.EventTime
	parser   *value.TimeParser
	// fields has, for each stream, the position of the field, or -1.
	fields []int
}

// NewEventTime takes the clock by which a time with no year gets one.
func NewEventTime(c *topology.Component, now func() time.Time) *EventTime {
	if c.EventTime == nil {
		return nil
	}
	e := &EventTime{settings: c.EventTime}
	e.parser, _ = c.EventTime.Parser(now) // a valid spec's settings give one
	for _, s := range c.Declared.Streams {
		e.fields = append(e.fields, slices.Index(s.Fields, c.EventTime.Field))
	}
	return e
}

// Read returns the values to send for an emit, which may be built in *scratch. Its error is a topology.BadRecord.
//
// With a unit, a format or a zone, the field becomes a time, since no bolt downstream knows how to read it. Otherwise it
// stays as it is, and only a number that is no time is refused: it would pass for one. Nil is left to the bolts.
func (e *EventTime) Read(scratch *[]byte, stream int, values []byte) ([]byte, error) {
	if e == nil || e.fields[stream] < 0 {
		return values, nil
	}
	field, rest := wire.At(values, e.fields[stream])
	if _, plain := wire.PlainMillis(field); plain && !e.settings.Converts() {
		return values, nil
	}
	scalar := wire.ToScalar(field)
	if !e.settings.Converts() {
		if _, isNumber := scalar.Number(); !isNumber {
			return values, nil
		}
		_, err := e.parser.Parse(scalar)
		return values, e.badRecord(err)
	}
	converted, err := value.Converter{Type: value.TypeTime, Times: e.parser}.Convert(scalar)
	if err != nil {
		return nil, e.badRecord(err)
	}
	before := values[:len(values)-len(rest)-len(field)]
	*scratch = append(wire.AppendScalar(append((*scratch)[:0], before...), converted), rest...)
	return *scratch, nil
}

func (e *EventTime) badRecord(err error) error {
	if err == nil {
		return nil
	}
	return topology.BadRecord(fmt.Errorf("the event time in field %q: %w", e.settings.Field, err))
}
