package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

const (
	// inFlightWindow covers the records that were in flight when a fault was injected.
	inFlightWindow = 100 * time.Millisecond
	// minFaultDuration is how long a fault lasts if the cluster is not affected by it.
	minFaultDuration = 300 * time.Millisecond
	// nodeDowntime is how long a killed node stays down. That is longer than the leader waits before it checks on the
	// node's workers.
	nodeDowntime = 2 * time.Second
	// writeTimeout bounds one attempt at a write, so that a node which still waits for the old leader is skipped.
	writeTimeout = 250 * time.Millisecond
)

// fault is one thing that goes wrong.
type fault struct {
	label, description string
	inject             func() error
	// heal undoes it, once the cluster has recovered without its help.
	heal func() error
	// awaitReaction, if set, waits for what the cluster must do about the fault before it is healed.
	awaitReaction func() error
	// minDuration is the least time until it is healed.
	minDuration time.Duration
	// down lists the nodes that cannot accept a write while it lasts.
	down []*loopback.Node
	// victims are the pids of the only workers that may be replaced. At least minSurvivors of them must not be.
	victims      []int
	minSurvivors int
	// minority is a node that runs, but must commit nothing.
	minority *loopback.Node
}

// stagedFaults are the faults that have to call the cluster while they are prepared or injected.
var stagedFaults = map[string]func(*run, context.Context, snapshot) (fault, error){
	linkKind:       (*run).cutLink,
	leaderLinkKind: (*run).cutFromLeader,
	resumeKind:     (*run).killAndResume,
	updateKind:     (*run).update,
	replayKind:     (*run).replay,
}

var kinds = map[string]func(*run, snapshot) fault{
	"leader":    (*run).killLeader,
	"daemons":   (*run).killAllNodes,
	"worker":    (*run).killWorker,
	"node":      (*run).killNode,
	"freeze":    (*run).freeze,
	"partition": (*run).partition,
}

// Kinds lists the kinds of fault that any run can have.
func Kinds() []string {
	return slices.Concat(slices.Sorted(maps.Keys(kinds)), slices.Sorted(maps.Keys(stagedFaults)))
}

// cutsLink reports whether a kind of fault cuts one link, for which it needs two workers.
func cutsLink(kind string) bool { return kind == linkKind || kind == leaderLinkKind }

// ExactKinds lists the kinds of fault that only an exactly-once run can have.
func ExactKinds() []string {
	all := []string{rebalanceKind}
	for _, m := range slices.Sorted(maps.Keys(phases)) {
		all = append(all, string(m))
	}
	return all
}

func (r *run) choose(ctx context.Context, kind string, s snapshot) (fault, error) {
	switch {
	case kinds[kind] != nil:
		return kinds[kind](r, s), nil
	case stagedFaults[kind] != nil:
		return stagedFaults[kind](r, ctx, s)
	case kind == rebalanceKind:
		return r.resize(ctx, s.workers), nil
	}
	return r.faultInPhase(ctx, phase(kind), s)
}

func (r *run) pickWorker(s snapshot) types.Worker {
	if s.target != nil {
		return *s.target
	}
	return s.workers[r.random.IntN(len(s.workers))]
}

func (r *run) killLeader(s snapshot) fault {
	return killNodeProcesses("leader", "kill -9 the leader, "+s.leader.Name+", but not its workers", s.leader)
}

func (r *run) killAllNodes(snapshot) fault {
	return killNodeProcesses("daemons", "kill -9 every node, but no worker", r.cluster.Nodes...)
}

// killNodeProcesses leaves the nodes' workers running.
func killNodeProcesses(label, description string, nodes ...*loopback.Node) fault {
	f := fault{label: label, description: description, down: nodes, minDuration: nodeDowntime}
	for _, n := range nodes {
		f.inject = both(f.inject, func() error { n.Kill(); return nil })
		f.heal = both(f.heal, n.Start)
	}
	return f
}

// both returns a function that calls first and then second. One of them may be nil.
func both(first, second func() error) func() error {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func() error { return errors.Join(first(), second()) }
}

// signal returns a function that signals a node's workers: those among pids, or all of them if pids is empty. It looks
// them up each time, so it never hits another process that has reused a pid.
func signal(n *loopback.Node, sig syscall.Signal, pids ...int) func() error {
	return func() error {
		for pid := range n.Workers() {
			if len(pids) == 0 || slices.Contains(pids, pid) {
				_ = syscall.Kill(pid, sig) // it fails only if the process has gone
			}
		}
		return nil
	}
}

func (r *run) killWorker(s snapshot) fault {
	w := r.pickWorker(s)
	return fault{
		label: "worker", description: fmt.Sprintf("kill -9 the worker with pid %d on %s", w.PID, w.Node), victims: []int{w.PID},
		inject: signal(r.cluster.Named(w.Node), syscall.SIGKILL, w.PID),
	}
}

// onNode picks a node, which is the leader half of the time, and begins a fault that takes out that node and its
// workers.
func (r *run) onNode(s snapshot, label, description string) (fault, *loopback.Node) {
	followers := slices.DeleteFunc(slices.Clone(r.cluster.Nodes), func(n *loopback.Node) bool { return n == s.leader })
	n, role := followers[r.random.IntN(len(followers))], "follower"
	if r.random.IntN(2) == 0 {
		n = s.leader
	}
	if s.target != nil {
		n = r.cluster.Named(s.target.Node)
	}
	if n == s.leader {
		role = "leader"
	}
	f := fault{label: label + " (" + role + ")", description: fmt.Sprintf(description, n.Name, role), down: []*loopback.Node{n}}
	for _, w := range s.workers {
		if w.Node == n.Name {
			f.victims = append(f.victims, w.PID)
		}
	}
	return f, n
}

func (r *run) killNode(s snapshot) fault {
	f, n := r.onNode(s, "node", "kill -9 %s, a %s, with its workers")
	f.inject = func() error { n.Kill(); return signal(n, syscall.SIGKILL)() }
	f.heal = n.Start
	return f
}

func (r *run) freeze(s snapshot) fault {
	if r.random.IntN(3) == 0 {
		w := r.pickWorker(s)
		return fault{
			label: "freeze (worker)", description: fmt.Sprintf("SIGSTOP the worker with pid %d on %s", w.PID, w.Node), victims: []int{w.PID},
			inject: signal(r.cluster.Named(w.Node), syscall.SIGSTOP, w.PID), heal: signal(r.cluster.Named(w.Node), syscall.SIGCONT, w.PID),
		}
	}
	f, n := r.onNode(s, "freeze", "SIGSTOP %s, a %s, with its workers")
	whole := func(sig syscall.Signal) func() error {
		return func() error { n.Signal(sig); return signal(n, sig)() }
	}
	f.inject, f.heal = whole(syscall.SIGSTOP), whole(syscall.SIGCONT)
	return f
}

func (r *run) partition(s snapshot) fault {
	f, n := r.onNode(s, "partition", "cut off %s, a %s, with its workers")
	f.inject = func() error { return r.cluster.Partition(n) }
	f.heal = func() error { return r.cluster.Partition() }
	f.minority = n
	return f
}
