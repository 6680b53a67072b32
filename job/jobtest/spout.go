package jobtest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
)

const (
	// idlePause is the longest that Gale leaves an idle spout alone.
	idlePause = 100 * time.Millisecond
	// maxTaken stops Poll and Drain from filling memory with the tuples of an endless spout.
	maxTaken = 1 << 20
)

// SpoutDriver runs one task of a spout.
type SpoutDriver struct {
	driver
	spout topology.Spout
	// mistake is the first wrong emit of the current call.
	mistake error
	emitted int
	// pending holds the tracked tuples that are not yet acked or failed, oldest first.
	pending []root
	// replaying numbers, by id, the failed tuples that a Failer has yet to emit again.
	replaying map[any]int
	unsaved   []snapshot
	rejected  []Rejection
}

// Rejection is what the spout gave to Output.Reject. Raw is as much as Gale would keep.
type Rejection struct {
	Raw   string
	Cause error
	ID    any
}

// Rejected returns what the spout has rejected so far. Each is pending like a tuple, and Ack or AckAll stands for
// the storing of its dead letter.
func (d *SpoutDriver) Rejected() []Rejection { return slices.Clone(d.rejected) }

// root is a tracked tuple, and the number of tuples emitted before it.
type root struct {
	Emit
	number int
}

// snapshot is an answer of Positions, and the number of tuples emitted before it.
type snapshot struct {
	positions map[string]string
	emitted   int
}

// Spout opens a task of a spout, and activates it.
func Spout(open func(topology.Task) (topology.Spout, error), options ...Option) (*SpoutDriver, error) {
	return openSpout(open, options, func(b *topology.Builder, id string) *topology.SpoutNode { return b.Spout(id, open) })
}

// UseSpout opens a task of a ready-made spout and activates it, or returns the error of its Declare.
func UseSpout(spout topology.SpoutType, options ...Option) (*SpoutDriver, error) {
	return openSpout(spout.OpenSpout, options, func(b *topology.Builder, id string) *topology.SpoutNode { return b.UseSpout(id, spout) })
}

