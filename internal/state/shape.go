package state

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// shape is what is known of a type whose values are stored.
type shape struct {
	reflect.Type
	// flat says that assigning a value copies all that is stored of it.
	flat bool
	// detached says that it is flat and has no time, so a value is always as a restore would give it.
	detached bool
	// plain says that it has no pointer at all, not even a string's.
	plain bool
	// encodes and decodes say that the type has its own methods for that.
	encodes, decodes bool
	// key is a map's, and elem that of a map, slice, array or pointer.
	key, elem *shape
	fields    []field
	// list and byKey are a struct's fields as they are stored. See flatten.
	list  []field
	byKey map[string]field
}

type field struct {
	wire.Field
	shape *shape
}

// shapes holds the types that have been met, so that one can refer to itself.
type shapes map[reflect.Type]*shape

// of refuses a type whose values would not come back as they were stored.
func (known shapes) of(t reflect.Type) (s *shape, err error) {
	s = known[t]
	if s != nil {
		return s, nil
	}
	s = &shape{Type: t, encodes: wire.EncodesItself(t), decodes: wire.DecodesItself(t)}
	known[t] = s
	if s.encodes && !s.decodes {
		return nil, fmt.Errorf("%s has a method that encodes it but none that decodes it, so it would not come back; keep a type that does, or use Tuple.Pack", t)
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		err = known.addFields(s)
	case s.encodes:
	case kind == reflect.Array || kind == reflect.Pointer || kind == reflect.Slice:
		s.elem, err = known.of(t.Elem())
		s.flat = err == nil && kind == reflect.Array && s.elem.flat
	case kind == reflect.Map:
		s.key, err = known.of(t.Key())
		if err == nil {
			s.elem, err = known.of(t.Elem())
		}
	case kind == reflect.Interface:
		err = fmt.Errorf("a value in an %s would come back with another type; use a concrete type, or Tuple.Pack", t)
	case slices.Contains([]reflect.Kind{reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128}, kind):
		err = fmt.Errorf("%s has no encoding", t)
	default:
		s.flat = true
	}
	if s.encodes {
		s.flat = !hasReferences(t)
	}
	s.detached = s.flat && !s.hasTime()
	s.plain = !hasPointers(t)
	return s, err
}

// The types that are values of their own in a tuple.
var (
	timeType    = reflect.TypeFor[time.Time]()
	decimalType = reflect.TypeFor[value.Decimal]()
)

// hasTime takes a flat shape.
func (s *shape) hasTime() bool {
	return s.Type == timeType || s.elem != nil && !s.elem.detached || slices.ContainsFunc(s.fields, func(f field) bool { return !f.shape.detached })
}

func (known shapes) addFields(s *shape) error {
	fields, err := wire.Fields(s.Type)
	if err != nil {
		return err
	}
	flat := true
	for _, f := range fields {
		if !f.IsExported() && f.Type.Kind() != reflect.Struct {
			return fmt.Errorf("the field %s of %s is not exported, so it could not be restored; export it, or tag it `json:\"-\"`", f.Name, s.Type)
		}
		inner, err := known.of(f.Type)
		if err != nil {
			return err
		}
		s.fields = append(s.fields, field{f, inner})
		flat = flat && inner.flat
	}
	s.flat = flat
	return nil
}

// hasReferences reports whether any part of a value, exported or not, can point to memory that changes.
func hasReferences(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case t == timeType:
		return false
	case kind == reflect.Array:
		return hasReferences(t.Elem())
	case kind == reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return hasReferences(f.Type) })
	default:
		return kind > reflect.Complex128 && kind != reflect.String
	}
}

func hasPointers(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return hasPointers(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return hasPointers(f.Type) })
	default:
		return kind > reflect.Complex128
	}
}

// flatten fills in list and byKey as the library does, which takes the fields of an embedded struct for the outer
// one's own unless that has one of the same name.
func (s *shape) flatten() *shape {
	if s.byKey != nil {
		return s
	}
	s.byKey = map[string]field{}
	taken := func(f field) bool { return s.byKey[f.Key].shape != nil }
	for _, f := range s.fields {
		stored, inner := []field{f}, f.shape
		for inner.Kind() == reflect.Pointer {
			inner = inner.elem
		}
		if f.Anonymous && inner.Kind() == reflect.Struct && !slices.Contains(f.Options, "noinline") {
			promoted := inner.flatten().list
			if slices.Contains(f.Options, "inline") || !inner.encodes && !inner.decodes && !slices.ContainsFunc(promoted, taken) {
				stored = slices.DeleteFunc(slices.Clone(promoted), taken)
			}
		}
		s.list = append(s.list, stored...)
		for _, named := range append(stored, f) {
			s.byKey[named.Key] = named
		}
		for _, option := range f.Options {
			if alias, ok := strings.CutPrefix(option, "alias:"); ok {
				s.byKey[alias] = f
			}
		}
	}
	return s
}
