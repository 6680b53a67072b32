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
	// A round trip for each record is most of a spout's cost, so one next offers the child up to maxTurns
	// turns. The offer doubles for as long as its emits are taken within briskNext.
	maxTurns  = 256
	briskNext = 200 * time.Millisecond
)

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	instance := &spout{keeper: newKeeper(task, program(s)), turns: 1}
	instance.start(instance)
	return instance, nil
}

// spout talks to its child in lock-step: a command, any emits, and a sync.
//
// A child may emit in any command, but Gale takes emits only from Next. So while Next is being called,
// the other commands wait for it. Otherwise they are given at once, and it is their emits that wait.
type spout struct {
	*keeper
	// latest is the newest child. The rest belongs to the executor's goroutine.
	latest atomic.Pointer[spoutChild]

	active, ended bool
	verdicts      []verdict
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

// record is an emit. One that has an id is its own message id to Gale, which keeps the ids of one child
// from being confused with those of the next, and lets it be replayed when its child is gone.
type record struct {
	multilang.Message
	child *spoutChild
	// rejected is why it cannot cross, and so goes out as a dead letter.
	rejected error
}

type verdict struct {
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
		child.task.Report(&reported{m.Text})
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
		s.exchange(child, "activate", "", emit)
	}
	s.giveVerdicts(emit)
	if child != nil && !emitted && !s.ended {
		s.next(child, emit)
	}
	if s.ended && len(s.verdicts) == 0 {
		return topology.ErrEnd
	}
	return nil
}

func (s *spout) next(child *spoutChild, emit func(*record) []int) {
	start := time.Now()
	s.command = multilang.AppendNext(s.command[:0], s.turns)
	s.converse(child, emit)
	// A user who limits what is pending does not expect the child to read ahead.
	if time.Since(start) < briskNext && s.task.Spec().Config.MaxPending == 0 {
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
	s.giveVerdicts(s.postpone)
	if child := s.latest.Load(); child != nil && child.active {
		child.active = false
		s.exchange(child, "deactivate", "", s.postpone)
	}
}

func (s *spout) Ack(id any) {
	// Gale calls Next no more once the input has ended, except after a Fail.
	s.verdicts = append(s.verdicts, verdict{id.(*record), "ack"})
	if !s.active || s.ended && len(s.verdicts) == 1 {
		s.giveVerdicts(s.postpone)
	}
}

func (s *spout) Fail(id any) {
	s.verdicts = append(s.verdicts, verdict{id.(*record), "fail"})
	if !s.active {
		s.giveVerdicts(s.postpone)
	}
}

// giveVerdicts gives only those so far, since the child may answer a fail with an emit that cannot cross.
func (s *spout) giveVerdicts(emit func(*record) []int) {
	verdicts := s.verdicts
	s.verdicts = nil
	for _, v := range verdicts {
		switch alive := v.child == s.latest.Load(); {
		case v.command == "ack":
			if alive {
				s.exchange(v.child, "ack", v.ID, emit)
			}
		case alive && !v.Replay && s.handBack(v.record, emit):
		case v.rejected == nil:
			emit(v.record)
		}
	}
}

// handBack tells a child that its record has failed, and reports false if it ended before it could act on that.
func (s *spout) handBack(r *record, emit func(*record) []int) bool {
	child, id := r.child, r.ID
	if len(child.failed) >= maxKept {
		clear(child.failed)
	}
	child.failed[id] = r
	return s.exchange(child, "fail", id, emit) || child.failed[id] != r
}

// exchange gives a command, and reports whether the child saw it through.
func (s *spout) exchange(child *spoutChild, command, id string, emit func(*record) []int) bool {
	s.command = multilang.AppendCommand(s.command[:0], command, id)
	return s.converse(child, emit)
}

func (s *spout) converse(child *spoutChild, emit func(*record) []int) bool {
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
	if err := s.unfit(&m); err != nil {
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

// reject tells the child of a record that cannot cross, and stores it, since most children ignore that. One that
// the child emits again is stored only once.
func (s *spout) reject(r *record, emit func(*record) []int) {
	s.task.Report(r.rejected)
	if before := r.child.failed[r.ID]; before == nil || before.rejected == nil || !bytes.Equal(before.Raw, r.Raw) {
		emit(r)
	}
	if r.ID != "" {
		s.verdicts = append(s.verdicts, verdict{r, "fail"})
	}
}
