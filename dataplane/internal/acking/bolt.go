package acking

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// bolt implements exec.BoltGuarantee. It has little to do: the cursor gathers the acks of tuples that succeed, and
// one that fails is its spout's to replay.
type bolt struct {
	*exec.Bolt
	holds holds
	// bulks has those that may be keeping shared trees open, in the order in which they are due.
	bulks []*bulk
	// pins has the held tuples if the topology has event time.
	pins pins
	// executing is the hold of the call in progress, or nil.
	executing atomic.Pointer[hold]
	// speed is nil unless the bolt is in a chain.
	speed *exchange.Debloater
}

func newBolt(executor *exec.Bolt) exec.BoltGuarantee {
	b := &bolt{Bolt: executor, pins: pins{timeout: executor.Epoch.Timeout}}
	b.holds = holds{timeout: b.Epoch.Timeout, edges: frame.Edges(b.Epoch.System.Random())}
	if slices.ContainsFunc(b.Component.Inputs, func(in topology.Input) bool { return b.Epoch.Chained(b.Component, in) }) {
		b.speed = &exchange.Debloater{QueueTime: chainQueue}
	}
	return b
}

// A sender keeps to its partner in a chain while that has credit. So the credit is for only chainQueue of work, and a
// step that is slow is soon helped by the others.
const (
	chainQueue       = 20 * time.Millisecond
	leastChainWindow = 2 << 10
)

func (b *bolt) NewTask(t *exec.BoltTask) exec.BoltTaskGuarantee { return &boltTask{t, b} }

func (b *bolt) Receive(a exchange.Arrival, from *exec.Sender) {
	if b.speed == nil || a.Kind != frame.Tuples {
		b.Process(a, from)
		return
	}
	if window := from.Credit.Window(); b.Window(window) < window/2 {
		from.Credit.Hurry()
	}
	start, size := time.Now(), len(a.Body)
	b.Process(a, from)
	b.speed.Consumed(size, time.Since(start))
}

func (b *bolt) Window(last int) int {
	if b.speed == nil {
		return last
	}
	return max(b.speed.Window(last, exchange.FullWindow(len(b.Senders)), 1), leastChainWindow)
}

func (*bolt) Attend(time.Time) time.Time        { return system.Never }
func (*bolt) Admit(time.Time) (bool, time.Time) { return true, system.Never }
func (*bolt) MayFinish(*control.Orders) bool    { return true }
func (*bolt) Close()                            {}

// HoldBack lets the tasks see any watermark, since a bolt may hold its tuples until one comes.
func (b *bolt) HoldBack(now time.Time) (seen int64, sent *watermark.Marks) {
	return state.Forever, b.pins.earliest(now)
}

func (b *bolt) EndTurn(idle bool, now time.Time) time.Time {
	again := system.Earliest(b.detachSparse(idle, now), b.widen(idle, now))
	if b.HeldBack() {
		// Nothing else tells of a pin that times out.
		again = system.Earliest(again, now.Add(b.Epoch.Timeout/8))
	}
	return again
}

// widenBy is how many trees a spout is asked to allow for each that is held.
const widenBy = 4

// widen helps a bolt that holds tuples until it has a batch. It may be waiting for spouts that are waiting
// for acks, so they are told to allow more. A bolt that is working through what it holds asks for nothing.
func (b *bolt) widen(idle bool, now time.Time) time.Time {
	if !idle || b.holds.lastRoot == 0 {
		return system.Never
	}
	behind := slices.ContainsFunc(b.Tasks, (*exec.BoltTask).Behind)
	trees, again := b.holds.starved(behind, now)
	for i := 0; trees > 0 && i < len(b.holds.spouts); i++ {
		b.Out.Tell(frame.Widen, b.holds.spouts[i], uint64(widenBy*trees*len(b.Component.Executors)), nil)
	}
	return again
}

// MayEnd waits for held tuples that are in no tree, and so have no spout waiting for them. They get a message timeout.
func (b *bolt) MayEnd(now time.Time) (bool, time.Time) {
	left, deadline := b.holds.untrackedUntil()
	if left > 0 && now.Before(deadline) {
		return false, deadline
	}
	if left > 0 {
		b.Tasks[0].Report(fmt.Errorf("%s still holds %d untracked tuples after the message timeout", b.Component.ID, left))
	}
	return true, system.Never
}

