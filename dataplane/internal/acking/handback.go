package acking

import (
	"cmp"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/task"
)

// handBack gives a due record to a spout that replays for itself, and reports false if Gale is to retry it.
func (s *spout) handBack(r *ack.Record) bool {
	if s.recoveryOf(r) != task.HandBack || !s.ledger.HandBack(r) {
		return false
	}
	s.handedBack[r.Task] = true
	s.Tasks[r.Task].QueueFail(r.ID)
	return true
}

// takeBack makes dead letters of the failed records that a task has been told of, and will not be asked for again.
func (s *spout) takeBack(orders *control.Orders) {
	// The spout will not be asked for these either, and in an outage their turns might not come before it is stopped.
	if orders.Mode == control.Drain && s.hearsFailures {
		s.ledger.HandBackAll(s.handBack)
	}
	if s.HasCallbacks() {
		return
	}
	for place, t := range s.Tasks {
		switch {
		case !s.handedBack[place]:
		case t.Exhausted:
			s.handedBack[place] = false
			s.abandon(s.ledger.TakeBack(place))
		case orders.Mode == control.Drain && !s.rereads(t):
			s.handedBack[place] = false
			// The spout was given no time, so this is no reason to halt.
			for _, r := range s.ledger.TakeBack(place) {
				s.letters.add(notEmittedAgain(r))
			}
		}
	}
}

// rereads reports whether a task's failed records can be left to the next, which starts from positions before them.
func (s *spout) rereads(t *exec.SpoutTask) bool {
	if !s.ledger.EmitsAgain(t.Place) {
		return false
	}
	positions, err := t.Positions()
	t.Report(err)
	return len(positions) > 0
}

func (s *spout) abandon(records []*ack.Record) {
	for _, r := range records {
		s.giveUp(notEmittedAgain(r))
	}
}

// notEmittedAgain says why a record that was handed back is dead. It loses its id, since the spout has had its verdict.
func notEmittedAgain(r *ack.Record) *ack.Record {
	last := *cmp.Or(r.Last, &ack.Failure{Error: lostOnTheWay})
	last.Error += deadletter.NotEmittedAgain
	r.ID, r.Last, r.Attempts = nil, &last, max(r.Attempts, 1)
	return r
}
