package control

import (
	"fmt"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/topology"
)

// Blame says how likely a rollback is to happen again on the same input.
type Blame int

// The values are weights: a topology fails once those of its rollbacks add up to maxBlame.
const (
	// Bystander is a lost worker or link, or a transient error.
	Bystander Blame = 0
	// Suspect is a bolt that times out or fails nearly everything. The delays before the topology fails outlast an outage of
	// a minute.
	Suspect Blame = 1
	// Culprit is a bolt that fails one record and takes the others.
	Culprit Blame = 4

	maxBlame = 16
)

const (
	// freeRollbacks is how many rollbacks to one checkpoint happen with no delay.
	freeRollbacks = 3
	// Blame is reset once a topology has run without a rollback for resetBlameAfter plus two message timeouts.
	resetBlameAfter = 30 * time.Second
)

// Rollbacks records how often a topology has gone back to a checkpoint.
type Rollbacks struct {
	Count  int       `json:"count"`
	Last   time.Time `json:"last"`
	Reason string    `json:"reason"`
	// Streak counts the rollbacks since the topology last ran well.
	Streak int   `json:"streak"`
	Blame  Blame `json:"blame"`
}

// Add records a rollback, or returns why the topology should fail instead.
func (r *Rollbacks) Add(why Rollback, now time.Time) error {
	r.Blame += why.Blame
	if r.Blame >= maxBlame {
		return fmt.Errorf("gave up after going back to a checkpoint %d times: %s", r.Count, why.Reason)
	}
	r.Count++
	r.Streak++
	r.Last, r.Reason = now, why.Reason
	return nil
}

// Committed records a checkpoint. One that comes soon after a rollback resets nothing, as the same fault may be about to
// happen again.
func (r *Rollbacks) Committed(config topology.Config, now time.Time) {
	if now.Sub(r.Last) > resetBlameAfter+2*time.Duration(config.MessageTimeout) {
		r.Blame = 0
	}
	if r.Blame == 0 {
		r.Streak = 0
	}
}

// Delay is how long the spouts wait after the last rollback.
func (r *Rollbacks) Delay() topology.Duration {
	if r.Streak <= freeRollbacks {
		return 0
	}
	longest := time.Second
	if r.Blame > 0 {
		longest = 10 * time.Second
	}
	return topology.Duration(backoff.Delay(r.Streak-freeRollbacks, 100*time.Millisecond, longest))
}
