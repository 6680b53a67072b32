package shell

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/multilang"
	"github.com/galestream/gale/topology"
)

// maxKept bounds a spout's emits that wait for Next, and its failed records that may be emitted again.
const maxKept = 2 * topology.MaxPending

const (
	// A round trip for each record is most of a spout's cost, so one next command lets the child emit in up to maxTurns
	// turns. The number doubles for as long as a command takes less than fastNext.
	maxTurns = 256
	fastNext = 200 * time.Millisecond
)

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	instance := &spout{launcher: newLauncher(task, program(s)), turns: 1}
	instance.start(instance)
	return instance, nil
}

// spout talks to its child in lock-step: a command, any emits, and a sync.
//
// A child may emit in any command, but Gale takes emits only from Next. So while Next is being called,
// the other commands wait for it. Otherwise they are given at once, and it is their emits that wait.
type spout struct {
	*launcher
	// latest is the newest child. The rest belongs to the executor's goroutine.
	latest atomic.Pointer[spoutChild]

	active, ended bool
	outcomes      []outcome
	waiting       []*record
	command       []byte
	turns         int
}

// spoutChild is a spout's side of one session.
type spoutChild struct {
	*session
	// messages is closed when the child has ended.
	messages chan multilang.Message
	active   bool
	// failed holds, by id, the records that it has been told have failed. Gale counts a record's attempts
	// only if it is emitted again as the same *record.
	failed map[string]*record
}

// record is an emit. If it has an id, the *record itself is its message id in Gale. So the ids of one child are not
// confused with those of the next, and the record can be replayed when its child is gone.
type record struct {
	multilang.Message
	child *spoutChild
	// rejected is why its values cannot be a tuple. It is then stored as a dead letter.
	rejected error
}

type outcome struct {
	*record
	command string
}

func (s *spout) begin(child *session) {
	s.latest.Store(&spoutChild{session: child, messages: make(chan multilang.Message, 16), failed: map[string]*record{}})
	s.task.Wake()
}

func (s *spout) handle(child *session, m multilang.Message) error {
	switch m.Command {
	case "error":
		child.task.Report(&childError{m.Text})
	case "emit", "sync", "end":
		select {
		case s.latest.Load().messages <- m:
		case <-child.ending:
		}
	default:
		return fmt.Errorf("sent the command %.40q, which a spout does not have", m.Command)
	}
	return nil
}

func (s *spout) check(time.Duration) {}

func (s *spout) end(error) {
	child := s.latest.Swap(nil)
	close(child.messages)
}

func (s *spout) Next(out topology.Output) error {
	emitted := s.emitWaiting(out)
	emit := func(r *record) []int {
		emitted = true
		return r.emit(out)
	}
	child := s.latest.Load()
	if child != nil && !child.active {
		child.active = true
		s.sendCommand(child, "activate", "", emit)
	}
	s.sendOutcomes(emit)
	if child != nil && !emitted && !s.ended {
		s.next(child, emit)
	}
	if s.ended && len(s.outcomes) == 0 {
		return topology.ErrEnd
	}
	return nil
}

func (s *spout) next(child *spoutChild, emit func(*record) []int) {
	start := time.Now()
	s.command = multilang.AppendNext(s.command[:0], s.turns)
	s.roundTrip(child, emit)
	// A user who limits what is pending does not expect the child to read ahead.
	if time.Since(start) < fastNext && s.task.Spec().Config.MaxPending == 0 {
		s.turns = min(2*s.turns, maxTurns)
	} else {
		s.turns = max(s.turns/4, 1)
	}
}

func (s *spout) emitWaiting(out topology.Output) bool {
	waiting := s.waiting
	s.waiting = nil
	for _, r := range waiting {
		r.emit(out)
	}
	return len(waiting) > 0
}

func (r *record) emit(out topology.Output) []int {
	if r.rejected != nil {
		out.Reject(r.Raw, r.rejected)
		return nil
	}
	if r.ID != "" {
		out = out.WithID(r)
	} else if !r.Replay {
		out = out.Untracked()
	}
	return forward(&r.Message, out)
}

