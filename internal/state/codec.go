package state

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// codec turns values into msgpack and back, and copies them.
type codec[V any] struct {
	// flat and detached are the shape's, and are here because every call reads them.
	flat, detached bool
	shape          *shape
	// layout is nil unless it spares the library.
	layout *layout
}

func codecOf[V any]() (codec[V], error) {
	s, err := shapes{}.of(reflect.TypeFor[V]())
	if err != nil {
		return codec[V]{}, err
	}
	return codec[V]{s.flat, s.detached, s, layoutOf(s)}, nil
}

func (c codec[V]) encode(dst []byte, from *V) ([]byte, error) {
	switch v := any(from).(type) {
	case *int:
		return wire.AppendInt(dst, int64(*v)), nil
	case *int64:
		return wire.AppendInt(dst, *v), nil
	case *float64:
		return wire.AppendFloat(dst, *v), nil
	case *value.Decimal:
		return wire.AppendDecimal(dst, *v), nil
	case *time.Time:
		return wire.AppendTime(dst, *v), nil
	case *string:
		return wire.AppendString(dst, *v), nil
	case *[]byte:
		if *v != nil {
			return wire.AppendBytes(dst, *v), nil
		}
	case *bool:
		return wire.AppendBool(dst, *v), nil
	case *struct{}:
		return wire.AppendNil(dst), nil
	}
	if c.layout != nil {
		return c.layout.encode(dst, unsafe.Pointer(from)), nil
	}
	return wire.AppendAny(dst, from)
}

var errNotOneValue = errors.New("it is not one msgpack value")

// decodeChecked decodes a value that may have been stored with another type, unless that would lose part of it.
func (c codec[V]) decodeChecked(data []byte, types *typeCheck, target *V) error {
	if !wire.Holds(data, 1) {
		return errNotOneValue
	}
	if c.decodeQuickly(data, target) {
		return nil
	}
	if err := types.check(c.shape, data); err != nil {
		return err
	}
	return c.decode(data, target)
}

// decode decodes a value that is known to fit.
func (c codec[V]) decode(data []byte, target *V) error {
	if c.decodeQuickly(data, target) {
		return nil
	}
	*target = *new(V)
	return wire.Decode(data, target)
}

// decodeQuickly reports false for a value that needs the library.
func (c codec[V]) decodeQuickly(data []byte, target *V) (ok bool) {
	if decodePlain(data, target) {
		return true
	}
	if c.layout != nil {
		*target = *new(V)
		_, ok = c.layout.decode(data, unsafe.Pointer(target))
	}
	return ok
}

// decodePlain decodes the commonest values without reflection, and reports whether this was one.
func decodePlain(data []byte, target any) (ok bool) {
	switch v := target.(type) {
	case *int:
		var n int64
		n, ok = wire.ToInt(data)
		*v = int(n)
		return ok && int64(*v) == n
	case *int64:
		*v, ok = wire.ToInt(data)
	case *value.Decimal:
		*v, ok = wire.ToScalar(data).Decimal()
	case *time.Time:
		*v, ok = wire.ToScalar(data).Time()
	case *string:
		ok = wire.KindOf(data) == wire.String
		if ok {
			text, _ := wire.Payload(data)
			*v = string(text)
		}
	case *struct{}:
		ok = wire.KindOf(data) == wire.Nil
	}
	return ok
}

// detach replaces whatever a value refers to with a copy, and its times with what a restore would give.
func (c codec[V]) detach(target *V) error {
	if t, ok := any(target).(*time.Time); ok {
		detachTime(t)
		return nil
	}
	return c.shape.detach(reflect.ValueOf(target).Elem(), 0)
}

// detachTime leaves the instant and the offset. The zone's rules and the monotonic reading are not stored.
func detachTime(t *time.Time) { *t, _ = value.OfTime(*t).Time() }

func (s *shape) detach(v reflect.Value, depth int) error {
	switch kind := v.Kind(); {
	case s.detached:
		return nil
	case s.Type == timeType:
		detachTime(v.Addr().Interface().(*time.Time))
		return nil
	case depth > wire.MaxNesting:
		return wire.ErrTooDeep
	case kind != reflect.Struct && kind != reflect.Array && v.IsZero():
		return nil
	case s.encodes:
		return recode(v)
	case kind == reflect.Struct:
		return s.detachFields(v, depth)
	case kind == reflect.Map:
		return s.detachMap(v, depth)
	case kind == reflect.Pointer:
		target := reflect.New(s.elem.Type)
		target.Elem().Set(v.Elem())
		v.Set(target)
		return s.elem.detach(target.Elem(), depth+1)
	case kind == reflect.Slice && s.elem.Kind() == reflect.Uint8:
		v.SetBytes(bytes.Clone(v.Bytes()))
		return nil
	case kind == reflect.Slice:
		items := reflect.MakeSlice(s.Type, v.Len(), v.Len())
		reflect.Copy(items, v)
		v.Set(items)
	}
	for i := 0; !s.elem.detached && i < v.Len(); i++ {
		if err := s.elem.detach(v.Index(i), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *shape) detachFields(v reflect.Value, depth int) error {
	for i := range s.fields {
		f := &s.fields[i]
		if err := f.shape.detach(v.Field(f.Index[0]), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *shape) detachMap(v reflect.Value, depth int) error {
	entries := reflect.MakeMapWithSize(s.Type, v.Len())
	key, elem := reflect.New(s.key.Type).Elem(), reflect.New(s.elem.Type).Elem()
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		if err := s.key.detach(key, depth+1); err != nil {
			return err
		}
		if s.key.flat && !s.key.detached && !key.Equal(it.Key()) {
			return fmt.Errorf("%s has the key %v, which would not be found again, since a stored time loses its zone; make the key with the time's method UTC", s.Type, it.Key())
		}
		if err := s.elem.detach(elem, depth+1); err != nil {
			return err
		}
		entries.SetMapIndex(key, elem)
	}
	v.Set(entries)
	return nil
}

// recode copies a value whose insides only its own methods can reach.
func recode(v reflect.Value) error {
	encoded, err := wire.AppendAny(nil, v.Addr().Interface())
	if err != nil {
		return err
	}
	fresh := reflect.New(v.Type())
	if err := wire.Decode(encoded, fresh.Interface()); err != nil {
		return fmt.Errorf("%s does not decode what it has encoded: %w", v.Type(), err)
	}
	v.Set(fresh.Elem())
	return nil
}
