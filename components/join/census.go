package join

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/topology/value"
)

// keyKind names a set of values that can be equal as keys.
type keyKind string

// keyKinds is by value.Kind. Nil has none.
var keyKinds = [...]keyKind{
	value.KindBool: "booleans", value.KindInt: "numbers", value.KindDecimal: "numbers", value.KindFloat: "numbers", value.KindDuration: "numbers",
	value.KindTime: "times", value.KindText: "text", value.KindBytes: "bytes", value.KindList: "lists", value.KindMap: "maps", value.KindOther: "extensions",
}

var declaredKinds = map[value.Type]keyKind{
	value.TypeBool: keyKinds[value.KindBool], value.TypeTime: keyKinds[value.KindTime], value.TypeText: keyKinds[value.KindText],
	value.TypeInt: keyKinds[value.KindInt], value.TypeDecimal: keyKinds[value.KindDecimal], value.TypeFloat: keyKinds[value.KindFloat],
}

// sighting says that a field of one side's key has held some kind of value.
type sighting struct {
	Side    int     `json:"side"`
	Field   int     `json:"field"`
	Kind    keyKind `json:"kind"`
	Example string  `json:"example"`
	// Row identifies the first row that had it, so that a replay does not make that row Several.
	Row uint32 `json:"row"`
	// Several says that it is no stray: another row had that kind too, or a row of the other side matched it.
	Several bool `json:"several,omitempty"`
	// Old says that it was made before the join last failed. The input may have been mended since.
	Old bool `json:"old,omitempty"`
}

func (s sighting) sameKind(o sighting) bool {
	return o.Side == s.Side && o.Field == s.Field && o.Kind == s.Kind
}

// census is what all the tasks of a join have seen of its keys. It is a stored format.
type census struct {
	Sightings []sighting `json:"sightings"`
	// Reported says that the mismatch among them, if there is one, has been reported.
	Reported bool `json:"reported,omitempty"`
	// Failure is why the join has just failed.
	Failure string `json:"failure,omitempty"`
}

// with returns a copy that has more sightings, and whether those were news. They replace the old ones of their side.
func (c census) with(more []sighting) (_ census, changed bool) {
	all := slices.Clone(c.Sightings)
	for _, s := range more {
		all = slices.DeleteFunc(all, func(o sighting) bool { return o.Old && o.Side == s.Side })
		i := slices.IndexFunc(all, s.sameKind)
		if i < 0 {
			all = append(all, s)
		} else if s.Several || s.Row != all[i].Row {
			all[i].Several = true
		}
	}
	return census{Sightings: all}, !slices.Equal(all, c.Sightings)
}

// mismatch is a field of the key whose values on one side can match none on the other.
type mismatch struct {
	// sides has a sighting of each side.
	sides [2]sighting
	// fatal says that it goes for the sides as a whole, and not only for stray rows.
	fatal bool
	// stray is otherwise the one of sides whose kind the other side lacks.
	stray sighting
}

// mismatch returns the worst mismatch. ended says that no more rows will come.
func (c census) mismatch(fields int, ended bool) (worst mismatch, found bool) {
	for field := range fields {
		lefts, rights := c.of(left, field), c.of(right, field)
		if len(lefts) == 0 || len(rights) == 0 {
			continue
		}
		l, r := usual(lefts), usual(rights)
		// Until the end, a side's only row may be a stray that came first.
		established := l[0].Several && r[0].Several && !l[0].Old && !r[0].Old
		if len(lacking(l, r)) == len(l) && (established || ended) {
			return mismatch{sides: [2]sighting{l[0], r[0]}, fatal: true}, true
		}
		if strays := lacking(lefts, rights); len(strays) > 0 {
			worst, found = mismatch{sides: [2]sighting{strays[0], r[0]}, stray: strays[0]}, true
		} else if strays := lacking(rights, lefts); len(strays) > 0 {
			worst, found = mismatch{sides: [2]sighting{l[0], strays[0]}, stray: strays[0]}, true
		}
	}
	return worst, found
}

func (c census) of(side, field int) []sighting {
	return slices.DeleteFunc(slices.Clone(c.Sightings), func(s sighting) bool { return s.Side != side || s.Field != field })
}

// usual leaves out the kinds that only one row had, unless that is all of them.
func usual(side []sighting) []sighting {
	if several := slices.DeleteFunc(slices.Clone(side), func(s sighting) bool { return !s.Several }); len(several) > 0 {
		return several
	}
	return side
}

// lacking returns those of a side's sightings whose kinds the other side lacks.
func lacking(side, other []sighting) []sighting {
	return slices.DeleteFunc(slices.Clone(side), func(s sighting) bool {
		return slices.ContainsFunc(other, func(o sighting) bool { return o.Kind == s.Kind })
	})
}

// after returns the census that records what is done about a mismatch.
func (c census) after(m mismatch, message string) census {
	if !m.fatal {
		return census{Sightings: c.Sightings, Reported: true}
	}
	old := slices.Clone(c.Sightings)
	for i := range old {
		old[i].Old = true
	}
	return census{Sightings: old, Failure: message}
}

// describe words a mismatch for the user.
func (p *plan) describe(m mismatch) string {
	var sides [2]string
	for side, s := range m.sides {
		sides[side] = fmt.Sprintf("field %q of %s holds %s", p.inputs[side].Fields[s.Field], p.inputs[side].From, s.Kind)
		if s.Example != "" {
			sides[side] += " (such as " + s.Example + ")"
		}
	}
	what := "some keys can never match"
	if m.fatal {
		what = "the keys can never match"
	}
	return fmt.Sprintf("%s: %s, but %s; give both fields the same type with the setting types of their sources, or convert one in a map", what, sides[left], sides[right])
}
