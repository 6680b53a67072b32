package fsm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/events"
)

// recordChanges puts on the timeline what a command has changed. It compares the states before and after, so a
// command that is repeated or has no effect adds no event.
func (c change) recordChanges(before *State, cmd Command) {
	var asked []events.Fact
	if cmd.By != "" {
		asked = because(events.AskedBy, cmd.By)
	}
	switch {
	case cmd.Members != nil:
		c.recordMembers(before)
	case cmd.Depart != nil || cmd.SetTraits != nil:
		c.recordAvailability(before, asked)
	case cmd.Configure != nil || cmd.SchedulerStatus != nil:
		c.recordSettings(before, asked)
	}
	var changed []*Topology
	for id, t := range c.Topologies {
		if before.Topologies[id] != t {
			changed = append(changed, t)
		}
	}
	slices.SortFunc(changed, older)
	for _, t := range changed {
		topologyDiff{c, before.Topologies[t.ID], t, asked}.recordCommand(cmd)
	}
}

func (c change) recordMembers(before *State) {
	for _, old := range before.Nodes {
		if _, stays := c.Node(old.ID); stays {
			continue
		}
		why := events.Replaced
		if c.Expelled(old.ID) {
			why = events.Removed
		}
		c.record(Event{Kind: NodeEvent, Node: old.Name, Why: because(why)}, events.NodeLeft)
	}
	var stopped []string
	for _, n := range c.Nodes {
		old, known := before.Node(n.ID)
		toldToStop := slices.Contains(before.Stopped, n.ID)
		record := func(what events.Code, trouble bool, why []events.Fact) {
			c.record(Event{Kind: NodeEvent, Node: n.Name, Trouble: trouble, Why: why}, what)
		}
		switch {
		case !known:
			record(events.NodeJoined, false, because(events.StartedAt, n.API))
		case n.Down != "" && old.Down == "" && !toldToStop:
			record(events.NodeDown, true, because(events.Message, n.Down))
		case n.Down == "" && old.PID != n.PID:
			record(events.NodeBack, old.Down == "" && !toldToStop, because(events.RestartedAs, n.PID))
		case n.Down == "" && old.Down != "":
			record(events.NodeBack, false, because(events.AnswersAgain))
		case toldToStop:
			stopped = append(stopped, n.ID)
		}
	}
	c.Stopped = stopped
}

var departureEvents = map[Departure]events.Code{Stay: events.NodeUndrained, Drain: events.NodeDraining, Remove: events.NodeRemoving}

// recordAvailability records that nodes have stopped taking work, or take it again.
func (c change) recordAvailability(before *State, asked []events.Fact) {
	for _, n := range c.Nodes {
		if how := c.Departures[n.ID]; how != before.Departures[n.ID] {
			c.record(Event{Kind: NodeEvent, Node: n.Name, Why: asked}, departureEvents[how], n.Name)
		}
		if trouble := c.Traits[n.ID].Trouble; trouble != "" && before.Traits[n.ID].Trouble == "" {
			c.record(Event{Kind: NodeEvent, Node: n.Name, Trouble: true, Why: because(events.Message, trouble)}, events.NodeUnfit)
		}
	}
}

func (c change) recordSettings(before *State, asked []events.Fact) {
	e, old, now := Event{Kind: SettingsEvent, Why: asked}, before.Settings, c.Settings
	if now.Scheduler.Name != old.Scheduler.Name || string(now.Scheduler.Config) != string(old.Scheduler.Config) {
		c.record(e, events.SchedulerSet, cmp.Or(now.Scheduler.Name, "default"))
	}
	if now.PlainLinks != old.PlainLinks {
		c.record(e, events.LinksSet, map[bool]string{false: "tls", true: "plain"}[now.PlainLinks])
	}
	if now.LogLevel != old.LogLevel {
		c.record(e, events.NodeLogLevelSet, strings.ToLower(now.LogLevel.String()))
	}
	if c.SchedulerProblem != "" && before.SchedulerProblem == "" {
		c.record(Event{Kind: SettingsEvent, Trouble: true, Why: because(events.Message, c.SchedulerProblem)}, events.SchedulerFailed)
	}
}

// topologyDiff is one topology before and after a command. old is nil if the topology is new.
type topologyDiff struct {
	c      change
	old, t *Topology
	asked  []events.Fact
}

func (d topologyDiff) record(e Event, what events.Code, args ...any) {
	e.Kind, e.Topology = cmp.Or(e.Kind, TopologyEvent), d.t.Spec.Name
	d.c.record(e, what, args...)
}

