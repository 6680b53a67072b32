package segment

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

func write(s Source) (segments [][]byte, err error) {
	err = s.Into(&Writer{Label: "label", Put: func(data []byte) error {
		segments = append(segments, data)
		return nil
	}})
	return segments, err
}

func read(segments ...[]byte) Source {
	return Read(len(segments), func(i int) ([]byte, error) { return segments[i], nil })
}

func contents(s Source) (map[string]string, error) {
	all := map[string]string{}
	return all, s.Each(func(r *Record) error {
		all[fmt.Sprintf("%s %s %x %x", r.Component, r.Table, r.Key, r.Sub)] = fmt.Sprintf("%s %d", r.Value, r.Time)
		if r.Owner(7) != wire.Owner(state.Hash(r.Key), 7) {
			return errors.New("a record has the wrong owner")
		}
		return nil
	})
}

func TestMergedLayersHaveTheNewestOfEachRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := map[string]string{}
		var layers []Source
		for n := range rapid.IntRange(0, 9).Draw(t, "layers") {
			heaps, seen := []*Heap{{}, {}}, map[string]bool{}
			for range rapid.IntRange(0, 30).Draw(t, "records") {
				name := rapid.SampledFrom([]string{"a", "ab", "b"})
				short := rapid.SliceOfN(rapid.ByteRange(0, 2), 0, 2)
				component, table := name.Draw(t, "component"), name.Draw(t, "table")
				r := state.Record{Key: short.Draw(t, "key"), Sub: short.Draw(t, "sub"), Value: short.Draw(t, "value"), Time: int64(-n)}
				if id := fmt.Sprintf("%s %s %x %x", component, table, r.Key, r.Sub); !seen[id] {
					seen[id], want[id] = true, fmt.Sprintf("%s %d", r.Value, r.Time)
					heaps[len(seen)%2].Add(component, table, r)
				}
			}
			segments, err := write(Sort(heaps...))
			if err != nil {
				t.Fatal(err)
			}
			layers = append(layers, read(segments...))
		}
		merged, err := write(Merge(layers...))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := contents(read(merged...)); err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestALargeLayerIsCutIntoSegments(t *testing.T) {
	var h Heap
	for i := range int64(200) {
		h.Add("c", "t", state.Record{Key: wire.AppendInt(nil, i), Value: make([]byte, 100<<10)})
	}
	segments, err := write(Sort(&h))
	if got, readErr := contents(read(segments...)); err != nil || readErr != nil || len(segments) != 3 || len(got) != 200 {
		t.Fatalf("%d records in %d segments: %v, %v", len(got), len(segments), err, readErr)
	}
}

func TestFormat1Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/format1")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"count totals a161 ": "\x03 0", "count totals a162 ": " 0", "window timers a161 01": "x 1700000000000"}
	if got, err := contents(read(data)); err != nil || !maps.Equal(got, want) {
		t.Fatalf("got %q, %v", got, err)
	}
	data[len(Magic)] = Format + 1
	if _, err := contents(read(data)); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Fatalf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	data, _ := os.ReadFile("testdata/format1")
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := contents(read(data))
		if err != nil {
			if !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		again, _ := write(read(data))
		if got, err := contents(read(again...)); err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}
