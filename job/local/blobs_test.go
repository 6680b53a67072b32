package local

import (
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

func TestBlobsThatNoCheckpointGotAreRemovedThoughNoneIsCommitted(t *testing.T) {
	spec := &topology.Spec{Name: "leaky", Config: topology.Config{Guarantee: topology.ExactlyOnce}}
	options := Options{StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := openStore(spec, options)
	check(err)
	put := func(data string, at time.Time) string {
		name, err := s.put([]byte(data), at)
		check(err)
		return name
	}
	want := func(when string, names ...string) {
		t.Helper()
		got, err := filepath.Glob(filepath.Join(s.dir, "*"+blobExt))
		check(err)
		for i, path := range got {
			got[i] = strings.TrimSuffix(filepath.Base(path), blobExt)
		}
		slices.Sort(names)
		if !slices.Equal(got, names) {
			t.Errorf("%s: the folder has %.6q, not %.6q", when, got, names)
		}
	}
	now := time.Now()
	committed, merging := put("committed", now), put("merging", now)
	shard := manifest.Shard{Layers: []manifest.Layer{{Segments: []string{committed}}}}
	check(s.commit(&control.Commit{Checkpoint: manifest.Checkpoint{ID: 1, Shards: []manifest.Shard{shard}}}, now))
	want("after a commit", committed, merging)

	c := newControlPlane(s, nil, options.Log)
	for _, r := range []control.Request{{Register: new(control.Register)}, {Rollback: &control.Rollback{Epoch: 1, Reason: "a panic"}}} {
		_, err := c.Commit(t.Context(), r)
		check(err)
	}
	want("after a rollback", committed)

	put("given up", now)
	later := put("later", now.Add(unusedFor+time.Second))
	want("in time", committed, later)

	s.close()
	s, err = openStore(spec, options)
	check(err)
	defer s.close()
	want("after a crash", committed)
}

func TestARunWithNoFolderKeepsLargeBlobsOutOfMemory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	s, err := openStore(&topology.Spec{Name: "large"}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	scratchFolders := func() int {
		found, _ := filepath.Glob(filepath.Join(dir, "*"))
		return len(found)
	}
	for i, size := range []int{100, blobMemory} {
		data := strings.Repeat("s", size)
		// A checkpoint that was given up may store the same blob again.
		_, _ = s.put([]byte(data), time.Now())
		name, err := s.put([]byte(data), time.Now())
		got, getErr := s.get(name)
		if err != nil || getErr != nil || string(got) != data || scratchFolders() != i {
			t.Errorf("%d bytes came back as %d, with %d folders: %v, %v", size, len(got), scratchFolders(), err, getErr)
		}
	}
	s.close()
	if scratchFolders() > 0 {
		t.Error("the folder is left behind")
	}
}
