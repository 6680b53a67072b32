// Package join pairs the tuples of two streams that have the same key and lie in the same window.
package join

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// Late is the stream of the tuples whose windows had all closed. It has the fields of a result but for start and
// end, with nil for the other side's. If no bolt reads it they become dead letters.
const Late = pane.Late

// Kind says what becomes of a tuple with no match.
type Kind string

// The kinds.
const (
	// Inner gives only pairs. It is the default.
	Inner Kind = "inner"
	// Left also gives each left tuple that has no match in a window, with nil for the right's fields.
	Left Kind = "left"
)

// Bolt joins its first input, the left, to its second. Both need the fields grouping, whose fields are the key.
// A key with a nil in it matches nothing. If the sides' keys are of different kinds, such as text and numbers, the
// topology fails.
//
// A result has the key's fields as the left names them, the window's start and end, and the other fields of the left
// and of the right. A name that is taken gets the prefix left_ or right_. A pair is emitted as soon as its second
// tuple comes, once for each open window that holds both.
type Bolt struct {
	Kind      Kind              `json:"kind,omitempty" doc:"inner, the default, gives only pairs. left also gives each left tuple that has no match, with nil for the right's fields"`
	Size      topology.Duration `json:"size" doc:"Required. The length of a window"`
	Slide     topology.Duration `json:"slide,omitempty" doc:"The time from one window's start to the next's. By default, size"`
	Time      string            `json:"time,omitempty" doc:"The field that holds a tuple's event time. If the input is the results of other windows, write window. By default a tuple's time is when it arrives"`
	RightTime string            `json:"right_time,omitempty" doc:"The right input's time field, if it has another name"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Pairs the tuples of its first input with those of its second that have the same key and window. It emits the key, the window's start and end, and the other fields of both."
}

// The sides, as indexes of the inputs.
const (
	left = iota
	right
)

// plan is a Bolt checked against its inputs.
type plan struct {
	grid   pane.Grid
	inputs []pane.Input
	// fields are those of the late stream, of which the first keys are the key. The right's own begin at rights.
	fields       []string
	keys, rights int
}

func (b Bolt) plan(sources []topology.Source) (p plan, err error) {
	switch {
	case b.Kind != "" && b.Kind != Inner && b.Kind != Left:
		return p, setting.Errorf("kind", "unknown kind %.80q; use %s or %s", b.Kind, Inner, Left)
	case len(sources) != 2:
		return p, &topology.SpecError{Path: "inputs", Message: fmt.Sprintf("a join needs two inputs, the left and then the right, but has %d", len(sources))}
	case b.Time == "" && b.RightTime != "":
		return p, setting.Errorf("time", "with right_time set, the left input needs its time too, among %q", sources[left].Available)
	}
	p.grid, err = pane.GridOf(b.Size, b.Slide)
	if err != nil {
		return p, err
	}
	for side, source := range sources {
		timeSetting, time := "time", b.Time
		switch {
		case source.Grouping != topology.ByFields:
			return p, setting.InputErrorf(side, ".grouping", "a join needs the fields grouping, not %s; group by what is to match, among %q", source.Grouping, source.Available)
		case len(source.Fields) != len(sources[left].Fields):
			return p, setting.InputErrorf(side, ".fields", "the key is %q here but %q on the left; a join needs as many fields in both", source.Fields, sources[left].Fields)
		case side == right && (b.RightTime != "" || !slices.Contains(source.Available, time)):
			timeSetting, time = "right_time", cmp.Or(b.RightTime, time)
		}
		input, err := pane.InputOf(source, timeSetting, time)
		if err != nil {
			return p, err
		}
		p.inputs = append(p.inputs, input)
	}
	p.layOut()
	return p, nil
}

// checkTypes refuses a key whose kinds are known to differ.
func (p *plan) checkTypes() error {
	for field := range p.keys {
		m := mismatch{fatal: true}
		for side, in := range p.inputs {
			m.sides[side] = sighting{Field: field, Kind: declaredKinds[in.Types[in.Fields[field]]]}
		}
		if l, r := m.sides[left].Kind, m.sides[right].Kind; l != "" && r != "" && l != r {
			return setting.InputErrorf(right, fmt.Sprintf(".fields[%d]", field), "%s", p.describe(m))
		}
	}
	return nil
}

// layOut names the fields, and finds them in the inputs.
func (p *plan) layOut() {
	l, r := &p.inputs[left], &p.inputs[right]
	add := func(field string, inLeft, inRight int) {
		p.fields, l.Indexes, r.Indexes = append(p.fields, field), append(l.Indexes, inLeft), append(r.Indexes, inRight)
	}
	for i, field := range l.Fields {
		add(field, slices.Index(l.Available, field), slices.Index(r.Available, r.Fields[i]))
	}
	p.keys = len(p.fields)
	for i, field := range l.Available {
		if !slices.Contains(l.Fields, field) {
			add(field, i, -1)
		}
	}
	p.rights = len(p.fields)
	for i, field := range r.Available {
		if !slices.Contains(r.Fields, field) {
			add(field, -1, i)
		}
	}
	plain := slices.Concat(p.fields, []string{pane.Start, pane.End})
	for i, field := range p.fields {
		shared := slices.Contains(plain[:i], field) || slices.Contains(plain[i+1:], field)
		if !shared || i < p.keys && field != pane.Start && field != pane.End {
			continue
		}
		prefix := "left_"
		if i >= p.rights {
			prefix = "right_"
		}
		for slices.Contains(plain, field) || slices.Contains(p.fields, field) {
			field = prefix + field
		}
		p.fields[i] = field
	}
}

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	p, err := b.plan(inputs)
	if err != nil {
		return topology.Declaration{}, err
	}
	if err := p.checkTypes(); err != nil {
		return topology.Declaration{}, err
	}
	d := topology.Fields(slices.Insert(slices.Clone(p.fields), p.keys, pane.Start, pane.End)...)
	d.Streams = append(d.Streams, topology.Stream{Name: Late, Fields: p.fields})
	d.Stateful, d.NeedsEventTime = true, b.Time != ""
	d.StateShape = fmt.Sprintf("a join of %q and %q in %s", inputs[left].Available, inputs[right].Available, p.grid.Describe(p.inputs[left]))
	return d, nil
}

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	p, err := b.plan(graph.Inputs(task))
	if err != nil {
		return nil, err
	}
	return newJoiner(task, p, b.Kind == Left), nil
}
