package jobtest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// BoltDriver runs one task of a bolt.
type BoltDriver struct {
	driver
	bolt topology.Bolt
	// current is the tuple that Execute has been given, and nil during any other call.
	current  *Input
	held     []*Input
	tick     time.Duration
	nextTick time.Time
	// saved is the task's last checkpoint.
	saved Checkpoint
}

// Bolt opens a task of a bolt. It needs at least one From or Read option.
func Bolt(open func(topology.Task) (topology.Bolt, error), options ...Option) (*BoltDriver, error) {
	return openBolt(open, options, func(b *topology.Builder, id string) *topology.BoltNode { return b.Bolt(id, open) })
}

// BoltFunc opens a task of a bolt that is a plain function.
func BoltFunc(execute func(in topology.Tuple, out topology.Output) error, options ...Option) (*BoltDriver, error) {
	return Bolt(func(topology.Task) (topology.Bolt, error) { return topology.BoltFunc(execute), nil }, options...)
}

// UseBolt opens a task of a ready-made bolt, or returns the error of its Declare.
func UseBolt(bolt topology.BoltType, options ...Option) (*BoltDriver, error) {
	return openBolt(bolt.OpenBolt, options, func(b *topology.Builder, id string) *topology.BoltNode { return b.UseBolt(id, bolt) })
}

func openBolt(open func(topology.Task) (topology.Bolt, error), options []Option, add func(*topology.Builder, string) *topology.BoltNode) (*BoltDriver, error) {
	s, d := newSetup("bolt", options), new(BoltDriver)
	if len(s.inputs) == 0 {
		return nil, errors.New("a bolt needs an input; add the option jobtest.From or jobtest.Read")
	}
	err := d.open(s, boltRunner{d}, func(b *topology.Builder) {
		node := add(b, s.id).Parallelism(s.count).Tick(s.tick)
		if s.stateful {
			node.Stateful()
		}
		for _, stream := range s.streams {
			node.Stream(stream.Name, stream.Fields...)
		}
		for _, in := range s.inputs {
			node.Read(in.Input)
		}
	}, func() (any, error) {
		d.restore()
		defer d.task.store.Seal()
		return open(d.task)
	})
	if err != nil {
		return nil, err
	}
	if err := d.task.store.CheckOpened(); err != nil {
		return nil, errors.Join(topology.Fatal(err), d.Close())
	}
	d.task.store.Keep()
	d.bolt = d.instance.(topology.Bolt)
	d.tick = time.Duration(d.task.spec.Component(s.id).Declared.Tick)
	d.nextTick = d.task.Now().Add(d.tick)
	if _, ticks := d.bolt.(topology.Ticker); d.tick > 0 && !ticks {
		return nil, errors.Join(fmt.Errorf("%s declares a tick, but %T has no Tick method", s.id, d.bolt), d.Close())
	}
	return d, nil
}

// Feed executes one tuple from the bolt's first input. It panics as FeedFrom does.
func (d *BoltDriver) Feed(values ...any) *Input {
	first := d.task.spec.Component(d.task.Component()).Inputs[0]
	return d.FeedFrom(first.From, first.Stream, values...)
}

// FeedFrom executes one tuple from a stream of a component. A stream that the bolt does not read, or
// values that do not fit its fields, are the test's mistake and not the bolt's, so they panic.
func (d *BoltDriver) FeedFrom(component, stream string, values ...any) *Input {
	if err := d.present(component, stream, values); err != nil {
		panic("jobtest: " + err.Error())
	}
	in := &Input{task: d.task, claims: 1}
	d.task.update(in.restartTimeout)
	d.current = in
	err := d.attempt(func(out topology.Output) error { return d.bolt.Execute(topology.Tuple(d.call.Tuple()), out) })
	d.current = nil
	// The engine reuses its buffers, so a view that the bolt has kept must not stay readable here either.
	for _, value := range d.call.Values {
		clear(value)
	}
	d.task.update(func() {
		in.release(err)
		if in.outcome() == Held {
			d.held = append(d.held, in)
		}
	})
	return in
}

