package file

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/galestream/gale/topology"
)

func TestAFrozenPublisherCannotUndoItsSuccessor(t *testing.T) {
	// After two times it has a spare.
	for _, earlier := range []int64{0, 2} {
		testFrozenPublisher(t, earlier)
	}
}

func testFrozenPublisher(t *testing.T, earlier int64) {
	const lines = "1\n2\n3\n4\n"
	for _, last := range []bool{false, true} {
		for _, approved := range []bool{false, true} {
			o := output{t.TempDir(), "name"}
			if err := errors.Join(makeFolders(o.staging()), os.WriteFile(o.hidden(stagedExt), []byte(lines), filePermissions)); err != nil {
				t.Fatal(err)
			}
			c := new(copier)
			for i := range earlier {
				if err := (committable{Output: o, Size: 2*i + 2}).publish(c); err != nil {
					t.Fatal(err)
				}
			}
			frozen, successor := committable{Output: o, Size: 6}, committable{Output: o, Size: 8, Last: last}
			journal, err := os.Open(o.hidden(stagedExt))
			if err != nil {
				t.Fatal(err)
			}
			defer journal.Close()
			woken := c.publish(o, excerpt{journal, 0, frozen.Size}, func(path string) error {
				var err error
				if approved {
					err = frozen.fence(path)
				}
				if err := errors.Join(err, successor.publish(new(copier))); err != nil {
					t.Fatal(err)
				}
				if approved {
					return nil
				}
				return frozen.fence(path)
			})
			retried := frozen.publish(c)
			if data, err := os.ReadFile(o.visible()); string(data) != lines || woken == nil || retried != nil {
				t.Errorf("last %v, approved %v: a reader sees %q, %v; it woke to %v, and its retry gave %v", last, approved, data, err, woken, retried)
			}
		}
	}
}

func FuzzALedgerIsReadOnlyIfItIsWhole(f *testing.F) {
	f.Add("20300101T000000.000000Z-r-out-0_a", int64(17), 5, byte('9'))
	f.Fuzz(func(t *testing.T, name string, size int64, at int, damage byte) {
		want := preparedTo{name, size}
		data := want.encode()
		if got, ok := parsePreparedTo(data); !ok || got != want {
			t.Fatalf("%q was read as %v, %v", data, got, ok)
		}
		data[uint(at)%uint(len(data))] = damage
		if got, ok := parsePreparedTo(data); ok && got != want {
			t.Fatalf("%q was read as %v", data, got)
		}
	})
}

func FuzzANoteNamesOnlyJournals(f *testing.F) {
	f.Add([]byte(`{"version":1,"output":{"dir":"out","name":"20300101T000000.000000Z-r-out-0_a"},"size":9,"last":true}`))
	f.Add([]byte(`{"version":1,"discard":[{"dir":"out","name":"20300101T000000.000000Z/../../a"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := parseCommittable(data)
		if err != nil {
			if !topology.IsFatal(err) {
				t.Fatalf("%v would be retried for ever", err)
			}
			return
		}
		for _, part := range n.parts() {
			n.Discard = append(n.Discard, part.Output)
		}
		for _, o := range n.Discard {
			if journal := o.hidden(stagedExt); filepath.Dir(journal) != o.staging() {
				t.Fatalf("%s is outside %s", journal, o.staging())
			}
		}
	})
}
