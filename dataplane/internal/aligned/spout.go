package aligned

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/task"
	"golang.org/x/sys/cpu"
)

const (
	// maxUnacked bounds the bytes of a spout executor's records whose ids wait for a checkpoint, and of its dead letters.
	maxUnacked = 64 << 20
	// maxRejectedInCall bounds the bytes that one long call to Next can reject, since no checkpoint can take them before it returns.
	maxRejectedInCall = 4 * maxUnacked
)

// spout implements exec.SpoutGuarantee. It starts the barriers, and acks what a committed checkpoint covers.
type spout struct {
	_ cpu.CacheLinePad
	*exec.Spout
	*participant
	// sent holds the positions that have been captured.
	sent map[string]string
	kept map[*exec.SpoutTask]keptState
	// copies is nil unless it is the spout's only executor.
	copies   *copies
	volatile volatile

	// open is since the last barrier. ids and bytes are of that and of the closed spans together.
	open       span
	ids, bytes int
	// full stops the calls to Next.
	full bool

	// closed is oldest first, and acked counts the records before it. They change under mu, for the sake of Metrics.
	mu     sync.Mutex
	closed []span
	acked  uint64
	_      cpu.CacheLinePad
}

// span is what a spout executor emitted between two barriers.
type span struct {
	// checkpoint is that of the second, and emitted the executor's total then.
	checkpoint, emitted uint64
	unacked             []unacked
	bytes               int
	stamps              measure.Cohort
	// positions are those that changed.
	positions map[string]string
}

// unacked is a record whose task wants to hear what becomes of it.
type unacked struct {
	task *exec.SpoutTask
	id   any
}

func newSpout(executor *exec.Spout, p *participant) *spout {
	s := &spout{Spout: executor, participant: p, sent: map[string]string{}, kept: map[*exec.SpoutTask]keptState{}}
	s.copies = p.copies.take(s.Component, s.Epoch.From.ID)
	return s
}

func (s *spout) Open(t *exec.SpoutTask) bool {
	// Only a spout that has state waits for the restore.
	s.kept[t] = s.keepState(&t.Task)
	return t.OpenFrom(s.kept[t].saved.Records)
}

func (s *spout) Service(arrivals []exchange.Arrival) {
	for _, a := range arrivals {
		s.Malformed(a, exec.Unexpected(a.Frame))
	}
}

func (s *spout) MayPoll() bool { return !s.full }

// HasRoom is always true, since only a checkpoint makes room, and none can come during a call.
func (*spout) HasRoom() bool { return true }

func (s *spout) Emit(t *exec.SpoutTask, r *exec.Record) error {
	t.Send(&r.Route, nil, r.Values)
	if r.To.Untracked {
		t.QueueAck(r.ID)
		return nil
	}
	if s.Latencies.Due() {
		s.open.stamps.Add(s.Latencies.Stamp(inspect.Uptime()))
	}
	if r.ID == nil {
		return nil
	}
	// Nothing but the task's own word brings such a record back after a rollback.
	if s.copies != nil && t.RecoveryOf(r.ID) == task.HandBack && t.Resumer == nil {
		s.copies.add(s.letterOf(r), s.passed.Load())
	}
	return s.track(t, r.ID, len(r.Values))
}

func (s *spout) Reject(t *exec.SpoutTask, id any, raw []byte, cause error) error {
	if s.open.bytes > maxRejectedInCall && t.RecordsInCall() > exec.Burst {
		return fmt.Errorf("too many rejected records are waiting for Next to return; reject no more than %d in one call", exec.Burst)
	}
	s.addLetter(deadletter.OfRejected(deadletter.PackRejected(raw, cause), s.Now))
	return s.track(t, id, 0)
}

// track keeps the id of a record until a checkpoint covers it.
func (s *spout) track(t *exec.SpoutTask, id any, size int) error {
	if id == nil || t.Acker == nil && t.Failer == nil {
		return nil
	}
	s.open.unacked = append(s.open.unacked, unacked{t, id})
	s.open.bytes += size + 64
	s.count(1, size+64)
	return s.CheckCallbacks(len(s.open.unacked))
}

// addLetter keeps a dead letter for the next checkpoint.
func (s *spout) addLetter(l control.Letter) {
	s.letters = append(s.letters, deadletter.Letter{Letter: l, Source: s.Component.ID})
	s.open.bytes += l.Size()
	s.count(0, l.Size())
}

