package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/galestream/gale/topology/value"
)

// The msgpack library encodes and decodes structs. It would drop a time's offset and knows no decimals, so it is given
// these hooks. They are global, and a program may use the library for data of its own. So each looks whether it is
// writing to a sink or reading from a source, and otherwise does what the library would.
func init() {
	msgpack.RegisterExtDecoder(extTime, time.Time{}, decodeTimeExt)
	msgpack.Register(time.Time{}, encodeTime, decodeTime)
	msgpack.Register(value.Decimal{}, encodeDecimal, decodeDecimal)
	msgpack.Register(map[string]any(nil), encodeMap, nil)
}

// sink is what the library writes a value of a tuple or of state to.
type sink struct{ bytes.Buffer }

func encodeTime(enc *msgpack.Encoder, v reflect.Value) error {
	t := v.Interface().(time.Time)
	if s, ok := enc.Writer().(*sink); ok {
		_, err := s.Write(AppendTime(s.AvailableBuffer(), t))
		return err
	}
	return enc.EncodeTime(t)
}

func encodeDecimal(enc *msgpack.Encoder, v reflect.Value) error {
	d := v.Interface().(value.Decimal)
	if s, ok := enc.Writer().(*sink); ok {
		_, err := s.Write(AppendDecimal(s.AvailableBuffer(), d))
		return err
	}
	return enc.EncodeString(d.String())
}

// encodeMap is there because the library's shortcut for this type passes by encodeTime.
func encodeMap(enc *msgpack.Encoder, v reflect.Value) error {
	entries := v.Convert(mapType).Interface().(map[string]any)
	if s, ok := enc.Writer().(*sink); ok {
		encoded, err := appendMap(s.AvailableBuffer(), entries, 0)
		s.Write(encoded)
		return err
	}
	return enc.Encode(unhookedMap(entries))
}

type unhookedMap map[string]any

var (
	mapType    = reflect.TypeFor[map[string]any]()
	hookedMaps sync.Map
)

// hookMap gives encodeMap to a program's own name for map[string]any, such as bson.M.
func hookMap(t reflect.Type) {
	if t.Name() == "" || !t.ConvertibleTo(mapType) {
		return
	}
	if _, hooked := hookedMaps.Load(t); !hooked {
		msgpack.Register(reflect.Zero(t).Interface(), encodeMap, nil)
		hookedMaps.Store(t, true)
	}
}

func appendByReflection(dst []byte, v any) ([]byte, error) {
	if s, flat := flatOf(v); flat != nil {
		return flat.append(dst, s), nil
	}
	return appendByLibrary(dst, v)
}

func appendByLibrary(dst []byte, v any) ([]byte, error) {
	if err := inspect(reflect.ValueOf(v), 0); err != nil {
		return dst, err
	}
	buf := &sink{*bytes.NewBuffer(dst)}
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(buf)
	enc.UseCompactInts(true)
	enc.SetCustomStructTag("json")
	if err := enc.Encode(v); err != nil {
		return dst, err
	}
	encoded := buf.Bytes()[len(dst):]
	if n, err := Size(encoded); err != nil {
		return dst, err
	} else if n != len(encoded) {
		return dst, errors.New("its marshaller wrote more than one value")
	}
	return buf.Bytes(), nil
}

// source is what the library reads a value from. There each decimal is a float and each duration an integer, so that
// any Go number takes them. decimals has the exact ones for a target that is a value.Decimal, in order of offset.
type source struct {
	bytes.Reader
	decimals []placedDecimal
}

type placedDecimal struct {
	offset  int
	decimal value.Decimal
}

// Decode fills what target points to, by the library's rules. A time has its offset. A decimal is exact in a
// value.Decimal, and a float anywhere else.
func Decode(encoded []byte, target any) error {
	if s, flat := flatOf(target); flat != nil && s.CanSet() && Holds(encoded, 1) && flat.decode(encoded, s) {
		return nil
	}
	return decodeByLibrary(encoded, target)
}

