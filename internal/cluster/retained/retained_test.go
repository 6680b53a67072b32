package retained

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

// pins stands for a store that can get any blob but "lost".
type pins map[string]int

func (p pins) Pin(names ...string) func() {
	for _, name := range names {
		p[name]++
	}
	return func() {
		for _, name := range names {
			p[name]--
		}
		maps.DeleteFunc(p, func(_ string, n int) bool { return n == 0 })
	}
}

func (p pins) Gather(_ context.Context, names []string) error {
	for _, name := range names {
		if name == "lost" || p[name] == 0 {
			return errors.New("it is lost, or could be collected")
		}
	}
	return nil
}

// stateOf has a topology for each name, whose checkpoint is one blob.
func stateOf(blobs map[string]string) func() *fsm.State {
	s := fsm.NewState()
	for name, blob := range blobs {
		t := &fsm.Topology{Job: fsm.Job{ID: name + "-id", Spec: &topology.Spec{Name: name}}}
		t.Checkpoint = &manifest.Checkpoint{Shards: []manifest.Shard{{Layers: []manifest.Layer{{Segments: []string{blob}}}}}}
		s.Topologies[t.ID], s.Names[name] = t, t.ID
	}
	return func() *fsm.State { return s }
}

func wantRetained(t *testing.T, dir string, p pins, want string) {
	t.Helper()
	var stored []string
	for _, v := range Read(dir) {
		stored = append(stored, v.Topology.Blobs()...)
	}
	if pinned := slices.Sorted(maps.Keys(p)); fmt.Sprint(stored) != want || fmt.Sprint(pinned) != want {
		t.Errorf("%v are stored and %v pinned, not %s", stored, pinned, want)
	}
}

func TestAVersionIsKeptUntilALaterOneIsWhole(t *testing.T) {
	dir, p := t.TempDir(), pins{}
	k := Open(dir, p)
	if err := k.refresh(t.Context(), stateOf(map[string]string{"a": "a1", "b": "b1"})); err != nil {
		t.Fatal(err)
	}
	wantRetained(t, dir, p, "[a1 b1]")
	if err := k.refresh(t.Context(), stateOf(map[string]string{"a": "lost", "b": "b2"})); err == nil {
		t.Error("a lost blob went unnoticed")
	}
	wantRetained(t, dir, p, "[a1 b2]")

	if err := os.WriteFile(folderOf(dir).path(".half-written"), []byte(`{"format":`), 0o600); err != nil {
		t.Fatal(err)
	}
	p = pins{}
	k = Open(dir, p)
	wantRetained(t, dir, p, "[a1 b2]")
	if err := k.refresh(t.Context(), stateOf(map[string]string{"a": "a3"})); err != nil {
		t.Fatal(err)
	}
	wantRetained(t, dir, p, "[a3]")
	if entries, err := os.ReadDir(string(folderOf(dir))); len(entries) != 1 {
		t.Errorf("the folder has %v (error %v)", entries, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"format":1,"index":3,"topology":{"id":"a","spec":{"name":"a"},"checkpoint":{"id":1}}}`)
	f.Add(`{"format":1,"topology":{"id":"a"}}`)
	f.Add(`{"format":99,"topology":{"id":"a","spec":{}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		f := folderOf(dir)
		if err := errors.Join(os.Mkdir(string(f), 0o700), os.WriteFile(f.path("a"), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		for _, v := range Read(dir) {
			if v.Topology.ID != "a" || v.Topology.Spec == nil {
				t.Errorf("got %+v", v.Topology)
			}
		}
	})
}
