package jobtest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// BoltDriver runs one task of a bolt.
type BoltDriver struct {
	driver
	bolt task.Bolt
	// current is the tuple of the call in progress, or of the next call. For a call other than Execute it only has the outcome.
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
	identity, err := d.init(s, &d.bolt.Task, func(b *topology.Builder) {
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
	})
	if err != nil {
		return nil, err
	}
	d.current = d.newInput()
	d.bolt.Init(identity, d.env, boltEngine{d})
	if err := d.bolt.Open(open, d.restore()); err != nil {
		return nil, errors.Join(withStack(err), d.Close())
	}
	d.tick = time.Duration(identity.Component.Declared.Tick)
	d.nextTick = d.env.Now().Add(d.tick)
	return d, nil
}

// Feed executes one tuple from the bolt's first input. It panics as FeedFrom does.
func (d *BoltDriver) Feed(values ...any) *Input {
	first := d.task.Spec().Component(d.task.Component()).Inputs[0]
	return d.FeedFrom(first.From, first.Stream, values...)
}

// FeedFrom executes one tuple from a stream of a component. A stream that the bolt does not read, or
// values that do not fit its fields, are the test's mistake and not the bolt's, so they panic.
func (d *BoltDriver) FeedFrom(component, stream string, values ...any) *Input {
	d.checkOpen()
	tuple, err := d.encode(component, stream, values)
	if err != nil {
		panic("jobtest: " + err.Error())
	}
	in := d.current
	claim{in}.Extend()
	d.bolt.Retry(tuple, host.Origin{})
	// The engine reuses its buffers, so a view that the bolt has kept must not stay readable here either.
	for _, value := range tuple.Values {
		clear(value)
	}
	if in.Outcome() == Held {
		d.held = append(d.held, in)
	}
	return in
}

func (d *BoltDriver) newInput() *Input { return &Input{driver: &d.driver, claims: 1} }

// encode makes a tuple of values.
func (d *BoltDriver) encode(component, stream string, values []any) (*host.Input, error) {
	source := d.task.Spec().Component(component)
	inputs := d.task.Spec().Component(d.task.Component()).Inputs
	read := slices.IndexFunc(inputs, func(in topology.Input) bool { return in.From == component && in.Stream == stream })
	if read < 0 {
		return nil, fmt.Errorf("%s does not read stream %q of %q", d.task.Component(), stream, component)
	}
	fields := source.Declared.Streams[source.StreamIndex(stream)].Fields
	if len(values) != len(fields) {
		return nil, fmt.Errorf("fed %d values, but stream %q of %s has the fields %q", len(values), stream, component, fields)
	}
	encoded := make([][]byte, len(values))
	for i, value := range values {
		var err error
		encoded[i], err = wire.AppendAny(nil, value)
		if err != nil {
			return nil, fmt.Errorf("cannot feed field %q: %w", fields[i], err)
		}
	}
	seen := task.InputStream(inputs[read], host.Stream{Component: component, Name: stream, Fields: fields})
	return &host.Input{Stream: seen, Task: d.task.Tasks(component)[0], Values: encoded}, nil
}

// Advance moves the clock forward. On the way it fires each Tick and each timer that falls due, and fails with
// ErrTimedOut the inputs held for too long. It returns the errors of the calls.
func (d *BoltDriver) Advance(by time.Duration) error {
	d.checkOpen()
	var errs []error
	end := d.task.Now().Add(by)
	for d.tick > 0 && !d.nextTick.After(end) {
		now := d.nextTick
		d.nextTick = now.Add(d.tick)
		errs = append(errs, d.setClock(now))
		errs = append(errs, withStack(d.bolt.Tick(now)))
	}
	return errors.Join(append(errs, d.setClock(end))...)
}

func (d *BoltDriver) setClock(now time.Time) error {
	d.env.update(func() {
		d.env.now = now
		d.held = slices.DeleteFunc(d.held, func(in *Input) bool {
			if now.After(in.deadline) {
				in.fail(ErrTimedOut)
			}
			return in.outcome() != Held
		})
	})
	d.task.State.Now = now.UnixMilli()
	defer d.task.State.Tidy()
	return d.fireTimers()
}

// Flush calls the bolt's Flush, if it has one.
func (d *BoltDriver) Flush() error {
	d.checkOpen()
	_, err := d.bolt.Flush()
	return withStack(err)
}

// Finish ends the input: it fires every timer, and calls the bolt's Finish once, if it has one.
func (d *BoltDriver) Finish() error {
	if err := d.SetWatermark(topology.EndOfTime); err != nil {
		return err
	}
	d.task.State.Expedite(false)
	if err := d.fireTimers(); err != nil {
		return err
	}
	_, err := d.bolt.Finish()
	return withStack(err)
}

