package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/nimbus"
)

func (s *server) cluster(c call) (int, any, error) {
	group, state := s.Node.Group, s.Node.Machine.State()
	if _, led := group.Leader(); led {
		ctx, cancel := context.WithTimeout(c.Context(), syncLimit/3)
		defer cancel()
		state, _ = s.read(ctx)
	}
	return http.StatusOK, s.describeCluster(state), nil
}

func (s *server) describeCluster(state *fsm.State) types.Cluster {
	group := s.Node.Group
	leader, _ := group.Leader()
	view := types.Cluster{Leader: leader.Name, Term: group.Term(), Nodes: []types.Node{}, Waiting: group.Waiting()}
	view.Scheduler, view.SchedulerError = nimbus.NameOf(state.Settings.Scheduler), state.SchedulerProblem
	for _, m := range group.Members() {
		// Until there is a cluster, the nodes that may found it are the best answer.
		if (m.Joined || !group.Self().Joined) && !state.Gone(m.ID) {
			view.Nodes = append(view.Nodes, s.describeNode(state, m))
		}
	}
	return view
}

func (s *server) describeNode(state *fsm.State, m consensus.Member) types.Node {
	stored, _ := state.Node(m.ID)
	node := types.Node{Name: m.Name, ID: m.ID, API: URL(m.API), Alive: m.Alive, Voter: m.Voter, Slots: cmp.Or(m.Slots, stored.Slots)}
	node.Labels, node.Capacity = state.Traits[m.ID].Labels, state.Traits[m.ID].Capacity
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
	if trouble := state.Traits[m.ID].Trouble; trouble != "" && m.Alive {
		node.Waiting = "it is given no work for now: " + trouble
	}
	switch how := state.Departures[m.ID]; {
	case how == fsm.Remove:
		node.Departure, node.Waiting = types.Removing, cmp.Or(emptyingWait(state, m.ID), s.removalWait(state, m.ID))
	case how == fsm.Drain && node.SlotsUsed > 0:
		node.Departure, node.Waiting = types.Draining, emptyingWait(state, m.ID)
	case how == fsm.Drain:
		node.Departure = types.Drained
	}
	return node
}

// emptyingWait says why a departing node still has workers, or returns "".
func emptyingWait(state *fsm.State, node string) string {
	var waits []string
	for _, t := range state.On(node) {
		switch {
		case t.Stop != nil:
			waits = append(waits, "waiting for "+t.Spec.Name+" to finish what is pending")
		case slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return state.Departures[w.Slot.Node] == fsm.Stay }):
			waits = append(waits, "moving the workers of "+t.Spec.Name)
		default:
			waits = append(waits, "waiting for a free slot on another node for "+t.Spec.Name)
		}
	}
	return strings.Join(waits, "; ")
}

func (s *server) removalWait(state *fsm.State, node string) string {
	switch {
	case !s.canSpare(state, node):
		return "waiting for dead nodes to return or be removed, as the quorum needs this one"
	case !state.Expelled(node):
		return "copying programs and dead letters to the other nodes; the leader's log says why if this lasts"
	}
	return "taking it out of Raft"
}

// canSpare reports whether the quorum holds without a node and the others that are being removed.
func (s *server) canSpare(state *fsm.State, node string) bool {
	return s.Node.Group.CanSpare(func(id string) bool { return id == node || state.Departures[id] == fsm.Remove })
}

// node is never stale, so its 404 proves that a removal is over.
func (s *server) node(c call) (int, any, error) {
	state, stale := s.read(c.Context())
	if stale {
		return 0, nil, s.noQuorum("this node may be out of date")
	}
	stored, err := state.NodeNamed(c.PathValue("name"))
	if err != nil {
		return 0, nil, failure{http.StatusNotFound, err}
	}
	member := consensus.Member{ID: stored.ID, Name: stored.Name, API: stored.API}
	for _, m := range s.Node.Group.Members() {
		if m.ID == stored.ID {
			member = m
		}
	}
	view := s.describeNode(state, member)
	if view.Departure == types.Drained && member.Alive {
		if running, err := s.Node.Surveyor.Processes(c.Context(), member); err != nil {
			view.Departure, view.Waiting = types.Draining, fmt.Sprintf("waiting for it to say that its workers have exited (%v)", err)
		} else if running > 0 {
			view.Departure, view.Waiting = types.Draining, "waiting for its workers to exit"
		}
	}
	return http.StatusOK, view, nil
}

func (s *server) depart(how fsm.Departure) handler {
	return func(c call) (int, any, error) {
		name := c.PathValue("name")
		if how == fsm.Remove {
			if err := s.checkQuorumWithout(c.Context(), name); err != nil {
				return 0, nil, err
			}
		}
		cmd := c.command(nil)
		cmd.Depart = &fsm.Depart{Name: name, How: how}
		result, err := s.apply(c.Context(), cmd)
		return http.StatusOK, types.NodeChange{Name: name, ID: result.Node}, err
	}
}

// checkQuorumWithout leaves an unknown name and the last node to the state machine, which refuses them.
func (s *server) checkQuorumWithout(ctx context.Context, name string) error {
	state, stale := s.read(ctx)
	if stale {
		return s.noQuorum("nothing was changed; if the lost nodes cannot return, see `gale recover --help`")
	}
	node, err := state.NodeNamed(name)
	if err != nil || s.canSpare(state, node.ID) {
		return nil
	}
	var dead []string
	for _, m := range s.Node.Group.Members() {
		if !m.Alive && m.ID != node.ID && state.Departures[m.ID] != fsm.Remove {
			dead = append(dead, m.Name)
		}
	}
	if len(dead) == 0 {
		return nil
	}
	return failf(http.StatusConflict, "removing %s would cost the quorum; first start or remove what is dead: %s", name, strings.Join(dead, ", "))
}
