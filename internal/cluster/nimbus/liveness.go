package nimbus

import (
	"cmp"
	"maps"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/sched"
)

// daemonGrace is how long a node's process, its daemon, has to come back and restart its own workers. It also lets the nodes
// of a cluster that starts together find their old assignments.
const daemonGrace = time.Second

// maxSilence is how long a daemon that other nodes can reach may be silent to the leader.
const maxSilence = 5 * time.Second

// cutOffAfter is how long the leader must go on failing to reach a daemon, while others do reach it, to call that a cut.
const cutOffAfter = 3 * time.Second

// probeResult is what a probe found.
type probeResult int

const (
	answered probeResult = iota
	// refused proves that the process is gone.
	refused
	silent
)

type workerID struct {
	topology    string
	worker      int
	incarnation uint64
}

func idOf(t *fsm.Topology, w fsm.Worker) workerID { return workerID{t.ID, w.ID, w.Incarnation} }

// daemon is what is known of a node that does not answer.
type daemon struct {
	// since and last are the times of the first and the latest probe that failed.
	since, last time.Time
	result      probeResult
	// reachedByOthers is the time from which every indirect probe has reached it, or zero.
	reachedByOthers time.Time
}

// liveness decides which workers are lost. A dead daemon alone loses none: its workers are probed, and
// judged one by one. It has no clock and makes no probes itself.
type liveness struct {
	// missing is keyed by node id.
	missing map[string]daemon
	// lost gives each lost worker's node.
	lost map[workerID]string
}

func newLiveness() liveness {
	return liveness{missing: map[string]daemon{}, lost: map[workerID]string{}}
}

func (l *liveness) noteDaemonProbe(node string, result probeResult, now time.Time) {
	d, missing := l.missing[node]
	switch {
	case result == answered:
		delete(l.missing, node)
		maps.DeleteFunc(l.lost, func(_ workerID, on string) bool { return on == node })
	case missing:
		d.last, d.result = now, result
		l.missing[node] = d
	default:
		l.missing[node] = daemon{since: now, last: now, result: result}
	}
}

// needsIndirectProbe reports whether to have other nodes probe a daemon that the leader cannot reach. The leader's gossip
// crosses the same cut, and may call the node dead for a moment. That does not outweigh other nodes reaching it.
func (l *liveness) needsIndirectProbe(node string, gossipAlive bool) bool {
	return gossipAlive || !l.missing[node].reachedByOthers.IsZero()
}

// noteIndirectProbe records whether any other node could reach a daemon that the leader cannot.
func (l *liveness) noteIndirectProbe(node string, reached bool, now time.Time) {
	d, missing := l.missing[node]
	if !missing {
		return
	}
	if !reached {
		d.reachedByOthers = time.Time{}
	} else if d.reachedByOthers.IsZero() {
		d.reachedByOthers = now
	}
	l.missing[node] = d
}

// whyCutOff is "" unless the leader is the only node that cannot reach a daemon. One that is dead, frozen or slow is so for
// every caller.
func (l *liveness) whyCutOff(node string) string {
	switch d := l.missing[node]; {
	case d.reachedByOthers.IsZero() || d.last.Sub(d.reachedByOthers) < cutOffAfter:
		return ""
	case d.result == refused:
		return "the leader's connections are refused, though other nodes reach it"
	}
	return "the leader gets no answer, though other nodes do"
}

// gone reports whether the daemon's process has ended. If other nodes reach it, the refusals come from a firewall.
func (d daemon) gone() bool { return d.result == refused && d.reachedByOthers.IsZero() }

// unsupervised reports whether a node's workers have no supervisor, and so need probing. A silent daemon counts once gossip
// calls it dead, or once it has been silent for so long that it cannot be hearing from the leader.
func (l *liveness) unsupervised(node string, gossipAlive bool, now time.Time) bool {
	d, missing := l.missing[node]
	return missing && now.Sub(d.since) >= daemonGrace && (d.gone() || !gossipAlive || now.Sub(d.since) >= maxSilence)
}

// noteWorkerProbe records the probe of a worker, and reports whether the worker is now lost.
func (l *liveness) noteWorkerProbe(id workerID, node string, result probeResult, gossipAlive bool, now time.Time) bool {
	if l.unsupervised(node, gossipAlive, now) && (result == refused || result == silent && !gossipAlive) {
		l.lost[id] = node
		return true
	}
	delete(l.lost, id)
	return false
}

// lostWorkers lists the lost workers by topology, and forgets those that have been replaced.
func (l *liveness) lostWorkers(state *fsm.State) map[string][]int {
	byTopology, current := map[string][]int{}, map[workerID]string{}
	if len(l.lost) == 0 {
		return byTopology
	}
	for _, t := range state.Topologies {
		for _, w := range t.Workers {
			if node, lost := l.lost[idOf(t, w)]; lost {
				byTopology[t.ID], current[idOf(t, w)] = append(byTopology[t.ID], w.ID), node
			}
		}
	}
	l.lost = current
	return byTopology
}

// usable lists the nodes that can start workers.
func (l *liveness) usable(members []consensus.Member) sched.Cluster {
	var cluster sched.Cluster
	for _, m := range members {
		if _, missing := l.missing[m.ID]; m.Joined && m.Alive && !missing {
			cluster.Nodes = append(cluster.Nodes, sched.Node{ID: m.ID, Name: m.Name, Slots: m.Slots})
		}
	}
	return cluster
}

// record returns what the state should say of a member. It keeps what is known of one that this leader
// has not seen alive, and starts the clock again for one that is back.
func (l *liveness) record(state *fsm.State, m consensus.Member, now time.Time) fsm.Node {
	old, known := state.Node(m.ID)
	node := old
	if m.Alive || !known {
		node = fsm.Node{ID: m.ID, Name: m.Name, API: m.API, Peer: m.Peer, Slots: m.Slots, PID: m.PID, Format: m.Format, Since: old.Since}
	}
	node.Down = l.whyDown(m, now)
	if node.Down != "" {
		// A new pid is recorded only once the node answers.
		node.Down, node.PID = cmp.Or(old.Down, node.Down), old.PID
	}
	switch {
	case node.Down != "" || state.Departures[m.ID] != fsm.Stay || state.Traits[m.ID].Trouble != "":
		node.Since = time.Time{}
	case old.Since.IsZero() || old.PID != m.PID:
		node.Since = now.UTC()
	}
	return node
}

func (l *liveness) whyDown(m consensus.Member, now time.Time) string {
	switch {
	case m.Alive && l.whyCutOff(m.ID) != "":
		return l.whyCutOff(m.ID)
	case m.Alive && !l.unsupervised(m.ID, m.Alive, now):
		return ""
	case l.missing[m.ID].gone():
		return "its port refuses connections, so its process has ended"
	case m.Alive:
		return "it does not answer the leader"
	}
	return "it does not answer the other nodes"
}
