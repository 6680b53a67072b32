package jobtest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Emit is a tuple that the task emitted.
type Emit struct {
	Stream string
	// Task is the target of a direct emit, or 0.
	Task int
	// Values are as topology.Value.Any gives them, so an int arrives as an int64, and a decimal as a float64.
	// The option Exact changes that.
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

// driver is what the drivers of spouts and bolts share. It takes the place of the worker around package task.
type driver struct {
	env    *env
	task   *task.Task
	closed bool
	emits  []untaken // guarded by env.mu
}

// untaken is an emit that Take has yet to return. It is dropped if one of the inputs that it depends on fails first.
type untaken struct {
	Emit
	dependsOn []*Input
}

func (d *driver) addEmit(e Emit, dependsOn ...*Input) {
	d.env.update(func() { d.emits = append(d.emits, untaken{e, dependsOn}) })
}

// liveEmits returns those that have not been dropped. It is called under the lock.
func (d *driver) liveEmits() (emits []Emit) {
	for _, e := range d.emits {
		if !slices.ContainsFunc(e.dependsOn, func(in *Input) bool { return in.outcome() == Failed }) {
			emits = append(emits, e.Emit)
		}
	}
	return emits
}

// init builds the topology around the task, which add puts in.
func (d *driver) init(s *setup, t *task.Task, add func(*topology.Builder)) (task.Identity, error) {
	if s.index < 0 || s.index >= s.count {
		return task.Identity{}, fmt.Errorf("there is no task %d among %d", s.index, s.count)
	}
	spec, err := s.build(add)
	if err != nil {
		return task.Identity{}, err
	}
	id := spec.TaskIDs(s.id)[s.index]
	d.task = t
	d.env = &env{setup: s, log: s.log.With("component", s.id, "task", id), now: clockStart, woken: watch.NewBell()}
	d.env.ctx, d.env.cancel = context.WithCancel(context.Background())
	return task.Identity{Spec: spec, Component: spec.Component(s.id), ID: id, Index: s.index}, nil
}

// checkOpen comes before a call into the instance.
func (d *driver) checkOpen() {
	if d.closed {
		panic("jobtest: the task is closed")
	}
}

// newEmit decodes an emit.
func (d *driver) newEmit(route host.Route, values []byte, receivers *[]int) Emit {
	stream := d.task.Call.Streams[route.Stream]
	e := Emit{Stream: stream.Name, Task: int(route.Task)}
	// Only direct subscribers exist around a driver.
	if receivers != nil && e.Task != 0 {
		*receivers = append(*receivers, e.Task)
	}
	for _, value := range wire.Split(values, len(stream.Fields)) {
		e.Values = append(e.Values, d.env.setup.decode(value))
	}
	return e
}

// Task returns what the instance was opened with, for its metrics, its clock and the ids of tasks.
func (d *driver) Task() topology.Task { return d.task }

// Take returns the tuples emitted since the last Take. With checkpoints, it leaves out those that a worker would never
// send: the emits of an input that has failed, and those of a stateful bolt's failed call.
func (d *driver) Take() []Emit {
	var emits []Emit
	d.env.update(func() { emits, d.emits = d.liveEmits(), nil })
	return emits
}

// Message is what the task passed to Task.Send.
type Message struct {
	Task int
	Body []byte
}

// Sent returns the messages sent so far.
func (d *driver) Sent() []Message {
	return read(d.env, func() []Message { return slices.Clone(d.env.sent) })
}

// Instance returns the spout or bolt.
func (d *driver) Instance() any { return d.task.Instance }

// Reported returns what the status would show so far: what was given to Task.Report, the errors of
// Task.Go, and mistakes such as a wrong emit or a second ack.
func (d *driver) Reported() []error {
	return read(d.env, func() []error { return slices.Clone(d.env.reported) })
}

// AwaitReport waits until there is something in Reported, and returns the first error there. If
// nothing comes, that is an error which wraps ErrImpatient.
func (d *driver) AwaitReport() error {
	if err := d.env.await("a report", func() bool { return len(d.env.reported) > 0 }); err != nil {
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
	d.env.cancel()
	err := withStack(d.task.Close())
	returned := false
	go func() {
		d.task.AwaitGoroutines()
		d.env.update(func() { returned = true })
	}()
	return errors.Join(err, d.env.await("the task's goroutines to return", func() bool { return returned }))
}
