package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Checkpoint says where the state of a topology's bolts is stored. It is part of a stored format.
type Checkpoint struct {
	ID uint64 `json:"id"`
	// Time is when it was committed.
	Time   time.Time `json:"time,omitzero"`
	Shards []Shard   `json:"shards,omitempty"`
	// Counts are the components' totals at the barrier.
	Counts Totals `json:"counts,omitempty"`
}

// Shard is the state of one worker's tasks.
type Shard struct {
	// Covers is by component. Records of any other are dead.
	Covers map[string]Cover `json:"covers,omitempty"`
	// Layers is oldest first.
	Layers []Layer `json:"layers,omitempty"`
	// Times has the shard's sources of watermarks.
	Times []SourceTimes `json:"times,omitempty" since:"2,optional"`
	// Orphans lists the bolts that are no longer covered, and whose held tuples are yet to become dead letters.
	Orphans []string `json:"orphans,omitempty" since:"2,optional"`
}

// Cover is a shard's part of a component: the tasks at Indexes, among so many.
type Cover struct {
	Tasks   int   `json:"tasks"`
	Indexes []int `json:"indexes"`
	// Ended lists the indexes of those that have seen the end of their input, and Finished of those that have
	// had no tuple since a Finish, which a kill brings too.
	Ended    []int `json:"ended,omitempty"`
	Finished []int `json:"finished,omitempty"`
	// Watermarks has the latest that each has seen, short of the end of time, in the order of Indexes.
	Watermarks []int64 `json:"watermarks,omitempty"`
	// Undelivered is nil where it is not known.
	Undelivered *Undelivered `json:"undelivered,omitempty" since:"2,optional"`
	// SpoutState says that they are a spout's, and have values in a topology.SpoutState.
	SpoutState bool `json:"spout_state,omitempty" since:"2,optional"`
}

// Overlaps reports whether the two have a key group in common.
func (c Cover) Overlaps(o Cover) bool {
	for group := range uint64(wire.KeyGroups) {
		if c.Has(wire.Owner(group, c.Tasks)) && o.Has(wire.Owner(group, o.Tasks)) {
			return true
		}
	}
	return false
}

// Has reports whether the task at an index is covered.
func (c Cover) Has(index int) bool {
	_, found := slices.BinarySearch(c.Indexes, index)
	return found
}

// Layer names the blobs of one layer of package segment.
type Layer struct {
	Segments []string `json:"segments"`
	Bytes    int64    `json:"bytes"`
}

// Fetch returns a blob.
type Fetch = func(name string) ([]byte, error)

// Read merges the shard's layers from one on, and leaves out dead records. From the first it leaves out deletions too.
func (s Shard) Read(from int, fetch Fetch) segment.Source {
	var layers []segment.Source
	for _, l := range s.Layers[from:] {
		layers = append(layers, segment.Read(len(l.Segments), func(i int) ([]byte, error) { return fetch(l.Segments[i]) }))
	}
	var component string
	var covered bool
	return segment.Merge(layers...).Filter(func(r *segment.Record) bool {
		if r.Component != component {
			component = r.Component
			_, covered = s.Covers[component]
		}
		return covered && (from > 0 || len(r.Value) > 0)
	})
}

// Blobs lists the blobs of a checkpoint, which may be nil.
func (c *Checkpoint) Blobs() (names []string) {
	for _, l := range c.layers() {
		names = append(names, l.Segments...)
	}
	return names
}

// Bytes is the size of those blobs.
func (c *Checkpoint) Bytes() (size int64) {
	for _, l := range c.layers() {
		size += l.Bytes
	}
	return size
}

func (c *Checkpoint) hasSpoutState(id string) bool {
	return c != nil && slices.ContainsFunc(c.Shards, func(s Shard) bool { return s.Covers[id].SpoutState })
}

func (c *Checkpoint) layers() (all []Layer) {
	for i := 0; c != nil && i < len(c.Shards); i++ {
		all = append(all, c.Shards[i].Layers...)
	}
	return all
}

// ByComponent holds text by component, and then by key or split.
type ByComponent = map[string]map[string]string

// Overtaken is the Reply.Error of a Commit from an earlier epoch.
const Overtaken = "the topology has gone back to an earlier checkpoint"

// Commit makes a checkpoint the one to go back to.
type Commit struct {
	Epoch uint32 `json:"epoch"`
	// Checkpoint has the counts of this epoch alone.
	Checkpoint Checkpoint `json:"checkpoint"`
	// The rest is what has happened since the last commit: new positions, new dead letters, and the
	// blobs of those that have been replayed.
	Positions ByComponent   `json:"positions,omitempty"`
	Letters   []LetterBatch `json:"letters,omitempty"`
	Replayed  []string      `json:"replayed,omitempty"`

	Replay ReplayProgress `json:"replay,omitzero" since:"2"`
}

