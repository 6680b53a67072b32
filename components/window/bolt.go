package window

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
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

// Op is a way to aggregate. All pass over a tuple whose field is nil.
type Op string

// The ops.
const (
	// Count counts the tuples, or those with a value in Field.
	Count Op = "count"
	// Sum adds numbers. A sum of integers is exact, and one beyond 64 bits is given as decimal text.
	Sum Op = "sum"
	// Min and Max compare numbers, times or text.
	Min Op = "min"
	Max Op = "max"
	// Mean averages numbers.
	Mean Op = "mean"
	// Top lists the most frequent values of Field or, given By, the tuples in which that is largest.
	Top Op = "top"
)

var ops = []Op{Count, Sum, Min, Max, Mean, Top}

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
	As    string `json:"as,omitempty" doc:"The name of the result. By default the op and the field, as in sum_price"`
}

func (a Aggregate) name() string {
	if field := cmp.Or(a.Field, a.By); a.As == "" && field != "" {
		return string(a.Op) + "_" + field
	}
	return cmp.Or(a.As, string(a.Op))
}

func (a Aggregate) stateName() string {
	return pane.StateName(string(a.Op), a.Field, a.By, cmp.Or(a.N, defaultTop))
}

func (a Aggregate) check(path string, inputs []topology.Source) error {
	switch {
	case !slices.Contains(ops, a.Op):
		return setting.Errorf(path+".op", "unknown op %.80q; use one of %q", a.Op, ops)
	case a.Op != Top && a.By != "":
		return setting.Errorf(path+".by", "only top takes by; for a %s for each value of a field, group the input by that field", a.Op)
	case a.Op != Top && a.N != 0:
		return setting.Errorf(path+".n", "only top takes n")
	case a.N < 0 || a.N > maxTop:
		return setting.Errorf(path+".n", "%d is out of range; it must be from 1 to %d", a.N, maxTop)
	case a.Op != Count && a.Field == "" && a.By == "":
		return setting.Errorf(path+".field", "%s needs a field, among %q", a.Op, inputs[0].Available)
	}
	return cmp.Or(setting.CheckOptionalField(inputs, path+".field", a.Field), setting.CheckOptionalField(inputs, path+".by", a.By))
}

func (a Aggregate) column(task topology.Task, name string) column {
	n := cmp.Or(a.N, defaultTop)
	switch {
	case a.Op == Count:
		return counting(a.Field).column(task, name)
	case a.Op == Sum:
		return summing(a, total.sum).column(task, name)
	case a.Op == Mean:
		return summing(a, total.mean).column(task, name)
	case a.Op != Top:
		return extreme(a).column(task, name)
	case a.By != "":
		return newLargest(task, name, a, n)
	}
	return newFrequent(task, name, a.Field, n)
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
	bolt, err := open(task, b.Span, func(name func(string) string) (columns []column) {
		for _, a := range b.aggregates() {
			columns = append(columns, a.column(task, name(a.stateName())))
		}
		return columns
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
		if pane.IsStateName(name) && !strings.HasPrefix(name, accumulators(0)) {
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

// total adds integers in 128 bits, which no number of tuples that can be counted overflows, and floats apart from them.
type total struct {
	N        int64   `json:"n"`
	High     int64   `json:"high,omitempty"`
	Low      uint64  `json:"low,omitempty"`
	Floats   float64 `json:"floats,omitempty"`
	HasFloat bool    `json:"has_float,omitempty"`
}

func summing(a Aggregate, result func(total) any) Fold[total] {
	return Fold[total]{
		Add: func(t *total, in topology.Tuple) error {
			switch v := in.Field(a.Field).Any().(type) {
			case nil:
			case int64:
				t.merge(total{N: 1, High: v >> 63, Low: uint64(v)})
			case uint64:
				t.merge(total{N: 1, Low: v})
			case float64:
				if !finite(v) {
					return wrongType(a.Op, in, a.Field, "finite numbers")
				}
				t.merge(total{N: 1, Floats: v, HasFloat: true})
			default:
				return wrongType(a.Op, in, a.Field, "numbers")
			}
			return nil
		},
		Merge: (*total).merge,
		Result: func(t total) []any {
			if t.N == 0 {
				return []any{nil}
			}
			return []any{result(t)}
		},
	}
}

func (t *total) merge(o total) {
	low, carry := bits.Add64(t.Low, o.Low, 0)
	*t = total{t.N + o.N, t.High + o.High + int64(carry), low, t.Floats + o.Floats, t.HasFloat || o.HasFloat}
}

func (t total) integers() *big.Int {
	n := big.NewInt(t.High)
	return n.Add(n.Lsh(n, 64), new(big.Int).SetUint64(t.Low))
}

func (t total) float() float64 {
	f, _ := t.integers().Float64()
	return f + t.Floats
}

func (t total) sum() any {
	switch {
	case t.HasFloat:
		return t.float()
	case t.High == int64(t.Low)>>63:
		return int64(t.Low)
	case t.High == 0:
		return t.Low
	}
	return t.integers().String()
}

func (t total) mean() any { return t.float() / float64(t.N) }

func extreme(a Aggregate) Fold[scalar] {
	merge := func(best *scalar, v scalar) {
		if v.Kind != nothing && (best.Kind == nothing || (v.compare(*best) > 0) == (a.Op == Max)) {
			*best = v
		}
	}
	return Fold[scalar]{
		Add: func(best *scalar, in topology.Tuple) error {
			v, err := ordered(a.Op, in, a.Field)
			if err == nil {
				merge(best, v)
			}
			return err
		},
		Merge:  merge,
		Result: func(best scalar) []any { return []any{best.value()} },
	}
}

// ordered reads a field that is to be compared.
func ordered(op Op, in topology.Tuple, field string) (scalar, error) {
	v := scalarOf(in.Field(field))
	if v.Kind == other {
		return v, wrongType(op, in, field, "finite numbers, times or text")
	}
	return v, nil
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func wrongType(op Op, in topology.Tuple, field, want string) error {
	v := in.Field(field).Any()
	if text, ok := v.(string); ok {
		v = fmt.Sprintf("the text %.60q", text)
	}
	return topology.BadRecord(fmt.Errorf("%s takes %s, but field %q holds %.80s", op, want, field, fmt.Sprint(v)))
}
