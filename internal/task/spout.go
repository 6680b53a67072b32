package task

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"unicode/utf8"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// SpoutEngine takes the records of one spout task. Its methods are called from inside Next, and may block. An
// error from one fails the topology, since going on would lose the record.
type SpoutEngine interface {
	// Emit sends a record that has been checked. id may be nil, and receivers is as in Emit.
	Emit(route host.Route, id any, values []byte, receivers *[]int) error
	// Reject makes a dead letter of input that the spout can make no tuple of.
	Reject(id any, raw []byte, cause error) error
}

// Recovery says what becomes of a record that has failed.
type Recovery int

const (
	// Replay has Gale send the record again.
	Replay Recovery = iota
	// HandBack tells a Failer, which emits the record again itself.
	HandBack
	// Drop tells a Dropper, and gives the record up.
	Drop
)

// Spout is one task of a spout. The engine calls it from one goroutine at a time.
type Spout struct {
	Task
	// Code is nil until the task is open. The next four are the same instance, or nil if it lacks their method.
	Code    topology.Spout
	Acker   topology.Acker
	Failer  topology.Failer
	Dropper topology.Dropper
	Resumer topology.Resumer
	// Records counts the records that it has emitted or rejected.
	Records uint64
	// Mistake is the first wrong emit since Poll was last called. It is Fatal, and has been reported.
	Mistake error

	engine SpoutEngine
	// postponer is Code, if it is one.
	postponer     postponer
	recordsAtCall uint64
}

// postponer is a spout that may be given records in its other methods, and keeps them for Next.
type postponer interface{ HasUnsent() bool }

// HasUnsent reports whether Next is to be called even if the spout is paused or has ended.
func (t *Spout) HasUnsent() bool { return t.postponer != nil && t.postponer.HasUnsent() }

// Init comes before any other method.
func (t *Spout) Init(id Identity, env Env, engine SpoutEngine) {
	t.init(id, env, spoutRunner{t})
	t.engine = engine
}

var errNoRewind = errors.New("it has neither a Positions nor an Ack method, so after a failure the topology would count its records twice or miss some; " +
	"give it Positions, which may return nil if its source is live and has nothing to go back to")

// Open makes the instance. saved gives the records of its state, which only checkpoints keep, and may be nil. After
// an error that is not Fatal, Open may be called again.
func (t *Spout) Open(open func(topology.Task) (topology.Spout, error), saved func(table string) iter.Seq[state.Record]) error {
	checkpoints := t.Spec().Checkpoints()
	t.newState(saved)
	if err := t.open(func() (any, error) { return open(&t.Task) }); err != nil {
		return err
	}
	if checkpoints {
		t.State.Seal()
	}
	t.Code = t.Instance.(topology.Spout)
	t.Acker, _ = t.Code.(topology.Acker)
	t.Failer, _ = t.Code.(topology.Failer)
	t.Dropper, _ = t.Code.(topology.Dropper)
	t.Resumer, _ = t.Code.(topology.Resumer)
	t.postponer, _ = t.Code.(postponer)
	if checkpoints && t.Resumer == nil && t.Acker == nil && t.Failer == nil && t.Dropper == nil {
		return topology.Fatal(errNoRewind)
	}
	return nil
}

// Poll calls Next at most calls times, while it emits and more returns true. It returns the last call's error,
// and whether that call emitted nothing.
func (t *Spout) Poll(calls int, more func() bool) (idle bool, err error) {
	t.Mistake = nil
	err = Guard(func() error {
		for call := 1; ; call++ {
			t.recordsAtCall = t.Records
			err := t.Code.Next(topology.Output(t.Call.Output()))
			t.Call.Serial++
			idle = t.RecordsInCall() == 0
			if idle || err != nil || t.Mistake != nil || call == calls || !more() {
				return err
			}
		}
	})
	t.Call.Serial++
	return idle, err
}

// RecordsInCall counts the records of the latest call to Next.
func (t *Spout) RecordsInCall() uint64 { return t.Records - t.recordsAtCall }

