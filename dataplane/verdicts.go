package dataplane

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/topology"
)

const lostOnTheWay = "a worker or a link was lost"

// service acts on what has become of the spout's trees: acks, failures, timeouts, losses and retries.
// It calls no task, so it may run inside an emit.
func (s *spout) service() {
	s.closeTree()
	s.arrivals = s.in.take(s.arrivals)
	s.now = time.Now()
	s.latencies.Notice(s.now.Sub(processStart))
	for _, a := range s.arrivals {
		if err := s.handle(a.Frame); err != nil {
			s.refuse(a, err)
		}
		a.Release()
	}
	if s.lost.Swap(false) {
		lost := uint64(s.ledger.Lose(s.now))
		s.counts.Failed += lost
		s.counts.Lost += lost
	}
	expired, spared := s.ledger.Sweep(s.active && !s.waited && s.out.backlog.Load() == 0, s.now)
	for _, root := range expired {
		s.timedOut(root)
	}
	s.abandon(s.ledger.Overdue())
	if len(spared) > 0 {
		s.out.mu.Lock()
		s.acks.keep(spared)
		s.out.mu.Unlock()
	}
	s.letters.collect()
	s.retry()
	s.publish()
}

func (s *spout) handle(f *frame.Frame) error {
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
		return fmt.Errorf("%w: a spout cannot use this frame of kind %d", frame.ErrMalformed, f.Kind)
	}
	return nil
}

func (s *spout) acked(root ack.Root) {
	s.ledger.Complete(root, s.now, func(task int, id any) {
		s.counts.Acked++
		if id != nil {
			s.finished(s.spouts[task], id)
		}
	})
}

// closeTree lets the shared tree complete. Only an acker in this worker is sure to pass on a failure before the ack.
func (s *spout) closeTree() {
	if !s.tracking {
		return
	}
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	s.ackJoined()
	// A shuffle sends a tree's records to one task, so each task must have several trees in flight.
	most := s.ledger.Unfinished() * len(s.component.executors) / (8 * s.widest)
	if s.hearsFailures || s.acks.lanes[s.acker].path != path(s.run) {
		most = 1
	}
	s.ledger.Share(most)
}

// ackJoined needs the outbox's lock.
func (s *spout) ackJoined() {
	if s.joined.XOR != 0 {
		s.acks.ack(s.joined.Root, s.joined.XOR)
	}
	s.joined = frame.Ack{}
}

// finished tells whoever emitted a record under an id that it is done with.
func (s *spout) finished(t *spoutTask, id any) {
	if letter, ok := id.(replayed); ok {
		letter.decide(processed)
	} else if id != nil && t.acker != nil {
		s.callbacks = append(s.callbacks, callback{task: t, id: id})
	}
}

func (s *spout) timedOut(root ack.Root) {
	s.counts.TimedOut++
	if s.ledger.Excuse(root, s.now) {
		s.counts.Failed++
		return
	}
	s.failed(root, ack.Failure{Error: fmt.Sprintf("not acked within the message timeout of %v", s.run.timeout)})
}

func (s *spout) failed(root ack.Root, f ack.Failure) {
	if r := s.ledger.Peek(root); r != nil && s.dropped(r, describe(f)) {
		s.counts.Failed++
		s.ledger.Drop(root, f, s.now)
		return
	}
	if r := s.ledger.Peek(root); r != nil {
		r.Replayed = isReplayed(r)
	}
	r, dead := s.ledger.Fail(root, f, s.exhausted(), s.now)
	if r == nil {
		return
	}
	s.counts.Failed++
	if dead {
		s.giveUp(r)
	}
}

// giveUp stores a dead record, or halts the topology.
func (s *spout) giveUp(r *ack.Record) {
	if isReplayed(r) {
		s.replays.failed(r)
		return
	}
	if s.run.spec.Config.OnFailure != topology.Halt {
		s.letters.add(r)
		return
	}
	t := s.spouts[r.Task]
	t.Report(halt(view(s.streams[r.Stream].Stream, t.id, r.Values), r.Attempts, describe(*r.Last)))
	s.broken = true
}

// dropped tells a Dropper that a record is given up, and reports whether the record is one's.
func (s *spout) dropped(r *ack.Record, cause string) bool {
	t := s.spouts[r.Task]
	if r.ID == nil || isReplayed(r) || t.dropper == nil {
		return false
	}
	s.callbacks = append(s.callbacks, callback{task: t, id: r.ID, dropped: errors.New(cause)})
	return true
}

func describe(f ack.Failure) string {
	if f.Component == "" {
		return f.Error
	}
	return f.Component + ": " + f.Error
}

// retry sends the failed records that are due, or hands them back to a spout that replays for itself.
func (s *spout) retry() {
	wantsNew := s.active && !s.exhausted()
	for s.out.backlog.Load() == 0 && !s.broken {
		r := s.ledger.Due(s.now, wantsNew)
		if r == nil {
			return
		}
		if s.dropped(r, lostOnTheWay) || s.replays.discarded(r) {
			s.ledger.Cancel(r)
			continue
		}
		if s.lend(r) {
			continue
		}
		t := s.spouts[r.Task]
		chosen, err := s.streams[r.Stream].choose(t.id, int(r.Direct), r.Values)
		if err != nil {
			t.Reject(&t.call, nil, err)
			return
		}
		t.send(s.ledger.Retry(r), r.Stream, chosen, r.Values, nil)
	}
}
