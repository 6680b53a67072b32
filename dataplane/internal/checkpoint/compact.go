package checkpoint

import "github.com/galestream/gale/internal/manifest"

const (
	// Layers of about one size are merged once there are so many, or three with so many bytes.
	manyLayers = 8
	manyBytes  = 64 << 20
	// maxLayers is where the newest are merged whatever their sizes.
	maxLayers = 24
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