func openSpout(open func(topology.Task) (topology.Spout, error), options []Option, add func(*topology.Builder, string) *topology.SpoutNode) (*SpoutDriver, error) {
	s, d := newSetup("spout", options), &SpoutDriver{replaying: map[any]int{}}
	if len(s.inputs) > 0 || s.tick != 0 {
		return nil, errors.New("a spout has no inputs and no ticks")
	}
	err := d.open(s, spoutRunner{d}, func(b *topology.Builder) {
		node := add(b, s.id).Parallelism(s.count)
		for _, stream := range s.streams {
			node.Stream(stream.Name, stream.Fields...)
		}
	}, func() (any, error) { return open(d.task) })
	if err != nil {
		return nil, err
	}
	d.spout = d.instance.(topology.Spout)
	if err := d.Activate(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Next calls the spout's Next once and returns its error, which may be topology.ErrEnd. A mistaken
// emit gives a Fatal error. Take returns what was emitted.
func (d *SpoutDriver) Next() error {
	d.mistake = nil
	err := d.invoke(d.spout.Next)
	return cmp.Or(d.mistake, err)
}

// Poll calls Next until the spout is idle or returns an error, and then Take. The clock stands still.
func (d *SpoutDriver) Poll() ([]Emit, error) {
	err := d.poll(time.Now().Add(Patience))
	return d.Take(), err
}

func (d *SpoutDriver) poll(deadline time.Time) error {
	for d.untaken() <= maxTaken {
		if time.Now().After(deadline) {
			return fmt.Errorf("waiting for the spout to end: %w", ErrImpatient)
		}
		before := d.emitted
		if err := d.Next(); err != nil {
			return err
		}
		if d.emitted == before {
			select {
			case <-d.task.woken:
			default:
				return nil
			}
		}
	}
	return fmt.Errorf("the spout emitted more than %d tuples; drive an endless one with Next", maxTaken)
}

func (d *SpoutDriver) untaken() int {
	d.task.mu.Lock()
	defer d.task.mu.Unlock()
	return len(d.emits)
}

// Drain calls Next until the input ends, and then Take. It returns nil in place of topology.ErrEnd.
// Whenever the spout is idle, the clock advances by a tenth of a second. Nothing is acked.
func (d *SpoutDriver) Drain() ([]Emit, error) {
	for deadline := time.Now().Add(Patience); ; d.Advance(idlePause) {
		if err := d.poll(deadline); errors.Is(err, topology.ErrEnd) {
			return d.Take(), nil
		} else if err != nil {
			return d.Take(), err
		}
		select { // give a goroutine that feeds the spout a moment
		case <-d.task.woken:
		case <-time.After(time.Millisecond):
		}
	}
}

// Advance moves the clock forward.
func (d *SpoutDriver) Advance(by time.Duration) {
	d.task.update(func() { d.task.now = d.task.now.Add(by) })
}

// Activate calls the spout's Activate, if it has one. The error is its panic.
func (d *SpoutDriver) Activate() error { return notify(d, topology.Activator.Activate) }

// Deactivate calls the spout's Deactivate, if it has one. The error is its panic.
func (d *SpoutDriver) Deactivate() error { return notify(d, topology.Activator.Deactivate) }

// notify calls f if the spout implements the interface that f takes.
func notify[I any](d *SpoutDriver, f func(I)) error {
	return d.invoke(func(topology.Output) error {
		if spout, ok := d.spout.(I); ok {
			f(spout)
		}
		return nil
	})
}

// Ack completes the oldest pending tuple with that id, which is nil for a tuple without one.
func (d *SpoutDriver) Ack(id any) error {
	if _, err := d.removePending(id); err != nil {
		return err
	}
	d.storePositions()
	if id == nil {
		return nil
	}
	return notify(d, func(spout topology.Acker) { spout.Ack(id) })
}

// AckAll completes every pending tuple, in order.
func (d *SpoutDriver) AckAll() error {
	for len(d.pending) > 0 {
		if err := d.Ack(d.pending[0].ID); err != nil {
			return err
		}
	}
	return nil
}

// Fail fails the oldest pending tuple with that id, which is nil for a tuple without one. A Failer is
// told. Otherwise the tuple is replayed, as Gale would: it stays pending, and Take returns it again.
func (d *SpoutDriver) Fail(id any) error {
	if _, replays := d.spout.(topology.Failer); !replays || id == nil {
		i, err := d.findPending(id)
		if err == nil {
			d.task.update(func() { d.emits = append(d.emits, d.pending[i].Emit) })
		}
		return err
	}
	failed, err := d.removePending(id)
	if err != nil {
		return err
	}
	d.replaying[id] = failed.number
	return notify(d, func(spout topology.Failer) { spout.Fail(id) })
}

func (d *SpoutDriver) findPending(id any) (int, error) {
	i := slices.IndexFunc(d.pending, func(r root) bool { return r.ID == id })
	if i < 0 {
		return i, fmt.Errorf("no pending tuple has the id %#v", id)
	}
	return i, nil
}

func (d *SpoutDriver) removePending(id any) (root, error) {
	i, err := d.findPending(id)
	if err != nil {
		return root{}, err
	}
	// Acks mostly come in order, so close the gap from the front.
	removed := d.pending[i]
	copy(d.pending[1:], d.pending[:i])
	d.pending = d.pending[1:]
	return removed, nil
}

// SavePositions asks a Resumer for its positions and returns them. As in Gale, they are stored in the
// Run once every tuple emitted before the call is acked.
func (d *SpoutDriver) SavePositions() (map[string]string, error) {
	if _, ok := d.spout.(topology.Resumer); !ok {
		return nil, fmt.Errorf("%T has no Positions method", d.spout)
	}
	var positions map[string]string
	if err := notify(d, func(spout topology.Resumer) { positions = maps.Clone(spout.Positions()) }); err != nil {
		return nil, err
	}
	d.unsaved = append(d.unsaved, snapshot{positions, d.emitted})
	d.storePositions()
	return maps.Clone(positions), nil
}

func (d *SpoutDriver) storePositions() {
	for len(d.unsaved) > 0 && d.ackedBefore(d.unsaved[0].emitted) {
		for split, position := range d.unsaved[0].positions {
			d.task.setup.run.SetPosition(d.task.Component(), split, position)
		}
		d.unsaved = d.unsaved[1:]
	}
}

// ackedBefore reports whether the first n tuples are all done with.
func (d *SpoutDriver) ackedBefore(n int) bool {
	for _, number := range d.replaying {
		if number < n {
			return false
		}
	}
	return !slices.ContainsFunc(d.pending, func(r root) bool { return r.number < n })
}

// spoutRunner implements host.Runner, apart from the driver so as to stay out of its API.
type spoutRunner struct{ *SpoutDriver }

func (r spoutRunner) Emit(call *host.Call, route host.Route, extra *host.Extra, values []byte) error {
	if call.Shared {
		return fmt.Errorf("%s is a spout, so it may emit only with the Output that Next is given", call.Receiver)
	}
	e, err := r.newEmit(route, extra, values)
	if err != nil {
		return err
	}
	if extra != nil && extra.ID != nil {
		e.ID = extra.ID
		if !reflect.ValueOf(e.ID).Comparable() {
			return fmt.Errorf("%s emitted a tuple whose id, a %T, is not comparable", call.Receiver, e.ID)
		}
	}
	e.Tracked = !route.Untracked && r.task.spec.Ackers() > 0
	if !route.Untracked {
		r.track(e)
	}
	r.emitted++
	r.task.update(func() { r.emits = append(r.emits, e) })
	return nil
}

func (r spoutRunner) track(e Emit) {
	number, isReplay := r.replaying[e.ID]
	delete(r.replaying, e.ID)
	if !isReplay {
		number = r.emitted
	}
	r.pending = append(r.pending, root{e, number})
}

func (r spoutRunner) DeadLetter(id any, raw []byte, cause error) error {
	if r.task.spec.Config.OnFailure == topology.Halt {
		return fmt.Errorf("a record was rejected, and on_failure is halt: %w", cause)
	}
	r.track(Emit{ID: id})
	r.emitted++
	r.rejected = append(r.rejected, Rejection{string(raw), cause, id})
	return nil
}

func (r spoutRunner) Reject(call *host.Call, _ *host.Extra, err error) {
	err = topology.Fatal(err)
	r.task.Report(err)
	if !call.Shared && r.mistake == nil {
		r.mistake = err
	}
}

// Hold is never reached, because a spout is given no tuples.
func (spoutRunner) Hold(*host.Input) (host.Anchor, *host.Call) {
	panic("jobtest: a spout has no tuple to hold")
}
