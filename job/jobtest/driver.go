package jobtest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Emit is a tuple that the task emitted.
type Emit struct {
	Stream string
	// Task is the target of a direct emit, or 0.
	Task int
	// Values are as topology.Value.Any gives them, so an int arrives as an int64.
	Values []any
	// Tracked says whether a failure downstream would lead to a replay.
	Tracked bool
	// Anchors are the inputs that a bolt's tuple is anchored to.
	Anchors []*Input
	// ID is the id that a spout gave the tuple, if any.
	ID any
}

// Values returns the values of each tuple, for comparing with what is expected.
func Values(emits []Emit) [][]any {
	var values [][]any
	for _, e := range emits {
		values = append(values, e.Values)
	}
	return values
}

// driver is what the drivers of spouts and bolts share.
type driver struct {
	task     *task
	call     host.Call
	instance any
	closed   bool
	emits    []Emit // guarded by task.mu
}

// open builds the topology, and then has newInstance open the task.
func (d *driver) open(s *setup, runner host.Runner, add func(*topology.Builder), newInstance func() (any, error)) error {
	if s.index < 0 || s.index >= s.count {
		return fmt.Errorf("there is no task %d among %d", s.index, s.count)
	}
	spec, err := s.build(add)
	if err != nil {
		return err
	}
	component := spec.Component(s.id)
	d.call = host.Call{
		Input:   host.Input{Receiver: s.id, Runner: runner},
		Default: int16(component.StreamIndex(topology.DefaultStream)),
	}
	for _, stream := range component.Declared.Streams {
		d.call.Streams = append(d.call.Streams, host.Stream{Component: s.id, Name: stream.Name, Fields: stream.Fields})
	}
	d.task = newTask(s, spec)
	d.task.shared = d.call
	d.task.shared.Shared = true
	err = protect(func() (err error) {
		d.instance, err = newInstance()
		if err == nil && d.instance == nil {
			return fmt.Errorf("opening %s returned neither an instance nor an error", s.id)
		}
		return err
	})
	if err != nil {
		d.instance = nil
		return errors.Join(err, d.Close())
	}
	return nil
}

// invoke makes one call into the instance, after which the handles that it was given are stale.
func (d *driver) invoke(f func(out topology.Output) error) error {
	if d.closed {
		panic("jobtest: the task is closed")
	}
	defer func() { d.call.Serial++ }()
	return protect(func() error { return f(topology.Output(d.call.Output())) })
}

// newEmit decodes an emit, and checks its route against the stream's subscribers.
func (d *driver) newEmit(route host.Route, extra *host.Extra, values []byte) (Emit, error) {
	s := d.task.setup
	e := Emit{Stream: d.call.Streams[route.Stream].Name, Task: int(route.Task)}
	var targets []int
	for _, r := range s.receivers {
		if cmp.Or(r.stream, topology.DefaultStream) == e.Stream {
			targets = append(targets, d.task.Tasks(r.id)...)
		}
	}
	switch {
	case e.Task == 0 && len(targets) > 0:
		return e, fmt.Errorf("%s emitted on the direct stream %q without naming a task", s.id, e.Stream)
	case e.Task != 0 && !slices.Contains(targets, e.Task):
		return e, fmt.Errorf("%s emitted directly to task %d, which does not read stream %q with the direct grouping", s.id, e.Task, e.Stream)
	}
	// Only direct subscribers exist around a driver.
	if extra != nil && extra.Receivers != nil && e.Task != 0 {
		*extra.Receivers = append(*extra.Receivers, e.Task)
	}
	for len(values) > 0 {
		var value []byte
		value, values = wire.Cut(values)
		e.Values = append(e.Values, wire.ToAny(value))
	}
	return e, nil
}

// Task returns what the instance was opened with, for its metrics, its clock and the ids of tasks.
func (d *driver) Task() topology.Task { return d.task }

// Take returns the tuples emitted since the last Take.
func (d *driver) Take() []Emit {
	var emits []Emit
	d.task.update(func() { emits, d.emits = d.emits, nil })
	return emits
}

// Message is what the task passed to Task.Send.
type Message struct {
	Task int
	Body []byte
}

// Sent returns the messages sent so far.
func (d *driver) Sent() []Message {
	d.task.mu.Lock()
	defer d.task.mu.Unlock()
	return slices.Clone(d.task.sent)
}

// Instance returns the spout or bolt.
func (d *driver) Instance() any { return d.instance }

// Reported returns what the status would show so far: what was given to Task.Report, the errors of
// Task.Go, and mistakes such as a wrong emit or a second ack.
func (d *driver) Reported() []error {
	d.task.mu.Lock()
	defer d.task.mu.Unlock()
	return slices.Clone(d.task.reported)
}

// AwaitReport waits until there is something in Reported, and returns the first error there. If
// nothing comes, that is an error which wraps ErrImpatient.
func (d *driver) AwaitReport() error {
	if err := d.task.await("a report", func() bool { return len(d.task.reported) > 0 }); err != nil {
		return err
	}
	return d.Reported()[0]
}

// Close cancels the task's context, closes the instance if it is an io.Closer, and waits for the
// goroutines of Task.Go. A second call does nothing.
func (d *driver) Close() error {
	if d.closed {
		return nil
	}
	d.closed = true
	d.task.cancel()
	var err error
	if closer, ok := d.instance.(io.Closer); ok {
		err = protect(closer.Close)
	}
	return errors.Join(err, d.task.await("the task's goroutines to return", func() bool { return d.task.goroutines == 0 }))
}
