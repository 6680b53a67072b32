package acking

import (
	"errors"
	"fmt"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

const lostOnTheWay = "a worker or a link was lost"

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

// receive takes an acker's word on some trees, or a bolt's request for more.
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
			s.Tasks[r.Task].QueueDrop(r.ID, errors.New(lostOnTheWay))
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
