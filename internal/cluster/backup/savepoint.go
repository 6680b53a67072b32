package backup

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// maxLayers is far more than a shard gathers between merges.
const maxLayers = 4096

// Savepoint is one topology's state and positions at a checkpoint.
type Savepoint struct {
	Taken time.Time `json:"taken"`
	// Behind says that the topology was running, but took no checkpoint after it was asked for this.
	Behind bool `json:"behind,omitempty"`
	manifest.Saved
}

// Blobs lists the blobs of the state.
func (s *Savepoint) Blobs() []string {
	return slices.Compact(slices.Sorted(slices.Values(s.Checkpoint.Blobs())))
}

// Write is as for a Backup.
func (s *Savepoint) Write(w io.Writer, paths map[string]string) error {
	return savepointKind.write(w, s, s.Taken, paths)
}

// ReadSavepoint is like Read.
func ReadSavepoint(r io.Reader, keep Keep) (*Savepoint, error) {
	s := new(Savepoint)
	if _, err := savepointKind.read(r, s, keep); err != nil {
		return nil, err
	}
	return s, nil
}

// DecodeSavepoint reads and checks the JSON of a Savepoint. Its error is ErrUnusable.
func DecodeSavepoint(r io.Reader) (*Savepoint, error) {
	data, err := io.ReadAll(io.LimitReader(r, savepointKind.maxState))
	if err != nil {
		return nil, savepointKind.damaged(err)
	}
	s := new(Savepoint)
	return s, savepointKind.decode(data, s)
}

func (s *Savepoint) validate() error {
	if s.Spec == nil || s.Checkpoint == nil {
		return errors.New("it lacks its spec or its checkpoint")
	}
	return validateSaved(s.Saved)
}

// validateSaved checks everything that workers assume to be valid, except the content of the blobs.
func validateSaved(s manifest.Saved) error {
	if err := s.Spec.Validate(); err != nil || s.Checkpoint == nil {
		return err
	}
	if s.Checkpoint.ID > math.MaxInt64 {
		return fmt.Errorf("the checkpoint's number, %d, is out of range", s.Checkpoint.ID)
	}
	for _, name := range s.Checkpoint.Blobs() {
		if sum, _ := hex.DecodeString(name); len(sum) != 32 || hex.EncodeToString(sum) != name {
			return fmt.Errorf("%.80q is not the name of a blob", name)
		}
	}
	covers := map[string][]manifest.Cover{}
	for _, shard := range s.Checkpoint.Shards {
		if len(shard.Layers) > maxLayers || slices.ContainsFunc(shard.Layers, func(l manifest.Layer) bool { return l.Bytes < 0 || len(l.Segments) == 0 }) {
			return errors.New("the layers of a shard are out of range")
		}
		for bolt, cover := range shard.Covers {
			covers[bolt] = append(covers[bolt], cover)
		}
	}
	for _, bolt := range slices.Sorted(maps.Keys(covers)) {
		if s.Spec.Component(bolt) == nil {
			return fmt.Errorf("it has state for %.80q, which is not in its spec", bolt)
		}
		// A worker of an older gale leaves its spouts out.
		if isSpout := len(s.Spec.Component(bolt).Inputs) == 0; !isSpout && !coversEachTaskOnce(covers[bolt]) {
			return fmt.Errorf("its shards do not have each task of %s exactly once", bolt)
		}
	}
	return nil
}

// coversEachTaskOnce reports whether the shards together have each task of a bolt exactly once.
func coversEachTaskOnce(covers []manifest.Cover) bool {
	tasks := covers[0].Tasks
	var all []int
	for _, c := range covers {
		stray := func(index int) bool { return !c.Has(index) }
		if c.Tasks != tasks || !slices.IsSorted(c.Indexes) || len(c.Finished) > len(c.Indexes) || slices.ContainsFunc(c.Finished, stray) {
			return false
		}
		all = append(all, c.Indexes...)
	}
	if tasks < 1 || tasks > topology.MaxParallelism || len(all) != tasks {
		return false
	}
	slices.Sort(all)
	return all[0] == 0 && all[tasks-1] == tasks-1 && len(slices.Compact(all)) == tasks
}

// CheckRecords reads the state through, as a worker will. Its error is ErrUnusable, unless it is fetch's own.
func (s *Savepoint) CheckRecords(fetch manifest.Fetch) error {
	keyFields := map[string]int{}
	for c := range s.Spec.Components() {
		keyFields[c.ID] = -1
		if c.KeyStream() != nil {
			keyFields[c.ID] = len(c.KeyStream().Fields)
		}
	}
	for _, shard := range s.Checkpoint.Shards {
		err := shard.Read(0, fetch).Each(func(r *segment.Record) error {
			cover, fields := shard.Covers[r.Component], keyFields[r.Component]
			if state.Shared(r.Table) {
				fields = 1
			}
			if state.Reserved(r.Table) || fields >= 0 && wire.Holds(r.Key, fields) && cover.Has(r.Owner(cover.Tasks)) {
				return nil
			}
			return fmt.Errorf("%w: a key of %s is malformed or out of place", segment.ErrDamaged, r.Component)
		})
		if errors.Is(err, segment.ErrDamaged) {
			return savepointKind.unusable("%w", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