// present makes values the tuple of the next call.
func (d *BoltDriver) present(component, stream string, values []any) error {
	source := d.task.spec.Component(component)
	inputs := d.task.spec.Component(d.task.Component()).Inputs
	read := slices.IndexFunc(inputs, func(in topology.Input) bool { return in.From == component && in.Stream == stream })
	if read < 0 {
		return fmt.Errorf("%s does not read stream %q of %q", d.task.Component(), stream, component)
	}
	fields := source.Declared.Streams[source.StreamIndex(stream)].Fields
	if len(values) != len(fields) {
		return fmt.Errorf("fed %d values, but stream %q of %s has the fields %q", len(values), stream, component, fields)
	}
	encoded := make([][]byte, len(values))
	for i, value := range values {
		var err error
		encoded[i], err = wire.AppendAny(nil, value)
		if err != nil {
			return fmt.Errorf("cannot feed field %q: %w", fields[i], err)
		}
	}
	d.call.Stream = inputs[read].Present(host.Stream{Component: component, Name: stream, Fields: fields})
	d.call.Task, d.call.Values = d.task.Tasks(component)[0], encoded
	return nil
}

// Advance moves the clock forward. On the way it fires each Tick and each timer that falls due, and fails with
// ErrTimedOut the inputs held for too long. It returns the errors of the calls.
func (d *BoltDriver) Advance(by time.Duration) error {
	var errs []error
	end := d.task.Now().Add(by)
	for d.tick > 0 && !d.nextTick.After(end) {
		now := d.nextTick
		d.nextTick = now.Add(d.tick)
		errs = append(errs, d.setClock(now))
		errs = append(errs, d.attempt(func(out topology.Output) error { return d.bolt.(topology.Ticker).Tick(now, out) }))
	}
	return errors.Join(append(errs, d.setClock(end))...)
}

func (d *BoltDriver) setClock(now time.Time) error {
	d.task.update(func() {
		d.task.now = now
		d.held = slices.DeleteFunc(d.held, func(in *Input) bool {
			if now.After(in.deadline) {
				in.fail(ErrTimedOut)
			}
			return in.outcome() != Held
		})
	})
	d.task.store.Now = now.UnixMilli()
	defer d.task.store.Tidy()
	return d.fireTimers()
}

// Flush calls the bolt's Flush, if it has one.
func (d *BoltDriver) Flush() error {
	if flusher, ok := d.bolt.(topology.Flusher); ok {
		return d.attempt(flusher.Flush)
	}
	return nil
}

// Finish ends the input: it fires every timer, and calls the bolt's Finish once, if it has one.
func (d *BoltDriver) Finish() error {
	if err := d.SetWatermark(topology.EndOfTime); err != nil {
		return err
	}
	d.task.store.Expedite(false)
	if err := d.fireTimers(); err != nil {
		return err
	}
	if finisher, ok := d.bolt.(topology.Finisher); ok {
		return d.attempt(finisher.Finish)
	}
	return nil
}

// Await is Take for a bolt that emits from its own goroutines: it first waits for at least n tuples.
func (d *BoltDriver) Await(n int) ([]Emit, error) {
	err := d.task.await(fmt.Sprintf("%d tuples", n), func() bool { return len(d.emits) >= n })
	return d.Take(), err
}

// boltRunner implements host.Runner, apart from the driver so as to stay out of its API.
type boltRunner struct{ *BoltDriver }

func (r boltRunner) Emit(call *host.Call, route host.Route, extra *host.Extra, values []byte) error {
	e, err := r.newEmit(route, extra, values)
	if err != nil {
		return err
	}
	if !call.Shared && r.current != nil && !route.Untracked {
		e.Anchors = append(e.Anchors, r.current)
	}
	r.task.update(func() {
		for _, h := range holdsOf(extra) {
			if h.settled {
				err = fmt.Errorf("%s anchored an emit to a held tuple: %w", call.Receiver, host.ErrSettled)
				return
			}
			if !slices.Contains(e.Anchors, h.input) {
				e.Anchors = append(e.Anchors, h.input)
			}
		}
		e.Tracked = len(e.Anchors) > 0 && r.task.spec.Ackers() > 0
		r.emits = append(r.emits, e)
	})
	return err
}

func (r boltRunner) Reject(call *host.Call, extra *host.Extra, err error) {
	r.task.Report(err)
	r.task.update(func() {
		if !call.Shared && r.current != nil {
			r.current.fail(err)
		}
		for _, h := range holdsOf(extra) {
			h.input.fail(err)
		}
	})
}

func (r boltRunner) Hold(*host.Input) (host.Anchor, *host.Call) {
	r.task.update(func() { r.current.claims++ })
	return &hold{input: r.current}, &r.task.shared
}

func holdsOf(extra *host.Extra) []*hold {
	if extra == nil {
		return nil
	}
	holds := make([]*hold, len(extra.Anchors))
	for i, anchor := range extra.Anchors {
		holds[i] = anchor.(*hold)
	}
	return holds
}
