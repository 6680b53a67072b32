package fsm

import (
	"slices"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// MaxLetterBatches bounds a topology's batches of dead letters. Past it, bad records stay pending.
const MaxLetterBatches = 10_000

func withReplaying(letters []Letters, replaying bool) []Letters {
	letters = slices.Clone(letters)
	for i := range letters {
		letters[i].Replaying = replaying
	}
	return letters
}

func (c change) bury(t *Topology, batch control.LetterBatch) Result {
	// A killed topology may still be draining after its name, and with it its letters, went to another.
	keeper := t
	if heir := c.Names[t.Spec.Name]; heir != t.ID && heir != "" {
		keeper = c.edit(heir)
	}
	if slices.ContainsFunc(keeper.Letters, func(l Letters) bool { return l.Blob == batch.Blob }) {
		return Result{}
	}
	if len(keeper.Letters) >= MaxLetterBatches {
		return refuse(Conflict, "the dead-letter store of %s is full; replay or discard its letters with `gale dead-letters`", t.Spec.Name)
	}
	keeper.Letters = append(slices.Clip(keeper.Letters), Letters{LetterBatch: batch, Run: t.ID})
	return Result{}
}

func (c change) replayLetters(t *Topology) Result {
	name := t.Spec.Name
	switch {
	case len(t.Letters) == 0:
		return Result{}
	case t.Spec.Volatile():
		return refuse(Conflict, "%s keeps totals in memory, so a replay could make them wrong; mend its input or code and submit it again", name)
	case t.Spec.Ackers() == 0:
		return refuse(Conflict, "%s has no ackers, so a replay could lose the letters; submit it again with ackers", name)
	case t.Outcome != "" && t.Outcome != Finished:
		return refuse(Conflict, "%s is %s; submit it again, and the new topology inherits its dead letters", name, t.Outcome)
	}
	for _, letters := range t.Letters {
		if !slices.ContainsFunc(t.Spec.Spouts, func(spout topology.Component) bool { return spout.ID == letters.Spout }) {
			return refuse(Conflict, "some dead letters came from the spout %q, which %s no longer has", letters.Spout, name)
		}
	}
	if t.Outcome == Finished {
		t.Outcome, t.ReplayOnly = "", true
	}
	t.Letters = withReplaying(t.Letters, true)
	t.Generation++
	c.touch(t)
	return Result{}
}

func (c change) replayed(t *Topology, blob string) {
	t.Letters = slices.DeleteFunc(slices.Clone(t.Letters), func(l Letters) bool { return l.Blob == blob })
	c.touch(t)
}

func (c change) discardLetters(t *Topology) Result {
	t.Letters = nil
	c.touch(t)
	return Result{}
}
