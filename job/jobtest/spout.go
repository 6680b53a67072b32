package jobtest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

const (
	// idlePause is how far Drain moves the clock each time that the spout is idle.
	idlePause = 100 * time.Millisecond
	// maxTaken stops Poll and Drain from filling memory with the tuples of an endless spout.
	maxTaken = 1 << 20
)

// SpoutDriver runs one task of a spout.
type SpoutDriver struct {
	driver
	spout task.Spout
	// pending holds the tracked tuples that are not yet acked or failed, oldest first.
	pending []root
	// replaying numbers, by id, the failed tuples that a Failer has yet to emit again.
	replaying map[any]uint64
	unsaved   []snapshot
	rejected  []Rejection
	// untracked has the ids of the current call's untracked tuples.
	untracked []any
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
	number uint64
}

// snapshot is an answer of Positions, and the number of tuples emitted before it.
type snapshot struct {
	positions map[string]string
	emitted   uint64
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
	s, d := newSetup("spout", options), &SpoutDriver{replaying: map[any]uint64{}}
	if len(s.inputs) > 0 || s.tick != 0 {
		return nil, errors.New("a spout has no inputs and no ticks")
	}
	identity, err := d.init(s, &d.spout.Task, func(b *topology.Builder) {
		node := add(b, s.id).Parallelism(s.count)
		for _, stream := range s.streams {
			node.Stream(stream.Name, stream.Fields...)
		}
	})
	if err != nil {
		return nil, err
	}
	d.spout.Init(identity, d.env, spoutEngine{d})
	err = withStack(d.spout.Open(open, nil))
	if err == nil {
		err = d.Activate()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Next calls the spout's Next once and returns its error, which may be topology.ErrEnd. A mistaken
// emit gives a Fatal error. Take returns what was emitted. An untracked tuple, which under AtMostOnce is
// any, is never pending: if it has an id, the spout's Ack follows the call.
func (d *SpoutDriver) Next() error {
	d.checkOpen()
	_, err := d.spout.Poll(1, nil)
	for _, id := range d.untracked {
		d.task.Report(d.spout.Ack(id))
	}
	d.untracked = nil
	return cmp.Or(d.spout.Mistake, withStack(err))
}

// Poll calls Next until the spout is idle or returns an error, and then Take. The clock stands still.
func (d *SpoutDriver) Poll() ([]Emit, error) {
	err := d.poll(time.Now().Add(Patience))
	return d.Take(), err
}

func (d *SpoutDriver) poll(deadline time.Time) error {
	for read(d.env, func() int { return len(d.emits) }) <= maxTaken {
		if time.Now().After(deadline) {
			return fmt.Errorf("waiting for the spout to end: %w", ErrImpatient)
		}
		if err := d.Next(); err != nil {
			return err
		}
		if d.spout.RecordsInCall() == 0 {
			select {
			case <-d.env.woken:
			default:
				return nil
			}
		}
	}
	return fmt.Errorf("the spout emitted more than %d tuples; drive an endless one with Next", maxTaken)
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
		case <-d.env.woken:
		case <-time.After(time.Millisecond):
		}
	}
}

// Advance moves the clock forward.
func (d *SpoutDriver) Advance(by time.Duration) {
	d.env.update(func() { d.env.now = d.env.now.Add(by) })
}

// Activate calls the spout's Activate, if it has one. The error is its panic.
func (d *SpoutDriver) Activate() error { return d.setActive(true) }

// Deactivate calls the spout's Deactivate, if it has one. The error is its panic.
func (d *SpoutDriver) Deactivate() error { return d.setActive(false) }

func (d *SpoutDriver) setActive(active bool) error {
	d.checkOpen()
	return withStack(d.spout.SetActive(active))
}

// Ack completes the oldest pending tuple with that id, which is nil for a tuple without one.
func (d *SpoutDriver) Ack(id any) error {
	i, err := d.findPending(id)
	if err != nil {
		return err
	}
	d.removePending(i)
	d.storePositions()
	if id == nil {
		return nil
	}
	return withStack(d.spout.Ack(id))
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

// Fail fails the oldest pending tuple with that id, which is nil for a tuple without one. As in Gale, a Dropper
// is told and the tuple is given up, or else a Failer is told. Any other tuple is replayed: it stays pending, and
// Take returns it again.
func (d *SpoutDriver) Fail(id any) error {
	i, err := d.findPending(id)
	if err != nil {
		return err
	}
	switch d.spout.RecoveryOf(id) {
	case task.Drop:
		d.removePending(i)
		d.storePositions()
		return withStack(d.spout.Drop(id, errors.New("the test failed the tuple")))
	case task.HandBack:
		d.replaying[id] = d.pending[i].number
		d.removePending(i)
		return withStack(d.spout.Fail(id))
	}
	d.addEmit(d.pending[i].Emit)
	return nil
}

func (d *SpoutDriver) findPending(id any) (int, error) {
	d.checkOpen()
	i := slices.IndexFunc(d.pending, func(r root) bool { return r.ID == id })
	if i < 0 {
		return i, fmt.Errorf("no pending tuple has the id %#v", id)
	}
	return i, nil
}

// removePending closes the gap from the front, since acks mostly come in order.
func (d *SpoutDriver) removePending(i int) {
	copy(d.pending[1:], d.pending[:i])
	d.pending = d.pending[1:]
}

// SavePositions asks a Resumer for its positions and returns them. As in Gale, they are stored in the
// Run once every tuple emitted before the call is acked.
func (d *SpoutDriver) SavePositions() (map[string]string, error) {
	d.checkOpen()
	if d.spout.Resumer == nil {
		return nil, fmt.Errorf("%T has no Positions method", d.spout.Code)
	}
	positions, err := d.spout.Positions()
	if err != nil {
		return nil, withStack(err)
	}
	d.unsaved = append(d.unsaved, snapshot{positions, d.spout.Records})
	d.storePositions()
	return maps.Clone(positions), nil
}

func (d *SpoutDriver) storePositions() {
	for len(d.unsaved) > 0 && d.ackedBefore(d.unsaved[0].emitted) {
		for split, position := range d.unsaved[0].positions {
			d.env.setup.run.SetPosition(d.task.Component(), split, position)
		}
		d.unsaved = d.unsaved[1:]
	}
}

// ackedBefore reports whether the first n tuples are all complete.
func (d *SpoutDriver) ackedBefore(n uint64) bool {
	for _, number := range d.replaying {
		if number < n {
			return false
		}
	}
	return !slices.ContainsFunc(d.pending, func(r root) bool { return r.number < n })
}

// spoutEngine implements task.SpoutEngine, apart from the driver so as to stay out of its API.
type spoutEngine struct{ *SpoutDriver }

func (d spoutEngine) Emit(route host.Route, id any, values []byte, receivers *[]int) error {
	e := d.newEmit(route, values, receivers)
	e.ID = id
	e.Tracked = !route.Untracked && d.task.Spec().Ackers() > 0
	if !route.Untracked && d.task.Spec().Guarantee() != topology.AtMostOnce {
		d.track(e)
	} else if id != nil {
		d.untracked = append(d.untracked, id)
	}
	d.addEmit(e)
	return nil
}

func (d spoutEngine) Reject(id any, raw []byte, cause error) error {
	d.track(Emit{ID: id})
	d.rejected = append(d.rejected, Rejection{string(raw), cause, id})
	return nil
}

func (d spoutEngine) track(e Emit) {
	number, isReplay := d.replaying[e.ID]
	delete(d.replaying, e.ID)
	if !isReplay {
		number = d.spout.Records
	}
	d.pending = append(d.pending, root{e, number})
}
