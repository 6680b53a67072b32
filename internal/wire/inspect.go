package wire

import "reflect"

// MaxNesting is MaxDepth for a walk over a Go value, where pointers and interfaces count as levels too.
const MaxNesting = 3 * MaxDepth

// inspect follows what the library would encode, to refuse two things that it does not: a pointer cycle,
// which it would follow until the stack overflows, and a struct that would silently lose a field.
func inspect(v reflect.Value, depth int) error {
	if depth > MaxNesting {
		return ErrTooDeep
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		// A field or an element that is declared as an error is sent as its text.
		if v.Type() == reflect.TypeFor[error]() {
			return nil
		}
		return inspect(v.Elem(), depth+1)
	case reflect.Struct:
		return inspectStruct(v, depth)
	case reflect.Slice, reflect.Array:
		if isScalar(v.Type().Elem()) || encodesItself(v.Type()) {
			return nil
		}
		for i := range v.Len() {
			if err := inspect(v.Index(i), depth+1); err != nil {
				return err
			}
		}
	case reflect.Map:
		if !encodesItself(v.Type()) {
			return inspectMap(v, depth)
		}
	}
	return nil
}

func isScalar(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}

// encodesItself is EncodesItself for a slice, array or map, which can have methods only if it has a name.
func encodesItself(t reflect.Type) bool { return t.Name() != "" && EncodesItself(t) }

func inspectMap(v reflect.Value, depth int) error {
	plainKeys := isScalar(v.Type().Key())
	for it := v.MapRange(); it.Next(); {
		if !plainKeys {
			if err := inspect(it.Key(), depth+1); err != nil {
				return err
			}
		}
		if err := inspect(it.Value(), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func inspectStruct(v reflect.Value, depth int) error {
	fields, err := Fields(v.Type())
	for i := 0; err == nil && i < len(fields); i++ {
		err = inspect(v.Field(fields[i].Index[0]), depth+1)
	}
	return err
}
