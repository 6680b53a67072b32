package expression

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/topology/value"
)

const (
	// maxParsers bounds the parsers that an expression keeps, and maxLayout the bytes of a layout.
	maxParsers = 512
	maxLayout  = 256
	// stepsPerParser is the cost of a layout or zone from the data. A parser that was kept costs the same, so that a
	// record's fate does not depend on those before it.
	stepsPerParser = 100
)

var errNoDate = errors.New(`a time of day has no date; use its .Hour() or .Format("15:04"), or parse it with a date, as in date(day + " " + clock)`)

// A time of day is parsed as being at the start of the year 0. datesBegin is far enough from both that and Go's zero time.
var datesBegin = time.Date(0, time.July, 1, 0, 0, 0, 0, time.UTC)

func isTimeOfDay(t time.Time) bool { return t.Before(datesBegin) }

// checkDated refuses a value that has a time of day in it, which would be written with a date that nobody gave.
func checkDated(v any) error {
	undated := func(leaf any) bool {
		t, ok := leaf.(time.Time)
		return ok && isTimeOfDay(t)
	}
	if hasLeaf(v, undated) {
		return errNoDate
	}
	return nil
}

// timeFormat is a value.TimeFormat that can be a key.
type timeFormat struct{ unit, layout, zone string }

// dateFormat reads the arguments of date, whose second is a layout or a unit.
func dateFormat(layout, zone string) timeFormat {
	if value.IsUnit(layout) {
		return timeFormat{unit: layout, zone: zone}
	}
	return timeFormat{layout: layout, zone: zone}
}

func (f timeFormat) parser() (*value.TimeParser, error) {
	if len(f.layout) > maxLayout {
		return nil, fmt.Errorf("the layout %.40q has %d bytes; the limit is %d", f.layout, len(f.layout), maxLayout)
	}
	return value.NewTimeParser(value.TimeFormat{Unit: f.unit, Layout: f.layout, Zone: f.zone, TimeOfDay: true})
}

// keptParser returns the parser of a format that came from the data.
func (e *Expression) keptParser(f timeFormat) (*value.TimeParser, error) {
	if err := e.meter.spend(stepsPerParser); err != nil {
		return nil, err
	}
	if parser, ok := e.parsers[f]; ok {
		return parser, nil
	}
	// The text may be a small part of a large value, which must not be kept alive.
	f = timeFormat{strings.Clone(f.unit), strings.Clone(f.layout), strings.Clone(f.zone)}
	parser, err := f.parser()
	if err != nil {
		return nil, err
	}
	if e.parsers == nil || len(e.parsers) == maxParsers {
		e.parsers = map[timeFormat]*value.TimeParser{}
	}
	e.parsers[f] = parser
	return parser, nil
}

// date is date(x, layout, zone), with arguments that are not constant.
func (e *Expression) date(args ...any) (any, error) {
	var settings [2]string
	for i, arg := range args[1:min(len(args), 3)] {
		text, ok := bytesAsText(arg).(string)
		if !ok {
			return nil, expected([]string{"a layout or a unit", "the name of a zone"}[i], arg)
		}
		settings[i] = text
	}
	format := dateFormat(settings[0], settings[1])
	parser, err := e.keptParser(format)
	if err != nil {
		return nil, err
	}
	return e.parseTime(valueOf(args[0]), format, parser)
}

func (e *Expression) parseTime(v *Value, format timeFormat, parser *value.TimeParser) (any, error) {
	if _, ok := v.boxed.(time.Time); ok {
		return v.boxed, nil
	}
	s, ok := v.Scalar()
	if !ok {
		s, _ = asScalar(v.boxed)
	}
	if s.Kind() == value.KindNil {
		return nil, expected("text, a number or a time", v.Any())
	}
	t, err := parser.Parse(s)
	if text, _ := s.Text(); err != nil && format.layout == "" && isClock(text) {
		return e.date(v.Any(), time.TimeOnly, format.zone)
	}
	if err != nil {
		return nil, err
	}
	e.timeOfDay = e.timeOfDay || isTimeOfDay(t)
	return t, nil
}

