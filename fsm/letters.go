package fsm

import (
	"slices"

	"github.com/galestream/gale/internal/control"
)

// A topology's store of dead letters is full at either of these. Merging keeps the batches far fewer.
const (
	MaxLetterBytes   = 1 << 30
	MaxLetterBatches = 10_000
)

// replayLoad is how full a store may get while it is being replayed.
const replayLoad = 2

// Letters is a stored batch of dead letters. A later topology of the same name inherits it.
type Letters struct {
	control.LetterBatch
	Replaying bool `json:"replaying,omitempty"`
	// Run is the id of the topology that stored its letters, and First and Last the Raft indexes at which it did.
	Run   string `json:"run,omitempty" since:"2,optional"`
	First uint64 `json:"first,omitempty" since:"2,optional"`
	Last  uint64 `json:"last,omitempty" since:"2,optional"`
	// Group is shared by the batches, one of each kind and next to each other, that one merge made.
	Group uint64 `json:"group,omitempty" since:"2,optional"`
	// Merged has the fingerprints of batches that were merged into it, and that may be offered again.
	Merged []byte `json:"merged,omitempty" since:"2,optional"`
}

// RejectedLetters is the number of dead letters that are input which a spout rejected.
func (t *Topology) RejectedLetters() (n int) {
	for _, letters := range t.Letters {
		if letters.Rejected {
			n += letters.Count
		}
	}
	return n
}

// LetterBytes is the size of the dead letters, less those that are yet to be measured.
func (t *Topology) LetterBytes() (size int64) {
	for _, letters := range t.Letters {
		size += letters.Bytes
	}
	return size
}

// LetterLoad is how full the store of dead letters is. From 1 on it takes no more.
func (t *Topology) LetterLoad() float64 {
	return max(float64(t.LetterBytes())/MaxLetterBytes, float64(len(t.Letters))/MaxLetterBatches)
}

// keeperOfLetters allows for a killed topology that is still draining after its name, and with it its letters, went to another.
func (s *State) keeperOfLetters(t *Topology) *Topology {
	if heir := s.Named(t.Spec.Name); heir != nil && heir.ID != t.ID {
		return heir
	}
	return t
}

func refuseLetters(t *Topology) Result {
	return refuse(Conflict, "the dead-letter store of %s is full; replay or discard its letters with `gale dead-letters %[1]s`", t.Spec.Name).coded(control.LettersFull)
}

// Forestall returns the answer to a worker's Bury if it would store nothing, so that no blob need be written.
func (s *State) Forestall(id string, b *control.Bury) (Result, bool) {
	t := s.Topologies[id]
	if t == nil {
		return Result{}, false
	}
	switch keeper := s.keeperOfLetters(t); {
	case b.Replaces != nil:
	case keeper.hasBatch(b.Batch):
		return Result{}, true
	case !s.hasRoom(t):
		return refuseLetters(t), true
	}
	return Result{}, false
}

func (c change) bury(t *Topology, b *control.Bury) Result {
	if result, answered := c.Forestall(t.ID, b); answered {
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

// hasRoom reports whether the store takes more letters. It takes up to replayLoad during a replay, which cannot
// get past those that already wait, in a spout or in a checkpoint.
func (s *State) hasRoom(t *Topology) bool {
	load := s.keeperOfLetters(t).LetterLoad()
	return load < 1 || s.Format >= 2 && load < replayLoad && t.LettersToReplay() > 0
}

// takesLetters reports whether a checkpoint's letters fit.
func (c change) takesLetters(t *Topology, commit *control.Commit) bool {
	if len(commit.Letters) == 0 || c.hasRoom(t) {
		return true
	}
	return len(commit.Replayed) > 0 && (c.format < 2 || c.keeperOfLetters(t).LetterLoad() < replayLoad)
}

func (c change) addLetters(t *Topology, batches ...control.LetterBatch) {
	if len(batches) == 0 {
		return
	}
	keeper := c.keeperOfLetters(t)
	if keeper != t {
		keeper = c.edit(keeper.ID)
	}
	keeper.Letters = slices.Clip(keeper.Letters)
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
			stored.Run, stored.First, stored.Last = keeper.ID, c.Index, c.Index
		}
		keeper.Letters = append(keeper.Letters, stored)
	}
}

func (c change) discardLetters(t *Topology) Result {
	t.Letters = nil
	if c.format >= 2 {
		t.Replay = Replay{Discards: t.Replay.Discards + 1}
	}
	c.touch(t)
	return Result{}
}

// inheritLetters returns the letters of one version of a topology, and after them those of another, as from a backup. Any that both have come once.
func inheritLetters(inherited, restored []Letters) []Letters {
	inherited = slices.DeleteFunc(withReplaying(inherited, false), newContents(restored).has)
	return append(inherited, slices.DeleteFunc(slices.Clone(restored), newContents(inherited).has)...)
}
