// Package schema turns the settings fields and types, of a component that reads records, into what reads them.
// Its functions take a nil task when they only check the settings, and fail with a *topology.SpecError.
package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// Converters returns a converter for each field, in order. That of a field with no declared type changes nothing.
// A time that is also the component's event time is read with the unit, format and zone of event_time.
func Converters[T ~string](task topology.Task, fields []string, types map[string]T) ([]value.Converter, error) {
	converters := make([]value.Converter, len(fields))
	for _, name := range slices.Sorted(maps.Keys(types)) {
		i := slices.Index(fields, name)
		if i < 0 {
			return nil, setting.Errorf("types", "%.80q is not among the fields, which are %q", name, fields)
		}
		declared, err := value.ParseType(string(types[name]))
		if err != nil {
			return nil, setting.Wrap("types."+name, err)
		}
		converters[i].Type = declared
		converters[i].Times, err = eventTimeParser(task, name)
		if err != nil {
			return nil, err
		}
	}
	return converters, nil
}

// Declare returns the declaration of a component with these fields and types. untyped is the type of the other fields, if
// they are sure to have one.
func Declare[T ~string](fields []string, types map[string]T, untyped value.Type) topology.Declaration {
	d := topology.Fields(fields...)
	d.Types = map[string]value.Type{}
	for _, field := range fields {
		if declared, err := value.ParseType(cmp.Or(string(types[field]), string(untyped))); err == nil {
			d.Types[field] = declared
		}
	}
	return d
}

// eventTimeParser returns nil unless the field holds the event time of the task's component.
func eventTimeParser(task topology.Task, field string) (*value.TimeParser, error) {
	if task == nil {
		return nil, nil
	}
	c := task.Spec().Component(task.Component())
	if c == nil || c.EventTime == nil || c.EventTime.Field != field {
		return nil, nil
	}
	return c.EventTime.Parser(task.Now)
}

// Convert reads the bytes of a field as its declared type. With none they are text, or bytes if they are not UTF-8.
// The result may be a view of data.
func Convert(c value.Converter, data []byte) (value.Scalar, error) {
	switch {
	case utf8.Valid(data):
		return c.Convert(value.OfText(data))
	case c.Type == "":
		return value.OfBytes(data), nil
	}
	return value.Scalar{}, fmt.Errorf("%.40q is not UTF-8 text, so it cannot be read as the type %s", data, c.Type)
}

// JSONDecoder returns a decoder of the fields that gives them their types, and tells the task of any that no record has.
func JSONDecoder(task topology.Task, fields []string, types map[string]string) (*jsonrow.Decoder, error) {
	decoder, err := jsonrow.NewDecoder(fields)
	if err != nil {
		return nil, setting.Wrap("fields", err)
	}
	converters, err := Converters(task, fields, types)
	if err != nil {
		return nil, err
	}
	decoder.SetTypes(converters)
	decoder.ReportTo(task)
	return decoder, nil
}