// isClock reports whether text starts as 15:04:05 does, which date takes with no layout.
func isClock(text []byte) bool {
	return len(text) >= len(time.TimeOnly) && text[2] == ':' && text[5] == ':'
}

// format is t.Format(layout), with a layout that is not constant.
func (e *Expression) format(args ...any) (any, error) {
	layout, ok := bytesAsText(args[1]).(string)
	if !ok {
		return nil, expected("a layout", args[1])
	}
	if _, err := e.keptParser(timeFormat{layout: layout}); err != nil {
		return nil, err
	}
	return formatTime(args[0], layout)
}

// formatTime takes a time and a layout that has been checked.
func formatTime(args ...any) (any, error) {
	t, ok := args[0].(time.Time)
	if !ok {
		return nil, expected("a time", args[0])
	}
	layout := args[1].(string)
	text := t.Format(layout)
	if isTimeOfDay(t) && text != t.AddDate(1, 1, 1).Format(layout) {
		return nil, errNoDate
	}
	return text, nil
}

// dateMethods are the methods of a time whose result shows its date.
var dateMethods = []string{
	"Year", "Month", "Day", "Weekday", "YearDay", "ISOWeek", "Date", "Unix", "UnixMilli", "UnixMicro", "UnixNano",
	"String", "GoString", "MarshalText", "MarshalJSON", "AppendText", "AppendFormat",
}

// receiver returns a function that refuses a value if this method may not be called on it. Those of a decimal are for Go
// programs, and lead to work that is not metered.
func receiver(method string) func(any) error {
	showsDate := slices.Contains(dateMethods, method)
	return func(v any) error {
		switch v := v.(type) {
		case value.Decimal:
			return fmt.Errorf("a decimal has no method %.80s", method)
		case time.Time:
			if showsDate && isTimeOfDay(v) {
				return errNoDate
			}
		}
		return nil
	}
}

// timeParts are the usual methods of a time. The others are looked up by reflection, for every record.
var timeParts = map[string]func(time.Time) any{
	"Year": boxed(time.Time.Year), "Month": boxed(time.Time.Month), "Day": boxed(time.Time.Day), "Weekday": boxed(time.Time.Weekday),
	"Hour": boxed(time.Time.Hour), "Minute": boxed(time.Time.Minute), "Second": boxed(time.Time.Second), "UTC": boxed(time.Time.UTC),
	"Unix": boxed(time.Time.Unix), "UnixMilli": boxed(time.Time.UnixMilli),
}

func boxed[T any](method func(time.Time) T) func(time.Time) any {
	return func(t time.Time) any { return withInts(method(t)) }
}

func partOfTime(method string, part func(time.Time) any) function {
	check := receiver(method)
	return func(args ...any) (any, error) {
		t, ok := args[0].(time.Time)
		if !ok {
			return nil, expected("a time", args[0])
		}
		return part(t), check(args[0])
	}
}

// timeOperators are the methods that take another time. Go's own would let a time of day stand for a time.
var timeOperators = map[string]operator{
	"Before": ordering("<"), "After": ordering(">"), "Equal": ordering("=="), "Sub": subtract.apply,
	"Compare": func(a, b any) (any, error) { return compare(a, b) },
}

func ofTimes(apply operator) function {
	return func(args ...any) (any, error) {
		for _, arg := range args {
			if _, ok := arg.(time.Time); !ok {
				return nil, expected("a time", arg)
			}
		}
		return apply(args[0], args[1])
	}
}

func now(args ...any) (any, error) {
	if len(args) == 0 {
		return time.Now().UTC(), nil
	}
	return time.Now().In(args[0].(*time.Location)), nil
}

func toZone(args ...any) (any, error) {
	name, ok := bytesAsText(args[0]).(string)
	if !ok {
		return nil, expected("the name of a zone", args[0])
	}
	return value.Zone(name)
}

func toDuration(args ...any) (any, error) {
	switch v := bytesAsText(args[0]).(type) {
	case time.Duration:
		return v, nil
	case string:
		return value.ParseDuration(v)
	}
	return nil, expected(`text such as "90s"`, args[0])
}
