package acking

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

const lostInTransit = "a worker or a link was lost"

// Service acts on what has become of the spout's trees: acks, failures, losses, timeouts and retries.
func (s *spout) Service(arrivals []exchange.Arrival) {
	s.closeTree()
	for _, a := range arrivals {
		if err := s.receive(a.Frame); err != nil {
			s.Malformed(a, err)
		}
	}
	if losses := s.losses.Load(); losses != s.lossesSeen {
		s.lossesSeen = losses
		lost := uint64(s.ledger.Lose(s.Now))
		s.counts.Failed += lost
		s.counts.Lost += lost
	}
	expired, kept, dead := s.ledger.Sweep(s.Active && !s.Again && !s.Out.Backlogged(), s.Now)
	for _, root := range expired {
		s.timedOut(root)
	}
	s.abandon(dead)
	if len(kept) > 0 {
		var body []byte
		for _, root := range kept {
			body = frame.AppendRoot(body, root)
		}
		tellAcker(s.Executor, frame.Keep, kept[0], body)
	}
	s.releaseLetters()
	s.retry()
	s.publish()
}

// receive takes an acker's report on some trees, or a bolt's request for more.
func (s *spout) receive(f *frame.Frame) error {
	switch root := ack.Root(f.Arg); {
	case f.Kind == frame.Acked && len(f.Body)%frame.RootSize == 0:
		for body := f.Body; len(body) > 0; body = body[frame.RootSize:] {
			s.acked(frame.Root(body))
		}
	case f.Kind == frame.Fail:
		failure, err := frame.ReadFailure(f.Body)
		if err != nil {
			return err
		}
		s.failed(root, failure.Failure)
	case f.Kind == frame.Extend && root == 0:
		s.ledger.Postpone()
	case f.Kind == frame.Extend:
		s.ledger.Extend(root)
	case f.Kind == frame.Widen:
		s.ledger.Widen(int(min(f.Arg, topology.MaxPending)))
	default:
		return exec.Unexpected(f)
	}
	return nil
}

func (s *spout) acked(root ack.Root) {
	s.ledger.Complete(root, s.Now, func(task int, id any) {
		s.counts.Acked++
		if id != nil {
			s.finished(s.Tasks[task], id)
		}
	})
}

// finished tells whoever emitted a record under an id that it is done with.
func (s *spout) finished(t *exec.SpoutTask, id any) {
	if ticket, replayed := id.(deadletter.Ticket); replayed {
		ticket.Done()
	} else {
		t.QueueAck(id)
	}
}

func (s *spout) timedOut(root ack.Root) {
	s.counts.TimedOut++
	if s.ledger.RetryShared(root, s.Now) {
		s.counts.Failed++
		return
	}
	s.failed(root, ack.Failure{Error: fmt.Sprintf("not acked within the message timeout of %v", s.Epoch.Timeout)})
}

func (s *spout) failed(root ack.Root, f ack.Failure) {
	r := s.ledger.Peek(root)
	if r != nil && s.recoveryOf(r) == task.Drop {
		s.counts.Failed++
		s.Tasks[r.Task].QueueDrop(r.ID, errors.New(describe(f)))
		s.ledger.Drop(root, f, s.Now)
		return
	}
	if r != nil {
		_, r.Replayed = r.ID.(deadletter.Ticket)
	}
	r, dead := s.ledger.Fail(root, f, s.Exhausted(), s.Now)
	if r != nil {
		s.counts.Failed++
	}
	if dead {
		s.giveUp(r)
	}
}

// recoveryOf says what becomes of a failed record. The task knows nothing of a replayed letter.
func (s *spout) recoveryOf(r *ack.Record) task.Recovery {
	if _, replayed := r.ID.(deadletter.Ticket); replayed {
		return task.Replay
	}
	return s.Tasks[r.Task].RecoveryOf(r.ID)
}

// giveUp stores a dead record, or halts the topology.
func (s *spout) giveUp(r *ack.Record) {
	switch ticket, replayed := r.ID.(deadletter.Ticket); {
	case replayed:
		ticket.Failed(r, s.Now)
		s.ledger.Release(r)
	case s.Epoch.Spec.Config.OnFailure == topology.Halt:
		t := s.Tasks[r.Task]
		t.Report(deadletter.Halt(task.View(&s.Component.Streams[r.Stream], t.ID(), r.Values), r.Attempts, describe(*r.Last)))
		s.Broken = true
	default:
		s.letters.add(r)
	}
}

func describe(f ack.Failure) string {
	if f.Component == "" {
		return f.Error
	}
	return f.Component + ": " + f.Error
}

// retry sends the failed records that are due, or hands them back to a spout that replays for itself.
func (s *spout) retry() {
	wantsNew := s.Active && !s.Exhausted()
	for !s.Out.Backlogged() && !s.Broken {
		r := s.ledger.Due(s.Now, wantsNew)
		if r == nil {
			return
		}
		switch ticket, replayed := r.ID.(deadletter.Ticket); {
		case replayed && s.replay.Discarded(ticket):
			s.ledger.Cancel(r)
		case s.recoveryOf(r) == task.Drop:
			s.Tasks[r.Task].QueueDrop(r.ID, errors.New(lostInTransit))
			s.ledger.Cancel(r)
		case !s.handBack(r):
			s.resend(r)
		}
	}
}

func (s *spout) resend(r *ack.Record) {
	t := s.Tasks[r.Task]
	var route exchange.Route
	if err := s.Out.Route(&route, t.ID(), host.Route{Stream: r.Stream, Task: r.Direct}, r.Values); err != nil {
		t.Report(topology.Fatal(err))
		s.Broken = true
		return
	}
	s.startTree(t, s.ledger.Retry(r), &route, r.Values)
}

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
	if orders.Mode == control.Drain && s.getsFailures {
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

// notEmittedAgain says why a record that was handed back is dead. It loses its id, since the spout has been told that it failed.
func notEmittedAgain(r *ack.Record) *ack.Record {
	last := *cmp.Or(r.Last, &ack.Failure{Error: lostInTransit})
	last.Error += deadletter.NotEmittedAgain
	r.ID, r.Last, r.Attempts = nil, &last, max(r.Attempts, 1)
	return r
}
