package dataplane

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// spoutTask is the host.Runner of one spout instance.
type spoutTask struct {
	_ cpu.CacheLinePad
	task
	spout *spout
	// place is its index within the executor.
	place   int
	code    topology.Spout
	acker   topology.Acker
	failer  topology.Failer
	dropper topology.Dropper

	emits, emitsAtCall uint64
	exhausted          bool
	failures           int
	// hasLoans says that it may have failed records to emit again.
	hasLoans bool
	// copied says that the spout's copies has its records.
	copied bool
	// pollAt is when to call Next again, or zero for at once.
	pollAt, idleSince time.Time
	_                 cpu.CacheLinePad
}

// Emit implements host.Runner.
func (t *spoutTask) Emit(call *host.Call, route host.Route, extra *host.Extra, values []byte) error {
	if call.Shared {
		return errors.New("a spout can emit only from Next; hand the record to it, and call Task.Wake")
	}
	var id any
	var receivers *[]int
	if extra != nil {
		receivers = extra.Receivers
		id = extra.ID
		if len(extra.Anchors) > 0 {
			return errors.New("a spout cannot anchor its tuples")
		} else if id != nil && !reflect.ValueOf(id).Comparable() {
			return fmt.Errorf("a message id must be comparable, and this %T is not", id)
		}
	}
	s := t.spout
	if !s.room() || t.emits-t.emitsAtCall > burst {
		t.awaitTurn()
		if len(s.callbacks) > maxCallbacks || s.receipts != nil && len(s.receipts.open.acks) > maxCallbacks {
			return fmt.Errorf("over %d acks are waiting for Next to return; emit fewer records in one call", maxCallbacks)
		}
		if s.ctx.Err() != nil {
			return nil
		}
	}
	return t.emit(route, id, values, receivers)
}

// maxCallbacks bounds the calls to Ack and Fail that one call to Next can hold up.
const maxCallbacks = 1 << 22

// awaitTurn does the executor's work from inside an emit, since one call to Next may emit any amount.
// It waits for room and, in a long call, for the end of a pause.
func (t *spoutTask) awaitTurn() {
	s := t.spout
	paused := func() bool { return t.emits-t.emitsAtCall > burst && s.run.orders.Load().Mode == control.Pause }
	for s.ctx.Err() == nil {
		if len(s.in.bell) > 0 {
			s.waited = true
			s.service()
		}
		if s.room() && !paused() {
			return
		}
		s.waited = true
		s.publish()
		s.rest(s.letters.bury())
		s.service()
	}
}

// emit sends a new tuple, for which there is room.
func (t *spoutTask) emit(route host.Route, id any, values []byte, receivers *[]int) error {
	s := t.spout
	chosen, err := s.streams[route.Stream].choose(t.id, int(route.Task), values)
	if err != nil {
		return err
	}
	t.emits++
	var root ack.Root
	switch {
	case s.tracking && !route.Untracked:
		root = s.ledger.Track(t.place, route.Stream, route.Task, id, values, s.now)
		if s.latencies.Due() {
			s.ledger.Peek(root).Stamp = uint64(s.latencies.Stamp(uptime()))
		}
	case s.receipts != nil && !route.Untracked:
		s.receipts.add(t, id, len(values))
		if s.latencies.Due() {
			s.receipts.open.stamps.Add(s.latencies.Stamp(uptime()))
		}
		if t.copied && id != nil {
			s.copies.add(s, route, values)
		}
	default:
		s.finished(t, id)
	}
	if stream := &s.streams[route.Stream]; stream.time >= 0 {
		if at, ok := stream.timeOf(values); ok {
			t.splits.current.Observe(at, s.now.UnixMilli())
		}
	}
	t.send(root, route.Stream, chosen, values, receivers)
	return nil
}

// send starts a tree, or sends an untracked tuple if root is 0.
func (t *spoutTask) send(root ack.Root, stream int16, chosen choices, values []byte, receivers *[]int) {
	s, out := t.spout, &t.spout.streams[stream]
	if s.run.debug {
		t.debug(out, values)
	}
	roots := []ack.Root{root}
	if root == 0 {
		roots = nil
	}
	s.out.mu.Lock()
	s.out.receivers, s.out.sameTree = receivers, root.Shared() && root.Tree() == s.joined.Root
	edges := out.send(s.out, frame.NewSource(t.id, int(stream)), chosen, roots, values)
	s.out.receivers = nil
	if root.Shared() {
		if root.Tree() != s.joined.Root {
			s.ackJoined()
		}
		s.joined = frame.Ack{Root: root.Tree(), XOR: s.joined.XOR ^ edges}
	} else if edges != 0 {
		s.acks.ack(root, edges)
	}
	s.out.mu.Unlock()
	if edges == 0 && root != 0 {
		s.acked(root.Own())
	}
}

// Reject implements host.Runner. The record is not in the ledger, so going on would lose it.
func (t *spoutTask) Reject(call *host.Call, _ *host.Extra, err error) {
	t.Report(topology.Fatal(err))
	if !call.Shared {
		t.spout.broken = true
	}
}

// Hold implements host.Runner. A spout is given no tuple that it could hold.
func (t *spoutTask) Hold(*host.Input) (host.Anchor, *host.Call) { return nil, nil }
