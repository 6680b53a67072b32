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
		letters[i].Replaying = replaying && !letters[i].Rejected
	}
	return letters
}

// RejectedLetters is the number of dead letters that a replay leaves where they are.
func (t *Topology) RejectedLetters() (n int) {
	for _, letters := range t.Letters {
		if letters.Rejected {
			n += letters.Count
		}
	}
	return n
}

// keeperOfLetters allows for a killed topology that is still draining after its name, and with it its letters, went to another.
func (c change) keeperOfLetters(t *Topology) *Topology {
	if heir := c.Names[t.Spec.Name]; heir != t.ID && heir != "" {
		return c.edit(heir)
	}
	return t
}

func refuseLetters(t *Topology) Result {
	return refuse(Conflict, "the dead-letter store of %s is full; replay or discard its letters with `gale dead-letters`", t.Spec.Name)
}

func (c change) bury(t *Topology, batch control.LetterBatch) Result {
	switch letters := c.keeperOfLetters(t).Letters; {
	case slices.ContainsFunc(letters, func(l Letters) bool { return l.Blob == batch.Blob || batch.Key != "" && l.Key == batch.Key }):
	case len(letters) >= MaxLetterBatches:
		return refuseLetters(t)
	default:
		c.addLetters(t, batch)
	}
	return Result{}
}

func (c change) addLetters(t *Topology, batches ...control.LetterBatch) {
	if len(batches) == 0 {
		return
	}
	keeper := c.keeperOfLetters(t)
	keeper.Letters = slices.Clip(keeper.Letters)
	for _, batch := range batches {
		keeper.Letters = append(keeper.Letters, Letters{LetterBatch: batch})
	}
}

func (c change) replayLetters(t *Topology) Result {
	name := t.Spec.Name
	switch {
	case len(t.Letters) == 0:
		return Result{}
	case !slices.ContainsFunc(t.Letters, func(l Letters) bool { return !l.Rejected }):
		return refuse(Conflict, "the dead letters of %s are input that its spouts rejected, so there is no tuple to replay; mend that input and send it again, then discard them", name)
	case t.Spec.Guarantee() == topology.AtMostOnce:
		return refuse(Conflict, "%s has no ackers, so a replay could lose the letters; submit it again with ackers", name)
	case t.Outcome != "" && t.Outcome != Finished:
		return refuse(Conflict, "%s is %s; submit it again, and the new topology inherits its dead letters", name, t.Outcome)
	}
	for _, letters := range t.Letters {
		switch source := t.Spec.Component(letters.Source); {
		case letters.Rejected:
		case source == nil || !letters.AtBolt && len(source.Inputs) > 0:
			return refuse(Conflict, "some dead letters came from %q, which %s no longer has", letters.Source, name)
		case letters.AtBolt && !t.Spec.Checkpoints():
			return refuse(Conflict, "some dead letters are a bolt's input, which only a topology with checkpoints can replay; submit %s again with the guarantee %s", name, topology.ExactlyOnce)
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
