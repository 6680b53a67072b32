package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

func soundSavepoint() *Savepoint {
	spec := &topology.Spec{
		Name: "job", Workers: 1, Spouts: []topology.Component{{ID: "in", Parallelism: 1, Declared: topology.Fields("n")}},
		Bolts: []topology.Component{{
			ID: "count", Parallelism: 2, Declared: topology.Declaration{Stateful: true},
			Inputs: []topology.Input{{From: "in", Stream: "default", Grouping: topology.ByFields, Fields: []string{"n"}}},
		}},
	}
	return &Savepoint{Saved: manifest.Saved{Spec: spec, Checkpoint: &manifest.Checkpoint{ID: 1, Shards: []manifest.Shard{{
		Covers: map[string]manifest.Cover{"count": {Tasks: 2, Indexes: []int{0, 1}}},
		Layers: []manifest.Layer{{Segments: []string{hashOf(nil)}}},
	}}}}}
}

func segmentWith(key []byte) manifest.Fetch {
	return func(string) (data []byte, err error) {
		w := segment.Writer{Put: func(s []byte) error { data = s; return nil }}
		err = errors.Join(w.Add(&segment.Record{Component: "count", Table: "t", Record: state.Record{Key: key, Value: []byte{1}}}), w.Flush())
		return data, err
	}
}

func TestSavepointIsRefusedForWhatNoWorkerCouldHaveStored(t *testing.T) {
	sound, _ := json.Marshal(soundSavepoint())
	for _, c := range []struct{ old, spoiled, want string }{
		{`"indexes":[0,1]`, `"indexes":[0]`, "exactly once"},
		{`"indexes":[0,1]`, `"indexes":[1,0]`, "exactly once"},
		{`"indexes":[0,1]`, `"indexes":[0,2]`, "exactly once"},
		{`"indexes":[0,1]`, `"indexes":[0,1],"finished":[5]`, "exactly once"},
		{`"tasks":2,"indexes":[0,1]`, `"tasks":0,"indexes":[]`, "exactly once"},
		{`"covers":{"count"`, `"covers":{"other"`, "not in its spec"},
		{hashOf(nil), "../raft.db", "not the name of a blob"},
		{`"id":1`, `"id":18446744073709551615`, "out of range"},
		{`"checkpoint":`, `"other":`, "lacks"},
	} {
		if _, err := DecodeSavepoint(strings.NewReader(strings.Replace(string(sound), c.old, c.spoiled, 1))); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, not %q", c.spoiled, err, c.want)
		}
	}
	s, err := DecodeSavepoint(bytes.NewReader(sound))
	if err != nil {
		t.Fatal(err)
	}
	if err := s.CheckRecords(segmentWith(wire.AppendInt(nil, 7))); err != nil {
		t.Error(err)
	}
	for _, fetch := range []manifest.Fetch{segmentWith([]byte{0xa5, 'c'}), func(string) ([]byte, error) { return []byte(program), nil }} {
		if err := s.CheckRecords(fetch); !errors.Is(err, ErrUnusable) {
			t.Errorf("a bad segment gave %v", err)
		}
	}
}

func FuzzSavepoint(f *testing.F) {
	sound, _ := json.Marshal(soundSavepoint())
	data, _ := segmentWith([]byte{7})("")
	f.Add(sound, data)
	f.Fuzz(func(t *testing.T, description, data []byte) {
		s, err := DecodeSavepoint(bytes.NewReader(description))
		if err == nil {
			err = s.CheckRecords(func(string) ([]byte, error) { return data, nil })
		}
		if err != nil && !errors.Is(err, ErrUnusable) {
			t.Fatal(err)
		}
	})
}
