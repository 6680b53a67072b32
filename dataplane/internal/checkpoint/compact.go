package checkpoint

import (
	"slices"

	"github.com/galestream/gale/internal/manifest"
)

const (
	// Layers of about one size are merged once there are so many, or three with so many bytes.
	manyLayers = 8
	manyBytes  = 64 << 20
	// maxLayers is where the newest are merged whatever their sizes.
	maxLayers = 24
	// fewBytes is too little to be worth a merge that only frees room.
	fewBytes = 4 << 20
)

// Compact says from which layer on a shard's layers should be merged, if they should be. A layer is rewritten
// only together with at least half as many newer bytes, so the cost follows what has changed and not the size
// of the state.
func Compact(layers []manifest.Layer) (from int, ok bool) {
	var bytes int64
	for from = len(layers); from > 0 && (bytes == 0 || layers[from-1].Bytes <= 2*bytes); from-- {
		bytes += layers[from-1].Bytes
	}
	if n := len(layers) - from; n >= manyLayers || n >= 3 && bytes >= manyBytes {
		return from, true
	}
	return len(layers) - manyLayers, len(layers) >= maxLayers
}

// Shrinkage notices that most of a shard's state has gone. A range tombstone takes next to no bytes, so Compact would
// leave what it deletes on disk, for every restore to read.
type Shrinkage struct {
	// live is the size of the state, and peak the most that it has been since all the layers were last merged.
	live, peak int64
}

// NewShrinkage starts from some layers. They are seldom four times the size of the state that they hold.
func NewShrinkage(layers []manifest.Layer) Shrinkage {
	guess := manifest.SizeOf(layers) / 4
	return Shrinkage{guess, guess}
}

// Note takes the size of the state at a committed checkpoint.
func (s *Shrinkage) Note(live int64) { s.live, s.peak = live, max(s.peak, live) }

// Compact is like the function, but merges all the layers once the state has shrunk to a quarter. The caller must act on it.
func (s *Shrinkage) Compact(layers []manifest.Layer) (from int, ok bool) {
	from, ok = Compact(layers)
	if s.live < s.peak/4 && len(layers) > 1 && manifest.SizeOf(layers) > fewBytes {
		from, ok = 0, true
	}
	if ok && from == 0 {
		s.peak = s.live
	}
	return from, ok
}

// Interleave makes one list of the layers of shards that have no key in common. Each shard's keep their order, and
// the small ones come last, where they can be merged without the large.
func Interleave(shards [][]manifest.Layer) (layers []manifest.Layer) {
	shards = slices.Clone(shards)
	for {
		shards = slices.DeleteFunc(shards, func(rest []manifest.Layer) bool { return len(rest) == 0 })
		if len(shards) == 0 {
			return layers
		}
		largest := 0
		for i, rest := range shards {
			if manifest.SizeOf(rest) > manifest.SizeOf(shards[largest]) {
				largest = i
			}
		}
		layers, shards[largest] = append(layers, shards[largest][0]), shards[largest][1:]
	}
}
