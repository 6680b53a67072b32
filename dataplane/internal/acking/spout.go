package acking

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"golang.org/x/sys/cpu"
)

// spout implements exec.SpoutGuarantee.
type spout struct {
	_ cpu.CacheLinePad
	*exec.Spout
	ledger *ack.Ledger
	// shared has the edges that have been sent into the shared tree that is open.
	shared frame.Ack
	// run counts the records in a row that a shuffle has been told to send to one task. It takes whole trees, up to longestRun.
	run, longestRun int
	// acker is the index of its own, and widest the most tasks that a bolt which reads from it has.
	acker, widest int
	// getsFailures says that a task is a Failer or a Dropper. Its records share no tree, since it would be
	// told that one had failed when another timed out.
	getsFailures bool
	// handedBack says, for each task, that it may have failed records to emit again.
	handedBack []bool
	// losses is the guarantee's, of which lossesSeen have been acted on.
	losses     *atomic.Uint64
	lossesSeen uint64

	positions positions
	letters   letters
	replay    replay

	// counts belongs to the executor, and published is its copy for other goroutines.
	counts      metrics.Component
	publishedMu sync.Mutex
	published   metrics.Component
	_           cpu.CacheLinePad
}

func newSpout(executor *exec.Spout, losses *atomic.Uint64) *spout {
	s := &spout{Spout: executor, widest: 1, handedBack: make([]bool, len(executor.Tasks)), losses: losses, lossesSeen: losses.Load()}
	e := s.Epoch
	s.acker = ackerFor(e, s.Layout.ID)
	for _, bolt := range e.Components {
		if bolt.Reads[s.Component.ID] != nil {
			s.widest = max(s.widest, bolt.TaskCount())
		}
	}
	s.ledger = ack.NewLedger(ack.Config{
		Acker: s.acker, Spout: s.Layout.ID, Spouts: e.Bounds.Spouts, Seed: uint32(e.System.Random()),
		Timeout: e.Timeout, Limit: e.Spec.Config.MaxPending * len(s.Tasks), MaxAttempts: e.Spec.Config.MaxAttempts,
		Timed: func(stamp uint64) { s.Latencies.Finish(measure.Stamp(stamp), inspect.Uptime()) },
	})
	s.positions = positions{sent: map[string]string{}, unsent: map[string]string{}}
	s.replay.Replayer = deadletter.NewReplayer(s.Ctx, e, s.Layout, s.In.Bell)
	return s
}

// ackerFor prefers an acker in the spout's own worker, so that a tree starts and ends without a hop.
func ackerFor(e *epoch.Epoch, spout int) int {
	var near []int
	placement := e.Placement()
	for i := range e.Bounds.Ackers {
		if placement[e.FirstAcker+i] == placement[spout] {
			near = append(near, i)
		}
	}
	if len(near) > 0 {
		return near[spout%len(near)]
	}
	return spout % max(1, e.Bounds.Ackers)
}

func (s *spout) Open(t *exec.SpoutTask) bool {
	opened := t.OpenFrom(nil)
	s.getsFailures = s.getsFailures || t.Failer != nil || t.Dropper != nil
	return opened
}

func (s *spout) BeginTurn(orders *control.Orders) { s.replayLetters(orders) }

func (s *spout) EndTurn(orders *control.Orders) time.Time {
	s.takeBack(orders)
	wakeAt := s.saveReplay(orders)
	wakeAt = system.Earliest(wakeAt, s.savePositions(s.Over(orders) && s.allFinished(orders)))
	wakeAt = system.Earliest(wakeAt, s.storeLetters())
	s.publish()
	return wakeAt
}

func (s *spout) Rest() (time.Time, measure.Activity) {
	s.closeTree()
	s.publish()
	until := system.Earliest(s.storeLetters(), s.ledger.NextEvent(s.Now))
	if !s.ledger.HasRoomAnyTime() {
		return until, measure.ForAcks
	}
	return until, measure.Idle
}

