package consensus

import (
	"time"

	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/hashicorp/raft"
)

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
