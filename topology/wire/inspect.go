package wire

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
)

var marshallers = []reflect.Type{
	reflect.TypeFor[msgpack.Marshaler](), reflect.TypeFor[msgpack.CustomEncoder](),
	reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[error](),
}

// EncodesItself reports whether the library leaves a type's encoding to its own methods.
func EncodesItself(t reflect.Type) bool {
	return slices.ContainsFunc(marshallers, reflect.PointerTo(t).Implements)
}

// inspect follows what the library would encode, to refuse two things that it does not: a pointer cycle,
// which it would follow until the stack overflows, and a struct that would silently arrive empty.
func inspect(v reflect.Value, depth int) error {
	// Pointers and interfaces count as levels here, though they are none on the wire.
	if depth > 3*MaxDepth {
		return ErrTooDeep
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return inspect(v.Elem(), depth+1)
	case reflect.Struct:
		return inspectStruct(v, depth)
	case reflect.Slice, reflect.Array:
		if k := v.Type().Elem().Kind(); k <= reflect.Complex128 || k == reflect.String {
			return nil
		}
		for i := range v.Len() {
			if err := inspect(v.Index(i), depth+1); err != nil {
				return err
			}
		}
	case reflect.Map:
		for it := v.MapRange(); it.Next(); {
			if err := inspect(it.Value(), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func inspectStruct(v reflect.Value, depth int) error {
	t, visible := v.Type(), false
	for i := range t.NumField() {
		f := t.Field(i)
		if !f.IsExported() && !f.Anonymous {
			continue
		}
		visible = true
		if f.Tag.Get("msgpack") == "-" || f.Tag.Get("json") == "-" {
			continue
		}
		// An embedded struct may well have nothing to send, as a mutex has not.
		if err := inspect(v.Field(i), depth+1); err != nil && (!f.Anonymous || err == ErrTooDeep) { //nolint:errorlint // it is not wrapped
			return err
		}
	}
	if !visible && t.NumField() > 0 && !EncodesItself(t) {
		return fmt.Errorf("%s has no exported fields, so it would arrive empty", t)
	}
	return nil
}
