package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// chronicle puts on the timeline what a command has changed. It works from the difference between the two
// states, so a command that is repeated or has no effect leaves no trace.
func (c change) chronicle(before *State, cmd Command) {
	asked := ""
	if cmd.By != "" {
		asked = cmd.By + " asked for it"
	}
	switch {
	case cmd.Members != nil:
		c.chronicleMembers(before)
	case cmd.Depart != nil || cmd.Introduce != nil:
		c.chronicleFitness(before, asked)
	case cmd.Configure != nil || cmd.Verdict != nil:
		c.chronicleSettings(before, asked)
	}
	var changed []*Topology
	for id, t := range c.Topologies {
		if before.Topologies[id] != t {
			changed = append(changed, t)
		}
	}
	slices.SortFunc(changed, older)
	for _, t := range changed {
		story{c, before.Topologies[t.ID], t, asked}.tell(cmd)
	}
}

func (c change) chronicleMembers(before *State) {
	for _, old := range before.Nodes {
		if _, stays := c.Node(old.ID); stays {
			continue
		}
		e := Event{Kind: NodeEvent, Node: old.Name, Cause: "a new node took its name or its address"}
		if c.Expelled(old.ID) {
			e.Cause = "it was removed"
		}
		c.record(e, "%s left the cluster", old.Name)
	}
	var stopped []string
	for _, n := range c.Nodes {
		old, known := before.Node(n.ID)
		e, told := Event{Kind: NodeEvent, Node: n.Name}, slices.Contains(before.Stopped, n.ID)
		switch {
		case !known:
			e.Cause = "it was started at " + n.API
			c.record(e, "%s joined the cluster", n.Name)
		case n.Down != "" && old.Down == "" && !told:
			e.Trouble, e.Cause = true, n.Down
			c.record(e, "%s is down", n.Name)
		case n.Down == "" && old.PID != n.PID:
			e.Trouble, e.Cause = old.Down == "" && !told, fmt.Sprintf("it was started again, with pid %d", n.PID)
			c.record(e, "%s is back", n.Name)
		case n.Down == "" && old.Down != "":
			e.Cause = "it answers again"
			c.record(e, "%s is back", n.Name)
		case told:
			stopped = append(stopped, n.ID)
		}
	}
	c.Stopped = stopped
}

func (c change) chronicleFitness(before *State, asked string) {
	departures := map[Departure]string{Stay: "takes work again", Drain: "is being drained", Remove: "is being removed"}
	for _, n := range c.Nodes {
		if how := c.Departures[n.ID]; how != before.Departures[n.ID] {
			c.record(Event{Kind: NodeEvent, Node: n.Name, Cause: asked}, "%s %s", n.Name, departures[how])
		}
		if trouble := c.Traits[n.ID].Trouble; trouble != "" && before.Traits[n.ID].Trouble == "" {
			c.record(Event{Kind: NodeEvent, Node: n.Name, Trouble: true, Cause: trouble}, "%s takes no work for now", n.Name)
		}
	}
}

func (c change) chronicleSettings(before *State, asked string) {
	e, old, now := Event{Kind: SettingsEvent, Cause: asked}, before.Settings, c.Settings
	if now.Scheduler.Name != old.Scheduler.Name || string(now.Scheduler.Config) != string(old.Scheduler.Config) {
		c.record(e, "the scheduler was set to %s", cmp.Or(now.Scheduler.Name, "default"))
	}
	if now.PlainLinks != old.PlainLinks {
		c.record(e, "links were set to %s", map[bool]string{false: "tls", true: "plain"}[now.PlainLinks])
	}
	if now.LogLevel != old.LogLevel {
		c.record(e, "the nodes' log level was set to %s", strings.ToLower(now.LogLevel.String()))
	}
	if c.SchedulerProblem != "" && before.SchedulerProblem == "" {
		c.record(Event{Kind: SettingsEvent, Trouble: true, Cause: c.SchedulerProblem}, "nothing is placed or moved")
	}
}

// story is what one command did to one topology. old is nil if it is new.
type story struct {
	c      change
	old, t *Topology
	asked  string
}

// say records a sentence whose subject is the topology.
func (s story) say(e Event, format string, args ...any) {
	e.Kind, e.Topology = cmp.Or(e.Kind, TopologyEvent), s.t.Spec.Name
	s.c.record(e, "%s %s", e.Topology, fmt.Sprintf(format, args...))
}

func (s story) tell(cmd Command) {
	old, t, asked := s.old, s.t, Event{Cause: s.asked}
	switch {
	case old == nil && cmd.Restore != nil:
		s.say(asked, "was restored from a backup")
	case old == nil && cmd.From != nil:
		s.say(asked, "was submitted, to start from a savepoint")
	case old == nil:
		s.say(asked, "was submitted")
	case cmd.Resume != nil:
		s.say(asked, "was resumed")
	case old.Paused != t.Paused:
		s.say(asked, "was %s", map[bool]string{false: "activated", true: "deactivated"}[t.Paused])
		return
	case old.LogLevel != t.LogLevel:
		s.say(asked, "had its log level set to %s", strings.ToLower(t.LogLevel.String()))
	case cmd.Rebalance != nil:
		s.say(asked, "is being rebalanced")
	case cmd.Replace != nil:
		s.say(asked, "is being updated")
	case cmd.Letters != nil && len(old.Letters) > 0 && cmd.Letters.Discard:
		s.say(asked, "had %s discarded", counted(old.DeadLetters(), "dead letter"))
	case cmd.Letters != nil && len(old.Letters) > 0:
		s.say(asked, "is replaying %s", counted(t.LettersToReplay(), "dead letter"))
	case cmd.Assign != nil:
		s.tellPlacement(cmd.Assign)
	case cmd.FromWorker != nil && cmd.FromWorker.Request.Commit != nil && old.Checkpoint != t.Checkpoint:
		s.tellCheckpoint()
	}
	if old != nil {
		s.tellConsequences()
	}
}

