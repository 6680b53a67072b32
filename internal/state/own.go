package state

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/galestream/gale/internal/wire"
)

// own gives each value that the call has reached memory of its own. Until now it may have pointed into the tuple,
// whose frame is about to be reused, or into anything else of the caller's. It cannot be done any sooner, since At
// hands out a pointer.
func (t *Cells[V]) own() {
	for _, before := range t.saved {
		if c := before.cell; c.flags&borrowed != 0 {
			c.flags &^= borrowed
			if err := t.codec.detach(&c.Value); err != nil && t.broken == nil {
				t.broken = err
			}
		}
	}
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
