package jsonrow

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// checkLeads parses some objects in turn. Each must have the members that the library finds, whatever came before it.
func checkLeads(t *testing.T, objects ...string) {
	t.Helper()
	d, _ := NewDecoder([]string{"a", "a longer key", "a key of more than two words", "é"})
	for _, object := range objects {
		d.keep([]byte(object))
		if !d.followLeads() {
			continue
		}
		got := make([]string, len(d.members))
		for slot := range got {
			got[slot] = string(d.member(slot))
		}
		want := make([]string, len(d.members))
		err := d.scanner.membersByLibrary(d.data, func(key, member []byte) {
			key, isKey := d.scanner.unescape(key)
			if slot, ok := d.slots[string(key)]; ok && isKey {
				want[slot] = string(member)
			}
		})
		if err != nil || checkUTF8(d.data) != nil || !slices.Equal(got, want) || d.isPlain && strings.Contains(strings.Join(got, ""), `\`) {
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

func TestEverNewKeysTakeBoundedMemory(t *testing.T) {
	d, _ := NewDecoder([]string{"a"})
	for i := range 2 * maxLeads {
		got, err := parse(t, d, fmt.Sprintf(`{"%d":0,"a":%[1]d}`, i))
		if err != nil || got[0] != int64(i) || len(d.leads) > maxLeads {
			t.Fatalf("object %d gave %v, %v, with %d leads", i, got, err, len(d.leads))
		}
	}
}

func FuzzLeads(f *testing.F) {
	f.Add(everyLead, everyForm)
	f.Fuzz(func(t *testing.T, first, second string) { checkLeads(t, first, second, first, second) })
}
