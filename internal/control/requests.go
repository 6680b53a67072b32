package control

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
)

// Request is one durable change that a worker asks for. Exactly one field is set. Each is safe to repeat.
type Request struct {
	Register     *Register     `json:"register,omitempty"`
	Up           *Up           `json:"up,omitempty"`
	Ended        *Ended        `json:"ended,omitempty"`
	Commit       *Commit       `json:"commit,omitempty"`
	Rollback     *Rollback     `json:"rollback,omitempty"`
	Fail         *Fail         `json:"fail,omitempty"`
	Agree        *Agree        `json:"agree,omitempty"`
	Save         *Save         `json:"save,omitempty"`
	Resume       *Resume       `json:"resume,omitempty"`
	StoreLetters *StoreLetters `json:"bury,omitempty"`
	Replayed     *Replayed     `json:"replayed,omitempty"`
}

// Reply answers a Request.
type Reply struct {
	// Fenced says that the worker has been superseded, and nothing was changed.
	Fenced bool `json:"fenced,omitempty"`
	// Error is why the request was refused.
	Error string `json:"error,omitempty"`
	// Code identifies the refusals that a worker acts on.
	Code Code `json:"code,omitempty"`
	// Index answers Register. It is the Index of the first orders that include the worker.
	Index uint64 `json:"index,omitempty"`
	// Value answers Agree, and Positions answers Resume.
	Value     string            `json:"value,omitempty"`
	Positions map[string]string `json:"positions,omitempty"`
}

// Code names a kind of refusal.
type Code string

const (
	// StaleEpoch refuses a Commit from before a rollback.
	StaleEpoch Code = "stale_epoch"
	// LettersFull refuses a request whose dead letters do not fit in the store.
	LettersFull Code = "letters_full"
)

// Refusal is a Reply that has an Error.
type Refusal struct {
	Code    Code
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refused reports whether err is a Refusal with that code.
func Refused(err error, code Code) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}

// Register announces a worker that has just started. It is repeated if the cluster could not yet record Format.
type Register struct {
	Protocol int    `json:"protocol"`
	Addr     string `json:"addr"`
	PID      int    `json:"pid"`
	// Format is the latest wire.Format that it knows, or 0 for the first.
	Format int `json:"format,omitempty" since:"2,optional"`
}

// Up says that the worker has linked to its peers and opened its tasks.
type Up struct {
	Epoch uint32 `json:"epoch"`
	// Repeaters lists the worker's spouts that cannot go back to a checkpoint. They emit again whatever was not acked, so
	// they may cause duplicates.
	Repeaters []string `json:"repeaters,omitempty"`
}

// Ended says that every task of the worker has ended, and gives their final counts by component.
type Ended struct {
	Generation uint64         `json:"generation"`
	Counts     metrics.Totals `json:"counts"`
}

// Rollback asks for a topology to go back to its last checkpoint.
type Rollback struct {
	Epoch   uint32  `json:"epoch"`
	Reason  string  `json:"reason"`
	Penalty Penalty `json:"blame,omitempty"`
}

// Fail ends the topology with an error.
type Fail struct {
	Reason string `json:"reason"`
}

// Agree proposes a value for a key. The first proposal wins.
type Agree struct {
	Component string `json:"component"`
	Key       string `json:"key"`
	Value     string `json:"value"`
}

// Save stores the positions of some of a spout's splits.
type Save struct {
	Epoch     uint32            `json:"epoch"`
	Component string            `json:"component"`
	Positions map[string]string `json:"positions"`
}

// Resume asks for a spout's stored positions.
type Resume struct {
	Component string `json:"component"`
}

// StoreLetters stores dead letters. The node that takes it moves Letters into a blob before it commits the rest.
type StoreLetters struct {
	Epoch   uint32      `json:"epoch"`
	Batch   LetterBatch `json:"batch"`
	Letters []Letter    `json:"letters,omitempty"`
	// Replaces is set on letters that come back from a replay. They are stored only if it takes effect.
	Replaces *Replayed `json:"replaces,omitempty" since:"2"`
}

// AppliesIn reports whether the letters are to be stored, given the topology's epoch.
func (b *StoreLetters) AppliesIn(epoch uint32) bool { return b.Epoch == epoch || b.Batch.Key != "" }

// Replayed says that the letters of a batch, but for the last Left, have been processed or stored again.
type Replayed struct {
	Blob string `json:"blob"`
	Left int    `json:"left,omitempty" since:"2"`
	// Kept counts the letters, since the last Replayed, that could not be emitted. Reason is that of one of them.
	Kept   int    `json:"kept,omitempty" since:"2,optional"`
	Reason string `json:"reason,omitempty" since:"2,optional"`
}

// Note counts a letter that is stored again because it could not be emitted.
func (r *Replayed) Note(l Letter) {
	if l.NotReplayed != "" {
		r.Kept++
		r.Reason = l.NotReplayed
	}
}

// ReplayProgress is a checkpoint's record of the batches that are partly replayed.
type ReplayProgress struct {
	// Batches is oldest first.
	Batches []Replayed `json:"batches,omitempty" since:"2"`
	// Unsettled counts the replayed tuples that bolts hold or retry.
	Unsettled int `json:"unsettled,omitempty" since:"2,optional"`
}

// Plus returns both together.
func (p ReplayProgress) Plus(o ReplayProgress) ReplayProgress {
	return ReplayProgress{slices.Concat(p.Batches, o.Batches), p.Unsettled + o.Unsettled}
}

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
