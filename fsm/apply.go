package fsm

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// maxReceipts is how many idempotency keys are remembered.
	maxReceipts = 1024
	// maxEnded is how many ended topologies are remembered, besides those with dead letters or undelivered records. Those
	// that can be resumed from stored state are counted separately, so that many short jobs do not push one out.
	maxEnded = 100
)

// NewState returns the state before any command.
func NewState() *State {
	return &State{Topologies: map[string]*Topology{}, Names: map[string]string{}}
}

// NewLocalState is NewState for a run in one process. Nothing is replicated there, so a component may store positions and
// agreed values of any size. No worker can be lost either, so every rollback counts.
func NewLocalState() *State {
	s := NewState()
	s.local = true
	return s
}

// change builds the next state. It starts as a shallow copy of the last, and copies what it modifies.
type change struct {
	*State
	// format decides which rules apply. An entry must have the same effect in every later version of Gale.
	format            int
	now               time.Time
	onlyOwner, onlyID string
}

// Apply returns the state after a command at a Raft index, and the command's result.
func (s *State) Apply(index uint64, cmd Command) (*State, Result) {
	next := *s
	next.Index = index
	if cmd.Format > firstFormat {
		next.Format = max(next.Format, cmd.Format)
	}
	if result, seen := s.receipt(cmd.Key, cmd.Digest); seen {
		return &next, result
	}
	next.Topologies = maps.Clone(s.Topologies)
	c := change{&next, max(next.Format, firstFormat), cmd.Time, cmd.OnlyOwner, cmd.OnlyID}
	result := c.dispatch(cmd)
	if result.Refusal == "" {
		c.recordChanges(s, cmd)
	}
	if cmd.Key != "" && result.Refusal == "" {
		receipt := Receipt{cmd.Key, cmd.Digest, result}
		if c.format < 2 {
			receipt.Result.Letters = 0
		}
		next.Receipts = appendBounded(s.Receipts, receipt, maxReceipts)
	}
	return &next, result
}

// receipt returns the result of the earlier command with the same idempotency key, if there was one.
func (s *State) receipt(key, digest string) (Result, bool) {
	if key == "" {
		return Result{}, false
	}
	for _, r := range s.Receipts {
		if r.Key == key && r.Digest == digest {
			return r.Result, true
		} else if r.Key == key {
			return refuse(Conflict, "this Idempotency-Key was used for a different request; use a new one"), true
		}
	}
	return Result{}, false
}

func (c change) dispatch(cmd Command) Result {
	switch {
	case cmd.Submit != nil:
		return c.submit(*cmd.Submit, cmd.From, cmd.Fresh)
	case cmd.Replace != nil:
		return c.named(cmd.Replace.Job.Spec.Name, func(t *Topology) Result { return c.replace(t, *cmd.Replace) })
	case cmd.Expire != nil:
		return c.expire(*cmd.Expire)
	case cmd.Pause != nil:
		return c.named(cmd.Pause.Name, func(t *Topology) Result { return c.pause(t, cmd.Pause.Paused) })
	case cmd.SetLogLevel != nil:
		return c.named(cmd.SetLogLevel.Name, func(t *Topology) Result { return c.setLogLevel(t, cmd.SetLogLevel.Level) })
	case cmd.Kill != nil:
		return c.named(cmd.Kill.Name, func(t *Topology) Result { return c.kill(t, *cmd.Kill) })
	case cmd.Finish != nil:
		return c.named(cmd.Finish.Name, c.finish)
	case cmd.Resume != nil:
		return c.named(cmd.Resume.Name, func(t *Topology) Result { return c.resume(t, *cmd.Resume) })
	case cmd.Rebalance != nil:
		return c.named(cmd.Rebalance.Name, func(t *Topology) Result { return c.rebalance(t, *cmd.Rebalance) })
	case cmd.Letters != nil && cmd.Letters.Discard:
		return c.named(cmd.Letters.Name, c.discardLetters)
	case cmd.Letters != nil:
		return c.named(cmd.Letters.Name, c.replayLetters)
	case cmd.MergeLetters != nil:
		return c.mergeLetters(*cmd.MergeLetters)
	case cmd.Restore != nil:
		return c.restore(*cmd.Restore, cmd.Fresh)
	case cmd.Depart != nil:
		return c.depart(*cmd.Depart)
	case cmd.Configure != nil:
		return c.configure(*cmd.Configure)
	case cmd.SetTraits != nil:
		return c.setTraits(*cmd.SetTraits)
	case cmd.SchedulerStatus != nil:
		c.SchedulerProblem = cmd.SchedulerStatus.Problem
		return Result{}
	case cmd.Expel != nil:
		return c.expel(cmd.Expel.Node)
	case cmd.Members != nil:
		return c.members(cmd.Members.Nodes)
	case cmd.Assign != nil:
		return c.assign(*cmd.Assign)
	case cmd.ForceStop != nil:
		return c.forceStop(*cmd.ForceStop)
	case cmd.Elected != nil:
		return c.elect(*cmd.Elected)
	case cmd.NodeStopping != nil:
		return c.nodeStopping(cmd.NodeStopping.Node)
	case cmd.Aborts != nil:
		return c.aborts(*cmd.Aborts)
	case cmd.Cuts != nil:
		return c.recordCuts(*cmd.Cuts)
	case cmd.WorkerExited != nil:
		return c.workerExited(*cmd.WorkerExited)
	case cmd.FromWorker != nil:
		return c.fromWorker(*cmd.FromWorker)
	}
	return refuse(Invalid, "the command is empty")
}

