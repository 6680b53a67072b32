package fsm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// Replay is the progress of the latest replay of a topology's dead letters.
type Replay struct {
	// Discards counts the times that the letters have been discarded.
	Discards uint32 `json:"discards,omitempty" since:"2,optional"`
	// Total is the number of letters that it started with. Removed of them have left the store, and Returned of those have
	// failed again and are back in it.
	Total    int `json:"total,omitempty" since:"2,optional"`
	Removed  int `json:"removed,omitempty" since:"2,optional"`
	Returned int `json:"returned,omitempty" since:"2,optional"`
	// Unsettled is as in control.ReplayProgress.
	Unsettled int `json:"unsettled,omitempty" since:"2,optional"`
	// Kept counts the Returned letters that could not even be emitted. Reason says why, for one of them.
	Kept   int    `json:"kept,omitempty" since:"2,optional"`
	Reason string `json:"reason,omitempty" since:"2,optional"`
}

// round is as in control.Orders.
func (r Replay) round() uint32 { return r.Discards + 1 }

func withReplaying(letters []Letters, replaying bool) []Letters {
	letters = slices.Clone(letters)
	for i := range letters {
		letters[i].Replaying = replaying && !letters[i].Rejected
	}
	return letters
}

// WhyNotReplayable says why the topology, as it is now, cannot emit a batch of tuples again. It is "" if it can.
func (t *Topology) WhyNotReplayable(l Letters) string {
	switch source := t.Spec.Component(l.Source); {
	case l.Rejected:
	case source == nil || !l.AtBolt && len(source.Inputs) > 0:
		return fmt.Sprintf("they came from %q, which %s no longer has", l.Source, t.Spec.Name)
	case t.Spec.Guarantee() == topology.AtMostOnce:
		return fmt.Sprintf("%s has no ackers, so a replay could lose them", t.Spec.Name)
	case l.AtBolt && !t.Spec.Checkpoints():
		return fmt.Sprintf("they are a bolt's input, which only a topology with the guarantee %s can replay", topology.ExactlyOnce)
	}
	return ""
}

// replays reports whether a batch is being replayed. An update since the replay began may have made that impossible.
func (t *Topology) replays(l Letters) bool { return l.Replaying && t.WhyNotReplayable(l) == "" }

// LettersToReplay is the number of letters that a replay has yet to remove from the store.
func (t *Topology) LettersToReplay() int { return t.countLetters(t.replays) }

func (c change) replayLetters(t *Topology) Result {
	name := t.Spec.Name
	switch {
	case len(t.Letters) == 0:
		return Result{}
	case !slices.ContainsFunc(t.Letters, func(l Letters) bool { return !l.Rejected }):
		return refuse(Conflict, "the dead letters of %s are input that its spouts rejected, so there is no tuple to replay; fix that input and send it again, then discard them", name)
	case t.Spec.Guarantee() == topology.AtMostOnce:
		return refuse(Conflict, "%s has no ackers, so a replay could lose the letters; give it ackers first", name)
	case t.Outcome != "" && t.Outcome != Finished:
		return refuse(Conflict, "%s is %s; start it with `gale resume %[1]s`, and then replay", name, t.Outcome)
	}
	letters, total, whyNot := withReplaying(t.Letters, true), 0, ""
	for i, l := range letters {
		if why := t.WhyNotReplayable(l); why != "" {
			letters[i].Replaying = false
			whyNot = cmp.Or(whyNot, why)
		} else if l.Replaying {
			total += l.Count
		}
	}
	if whyNot != "" && (total == 0 || c.format < 2) {
		return refuse(Conflict, "dead letters cannot be replayed, and stay stored: %s", whyNot)
	}
	if t.Outcome == Finished {
		t.Outcome, t.ReplayOnly = "", true
	}
	t.Letters = letters
	if c.format >= 2 {
		t.Replay = Replay{Discards: t.Replay.Discards, Total: total}
	}
	t.Generation++
	c.reviseOrders(t)
	return Result{}
}

// replayed removes letters from the start of a batch. It reports false if they are gone already.
func (c change) replayed(t *Topology, r control.Replayed) bool {
	if c.format < 2 {
		t.Letters = slices.DeleteFunc(slices.Clone(t.Letters), func(l Letters) bool { return l.Blob == r.Blob })
		c.reviseOrders(t)
		return true
	}
	i := slices.IndexFunc(t.Letters, func(l Letters) bool { return l.Blob == r.Blob })
	if i < 0 || r.Left < 0 || r.Left >= t.Letters[i].Count {
		return false
	}
	t.Replay.Removed += t.Letters[i].Count - r.Left
	t.Replay.Kept += r.Kept
	t.Replay.Reason = cmp.Or(r.Reason, t.Replay.Reason)
	t.Letters = slices.Clone(t.Letters)
	if r.Left == 0 {
		t.rememberKeys(t.Letters[i])
		t.Letters = slices.Delete(t.Letters, i, i+1)
		c.reviseOrders(t)
		return true
	}
	// The batch no longer has every letter from First to Last, so that range is cleared.
	t.Letters[i].Count, t.Letters[i].First, t.Letters[i].Last = r.Left, 0, 0
	return true
}

// maxReplayedKeys bounds Topology.ReplayedKeys.
const maxReplayedKeys = 1024

func (t *Topology) rememberKeys(l Letters) {
	keys := slices.Clip(t.ReplayedKeys)
	if l.AtBolt {
		keys = append(keys, l.Merged...)
	}
	if l.Key != "" {
		keys = append(keys, fingerprint(l.Key)...)
	}
	t.ReplayedKeys = keys[max(0, len(keys)-maxReplayedKeys*fingerprintSize):]
}

// commitLetters stores a checkpoint's new dead letters, and removes those that it has replayed.
func (c change) commitLetters(t *Topology, commit *control.Commit) {
	c.addLetters(t, commit.Letters...)
	for _, progress := range commit.Replay.Batches {
		c.replayed(t, progress)
	}
	for _, blob := range commit.Replayed {
		c.replayed(t, control.Replayed{Blob: blob})
	}
	t.Replay.Unsettled = commit.Replay.Unsettled
}
