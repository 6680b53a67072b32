package window

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// class is a set of values that can be compared with each other.
type class uint8

const (
	absent class = iota
	numbers
	times
	words
	unordered
)

// operand is a value that is ready to be compared.
type operand struct {
	scalar
	class class
	// rank is what the value counts as.
	rank value.Scalar
}

// compare is 0 for equal values, however they are spelled.
func (a *operand) compare(b *operand) int {
	switch {
	case a.class != b.class:
		return cmp.Compare(a.class, b.class)
	case a.class == unordered:
		return bytes.Compare(decoded(a.Text).AppendKey(nil), decoded(b.Text).AppendKey(nil))
	}
	order, _ := value.Compare(a.rank, b.rank)
	return order
}

// ordering compares the values of one field for min, max or top.
type ordering struct {
	task  topology.Task
	op    Op
	field pane.Field
	// asText says that text is never taken for a number or a time.
	asText bool
	// reported is when a mix of classes was last reported.
	reported time.Time
}

func newOrdering(task topology.Task, a Aggregate) *ordering {
	return &ordering{task: task, op: a.Op, field: pane.Field{Name: cmp.Or(a.By, a.Field)}, asText: a.Order == TextOrder}
}

// label prepares a value that is given back just as it came.
func (o *ordering) label(s scalar) operand {
	v := operand{scalar: s, rank: s.unpack()}
	if s.Kind == text && !o.asText {
		v.rank = meaningOf(v.rank)
	}
	switch kind := v.rank.Kind(); {
	case kind.IsNumber():
		v.class = numbers
	case kind == value.KindTime:
		v.class = times
	case kind == value.KindText:
		v.class = words
	case s.Kind == other:
		v.class = unordered
	}
	return v
}

// score prepares a value that is ranked. Blank text becomes nil, and text that is a number becomes that number,
// unless it may be an id, which that would spoil.
func (o *ordering) score(s scalar) operand {
	v := o.label(s)
	switch {
	case s.Kind != text || o.asText:
	case v.class == numbers && !mayBeID(s.Text):
		v.scalar = pack(v.rank)
	case v.class == words && isBlank(v.rank):
		return operand{}
	}
	return v
}

// read returns a view of a tuple's score, or a BadRecord.
func (o *ordering) read(in topology.Tuple) (operand, error) {
	field := o.field.Of(in)
	v := o.score(scalarOf(field))
	if v.class == unordered {
		return v, wrongType(o.op, o.field.Name, field.Scalar(), "finite numbers, times or text")
	}
	if v.class != words || o.asText {
		return v, nil
	}
	if what, remedy := misleading(v.Text); what != "" {
		return v, topology.BadRecord(fmt.Errorf("%s cannot rank %s: field %q holds the text %s; %s. To compare it as text, set order: %s",
			o.op, what, o.field.Name, v.rank, remedy, TextOrder))
	}
	return v, nil
}

// compare puts the better score first: the lesser for min, and otherwise the greater. Whatever the op, a number beats
// a time, and a time a word, so that N/A in a column of prices is not its max.
func (o *ordering) compare(a, b *operand) int {
	switch {
	case a.class == b.class && o.op == Min:
		return a.compare(b)
	case a.class == b.class, a.class == absent, b.class == absent:
		return b.compare(a)
	}
	o.reportMix(a, b)
	return a.compare(b)
}

// reportMix is all that can be done about a mix. To refuse the later value would make results depend on the order of
// arrival.
func (o *ordering) reportMix(a, b *operand) {
	now := o.task.Now()
	if now.Sub(o.reported) < time.Minute {
		return
	}
	o.reported = now
	if a.class > b.class {
		a, b = b, a
	}
	names := [...]string{numbers: "numbers", times: "times", words: "other text"}
	o.task.Report(fmt.Errorf("field %q mixes %s, such as %s, with %s, such as %s, so %s prefers the %[2]s; "+
		"declare the field in the source's types, list what means no value in its nulls, or set order: %[7]s to compare text as text",
		o.field.Name, names[a.class], a.unpack(), names[b.class], b.unpack(), o.op, TextOrder))
}

// plainlyLoses is a shortcut for most tuples: those with an exact number or a time that is worse than the best so far.
func (o *ordering) plainlyLoses(v value.Scalar, best *scalar) bool {
	if kind := v.Kind(); kind != value.KindInt && kind != value.KindDecimal && kind != value.KindTime {
		return false
	}
	order, ok := value.Compare(v, best.unpack())
	return ok && order != 0 && (order > 0) == (o.op == Min)
}

// replaces reports whether a score is a better min or max than the best so far.
func (o *ordering) replaces(v *operand, best scalar) bool {
	held := o.score(best)
	order := o.compare(v, &held)
	return order < 0 || order == 0 && v.compareSpelling(&held.scalar) < 0
}

// extreme is min or max.
func extreme(o *ordering) Fold[scalar] {
	offer := func(best *scalar, v *operand) {
		if o.replaces(v, *best) {
			*best = v.clone()
		}
	}
	return Fold[scalar]{
		Add: func(best *scalar, in topology.Tuple) error {
			if o.plainlyLoses(o.field.Of(in).Scalar(), best) {
				return nil
			}
			v, err := o.read(in)
			if err == nil {
				offer(best, &v)
			}
			return err
		},
		Merge:  func(best *scalar, later scalar) { offer(best, new(o.score(later))) },
		Result: func(best scalar) []any { return []any{o.score(best).result()} },
	}
}

func wrongType(op Op, field string, v value.Scalar, want string) error {
	return topology.BadRecord(fmt.Errorf("%s takes %s, but field %q holds %s", op, want, field, describe(v)))
}

func describe(v value.Scalar) string {
	switch v.Kind() {
	case value.KindText:
		return "the text " + v.String()
	case value.KindBytes:
		return "the bytes " + v.String()
	}
	return v.String()
}
