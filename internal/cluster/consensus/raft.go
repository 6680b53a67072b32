package consensus

import (
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/wait"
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
	g.transport = newTransport(g.ctx, g.port.Stream(), g.view.member, log)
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

func serversOf(configuration raft.Configuration) (all []voters.Server) {
	for _, s := range configuration.Servers {
		name, peer := splitAddress(s.Address)
		all = append(all, voters.Server{Node: voters.Node{ID: string(s.ID), Name: name, Peer: peer}, Voter: s.Suffrage == raft.Voter})
	}
	return all
}

// Raft uses one timeout for two things. A leader sends heartbeats ten times in each timeout. A follower checks on the leader
// at random moments, so it may take three timeouts to notice a dead one. A timeout short enough for a quick failover would
// make an idle cluster burn 5% of a core. So the leader has a long timeout, and each follower is told exactly when to check.
const (
	// electionTimeout is how long a leader and its followers may go without
	// hearing from each other.
	electionTimeout = 450 * time.Millisecond
	// leaderTimeout gives a heartbeat every 100 to 200 ms.
	leaderTimeout = time.Second
	// voterStagger keeps voters from starting elections at the same moment and splitting the vote.
	voterStagger = 30 * time.Millisecond
)

// keepTimeoutAdjusted fits Raft's timeout to this node's role.
func (g *Group) keepTimeoutAdjusted() {
	for {
		changed := g.Changed()
		delay, err := g.adjustTimeout()
		if err != nil {
			g.fail(err)
			return
		}
		if !wait.Any(g.ctx, delay, changed) {
			return
		}
	}
}

// adjustTimeout returns how long it may be until the next call, if nothing changes.
func (g *Group) adjustTimeout() (time.Duration, error) {
	switch g.raft.State() {
	case raft.Leader:
		return refreshInterval, setTimeout(g.raft, leaderTimeout)
	case raft.Follower:
		if left := electionTimeout + g.stagger() - time.Since(g.raft.LastContact()); left > 0 {
			return left, setTimeout(g.raft, electionTimeout)
		}
		return electionTimeout, checkLeaderNow(g.raft, electionTimeout)
	default:
		return electionTimeout, setTimeout(g.raft, electionTimeout)
	}
}

func setTimeout(r *raft.Raft, timeout time.Duration) error {
	config := r.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
	return r.ReloadConfig(config)
}

func (g *Group) stagger() (delay time.Duration) {
	members, leaderTerm := g.view.current()
	for _, m := range members {
		if m.Voter && m.ID < g.self.ID && m.ID != leaderTerm.leader {
			delay += voterStagger
		}
	}
	return delay
}
