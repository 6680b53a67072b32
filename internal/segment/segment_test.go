package segment

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

func write(s Source) (segments [][]byte, err error) {
	err = s.Into(&Writer{Label: "label", Put: func(data []byte) error {
		segments = append(segments, bytes.Clone(data))
		return nil
	}})
	return segments, err
}

func read(segments ...[]byte) Source {
	return Read(len(segments), func(i int) (Blob, error) { return bytes.NewReader(segments[i]), nil })
}

func contents(s Source) (map[string]string, error) {
	all := map[string]string{}
	return all, s.Each(func(r *Record) error {
		if !r.Drops.Empty() {
			return nil
		}
		all[fmt.Sprintf("%s %s %x %x", r.Component, r.Table, r.Key, r.Sub)] = fmt.Sprintf("%s %d", r.Value, r.Time)
		if r.Owner(7) != wire.Owner(state.Hash(r.Key), 7) {
			return errors.New("a record has the wrong owner")
		}
		return nil
	})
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
	if _, err := contents(read(data)); err == nil || !strings.Contains(err.Error(), "format 4") {
		t.Fatalf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	data, _ := os.ReadFile("testdata/format1")
	f.Add(data)
	f.Add(Share{}.With("c", allGroups).Segment(""))
	f.Add(segmentOf(Record{Table: "t", Record: state.Record{Sub: []byte{1}, Drops: allGroups}}, Record{Table: "t", Record: state.Record{Value: []byte{1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if index, err := NewIndex(bytes.NewReader(data)); err == nil {
			for component, table := range index.Tables() {
				if records, err := ReadTable(1, func(int) (*Index, error) { return index, nil }, component, table, state.GroupsOf(1, 3)); err == nil {
					_, _ = contents(Merge(records, read(data)))
				}
			}
		}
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
