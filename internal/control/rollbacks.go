package control

import (
	"fmt"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/topology"
)

// Penalty is what a rollback counts towards failing its topology. It is higher the more likely the rollback is to happen
// again on the same input.
type Penalty int

// The causes of a rollback. A topology fails once the penalties of its rollbacks add up to maxPenalty.
const (
	// Transient is a lost worker or link, or a transient error.
	Transient Penalty = 0
	// FailingBolt is a bolt that times out or fails nearly everything. The delays before the topology fails outlast an outage of
	// a minute.
	FailingBolt Penalty = 1
	// PoisonRecord is a record that a bolt fails while it takes the others.
	PoisonRecord Penalty = 4

	maxPenalty = 16
)

const (
	// freeRollbacks is how many rollbacks to one checkpoint happen with no delay.
	freeRollbacks = 3
	// The penalty is reset once a topology has run without a rollback for resetPenaltyAfter plus two message timeouts.
	resetPenaltyAfter = 30 * time.Second
)

// Rollbacks records how often a topology has gone back to a checkpoint.
type Rollbacks struct {
	Count  int       `json:"count"`
	Last   time.Time `json:"last"`
	Reason string    `json:"reason"`
	// Streak counts the rollbacks since the topology last ran well.
	Streak  int     `json:"streak"`
	Penalty Penalty `json:"blame"`
}

// Add records a rollback, or returns why the topology should fail instead.
func (r *Rollbacks) Add(why Rollback, now time.Time) error {
	r.Penalty += why.Penalty
	if r.Penalty >= maxPenalty {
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
	if now.Sub(r.Last) > resetPenaltyAfter+2*time.Duration(config.MessageTimeout) {
		r.Penalty = 0
	}
	if r.Penalty == 0 {
		r.Streak = 0
	}
}

// Delay is how long the spouts wait after the last rollback.
func (r *Rollbacks) Delay() topology.Duration {
	if r.Streak <= freeRollbacks {
		return 0
	}
	longest := time.Second
	if r.Penalty > 0 {
		longest = 10 * time.Second
	}
	return topology.Duration(backoff.Delay(r.Streak-freeRollbacks, 100*time.Millisecond, longest))
}
