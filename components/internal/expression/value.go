package expression

import (
	"unsafe"

	"github.com/galestream/gale/topology/value"
)

// maxView is the longest text that is not boxed as soon as it is met. It bounds what Any copies, which is not metered.
const maxView = 256

// Value is what an expression, or a part of one, gives. Its text may be a view of the record's.
//
// Each node of a compiled expression has one for its result, and passes on a pointer, which costs far less than a copy.
// That is valid until the node is next evaluated.
type Value struct {
	// scalar has nil, a boolean, text, an int, a decimal or a float. For anything else its kind is KindOther.
	scalar value.Scalar
	// boxed is the same value, unless that would have taken an allocation.
	boxed any
	// listed says that it is among those that the next evaluation empties.
	listed bool
}

// Scalar returns a value of one of the common kinds, with no allocation.
func (v *Value) Scalar() (value.Scalar, bool) { return v.scalar, v.scalar.Kind() != value.KindOther }

// Any returns any value, in a type that a tuple can hold.
func (v *Value) Any() any {
	if v.boxed == nil && v.scalar.Kind() == value.KindText {
		v.boxed = box(v.scalar) // so that a variable is copied only once
	}
	if v.boxed != nil {
		return v.boxed
	}
	return box(v.scalar)
}

// box turns an integer into the int that the library's functions and Go's methods take.
func box(s value.Scalar) any {
	if n, ok := smallInteger(s); ok {
		return narrow(n)
	}
	return s.Any()
}

// smallInteger reports false for any other kind, and beyond an int64.
func smallInteger(s value.Scalar) (int64, bool) {
	if s.Kind() != value.KindInt {
		return 0, false
	}
	return s.Int()
}

func scalarOf(boxed any) value.Scalar {
	switch v := boxed.(type) {
	case nil:
		return value.Scalar{}
	case bool:
		return value.OfBool(v)
	case int:
		return value.OfInt(int64(v))
	case value.Decimal:
		return value.OfDecimal(v)
	case float64:
		return value.OfFloat(v)
	case string:
		return viewOf(v)
	}
	return value.OfKind(value.KindOther)
}

func valueOf(boxed any) *Value { return &Value{scalar: scalarOf(boxed), boxed: boxed} }

// These are shared, and never changed.
var nothing, yes, no = valueOf(nil), valueOf(true), valueOf(false)

func ofBool(b bool) *Value {
	if b {
		return yes
	}
	return no
}

// set takes one of the common kinds.
func (v *Value) set(s value.Scalar) *Value {
	v.scalar, v.boxed = s, nil
	return v
}

func (v *Value) setInt(n int) *Value { return v.set(value.OfInt(int64(n))) }

// put sets a Value to anything.
func (e *Expression) put(to *Value, boxed any) *Value { return e.hold(to, scalarOf(boxed), boxed) }

func (e *Expression) copy(to, from *Value) *Value { return e.hold(to, from.scalar, from.boxed) }

func (e *Expression) hold(to *Value, s value.Scalar, boxed any) *Value {
	to.scalar, to.boxed = s, boxed
	if !to.listed {
		to.listed, e.held = true, append(e.held, to)
	}
	return to
}

func (e *Expression) putText(to *Value, text string) *Value {
	if len(text) > maxView {
		return e.put(to, text)
	}
	return to.set(viewOf(text))
}

// viewOf and bytesOf are for callers that neither keep nor change the bytes.
func viewOf(text string) value.Scalar { return value.OfText(bytesOf(text)) }

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// text returns a view, which must not outlast the record.
func (v *Value) text() (string, bool) {
	view, ok := v.scalar.Text()
	return unsafe.String(unsafe.SliceData(view), len(view)), ok
}

func (v *Value) isNil() bool { return v.scalar.Kind() == value.KindNil }
