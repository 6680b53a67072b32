package consensus

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// Raft has one timeout for two things. A leader sends heartbeats ten times as
// often, and a follower looks at random moments, so it notices a dead leader
// only after up to three times as long. A timeout short enough for a quick
// failover would make an idle cluster burn 5% of a core. So the leader runs on
// a long one, and each follower is told exactly when to look.
const (
	// electionTimeout is how long a leader and its followers may go without
	// hearing from each other.
	electionTimeout = 450 * time.Millisecond
	// leaderTimeout gives a heartbeat every 100 to 200 ms.
	leaderTimeout = time.Second
	// voterStagger keeps voters from standing at once and splitting the vote.
	voterStagger = 30 * time.Millisecond
)

// keepPace fits Raft's timeout to this node's role.
func (g *Group) keepPace() {
	for {
		changed := g.Changed()
		wait, err := g.pace()
		if err != nil {
			g.fail(err)
			return
		}
		if !pause(g.ctx, wait, changed) {
			return
		}
	}
}

// pace returns how long its work holds if nothing changes.
func (g *Group) pace() (time.Duration, error) {
	switch g.raft.State() {
	case raft.Leader:
		return refreshInterval, g.setTimeout(leaderTimeout)
	case raft.Follower:
		if left := electionTimeout + g.stagger() - time.Since(g.raft.LastContact()); left > 0 {
			return left, g.setTimeout(electionTimeout)
		}
		// Raft has no call for "look now", but does so when its timeout shrinks.
		return electionTimeout, errors.Join(g.setTimeout(electionTimeout+1), g.setTimeout(electionTimeout))
	default:
		return electionTimeout, g.setTimeout(electionTimeout)
	}
}

func (g *Group) setTimeout(timeout time.Duration) error {
	config := g.raft.ReloadableConfig()
	config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
	return g.raft.ReloadConfig(config)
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
