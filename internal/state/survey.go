package state

import (
	"reflect"
	"time"
	"unsafe"

	"github.com/galestream/gale/internal/wire"
	"github.com/zeebo/xxh3"
)

// survey is what a walk through a value finds. The walk copies nothing.
type survey struct {
	// fingerprint changes if anything that is stored of the value does. It holds within one process.
	fingerprint uint64
	// heap is about how many bytes the value points to.
	heap int
}

func (c codec[V]) survey(value *V) (found survey) {
	found.walk(c.shape, reflect.ValueOf(value).Elem(), 0)
	return found
}

func (f *survey) add(n uint64) { f.fingerprint = wire.Short{Low: f.fingerprint, High: n}.Hash() }

func (f *survey) addMemory(start unsafe.Pointer, size int) {
	f.add(xxh3.Hash(unsafe.Slice((*byte)(start), size)))
}

// walk takes a value that has an address. It gives up at a depth that could not be stored.
func (f *survey) walk(s *shape, v reflect.Value, depth int) (ok bool) {
	switch kind := v.Kind(); {
	case s.plain:
		f.addMemory(v.Addr().UnsafePointer(), int(s.Size()))
	case depth > wire.MaxNesting:
		return false
	case s.Type == timeType:
		t := (*time.Time)(v.Addr().UnsafePointer())
		_, offset := t.Zone()
		f.add(uint64(t.Unix()))
		f.add(uint64(t.Nanosecond())<<32 | uint64(uint32(offset)))
	case kind != reflect.Struct && kind != reflect.Array && v.IsZero():
		f.add(0)
	case s.encodes:
		encoded, _ := wire.AppendAny(nil, v.Addr().Interface()) // An error is met again when it is stored.
		f.add(xxh3.Hash(encoded))
		f.heap += len(encoded)
	case kind == reflect.String:
		f.add(xxh3.HashString(v.String()))
		f.heap += v.Len()
	case kind == reflect.Pointer:
		f.add(1)
		f.heap += int(s.elem.Size())
		return f.walk(s.elem, v.Elem(), depth+1)
	case kind == reflect.Struct:
		for i := range s.fields {
			if !f.walk(s.fields[i].shape, v.Field(s.fields[i].Index[0]), depth+1) {
				return false
			}
		}
	case kind == reflect.Map:
		return f.walkMap(s, v, depth)
	default:
		return f.walkItems(s, v, depth)
	}
	return true
}

func (f *survey) walkItems(s *shape, v reflect.Value, depth int) (ok bool) {
	f.add(uint64(v.Len()) + 1)
	if v.Kind() == reflect.Slice {
		f.heap += v.Cap() * int(s.elem.Size())
		if s.elem.plain {
			f.addMemory(v.UnsafePointer(), v.Len()*int(s.elem.Size()))
			return true
		}
	}
	for i := range v.Len() {
		if !f.walk(s.elem, v.Index(i), depth+1) {
			return false
		}
	}
	return true
}

// mapOverhead is about what a Go map takes with no entries. Each then takes about twice its size.
const mapOverhead = 256

func (f *survey) walkMap(s *shape, v reflect.Value, depth int) (ok bool) {
	key, elem := reflect.New(s.key.Type).Elem(), reflect.New(s.elem.Type).Elem()
	sum := uint64(1)
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		var entry survey
		if !entry.walk(s.key, key, depth+1) || !entry.walk(s.elem, elem, depth+1) {
			return false
		}
		sum += entry.fingerprint
		f.heap += entry.heap + 2*int(s.key.Size()+s.elem.Size())
	}
	f.heap += mapOverhead
	f.add(sum)
	return true
}
