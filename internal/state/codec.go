package state

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/galestream/gale/internal/wire"
)

// codec turns values into msgpack and back, and copies them.
type codec[V any] struct {
	// flat is the shape's, and is here because every call reads it.
	flat  bool
	shape *shape
}

func codecOf[V any]() (codec[V], error) {
	s, err := shapes{}.of(reflect.TypeFor[V]())
	if err != nil {
		return codec[V]{}, err
	}
	return codec[V]{s.flat, s}, nil
}

func (codec[V]) encode(dst []byte, value *V) ([]byte, error) {
	switch v := any(value).(type) {
	case *int:
		return wire.AppendInt(dst, int64(*v)), nil
	case *int64:
		return wire.AppendInt(dst, *v), nil
	case *float64:
		return wire.AppendFloat(dst, *v), nil
	case *string:
		return wire.AppendString(dst, *v), nil
	case *bool:
		return wire.AppendBool(dst, *v), nil
	case *struct{}:
		return wire.AppendNil(dst), nil
	}
	return wire.AppendAny(dst, value)
}

var errNotOneValue = errors.New("it is not one msgpack value")

// decodeChecked decodes a value that may have been stored with another type, unless that would lose part of it.
func (c codec[V]) decodeChecked(data []byte, types *typeCheck, value *V) error {
	if !wire.Holds(data, 1) {
		return errNotOneValue
	}
	if decodePlain(data, value) {
		return nil
	}
	if err := types.check(c.shape, data); err != nil {
		return err
	}
	return c.decode(data, value)
}

// decode decodes a value that is known to types.
func (codec[V]) decode(data []byte, value *V) error {
	*value = *new(V)
	return wire.Decode(data, value)
}

// decodePlain decodes the commonest values without reflection, and reports whether this was one.
func decodePlain(data []byte, value any) (ok bool) {
	switch v := value.(type) {
	case *int:
		var n int64
		n, ok = wire.ToInt(data)
		*v = int(n)
		return ok && int64(*v) == n
	case *int64:
		*v, ok = wire.ToInt(data)
	case *struct{}:
		ok = wire.KindOf(data) == wire.Nil
	}
	return ok
}

// detach replaces whatever a value refers to with a copy.
func (c codec[V]) detach(value *V) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("copying a value panicked: %v", cause)
		}
	}()
	return c.shape.detach(reflect.ValueOf(value).Elem(), 0)
}

func (s *shape) detach(v reflect.Value, depth int) error {
	switch kind := v.Kind(); {
	case s.flat:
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
	for i := 0; !s.elem.flat && i < v.Len(); i++ {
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
