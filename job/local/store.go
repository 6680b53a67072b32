package local

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/durable"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/scratch"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/topology"
	"github.com/zeebo/xxh3"
)

const (
	// stateFormat is the version of a state folder, which has stateName and a file for each blob.
	stateFormat = 2
	stateName   = "gale-state.json"
	blobExt     = ".segment"
	// unusedFor is how long a blob may wait for a checkpoint to refer to it.
	unusedFor = time.Hour
	// blobMemory is how many bytes of blobs a run with no folder keeps in memory.
	blobMemory = 4 << 20
)

type stored struct {
	Format int    `json:"format"`
	Run    string `json:"run"`
	manifest.Saved
	// Letters is the file of a run that has not ended well, which the next one adds to.
	Letters letterFile `json:"letters,omitzero"`
	// Refused has the keys of the latest batches that sinks refused.
	Refused []string `json:"refused,omitempty"`
}

// store keeps a run's state and blobs: in a folder, or only while it lasts if dir is "". The blobs have a lock of their own.
type store struct {
	stored
	dir  string
	lock *os.File
	// Without a folder, spool has the blobs: in memory while they are few, and then in scratch.
	spool   *segment.Spool
	scratch *scratch.Folder

	mu    sync.Mutex
	blobs map[string]blob
	// needed has the blobs of the checkpoint that was last saved.
	needed []string
}

type blob struct {
	// kept is empty for one in the folder.
	kept segment.Kept
	put  time.Time
}

func (b blob) expired(now time.Time) bool { return now.Sub(b.put) >= unusedFor }

func openStore(spec *topology.Spec, options Options) (_ *store, err error) {
	s := &store{dir: options.StateDir, blobs: map[string]blob{}}
	s.stored = stored{Format: stateFormat, Run: fsm.ID(spec.Name, fsm.NewSuffix()), Saved: manifest.Saved{Spec: spec}}
	if s.dir == "" {
		s.scratch = scratch.In("")
		s.spool = segment.NewSpool(s.scratch, blobMemory, func(error) {})
		return s, nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	s.lock, err = os.Open(s.dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("another run is using this folder")
	}
	if err == nil {
		err = s.load(spec, options)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *store) load(spec *topology.Spec, options Options) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name, isBlob := strings.CutSuffix(entry.Name(), blobExt); isBlob && len(name) == 2*sha256.Size {
			s.blobs[name] = blob{}
		}
	}
	data, err := os.ReadFile(filepath.Join(s.dir, stateName))
	if errors.Is(err, fs.ErrNotExist) && len(s.blobs) == 0 {
		return s.save()
	} else if err != nil {
		return err
	}
	var old stored
	switch err := json.Unmarshal(data, &old); {
	case old.Format > stateFormat:
		return fmt.Errorf("it has format %d, but this gale reads only up to %d; upgrade it", old.Format, stateFormat)
	case err != nil || old.Spec == nil:
		return fmt.Errorf("%s is damaged; empty the folder to start from the beginning", stateName)
	case old.Spec.Name != spec.Name:
		return fmt.Errorf("it has the state of %s, not of %s; use another folder", old.Spec.Name, spec.Name)
	}
	s.Run, s.Letters, s.Refused = old.Run, old.Letters, old.Refused
	s.Saved, err = old.For(spec, options.DropState)
	if err != nil {
		return err
	}
	options.Log.Info("carrying on from the stored state", "dir", s.dir)
	s.needed = old.Checkpoint.Blobs()
	return s.removeUncommitted()
}

// close frees the folder.
func (s *store) close() {
	if s.dir != "" {
		s.lock.Close()
		return
	}
	s.spool.Close()
	s.scratch.Close()
}

func (s *store) save() error {
	if s.dir == "" {
		return nil
	}
	// Settings may hold secrets, and the next run brings its own.
	stored := s.stored
	stored.Spec = s.Spec.Clone()
	for c := range stored.Spec.Components() {
		c.With = nil
	}
	if s.Checkpoint != nil {
		// Each run counts from zero.
		stored.Checkpoint = new(*s.Checkpoint)
		stored.Checkpoint.Counts = nil
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(s.dir, stateName), data)
}

