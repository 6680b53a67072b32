package fsm

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// MaxEvents bounds the timeline, and maxEventsEach the share of one topology or of the nodes together, so
	// that one in trouble does not push out the rest.
	MaxEvents     = 1000
	maxEventsEach = 250
	maxCause      = 500
	// clockSlack is how far an event's time is put forward to keep the timeline in order. Each command is
	// stamped by the node that proposes it.
	clockSlack = 10 * time.Second
)

// EventKind sorts events.
type EventKind string

// The kinds.
const (
	ElectionEvent   EventKind = "election"
	NodeEvent       EventKind = "node"
	SettingsEvent   EventKind = "settings"
	TopologyEvent   EventKind = "topology"
	MoveEvent       EventKind = "move"
	RestartEvent    EventKind = "restart"
	CheckpointEvent EventKind = "checkpoint"
	RollbackEvent   EventKind = "rollback"
)

// Event is an entry of the timeline.
type Event struct {
	Serial  uint64    `json:"serial"`
	Time    time.Time `json:"time"`
	Kind    EventKind `json:"kind"`
	Trouble bool      `json:"trouble,omitempty"`
	// Topology and Node are names.
	Topology string `json:"topology,omitempty"`
	Node     string `json:"node,omitempty"`
	Text     string `json:"text"`
	Cause    string `json:"cause,omitempty"`
	// Count is set in an event that stands for a run of like ones, from Time to Until.
	Count int       `json:"count,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// Leader is the latest that has made itself known.
type Leader struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Term uint64 `json:"term"`
}

// NodeStopping says that a node has been told to stop.
type NodeStopping struct {
	Node string `json:"node"`
}

// WorkerExited says that a worker has ended, or could not start, and that its supervisor will try again.
type WorkerExited struct {
	Topology string `json:"topology"`
	Worker   int    `json:"worker"`
	Cause    string `json:"cause"`
}

// Aborts says how many checkpoints a topology has given up in an epoch, and why it gave up the last.
type Aborts struct {
	Topology string `json:"topology,omitempty"`
	Epoch    uint32 `json:"epoch"`
	Count    int    `json:"count"`
	Cause    string `json:"cause,omitempty"`
}

// Lacks reports whether aborts are yet to be put on the timeline.
func (s *State) Lacks(a Aborts) bool {
	t := s.Topologies[a.Topology]
	return t != nil && a.Epoch == t.Epoch && a.Count > 0 && (t.Aborts.Epoch != a.Epoch || t.Aborts.Count < a.Count)
}

func (c change) record(e Event, format string, args ...any) {
	e.Serial, e.Time, e.Text = 1, c.now, fmt.Sprintf(format, args...)
	if len(e.Cause) > maxCause {
		e.Cause = strings.ToValidUTF8(e.Cause[:maxCause], "") + "…"
	}
	if len(c.Events) > 0 {
		last := c.Events[len(c.Events)-1]
		e.Serial = last.Serial + 1
		if e.Time.Before(last.Time) && last.Time.Sub(e.Time) < clockSlack {
			e.Time = last.Time
		}
	}
	events := append(slices.Clip(c.Events), &e)
	akin := func(o *Event) bool { return o.Topology == e.Topology }
	share := 0
	for _, o := range events {
		if akin(o) {
			share++
		}
	}
	if share > maxEventsEach {
		oldest := slices.IndexFunc(events, akin)
		events = slices.Delete(events, oldest, oldest+1)
	}
	c.Events = events[max(0, len(events)-MaxEvents):]
}

// extend adds to a topology's latest event if that is a run like e, and returns the run, which may be edited.
func (c change) extend(e Event) *Event {
	for i, last := range slices.Backward(c.Events) {
		if last.Topology != e.Topology {
			continue
		}
		if last.Count == 0 || last.Kind != e.Kind || last.Trouble != e.Trouble {
			return nil
		}
		run := *last
		run.Count, run.Until = run.Count+1, c.now
		c.Events = slices.Clone(c.Events)
		c.Events[i] = &run
		return &run
	}
	return nil
}

// nodeName also names a node that is no longer a member.
func (s *State) nodeName(id string) string {
	if node, member := s.Node(id); member {
		return node.Name
	}
	return "a former node"
}

func (c change) elect(next Leader) Result {
	last := c.Leader
	if next.Term <= last.Term {
		return Result{}
	}
	e := Event{Kind: ElectionEvent, Node: next.Name}
	switch {
	case last.ID == "":
		e.Cause = "the cluster had none yet"
	case slices.Contains(c.Stopped, last.ID):
		e.Cause = fmt.Sprintf("the last leader, %s, was told to stop", last.Name)
	case c.Departures[last.ID] == Remove:
		e.Cause = fmt.Sprintf("the last leader, %s, is being removed", last.Name)
	case last.ID == next.ID:
		e.Trouble, e.Cause = true, "it had restarted, or lost touch with most of the voters"
	default:
		e.Trouble, e.Cause = true, fmt.Sprintf("the last leader, %s, stopped answering", last.Name)
	}
	c.Leader = next
	c.record(e, "%s was elected leader for term %d", next.Name, next.Term)
	return Result{}
}

func (c change) farewell(id string) Result {
	if node, member := c.Node(id); member && !slices.Contains(c.Stopped, id) {
		c.Stopped = append(slices.Clip(c.Stopped), id)
		c.record(Event{Kind: NodeEvent, Node: node.Name, Cause: "it was told to"}, "%s is stopping", node.Name)
	}
	return Result{}
}

func (c change) workerExited(m WorkerExited) Result {
	t := c.edit(m.Topology)
	if t == nil || t.Worker(m.Worker) == nil || t.Worker(m.Worker).LastExit.Equal(c.now) {
		return Result{}
	}
	w := t.Worker(m.Worker)
	w.LastExit = c.now
	node := c.nodeName(w.Slot.Node)
	c.record(Event{Kind: RestartEvent, Trouble: true, Topology: t.Spec.Name, Node: node, Cause: m.Cause}, "worker %d of %s is being restarted on %s", w.ID, t.Spec.Name, node)
	return Result{}
}

func (c change) aborts(a Aborts) Result {
	if !c.Lacks(a) {
		return Result{}
	}
	t := c.edit(a.Topology)
	t.Aborts = Aborts{Epoch: a.Epoch, Count: a.Count}
	e := Event{Kind: CheckpointEvent, Trouble: true, Topology: t.Spec.Name, Cause: a.Cause, Count: 1, Until: c.now}
	if run := c.extend(e); run != nil {
		run.Text = fmt.Sprintf("%s gave up %d checkpoints", t.Spec.Name, run.Count)
	} else {
		c.record(e, "%s gave up a checkpoint", t.Spec.Name)
	}
	return Result{}
}
