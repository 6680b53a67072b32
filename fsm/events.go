package fsm

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/galestream/gale/internal/events"
)

const (
	// MaxEvents bounds the timeline. maxEventsEach bounds the events of one topology, and those of no topology, so that one
	// topology in trouble does not push out the rest.
	MaxEvents     = 1000
	maxEventsEach = 250
	// maxCauses bounds the causes of one event.
	maxCauses = 16
	// Each command has the time of the node that proposed it. To keep the timeline in order, an event's time is moved
	// forward by up to maxClockSkew.
	maxClockSkew = 10 * time.Second
)

// EventKind is the category of an event, as the API shows it.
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
	// What happened, and Why. An event that was recorded in the first format has Text and Cause in their place.
	What  events.Fact   `json:"what,omitzero"`
	Why   []events.Fact `json:"why,omitempty"`
	Text  string        `json:"text,omitempty"`
	Cause string        `json:"cause,omitempty"`
	// Count is set in an event that stands for a run of similar ones, from Time to Until.
	Count int       `json:"count,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// Describe puts the event into words.
func (e *Event) Describe(wording events.Wording) (text, cause string) {
	text, cause = wording.Describe(e.Topology, e.Node, e.What, e.Why)
	return cmp.Or(e.Text, text), cmp.Or(e.Cause, cause)
}

// Leader is the last node that recorded its election.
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

// Aborts says how many checkpoints a topology has aborted in an epoch, and why it aborted the last.
type Aborts struct {
	Topology string `json:"topology,omitempty"`
	Epoch    uint32 `json:"epoch"`
	Count    int    `json:"count"`
	Cause    string `json:"cause,omitempty"`
}

// Lacks reports whether the timeline does not have these aborts yet.
func (s *State) Lacks(a Aborts) bool {
	t := s.Topologies[a.Topology]
	return t != nil && a.Epoch == t.Epoch && a.Count > 0 && (t.Aborts.Epoch != a.Epoch || t.Aborts.Count < a.Count)
}

func because(why events.Code, args ...any) []events.Fact { return []events.Fact{why.With(args...)} }

// storable returns an event as the current format stores it.
func (c change) storable(e Event) *Event {
	if c.format < 2 {
		e.Text, e.Cause = e.Describe(events.Format1)
		e.What, e.Why = events.Fact{}, nil
		return &e
	}
	var distinct []events.Fact
	for _, why := range e.Why {
		why = why.Shortened()
		if len(distinct) < maxCauses && !slices.ContainsFunc(distinct, func(f events.Fact) bool { return reflect.DeepEqual(f, why) }) {
			distinct = append(distinct, why)
		}
	}
	e.Why = distinct
	return &e
}

// record adds an event to the timeline, and drops the oldest beyond the bounds.
func (c change) record(e Event, what events.Code, args ...any) {
	e.Serial, e.Time, e.What = 1, c.now, what.With(args...)
	if len(c.Events) > 0 {
		last := c.Events[len(c.Events)-1]
		e.Serial = last.Serial + 1
		if e.Time.Before(last.Time) && last.Time.Sub(e.Time) < maxClockSkew {
			e.Time = last.Time
		}
	}
	all := append(slices.Clip(c.Events), c.storable(e))
	sameTopology := func(o *Event) bool { return o.Topology == e.Topology }
	share := 0
	for _, o := range all {
		if sameTopology(o) {
			share++
		}
	}
	if share > maxEventsEach {
		oldest := slices.IndexFunc(all, sameTopology)
		all = slices.Delete(all, oldest, oldest+1)
	}
	c.Events = all[max(0, len(all)-MaxEvents):]
}

// recordInRun adds e to the topology's latest event, if that is a run of the same kind, or else starts a run. A run of
// one has the code single. A longer one has the code many, with its length as the first argument.
func (c change) recordInRun(e Event, single, many events.Code, args ...any) {
	for i, last := range slices.Backward(c.Events) {
		if last.Topology != e.Topology {
			continue
		}
		if last.Count == 0 || last.Kind != e.Kind || last.Trouble != e.Trouble {
			break
		}
		run := *last
		run.Count++
		run.Until = c.now
		run.Text, run.What = "", many.With(append([]any{run.Count}, args...)...)
		c.Events = slices.Clone(c.Events)
		c.Events[i] = c.storable(run)
		return
	}
	e.Count, e.Until = 1, c.now
	c.record(e, single, args...)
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
		e.Why = because(events.FirstLeader)
	case slices.Contains(c.Stopped, last.ID):
		e.Why = because(events.LeaderStopped, last.Name)
	case c.Departures[last.ID] == Remove:
		e.Why = because(events.LeaderRemoved, last.Name)
	case last.ID == next.ID:
		e.Trouble, e.Why = true, because(events.LeaderReelected)
	default:
		e.Trouble, e.Why = true, because(events.LeaderSilent, last.Name)
	}
	c.Leader = next
	c.record(e, events.Elected, next.Term)
	return Result{}
}

func (c change) nodeStopping(id string) Result {
	if node, member := c.Node(id); member && !slices.Contains(c.Stopped, id) {
		c.Stopped = append(slices.Clip(c.Stopped), id)
		c.record(Event{Kind: NodeEvent, Node: node.Name, Why: because(events.ToldToStop)}, events.NodeStopping)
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
	c.record(Event{Kind: RestartEvent, Trouble: true, Topology: t.Spec.Name, Node: node, Why: because(events.Message, m.Cause)}, events.WorkerRestarting, w.ID)
	return Result{}
}

func (c change) aborts(a Aborts) Result {
	if !c.Lacks(a) {
		return Result{}
	}
	t := c.edit(a.Topology)
	t.Aborts = Aborts{Epoch: a.Epoch, Count: a.Count}
	e := Event{Kind: CheckpointEvent, Trouble: true, Topology: t.Spec.Name, Why: because(events.Message, a.Cause)}
	c.recordInRun(e, events.Aborted, events.AbortedMany)
	return Result{}
}
