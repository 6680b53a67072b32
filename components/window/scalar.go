package window

import (
	"cmp"
	"math"
	"strings"
	"time"
	"unsafe"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// kind is a stored format.
type kind uint8

const (
	nothing kind = iota
	signed
	unsigned
	floating
	instant
	text
	other
	decimal
	duration
)

// scalar is any value, in a form that managed state can keep with no allocation.
type scalar struct {
	Kind kind `json:"kind"`
	// Offset is a time's.
	Offset  int32  `json:"offset,omitempty"`
	Decimal digits `json:"decimal,omitempty"`
	// Int has an integer's bits, a duration, or a time's seconds, whose nanoseconds are then in Float.
	Int   int64   `json:"int,omitempty"`
	Float float64 `json:"float,omitempty"`
	// Text is text, or the encoding of any other value.
	Text string `json:"text,omitempty"`
}

// digits is a decimal that omitempty keeps even if it is 0.00. It is stored as a decimal, and not in parts, so that a
// worker which knows no decimals refuses the state.
type digits struct {
	Value value.Decimal `json:"value"`
}

func (d digits) IsZero() bool { return d == digits{} }

// IsZero lets omitempty leave out nil.
func (s scalar) IsZero() bool { return s.Kind == nothing }

// scalarOf returns a view of a field, which is valid as long as its tuple is. Store its clone.
func scalarOf(field topology.Value) scalar {
	s := pack(field.Scalar())
	if s.Kind == other {
		encoded, _ := field.MarshalMsgpack() // it cannot fail
		s.Text = view(encoded)
	}
	return s
}

// view returns bytes as a string, which is valid until they change.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (s scalar) clone() scalar {
	s.Text = strings.Clone(s.Text)
	return s
}

// pack gives the kind other, with no contents, for all but nil, finite numbers, times and text.
func pack(v value.Scalar) scalar {
	switch v.Kind() {
	case value.KindNil:
		return scalar{}
	case value.KindInt:
		if n, ok := v.Int(); ok {
			return scalar{Kind: signed, Int: n}
		}
		n, _ := v.Uint()
		return scalar{Kind: unsigned, Int: int64(n)}
	case value.KindDuration:
		n, _ := v.Int()
		return scalar{Kind: duration, Int: n}
	case value.KindDecimal:
		d, _ := v.Decimal()
		return scalar{Kind: decimal, Decimal: digits{d}}
	case value.KindFloat:
		if f, _ := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return scalar{Kind: floating, Float: f}
		}
	case value.KindTime:
		t, _ := v.Time()
		return scalar{Kind: instant, Int: t.Unix(), Float: float64(t.Nanosecond()), Offset: int32(value.Offset(t))}
	case value.KindText:
		b, _ := v.Text()
		return scalar{Kind: text, Text: view(b)}
	}
	return scalar{Kind: other}
}

// unpack is the inverse of pack. It gives nil for the kind other.
func (s *scalar) unpack() value.Scalar {
	switch s.Kind {
	case signed:
		return value.OfInt(s.Int)
	case unsigned:
		return value.OfUint(uint64(s.Int))
	case duration:
		return value.OfDuration(time.Duration(s.Int))
	case decimal:
		return value.OfDecimal(s.Decimal.Value)
	case floating:
		return value.OfFloat(s.Float)
	case instant:
		return value.OfTime(time.Unix(s.Int, int64(s.Float)).In(value.FixedZone(int(s.Offset))))
	case text:
		return value.OfText(unsafe.Slice(unsafe.StringData(s.Text), len(s.Text)))
	}
	return value.Scalar{}
}

// decoded returns the value that has an encoding, such as Value.AppendKey gives.
func decoded(encoding string) topology.Value {
	tuple, err := topology.Unpack([]string{"value"}, encoding)
	if err != nil {
		panic(err)
	}
	return tuple.At(0)
}

// result returns the value as it is emitted.
func (s scalar) result() any {
	if s.Kind == other {
		return decoded(s.Text)
	}
	return s.unpack().Any()
}

// preferred ranks the kinds that one value can have. The one that says most comes first.
var preferred = [...]int{duration: 1, decimal: 2, signed: 3, unsigned: 3, floating: 4, instant: 5, text: 6, other: 7, nothing: 8}

// compareSpelling chooses between equal values, such as 1.50 and 1.5 or one instant at two offsets, so that no result
// depends on which came first. The lesser is the one to keep: that with more digits, or with the greater offset.
func (s *scalar) compareSpelling(o *scalar) int {
	return cmp.Or(
		cmp.Compare(preferred[s.Kind], preferred[o.Kind]), cmp.Compare(exponentOf(s.Decimal.Value), exponentOf(o.Decimal.Value)),
		cmp.Compare(s.minus(), o.minus()), cmp.Compare(o.Offset, s.Offset), cmp.Compare(s.Text, o.Text),
	)
}

// minus tells -0 from 0.
func (s *scalar) minus() int {
	negative, _, _, _ := s.Decimal.Value.Parts()
	if negative || math.Signbit(s.Float) {
		return 1
	}
	return 0
}