func (s *spout) count(ids, bytes int) {
	s.ids += ids
	s.bytes += bytes
	limit := s.Epoch.Spec.Config.MaxPending * len(s.Tasks)
	s.full = s.bytes >= maxUnacked || limit > 0 && s.ids >= limit
	// The next turn asks for the checkpoint that makes room.
	s.Again = s.Again || s.full
}

func (s *spout) BeginTurn(orders *control.Orders) {
	s.replayLetters(orders)
	if id := s.due(); id != 0 && !s.Broken {
		s.capture(id)
	}
	s.ackCommitted()
	if waits := s.full || orders.Mode == control.Drain || s.Exhausted(); waits && s.open.bytes > 0 {
		s.requestCheckpoint()
	}
}

func (s *spout) EndTurn(orders *control.Orders) time.Time {
	if s.copies != nil {
		s.followCopies(orders)
	}
	return s.volatile.recheckAt
}

func (s *spout) Rest() (time.Time, measure.Activity) {
	if s.full {
		return system.Never, measure.ForCheckpoint
	}
	return system.Never, measure.Idle
}

func (s *spout) Pending(orders *control.Orders) exec.Pending {
	if s.ids > 0 || s.replaying(orders) {
		return exec.Records
	}
	return exec.Nothing
}

// capture notes the tasks' positions and state, and sends a checkpoint's barrier.
func (s *spout) capture(id uint64) {
	c := s.snapshotter.NewCapture(s.Layout, id)
	var err error
	c.Positions, err = s.AskPositions()
	if err != nil {
		// With older positions, the checkpoint would have the records since then counted again.
		rollBackFor(s.Executor, "%s could not give its positions", err)
	}
	if !s.captureState(c) {
		return
	}
	maps.DeleteFunc(c.Positions, func(split, position string) bool {
		old, known := s.sent[split]
		return known && old == position
	})
	maps.Copy(s.sent, c.Positions)
	c.Times = s.SaveTimes()
	s.Out.SendBarrier(id)
	emitted := s.Out.Emitted()
	c.Counts = metrics.Counts{Emitted: emitted, Acked: emitted}

	s.open.checkpoint, s.open.emitted, s.open.positions = id, emitted, maps.Clone(c.Positions)
	s.mu.Lock()
	s.closed = append(s.closed, s.open)
	s.mu.Unlock()
	s.open = span{}
	s.pass(c)
}

// captureState fails the topology if it cannot.
func (s *spout) captureState(c *snapshot.Capture) bool {
	for _, t := range s.Tasks {
		if t.State == nil {
			continue // It is not opened while the topology only replays dead letters.
		}
		t.State.Now = s.Now.UnixMilli()
		t.State.Tidy()
		c.Cover.SpoutState = c.Cover.SpoutState || !t.State.Empty()
		if err := s.kept[t].capture(c); err != nil {
			t.Report(err)
			s.Broken = true
			return false
		}
	}
	return true
}

// ackCommitted queues the acks of the records that committed checkpoints cover.
func (s *spout) ackCommitted() {
	s.volatile.recheckAt = system.Never
	for len(s.closed) > 0 && s.closed[0].checkpoint <= s.released() {
		done := s.closed[0]
		s.NoteStored(done.positions)
		s.Latencies.FinishAll(&done.stamps, inspect.Uptime())
		s.count(-len(done.unacked), -done.bytes)
		for _, r := range done.unacked {
			r.task.QueueAck(r.id)
		}
		s.mu.Lock()
		s.acked = done.emitted
		s.closed = slices.Delete(s.closed, 0, 1)
		s.mu.Unlock()
	}
}

// Close tells the tasks what has become of their records.
func (s *spout) Close() {
	s.ackCommitted()
	for _, lost := range append(slices.Clone(s.closed), s.open) {
		for _, r := range lost.unacked {
			r.task.QueueFail(r.id)
		}
	}
	s.CallBack()
}

// Metrics counts a record as acked once its checkpoint is committed, even if the executor has yet to see that.
func (s *spout) Metrics(m *metrics.Component, now time.Time) {
	m.Blocking = s.blocking(now)
	s.mu.Lock()
	defer s.mu.Unlock()
	m.Acked = s.acked
	for _, closed := range s.closed {
		if closed.checkpoint <= s.checkpoints.Committed() {
			m.Acked = closed.emitted
		}
	}
	m.Emitted = max(m.Emitted, m.Acked)
	m.Pending = int(m.Emitted - m.Acked)
}