func (s *store) blobPath(name string) string { return filepath.Join(s.dir, name+blobExt) }

func nameOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (s *store) put(data []byte, now time.Time) (name string, err error) {
	b := blob{put: now}
	if s.dir != "" {
		name = nameOf(data)
		err = durable.WriteFile(s.blobPath(name), data)
	} else {
		// No other process sees the name, so a quicker hash will do.
		name = fmt.Sprintf("%x", xxh3.Hash128(data).Bytes())
		b.kept, err = s.spool.Keep(data)
	}
	if err != nil {
		return "", fmt.Errorf("%w; make room on that disk, or choose another with --state-dir or TMPDIR", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.blobs[name]; old.kept.Blob != nil {
		b.kept.Release()
		b.kept = old.kept
	}
	s.blobs[name] = b
	return name, s.remove(func(_ string, b blob) bool { return b.expired(now) })
}

// open returns a blob, which can be read for as long as the store has it.
func (s *store) open(name string) (segment.Kept, error) {
	s.mu.Lock()
	b, ok := s.blobs[name]
	s.mu.Unlock()
	switch {
	case !ok:
		return segment.Kept{}, fmt.Errorf("%s is missing", s.blobPath(name))
	case s.dir == "":
		return segment.Kept{Blob: b.kept.Blob, Release: func() {}}, nil
	}
	return segment.OpenFile(s.blobPath(name), name)
}

func (s *store) get(name string) ([]byte, error) {
	blob, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer blob.Release()
	return io.ReadAll(io.NewSectionReader(blob, 0, blob.Size()))
}

// OpenBlob implements control.LocalBlobs.
func (c *controlPlane) OpenBlob(name string) (segment.Kept, error) { return c.store.open(name) }

// commit stores a checkpoint, and removes the blobs that are of no more use.
func (s *store) commit(commit *control.Commit, now time.Time) (err error) {
	used := slices.Concat(s.Checkpoint.Blobs(), commit.Blobs())
	s.Checkpoint = &manifest.Checkpoint{ID: commit.Checkpoint.ID, Time: now.UTC(), Shards: commit.Checkpoint.Shards}
	if err := s.save(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.needed = s.Checkpoint.Blobs()
	return s.remove(func(name string, b blob) bool { return b.expired(now) || slices.Contains(used, name) })
}

// removeUncommitted is for when tasks start from the last checkpoint, and so know of no other blob.
func (s *store) removeUncommitted() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remove(func(string, blob) bool { return true })
}

// remove deletes the chosen blobs, except those of the last checkpoint. It needs the lock.
func (s *store) remove(chosen func(name string, b blob) bool) (err error) {
	needed := make(map[string]bool, len(s.needed))
	for _, name := range s.needed {
		needed[name] = true
	}
	for name, b := range s.blobs {
		if needed[name] || !chosen(name, b) {
			continue
		}
		delete(s.blobs, name)
		if s.dir != "" {
			// One that is gone already is no error.
			err = errors.Join(err, os.RemoveAll(s.blobPath(name)))
		} else {
			b.kept.Release()
		}
	}
	return err
}

// renew lets each spout whose input has an end pick up what has been added to it since the last run.
func (s *store) renew(t *topology.Topology) error {
	if s.dir == "" {
		return nil
	}
	for _, spout := range t.Spec.Spouts {
		renewer, ok := t.Code.Spouts[spout.ID].(topology.Renewer)
		if !ok {
			continue
		}
		stored := topology.Stored{Agreed: map[string]string{}, Positions: map[string]string{}}
		maps.Copy(stored.Agreed, s.Agreed[spout.ID])
		maps.Copy(stored.Positions, s.Positions[spout.ID])
		if err := renewer.Renew(stored); err != nil {
			return fmt.Errorf("%s: %w", spout.ID, err)
		}
		replace(&s.Agreed, spout.ID, stored.Agreed)
		replace(&s.Positions, spout.ID, stored.Positions)
	}
	// It is saved with the first change that the run makes.
	return nil
}

func replace(table *manifest.ByComponent, component string, values map[string]string) {
	if *table == nil {
		*table = manifest.ByComponent{}
	}
	(*table)[component] = values
	if len(values) == 0 {
		delete(*table, component)
	}
}
