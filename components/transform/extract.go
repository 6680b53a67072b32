package transform

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/pattern"
	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// UnmatchedStream is where an Extract sends the tuples that its pattern does not match.
const UnmatchedStream = "unmatched"

const maxPatternLength = 16 << 10

var errUnmatched = errors.New("the pattern does not match it, and no bolt reads the stream " + UnmatchedStream)

// Extract takes fields from text, with the first match of a regular expression. It emits the input's fields that
// it keeps, and then one for each named group. A tuple with no match goes to UnmatchedStream if a bolt reads that,
// and is otherwise a bad record.
type Extract struct {
	Field   string          `json:"field,omitempty" doc:"The field that holds the text. The input's first by default."`
	Pattern string          `json:"pattern" doc:"Required. A regular expression in Go's syntax, in which each named group becomes a field."`
	Types   map[string]Type `json:"types,omitempty" doc:"The types of groups, by name: text, int, decimal, float, bool or time. A group is text by default."`
	Keep    bool            `json:"keep,omitempty" doc:"Emits the input's fields first, except those with the name of a group. False by default."`
	Drop    []string        `json:"drop,omitempty" doc:"Keeps all the input's fields except these. None by default."`
}

// About describes it for `gale components`.
func (Extract) About() string {
	return "Matches a regular expression against a field, and emits its named groups. Tuples that do not match go to the stream unmatched."
}

// Declare implements topology.BoltType.
func (e Extract) Declare(sources []topology.Source) (topology.Declaration, error) {
	b, err := e.build(nil, sources)
	if err != nil {
		return topology.Declaration{}, err
	}
	types := map[string]Type{}
	for _, g := range b.groups {
		types[g.name] = cmp.Or(g.converter.Type, Text)
	}
	d := schema.Declare(b.fields, types, "")
	d.Streams = append(d.Streams, topology.Stream{Name: UnmatchedStream, Fields: b.in.fields})
	return d, nil
}

// OpenBolt implements topology.BoltType.
func (e Extract) OpenBolt(task topology.Task) (topology.Bolt, error) {
	b, err := e.build(task, graph.Inputs(task))
	if err != nil {
		return nil, topology.Fatal(err)
	}
	b.unmatchedRead, b.unmatched = graph.IsRead(task, UnmatchedStream), task.Counter(UnmatchedStream)
	return b, nil
}

// build takes a nil task to check the settings.
func (e Extract) build(task topology.Task, sources []topology.Source) (*extractor, error) {
	if err := setting.CheckTextField(sources, e.Field, "parse"); err != nil {
		return nil, err
	}
	if len(e.Pattern) > maxPatternLength {
		return nil, setting.Errorf("pattern", "the pattern has %d bytes; the limit is %d", len(e.Pattern), maxPatternLength)
	}
	matcher, err := pattern.Compile(e.Pattern)
	if err != nil {
		return nil, setting.Errorf("pattern", "%.300v", err)
	}
	b := &extractor{field: e.Field, pattern: matcher}
	var names []string
	for number, name := range matcher.Names() {
		if i := slices.Index(names, name); i >= 0 {
			b.groups[i].numbers = append(b.groups[i].numbers, number)
		} else if name != "" {
			names, b.groups = append(names, name), append(b.groups, group{name: name, numbers: []int{number}})
		}
	}
	if len(names) == 0 {
		return nil, setting.Errorf("pattern", `an extract bolt needs a pattern with named groups, as in (?P<status>\d+)`)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Types)) {
		if !slices.Contains(names, name) {
			return nil, setting.Errorf("types", "unknown group %.80q; the pattern has %q", name, names)
		}
	}
	converters, err := schema.Converters(task, names, e.Types)
	if err != nil {
		return nil, err
	}
	for i, c := range converters {
		b.groups[i].converter = c
	}
	b.shape, err = newShape(newInput(sources), names, e.Keep, e.Drop)
	return b, err
}

type extractor struct {
	shape
	field         string
	pattern       *pattern.Matcher
	groups        []group
	unmatchedRead bool
	unmatched     *topology.Counter
}

type group struct {
	name string
	// numbers has several if alternatives share the name.
	numbers   []int
	converter value.Converter
	// value is that of the current tuple.
	value value.Scalar
}

// read takes the value from the first alternative that took part in the match. It is nil if none did.
func (g *group) read(text []byte, match []int) (err error) {
	g.value = value.Scalar{}
	i := slices.IndexFunc(g.numbers, func(n int) bool { return match[2*n] >= 0 })
	if i < 0 {
		return nil
	}
	captured := text[match[2*g.numbers[i]]:match[2*g.numbers[i]+1]]
	g.value, err = g.converter.Convert(value.OfText(captured))
	if err != nil {
		return topology.BadRecord(fmt.Errorf("group %q: %w", g.name, err))
	}
	return nil
}

func (e *extractor) Execute(t topology.Tuple, out topology.Output) error {
	e.in.take(t)
	text, err := e.in.text(e.field)
	if err != nil {
		return err
	}
	match := e.pattern.Find(text)
	if match == nil {
		e.unmatched.Add(1)
		if !e.unmatchedRead {
			return topology.BadRecord(errUnmatched)
		}
		e.in.forward(out.Stream(UnmatchedStream))
		return nil
	}
	for i := range e.groups {
		if err := e.groups[i].read(text, match); err != nil {
			return err
		}
	}
	row := e.row(out)
	for i := range e.groups {
		row.Scalar(e.groups[i].value)
	}
	return topology.BadRecord(row.TryEmit())
}

// Type is what an Extract makes of a group's text, as by value.Converter. A group that is blank is nil, unless it is Text.
type Type = value.Type

// The types.
const (
	Text    = value.TypeText
	Int     = value.TypeInt
	Decimal = value.TypeDecimal
	Float   = value.TypeFloat
	Bool    = value.TypeBool
	Time    = value.TypeTime
)
