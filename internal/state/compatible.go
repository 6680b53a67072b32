package state

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// typeCheck checks that stored values decode into a type with nothing lost. The library would skip a field that it
// does not know, and wrap a number that is too large. It goes by the values, so no schema has to be stored.
type typeCheck struct {
	// drop lists the paths of the fields that may be gone. dropped is set when a value has one.
	drop    []string
	dropped bool
	// path leads to the field that is being checked. Slices, maps and pointers add nothing to it.
	path []string
}

// check takes one value that wire.Size has accepted.
func (tc *typeCheck) check(s *shape, encoded []byte) error {
	stored, header, n := wire.Header(encoded)
	switch kind, body := s.Kind(), encoded[header:]; {
	case stored == wire.Nil:
		return nil
	case kind == reflect.Pointer && !s.decodes:
		return tc.check(s.elem, encoded)
	case s.Type == timeType && stored != wire.String:
		if _, isTime := wire.ToScalar(encoded).Time(); !isTime {
			return tc.mismatch(s, encoded)
		}
		return nil
	case s.Type == decimalType && isNumber(encoded):
		return nil
	case s.decodes:
	case losesDigitsAsFloat(encoded):
		return tc.mismatch(s, encoded)
	case stored == wire.Int && kind >= reflect.Int && kind <= reflect.Float64:
		if !holdsInteger(s.Type, encoded) {
			return tc.mismatch(s, encoded)
		}
		return nil
	case stored == wire.Map && kind == reflect.Struct:
		return tc.checkFields(s, body, n)
	case stored == wire.Map && kind == reflect.Map:
		return tc.checkItems(body, 2*n, s.key, s.elem)
	case stored == wire.Array && (kind == reflect.Slice || kind == reflect.Array && n <= s.Len()) && s.elem.Kind() != reflect.Uint8:
		return tc.checkItems(body, n, s.elem)
	case stored == wire.Array && kind == reflect.Struct && n == len(s.flatten().list):
		return tc.checkPositions(s.list, body)
	case stored == wire.String && kind == reflect.String, stored == wire.Bool && kind == reflect.Bool, stored == wire.Float && kind == reflect.Float64,
		stored == wire.Bytes && kind == reflect.Slice && s.elem.Kind() == reflect.Uint8:
		return nil
	}
	// The library either refuses what is left or reads it whole. Asking it here lets the error name the field.
	if err := wire.Decode(encoded, reflect.New(s.Type).Interface()); err != nil {
		return fmt.Errorf("%w (%w)", tc.mismatch(s, encoded), err)
	}
	return nil
}

func isNumber(encoded []byte) bool {
	_, finite := wire.ToScalar(encoded).Decimal()
	return finite
}

// losesDigitsAsFloat reports whether a value is a decimal that no float64 prints as. Any type but a decimal is given a float.
func losesDigitsAsFloat(encoded []byte) bool {
	stored := wire.ToScalar(encoded)
	if stored.Kind() != value.KindDecimal {
		return false
	}
	f, _ := stored.Float()
	order, _ := value.Compare(stored, value.OfFloat(f))
	return order != 0
}

// holdsInteger reports whether a type of number has a stored integer exactly.
func holdsInteger(t reflect.Type, encoded []byte) bool {
	signed, isSigned := wire.ToInt(encoded)
	switch t.Kind() {
	case reflect.Float32:
		return isSigned && equalsInteger(float64(float32(signed)), signed)
	case reflect.Float64:
		return isSigned && equalsInteger(float64(signed), signed)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return isSigned && !t.OverflowInt(signed)
	}
	unsigned, isUnsigned := wire.ToUint(encoded)
	return isUnsigned && !t.OverflowUint(unsigned)
}

func equalsInteger(f float64, n int64) bool { return f < math.MaxInt64 && int64(f) == n }

// checkItems checks n values against the shapes in turn.
func (tc *typeCheck) checkItems(body []byte, n int, turns ...*shape) error {
	for i := range n {
		var item []byte
		item, body = wire.Cut(body)
		if err := tc.check(turns[i%len(turns)], item); err != nil {
			return err
		}
	}
	return nil
}

func (tc *typeCheck) checkFields(s *shape, body []byte, n int) error {
	for range n {
		var key, encoded []byte
		key, body = wire.Cut(body)
		encoded, body = wire.Cut(body)
		name, isText := wire.Payload(key)
		if !isText {
			return tc.mismatch(s, key)
		}
		if known, ok := s.flatten().byKey[string(name)]; ok {
			if err := tc.checkField(known, encoded); err != nil {
				return err
			}
			continue
		}
		path := strings.Join(append(tc.path, string(name)), ".")
		if slices.Contains(tc.drop, path) {
			tc.dropped = true
		} else if !isZero(wire.ToExact(encoded)) {
			return fmt.Errorf("the field %s holds %s, but is gone; give it up with the option topology.DropField(%q)", path, show(encoded), path)
		}
	}
	return nil
}

// checkPositions checks a struct that was stored as an array.
func (tc *typeCheck) checkPositions(fields []field, body []byte) error {
	for _, known := range fields {
		var encoded []byte
		encoded, body = wire.Cut(body)
		if err := tc.checkField(known, encoded); err != nil {
			return err
		}
	}
	return nil
}

func (tc *typeCheck) checkField(known field, encoded []byte) error {
	// This refers to an earlier string of the value, and so cannot be decoded alone.
	if wire.KindOf(encoded) == wire.Extension && slices.Contains(known.Options, "intern") {
		return nil
	}
	tc.path = append(tc.path, known.Key)
	err := tc.check(known.shape, encoded)
	tc.path = tc.path[:len(tc.path)-1]
	return err
}

func (tc *typeCheck) mismatch(s *shape, encoded []byte) error {
	what := "the value"
	if len(tc.path) > 0 {
		what = "the field " + strings.Join(tc.path, ".")
	}
	return fmt.Errorf("%s holds %s, which does not fit %s", what, show(encoded), s.Type)
}

// isZero reports whether a stored value says no more than a missing one would.
func isZero(stored any) bool {
	if d, ok := stored.(value.Decimal); ok {
		return d.IsZero()
	}
	v := reflect.ValueOf(stored)
	if kind := v.Kind(); kind == reflect.Slice || kind == reflect.Map {
		return v.Len() == 0
	}
	return stored == nil || v.IsZero()
}

// show prints some stored values for an error.
func show(values []byte) string {
	var shown []string
	for len(values) > 0 {
		n, err := wire.Size(values)
		if err != nil {
			break
		}
		format := "%v"
		if wire.KindOf(values) == wire.String {
			format = "%q"
		}
		shown = append(shown, fmt.Sprintf(format, wire.ToExact(values[:n])))
		values = values[n:]
	}
	return fmt.Sprintf("%.80s", strings.Join(shown, ", "))
}