func (b *bolt) Metrics(m *metrics.Component, now time.Time) { m.Held, m.HeldFor = b.holds.measure(now) }

func (b *bolt) fail(root ack.Root, xor uint64, f ack.Failure) {
	tellAcker(b.Executor, frame.Fail, root, frame.AppendFailure(nil, frame.Failure{XOR: xor, Failure: f}))
}

// boltTask implements exec.BoltTaskGuarantee.
type boltTask struct {
	*exec.BoltTask
	bolt *bolt
}

func (t *boltTask) Open() bool { return t.OpenFrom(task.Saved{}) }

// MayStage is false for a task with other Outputs than its call's, whose emits would overtake those that are staged.
func (t *boltTask) MayStage() bool { return t.bolt.FastPath && !t.SharesOutput() }

func (t *boltTask) Spill() { t.SendStaged() }

func (t *boltTask) Emit(e task.Emit, route exchange.Route) error {
	b := t.bolt
	var roots []ack.Root
	if e.Anchored {
		roots = b.Cursor.Roots
	}
	all, carriers := addAnchors(roots, e.Anchors)
	if len(all) > frame.MaxRoots {
		return fmt.Errorf("%s anchored an emit to %d trees; the limit is %d", t.Component(), len(all), frame.MaxRoots)
	}
	edges := b.Out.Send(&route, all, e.Values)
	for _, carrier := range carriers {
		carrier.XOR ^= edges
	}
	if len(roots) > 0 {
		b.Cursor.XOR ^= edges
	}
	return nil
}

// addAnchors adds the trees of some held tuples to roots. An emit's edges go into each tree once, through the ack of
// the first anchor that is in it: those are the carriers.
func addAnchors(roots []ack.Root, anchors []task.Claim) (all []ack.Root, carriers []*frame.Ack) {
	if len(anchors) == 0 {
		return roots, nil
	}
	all = slices.Clone(roots)
	seen := make(map[ack.Root]bool, len(anchors))
	for _, root := range roots {
		seen[root.Own()] = true
	}
	for _, anchor := range anchors {
		acks := anchor.(*hold).acks
		for i := range acks {
			if root := acks[i].Root; !seen[root] {
				seen[root] = true
				all = append(all, root)
				carriers = append(carriers, &acks[i])
			}
		}
	}
	return all, carriers
}

// Hold makes the hold a new edge in the tuple's trees, as if the tuple had emitted a child. So the tuple itself is
// acked like any other, and keeps no other record waiting in a shared tree.
func (t *boltTask) Hold(*host.Input) task.Claim {
	b := t.bolt
	if t.Call.HasStaged() {
		t.SendStaged()
	}
	t.Call.Staging.On = false
	h := &hold{task: t}
	h.acks = h.one[:0]
	edge := b.holds.edges.Next()
	for _, root := range b.Cursor.Roots {
		h.acks = append(h.acks, frame.Ack{Root: root.Own(), XOR: edge})
		if root.Shared() {
			b.Out.Ack(frame.Ack{Root: root, XOR: edge})
		}
	}
	if len(h.acks) > 0 {
		b.Cursor.XOR ^= edge
	}
	b.holds.add(h, b.Cursor.Roots)
	if b.executing.Swap(h) != nil {
		// EndCall counts only the first hold.
		t.NoteHeld()
	}
	if b.Epoch.Timed && b.Component.HasReaders {
		_, marks := b.Watermarks()
		h.pin = b.pins.add(marks, time.Now())
	}
	return h
}

// EndCall follows a tuple that has failed or is held. The latter counts as acked when its hold is.
func (t *boltTask) EndCall(o task.Outcome) {
	t.bolt.executing.Store(nil)
	if !o.Execute {
		return
	}
	t.AddUnacked(1)
	if o.Err == nil {
		return
	}
	b, failure := t.bolt, t.Failed(o.Err)
	for _, root := range b.Cursor.Roots {
		b.fail(root, b.Cursor.XOR, failure)
	}
	b.Cursor.XOR = 0
}
