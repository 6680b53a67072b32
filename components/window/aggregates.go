package window

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"

	"github.com/galestream/gale/topology"
)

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
