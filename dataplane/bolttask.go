package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/host"
)

// boltTask is the host.Runner of one bolt instance.
type boltTask struct {
	task
	bolt     *bolt
	code     topology.Bolt
	executed atomic.Uint64

	// eventful says that the call in progress has held its tuple or made a mistake.
	eventful bool
	mistake  error

	// flushed and finished are the task's progress when Flush and Finish last succeeded.
	flushed, finished uint64

	// These are under the outbox's lock. unacked counts the executed tuples that failed or are still held.
	unacked int64
	failed  uint64
	health  ack.Health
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
	var roots []ack.Root
	anchoredToInput := !call.Shared && !route.Untracked
	if anchoredToInput {
		roots = b.cursor.Roots
	}
	source := frame.NewSource(t.id, int(route.Stream))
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
		b.xor ^= edges
	}
	return err
}

// emitAnchored sends a tuple into the trees of the held tuples that it names, as well as into roots.
// The new edges go into each tree once, through the first anchor that is in it.
func (t *boltTask) emitAnchored(s *stream, source frame.Source, chosen choices, roots []ack.Root, extra *host.Extra, values []byte) (uint64, error) {
	if extra.ID != nil {
		return 0, fmt.Errorf("%s gave a tuple an id, which only a spout can do", t.Component())
	}
	all := slices.Clone(roots)
	seen := make(map[ack.Root]bool, len(extra.Anchors))
	for _, root := range roots {
		seen[root] = true
	}
	var carriers []*uint64
	for _, anchor := range extra.Anchors {
		h, ok := anchor.(*hold)
		switch {
		case !ok || h.task.bolt != t.bolt:
			return 0, fmt.Errorf("%s anchored an emit to a tuple that another task holds", t.Component())
		case h.group == nil:
			return 0, fmt.Errorf("%s anchored an emit to a held tuple too late: %w", t.Component(), host.ErrSettled)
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

// Reject implements host.Runner.
func (t *boltTask) Reject(call *host.Call, extra *host.Extra, err error) {
	if extra != nil {
		for _, anchor := range extra.Anchors {
			if h, ok := anchor.(*hold); ok {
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
func (t *boltTask) Hold(*host.Input) (host.Anchor, *host.Call) {
	t.eventful = true
	return t.bolt.holds.add(t), &t.shared
}

// invoke is like task.invoke, and counts a mistaken emit as the call's error.
func (t *boltTask) invoke(f func(topology.Output) error) error {
	err := t.task.invoke(f)
	t.Report(t.mistake)
	err, t.eventful, t.mistake = cmp.Or(err, t.mistake), false, nil
	return err
}

// conclude follows an Execute that did anything but succeed plainly.
func (t *boltTask) conclude(err error) {
	b := t.bolt
	err = cmp.Or(t.mistake, err)
	t.eventful, t.mistake = false, nil
	if err == nil {
		// The tuple is held, and counts as acked when its hold is.
		b.out.mu.Lock()
		t.unacked++
		b.out.mu.Unlock()
		return
	}
	f := t.failure(err, len(b.cursor.Roots) > 0)
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	t.unacked++
	t.count(&f)
	for _, root := range b.cursor.Roots {
		b.acks.fail(root, b.xor, f)
	}
	b.xor = 0
}

// failure reports why a tuple failed, and describes it for the spout. It must not have the outbox's lock.
func (t *boltTask) failure(err error, tracked bool) ack.Failure {
	t.Report(err)
	f := ack.Failure{
		Component: t.Component(), Task: t.id, Error: message(err),
		Transient: topology.IsTransient(err), BadRecord: topology.IsBadRecord(err), Mistake: errors.As(err, new(host.Misuse)),
	}
	if !tracked && t.bolt.component.afterVolatile {
		t.bolt.run.restart(control.Restart{
			Reason: fmt.Sprintf("%s failed a result that cannot be replayed: %s", f.Component, f.Error),
			Blame:  blameFor(f),
		})
	}
	return f
}

// count needs the outbox's lock.
func (t *boltTask) count(f *ack.Failure) {
	t.failed++
	t.health.Fail(t.successes(), f)
}