// RecoveryOf says what becomes of a failed record that was emitted under an id, which may be nil.
func (t *Spout) RecoveryOf(id any) Recovery {
	switch {
	case id != nil && t.Dropper != nil:
		return Drop
	case id != nil && t.Failer != nil:
		return HandBack
	}
	return Replay
}

// Ack calls the spout's Ack, if it has one. Here and in Fail, Drop and SetActive, an error is from a panic.
func (t *Spout) Ack(id any) error { return notify(&t.Task, func(s topology.Acker) { s.Ack(id) }) }

// Fail calls the spout's Fail, if it has one.
func (t *Spout) Fail(id any) error { return notify(&t.Task, func(s topology.Failer) { s.Fail(id) }) }

// Drop calls the spout's Drop, if it has one.
func (t *Spout) Drop(id any, cause error) error {
	return notify(&t.Task, func(s topology.Dropper) { s.Drop(id, cause) })
}

// SetActive calls the spout's Activate or Deactivate, if it has them.
func (t *Spout) SetActive(active bool) error {
	if active {
		return notify(&t.Task, topology.Activator.Activate)
	}
	return notify(&t.Task, topology.Activator.Deactivate)
}

// Positions returns a copy of what the spout's Positions gives, if it has one.
func (t *Spout) Positions() (positions map[string]string, err error) {
	err = notify(&t.Task, func(s topology.Resumer) { positions = maps.Clone(s.Positions()) })
	for split, position := range positions {
		if !utf8.ValidString(split) || !utf8.ValidString(position) {
			return nil, topology.Fatal(fmt.Errorf("the position %.80q of split %.80q is not UTF-8 text", position, split))
		}
	}
	return positions, err
}

// spoutRunner implements host.SpoutRunner.
type spoutRunner struct{ *Spout }

func (t spoutRunner) Emit(call *host.Call, route host.Route, extra *host.Extra, values []byte) error {
	if call.Shared {
		return errors.New("a spout can emit only from Next; hand the record to it, and call Task.Wake")
	}
	var id any
	var receivers *[]int
	if extra != nil {
		id, receivers = extra.ID, extra.Receivers
		if len(extra.Anchors) > 0 {
			return errors.New("a spout cannot anchor its tuples")
		}
		if err := checkID(id); err != nil {
			return err
		}
	}
	if err := t.CheckRoute(route); err != nil {
		return err
	}
	if t.eventTime != nil {
		timed, err := t.eventTime.Read(&t.converted, int(route.Stream), values)
		if err != nil {
			tuple := topology.Tuple(View(&call.Streams[route.Stream], t.ID(), values).Tuple())
			topology.Output(call.Output()).WithID(id).Reject(fmt.Append(nil, tuple), err)
			return nil
		}
		values = timed
	}
	return t.count(t.engine.Emit(route, id, values, receivers))
}

func (t spoutRunner) Reject(id any, raw []byte, cause error) error {
	if err := checkID(id); err != nil {
		return err
	}
	if t.Spec().Config.OnFailure == topology.Halt {
		return fmt.Errorf("the record %.200q was rejected, and on_failure is halt: %s", raw, Message(cause))
	}
	return t.count(t.engine.Reject(id, raw, cause))
}

func (t *Spout) count(err error) error {
	if err == nil {
		t.Records++
	}
	return err
}

func checkID(id any) error {
	if id != nil && !reflect.ValueOf(id).Comparable() {
		return fmt.Errorf("a message id must be comparable, and this %T is not", id)
	}
	return nil
}

func (t spoutRunner) Mistake(call *host.Call, _ *host.Extra, err error) {
	err = topology.Fatal(err)
	t.Report(err)
	if !call.Shared {
		t.Spout.Mistake = cmp.Or(t.Spout.Mistake, err)
	}
}

// Hold and NewBulk are never called, since a spout is given no tuple.
func (spoutRunner) Hold(*host.Input) (host.Anchor, *host.Call) { return nil, nil }
func (spoutRunner) NewBulk() host.Bulk                         { return nil }
