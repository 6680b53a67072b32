package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/galestream/gale/topology"
)

// Saved is all that a topology needs to carry on. It is part of a stored format.
type Saved struct {
	// Spec is that of the topology that saved it.
	Spec       *topology.Spec `json:"spec"`
	Checkpoint *Checkpoint    `json:"checkpoint,omitempty"`
	Positions  ByComponent    `json:"positions,omitempty"`
	Agreed     ByComponent    `json:"agreed,omitempty"`
}

// For adapts what was saved to a new spec. It is an error if that would lose a component's state, positions or undelivered
// records, unless drop names the component. A component in drop starts empty.
func (s Saved) For(next *topology.Spec, drop []string) (Saved, error) {
	if s.Checkpoint != nil && !next.Checkpoints() {
		return s, fmt.Errorf("the new version would be %s, with no use for a checkpoint; set config.guarantee to %s, or submit it as a new topology", next.Guarantee(), topology.ExactlyOnce)
	}
	gone := map[string]bool{}
	for _, id := range drop {
		gone[id] = true
		if s.Spec.Component(id) == nil {
			return s, fmt.Errorf("there is no component %.80q whose state could be dropped; there are %q", id, s.Spec.ComponentIDs())
		}
	}
	undelivered := s.Checkpoint.Undelivered()
	for old := range s.Spec.Components() {
		why := whyIncompatible(old, next.Component(old.ID))
		if u, has := undelivered[old.ID]; has && why != "" && !gone[old.ID] {
			return s, errUndelivered(old.ID, u, why)
		}
		if why != "" && !gone[old.ID] && (old.Declared.Stateful && s.Checkpoint != nil || len(s.Positions[old.ID]) > 0 || s.Checkpoint.hasSpoutState(old.ID)) {
			return s, fmt.Errorf("%s has stored its state or its place in the input, but %s; keep it as it was, or give up what it stored with --drop-state %s", old.ID, why, old.ID)
		}
		gone[old.ID] = gone[old.ID] || why != ""
	}
	kept := Saved{Spec: next, Positions: without(s.Positions, gone), Agreed: without(s.Agreed, gone)}
	if s.Checkpoint != nil {
		kept.Checkpoint = new(*s.Checkpoint)
		kept.Checkpoint.Shards = slices.Clone(s.Checkpoint.Shards)
		for i, shard := range kept.Checkpoint.Shards {
			kept.Checkpoint.Shards[i].Covers = without(shard.Covers, gone)
			kept.Checkpoint.Shards[i].Times = slices.DeleteFunc(slices.Clone(shard.Times), func(source SourceTimes) bool {
				return gone[source.Component] || !keepsTime(s.Spec, next, cmp.Or(source.For, source.Component), gone)
			})
			kept.Checkpoint.Shards[i].Orphans = shard.orphans(func(id string) bool { return gone[id] && len(s.Spec.Component(id).Inputs) > 0 })
		}
	}
	return kept, nil
}

// whyIncompatible says why a component cannot take over what an old one of the same id stored.
func whyIncompatible(old, next *topology.Component) string {
	switch {
	case next == nil:
		return "the new version has no component of that id"
	case old.Type != next.Type || (len(old.Inputs) == 0) != (len(next.Inputs) == 0):
		return "it has another type in the new version"
	case old.Declared.Stateful && !next.Declared.Stateful:
		return "it is not stateful in the new version"
	case old.KeyStream() != nil && next.KeyStream() == nil:
		return "it has no key in the new version"
	case old.KeyStream() != nil && !slices.Equal(old.KeyStream().Fields, next.KeyStream().Fields):
		return fmt.Sprintf("its key changes from %q to %q", old.KeyStream().Fields, next.KeyStream().Fields)
	case old.Declared.StateShape != "" && old.Declared.StateShape != next.Declared.StateShape:
		return fmt.Sprintf("it changes from %s to %s", old.Declared.StateShape, cmp.Or(next.Declared.StateShape, "something else"))
	}
	return ""
}

func sameReading(a, b topology.EventTime) bool {
	return a.Field == b.Field && a.Unit == b.Unit && a.Format == b.Format && a.Zone == b.Zone
}

// keepsTime reports whether the times that a source had still hold in the next version. They do not if it takes them
// from another field or reads them otherwise, or if it or a spout upstream is gone, since the input may then start
// again from an earlier time.
func keepsTime(old, next *topology.Spec, source string, gone map[string]bool) bool {
	was, is := old.Component(source), next.Component(source)
	if was == nil || is == nil || was.EventTime == nil || is.EventTime == nil || !sameReading(*was.EventTime, *is.EventTime) {
		return false
	}
	upstream := []string{source}
	for i := 0; i < len(upstream); i++ {
		c := old.Component(upstream[i])
		if gone[c.ID] && len(c.Inputs) == 0 {
			return false
		}
		for _, in := range c.Inputs {
			if old.Component(in.From) != nil && !slices.Contains(upstream, in.From) {
				upstream = append(upstream, in.From)
			}
		}
	}
	return !gone[source]
}

func without[V any](m map[string]V, gone map[string]bool) map[string]V {
	m = maps.Clone(m)
	maps.DeleteFunc(m, func(id string, _ V) bool { return gone[id] })
	return m
}
