package shell

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

// clocks adds up the steps that are passed to check.
type clocks struct {
	sinceTick, sinceReview time.Duration
	// sentAtReview and passedAtReview are how many messages the child had been sent, and had passed, at the last
	// review.
	sentAtReview, passedAtReview int64
	// lagging says that at the last review the child was still starting, or had yet to pass what it was sent before the
	// review before.
	lagging bool
}

// history is what Gale needs to remember of a child's earlier messages to understand its next.
type history struct {
	// reason is the error that it has reported since its last ack. It is the cause of the fails that follow.
	reason error
	// unreported says that reason is not in the status yet. A fail would put it there, so it is reported only if none
	// comes before the next ack or error, the child's end, or the second check. checked says that the first check is
	// past.
	unreported, checked bool
	// afterError says that the last message was an error. pystorm follows one with a sync that answers nothing.
	afterError bool
	// waitsForTasks says that its last emit waited for an answer.
	waitsForTasks bool
}

func (b *bolt) begin(s *session) {
	b.mu.Lock()
	defer b.unlock()
	b.child = s
	b.flow = newFlowControl(b.checkpoints)
	b.clocks = clocks{}
	b.history = history{}
	b.isolated, b.lastTick = 0, 0
	s.process.Stdout.Lazy = b.hasBacklog
	s.expected.Store(true)
	b.heartbeat(false)
}

func (*bolt) greet(*session) {}

func (b *bolt) hasBacklog() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.flow.unread() > 4*minWindow && !b.history.waitsForTasks
}

func (b *bolt) handle(s *session, m *multilang.Message) error {
	if m.Command == "emit" {
		b.emit(s, m)
		return nil
	}
	if in := b.handleCommand(s, m); in != nil {
		in.Ack() // with checkpoints this sends the tuple's emits, so it must not have the lock either
	}
	return nil
}

// handleCommand handles any message but an emit, and returns the tuple that is to be acked, if any.
func (b *bolt) handleCommand(s *session, m *multilang.Message) (acked *input) {
	b.mu.Lock()
	defer b.unlock()
	switch m.Command {
	case "ack", "fail":
		s.started.Store(true)
		b.noteWorking()
		acked = b.settle(m)
	case "sync":
		if b.history.afterError {
			// It may have answered a heartbeat after all. The answer to this one then takes its place.
			s.send(multilang.AppendHeartbeat(nil, -b.flow.sent, false))
		} else {
			s.started.Store(true)
			b.noteWorking()
			b.flow.synced()
		}
	case "error":
		b.reportReason()
		b.history.reason, b.history.unreported, b.history.checked = &childError{m.Text}, true, false
	default:
		b.task.Report(b.errorf("sent the unknown command %.40q", m.Command))
	}
	b.history.afterError = m.Command == "error"
	return acked
}

// reportReason reports an error that no fail has followed.
func (b *bolt) reportReason() {
	if b.history.unreported {
		b.history.unreported = false
		b.task.Report(b.history.reason)
	}
}

func (b *bolt) settle(m *multilang.Message) (acked *input) {
	n := m.Number
	in := b.held[n]
	switch {
	case n < 0:
		b.flow.pass(-n)
		return nil
	case in == nil:
		b.task.Report(b.errorf("sent %s for a tuple that it was not given, or that is settled or has timed out", m.Command))
		return nil
	}
	b.flow.pass(n)
	b.release(n)
	switch {
	case in.emitErr != nil:
		in.Fail(in.emitErr)
	case m.Command == "ack":
		b.reportReason()
		b.history.reason = nil
		b.suspects.clear(in)
		return in
	case b.history.reason != nil:
		// Most clients exit after an error.
		b.suspects.add(in)
		in.Fail(b.history.reason)
		b.history.unreported = false
	default:
		in.Fail(b.errorf("failed the tuple"))
	}
	return nil
}

func (b *bolt) release(n int64) *input {
	in := b.held[n]
	delete(b.held, n)
	b.heldBytes -= in.size
	return in
}

// emit must not have the lock while it waits for room downstream.
func (b *bolt) emit(s *session, m *multilang.Message) {
	emitErr := b.checkEmit(m)
	if len(m.Anchors) == 1 {
		emitErr = topology.BadRecord(emitErr)
	}
	anchors := make([]*topology.Held, 0, len(m.Anchors))
	late := false
	b.mu.Lock()
	b.history.afterError, b.history.waitsForTasks = false, wantsTasks(m)
	for _, id := range m.Anchors {
		if in := b.held[id]; in != nil {
			in.emitErr, in.kept = cmp.Or(in.emitErr, emitErr), 0
			anchors = append(anchors, in.Held)
		} else if id >= 0 {
			late = true
		}
	}
	if len(anchors) == 0 {
		s.doneAtAck.Store(false)
	}
	b.mu.Unlock()
	if late {
		b.task.Report(b.errorf("anchored an emit to a tuple that it was not given, or that is settled or has timed out"))
	}
	if emitErr != nil {
		if len(anchors) == 0 { // or else their failure shows it
			b.task.Report(emitErr)
		}
		s.answer(m, nil)
		return
	}
	s.answer(m, forward(m, b.task.Output().Anchor(anchors...)))
}

func (b *bolt) check(step time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	if b.history.checked {
		b.reportReason()
	}
	b.history.checked = true
	// Tick cannot be called while Execute waits for room, and the child may be keeping its tuples until a tick.
	b.clocks.sinceTick += step
	if b.tick > 0 && b.clocks.sinceTick >= b.tick && b.holdsTooMuch() {
		b.sendTick()
	}
	if len(b.flow.heartbeats) == 0 {
		b.heartbeat(false)
	}
	b.clocks.sinceReview += step
	if b.clocks.sinceReview >= b.messageTimeout/4 {
		b.review()
	}
}

// review extends the timeouts of the tuples that the child is too busy to ack, or may be keeping until a tick. It fails
// those that the child seems to have forgotten.
//
// The tuples of a child that keeps up with its window are not extended. Gale does not time out queued tuples while
// equally old ones are being acked, so extending those at the head of the queue would make the rest look overdue.
func (b *bolt) review() {
	c := &b.clocks
	c.lagging = b.flow.passed < c.sentAtReview || !b.child.started.Load()
	busy := b.flow.passed == c.passedAtReview && b.flow.passed < c.sentAtReview
	limit := b.messageTimeout + 2*b.tick
	for n, in := range b.held {
		if n <= c.passedAtReview && !busy {
			in.kept += c.sinceReview
		}
		if in.kept >= limit {
			b.release(n).Fail(b.errorf("neither acked nor failed a tuple within %v; it must, even if the spout gave the tuple no id", limit))
		} else if n <= b.flow.passed || c.lagging {
			in.Extend()
		}
	}
	c.sinceReview, c.sentAtReview, c.passedAtReview = 0, b.flow.sent, b.flow.passed
}

func (b *bolt) end(cause error) {
	b.mu.Lock()
	defer b.unlock()
	b.reportReason()
	b.child = nil
	if cause == nil {
		return
	}
	culpritKnown := b.isolated > b.flow.passed
	for _, n := range slices.Sorted(maps.Keys(b.held)) {
		in := b.release(n)
		b.suspects.add(in)
		if culpritKnown && n != b.isolated {
			in.Fail(topology.Transient(cause))
		} else {
			in.Fail(cause)
		}
	}
}
