package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// boltTask is the host.Runner of one bolt instance.
type boltTask struct {
	_ cpu.CacheLinePad
	task
	bolt     *bolt
	code     topology.Bolt
	executed atomic.Uint64

	// eventful says that the call in progress has held its tuple, staged an emit or made a mistake.
	eventful bool
	mistake  error
	// invoking says that it is not an Execute, and irrevocable that some of its emits could not be held back.
	invoking, irrevocable bool
	// emitted says that such a call has emitted.
	emitted bool
	// attempt and retrying are the tuple's, if it has them. ackedAt is the task's progress at its last ack of a held tuple.
	attempt  *attempt
	retrying *ack.Record
	ackedAt  atomic.Uint64

	// These are the task's progress when Flush and Finish last succeeded, when it last came to the end of its
	// input, and when the timers of each clock were last expedited.
	flushed, finished, ended uint64
	expedited                [2]uint64
	// stirred says that it has had a tick or a timer since the Flush of the last checkpoint.
	stirred bool
	// watermark is its store's, short of the end of time.
	watermark                    int64
	timerFailures, timerAttempts int
	timerRetryAt                 time.Time
	// jumped is the time of the latest timer in processing time that has fired, which at the end of the input is in the future.
	jumped atomic.Int64

	// These are set in a topology with checkpoints.
	ownKey    []byte
	unsettled *state.Cells[storedInput]
	sink      sink

	// These are under the outbox's lock. unacked counts the executed tuples that failed or are still held.
	unacked int64
	failed  uint64
	health  ack.Health
	_       cpu.CacheLinePad
}

// successes needs the outbox's lock. A held tuple may be acked before its Execute has returned.
func (t *boltTask) successes() uint64 { return uint64(max(0, int64(t.executed.Load())-t.unacked)) }

// progress is never 0, and grows with each tuple.
func (t *boltTask) progress() uint64 { return 1 + t.executed.Load() }

// catchUp calls a method that the task may have, unless it has succeeded since the last tuple. It reports whether it now has.
func catchUp[T any](t *boltTask, at *uint64, method func(T, topology.Output) error) bool {
	if code, has := t.code.(T); has && *at != t.progress() {
		if t.Context().Err() != nil || t.invoke(func(out topology.Output) error { return method(code, out) }) != nil {
			return false
		}
		*at = t.progress()
	}
	return true
}

// Emit implements host.Runner.
func (t *boltTask) Emit(call *host.Call, route host.Route, extra *host.Extra, values []byte) error {
	b := t.bolt
	s := &b.streams[route.Stream]
	chosen, err := s.choose(t.id, int(route.Task), values)
	if err != nil {
		return err
	}
	if b.run.debug {
		t.debug(s, values)
	}
	if !call.Shared && t.invoking {
		t.emitted = true
	}
	if s.time >= 0 {
		t.observe(s, call, extra, values)
	}
	if !call.Shared && call.HasStaged() {
		t.unstage()
	}
	source := frame.NewSource(t.id, int(route.Stream))
	if b.exact != nil {
		return t.emitExactly(call, route, extra, emit{stream: s, chosen: chosen, source: source}, values)
	}
	var roots []ack.Root
	anchoredToInput := !call.Shared && !route.Untracked
	if anchoredToInput {
		roots = b.cursor.Roots
	}
	var edges uint64
	b.out.mu.Lock()
	if extra == nil {
		edges = s.send(b.out, source, chosen, roots, values)
	} else {
		edges, err = t.emitAnchored(s, source, chosen, roots, extra, values)
	}
	if b.out.backlog.Load() > 0 {
		b.out.awaitRoom()
	}
	b.out.mu.Unlock()
	if len(roots) > 0 {
		b.cursor.XOR ^= edges
	}
	return err
}

// briskStaged is how many bytes a call in a brisk batch emits before any is sent.
const briskStaged = 4 << 10

func (t *boltTask) staging() host.Staging {
	b := t.bolt
	staging := host.Staging{Limit: briskStaged, Spill: t.unstage}
	for i := range b.streams {
		s := &b.streams[i]
		staging.Fields = append(staging.Fields, len(s.Fields))
		if len(s.Fields) == 0 || s.direct || s.custom || s.time >= 0 || b.run.debug {
			staging.Fields[i] = -1
		}
	}
	return staging
}

// mayStage is false for a task with other Outputs than its call's, whose emits would overtake those that are staged.
func (t *boltTask) mayStage() bool {
	return t.bolt.exact != nil || t.bolt.brisk && !t.sharedInUse.Load()
}

// sendStaged sends the plain emits of the call, anchored to its tuple.
func (t *boltTask) sendStaged() {
	b := t.bolt
	b.out.mu.Lock()
	b.cursor.XOR ^= b.sendStaged(&t.task, b.cursor.Roots)
	if b.out.backlog.Load() > 0 {
		b.out.awaitRoom()
	}
	b.out.mu.Unlock()
}

// unstage deals with the plain emits of a call whose outcome is not yet known.
func (t *boltTask) unstage() {
	if t.bolt.exact == nil {
		t.sendStaged()
		return
	}
	emits, values, start := t.call.Unstage()
	for _, e := range emits {
		t.holdBack(emit{stream: &t.bolt.streams[e.Stream], source: frame.NewSource(t.id, int(e.Stream))}, values[start:e.End])
		start = int(e.End)
	}
}

