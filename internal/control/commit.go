package control

import (
	"maps"
	"time"

	"github.com/galestream/gale/internal/manifest"
)

// Commit makes a checkpoint the one to go back to.
type Commit struct {
	Epoch uint32 `json:"epoch"`
	// Checkpoint has the counts of this epoch alone.
	Checkpoint manifest.Checkpoint `json:"checkpoint"`
	// The rest is what has happened since the last commit: new positions, new dead letters, and the
	// blobs of those that have been replayed.
	Positions manifest.ByComponent `json:"positions,omitempty"`
	Letters   []LetterBatch        `json:"letters,omitempty"`
	Replayed  []string             `json:"replayed,omitempty"`

	Replay ReplayProgress `json:"replay,omitzero" since:"2"`
}

// AddPositions adds or replaces some of a spout's positions.
func (c *Commit) AddPositions(spout string, positions map[string]string) {
	if len(positions) == 0 {
		return
	}
	if c.Positions == nil {
		c.Positions = manifest.ByComponent{}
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

// BlobGrace is how long a blob that a worker has stored but not committed is sure to stay, whatever happens to the
// checkpoint that it was for. After that, the worker must store it again to use it in another.
const BlobGrace = 30 * time.Second
