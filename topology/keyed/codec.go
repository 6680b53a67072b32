package keyed

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/galestream/gale/topology/wire"
)

// codec turns values into msgpack and back.
type codec[V any] struct {
	// flat says that assigning a value copies all of it that can change.
	flat bool
}

func codecOf[V any]() (codec[V], error) {
	flat, err := examine(reflect.TypeFor[V](), map[reflect.Type]bool{})
	return codec[V]{flat}, err
}

// examine refuses a type whose values would not come back as they were stored.
func examine(t reflect.Type, seen map[reflect.Type]bool) (flat bool, err error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return true, nil
	case seen[t] || wire.EncodesItself(t):
		return false, nil
	}
	seen[t] = true
	defer delete(seen, t)
	switch t.Kind() {
	case reflect.Array:
		return examine(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice:
		_, err = examine(t.Elem(), seen)
		return false, err
	case reflect.Map:
		if _, err = examine(t.Key(), seen); err == nil {
			_, err = examine(t.Elem(), seen)
		}
		return false, err
	case reflect.Struct:
		return examineFields(t, seen)
	case reflect.Interface:
		return false, fmt.Errorf("a value in an %s would come back with another type; use a concrete type, or Tuple.Pack", t)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return false, fmt.Errorf("%s has no encoding", t)
	}
	return true, nil
}

func examineFields(t reflect.Type, seen map[reflect.Type]bool) (flat bool, err error) {
	flat = true
	for f := range t.Fields() {
		if f.Tag.Get("msgpack") == "-" || f.Tag.Get("json") == "-" {
			continue
		}
		if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
			return false, fmt.Errorf("the field %s of %s is not exported, so it would be lost in a crash; export it, or tag it `json:\"-\"`", f.Name, t)
		}
		plain, err := examine(f.Type, seen)
		if err != nil {
			return false, err
		}
		flat = flat && plain
	}
	return flat, nil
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

func (codec[V]) decode(data []byte, value *V) error {
	if !wire.Holds(data, 1) {
		return errNotOneValue
	}
	var ok bool
	switch v := any(value).(type) {
	case *int:
		var n int64
		n, ok = wire.ToInt(data)
		*v = int(n)
	case *int64:
		*v, ok = wire.ToInt(data)
	case *struct{}:
		ok = wire.KindOf(data) == wire.Nil
	}
	if ok {
		return nil
	}
	*value = *new(V)
	return wire.Decode(data, value)
}
