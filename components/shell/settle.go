package shell

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

// clocks is the time that check has been told of.
type clocks struct {
	sinceTick, sinceReview time.Duration
	// sentAtReview is how many messages the child had been sent at the last review, and passedAtReview had passed.
	sentAtReview, passedAtReview int64
	// lagging says that it was then starting, or had yet to pass what it was sent before the review before that.
	lagging bool
}

// hearsay is what a child's earlier messages say about its next.
type hearsay struct {
	// reason is the error that it has reported since its last ack, which explains the fails that follow.
	reason error
	// unshown says that reason is not in the status yet. A fail puts it there, so it waits for one: until the next
	// ack or error, the child's end, or the second check. checked says that there has been one.
	unshown, checked bool
	// afterError says that the last message was an error. pystorm follows one with a sync that answers nothing.
	afterError bool
	// waitsForTasks says that its last emit waited for an answer.
	waitsForTasks bool
}

func (b *bolt) begin(s *session) {
	b.mu.Lock()
	defer b.unlock()
	b.child, b.feed, b.clocks, b.hearsay = s, newFeed(b.checkpoints), clocks{}, hearsay{}
	b.alone, b.lastTick = 0, 0
	s.process.Stdout.Lazy = b.hasPlentyToDo
	s.expected.Store(true)
	b.heartbeat(false)
}

func (b *bolt) hasPlentyToDo() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.feed.unread() > 4*minWindow && !b.hearsay.waitsForTasks
}

func (b *bolt) handle(s *session, m multilang.Message) error {
	if m.Command == "emit" {
		b.emit(s, &m)
		return nil
	}
	if in := b.note(s, &m); in != nil {
		in.Ack() // with checkpoints this sends the tuple's emits, so it must not have the lock either
	}
	return nil
}

// note takes any message but an emit, and returns the tuple that is to be acked, if any.
func (b *bolt) note(s *session, m *multilang.Message) (acked *input) {
	b.mu.Lock()
	defer b.unlock()
	switch m.Command {
	case "ack", "fail":
		s.started.Store(true)
		acked = b.settle(m)
	case "sync":
		if b.hearsay.afterError {
			// It may have answered a heartbeat after all. The answer to this one then takes its place.
			s.send(multilang.AppendHeartbeat(nil, -b.feed.sent, false))
		} else {
			s.started.Store(true)
			b.feed.synced()
		}
	case "error":
		b.showReason()
		b.hearsay.reason, b.hearsay.unshown, b.hearsay.checked = &reported{m.Text}, true, false
	default:
		b.task.Report(b.errorf("sent the unknown command %.40q", m.Command))
	}
	b.hearsay.afterError = m.Command == "error"
	return acked
}

// showReason reports an error that no fail has followed.
func (b *bolt) showReason() {
	if b.hearsay.unshown {
		b.hearsay.unshown = false
		b.task.Report(b.hearsay.reason)
	}
}

// number returns 0 for what is none of our ids.
func number(id string) int64 {
	n, _ := strconv.ParseInt(strings.Trim(id, `"`), 10, 64)
	return n
}

func (b *bolt) settle(m *multilang.Message) (acked *input) {
	n := number(m.ID)
	in := b.held[n]
	switch {
	case n < 0:
		b.feed.pass(-n)
		return nil
	case in == nil:
		b.task.Report(b.errorf("sent %s for a tuple that it was not given, or that is settled or has timed out", m.Command))
		return nil
	}
	b.feed.pass(n)
	b.release(n)
	switch {
	case in.mistake != nil:
		in.Fail(in.mistake)
	case m.Command == "ack":
		b.showReason()
		b.hearsay.reason = nil
		b.suspects.clear(in)
		return in
	case b.hearsay.reason != nil:
		// Most clients exit after an error.
		b.suspects.add(in)
		in.Fail(b.hearsay.reason)
		b.hearsay.unshown = false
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
	mistake := b.unfit(m)
	if len(m.Anchors) == 1 {
		mistake = topology.BadRecord(mistake)
	}
	anchors := make([]*topology.Held, 0, len(m.Anchors))
	late := false
	b.mu.Lock()
	b.hearsay.afterError, b.hearsay.waitsForTasks = false, wantsTasks(m)
	for _, id := range m.Anchors {
		if in := b.held[number(id)]; in != nil {
			in.mistake, in.kept = cmp.Or(in.mistake, mistake), 0
			anchors = append(anchors, in.Held)
		} else if number(id) >= 0 {
			late = true
		}
	}
	if len(anchors) == 0 {
		s.owesNothing.Store(false)
	}
	b.mu.Unlock()
	if late {
		b.task.Report(b.errorf("anchored an emit to a tuple that it was not given, or that is settled or has timed out"))
	}
	if mistake != nil {
		if len(anchors) == 0 { // or else their failure shows it
			b.task.Report(mistake)
		}
		s.answer(m, nil)
		return
	}
	s.answer(m, forward(m, b.task.Output().Anchor(anchors...)))
}

func (b *bolt) check(step time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	if b.hearsay.checked {
		b.showReason()
	}
	b.hearsay.checked = true
	// Execute holds up Tick while it waits, and the child may be keeping its tuples for a tick.
	b.clocks.sinceTick += step
	if b.tick > 0 && b.clocks.sinceTick >= b.tick && b.holdsTooMuch() {
		b.sendTick()
	}
	if len(b.feed.heartbeats) == 0 {
		b.heartbeat(false)
	}
	b.clocks.sinceReview += step
	if b.clocks.sinceReview >= b.messageTimeout/4 {
		b.review()
	}
}

// review extends the timeouts of the tuples that the child is too busy to settle, or may be keeping for a
// tick. It fails those that the child seems to have forgotten.
//
// A child that keeps up with its window is left alone. Gale spares the queue behind it while trees as old are
// being acked, and to extend those at its head would make the rest look overdue.
func (b *bolt) review() {
	c := &b.clocks
	c.lagging = b.feed.passed < c.sentAtReview || !b.child.started.Load()
	busy := b.feed.passed == c.passedAtReview && b.feed.passed < c.sentAtReview
	limit := b.messageTimeout + 2*b.tick
	for n, in := range b.held {
		if n <= c.passedAtReview && !busy {
			in.kept += c.sinceReview
		}
		if in.kept >= limit {
			b.release(n).Fail(b.errorf("neither acked nor failed a tuple within %v", limit))
		} else if n <= b.feed.passed || c.lagging {
			in.Extend()
		}
	}
	c.sinceReview, c.sentAtReview, c.passedAtReview = 0, b.feed.sent, b.feed.passed
}

func (b *bolt) end(cause error) {
	b.mu.Lock()
	defer b.unlock()
	b.showReason()
	b.child = nil
	if cause == nil {
		return
	}
	culpritKnown := b.alone > b.feed.passed
	for _, n := range slices.Sorted(maps.Keys(b.held)) {
		in := b.release(n)
		b.suspects.add(in)
		if culpritKnown && n != b.alone {
			in.Fail(topology.Transient(cause))
		} else {
			in.Fail(cause)
		}
	}
}