// postpone keeps an emit for Next, so it has reached no task yet.
func (s *spout) postpone(r *record) []int {
	if len(s.waiting) < maxKept {
		s.waiting = append(s.waiting, r)
	} else {
		s.task.Report(topology.Fatal(s.errorf("emitted more than %d tuples while it was paused", len(s.waiting))))
	}
	return nil
}

func (s *spout) Activate() { s.active = true }

func (s *spout) Deactivate() {
	s.active = false
	s.sendOutcomes(s.postpone)
	if child := s.latest.Load(); child != nil && child.active {
		child.active = false
		s.sendCommand(child, "deactivate", "", s.postpone)
	}
}

func (s *spout) Ack(id any) {
	// Gale calls Next no more once the input has ended, except after a Fail.
	s.outcomes = append(s.outcomes, outcome{id.(*record), "ack"})
	if !s.active || s.ended && len(s.outcomes) == 1 {
		s.sendOutcomes(s.postpone)
	}
}

func (s *spout) Fail(id any) {
	s.outcomes = append(s.outcomes, outcome{id.(*record), "fail"})
	if !s.active {
		s.sendOutcomes(s.postpone)
	}
}

// sendOutcomes sends the acks and fails that have come so far. More may come meanwhile, since the child can answer a
// fail with an invalid emit.
func (s *spout) sendOutcomes(emit func(*record) []int) {
	outcomes := s.outcomes
	s.outcomes = nil
	for _, v := range outcomes {
		switch alive := v.child == s.latest.Load(); {
		case v.command == "ack":
			if alive {
				s.sendCommand(v.child, "ack", v.ID, emit)
			}
		case alive && !v.Replay && s.sendFail(v.record, emit):
		case v.rejected == nil:
			emit(v.record)
		}
	}
}

// sendFail tells a child that its record has failed, and reports false if the child ended before it could act on that.
func (s *spout) sendFail(r *record, emit func(*record) []int) bool {
	child, id := r.child, r.ID
	if len(child.failed) >= maxKept {
		clear(child.failed)
	}
	child.failed[id] = r
	return s.sendCommand(child, "fail", id, emit) || child.failed[id] != r
}

// sendCommand sends a command, and reports whether the child completed it.
func (s *spout) sendCommand(child *spoutChild, command, id string, emit func(*record) []int) bool {
	s.command = multilang.AppendCommand(s.command[:0], command, id)
	return s.roundTrip(child, emit)
}

func (s *spout) roundTrip(child *spoutChild, emit func(*record) []int) bool {
	child.send(s.command)
	for {
		child.expected.Store(true)
		m, alive := <-child.messages
		child.expected.Store(false)
		switch {
		case !alive:
			return false
		case m.Command == "sync":
			child.started.Store(true)
			return true
		case m.Command == "end":
			s.ended = true
		default:
			child.answer(&m, s.take(child, m, emit))
		}
	}
}

func (s *spout) take(child *spoutChild, m multilang.Message, emit func(*record) []int) []int {
	if err := s.checkEmit(&m); err != nil {
		s.reject(&record{m, child, err}, emit)
		return nil
	}
	r := child.failed[m.ID]
	if r == nil || r.rejected != nil {
		r = new(record)
	}
	delete(child.failed, m.ID)
	*r = record{m, child, nil}
	return emit(r)
}

// reject fails an invalid record to the child, and also stores it as a dead letter, since most children ignore a fail.
// If the child emits it again, it is not stored again.
func (s *spout) reject(r *record, emit func(*record) []int) {
	s.task.Report(r.rejected)
	if before := r.child.failed[r.ID]; before == nil || before.rejected == nil || !bytes.Equal(before.Raw, r.Raw) {
		emit(r)
	}
	if r.ID != "" {
		s.outcomes = append(s.outcomes, outcome{r, "fail"})
	}
}
