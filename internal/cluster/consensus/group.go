// Package consensus makes a node a member of a cluster. It founds or joins the cluster, runs Raft over the peer port, keeps
// the right nodes voting, and lets any node write to or catch up with the replicated state machine.
//
// The decisions are pure functions in the founding and voters packages. This package is the goroutines and I/O around them.
package consensus

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/peerport"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/cluster/gossip/liblog"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/watch"
)

// Errors to test for with errors.Is.
var (
	ErrNoQuorum = errors.New("no quorum")
	ErrClosed   = errors.New("the node is stopping")
	ErrTooLarge = errors.New("the command is too large")
	ErrDirInUse = datadir.ErrInUse
	ErrRemoved  = datadir.ErrRemoved
)

// Group is one node's membership of the cluster. It is safe for concurrent use.
type Group struct {
	config Config
	self   Member // Only what never changes: not Joined or Voter.

	dir       *datadir.Dir
	identity  *identity
	port      *peerport.Port
	gossip    *gossip.Pool
	transport *transport
	raft      *raft.Raft

	view     *view
	barriers *barriers
	applying chan struct{} // Holds a token for each command inside Raft.
	failed   chan error

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	close func() error
}

// Open takes the data directory and the peer and gossip ports. Founding or
// joining goes on in the background; Waiting says how far it has come.
func Open(config Config) (*Group, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	raftLog := hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Warn, DisableTime: true, Output: liblog.Writer(config.Log)})
	dir, err := datadir.Open(config.DataDir, raftLog)
	if err != nil {
		return nil, err
	}
	g := &Group{
		config:   config,
		dir:      dir,
		view:     &view{stale: watch.NewBell()},
		barriers: &barriers{wanted: watch.NewBell()},
		applying: make(chan struct{}, maxApplying),
		failed:   make(chan error, 1),
	}
	g.identity = &identity{dir: dir, changed: g.view.stale.Ring, fail: g.fail, cluster: dir.Identity.Cluster}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.close = sync.OnceValue(g.shutDown)
	if err := g.start(raftLog); err != nil {
		return nil, errors.Join(err, g.release())
	}
	return g, nil
}

func (g *Group) start(raftLog hclog.Logger) error {
	c := g.config
	bind, advertise, err := c.addresses()
	if err != nil {
		return err
	}
	api := netip.AddrPortFrom(advertise, uint16(c.Port)).String()
	peerPort := uint16(c.Port + network.PeerOffset)
	g.self = Member{ID: g.dir.Identity.Node, Name: c.Name, API: api, Peer: network.PeerAddr(api), PID: os.Getpid(), Slots: c.Slots, Format: c.Format, Alive: true}

	g.port, err = peerport.Listen(peerport.Config{
		NodeID:     g.self.ID,
		Bind:       netip.AddrPortFrom(bind, peerPort).String(),
		Advertise:  net.TCPAddrFromAddrPort(netip.AddrPortFrom(advertise, peerPort)),
		Membership: g.identity,
		Keys:       c.Keys,
		Network:    c.Network,
		Log:        c.Log,
	})
	if err != nil {
		return err
	}
	if err := g.startRaft(raftLog); err != nil {
		return err
	}
	g.gossip, err = gossip.Start(gossip.Config{
		Self:     gossip.Member{ID: g.self.ID, Name: c.Name, API: api, PID: g.self.PID, Slots: c.Slots, Format: c.Format, Expect: c.Expect, Cluster: g.identity.Cluster()},
		Bind:     bind,
		Key:      c.Keys.GossipKey(),
		Contacts: g.contacts,
		Changed:  g.view.stale.Ring,
		Network:  c.Network,
		Log:      c.Log,
	})
	if err != nil {
		return err
	}

	g.port.HandleNodes("POST "+statusPath, HandleJSON(g.serveStatus))
	g.port.HandleMembers("POST "+proposePath, g.serveAsLeader(g.applyHere))
	g.port.HandleMembers("POST "+syncPath, g.serveAsLeader(g.indexHere))
	g.port.Serve()

	g.view.setWaiting(&g.view.founding, g.waitingForSeeds())
	g.refresh()
	g.tasks.Go(g.watch)
	context.AfterFunc(g.dir.Faults(), func() { g.fail(g.dir.Fault()) })
	g.tasks.Go(g.keepTimeoutAdjusted)
	g.tasks.Go(g.joinOrFound)
	g.tasks.Go(g.checkNeighbours)
	g.tasks.Go(func() { g.barriers.run(g.ctx, g.raft) })
	g.tasks.Go(func() { g.Lead(g.ctx, g.maintainVoters) })
	return nil
}

// contacts returns the nodes that gossip should keep looking for.
func (g *Group) contacts() []string {
	contacts := g.config.seeds()
	for _, s := range servers(g.raft) {
		if s.ID != g.self.ID {
			contacts = append(contacts, network.APIAddr(s.Peer))
		}
	}
	return contacts
}

// Close hands over leadership if this node has it, leaves gossip and frees the ports and the data directory. The node stays
// in the Raft configuration, for when it returns.
func (g *Group) Close() error { return g.close() }

func (g *Group) shutDown() error {
	if g.dir.Fault() == nil {
		g.handOver()
		return g.release()
	}
	// Raft may be stuck behind a lock that a damaged log has left held.
	released := make(chan error, 1)
	go func() { released <- g.release() }()
	select {
	case err := <-released:
		return err
	case <-time.After(rpcTimeout):
		return errors.New("gave up waiting for Raft to stop")
	}
}

// release stops whatever start got as far as starting.
func (g *Group) release() error {
	g.stop()
	var errs []error
	var raftStopped raft.Future
	if g.raft != nil {
		raftStopped = g.raft.Shutdown()
	}
	if g.transport != nil {
		errs = append(errs, g.transport.Close())
	}
	if g.port != nil {
		g.port.Close() // Breaks the calls that Raft's goroutines may be stuck in.
	}
	if raftStopped != nil {
		errs = append(errs, raftStopped.Error())
	}
	g.tasks.Wait()
	if g.gossip != nil {
		errs = append(errs, g.gossip.Close())
	}
	return errors.Join(append(errs, g.dir.Close())...)
}

// Failed delivers the reason why this node cannot go on. The caller then
// closes the Group.
func (g *Group) Failed() <-chan error { return g.failed }

func (g *Group) fail(err error) {
	select {
	case g.failed <- err:
	default:
	}
}
