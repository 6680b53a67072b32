package view

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/network"
)

// LogLevel rounds a level down to one of types.LogLevels, which are evenly spaced like slog's own.
func LogLevel(level slog.Level) string {
	const step = slog.LevelInfo - slog.LevelDebug
	return types.LogLevels[(min(max(level, slog.LevelDebug), slog.LevelError)-slog.LevelDebug)/step]
}

// Cluster describes the leader and the nodes, as this node sees them.
func Cluster(group *consensus.Group, state *fsm.State) types.Cluster {
	leader, _ := group.Leader()
	cluster := types.Cluster{
		Leader: leader.Name, Term: group.Term(), Nodes: []types.Node{}, Waiting: group.Waiting(),
		Scheduler: nimbus.NameOf(state.Settings.Scheduler), SchedulerError: state.SchedulerProblem,
	}
	for _, m := range group.Members() {
		// Until there is a cluster, list the nodes that may form it.
		if (m.Joined || !group.Self().Joined) && !state.Gone(m.ID) {
			cluster.Nodes = append(cluster.Nodes, Node(group, state, m))
		}
	}
	return cluster
}

// Node describes one member.
func Node(group *consensus.Group, state *fsm.State, m consensus.Member) types.Node {
	stored, _ := state.Node(m.ID)
	traits := state.Traits[m.ID]
	node := types.Node{
		Name: m.Name, ID: m.ID, API: network.APIURL(m.API), Alive: m.Alive, Voter: m.Voter, Slots: cmp.Or(m.Slots, stored.Slots),
		Labels: traits.Labels, Capacity: traits.Capacity,
	}
	if m.Alive {
		node.PID = m.PID
	}
	for _, t := range state.Topologies {
		for _, w := range t.Workers {
			if w.Slot.Node == m.ID {
				node.SlotsUsed++
			}
		}
	}
	if traits.Trouble != "" && m.Alive {
		node.Waiting = "it is given no work for now: " + traits.Trouble
	}
	switch how := state.Departures[m.ID]; {
	case how == fsm.Remove:
		node.Departure, node.Waiting = types.Removing, cmp.Or(drainProgress(state, m.ID), removalProgress(group, state, m.ID))
	case how == fsm.Drain && node.SlotsUsed > 0:
		node.Departure, node.Waiting = types.Draining, drainProgress(state, m.ID)
	case how == fsm.Drain:
		node.Departure = types.Drained
	}
	return node
}

// drainProgress says why a node that is being drained still has workers, or returns "" if it has none.
func drainProgress(state *fsm.State, node string) string {
	var waits []string
	for _, t := range state.On(node) {
		switch {
		case t.Stop != nil:
			waits = append(waits, "waiting for "+t.Spec.Name+" to finish its pending records")
		case slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return state.Departures[w.Slot.Node] == fsm.Stay }):
			waits = append(waits, "moving the workers of "+t.Spec.Name)
		default:
			waits = append(waits, "waiting for a free slot on another node for "+t.Spec.Name)
		}
	}
	return strings.Join(waits, "; ")
}

// removalProgress says what the removal of a node that has no workers is waiting for.
func removalProgress(group *consensus.Group, state *fsm.State, node string) string {
	switch {
	case !QuorumHoldsWithout(group, state, node):
		return "waiting for dead nodes to come back or be removed, because the quorum needs this one"
	case !state.Expelled(node):
		return "copying programs and dead letters to the other nodes; if this takes long, the leader's log says why"
	}
	return "removing it from Raft"
}

// QuorumHoldsWithout reports whether there is still a quorum without a node and the others that are being removed.
func QuorumHoldsWithout(group *consensus.Group, state *fsm.State, node string) bool {
	return group.CanSpare(func(id string) bool { return id == node || state.Departures[id] == fsm.Remove })
}
