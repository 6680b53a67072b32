package control

import (
	"fmt"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/topology"
)

// Blame says how likely a restart is to happen again on the same input.
type Blame int

// The values are weights: a topology is given up once its restarts add up to maxBlame.
const (
	// Bystander is a lost worker or link, or a transient error.
	Bystander Blame = 0
	// Suspect is a bolt that times out or fails nearly everything. Its delays let an outage of a minute pass.
	Suspect Blame = 1
	// Culprit is a bolt that fails one record and takes the others.
	Culprit Blame = 4

	maxBlame = 16
)

const (
	// freeRestarts is how many restarts in a row happen with no delay.
	freeRestarts = 3
	// streakGap, beyond two message timeouts, is how soon a restart must follow the last to be in its streak.
	streakGap = 30 * time.Second
)

// Restarts records how often a volatile topology has gone back to its beginning.
type Restarts struct {
	Count  int       `json:"count"`
	Last   time.Time `json:"last"`
	Reason string    `json:"reason"`
	// Streak counts those that came soon after one another.
	Streak int   `json:"streak"`
	Blame  Blame `json:"blame"`
}

// Add records a restart, or returns why the topology should fail instead.
func (r *Restarts) Add(why Restart, config topology.Config, now time.Time) error {
	if now.Sub(r.Last) > streakGap+2*time.Duration(config.MessageTimeout) {
		// A bad record comes round again however long the input is; an outage passes.
		if r.Streak = 0; why.Blame != Culprit {
			r.Blame = 0
		}
	}
	if r.Blame += why.Blame; r.Blame >= maxBlame {
		return fmt.Errorf("gave up after %d restarts from the beginning: %s", r.Count, why.Reason)
	}
	r.Count, r.Streak, r.Last, r.Reason = r.Count+1, r.Streak+1, now, why.Reason
	return nil
}

// Delay is how long the spouts wait after the last restart.
func (r *Restarts) Delay() topology.Duration {
	if r.Streak <= freeRestarts {
		return 0
	}
	return topology.Duration(backoff.Delay(r.Streak-freeRestarts, 100*time.Millisecond, 10*time.Second))
}
