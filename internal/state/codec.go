package state

import (
	"errors"
	"reflect"

	"github.com/galestream/gale/internal/wire"
)

// codec turns values into msgpack and back.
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

// decodeFitting decodes a value that may have been stored with another type, unless that would lose part of it.
func (c codec[V]) decodeFitting(data []byte, fit *fitting, value *V) error {
	if !wire.Holds(data, 1) {
		return errNotOneValue
	}
	if decodePlain(data, value) {
		return nil
	}
	if err := fit.check(c.shape, data); err != nil {
		return err
	}
	return c.decode(data, value)
}

// decode decodes a value that is known to fit.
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
