// Package manifest describes a checkpoint: which blobs have its state, which tasks they cover, and what a new version
// of a topology can take over from it. All of it is a stored format.
package manifest

import (
	"bytes"
	"slices"
	"time"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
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

// Share returns the key groups that the shard has of each component.
func (s Shard) Share() segment.Share {
	share := segment.Share{}
	for component, cover := range s.Covers {
		for _, index := range cover.Indexes {
			if 0 <= index && index < cover.Tasks {
				share = share.With(component, state.GroupsOf(index, cover.Tasks))
			}
		}
	}
	return share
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

// Layer names the blobs of one layer of package segment. Several shards may have them, each behind a segment.Share.
type Layer struct {
	Segments []string `json:"segments"`
	// Bytes is their size, or about as much of it as the share has.
	Bytes int64 `json:"bytes"`
}

// Fetch returns a blob.
type Fetch = func(name string) ([]byte, error)

// Read is Open for blobs that are fetched whole.
func (s Shard) Read(from int, fetch Fetch) segment.Source {
	return s.Open(from, func(name string) (segment.Blob, error) {
		data, err := fetch(name)
		return bytes.NewReader(data), err
	})
}

// Open merges the shard's layers from an index on, and leaves out the records of components that it no longer covers. When
// it reads from the first layer, it leaves out deletions and range tombstones too.
func (s Shard) Open(from int, open func(name string) (segment.Blob, error)) segment.Source {
	var layers []segment.Source
	for _, l := range s.Layers[from:] {
		layers = append(layers, segment.Read(len(l.Segments), func(i int) (segment.Blob, error) { return open(l.Segments[i]) }))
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

// ReadTable merges what the shard's layers have of one table, in some key groups. It passes deletions and range tombstones on.
func (s Shard) ReadTable(component, table string, groups state.Groups, index func(name string) (*segment.Index, error)) (segment.Source, error) {
	var layers []segment.Source
	for _, l := range s.Layers {
		layer, err := segment.ReadTable(len(l.Segments), func(i int) (*segment.Index, error) { return index(l.Segments[i]) }, component, table, groups)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	return segment.Merge(layers...), nil
}

// Blobs lists the blobs of a checkpoint, which may be nil. Each comes once.
func (c *Checkpoint) Blobs() (names []string) {
	seen := map[string]bool{}
	for _, l := range c.layers() {
		for _, name := range l.Segments {
			if !seen[name] {
				names = append(names, name)
			}
			seen[name] = true
		}
	}
	return names
}

// Bytes is about the size of those blobs.
func (c *Checkpoint) Bytes() int64 { return SizeOf(c.layers()) }

// SizeOf returns the bytes of some layers.
func SizeOf(layers []Layer) (size int64) {
	for _, l := range layers {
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
