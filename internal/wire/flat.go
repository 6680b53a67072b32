package wire

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/topology/value"
)

// flatStruct encodes and decodes the commonest structs, whose fields are all scalars, several times as fast as the
// library. It gives the same results, and leaves all that is unusual to the library.
type flatStruct []flatField

type flatField struct {
	index int
	// key is encoded.
	key       []byte
	codec     *scalarCodec
	omitEmpty bool
}

type scalarCodec struct {
	append func(dst []byte, field reflect.Value) []byte
	// set reports false for a value that needs converting.
	set func(field reflect.Value, s value.Scalar) bool
	// sample is not empty. mayOmit says that the type's empty value is just its zero value.
	sample  value.Scalar
	mayOmit bool
}

var intCodec = &scalarCodec{
	append: func(dst []byte, f reflect.Value) []byte { return AppendInt(dst, f.Int()) },
	set: func(f reflect.Value, s value.Scalar) bool {
		n, ok := s.Int()
		f.SetInt(n)
		return ok && s.Kind() == value.KindInt
	},
	sample: value.OfInt(1), mayOmit: true,
}

var uintCodec = &scalarCodec{
	append: func(dst []byte, f reflect.Value) []byte { return AppendUint(dst, f.Uint()) },
	set: func(f reflect.Value, s value.Scalar) bool {
		n, ok := s.Int()
		f.SetUint(uint64(n))
		return ok && s.Kind() == value.KindInt
	},
	sample: value.OfInt(1), mayOmit: true,
}

var scalarCodecs = map[reflect.Type]*scalarCodec{
	reflect.TypeFor[int](): intCodec, reflect.TypeFor[int32](): intCodec, reflect.TypeFor[int64](): intCodec,
	reflect.TypeFor[uint](): uintCodec, reflect.TypeFor[uint32](): uintCodec, reflect.TypeFor[uint64](): uintCodec,
	reflect.TypeFor[string](): {
		append: func(dst []byte, f reflect.Value) []byte { return AppendString(dst, f.String()) },
		set: func(f reflect.Value, s value.Scalar) bool {
			text, ok := s.Text()
			f.SetString(string(text))
			return ok
		},
		sample: value.OfText([]byte("a")), mayOmit: true,
	},
	reflect.TypeFor[bool](): {
		append: func(dst []byte, f reflect.Value) []byte { return AppendBool(dst, f.Bool()) },
		set: func(f reflect.Value, s value.Scalar) bool {
			b, ok := s.Bool()
			f.SetBool(b)
			return ok
		},
		sample: value.OfBool(true), mayOmit: true,
	},
	reflect.TypeFor[float64](): {
		append: func(dst []byte, f reflect.Value) []byte { return AppendFloat(dst, f.Float()) },
		set: func(f reflect.Value, s value.Scalar) bool {
			x, ok := s.Float()
			f.SetFloat(x)
			return ok && (s.Kind() == value.KindFloat || s.Kind() == value.KindDecimal)
		},
		sample: value.OfFloat(1), mayOmit: true,
	},
	reflect.TypeFor[time.Time]():     structCodec(AppendTime, value.Scalar.Time, value.OfTime(time.Unix(1, 0).UTC())),
	reflect.TypeFor[value.Decimal](): structCodec(AppendDecimal, value.Scalar.Decimal, value.OfDecimal(value.NewDecimal(1, 0))),
}

func structCodec[T any](appendTo func([]byte, T) []byte, read func(value.Scalar) (T, bool), sample value.Scalar) *scalarCodec {
	return &scalarCodec{
		append: func(dst []byte, f reflect.Value) []byte {
			v, _ := reflect.TypeAssert[T](f)
			return appendTo(dst, v)
		},
		set: func(f reflect.Value, s value.Scalar) (ok bool) {
			*f.Addr().Interface().(*T), ok = read(s)
			return ok && s.Kind() == sample.Kind()
		},
		sample: sample,
	}
}

// flatStructs holds the flatStruct of each reflect.Type, which is nil for one that is not flat.
var flatStructs sync.Map

// flatOf takes a struct or a pointer to one, and returns the struct with its flatStruct, if it has one.
func flatOf(v any) (reflect.Value, flatStruct) {
	s := reflect.Indirect(reflect.ValueOf(v))
	if s.Kind() != reflect.Struct {
		return s, nil
	}
	known, ok := flatStructs.Load(s.Type())
	if !ok {
		known = newFlatStruct(s.Type())
		flatStructs.Store(s.Type(), known)
	}
	return s, known.(flatStruct)
}

func newFlatStruct(t reflect.Type) (flat flatStruct) {
	fields, err := Fields(t)
	if err != nil || EncodesItself(t) || DecodesItself(t) {
		return nil
	}
	for _, f := range fields {
		codec, omitEmpty := scalarCodecs[f.Type], len(f.Options) > 0
		key := AppendString(nil, f.Key)
		if codec == nil || f.Anonymous || flat.find(key) >= 0 {
			return nil
		}
		if omitEmpty && (!codec.mayOmit || !slices.Equal(f.Options, []string{"omitempty"})) {
			return nil
		}
		flat = append(flat, flatField{f.Index[0], key, codec, omitEmpty})
	}
	if !flat.agreesWithLibrary(t) {
		return nil
	}
	return flat
}

// agreesWithLibrary finds out a struct that the library has been told to treat in some other way.
func (flat flatStruct) agreesWithLibrary(t reflect.Type) bool {
	empty, full := reflect.New(t).Elem(), reflect.New(t).Elem()
	for _, f := range flat {
		f.codec.set(full.Field(f.index), f.codec.sample)
	}
	for _, s := range []reflect.Value{empty, full} {
		encoded, err := appendByLibrary(nil, s.Interface())
		if err != nil || !bytes.Equal(encoded, flat.append(nil, s)) {
			return false
		}
	}
	return true
}

func (flat flatStruct) find(key []byte) int {
	return slices.IndexFunc(flat, func(f flatField) bool { return bytes.Equal(f.key, key) })
}

func (f *flatField) omits(s reflect.Value) bool { return f.omitEmpty && s.Field(f.index).IsZero() }

func (flat flatStruct) append(dst []byte, s reflect.Value) []byte {
	entries := len(flat)
	for i := range flat {
		if flat[i].omits(s) {
			entries--
		}
	}
	if entries < 16 {
		dst = appendMapHeader(dst, entries)
	} else {
		dst = binary.BigEndian.AppendUint16(append(dst, msgpcode.Map16), uint16(entries))
	}
	for i := range flat {
		if f := &flat[i]; !f.omits(s) {
			dst = f.codec.append(append(dst, f.key...), s.Field(f.index))
		}
	}
	return dst
}

// decode reports false if the library has to do it. The fields that it has set by then are those that the library sets.
func (flat flatStruct) decode(encoded []byte, s reflect.Value) bool {
	kind, size, entries := Header(encoded)
	if kind != Map || entries == 0 {
		return false
	}
	rest := encoded[size:]
	for i := range entries {
		var key, item []byte
		key, rest = Cut(rest)
		item, rest = Cut(rest)
		if i >= len(flat) || !bytes.Equal(flat[i].key, key) {
			i = flat.find(key)
		}
		if i < 0 || !flat[i].codec.set(s.Field(flat[i].index), ToScalar(item)) {
			return false
		}
	}
	return true
}