// emitAnchored sends a tuple into the trees of the held tuples that it names, as well as into roots.
// The new edges go into each tree once, through the first anchor that is in it.
func (t *boltTask) emitAnchored(s *stream, source frame.Source, chosen choices, roots []ack.Root, extra *host.Extra, values []byte) (uint64, error) {
	if extra.ID != nil {
		return 0, errBoltID(t)
	}
	all := slices.Clone(roots)
	seen := make(map[ack.Root]bool, len(extra.Anchors))
	for _, root := range roots {
		seen[root.Own()] = true
	}
	var carriers []*uint64
	for _, anchor := range extra.Anchors {
		h, ok := anchor.(*hold)
		switch {
		case !ok || h.task.bolt != t.bolt:
			return 0, errForeignAnchor(t)
		case h.group == nil:
			return 0, errLateAnchor(t)
		}
		for i := range h.claims {
			if claim := &h.claims[i]; !seen[claim.root] {
				seen[claim.root] = true
				all, carriers = append(all, claim.root), append(carriers, &claim.xor)
			}
		}
	}
	if len(all) > frame.MaxRoots {
		return 0, fmt.Errorf("%s anchored an emit to %d trees; the limit is %d", t.Component(), len(all), frame.MaxRoots)
	}
	out := t.bolt.out
	out.receivers = extra.Receivers
	edges := s.send(out, source, chosen, all, values)
	out.receivers = nil
	for _, xor := range carriers {
		*xor ^= edges
	}
	return edges, nil
}

func errBoltID(t *boltTask) error {
	return fmt.Errorf("%s gave a tuple an id, which only a spout can do", t.Component())
}

func errForeignAnchor(t *boltTask) error {
	return fmt.Errorf("%s anchored an emit to a tuple that another task holds", t.Component())
}

func errLateAnchor(t *boltTask) error {
	return fmt.Errorf("%s anchored an emit to a held tuple too late: %w", t.Component(), host.ErrSettled)
}

// Reject implements host.Runner.
func (t *boltTask) Reject(call *host.Call, extra *host.Extra, err error) {
	if extra != nil {
		for _, anchor := range extra.Anchors {
			if h, ok := anchor.(interface{ condemn(error) }); ok {
				h.condemn(err)
			}
		}
	}
	if call.Shared {
		t.Report(err)
	} else {
		t.eventful, t.mistake = true, cmp.Or(t.mistake, err)
	}
}

// Hold implements host.Runner.
func (t *boltTask) Hold(kept *host.Input) (host.Anchor, *host.Call) {
	b := t.bolt
	t.eventful = true
	if b.exact == nil {
		if t.call.HasStaged() {
			t.sendStaged()
		}
		t.call.Staging.On = false
		return b.holds.add(t), t.share()
	}
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	a := t.currentAttempt(kept)
	a.claims++
	return &grip{attempt: a}, &t.shared
}

// invoke is like task.invoke, and counts a mistaken emit as the call's error.
func (t *boltTask) invoke(f func(topology.Output) error) error {
	t.invoking, t.bolt.invoked, t.emitted = true, true, false
	t.ackedAt.Store(0)
	t.call.Staging.On = false
	err := t.task.invoke(f)
	t.Report(t.mistake)
	err = cmp.Or(err, t.mistake)
	if err != nil {
		t.undoCall(err, t.progress())
	} else {
		t.keepCall()
	}
	t.invoking, t.eventful, t.mistake = false, false, nil
	t.ackedAt.Store(0)
	return err
}

// conclude follows an Execute that did anything but succeed plainly.
func (t *boltTask) conclude(err error) {
	b := t.bolt
	if t.mistake != nil {
		err, t.mistake = t.mistake, nil
	}
	if t.call.HasStaged() {
		t.unstage()
	}
	before := t.progress()
	b.count()
	t.executed.Add(1)
	if t.retrying == nil {
		b.edge.received.Add(1)
	}
	t.eventful, b.tuples = false, b.tuples+1
	if b.exact != nil {
		t.concludeExactly(err, before)
		return
	}
	if err == nil {
		t.store.Keep()
		// The tuple is held, and counts as acked when its hold is.
		b.out.mu.Lock()
		t.unacked++
		b.out.mu.Unlock()
		return
	}
	t.store.Undo()
	f := t.failure(err)
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	t.unacked++
	t.count(&f)
	for _, root := range b.cursor.Roots {
		b.acks.fail(root, b.cursor.XOR, f)
	}
	b.cursor.XOR = 0
}

// failure reports why a tuple failed, and describes it for the spout. It must not have the outbox's lock.
func (t *boltTask) failure(err error) ack.Failure {
	t.Report(err)
	return ack.Failure{
		Component: t.Component(), Task: t.id, Error: message(err),
		Transient: topology.IsTransient(err), BadRecord: topology.IsBadRecord(err), Mistake: errors.As(err, new(host.Misuse)),
	}
}

// count needs the outbox's lock.
func (t *boltTask) count(f *ack.Failure) {
	t.failed++
	t.health.Fail(t.successes(), f)
}
