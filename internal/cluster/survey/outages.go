package survey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

const (
	outagesPath = "/survey/outages"
	// outageFreshFor is how long a report of an outage counts. A worker that runs repeats it twice a second.
	outageFreshFor = 2 * time.Second
	// A link is cut once one end has missed it for cutAfter, and the other for confirmedAfter. The difference is the
	// time that the sending end of a one-way cut takes to learn of it.
	cutAfter       = 5 * time.Second
	confirmedAfter = 3 * time.Second
)

// Outage is a link between two workers that both of them run and try to use, and that neither can.
type Outage struct {
	// Ends has the worker that dials first.
	Ends [2]fsm.Worker
	For  time.Duration
	// Why describes the failure.
	Why string
	// Cut says that it has lasted long enough to move work for.
	Cut bool
}

// Link returns the outage as a cut, in which the second of its Ends is the one to move.
func (o Outage) Link(t *fsm.Topology) fsm.Cut {
	end := func(w fsm.Worker) fsm.CutEnd { return fsm.CutEnd{Node: w.Slot.Node, Worker: w.ID, Addr: w.Addr} }
	return fsm.Cut{Topology: t.ID, Kept: end(o.Ends[0]), Left: end(o.Ends[1]), Why: o.Why}
}

// Outages lists a topology's outages. Both ends must report one, under the current orders, so a worker that is dead, frozen,
// starting or behind with its orders is in none.
func (r *Reports) Outages(t *fsm.Topology) []Outage {
	var outages []Outage
	for _, dialler := range t.Workers {
		for _, listener := range t.Workers {
			near, nearReports := r.outage(t, dialler, listener)
			far, farReports := r.outage(t, listener, dialler)
			if dialler.ID >= listener.ID || !nearReports || !farReports {
				continue
			}
			longest, shortest := max(near.For, far.For), min(near.For, far.For)
			outages = append(outages, Outage{
				Ends: [2]fsm.Worker{dialler, listener}, For: longest, Why: describeOutage(near, far),
				Cut: longest >= cutAfter && shortest >= confirmedAfter,
			})
		}
	}
	return outages
}

// outage returns what one worker says of its link to another.
func (r *Reports) outage(t *fsm.Topology, w, peer fsm.Worker) (control.LinkOutage, bool) {
	received := r.reports[key{t.ID, w.ID}]
	if received == nil || received.Incarnation != w.Incarnation || received.Age >= outageFreshFor {
		return control.LinkOutage{}, false
	}
	for _, o := range received.Outages {
		if o.Peer == peer.ID && o.Incarnation == peer.Incarnation && o.Epoch == t.Epoch && o.Placement == t.Placement {
			return o, true
		}
	}
	return control.LinkOutage{}, false
}

// describeOutage takes the report of the worker that dials, and then that of the one that listens.
func describeOutage(near, far control.LinkOutage) string {
	const oneWay = "nothing gets from worker %d to worker %d"
	switch {
	case near.Inbound && !far.Inbound:
		return fmt.Sprintf(oneWay, near.Peer, far.Peer)
	case far.Inbound && !near.Inbound:
		return fmt.Sprintf(oneWay, far.Peer, near.Peer)
	}
	return cmp.Or(near.Error, "nothing gets through in either direction")
}

// withOutages lists the topologies of which this node has a fresh report of an outage.
func (s *Surveyor) withOutages() (topologies []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for k, received := range s.reports {
		if len(received.Outages) > 0 && time.Since(received.at) < outageFreshFor {
			topologies = append(topologies, k.topology)
		}
	}
	return topologies
}

// WithOutages asks every live node for the ids of the topologies in which some worker misses a link.
func (s *Surveyor) WithOutages(ctx context.Context) []string {
	all := s.withOutages()
	for _, topologies := range gather[[]string](ctx, s.group, outagesPath, "") {
		all = append(all, topologies...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
