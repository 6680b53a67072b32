package task

import (
	"cmp"
	"fmt"

	"github.com/galestream/gale/internal/host"
)

// Emit is a tuple that a bolt emits.
type Emit struct {
	host.Route
	// Values is valid until BoltEngine.Emit returns.
	Values []byte
	// InCall says that it went through the Output of the call in progress. Any other may come from any goroutine.
	InCall bool
	// Anchored says that it is anchored to the tuple being executed, and Anchors has the held tuples that it is anchored to.
	Anchored bool
	Anchors  []Claim
	// Revocable says that, in a topology with checkpoints, it is dropped if its call fails.
	Revocable bool
	// If the task is traced, Origin is that of the tuples which the emit follows from. Orphan says instead that it
	// follows from none, or from those of several splits.
	Origin host.Origin
	Orphan bool
	// Receivers, if set, is to have the ids of the receiving tasks appended.
	Receivers *[]int
}

// boltRunner implements host.Runner.
type boltRunner struct{ *Bolt }

func (t boltRunner) Emit(call *host.Call, route host.Route, extra *host.Extra, values []byte) error {
	if err := t.CheckRoute(route); err != nil {
		return err
	}
	if t.eventTime != nil {
		scratch := &t.converted
		if call.Shared {
			scratch = new([]byte)
		}
		timed, err := t.eventTime.Read(scratch, int(route.Stream), values)
		if err != nil {
			return err
		}
		values = timed
	}
	e := Emit{Route: route, Values: values, InCall: !call.Shared}
	if e.InCall {
		t.spill()
		t.emitted = true
		e.Revocable = t.executing || t.stateful()
	}
	if e.InCall && t.executing {
		e.Anchored = !route.Untracked
	}
	if !e.InCall && t.buffering.watched && (extra == nil || len(extra.Anchors) == 0) {
		t.buffering.loose.Store(true)
	}
	var err error
	switch {
	case extra != nil:
		err = t.emitWith(e, extra)
	case t.traced && !t.SharesOutput():
		// With no hold, there is no other goroutine to keep out.
		t.trace(&e, nil)
		err = t.engine.Emit(e)
	case t.traced:
		err = t.emitWith(e, &host.Extra{})
	default:
		err = t.engine.Emit(e)
	}
	t.engine.AwaitRoom()
	return err
}

func (t *Bolt) emitWith(e Emit, extra *host.Extra) error {
	if extra.ID != nil {
		return fmt.Errorf("%s gave a tuple an id, which only a spout can do", t.Component())
	}
	e.Receivers = extra.Receivers
	t.holdsMu.Lock()
	defer t.holdsMu.Unlock()
	for _, anchor := range extra.Anchors {
		h := anchor.(*hold)
		if h.task != t {
			return fmt.Errorf("%s anchored an emit to a tuple that another task holds", t.Component())
		}
		if h.settled {
			return fmt.Errorf("%s anchored an emit to a held tuple too late: %w", t.Component(), host.ErrSettled)
		}
		e.Anchors = append(e.Anchors, h.claim)
	}
	if t.traced {
		t.trace(&e, extra.Anchors)
	}
	return t.engine.Emit(e)
}

func (t boltRunner) Mistake(call *host.Call, extra *host.Extra, err error) {
	for i := 0; extra != nil && i < len(extra.Anchors); i++ {
		extra.Anchors[i].(*hold).noteMistake(err)
	}
	if call.Shared {
		t.Report(err)
		return
	}
	t.watched = true
	t.mistake = cmp.Or(t.mistake, err)
}