func (s story) tellConsequences() {
	old, t := s.old, s.t
	if t.Rollbacks.Count > old.Rollbacks.Count {
		to := "its start"
		if t.Checkpoint != nil && t.Checkpoint.ID > 0 {
			to = fmt.Sprint("checkpoint ", t.Checkpoint.ID)
		}
		s.say(Event{Kind: RollbackEvent, Trouble: true, Cause: t.Rollbacks.Reason}, "went back to %s", to)
	}
	switch {
	case t.Update == old.Update:
	case t.Update.Is(Updated):
		s.say(Event{Cause: "the new version has started"}, "was updated")
	case t.Update.Is(Undone):
		s.say(Event{Trouble: true, Cause: t.Update.Reason}, "keeps its old version")
	}
	switch status := t.Status(); {
	case status == old.Status():
	case status == Active:
		s.say(Event{Cause: "every worker is up"}, "is active on %s", counted(len(t.Workers), "worker"))
	case status == Killed:
		s.say(Event{Cause: s.asked}, "was killed")
	case status == Failed:
		s.say(Event{Trouble: true, Cause: t.Reason}, "failed")
	case status == Finished:
		s.say(Event{Cause: "its input has ended"}, "finished")
	}
}

func (s story) tellCheckpoint() {
	t := s.t
	e := Event{Kind: CheckpointEvent, Count: 1, Until: s.c.now, Topology: t.Spec.Name}
	if run := s.c.extend(e); run != nil {
		run.Text = fmt.Sprintf("%s stored %d checkpoints, up to number %d", t.Spec.Name, run.Count, t.Checkpoint.ID)
		return
	}
	interval, _ := t.Spec.CheckpointEvery()
	e.Cause = fmt.Sprintf("one is due every %v", interval)
	s.say(e, "stored checkpoint %d", t.Checkpoint.ID)
}

func (s story) tellPlacement(a *Assign) {
	old, t := s.old, s.t
	var lost []int
	for _, drop := range a.Drop {
		if drop.Topology == t.ID {
			lost = drop.Lost
		}
	}
	var from, to, causes []string
	e := Event{Kind: MoveEvent}
	for _, w := range old.Workers {
		if t.Worker(w.ID) == nil {
			cause, trouble := s.whyTaken(w, slices.Contains(lost, w.ID))
			from, causes, e.Trouble = append(from, s.c.nodeName(w.Slot.Node)), append(causes, cause), e.Trouble || trouble
		}
	}
	for _, w := range t.Workers {
		if old.Worker(w.ID) == nil {
			to = append(to, s.c.nodeName(w.Slot.Node))
		}
	}
	e.Cause = cmp.Or(distinct(causes, "; "), "the scheduler chose so")
	if len(from) > 0 {
		e.Node = from[0]
	}
	switch taken, given := counted(len(from), "worker"), counted(len(to), "worker"); {
	case t.Placement == old.Placement:
	case len(from) == 0 && len(to) == 0:
		s.say(e, "had executors moved between its workers")
	case len(from) == 0:
		s.say(e, "was given %s on %s", given, distinct(to, ", "))
	case len(to) > 0:
		s.say(e, "had %s moved from %s to %s", taken, distinct(from, ", "), distinct(to, ", "))
	case len(t.Workers) > 0:
		s.say(e, "had the executors of %s on %s moved into its other workers", taken, distinct(from, ", "))
	default:
		e.Trouble = true
		s.say(e, "had %s on %s taken away", taken, distinct(from, ", "))
	}
	if t.Reason != "" && t.Reason != old.Reason && t.Outcome == "" {
		s.say(Event{Trouble: true, Cause: t.Reason}, "is short of workers")
	}
}

func (s story) whyTaken(w Worker, lost bool) (cause string, trouble bool) {
	id := w.Slot.Node
	node, member := s.c.Node(id)
	cut, atCut := s.c.Evicting(s.t.ID, w.ID)
	switch {
	case !member:
		return "their node has left the cluster", true
	case atCut:
		return s.c.LinkName(cut) + " is cut", true
	case lost:
		return fmt.Sprintf("neither %s nor the worker there answers", node.Name), true
	case s.c.Departures[id] == Drain:
		return node.Name + " is being drained", false
	case s.c.Departures[id] == Remove:
		return node.Name + " is being removed", false
	case s.c.Traits[id].Trouble != "":
		return node.Name + ": " + s.c.Traits[id].Trouble, true
	}
	return "the scheduler chose so", false
}

func distinct(words []string, separator string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(words))), separator)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
