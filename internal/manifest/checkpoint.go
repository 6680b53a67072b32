// Package manifest describes a checkpoint: which blobs have its state, which tasks they cover, and what a new version
// of a topology can take over from it. All of it is a stored format.
package manifest

import (
	"slices"
	"time"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/wire"
)

// Checkpoint says where the state of a topology's bolts is stored. It is part of a stored format.
type Checkpoint struct {
	ID uint64 `json:"id"`
	// Time is when it was committed.
	Time   time.Time `json:"time,omitzero"`
	Shards []Shard   `json:"shards,omitempty"`
	// Counts are the components' totals at the barrier.
	Counts metrics.Totals `json:"counts,omitempty"`
}

// Shard is the state of one worker's tasks.
type Shard struct {
	// Covers says which tasks of each component the shard has. Records of any other component are ignored.
	Covers map[string]Cover `json:"covers,omitempty"`
	// Layers is oldest first.
	Layers []Layer `json:"layers,omitempty"`
	// Times has the shard's sources of watermarks.
	Times []SourceTimes `json:"times,omitempty" since:"2,optional"`
	// Orphans lists the bolts that are no longer covered, and whose held tuples are yet to become dead letters.
	Orphans []string `json:"orphans,omitempty" since:"2,optional"`
}

// Cover is a shard's part of a component: the tasks at Indexes, out of Tasks.
type Cover struct {
	Tasks   int   `json:"tasks"`
	Indexes []int `json:"indexes"`
	// Ended lists the indexes of the tasks that have seen the end of their input. Finished lists those that have had no
	// tuple since their Finish was called, which a kill does too.
	Ended    []int `json:"ended,omitempty"`
	Finished []int `json:"finished,omitempty"`
	// Watermarks has the latest watermark that each task has seen before the end of its input, in the order of Indexes.
	Watermarks []int64 `json:"watermarks,omitempty"`
	// Undelivered is nil where it is not known.
	Undelivered *Undelivered `json:"undelivered,omitempty" since:"2,optional"`
	// SpoutState says that the tasks are a spout's, and have values in a topology.SpoutState.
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

// SourceTimes is how far event time has come in the splits of one task. It is part of a stored format. Times are
// milliseconds since 1970, before the lag is taken off.
type SourceTimes struct {
	Component string `json:"component"`
	// For is the bolt that finds the times. It is empty if the component is a spout that has them itself.
	For string `json:"for,omitempty"`
	// Tasks says which of the component's tasks it is.
	Tasks  TaskRange   `json:"tasks"`
	Splits []SplitTime `json:"splits"`
	// Found is from that bolt, in place of Splits. It has times that may not have reached the task before the barrier.
	Found []FoundTime `json:"found,omitempty"`
}

// FoundTime is the time of the last record of a split that one executor has had.
type FoundTime struct {
	// Key is a hash of the split's name, and Seq orders the split's records within one checkpoint.
	Key  uint64 `json:"key"`
	Seq  uint64 `json:"seq"`
	Time int64  `json:"time"`
}

// TaskRange is Count tasks, starting at index From, of a component that has Of tasks.
type TaskRange struct {
	From  int `json:"from"`
	Count int `json:"count"`
	Of    int `json:"of"`
}

// SplitTime is a watermark.Split at a barrier.
type SplitTime struct {
	Name string `json:"name,omitempty"`
	Idle bool   `json:"idle,omitempty"`
	// High is the latest time that counts. Recent has the last few, which may be yet to be confirmed, and
	// Future is how many in a row have been ahead of the clock.
	High   int64    `json:"high"`
	Recent [3]int64 `json:"recent"`
	Future int      `json:"future,omitempty"`
	// Floor is a time that counts while it is idle, which it took over when the number of tasks changed.
	Floor *int64 `json:"floor,omitempty"`
}

// Layer names the blobs of one layer of package segment.
type Layer struct {
	Segments []string `json:"segments"`
	Bytes    int64    `json:"bytes"`
}

// Fetch returns a blob.
type Fetch = func(name string) ([]byte, error)

// Read merges the shard's layers from an index on, and leaves out the records of components that it no longer covers. When
// it reads from the first layer, it leaves out deletions too.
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
