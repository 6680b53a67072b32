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

// withoutIDCounter is the name by which the status knows to warn of records with no id.
const withoutIDCounter = "without_id"

// setUpTime is how long after the handshake a child must last before its task is open. Clients run the user's set-up
// then, and a spout can be sent no command that would show when that is done.
const setUpTime = 250 * time.Millisecond

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	instance := &spout{launcher: newLauncher(task, program(s)), turns: 1, checkpoints: task.Spec().Checkpoints()}
	instance.start(instance)
	return instance, nil
}

// spout talks to its child in lock-step: a command, any emits, and a sync.
//
// A child may emit in any command, but Gale takes emits only from Next. So while Next is being called,
// the other commands wait for it. Otherwise they are given at once, and it is their emits that wait. See HasUnsent.
type spout struct {
	*launcher
	checkpoints bool
	// latest is the newest child. The rest belongs to the executor's goroutine.
	latest atomic.Pointer[spoutChild]

	active, ended bool
	outcomes      []outcome
	// waiting and waitingWithoutID are the emits that were made outside Next.
	waiting, waitingWithoutID []*record
	command                   []byte
	turns                     int
	// withoutID is nil until there is such a record.
	withoutID *topology.Counter
}

// spoutChild is a spout's side of one session.
type spoutChild struct {
	*session
	// messages is closed when the child has ended.
	messages chan multilang.Message
	active   bool
	// erred says that it has reported an error. pystorm follows one with a sync, and then exits.
	erred atomic.Bool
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

// noID is the message id, in a topology with checkpoints, of the records that have none. It makes Gale keep a copy of
// each, which becomes a dead letter if a rollback loses the record.
type noID struct{}

type outcome struct {
	*record
	command string
}

func (s *spout) begin(child *session) {
	s.latest.Store(&spoutChild{session: child, messages: make(chan multilang.Message, 16), failed: map[string]*record{}})
	s.task.Wake()
}

func (s *spout) greet(child *session) {
	time.AfterFunc(setUpTime, func() {
		select {
		case <-child.ending:
		default:
			signal(s.up)
		}
	})
}

func (s *spout) handle(child *session, m *multilang.Message) error {
	if m.Command == "emit" || m.Command == "end" {
		s.noteWorking()
	}
	switch m.Command {
	case "error":
		s.latest.Load().erred.Store(true)
		child.task.Report(&childError{m.Text})
	case "emit", "sync", "end":
		select {
		case s.latest.Load().messages <- *m:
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
	if s.emitWaiting(out) || !s.active {
		return nil
	}
	emitted := false
	emit := func(r *record) []int {
		emitted = true
		return s.emit(r, out)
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
	if s.roundTrip(child, emit) && !child.erred.Load() {
		s.noteWorking()
	}
	// A user who limits what is pending does not expect the child to read ahead.
	if time.Since(start) < fastNext && s.task.Spec().Config.MaxPending == 0 {
		s.turns = min(2*s.turns, maxTurns)
	} else {
		s.turns = max(s.turns/4, 1)
	}
}

// HasUnsent makes Gale call Next although the spout is paused or has ended. A record with an id waits out a pause, or a
// child that emits in each ack could never be stopped. If the spout stops first, the source still has that record.
func (s *spout) HasUnsent() bool {
	return len(s.waitingWithoutID) > 0 || s.active && len(s.waiting) > 0
}

// emitWaiting emits a few of the records that HasUnsent speaks of, and reports whether there were any.
func (s *spout) emitWaiting(out topology.Output) bool {
	if !s.HasUnsent() {
		return false
	}
	queue := &s.waitingWithoutID
	if len(*queue) == 0 {
		queue = &s.waiting
	}
	n := min(len(*queue), maxTurns)
	for _, r := range (*queue)[:n] {
		s.emit(r, out)
	}
	clear((*queue)[:n])
	*queue = (*queue)[n:]
	return true
}

func (s *spout) emit(r *record, out topology.Output) []int {
	switch {
	case r.rejected != nil:
		out.Reject(r.Raw, r.rejected)
		return nil
	case r.ID != "":
		return forward(&r.Message, out.WithID(r))
	case s.checkpoints:
		out = out.WithID(noID{})
	}
	if s.withoutID == nil {
		s.withoutID = s.task.Counter(withoutIDCounter)
	}
	s.withoutID.Add(1)
	return forward(&r.Message, out)
}

// postpone keeps an emit for Next, so it has reached no task yet.
func (s *spout) postpone(r *record) []int {
	switch {
	case len(s.waiting)+len(s.waitingWithoutID) >= maxKept:
		s.task.Report(topology.Fatal(s.errorf("emitted more than %d tuples while it was paused", maxKept)))
	case r.ID == "":
		s.waitingWithoutID = append(s.waitingWithoutID, r)
	default:
		s.waiting = append(s.waiting, r)
	}
	s.task.Wake()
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
	r, ok := id.(*record)
	if !ok {
		return
	}
	// Gale calls Next no more once the input has ended, except after a Fail.
	s.outcomes = append(s.outcomes, outcome{r, "ack"})
	if !s.active || s.ended && len(s.outcomes) == 1 {
		s.sendOutcomes(s.postpone)
	}
}

func (s *spout) Fail(id any) {
	r, ok := id.(*record)
	if !ok {
		return
	}
	s.outcomes = append(s.outcomes, outcome{r, "fail"})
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
