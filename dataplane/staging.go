package dataplane

import (
	"fmt"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/host"
)

// maxStaged is how many bytes of one call's emits are held back. More are sent, and then only a rollback can undo the call.
const maxStaged = 8 << 20

// emit is a tuple that waits for what it came from to succeed.
type emit struct {
	stream *stream
	chosen choices
	source frame.Source
	// fixed says that chosen has every receiver.
	fixed bool
	// end is where its values end, among those that it is kept with.
	end int
}

// send needs the outbox's lock.
func (e *emit) send(o *outbox, values []byte) {
	if e.fixed {
		e.stream.sendTo(o, e.source, e.chosen, values)
	} else {
		e.stream.send(o, e.source, e.chosen, nil, values)
	}
}

// staged is some emits. Those of the call in progress belong to the executor's goroutine.
type staged struct {
	emits  []emit
	values []byte
}

func (s *staged) add(e emit, values []byte) {
	s.values = append(s.values, values...)
	e.end = len(s.values)
	s.emits = append(s.emits, e)
}

// send needs the outbox's lock.
func (s *staged) send(o *outbox) {
	start := 0
	for i := range s.emits {
		e := &s.emits[i]
		e.send(o, s.values[start:e.end])
		start = e.end
	}
}

func (s *staged) reset() {
	s.emits, s.values = s.emits[:0], s.values[:0]
	if cap(s.values) > maxStaged/8 {
		*s = staged{}
	}
}

// emitExactly holds a tuple back until the call, and the held tuples that it is anchored to, have succeeded.
func (t *boltTask) emitExactly(call *host.Call, route host.Route, extra *host.Extra, e emit, values []byte) error {
	b := t.bolt
	if extra != nil || call.Shared || t.invoking && !b.component.Declared.Stateful {
		if sent, err := t.emitAside(call, route, extra, &e, values); sent || err != nil {
			return err
		}
	}
	t.holdBack(e, values)
	return nil
}

func (t *boltTask) holdBack(e emit, values []byte) {
	x := t.bolt.exact
	t.eventful = true
	x.staged.add(e, values)
	if len(x.staged.values)+32*len(x.staged.emits) > maxStaged {
		t.irrevocable = true
		x.sendStaged()
	}
}

// emitAside deals with the emits that do not just follow their call, and reports whether this was one.
func (t *boltTask) emitAside(call *host.Call, route host.Route, extra *host.Extra, e *emit, values []byte) (sent bool, err error) {
	b := t.bolt
	attempts := &b.exact.attempts
	if extra == nil {
		extra = new(host.Extra)
	}
	if extra.ID != nil {
		return false, errBoltID(t)
	}
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	var anchors []*attempt
	for _, anchor := range extra.Anchors {
		switch g, ok := anchor.(*grip); {
		case !ok || g.task.bolt != b:
			return false, errForeignAnchor(t)
		case g.settled:
			return false, errLateAnchor(t)
		default:
			anchors = append(anchors, g.attempt)
		}
	}
	if extra.Receivers != nil {
		e.chosen, e.fixed = e.stream.fix(e.chosen, values, extra.Receivers), true
	}
	switch {
	case len(anchors) > 0:
		if !call.Shared && !t.invoking && !route.Untracked {
			anchors = append(anchors, t.currentAttempt(nil))
		}
		var one staged
		one.add(*e, values)
		attempts.tie(one, anchors)
	case call.Shared || t.invoking && !b.component.Declared.Stateful:
		attempts.noteLooseEmit()
		e.send(b.out, values)
	default:
		return false, nil
	}
	b.out.awaitRoom()
	return true, nil
}

func (x *exact) sendStaged() {
	o := x.bolt.out
	o.mu.Lock()
	x.staged.send(o)
	if o.backlog.Load() > 0 {
		o.awaitRoom()
	}
	o.mu.Unlock()
	x.staged.reset()
}

// keepCall makes the effects of a call that succeeded count.
func (t *boltTask) keepCall() {
	t.store.Keep()
	if x := t.bolt.exact; x != nil && len(x.staged.emits) > 0 {
		x.sendStaged()
	}
	t.irrevocable = false
}

// undoCall takes back the effects of a call that failed, given the task's progress before it.
func (t *boltTask) undoCall(err error, progress uint64) {
	if x := t.bolt.exact; x != nil {
		switch {
		case t.irrevocable:
			t.bolt.run.rollBack(fmt.Sprintf("a call of %s failed after emitting more than can be held back: %s", t.Component(), message(err)), blameFor(err))
		case t.ackedAt.Load() == progress && (t.store.Written() || len(x.staged.emits) > 0):
			t.bolt.run.rollBack(fmt.Sprintf("a call of %s failed after acking held tuples: %s", t.Component(), message(err)), blameFor(err))
		}
		x.staged.reset()
	}
	t.store.Undo()
	t.irrevocable = false
}
