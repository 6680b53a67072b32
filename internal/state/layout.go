package state

import (
	"bytes"
	"reflect"
	"slices"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// layout says where the parts of a flat type are, so that its values are encoded and decoded with no reflection. The
// bytes are the library's.
type layout struct {
	reflect.Type
	kind reflect.Kind
	size uintptr
	// item is an array's, and members a struct's.
	item    *layout
	members []member
}

type member struct {
	*layout
	offset uintptr
	// key is the encoded name.
	key []byte
	// omitEmpty leaves out a zero value. judges says that the type's own IsZero says what that is.
	omitEmpty, judges bool
}

type zeroer interface{ IsZero() bool }

// decimalKind stands for value.Decimal. No stored type has this kind.
const decimalKind = reflect.Invalid

// maxParts is the most members or items that a header of one byte announces.
const maxParts = 15

// layoutOf returns nil for a type that is left to the library.
func layoutOf(s *shape) *layout {
	l := partsOf(s)
	if l == nil {
		return nil
	}
	// A program can tell the library how to encode a type.
	zero := reflect.New(s.Type)
	if want, err := wire.AppendAny(nil, zero.Interface()); err != nil || !bytes.Equal(l.encode(nil, zero.UnsafePointer()), want) {
		return nil
	}
	return l
}

func partsOf(s *shape) *layout {
	l := &layout{Type: s.Type, kind: s.Kind(), size: s.Size()}
	switch {
	case s.Type == decimalType:
		l.kind = decimalKind
	case !s.flat || s.encodes || s.decodes || s.Type == timeType || l.kind == reflect.Float32:
		return nil
	case l.kind == reflect.Array:
		l.item = partsOf(s.elem)
		if l.item == nil || l.item.kind == reflect.Uint8 || s.Len() > maxParts {
			return nil
		}
	case l.kind == reflect.Struct:
		for _, f := range s.fields {
			m, ok := memberOf(f)
			if !ok || len(s.fields) > maxParts {
				return nil
			}
			l.members = append(l.members, m)
		}
	}
	return l
}

func memberOf(f field) (m member, ok bool) {
	m = member{layout: partsOf(f.shape), offset: f.Offset, key: wire.AppendString(nil, f.Key), omitEmpty: slices.Contains(f.Options, "omitempty")}
	m.judges = f.Type.Implements(reflect.TypeFor[zeroer]())
	switch {
	case m.layout == nil || f.Anonymous || slices.ContainsFunc(f.Options, func(option string) bool { return option != "omitempty" }):
		return m, false
	case m.omitEmpty && !m.judges:
		return m, m.kind != reflect.Struct && m.kind != reflect.Array
	}
	return m, true
}

func (m *member) isOmitted(p unsafe.Pointer) bool {
	switch {
	case !m.omitEmpty:
		return false
	case m.judges:
		return reflect.NewAt(m.Type, p).Interface().(zeroer).IsZero()
	case m.kind == reflect.String:
		return *(*string)(p) == ""
	case m.kind == reflect.Float64:
		return *(*float64)(p) == 0
	}
	return m.bits(p) == 0
}

// bits reads an integer or a boolean, without extending its sign.
func (l *layout) bits(p unsafe.Pointer) uint64 {
	switch l.size {
	case 1:
		return uint64(*(*uint8)(p))
	case 2:
		return uint64(*(*uint16)(p))
	case 4:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}

func (l *layout) setBits(p unsafe.Pointer, bits uint64) {
	switch l.size {
	case 1:
		*(*uint8)(p) = uint8(bits)
	case 2:
		*(*uint16)(p) = uint16(bits)
	case 4:
		*(*uint32)(p) = uint32(bits)
	default:
		*(*uint64)(p) = bits
	}
}

func (l *layout) signed(p unsafe.Pointer) int64 {
	spare := 64 - 8*l.size
	return int64(l.bits(p)) << spare >> spare
}

func (l *layout) encode(dst []byte, p unsafe.Pointer) []byte {
	switch l.kind {
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return wire.AppendInt(dst, l.signed(p))
	case reflect.Bool:
		return wire.AppendBool(dst, *(*bool)(p))
	case reflect.Float64:
		return wire.AppendFloat(dst, *(*float64)(p))
	case reflect.String:
		return wire.AppendString(dst, *(*string)(p))
	case decimalKind:
		return wire.AppendDecimal(dst, *(*value.Decimal)(p))
	case reflect.Array:
		n := l.Len()
		dst = wire.AppendArrayHeader(dst, n)
		for i := range uintptr(n) {
			dst = l.item.encode(dst, unsafe.Add(p, i*l.item.size))
		}
		return dst
	case reflect.Struct:
		header := len(dst)
		dst = append(dst, msgpcode.FixedMapLow)
		for i := range l.members {
			if m := &l.members[i]; !m.isOmitted(unsafe.Add(p, m.offset)) {
				dst[header]++
				dst = m.encode(append(dst, m.key...), unsafe.Add(p, m.offset))
			}
		}
		return dst
	}
	return wire.AppendUint(dst, l.bits(p))
}

// decode reads a value that wire.Size has accepted into a zero one, and returns what follows. It reports false for what
// encode would not have written, such as a value of an earlier type.
func (l *layout) decode(data []byte, p unsafe.Pointer) (rest []byte, ok bool) {
	switch l.kind {
	case reflect.Array:
		rest, ok = data[1:], data[0] == msgpcode.FixedArrayLow|byte(l.Len())
		for i := uintptr(0); ok && i < uintptr(l.Len()); i++ {
			rest, ok = l.item.decode(rest, unsafe.Add(p, i*l.item.size))
		}
		return rest, ok
	case reflect.Struct:
		left := int(data[0] & msgpcode.FixedMapMask)
		rest, ok = data[1:], msgpcode.IsFixedMap(data[0])
		for i := 0; ok && left > 0 && i < len(l.members); i++ {
			if m := &l.members[i]; bytes.HasPrefix(rest, m.key) {
				rest, ok = m.decode(rest[len(m.key):], unsafe.Add(p, m.offset))
				left--
			}
		}
		return rest, ok && left == 0
	}
	data, rest = wire.Cut(data)
	return rest, l.set(p, wire.ToScalar(data))
}

func (l *layout) set(p unsafe.Pointer, v value.Scalar) bool {
	switch l.kind {
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n, fits := v.Int()
		l.setBits(p, uint64(n))
		return v.Kind() == value.KindInt && fits && l.signed(p) == n
	case reflect.Bool:
		*(*bool)(p), _ = v.Bool()
		return v.Kind() == value.KindBool
	case reflect.Float64:
		*(*float64)(p), _ = v.Float()
		return v.Kind() == value.KindFloat
	case reflect.String:
		text, _ := v.Text()
		*(*string)(p) = string(text)
		return v.Kind() == value.KindText
	case decimalKind:
		*(*value.Decimal)(p), _ = v.Decimal()
		return v.Kind() == value.KindDecimal
	}
	n, fits := v.Uint()
	l.setBits(p, n)
	return v.Kind() == value.KindInt && fits && l.bits(p) == n
}
