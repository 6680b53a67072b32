package fsm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
)

// Version is a topology as it was at a Raft index. Its checkpoint, positions, agreed values, job and dead letters
// go together.
type Version struct {
	Index    uint64    `json:"index"`
	Topology *Topology `json:"topology"`
}

// History is a machine that remembers every version of the current topologies, for a survivor to choose among.
type History struct {
	*Machine
	// versions is keyed by id, and oldest first.
	versions map[string][]Version
}

// NewHistory returns one with no state.
func NewHistory() *History { return &History{NewMachine(), map[string][]Version{}} }

// Apply is like Machine.Apply, and remembers the versions that it makes.
func (h *History) Apply(index uint64, command []byte) []byte {
	defer h.note()
	return h.Machine.Apply(index, command)
}

// Restore is like Machine.Restore, and remembers the versions in the snapshot.
func (h *History) Restore(from io.Reader) error {
	defer h.note()
	return h.Machine.Restore(from)
}

func (h *History) note() {
	state := h.State()
	for id, t := range state.Topologies {
		if seen := h.versions[id]; len(seen) == 0 || seen[len(seen)-1].Topology != t {
			h.versions[id] = append(seen, Version{state.Index, t})
		}
	}
}

// Choice is what a survivor will do with a topology.
type Choice struct {
	// Latest is the topology at the end of the log. Lacking is the number of its blobs that the survivor does not have.
	Latest  *Topology
	Lacking int
	// Earlier is nil unless blobs are lacking. It is then the newest version for which the survivor has every blob, if any.
	Earlier *Topology
}

// Choose makes a Choice for each current topology, from the versions in the log and those that the survivor has
// retained. held reports whether it has a good copy of a blob.
func (h *History) Choose(retained []Version, held func(blob string) bool) ([]Choice, error) {
	if h.halted {
		return nil, <-h.broken
	}
	lacks := func(blob string) bool { return !held(blob) }
	var choices []Choice
	for _, t := range h.State().Current() {
		c := Choice{Latest: t.Detached()}
		c.Lacking = len(slices.DeleteFunc(c.Latest.Blobs(), held))
		versions := slices.Concat(h.versions[t.ID], retained)
		slices.SortStableFunc(versions, func(a, b Version) int { return cmp.Compare(b.Index, a.Index) })
		for _, v := range versions {
			if c.Lacking > 0 && v.Topology.ID == t.ID && !slices.ContainsFunc(v.Topology.Detached().Blobs(), lacks) {
				c.Earlier = c.Latest.revertedTo(v.Topology, held)
				break
			}
		}
		choices = append(choices, c)
	}
	return choices, nil
}

// revertedTo returns an earlier version of the topology, but paused, killed or failed as it is now.
func (t *Topology) revertedTo(earlier *Topology, held func(blob string) bool) *Topology {
	b := earlier.Detached()
	b.Paused, b.LogLevel = t.Paused, t.LogLevel
	// One that was running has its program and positions, so it can be resumed.
	b.Kept = b.Kept || b.Outcome == ""
	switch {
	case b.Outcome == Finished: // Only a replay has come since.
	case t.Outcome == Finished:
		b.Outcome, b.Reason = Failed, "it had finished, but was recovered from before its end; `gale resume` does the rest again"
	default:
		b.Outcome, b.Reason = t.Outcome, t.Reason
	}
	// Without checkpoints a record is acked once its letter is stored, so its source may not bring it again.
	if !t.Spec.Checkpoints() && !b.Spec.Checkpoints() {
		later := slices.DeleteFunc(slices.Clone(t.Letters), func(l Letters) bool { return !held(l.Blob) })
		b.Letters = inheritLetters(b.Letters, later)
	}
	return b.Detached()
}

// Chosen is the version that the survivor goes on with.
func (c Choice) Chosen() *Topology { return cmp.Or(c.Earlier, c.Latest) }

// UndoesChange reports whether the chosen version has a different program or spec from the latest.
func (c Choice) UndoesChange() bool {
	chosen, _ := json.Marshal(c.Chosen().Job) // it came from JSON
	latest, _ := json.Marshal(c.Latest.Job)
	return !bytes.Equal(chosen, latest)
}

// Recovery is the machine into which `gale recover` replays a survivor's log. Its snapshot starts the new cluster.
type Recovery struct {
	*Machine
	Survivor, Suffix string
	// Choices come from a History of the same log.
	Choices []Choice
}

// Snapshot returns a function that writes the state of the new cluster.
func (r Recovery) Snapshot() (func(io.Writer) error, error) {
	if r.halted {
		return nil, <-r.broken
	}
	state := *r.State()
	state.Topologies = maps.Clone(state.Topologies)
	for _, c := range r.Choices {
		if c.Earlier != nil {
			earlier := *c.Earlier
			earlier.Born = state.Topologies[earlier.ID].Born
			state.Topologies[earlier.ID] = &earlier
		}
	}
	return snapshotOf(state.recovered(r.Survivor, r.Suffix)).write, nil
}
