package jsonrow

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// notes is a task that keeps the last note of each field.
type notes struct {
	topology.Task
	last map[string]topology.Presence
}

func (n *notes) NoteField(field string, p topology.Presence) {
	if n.last == nil {
		n.last = map[string]topology.Presence{}
	}
	n.last[field] = p
}

func TestAFieldIsFoundOrHasItsNearestKey(t *testing.T) {
	for _, c := range []struct{ field, records, want string }{
		{"amount", `{"amount":null}`, "found"},
		{"amount", `{"amout":1} {"amount":1} {"amout":1}`, "found"},
		{"amount", `{"n":"bad","amount":1}`, "found"},
		{"user.name", `{"user":{"name":null}}`, "found"},
		{"user.name", `{"user.name":1}`, "found"},
		{"user.name", `{"user":null}`, "user"},
		{"user.nmae", `{"id":1,"shop":{"name":1},"user":{"id":1,"name":1}}`, "user.name"},
		{"amount", `{"count":1,"payload":{"after":{"amount":1}}}`, "payload.after.amount"},
		{"items.price", `{"id":1,"items":[{"price":1}]}`, "items"},
		{"amout", `{"id":1} {"\u0061mount":1} {"at":1}`, "amount"},
		{"amout", `{}`, ""},
		{"amout", `{"amount":1`, "unnoted"},
	} {
		var task notes
		d, _ := NewDecoder([]string{"n", c.field})
		d.SetTypes([]value.Converter{{Type: value.TypeInt}, {}})
		d.ReportTo(&task)
		for record := range strings.FieldsSeq(c.records) {
			_ = d.Parse([]byte(record)) // some are bad
		}
		p, noted := task.last[c.field]
		got := p.Nearest
		if p.Found {
			got = "found"
		} else if !noted {
			got = "unnoted"
		}
		if got != c.want {
			t.Errorf("%s in %s: got %q; want %q", c.field, c.records, got, c.want)
		}
	}
}

func TestKeysArePathsOfBoundedDepth(t *testing.T) {
	var s scanner
	got := slices.Collect(s.keys([]byte(`{"a":{"b":{},"c":[{"d":1}]},"":{"e":"{"},"f":null}`)))
	if want := []string{"a", "a.b", "a.c", "", ".e", "f"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
	deep := strings.Repeat(`{"":`, 5000) + "1" + strings.Repeat("}", 4999) + `,"last":1}`
	got = slices.Collect(s.keys([]byte(deep)))
	if len(got) > 300 || got[len(got)-1] != "last" {
		t.Errorf("got %d keys, of which the last is %q", len(got), got[len(got)-1])
	}
}

func BenchmarkParseForATask(b *testing.B) {
	data := []byte(`{"user_id":"7c9e6679-7425-40de-944b-e07fc1f90ae7","campaign":42,"price":19.99,"event_type":"view","event_time":1893456000000,"ip":"10.1.2.3"}`)
	for _, field := range []string{"campaign", "price", "missing"} {
		b.Run(fmt.Sprint("field=", field), func(b *testing.B) {
			d, _ := NewDecoder([]string{field, "event_type", "event_time"})
			d.ReportTo(&notes{})
			b.ReportAllocs()
			for b.Loop() {
				if err := d.Parse(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
