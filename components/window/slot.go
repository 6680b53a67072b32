package window

import (
	"math"
	"time"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// slot is a small form of a ready-made aggregate's accumulator, which holds the usual values. The slots of a pane are
// stored together, so a tuple costs one lookup however many aggregates there are. What a slot cannot hold goes to the
// aggregate's own table.
//
// The zero slot is empty. What its numbers mean is a stored format: see the packings.
type slot [2]int64

// packing is how an aggregate with accumulators of type A uses a slot. A method that reports false has done nothing.
type packing[A any] interface {
	add(s *slot, in topology.Tuple) bool
	merge(s *slot, other slot) bool
	unpack(s slot) A
	// result is a shortcut for the result of what unpack gives.
	result(row *topology.Row, s slot) bool
}

// countPacking keeps the count in the first number. A field with no name counts every tuple.
type countPacking struct{ field pane.Field }

func (p *countPacking) add(s *slot, in topology.Tuple) bool {
	if p.field.Name == "" || !p.field.Of(in).IsNil() {
		s[0]++
	}
	return true
}

func (*countPacking) merge(s *slot, other slot) bool {
	s[0] += other[0]
	return true
}

func (*countPacking) unpack(s slot) int64 { return s[0] }

func (*countPacking) result(row *topology.Row, s slot) bool {
	row.Int(s[0])
	return true
}

// sumPacking keeps a sum's digits in the second number. The first has, from its lowest bit: how many of the digits are
// after the point, the kinds of the terms, and their number.
type sumPacking struct {
	field pane.Field
	mean  bool
}

const (
	placesMask = 1<<5 - 1
	hasDecimal = 1 << 5
	hasFloat   = 1 << 6
	oneTerm    = 1 << 7
	// maxPlaces is the greatest power of ten that an int64 holds.
	maxPlaces = 18
)

func (p *sumPacking) add(s *slot, in topology.Tuple) bool {
	v := p.field.Of(in).Scalar()
	number, _ := v.Number()
	term := slot{oneTerm}
	switch number.Kind() {
	case value.KindNil:
		return v.Kind() == value.KindNil || isBlank(v)
	case value.KindInt:
		n, fits := number.Int()
		return fits && p.merge(s, slot{oneTerm, n})
	case value.KindDecimal:
		term[0] |= hasDecimal
	case value.KindFloat:
		term[0] |= hasFloat
	default:
		return false
	}
	d, finite := number.Decimal()
	coefficient, places, fits := splitDecimal(d)
	term[0], term[1] = term[0]|places, coefficient
	return finite && fits && p.merge(s, term)
}

// splitDecimal is the inverse of value.NewDecimal, but for the sign of zero.
func splitDecimal(d value.Decimal) (coefficient, places int64, fits bool) {
	negative, hi, lo, exponent := d.Parts()
	coefficient = int64(lo)
	if negative {
		coefficient = -coefficient
	}
	return coefficient, int64(-exponent), hi == 0 && lo <= math.MaxInt64 && exponent <= 0 && exponent >= -maxPlaces
}

func (*sumPacking) merge(s *slot, other slot) bool {
	a, b, fits := s[1], other[1], true
	places, otherPlaces := s[0]&placesMask, other[0]&placesMask
	switch {
	case places < otherPlaces:
		a, fits = shiftLeft(a, otherPlaces-places)
	case places > otherPlaces:
		b, fits = shiftLeft(b, places-otherPlaces)
	}
	sum := a + b
	if !fits || (sum > a) != (b > 0) {
		return false
	}
	terms := s[0]/oneTerm + other[0]/oneTerm
	s[0], s[1] = terms*oneTerm|(s[0]|other[0])&(hasDecimal|hasFloat)|max(places, otherPlaces), sum
	return true
}

// shiftLeft multiplies by a power of ten.
func shiftLeft(n, places int64) (_ int64, fits bool) {
	for range places {
		if n > math.MaxInt64/10 || n < math.MinInt64/10 {
			return 0, false
		}
		n *= 10
	}
	return n, true
}

func (*sumPacking) unpack(s slot) total {
	places := s[0] & placesMask
	return total{
		N: s[0] / oneTerm, Decimals: value.NewDecimal(s[1], uint8(places)), Places: int16(places),
		HasDecimal: s[0]&hasDecimal != 0, HasFloat: s[0]&hasFloat != 0,
	}
}

func (p *sumPacking) result(row *topology.Row, s slot) bool {
	sum := value.NewDecimal(s[1], uint8(s[0]&placesMask))
	switch {
	case s[0] == 0:
		return false
	case p.mean:
		row.Float(sum.Ratio(value.NewDecimal(s[0]/oneTerm, 0)))
	case s[0]&hasFloat != 0:
		row.Float(sum.Float())
	case s[0]&hasDecimal != 0:
		row.Decimal(sum)
	default:
		row.Int(s[1])
	}
	return true
}

// extremePacking keeps a min or a max. The first number has the value's kind in its lowest byte, and above that a
// decimal's places or a time's offset. The second has an integer, a decimal's digits, a float's bits, or nanoseconds.
type extremePacking struct{ *ordering }

const (
	kindBits = 8
	// maxPackedSeconds bounds the times whose nanoseconds since 1970 an int64 holds.
	maxPackedSeconds = math.MaxInt64/int64(time.Second) - 1
)

func (p extremePacking) add(s *slot, in topology.Tuple) bool {
	v := p.field.Of(in).Scalar()
	if v.Kind() == value.KindText && !p.asText {
		if text, _ := v.Text(); !mayBeID(view(text)) {
			number, isNumber := v.Number()
			if isNumber {
				v = number
			}
		}
	}
	other, fits := slotOf(pack(v))
	return fits && p.merge(s, other)
}

func slotOf(v scalar) (_ slot, fits bool) {
	switch v.Kind {
	case nothing, signed, duration:
		return slot{int64(v.Kind), v.Int}, true
	case floating:
		return slot{int64(floating), int64(math.Float64bits(v.Float))}, true
	case decimal:
		coefficient, places, fits := splitDecimal(v.Decimal.Value)
		return slot{places<<kindBits | int64(decimal), coefficient}, fits && (coefficient != 0 || v.minus() == 0)
	case instant:
		nanoseconds := v.Int*int64(time.Second) + int64(v.Float)
		return slot{int64(v.Offset)<<kindBits | int64(instant), nanoseconds}, v.Int < maxPackedSeconds && v.Int > -maxPackedSeconds
	}
	return slot{}, false
}

func (p extremePacking) merge(s *slot, other slot) bool {
	switch {
	case other[0] == 0:
	case s[0] == 0:
		*s = other
	case s[0] != other[0] || kind(s[0]) == floating:
		if p.replaces(new(p.score(p.unpack(other))), p.unpack(*s)) {
			*s = other
		}
	case p.op == Min:
		s[1] = min(s[1], other[1])
	default:
		s[1] = max(s[1], other[1])
	}
	return true
}

func (extremePacking) unpack(s slot) scalar {
	switch k, rest := kind(s[0]), s[0]>>kindBits; k {
	case floating:
		return scalar{Kind: k, Float: math.Float64frombits(uint64(s[1]))}
	case decimal:
		return scalar{Kind: k, Decimal: digits{value.NewDecimal(s[1], uint8(rest))}}
	case instant:
		t := time.Unix(0, s[1])
		return scalar{Kind: k, Int: t.Unix(), Float: float64(t.Nanosecond()), Offset: int32(rest)}
	default:
		return scalar{Kind: k, Int: s[1]}
	}
}

func (p extremePacking) result(row *topology.Row, s slot) bool {
	row.Scalar(new(p.unpack(s)).unpack())
	return true
}
