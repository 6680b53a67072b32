package nimbus

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/wait"
)

const (
	probeEvery = 500 * time.Millisecond
	probeLimit = 1500 * time.Millisecond
	pingPath   = "/nimbus/ping"
	// indirectPingPath has a node ping another for the leader, which asks up to maxIndirectProbes.
	indirectPingPath  = "/nimbus/witness"
	maxIndirectProbes = 3
)

// AnswerProbes lets the leader check on this node's daemon.
func AnswerProbes(group *consensus.Group) {
	group.HandleNodes("POST "+pingPath, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, group.Self().ID) // a failure is the prober's to notice
	}))
	handle(group, indirectPingPath, func(ctx context.Context, query url.Values) error {
		if ping(ctx, group, query.Get("node"), query.Get("peer")) != answered {
			return errors.New("the node does not answer here either")
		}
		return nil
	})
}

// indirectProbe is a node's id, as the key of the probes that other nodes make of it.
type indirectProbe string

// probe checks on the daemons that have workers or were missing, and on the workers of those that are gone.
// Each has at most one probe under way.
func (n *nimbus) probe(ctx context.Context, wg *sync.WaitGroup) {
	var busy sync.Map
	once := func(subject any, check func()) {
		if _, running := busy.LoadOrStore(subject, true); !running {
			wg.Go(func() {
				defer busy.Delete(subject)
				check()
			})
		}
	}
	for ok := true; ok; ok = backoff.SleepToBeat(ctx, probeEvery) {
		members, watched := n.members(), map[string]bool{}
		n.mu.Lock()
		for _, t := range n.Machine.State().Topologies {
			for _, w := range t.Workers {
				watched[w.Slot.Node] = true
				if n.liveness.unsupervised(w.Slot.Node, members[w.Slot.Node].Alive, time.Now()) {
					once(idOf(t, w), func() { n.probeWorker(ctx, t, w) })
				}
			}
		}
		for node := range n.liveness.missing {
			if _, member := members[node]; member {
				watched[node] = true
				once(indirectProbe(node), func() { n.probeIndirectly(ctx, members[node]) })
			} else if !watched[node] {
				delete(n.liveness.missing, node)
			}
		}
		n.mu.Unlock()
		delete(watched, n.Group.Self().ID)
		for node := range watched {
			once(node, func() { n.probeDaemon(ctx, node, members[node].Peer) })
		}
	}
}

func (n *nimbus) members() map[string]consensus.Member {
	members := map[string]consensus.Member{}
	for _, m := range n.Group.Members() {
		members[m.ID] = m
	}
	return members
}

func (n *nimbus) probeDaemon(ctx context.Context, node, peer string) {
	result := refused // a node that is no longer a member has no daemon
	if peer != "" {
		result = ping(ctx, n.Group, node, peer)
	}
	n.mu.Lock()
	if _, missing := n.liveness.missing[node]; missing == (result == answered) {
		n.bell.Ring()
	}
	n.liveness.noteDaemonProbe(node, result, time.Now())
	n.mu.Unlock()
	n.findLeaderCut(ctx, node, peer)
}

// probeIndirectly has other nodes try a daemon that does not answer the leader.
func (n *nimbus) probeIndirectly(ctx context.Context, subject consensus.Member) {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	self, members := n.Group.Self(), n.Group.Members()
	n.mu.Lock()
	wanted := n.liveness.needsIndirectProbe(subject.ID, subject.Alive)
	probers := slices.DeleteFunc(slices.Clone(members), func(m consensus.Member) bool {
		_, missing := n.liveness.missing[m.ID]
		return missing || !wanted || !m.Alive || m.ID == self.ID || m.ID == subject.ID
	})
	n.mu.Unlock()
	path := indirectPingPath + "?" + url.Values{"node": {subject.ID}, "peer": {subject.Peer}}.Encode()
	reached := wait.All(wait.Unlimited, probers[:min(len(probers), maxIndirectProbes)], func(m consensus.Member) bool {
		_, err := n.Group.Call(ctx, m.Peer, path, nil)
		if err == nil {
			cancel()
		}
		return err == nil
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.liveness.noteIndirectProbe(subject.ID, slices.Contains(reached, true), time.Now())
}

func ping(ctx context.Context, group *consensus.Group, node, peer string) probeResult {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	id, err := group.Call(ctx, peer, pingPath, nil)
	if err == nil && string(id) != node {
		return refused // another node has its address
	}
	return resultOf(err)
}

func (n *nimbus) probeWorker(ctx context.Context, t *fsm.Topology, w fsm.Worker) {
	result := refused // a worker that never registered has nobody to start it
	if w.Addr != "" {
		result = resultOf(n.handshake(ctx, t.ID, w.Addr))
	}
	alive := n.members()[w.Slot.Node].Alive
	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() == nil && n.liveness.noteWorkerProbe(idOf(t, w), w.Slot.Node, result, alive, time.Now()) {
		n.bell.Ring()
	}
}

// handshake does more than connect, because the kernel accepts connections for a frozen process.
func (c Config) handshake(ctx context.Context, topology, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	conn, err := c.Network.Dial(ctx, addr)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, err = c.Keys.TopologyKey(topology).SecureLink(conn, true)
	return err
}

func resultOf(err error) probeResult {
	switch {
	case err == nil:
		return answered
	case errors.Is(err, syscall.ECONNREFUSED):
		return refused
	}
	return silent
}
