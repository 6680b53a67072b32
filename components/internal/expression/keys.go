package expression

import (
	"reflect"
	"time"
)

// keyOf returns the one form of all the values that equal v.
func keyOf(v any) any {
	switch v := v.(type) {
	case string, int:
		return v
	case time.Time:
		return v.UTC()
	}
	n, _ := asNumber(v)
	d, ok := n.Decimal()
	if !ok {
		return v
	}
	if whole := integerOf(d); whole != nil {
		return whole
	}
	return d.Trim()
}

// mapKeys chooses the keys of a new map. A time keeps the offset that it first came with, and a month or a day of the
// week keeps its name.
type mapKeys map[any]any

func (k mapKeys) of(v any) any {
	key := keyOf(v)
	switch v.(type) {
	case time.Time, time.Month, time.Weekday:
		if k[key] == nil {
			k[key] = v
		}
		return k[key]
	}
	return key
}

// subscript returns i as the library must be given it to look in a map or a list.
func (e *Expression) subscript(in, i any) (any, error) {
	m := reflect.ValueOf(in)
	if m.Kind() != reflect.Map {
		return plain(i), nil
	}
	key := keyOf(i)
	if m.Type().Key().Kind() != reflect.Interface {
		return key, nil
	}
	// These are the other forms that mapKeys gives.
	switch key := key.(type) {
	case int:
		for _, named := range []any{time.Month(key), time.Weekday(key)} {
			if m.MapIndex(reflect.ValueOf(named)).IsValid() {
				return named, nil
			}
		}
	case time.Time:
		if m.MapIndex(reflect.ValueOf(i)).IsValid() {
			return i, nil
		}
		for other := range m.Seq() {
			if equal(key, other.Interface()) {
				return other.Interface(), e.meter.spend(m.Len())
			}
		}
		return key, e.meter.spend(m.Len())
	}
	return key, nil
}
