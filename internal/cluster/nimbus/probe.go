package nimbus

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
)

const (
	probeEvery = 500 * time.Millisecond
	probeLimit = 1500 * time.Millisecond
	pingPath   = "/nimbus/ping"
	// witnessPath has a node ping another for the leader, which asks up to maxWitnesses.
	witnessPath  = "/nimbus/witness"
	maxWitnesses = 3
)

// AnswerProbes lets the leader check on this node's daemon.
func AnswerProbes(group *consensus.Group) {
	group.HandleNodes("POST "+pingPath, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, group.Self().ID) // a failure is the prober's to notice
	}))
	handle(group, witnessPath, func(ctx context.Context, query url.Values) error {
		if ping(ctx, group, query.Get("node"), query.Get("peer")) != answered {
			return errors.New("the node does not answer here either")
		}
		return nil
	})
}

// witnessed is the subject of the probes of a daemon through other nodes.
type witnessed string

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
				if n.liveness.unattended(w.Slot.Node, members[w.Slot.Node].Alive, time.Now()) {
					once(idOf(t, w), func() { n.probeWorker(ctx, t, w) })
				}
			}
		}
		for node := range n.liveness.missing {
			if _, member := members[node]; member {
				watched[node] = true
				once(witnessed(node), func() { n.askWitnesses(ctx, members[node]) })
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
	e := refused // a node that is no longer a member has no daemon
	if peer != "" {
		e = ping(ctx, n.Group, node, peer)
	}
	n.mu.Lock()
	if _, missing := n.liveness.missing[node]; missing == (e == answered) {
		n.bell.Ring()
	}
	n.liveness.heardDaemon(node, e, time.Now())
	n.mu.Unlock()
	n.judgeNode(ctx, node, peer)
}

// askWitnesses has other nodes try a daemon that does not answer the leader.
func (n *nimbus) askWitnesses(ctx context.Context, subject consensus.Member) {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	self, members := n.Group.Self(), n.Group.Members()
	n.mu.Lock()
	wanted := n.liveness.needsWitnesses(subject.ID, subject.Alive)
	witnesses := slices.DeleteFunc(slices.Clone(members), func(m consensus.Member) bool {
		_, missing := n.liveness.missing[m.ID]
		return missing || !wanted || !m.Alive || m.ID == self.ID || m.ID == subject.ID
	})
	n.mu.Unlock()
	path := witnessPath + "?" + url.Values{"node": {subject.ID}, "peer": {subject.Peer}}.Encode()
	var reached atomic.Bool
	var wg sync.WaitGroup
	for _, m := range witnesses[:min(len(witnesses), maxWitnesses)] {
		wg.Go(func() {
			if _, err := n.Group.Call(ctx, m.Peer, path, nil); err == nil {
				reached.Store(true)
				cancel()
			}
		})
	}
	wg.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.liveness.heardWitnesses(subject.ID, reached.Load(), time.Now())
}

func ping(ctx context.Context, group *consensus.Group, node, peer string) echo {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	id, err := group.Call(ctx, peer, pingPath, nil)
	if err == nil && string(id) != node {
		return refused // another node has its address
	}
	return echoOf(err)
}

func (n *nimbus) probeWorker(ctx context.Context, t *fsm.Topology, w fsm.Worker) {
	e := refused // a worker that never registered has nobody to start it
	if w.Addr != "" {
		e = echoOf(n.greet(ctx, t.ID, w.Addr))
	}
	alive := n.members()[w.Slot.Node].Alive
	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() == nil && n.liveness.heardWorker(idOf(t, w), w.Slot.Node, e, alive, time.Now()) {
		n.bell.Ring()
	}
}

// greet goes as far as the handshake, because the kernel accepts connections for a frozen process.
func (c Config) greet(ctx context.Context, topology, addr string) error {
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

func echoOf(err error) echo {
	switch {
	case err == nil:
		return answered
	case errors.Is(err, syscall.ECONNREFUSED):
		return refused
	}
	return silent
}
