package jsonrow

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// checkLeads parses some objects in turn. Each must have the members that the library finds, whatever came before it.
func checkLeads(t *testing.T, objects ...string) {
	t.Helper()
	d, _ := NewDecoder([]string{"a", "a longer key", "a key of more than two words", "é"})
	f := d.outermost
	for _, object := range objects {
		d.keep([]byte(object))
		f.data = d.data
		if !f.followLeads() {
			continue
		}
		got := make([]string, len(f.members))
		for slot := range got {
			got[slot] = string(f.member(slot))
		}
		want := make([]string, len(f.members))
		err := d.scanner.membersByLibrary(d.data, func(key, member []byte) {
			key, isKey := d.scanner.unescape(key)
			if slot, ok := f.slots[string(key)]; ok && isKey {
				want[slot] = string(member)
			}
		})
		if err != nil || checkUTF8(d.data) != nil || !slices.Equal(got, want) || f.isPlain && strings.Contains(strings.Join(got, ""), `\`) {
			t.Fatalf("%q: got %q, want %q, %v", object, got, want, err)
		}
	}
}

const everyLead = `{"a":"plain text", "a key of more than two words" : 12.5,"\u00e9":"é\n","a longer key":[1],"z":null,"a":-1 } `

func TestLeadsChangeNoResult(t *testing.T) {
	for _, object := range []string{everyLead, everyForm, `{"a":"only","z":"plain text","y":0}`} {
		for i := range len(object) {
			changed := []string{object, object[:i], object, object[:i] + object[i+1:]}
			for c := range 256 {
				changed = append(changed, object, object[:i]+string([]byte{byte(c)})+object[i+1:])
			}
			checkLeads(t, changed...)
		}
	}
}

// lookUp is the rule for a name with dots, on what the standard library has decoded.
func lookUp(tree any, path string) (any, bool) {
	object, _ := tree.(map[string]any)
	if v, ok := object[path]; ok {
		return v, true
	}
	for dot := strings.LastIndexByte(path, '.'); dot >= 0; dot = strings.LastIndexByte(path[:dot], '.') {
		if v, ok := lookUp(object[path[:dot]], path[dot+1:]); ok {
			return v, true
		}
	}
	return nil, false
}

func drawObject(t *rapid.T, depth int) string {
	var members []string
	for range rapid.IntRange(0, 4).Draw(t, "members") {
		v := rapid.SampledFrom([]string{"1", "null", `"x"`, `"\u00e9"`, "[{}]"}).Draw(t, "value")
		if depth > 0 && rapid.Bool().Draw(t, "nested") {
			v = drawObject(t, depth-1)
		}
		members = append(members, rapid.SampledFrom([]string{`"a":`, `"b":`, ` "a" : `, `"\u0062":`, `"a.b":`, `"b.a":`, `"":`}).Draw(t, "key")+v)
	}
	return "{" + strings.Join(members, ",") + rapid.SampledFrom([]string{"}", " } "}).Draw(t, "end")
}

func TestNestedFieldsAreFoundInOneObjectAfterAnother(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		fields := []string{"a.b", "a.b.a", "a", "b.a.b.a", "a.a", "a."}
		d, _ := NewDecoder(fields)
		for range 10 {
			object := drawObject(rt, 3)
			got, err := parse(t, d, object)
			reference := json.NewDecoder(strings.NewReader(object))
			reference.UseNumber()
			var tree any
			if err := errors.Join(err, reference.Decode(&tree)); err != nil {
				rt.Fatal(err)
			}
			for i, field := range fields {
				if want, _ := lookUp(exact(tree), field); !reflect.DeepEqual(got[i], want) {
					rt.Fatalf("%s in %s is %v, want %v", field, object, got[i], want)
				}
			}
		}
	})
}

func TestEverNewKeysTakeBoundedMemory(t *testing.T) {
	d, _ := NewDecoder([]string{"a"})
	for i := range 2 * maxLeads {
		got, err := parse(t, d, fmt.Sprintf(`{"%d":0,"a":%[1]d}`, i))
		if err != nil || got[0] != int64(i) || len(d.outermost.leads) > maxLeads {
			t.Fatalf("object %d gave %v, %v, with %d leads", i, got, err, len(d.outermost.leads))
		}
	}
}

func FuzzLeads(f *testing.F) {
	f.Add(everyLead, everyForm)
	f.Fuzz(func(t *testing.T, first, second string) { checkLeads(t, first, second, first, second) })
}
