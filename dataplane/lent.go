package dataplane

import (
	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

const notEmittedAgain = " (the spout did not emit it again)"

// lend hands a due record back to a spout that replays for itself, and reports false if Gale is to retry it.
func (s *spout) lend(r *ack.Record) bool {
	t := s.spouts[r.Task]
	if r.ID == nil || isReplayed(r) || t.failer == nil || t.dropper != nil || !s.ledger.Lend(r) {
		return false
	}
	t.hasLoans = true
	s.callbacks = append(s.callbacks, callback{task: t, id: r.ID, failed: true})
	return true
}

// reclaim makes dead letters of the failed records that a task has been told of, and will not be asked for again.
func (s *spout) reclaim(orders *control.Orders) {
	// The spout will not be asked for these either, and in an outage their turns might not come before it is stopped.
	if orders.Mode == control.Drain && s.hearsFailures {
		s.ledger.Hasten(s.lend)
	}
	if len(s.callbacks) > 0 {
		return
	}
	for _, t := range s.spouts {
		switch {
		case !t.hasLoans:
		case t.exhausted:
			t.hasLoans = false
			s.abandon(s.ledger.Reclaim(t.place))
		case orders.Mode == control.Drain && !t.rereads():
			t.hasLoans = false
			// The spout was given no time, so this is no reason to halt.
			for _, r := range s.ledger.Reclaim(t.place) {
				s.letters.add(forgotten(r))
			}
		}
	}
}

// rereads reports whether the task's failed records can be left to the next, which starts from positions before them.
func (t *spoutTask) rereads() bool {
	resumer, resumes := t.code.(topology.Resumer)
	if !resumes || !t.spout.ledger.EmitsAgain(t.place) {
		return false
	}
	var positions map[string]string
	t.tell(func() { positions = resumer.Positions() })
	return len(positions) > 0
}

func (s *spout) abandon(records []*ack.Record) {
	for _, r := range records {
		s.giveUp(forgotten(r))
	}
}

// forgotten says why a lent record is dead. It loses its id, since the spout has had its verdict.
func forgotten(r *ack.Record) *ack.Record {
	last := ack.Failure{Error: lostOnTheWay}
	if r.Last != nil {
		last = *r.Last
	}
	last.Error += notEmittedAgain
	r.ID, r.Last, r.Attempts = nil, &last, max(r.Attempts, 1)
	return r
}
