package fsm

import (
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/internal/events"
)

const (
	// maxCuts bounds the cuts on record.
	maxCuts = 1024
	// cutMemory is how long a healed cut is remembered, so that one which keeps coming back is recognised.
	cutMemory = 24 * time.Hour
)

// Cut is a network partition: a link that does not work though both of its ends are running.
type Cut struct {
	// Topology is the id of the topology whose workers it separates, or "" if it separates the leader from another node.
	Topology string `json:"topology,omitempty"`
	// Work stays at the Kept end, and moves away from the Left end. Both may be on one node.
	Kept CutEnd `json:"kept"`
	Left CutEnd `json:"left"`
	Why  string `json:"why"`
	// Evicted lists, by WorkerName, the workers that have to move, or have moved.
	Evicted []string `json:"evicted,omitempty"`
	// Relapses counts the times that it has come back after healing. Healed is zero while it lasts.
	Relapses int       `json:"relapses,omitempty"`
	Healed   time.Time `json:"healed,omitzero"`
}

// CutEnd is a node's id, and the address at which it, or its worker, listens. Worker is 0 for the node itself.
type CutEnd struct {
	Node   string `json:"node"`
	Worker int    `json:"worker,omitempty"`
	Addr   string `json:"addr"`
}

// CutChanges records the cuts that the leader has found, and those that have healed.
type CutChanges struct {
	Found  []Cut `json:"found,omitempty"`
	Healed []Cut `json:"healed,omitempty"`
}

// Lasts reports whether the link is still cut.
func (c Cut) Lasts() bool { return c.Healed.IsZero() }

// Same reports whether two cuts share a record: they are of one topology, or none, and between the same nodes.
func (c Cut) Same(o Cut) bool {
	straight := c.Kept.Node == o.Kept.Node && c.Left.Node == o.Left.Node
	crossed := c.Kept.Node == o.Left.Node && c.Left.Node == o.Kept.Node
	return c.Topology == o.Topology && (straight || crossed)
}

// Concerns reports whether the cut has evicted a worker of the topology with an id.
func (c Cut) Concerns(topology string) bool {
	return slices.ContainsFunc(c.Evicted, func(name string) bool { return strings.HasPrefix(name, topology+".") })
}

// Evicting returns the unhealed cut that a worker has to move away from, if there is one.
func (s *State) Evicting(topology string, worker int) (Cut, bool) {
	for _, cut := range s.Cuts {
		if cut.Lasts() && slices.Contains(cut.Evicted, WorkerName(topology, worker)) {
			return cut, true
		}
	}
	return Cut{}, false
}

// LinkName names the two ends of a cut.
func (s *State) LinkName(c Cut) string { return s.link(c).String() }

func (s *State) link(c Cut) events.Link {
	end := func(e CutEnd) events.End { return events.End{Node: s.nodeName(e.Node), Worker: e.Worker, Addr: e.Addr} }
	if c.Left.Worker < c.Kept.Worker {
		return events.Link{Ends: [2]events.End{end(c.Left), end(c.Kept)}}
	}
	return events.Link{Ends: [2]events.End{end(c.Kept), end(c.Left)}, FromLeader: c.Topology == "" && c.Kept.Node == s.Leader.ID}
}

func (c change) recordCuts(changes CutChanges) Result {
	c.pruneCuts()
	for _, cut := range changes.Found {
		if c.betweenMembers(cut) {
			c.recordCut(cut)
		}
	}
	for _, cut := range changes.Healed {
		if i := slices.IndexFunc(c.Cuts, cut.Same); i >= 0 && c.Cuts[i].Lasts() {
			c.Cuts[i].Healed, c.Cuts[i].Evicted = c.now, nil
			c.record(c.cutEvent(cut, false, because(events.PortsReachable)), events.LinkHealed, c.link(c.Cuts[i]))
		}
	}
	c.Cuts = c.Cuts[max(0, len(c.Cuts)-maxCuts):]
	c.Plans++
	return Result{}
}

// pruneCuts drops the cuts that healed long ago, and those with an end that has left the cluster. It makes c.Cuts a copy.
func (c change) pruneCuts() {
	c.Cuts = slices.DeleteFunc(slices.Clone(c.Cuts), func(cut Cut) bool {
		return !c.betweenMembers(cut) || !cut.Lasts() && c.now.Sub(cut.Healed) > cutMemory
	})
}

func (s *State) betweenMembers(cut Cut) bool {
	_, kept := s.Node(cut.Kept.Node)
	_, left := s.Node(cut.Left.Node)
	return kept && left
}

// recordCut appends a cut, and removes any earlier record of the same link.
func (c change) recordCut(cut Cut) {
	known := false
	if i := slices.IndexFunc(c.Cuts, cut.Same); i >= 0 {
		old := c.Cuts[i]
		c.Cuts = slices.Delete(c.Cuts, i, i+1)
		known = old.Lasts()
		cut.Evicted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Evicted, cut.Evicted))))
		cut.Relapses = old.Relapses
		if !old.Lasts() {
			cut.Relapses++
		}
	}
	c.Cuts = append(c.Cuts, cut)
	if !known {
		c.record(c.cutEvent(cut, true, because(events.Message, cut.Why)), events.LinkCut, c.link(cut))
	}
}

func (c change) cutEvent(cut Cut, trouble bool, why []events.Fact) Event {
	e := Event{Kind: NodeEvent, Trouble: trouble, Node: c.nodeName(cut.Left.Node), Why: why}
	if t := c.Topologies[cut.Topology]; t != nil {
		e.Topology = t.Spec.Name
	}
	return e
}
