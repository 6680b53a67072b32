package consensus

import (
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
)

const (
	// idleAppendInterval is only a backstop, because a barrier follows each
	// write and tells the followers that it is committed.
	idleAppendInterval = 2 * time.Second

	// Barriers fill the log too, so snapshots are frequent.
	snapshotEntries = 1024
	snapshotCheck   = 2 * time.Second
	// entriesPerAppend keeps a batch of the largest commands within rpcTimeout.
	entriesPerAppend = 16
	// cachedEntries keeps the newest entries in memory. Raft reads each back several times, and the
	// store's decoder takes time that grows with the square of an entry's size.
	cachedEntries = entriesPerAppend
)

func raftConfig(id string, log hclog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(id)
	c.Logger = log
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = electionTimeout, electionTimeout, electionTimeout
	c.CommitTimeout = idleAppendInterval
	c.SnapshotThreshold, c.TrailingLogs, c.SnapshotInterval = snapshotEntries, snapshotEntries, snapshotCheck
	c.MaxAppendEntries = entriesPerAppend
	c.BatchApplyCh = true
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	return c
}

func (g *Group) startRaft(log hclog.Logger) error {
	config := raftConfig(g.self.ID, log)
	if err := g.prepareLog(config); err != nil {
		return err
	}
	entries, err := raft.NewLogCache(cachedEntries, g.dir.Store())
	if err != nil {
		return err
	}
	g.transport = newTransport(g.ctx, g.port.Stream(), g.view.peerAddress, log)
	if err := g.dir.Use(func() (err error) {
		g.raft, err = raft.NewRaft(config, watchedFSM{raftFSM{g.config.FSM}, g}, entries, g.dir.Store(), g.dir.Snapshots, g.transport)
		return err
	}); err != nil {
		return err
	}
	g.transport.raft.Store(g.raft)
	// The work is done in the filter, which passes nothing on, so there is no channel that could overflow.
	g.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.LeaderObservation, raft.RaftState:
			g.view.stale.Ring()
		}
		return false
	}))
	return nil
}

// prepareLog founds a cluster of one, or finishes a founding that a crash cut
// short. Either happens before the node can be reached.
func (g *Group) prepareLog(config *raft.Config) error {
	stored := g.dir.Identity
	if stored.Cluster == "" && len(g.config.Join) == 0 {
		alone := []raft.Server{server(g.self.node())}
		return g.identity.found(alone, func() error { return g.dir.Bootstrap(config, alone) })
	}
	if stored.Founders == nil {
		return nil
	}
	if err := g.dir.Bootstrap(config, stored.Founders); err != nil {
		return err
	}
	return g.dir.Save(datadir.Identity{Node: stored.Node, Cluster: stored.Cluster})
}

// watchedFSM tells the group of each committed command and configuration. Without StoreConfiguration, Raft would also
// refuse to take a snapshot whose last entry is a configuration.
type watchedFSM struct {
	raftFSM
	group *Group
}

func (f watchedFSM) Apply(entry *raft.Log) any {
	f.group.announceCommit()
	return f.raftFSM.Apply(entry)
}

func (f watchedFSM) StoreConfiguration(uint64, raft.Configuration) {
	f.group.announceCommit()
	f.group.view.stale.Ring()
}

// announceCommit has a leader append a barrier, because followers learn that an
// entry is committed only from the next one.
func (g *Group) announceCommit() {
	if r := g.transport.raft.Load(); r != nil && r.State() == raft.Leader {
		g.barriers.request()
	}
}

// server returns a node's entry in the Raft configuration. Its address is
// NAME@HOST:PORT, so that a name stays taken, and known, while its node is down.
func server(n voters.Node) raft.Server {
	return raft.Server{ID: raft.ServerID(n.ID), Address: raft.ServerAddress(n.Name + "@" + n.Peer)}
}

func splitAddress(address raft.ServerAddress) (name, peer string) {
	name, peer, _ = strings.Cut(string(address), "@")
	return name, peer
}

// servers returns the latest Raft configuration, which may be uncommitted.
func servers(r *raft.Raft) []voters.Server { return serversOf(r.GetConfiguration().Configuration()) }

func serversOf(configuration raft.Configuration) []voters.Server {
	var all []voters.Server
	for _, s := range configuration.Servers {
		name, peer := splitAddress(s.Address)
		all = append(all, voters.Server{Node: voters.Node{ID: string(s.ID), Name: name, Peer: peer}, Voter: s.Suffrage == raft.Voter})
	}
	return all
}
