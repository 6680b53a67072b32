package fsm

import (
	"slices"

	"github.com/galestream/gale/internal/control"
)

// A topology's dead-letter store is full when it reaches either limit. Merging keeps the number of batches far lower.
const (
	MaxLetterBytes   = 1 << 30
	MaxLetterBatches = 10_000
)

// maxLoadDuringReplay is how full a store may get while it is being replayed.
const maxLoadDuringReplay = 2

// Letters is a stored batch of dead letters. A later topology of the same name inherits it.
type Letters struct {
	control.LetterBatch
	Replaying bool `json:"replaying,omitempty"`
	// Run is the id of the topology that stored the letters. First and Last are the Raft indexes at which it stored the
	// first and the last of them.
	Run   string `json:"run,omitempty" since:"2,optional"`
	First uint64 `json:"first,omitempty" since:"2,optional"`
	Last  uint64 `json:"last,omitempty" since:"2,optional"`
	// Group is the Raft index of the merge that made this batch. One merge makes adjacent batches, one of each kind.
	Group uint64 `json:"group,omitempty" since:"2,optional"`
	// Merged has fingerprints of the batches that were merged into this one, so that one which is sent again is recognised.
	Merged []byte `json:"merged,omitempty" since:"2,optional"`
}

// DeadLetters is the number of dead letters stored.
func (t *Topology) DeadLetters() int { return t.countLetters(func(Letters) bool { return true }) }

// RejectedLetters is the number of dead letters that are input which a spout rejected.
func (t *Topology) RejectedLetters() int {
	return t.countLetters(func(l Letters) bool { return l.Rejected })
}

func (t *Topology) countLetters(include func(Letters) bool) (n int) {
	for _, letters := range t.Letters {
		if include(letters) {
			n += letters.Count
		}
	}
	return n
}

// LetterBytes is the size of the dead letters, leaving out batches whose size is not known yet.
func (t *Topology) LetterBytes() (size int64) {
	for _, letters := range t.Letters {
		size += letters.Bytes
	}
	return size
}

// LetterLoad is how full the dead-letter store is, where 1 is full.
func (t *Topology) LetterLoad() float64 {
	return max(float64(t.LetterBytes())/MaxLetterBytes, float64(len(t.Letters))/MaxLetterBatches)
}

// letterOwner returns the topology that stores t's dead letters. That is t, unless t was killed and is still draining, and a
// new topology has taken its name and with it its letters.
func (s *State) letterOwner(t *Topology) *Topology {
	if successor := s.Named(t.Spec.Name); successor != nil && successor.ID != t.ID {
		return successor
	}
	return t
}

func refuseLettersFull(t *Topology) Result {
	return refuse(Conflict, "the dead-letter store of %s is full; replay or discard its letters with `gale dead-letters %[1]s`", t.Spec.Name).coded(control.LettersFull)
}

// PrecheckLetters returns the result of a request to store dead letters, and true, if the request would store nothing. The
// node then need not write a blob for it.
func (s *State) PrecheckLetters(id string, b *control.StoreLetters) (Result, bool) {
	t := s.Topologies[id]
	if t == nil {
		return Result{}, false
	}
	switch {
	case b.Replaces != nil:
	case s.letterOwner(t).hasBatch(b.Batch):
		return Result{}, true
	case !s.hasRoom(t):
		return refuseLettersFull(t), true
	}
	return Result{}, false
}

func (c change) storeLetters(t *Topology, b *control.StoreLetters) Result {
	if result, answered := c.PrecheckLetters(t.ID, b); answered {
		return result
	}
	if b.Replaces == nil {
		c.addLetters(t, b.Batch)
	} else if c.replayed(t, *b.Replaces) {
		batch := b.Batch
		batch.Round = t.Replay.round()
		c.addLetters(t, batch)
	}
	return Result{}
}

// hasRoom reports whether the store takes more letters. During a replay it takes up to maxLoadDuringReplay. New letters may
// be waiting in a spout or in a checkpoint, and the replay could not make progress until they are stored.
func (s *State) hasRoom(t *Topology) bool {
	load := s.letterOwner(t).LetterLoad()
	return load < 1 || s.Format >= 2 && load < maxLoadDuringReplay && t.LettersToReplay() > 0
}

// lettersFit reports whether a checkpoint's letters fit.
func (c change) lettersFit(t *Topology, commit *control.Commit) bool {
	if len(commit.Letters) == 0 || c.hasRoom(t) {
		return true
	}
	return len(commit.Replayed) > 0 && (c.format < 2 || c.letterOwner(t).LetterLoad() < maxLoadDuringReplay)
}

func (c change) addLetters(t *Topology, batches ...control.LetterBatch) {
	if len(batches) == 0 {
		return
	}
	owner := c.letterOwner(t)
	if owner != t {
		owner = c.edit(owner.ID)
	}
	owner.Letters = slices.Clip(owner.Letters)
	for _, batch := range batches {
		if batch.Round != 0 && batch.Round < t.Replay.round() {
			continue // They were discarded while they were being replayed.
		}
		if batch.Round != 0 {
			t.Replay.Returned += batch.Count
		}
		batch.Round = 0
		stored := Letters{LetterBatch: batch}
		if c.format >= 2 {
			stored.Run, stored.First, stored.Last = owner.ID, c.Index, c.Index
		}
		owner.Letters = append(owner.Letters, stored)
	}
}

func (c change) discardLetters(t *Topology) Result {
	t.Letters = nil
	if c.format >= 2 {
		t.Replay = Replay{Discards: t.Replay.Discards + 1}
	}
	c.reviseOrders(t)
	return Result{}
}

// inheritLetters returns one version's dead letters followed by another's, such as a backup's. A batch that both have
// appears once.
func inheritLetters(inherited, restored []Letters) []Letters {
	inherited = slices.DeleteFunc(withReplaying(inherited, false), newLetterIndex(restored).has)
	return append(inherited, slices.DeleteFunc(slices.Clone(restored), newLetterIndex(inherited).has)...)
}