// Await is Take for a bolt that emits from its own goroutines: it first waits for at least n tuples.
func (d *BoltDriver) Await(n int) ([]Emit, error) {
	err := d.env.await(fmt.Sprintf("%d tuples", n), func() bool { return len(d.emits) >= n && len(d.liveEmits()) >= n })
	return d.Take(), err
}

// Checkpoint is a bolt's state at one moment, encoded as a cluster would store it. See Restored.
type Checkpoint struct {
	now       time.Time
	watermark int64
	records   map[recordID]state.Record
}

type recordID struct{ table, key, sub string }

func (a recordID) compare(b recordID) int {
	return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key), cmp.Compare(a.sub, b.sub))
}

// restore sets the clock, and returns the state that the task starts with.
func (d *BoltDriver) restore() task.Saved {
	s := d.env.setup
	d.saved = Checkpoint{now: clockStart, watermark: state.Never, records: map[recordID]state.Record{}}
	if s.saved != nil {
		d.saved = *s.saved
		d.saved.records = maps.Clone(s.saved.records)
		maps.DeleteFunc(d.saved.records, func(id recordID, r state.Record) bool {
			return !state.Shared(id.table) && wire.Owner(state.Hash(r.Key), s.count) != s.index
		})
	}
	tables := map[string][]state.Record{}
	for _, id := range slices.SortedFunc(maps.Keys(d.saved.records), recordID.compare) {
		tables[id.table] = append(tables[id.table], d.saved.records[id])
	}
	d.env.now = d.saved.now
	return task.Saved{
		Tables: slices.Sorted(maps.Keys(tables)), Watermark: d.saved.watermark,
		Records: func(table string) iter.Seq[state.Record] { return slices.Values(tables[table]) },
	}
}

// SetWatermark moves event time forward, and fires the timers that fall due. It stops at the first that fails.
func (d *BoltDriver) SetWatermark(t time.Time) error {
	store := d.task.State
	store.Watermark = max(store.Watermark, min(t.UnixMilli(), state.Forever))
	if store.Watermark == state.Forever {
		store.Expedite(true)
	}
	return d.fireTimers()
}

func (d *BoltDriver) fireTimers() error {
	d.checkOpen()
	for d.task.State.Due() != nil {
		if err := d.bolt.FireTimer(); err != nil {
			return withStack(err)
		}
	}
	return nil
}

// Checkpoint calls Flush, as a real checkpoint does, and returns the bolt's state.
func (d *BoltDriver) Checkpoint() (*Checkpoint, error) {
	if err := d.Flush(); err != nil {
		return nil, err
	}
	err := d.task.Changes(false, func(table string, r state.Record) {
		id := recordID{table, string(r.Key), string(r.Sub)}
		if !r.Drops.Empty() {
			maps.DeleteFunc(d.saved.records, func(old recordID, _ state.Record) bool {
				return old.table == table && strings.HasPrefix(old.sub, id.sub)
			})
			return
		}
		delete(d.saved.records, id)
		if len(r.Value) > 0 {
			d.saved.records[id] = state.Record{Key: []byte(id.key), Sub: []byte(id.sub), Value: slices.Clone(r.Value), Time: r.Time}
		}
	})
	return &Checkpoint{d.env.Now(), d.task.State.Watermark, maps.Clone(d.saved.records)}, err
}

// Records is the number of values and timers in the checkpoint.
func (c *Checkpoint) Records() (n int) {
	for id := range c.records {
		if !state.Reserved(id.table) {
			n++
		}
	}
	return n
}

// boltEngine implements task.BoltEngine, apart from the driver so as to stay out of its API.
type boltEngine struct{ *BoltDriver }

func (d boltEngine) Emit(from task.Emit) error {
	e := d.newEmit(from.Route, from.Values, from.Receivers)
	if from.Anchored {
		e.Anchors = append(e.Anchors, d.current)
	}
	for _, anchor := range from.Anchors {
		if in := anchor.(claim).Input; !slices.Contains(e.Anchors, in) {
			e.Anchors = append(e.Anchors, in)
		}
	}
	e.Tracked = len(e.Anchors) > 0 && d.task.Spec().Ackers() > 0
	switch {
	case !d.task.Spec().Checkpoints():
		d.addEmit(e)
	case len(e.Anchors) == 0 && from.Revocable:
		d.addEmit(e, d.current)
	default:
		d.addEmit(e, e.Anchors...)
	}
	return nil
}

func (boltEngine) AwaitRoom() {}

func (boltEngine) NewBulk() task.BulkClaim { return nil }

func (d boltEngine) Hold(*host.Input) task.Claim {
	d.env.update(func() { d.current.claims++ })
	return claim{d.current}
}

func (d boltEngine) EndCall(o task.Outcome) {
	d.task.Report(o.Mistake)
	claim{d.current}.Release(o.Err)
	d.current = d.newInput()
}
