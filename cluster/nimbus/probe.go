package nimbus

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/cluster/consensus"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
)

const (
	probeEvery = 500 * time.Millisecond
	probeLimit = 1500 * time.Millisecond
	pingPath   = "/nimbus/ping"
)

// AnswerProbes lets the leader check on this node's daemon.
func AnswerProbes(group *consensus.Group) {
	group.HandleNodes("POST "+pingPath, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, group.Self().ID) // a failure is the prober's to notice
	}))
}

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
		e = n.ping(ctx, node, peer)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, missing := n.liveness.missing[node]; missing == (e == answered) {
		n.bell.Ring()
	}
	n.liveness.heardDaemon(node, e, time.Now())
}

func (n *nimbus) ping(ctx context.Context, node, peer string) echo {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	id, err := n.Group.Call(ctx, peer, pingPath, nil)
	if err == nil && string(id) != node {
		return refused // another node has its address
	}
	return echoOf(err)
}

func (n *nimbus) probeWorker(ctx context.Context, t *fsm.Topology, w fsm.Worker) {
	e := refused // a worker that never registered has nobody to start it
	if w.Addr != "" {
		e = echoOf(n.greet(ctx, t, w))
	}
	alive := n.members()[w.Slot.Node].Alive
	n.mu.Lock()
	defer n.mu.Unlock()
	if ctx.Err() == nil && n.liveness.heardWorker(idOf(t, w), w.Slot.Node, e, alive, time.Now()) {
		n.bell.Ring()
	}
}

// greet goes as far as the handshake, because the kernel accepts connections for a frozen process.
func (n *nimbus) greet(ctx context.Context, t *fsm.Topology, w fsm.Worker) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	conn, err := n.Network.Dial(ctx, w.Addr)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, err = n.Keys.TopologyKey(t.ID).SecureLink(conn, true)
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