// edit returns a copy of a topology, already in the next state, whose fields and Workers may be
// assigned to. Its other slices and maps are still shared.
func (c change) edit(id string) *Topology {
	old := c.Topologies[id]
	if old == nil {
		return nil
	}
	t := *old
	t.Workers = slices.Clone(t.Workers)
	c.Topologies[id] = &t
	return &t
}

func (c change) named(name string, apply func(*Topology) Result) Result {
	t := c.edit(c.Names[name])
	if t == nil || c.onlyID != "" && c.onlyID != t.ID {
		return refuse(NotFound, "%s", Unknown(name))
	}
	if c.onlyOwner != "" && c.onlyOwner != t.Owner {
		return refuse(Forbidden, "%s belongs to %s, and only an admin can change another user's topology", name, t.Owner)
	}
	if result := apply(t); result.Refusal != "" {
		return result
	}
	return resultFor(t)
}

// reviseOrders makes the topology's workers fetch their orders again.
func (c change) reviseOrders(t *Topology) { t.Revision = c.Index }

func (c change) members(nodes []Node) Result {
	samePeers := slices.EqualFunc(c.Nodes, nodes, func(a, b Node) bool { return a.Peer == b.Peer && (c.format < 2 || a.Format == b.Format) })
	c.Nodes = nodes
	c.pruneDeparted()
	for id, t := range c.Topologies {
		if len(t.Workers) > 0 && !samePeers {
			c.reviseOrders(c.edit(id))
		}
	}
	return Result{}
}

// pruneEnded drops the ended topologies whose name another has taken, and the oldest of the rest beyond maxEnded.
func (c change) pruneEnded() {
	c.Names = maps.Clone(c.Names)
	kept, all := map[bool]int{}, c.All()
	slices.SortStableFunc(all, func(a, b *Topology) int { return cmp.Compare(a.Revision, b.Revision) })
	for _, t := range slices.Backward(all) {
		superseded := c.Names[t.Spec.Name] != t.ID
		if !t.Terminated() || len(t.Letters) > 0 {
			continue
		}
		if !superseded {
			if t.UndeliveredRecords() > 0 {
				continue
			}
			stored := c.format >= 2 && t.Resumable() && (t.hasState() || len(t.Positions) > 0)
			kept[stored]++
			if kept[stored] <= maxEnded {
				continue
			}
			delete(c.Names, t.Spec.Name)
		}
		delete(c.Topologies, t.ID)
	}
}

// The slices and maps of a State are shared with earlier ones, so these two return copies.

func appendBounded[T any](list []T, item T, limit int) []T {
	return append(slices.Clip(list[max(0, len(list)+1-limit):]), item)
}

func withEntry[V any](m map[string]V, key string, value V) map[string]V {
	next := map[string]V{}
	maps.Copy(next, m)
	next[key] = value
	return next
}