// AddPositions adds or replaces some of a spout's positions.
func (c *Commit) AddPositions(spout string, positions map[string]string) {
	if len(positions) == 0 {
		return
	}
	if c.Positions == nil {
		c.Positions = ByComponent{}
	}
	if c.Positions[spout] == nil {
		c.Positions[spout] = map[string]string{}
	}
	maps.Copy(c.Positions[spout], positions)
}

// Blobs lists the blobs that the commit refers to.
func (c *Commit) Blobs() []string {
	names := c.Checkpoint.Blobs()
	for _, batch := range c.Letters {
		names = append(names, batch.Blob)
	}
	return names
}

// Errors of Cluster.Fetch.
var (
	ErrLost        = errors.New("every node has been asked, and none has a good copy")
	ErrUnavailable = errors.New("the nodes that answer have no good copy")
)

// Saved is all that a topology needs to carry on. It is part of a stored format.
type Saved struct {
	// Spec is that of the topology that saved it.
	Spec       *topology.Spec `json:"spec"`
	Checkpoint *Checkpoint    `json:"checkpoint,omitempty"`
	Positions  ByComponent    `json:"positions,omitempty"`
	Agreed     ByComponent    `json:"agreed,omitempty"`
}

// For returns what a topology with another spec is to start from. It is an error if that would lose state,
// positions or undelivered records, unless drop names their component. A component that it names starts afresh.
func (s Saved) For(next *topology.Spec, drop []string) (Saved, error) {
	if s.Checkpoint != nil && !next.Checkpoints() {
		return s, fmt.Errorf("the new version would be %s, with no use for a checkpoint; set config.guarantee to %s, or submit it as a new topology", next.Guarantee(), topology.ExactlyOnce)
	}
	gone := map[string]bool{}
	for _, id := range drop {
		gone[id] = true
		if s.Spec.Component(id) == nil {
			return s, fmt.Errorf("there is no component %.80q whose state could be dropped; there are %q", id, s.Spec.ComponentIDs())
		}
	}
	undelivered := s.Checkpoint.Undelivered()
	for old := range s.Spec.Components() {
		why := misfit(old, next.Component(old.ID))
		if u, has := undelivered[old.ID]; has && why != "" && !gone[old.ID] {
			return s, errUndelivered(old.ID, u, why)
		}
		if why != "" && !gone[old.ID] && (old.Declared.Stateful && s.Checkpoint != nil || len(s.Positions[old.ID]) > 0 || s.Checkpoint.hasSpoutState(old.ID)) {
			return s, fmt.Errorf("%s has stored its state or its place in the input, but %s; keep it as it was, or give up what it stored with --drop-state %s", old.ID, why, old.ID)
		}
		gone[old.ID] = gone[old.ID] || why != ""
	}
	kept := Saved{Spec: next, Positions: without(s.Positions, gone), Agreed: without(s.Agreed, gone)}
	if s.Checkpoint != nil {
		kept.Checkpoint = new(*s.Checkpoint)
		kept.Checkpoint.Shards = slices.Clone(s.Checkpoint.Shards)
		for i, shard := range kept.Checkpoint.Shards {
			kept.Checkpoint.Shards[i].Covers = without(shard.Covers, gone)
			kept.Checkpoint.Shards[i].Times = slices.DeleteFunc(slices.Clone(shard.Times), func(source SourceTimes) bool {
				return !keepsTime(s.Spec, next, source.Component, gone)
			})
			kept.Checkpoint.Shards[i].Orphans = shard.orphans(func(id string) bool { return gone[id] && len(s.Spec.Component(id).Inputs) > 0 })
		}
	}
	return kept, nil
}

// misfit says why a component cannot take over what an old one of the same id stored.
func misfit(old, next *topology.Component) string {
	switch {
	case next == nil:
		return "the new version has no component of that id"
	case old.Type != next.Type || (len(old.Inputs) == 0) != (len(next.Inputs) == 0):
		return "it has another type in the new version"
	case old.Declared.Stateful && !next.Declared.Stateful:
		return "it is not stateful in the new version"
	case old.KeyStream() != nil && !slices.Equal(old.KeyStream().Fields, next.KeyStream().Fields):
		return fmt.Sprintf("its key changes from %q to %q", old.KeyStream().Fields, next.KeyStream().Fields)
	case old.Declared.StateShape != "" && old.Declared.StateShape != next.Declared.StateShape:
		return fmt.Sprintf("it changes from %s to %s", old.Declared.StateShape, cmp.Or(next.Declared.StateShape, "something else"))
	}
	return ""
}

func without[V any](m map[string]V, gone map[string]bool) map[string]V {
	m = maps.Clone(m)
	maps.DeleteFunc(m, func(id string, _ V) bool { return gone[id] })
	return m
}
