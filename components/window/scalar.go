package window

import (
	"cmp"
	"math/big"
	"time"

	"github.com/galestream/gale/topology"
)

// kind is stored, and orders values of different kinds. Numbers go by their size first.
type kind uint8

const (
	nothing kind = iota
	signed
	unsigned
	floating
	instant
	text
	other
)

// scalar is any value, in a form that can be ordered and kept in managed state.
type scalar struct {
	Kind kind `json:"kind"`
	// Int has an integer's bits, or a time's seconds, whose nanoseconds are then in Float.
	Int   int64   `json:"int,omitempty"`
	Float float64 `json:"float,omitempty"`
	// Text is text, or any other value as Value.AppendKey gives it.
	Text string `json:"text,omitempty"`
}

func scalarOf(value topology.Value) scalar {
	switch v := value.Any().(type) {
	case nil:
		return scalar{}
	case int64:
		return scalar{Kind: signed, Int: v}
	case uint64:
		return scalar{Kind: unsigned, Int: int64(v)}
	case float64:
		if finite(v) {
			return scalar{Kind: floating, Float: v}
		}
	case time.Time:
		return scalar{Kind: instant, Int: v.Unix(), Float: float64(v.Nanosecond())}
	case string:
		return scalar{Kind: text, Text: v}
	}
	return scalar{Kind: other, Text: string(value.AppendKey(nil))}
}

// unkey returns the value that Value.AppendKey made key of.
func unkey(key string) topology.Value {
	tuple, err := topology.Unpack([]string{"value"}, key)
	if err != nil {
		panic(err)
	}
	return tuple.At(0)
}

func (s scalar) value() any {
	switch s.Kind {
	case signed:
		return s.Int
	case unsigned:
		return uint64(s.Int)
	case floating:
		return s.Float
	case instant:
		return time.Unix(s.Int, int64(s.Float)).UTC()
	case text:
		return s.Text
	case other:
		return unkey(s.Text)
	}
	return nil
}

func (s scalar) isNumber() bool { return s.Kind >= signed && s.Kind <= floating }

func (s scalar) exact() *big.Float {
	switch s.Kind {
	case signed:
		return new(big.Float).SetInt64(s.Int)
	case unsigned:
		return new(big.Float).SetUint64(uint64(s.Int))
	}
	return big.NewFloat(s.Float)
}

// compare is a total order, so that no result depends on the order in which tuples came.
func (s scalar) compare(o scalar) int {
	if s.Kind != o.Kind && s.isNumber() && o.isNumber() {
		return cmp.Or(s.exact().Cmp(o.exact()), cmp.Compare(s.Kind, o.Kind))
	}
	// Unsigned integers all have their top bit set, so their order is that of their bits as signed ones.
	return cmp.Or(cmp.Compare(s.Kind, o.Kind), cmp.Compare(s.Int, o.Int), cmp.Compare(s.Float, o.Float), cmp.Compare(s.Text, o.Text))
}