func decodeByLibrary(encoded []byte, target any) error {
	s := new(source)
	if mayHold(encoded, extDecimal) || mayHold(encoded, extDuration) {
		encoded = s.appendPlain(make([]byte, 0, len(encoded)), encoded)
	}
	s.Reset(encoded)
	dec := msgpack.GetDecoder()
	defer msgpack.PutDecoder(dec)
	dec.Reset(s)
	dec.SetCustomStructTag("json")
	if t, ok := target.(*time.Time); ok && t != nil { // the library's shortcut would pass by decodeTime
		return decodeTime(dec, reflect.ValueOf(t).Elem())
	}
	return dec.Decode(target)
}

func mayHold(encoded []byte, ext int8) bool { return bytes.IndexByte(encoded, byte(ext)) >= 0 }

func (s *source) appendPlain(dst, encoded []byte) []byte {
	switch kind, size, _ := Header(encoded); kind {
	case Array, Map:
		dst = append(dst, encoded[:size]...)
		for body := encoded[size:]; len(body) > 0; {
			encoded, body = Cut(body)
			dst = s.appendPlain(dst, encoded)
		}
		return dst
	case Extension:
		switch scalar := ToScalar(encoded); scalar.Kind() {
		case value.KindDecimal:
			d, _ := scalar.Decimal()
			s.decimals = append(s.decimals, placedDecimal{len(dst), d})
			return AppendFloat(dst, d.Float())
		case value.KindDuration:
			n, _ := scalar.Int()
			return AppendInt(dst, n)
		}
	}
	return append(dst, encoded...)
}

// decodeDecimal takes any number, and text that is one.
func decodeDecimal(dec *msgpack.Decoder, v reflect.Value) error {
	if s, ok := dec.Buffered().(*source); ok {
		byOffset := func(d placedDecimal, offset int) int { return cmp.Compare(d.offset, offset) }
		if i, found := slices.BinarySearchFunc(s.decimals, int(s.Size())-s.Len(), byOffset); found {
			v.Set(reflect.ValueOf(s.decimals[i].decimal))
			return dec.Skip()
		}
	}
	encoded, err := dec.DecodeRaw()
	if err != nil {
		return err
	}
	scalar := ToScalar(encoded)
	number, _ := scalar.Number()
	d, ok := number.Decimal()
	if !ok && scalar.Kind() != value.KindNil {
		return fmt.Errorf("%s is not a number", scalar)
	}
	v.Set(reflect.ValueOf(d))
	return nil
}

// decodeTime takes a time, nil, and what ToTime reads as a time.
func decodeTime(dec *msgpack.Decoder, v reflect.Value) error {
	if _, ours := dec.Buffered().(*source); !ours {
		ext, size, err := dec.DecodeExtHeader()
		if err != nil || ext != extTime {
			return cmp.Or(err, fmt.Errorf("the extension %d is not a time", ext))
		}
		return decodeTimeExt(dec, v, size)
	}
	encoded, err := dec.DecodeRaw()
	if err != nil {
		return err
	}
	t, isTime := ToScalar(encoded).Time()
	if !isTime && KindOf(encoded) != Nil {
		t, err = ToTime(encoded)
	}
	v.Set(reflect.ValueOf(t))
	return err
}

// decodeTimeExt reads a time's body. The library calls it for a target that is an interface.
func decodeTimeExt(dec *msgpack.Decoder, v reflect.Value, size int) error {
	body := make([]byte, min(size, 16))
	if err := dec.ReadFull(body); err != nil {
		return err
	}
	t, ok := timeOf(body)
	if !ok || size != len(body) {
		return fmt.Errorf("a time has %d bytes: %w", size, ErrMalformed)
	}
	if _, ours := dec.Buffered().(*source); !ours && !t.IsZero() {
		t = t.Local()
	}
	v.Set(reflect.ValueOf(t))
	return nil
}
