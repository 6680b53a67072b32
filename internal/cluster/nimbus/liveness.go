package nimbus

import (
	"cmp"
	"maps"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/sched"
)

// daemonGrace is how long a daemon has to come back and restart its own workers. It also lets the
// nodes of a cluster that starts together find their old assignments.
const daemonGrace = time.Second

// outOfTouch is how long a daemon that other nodes can reach may be silent to the leader.
const outOfTouch = 5 * time.Second

// cutOffAfter is how long the leader must go on failing to reach a daemon, while others do reach it, to call that a cut.
const cutOffAfter = 3 * time.Second

// echo is what a probe found.
type echo int

const (
	answered echo = iota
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
	echo        echo
	// vouched is since when other nodes have reached it every time that they were asked to, or zero.
	vouched time.Time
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

func (l *liveness) heardDaemon(node string, e echo, now time.Time) {
	d, missing := l.missing[node]
	switch {
	case e == answered:
		delete(l.missing, node)
		maps.DeleteFunc(l.lost, func(_ workerID, on string) bool { return on == node })
	case missing:
		d.last, d.echo = now, e
		l.missing[node] = d
	default:
		l.missing[node] = daemon{since: now, last: now, echo: e}
	}
}

// needsWitnesses reports whether to ask other nodes about a daemon that the leader cannot reach. The leader's gossip
// crosses the cut too, and may call the node dead for a moment, which does not outweigh their word.
func (l *liveness) needsWitnesses(node string, gossipAlive bool) bool {
	return gossipAlive || !l.missing[node].vouched.IsZero()
}

// heardWitnesses takes whether any other node could reach a daemon that the leader cannot.
func (l *liveness) heardWitnesses(node string, reached bool, now time.Time) {
	d, missing := l.missing[node]
	if !missing {
		return
	}
	if !reached {
		d.vouched = time.Time{}
	} else if d.vouched.IsZero() {
		d.vouched = now
	}
	l.missing[node] = d
}

// whyCutOff is "" unless only the leader cannot reach a node. A daemon that is dead, frozen or slow is so for every caller.
func (l *liveness) whyCutOff(node string) string {
	switch d := l.missing[node]; {
	case d.vouched.IsZero() || d.last.Sub(d.vouched) < cutOffAfter:
		return ""
	case d.echo == refused:
		return "the leader's connections are refused, though other nodes reach it"
	}
	return "the leader gets no answer, though other nodes do"
}

// gone reports whether the daemon's process has ended. A refusal that other nodes do not get is a firewall's.
func (d daemon) gone() bool { return d.echo == refused && d.vouched.IsZero() }

// unattended reports whether a node's workers have no supervisor, and so need probing. Silence waits for
// gossip's verdict, or until it has lasted so long that the daemon cannot be hearing from the leader.
func (l *liveness) unattended(node string, gossipAlive bool, now time.Time) bool {
	d, missing := l.missing[node]
	return missing && now.Sub(d.since) >= daemonGrace && (d.gone() || !gossipAlive || now.Sub(d.since) >= outOfTouch)
}

// heardWorker takes the probe of a worker, and reports whether that makes it lost.
func (l *liveness) heardWorker(id workerID, node string, e echo, gossipAlive bool, now time.Time) bool {
	if l.unattended(node, gossipAlive, now) && (e == refused || e == silent && !gossipAlive) {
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
		// A new pid is news only once the node answers.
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
	case m.Alive && !l.unattended(m.ID, m.Alive, now):
		return ""
	case l.missing[m.ID].gone():
		return "its port refuses connections, so its process has ended"
	case m.Alive:
		return "it does not answer the leader"
	}
	return "it does not answer the other nodes"
}