func (s *spout) MayPoll() bool { return s.HasRoom() }

func (s *spout) HasRoom() bool {
	if s.ledger.HasRoomAnyTime() {
		return true
	}
	s.Now = time.Now()
	return s.ledger.HasRoomAt(s.Now)
}

func (s *spout) Emit(t *exec.SpoutTask, r *exec.Record) error {
	if r.To.Untracked {
		t.Send(&r.Route, nil, r.Values)
		s.finished(t, r.ID)
		return nil
	}
	root := s.ledger.Track(t.Place, r.To.Stream, r.To.Task, r.ID, r.Values, s.Now)
	if s.Latencies.Due() {
		s.ledger.Peek(root).Stamp = uint64(s.Latencies.Stamp(inspect.Uptime()))
	}
	s.startTree(t, root, &r.Route, r.Values)
	return nil
}

// startTree sends a record, and gives the acker its first edges. Those of a shared tree wait until that is closed.
func (s *spout) startTree(t *exec.SpoutTask, root ack.Root, route *exchange.Route, values []byte) {
	sameTree := root.Shared() && root.Tree() == s.shared.Root
	route.SameTask = sameTree || root.Shared() && s.run+ack.MaxMember <= s.longestRun
	if !route.SameTask {
		s.run = 0
	}
	s.run++
	edges := t.Send(route, []ack.Root{root}, values)
	if root.Shared() {
		if !sameTree {
			s.ackShared()
		}
		s.shared = frame.Ack{Root: root.Tree(), XOR: s.shared.XOR ^ edges}
	} else if edges != 0 {
		s.Out.Ack(frame.Ack{Root: root, XOR: edges})
	}
	if edges == 0 {
		s.acked(root.Own())
	}
}

func (s *spout) ackShared() {
	if s.shared.XOR != 0 {
		s.Out.Ack(s.shared)
	}
	s.shared = frame.Ack{}
}

// closeTree lets the shared tree complete, and decides how many records may share the next.
func (s *spout) closeTree() {
	s.ackShared()
	// A shuffle sends a run of records to one task, so each task must have several runs in flight.
	most := s.ledger.Unfinished() * len(s.Component.Executors) / (8 * s.widest)
	// Only an acker in this worker is sure to pass on a failure before the ack.
	if s.getsFailures || s.Epoch.Bounds.Ackers == 0 || !s.Out.IsLocal(s.Epoch.FirstAcker+s.acker) {
		most = 1
	}
	s.longestRun = 3 * most
	s.ledger.Share(most)
}

// allFinished reports whether every record is finished, and every replayed letter that the orders wait for.
func (s *spout) allFinished(orders *control.Orders) bool {
	return s.ledger.Unfinished() == 0 && !s.replay.unsaved() && (orders.Mode == control.Drain || !s.replay.Unreported())
}

func (s *spout) Pending(orders *control.Orders) exec.Pending {
	switch {
	case s.allFinished(orders) && s.positions.saved():
		return exec.Nothing
	case s.replay.HasNext():
		return exec.Letters
	}
	return exec.Records
}

func (*spout) Durable() bool { return true }
func (*spout) Close()        {}

// publish makes the counts visible to the worker's reports.
func (s *spout) publish() {
	s.counts.Pending = s.ledger.Unfinished()
	s.counts.BackingOff = s.ledger.BackingOff()
	s.publishedMu.Lock()
	defer s.publishedMu.Unlock()
	s.published = s.counts
}

func (s *spout) Metrics(m *metrics.Component, _ time.Time) {
	s.publishedMu.Lock()
	defer s.publishedMu.Unlock()
	*m = m.Plus(s.published)
}

// untrackedSpout is the spout of a topology with no ackers.
type untrackedSpout struct{ *spout }

func (s untrackedSpout) Emit(t *exec.SpoutTask, r *exec.Record) error {
	r.To.Untracked = true
	return s.spout.Emit(t, r)
}