func (d topologyDiff) recordCommand(cmd Command) {
	old, t, asked := d.old, d.t, Event{Why: d.asked}
	switch {
	case old == nil && cmd.Restore != nil:
		d.record(asked, events.Restored)
	case old == nil && cmd.From != nil:
		d.record(asked, events.SubmittedFrom)
	case old == nil:
		d.record(asked, events.Submitted)
	case cmd.Resume != nil:
		d.record(asked, events.Resumed)
	case old.Paused != t.Paused:
		d.record(asked, map[bool]events.Code{false: events.Activated, true: events.Deactivated}[t.Paused])
		return
	case old.LogLevel != t.LogLevel:
		d.record(asked, events.LogLevelSet, strings.ToLower(t.LogLevel.String()))
	case cmd.Rebalance != nil:
		d.record(asked, events.Rebalancing)
	case cmd.Replace != nil:
		d.record(asked, events.Updating)
	case cmd.Letters != nil && len(old.Letters) > 0 && cmd.Letters.Discard:
		d.record(asked, events.LettersDiscarded, old.DeadLetters())
	case cmd.Letters != nil && len(old.Letters) > 0:
		d.record(asked, events.LettersReplaying, t.LettersToReplay())
	case cmd.Assign != nil:
		d.recordPlacement(cmd.Assign)
	case cmd.FromWorker != nil && cmd.FromWorker.Request.Commit != nil && old.Checkpoint != t.Checkpoint:
		d.recordCheckpoint()
	}
	if old != nil {
		d.recordConsequences()
	}
}

func (d topologyDiff) recordConsequences() {
	old, t := d.old, d.t
	if t.Rollbacks.Count > old.Rollbacks.Count {
		e := Event{Kind: RollbackEvent, Trouble: true, Why: because(events.Message, t.Rollbacks.Reason)}
		if t.Checkpoint != nil && t.Checkpoint.ID > 0 {
			d.record(e, events.RolledBack, t.Checkpoint.ID)
		} else {
			d.record(e, events.RolledBackFully)
		}
	}
	switch {
	case t.Update == old.Update:
	case t.Update.Is(Updated):
		d.record(Event{Why: because(events.NewVersionUp)}, events.Updated)
	case t.Update.Is(Undone):
		d.record(Event{Trouble: true, Why: because(events.Message, t.Update.Reason)}, events.UpdateUndone)
	}
	switch t.Status() {
	case old.Status():
	case Active:
		d.record(Event{Why: because(events.WorkersUp)}, events.Active, len(t.Workers))
	case Killed:
		d.record(Event{Why: d.asked}, events.Killed)
	case Failed:
		d.record(Event{Trouble: true, Why: because(events.Message, t.Reason)}, events.Failed)
	case Finished:
		d.record(Event{Why: because(events.InputEnded)}, events.Finished)
	}
}

func (d topologyDiff) recordCheckpoint() {
	interval, _ := d.t.Spec.CheckpointEvery()
	e := Event{Kind: CheckpointEvent, Topology: d.t.Spec.Name, Why: because(events.CheckpointDue, interval)}
	d.c.recordInRun(e, events.Checkpointed, events.CheckpointedMany, d.t.Checkpoint.ID)
}

func (d topologyDiff) recordPlacement(a *Assign) {
	old, t := d.old, d.t
	var lost []int
	for _, drop := range a.Drop {
		if drop.Topology == t.ID {
			lost = drop.Lost
		}
	}
	var from, to []string
	e := Event{Kind: MoveEvent}
	for _, w := range old.Workers {
		if t.Worker(w.ID) == nil {
			why, trouble := d.whyRemoved(w, slices.Contains(lost, w.ID))
			from = append(from, d.c.nodeName(w.Slot.Node))
			e.Why = append(e.Why, why)
			e.Trouble = e.Trouble || trouble
		}
	}
	for _, w := range t.Workers {
		if old.Worker(w.ID) == nil {
			to = append(to, d.c.nodeName(w.Slot.Node))
		}
	}
	if len(from) > 0 {
		e.Node = from[0]
	} else {
		e.Why = because(events.SchedulersChoice)
	}
	switch {
	case t.Placement == old.Placement:
	case len(from) == 0 && len(to) == 0:
		d.record(e, events.ExecutorsMoved)
	case len(from) == 0:
		d.record(e, events.WorkersAdded, len(to), nodeList(to))
	case len(to) > 0:
		d.record(e, events.WorkersMoved, len(from), nodeList(from), nodeList(to))
	case len(t.Workers) > 0:
		d.record(e, events.WorkersMerged, len(from), nodeList(from))
	default:
		e.Trouble = true
		d.record(e, events.WorkersRemoved, len(from), nodeList(from))
	}
	if t.Reason != "" && t.Reason != old.Reason && t.Outcome == "" {
		d.record(Event{Trouble: true, Why: because(events.Message, t.Reason)}, events.ShortOfWorkers)
	}
}

func (d topologyDiff) whyRemoved(w Worker, lost bool) (why events.Fact, trouble bool) {
	id := w.Slot.Node
	node, member := d.c.Node(id)
	cut, atCut := d.c.Evicting(d.t.ID, w.ID)
	switch {
	case !member:
		return events.NodeNoMember.With(), true
	case atCut:
		return events.LinkCut.With(d.c.link(cut)), true
	case lost:
		return events.WorkerSilent.With(node.Name), true
	case d.c.Departures[id] == Drain || d.c.Departures[id] == Remove:
		return departureEvents[d.c.Departures[id]].With(node.Name), false
	case d.c.Traits[id].Trouble != "":
		return events.NodeMessage.With(node.Name, d.c.Traits[id].Trouble), true
	}
	return events.SchedulersChoice.With(), false
}

func nodeList(names []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}
