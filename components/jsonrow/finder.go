package jsonrow

import (
	"strings"
)

// finder finds the values of some distinct paths in one object after another.
type finder struct {
	// routes has, for each path, the ways to it through nested objects, best first.
	routes [][]route
	// slots numbers the keys that are of use, and the paths themselves come first. nested is by those numbers.
	slots  map[string]int
	nested []nested
	// leads has those that have been seen, by their text. Every object's first follows origin.
	leads   map[string]*lead
	origin  lead
	scanner *scanner

	// data is the last object, and members says where the value of each slot is. isPlain says that none has an escape.
	data    []byte
	members []span
	isPlain bool
	// serial counts the objects.
	serial uint64
}

type span struct{ start, end int }

// route leads to a slot, and on along one of its nested paths.
type route struct{ slot, path int }

// nested is what is wanted of the object under one key.
type nested struct {
	paths []string
	// finder is made when the key first has an object. It has read that of the outer finder's serial.
	finder *finder
	serial uint64
}

func newFinder(paths []string, s *scanner) *finder {
	f := &finder{routes: make([][]route, len(paths)), slots: map[string]int{}, leads: map[string]*lead{}, scanner: s}
	for _, path := range paths {
		f.slot(path)
	}
	for i, path := range paths {
		for dot := strings.LastIndexByte(path, '.'); dot >= 0; dot = strings.LastIndexByte(path[:dot], '.') {
			slot := f.slot(path[:dot])
			n := &f.nested[slot]
			f.routes[i] = append(f.routes[i], route{slot, len(n.paths)})
			n.paths = append(n.paths, path[dot+1:])
		}
	}
	return f
}

func (f *finder) slot(key string) int {
	if _, ok := f.slots[key]; !ok {
		f.slots[key] = len(f.members)
		f.members = append(f.members, span{})
		f.nested = append(f.nested, nested{})
	}
	return f.slots[key]
}

// read turns to an object, or says why the data is none. The data is in a Decoder's copy, so its capacity has the padding.
func (f *finder) read(data []byte) error {
	f.data = data
	f.serial++
	if f.followLeads() {
		return nil
	}
	clear(f.members)
	f.isPlain = false
	return f.scanner.members(data, func(key, member []byte) {
		if slot, ok := f.slots[string(key)]; ok {
			start := cap(data) - cap(member)
			f.members[slot] = span{start, start + len(member)}
		}
	})
}

// member returns the JSON of a slot, which is empty if the object lacks that key.
func (f *finder) member(slot int) []byte { return f.data[f.members[slot].start:f.members[slot].end] }

// descend is member for a path that is no key of the object. Where several keys begin it, it tries the longest first.
func (f *finder) descend(path int) (raw []byte, err error) {
	for _, r := range f.routes[path] {
		object, n := f.member(r.slot), &f.nested[r.slot]
		if len(object) == 0 || object[0] != '{' {
			continue
		}
		if n.finder == nil {
			n.finder = newFinder(n.paths, f.scanner)
		}
		if n.serial != f.serial {
			if err := n.finder.read(object); err != nil {
				return nil, err
			}
			n.serial = f.serial
		}
		raw = n.finder.member(r.path)
		if len(raw) == 0 {
			raw, err = n.finder.descend(r.path)
		}
		if len(raw) > 0 || err != nil {
			break
		}
	}
	return raw, err
}
