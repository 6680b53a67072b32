package window

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// Bolt computes ready-made aggregates for each window.
type Bolt struct {
	Span
	Aggregates []Aggregate `json:"aggregates,omitempty" doc:"Each gives one field of a result. The default is a count"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Aggregates the tuples of each key in tumbling, sliding, session or counted windows. It emits the key, the window's start and end, and the aggregates."
}

// Op is a way to aggregate. All pass over a tuple whose field is nil. Where values are added or ranked, text that is
// a number counts as that number, and blank text as nil.
type Op string

// The ops.
const (
	// Count counts the tuples, or those with a value in Field.
	Count Op = "count"
	// Sum adds numbers exactly. A sum of decimals keeps their places, and a sum of integers beyond 64 bits is text.
	Sum Op = "sum"
	// Min and Max compare numbers, times or text.
	Min Op = "min"
	Max Op = "max"
	// Mean gives the float that is nearest to the exact average, or a duration for durations.
	Mean Op = "mean"
	// Top lists the most frequent values of Field or, given By, the tuples in which that is largest.
	Top Op = "top"
)

var ops = []Op{Count, Sum, Min, Max, Mean, Top}

// Order says how Min, Max and Top compare text. By default, text that is a number or a time counts as one.
type Order string

// TextOrder compares all text byte by byte, which suits ids and names.
const TextOrder Order = "text"

const (
	defaultTop = 10
	maxTop     = 1000
)

// Aggregate is one field of a Bolt's results.
type Aggregate struct {
	Op    Op     `json:"op" doc:"Required. One of count, sum, min, max, mean and top"`
	Field string `json:"field,omitempty" doc:"The field to aggregate. A count needs none"`
	By    string `json:"by,omitempty" doc:"What top ranks by. By default, how often a value occurs"`
	N     int    `json:"n,omitempty" doc:"The length of top's list, up to 1,000. 10 by default"`
	Order Order  `json:"order,omitempty" doc:"For min, max and top: text compares all text as text. By default, text that is a number or a time counts as one"`
	As    string `json:"as,omitempty" doc:"The name of the result. By default the op and the field, as in sum_price"`
}

func (a Aggregate) name() string {
	if field := cmp.Or(a.Field, a.By); a.As == "" && field != "" {
		return string(a.Op) + "_" + field
	}
	return cmp.Or(a.As, string(a.Op))
}

// stateName leaves out Order, so that an update which sets it keeps what the open windows hold.
func (a Aggregate) stateName() string {
	return pane.StateName(string(a.Op), a.Field, a.By, strconv.Itoa(cmp.Or(a.N, defaultTop)))
}

func (a Aggregate) check(path string, inputs []topology.Source) error {
	switch {
	case !slices.Contains(ops, a.Op):
		return setting.Errorf(path+".op", "unknown op %.80q; use one of %q", a.Op, ops)
	case a.Op != Top && a.By != "":
		return setting.Errorf(path+".by", "only top takes by; for a %s for each value of a field, group the input by that field", a.Op)
	case a.Op != Top && a.N != 0:
		return setting.Errorf(path+".n", "only top takes n")
	case a.Order != "" && a.Op != Min && a.Op != Max && a.Op != Top:
		return setting.Errorf(path+".order", "only min, max and top take order")
	case a.Order != "" && a.Order != TextOrder:
		return setting.Errorf(path+".order", "unknown order %.80q; use %s, or leave it out", a.Order, TextOrder)
	case a.N < 0 || a.N > maxTop:
		return setting.Errorf(path+".n", "%d is out of range; it must be from 1 to %d", a.N, maxTop)
	case a.Op != Count && a.Field == "" && a.By == "":
		return setting.Errorf(path+".field", "%s needs a field, among %q", a.Op, inputs[0].Available)
	}
	return cmp.Or(setting.CheckOptionalField(inputs, path+".field", a.Field), setting.CheckOptionalField(inputs, path+".by", a.By))
}

func (a Aggregate) column(s storage, name string) column {
	n, field := cmp.Or(a.N, defaultTop), pane.Field{Name: a.Field}
	switch {
	case a.Op == Count:
		return &packed[int64]{folded: counting(a.Field).column(s, name), packing: &countPacking{field}}
	case a.Op == Sum:
		return &packed[total]{folded: summing(a, total.sum).column(s, name), packing: &sumPacking{field: field}}
	case a.Op == Mean:
		return &packed[total]{folded: summing(a, total.mean).column(s, name), packing: &sumPacking{field: field, mean: true}}
	case a.Op != Top:
		o := newOrdering(s.task, a)
		return &packed[scalar]{folded: extreme(o).column(s, name), packing: extremePacking{o}}
	case a.By != "":
		return newLargest(s, name, a, n)
	}
	return newFrequent(s, name, a, n)
}

func (b Bolt) aggregates() []Aggregate {
	if len(b.Aggregates) == 0 {
		return []Aggregate{{Op: Count}}
	}
	return b.Aggregates
}

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	p, err := b.plan(inputs)
	if err != nil {
		return topology.Declaration{}, err
	}
	fields, states := p.leading(), []string{}
	for i, a := range b.aggregates() {
		path := fmt.Sprintf("aggregates[%d]", i)
		if err := a.check(path, inputs); err != nil {
			return topology.Declaration{}, err
		}
		if first := slices.Index(states, a.stateName()); first >= 0 {
			return topology.Declaration{}, setting.Errorf(path, "it computes the same as aggregates[%d]", first)
		}
		if slices.Contains(fields, a.name()) {
			return topology.Declaration{}, setting.Errorf(path+".as", "the result already has a field %.80q; give this one another name with as", a.name())
		}
		fields, states = append(fields, a.name()), append(states, a.stateName())
	}
	return p.declare(fields), nil
}

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	bolt, err := open(task, b.Span, func(to *aggregator) {
		for _, a := range b.aggregates() {
			name := to.StateName(a.stateName())
			to.addColumn(name, a.column(to.storage, name))
		}
	})
	if err == nil {
		dropRemovedAggregates(task)
	}
	return bolt, err
}

// dropRemovedAggregates frees the states that only earlier settings had. An update that changes the windows
// themselves does not get this far. A Fold's accumulators are the user's to give up.
func dropRemovedAggregates(task topology.Task) {
	for _, name := range topology.UnopenedStates(task) {
		if cellsName.MatchString(name) || pane.IsStateName(name) && !strings.HasPrefix(name, accumulators(0)) {
			topology.DropState(task, name)
		}
	}
}

func counting(field string) Fold[int64] {
	return Fold[int64]{
		Add: func(n *int64, in topology.Tuple) error {
			if field == "" || !in.Field(field).IsNil() {
				*n++
			}
			return nil
		},
		Merge:  func(n *int64, later int64) { *n += later },
		Result: func(n int64) []any { return []any{n} },
	}
}
