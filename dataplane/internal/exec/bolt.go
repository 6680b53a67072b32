package exec

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// Bolt is the Role of an executor that runs bolt tasks.
type Bolt struct {
	_ cpu.CacheLinePad
	*Executor
	// Cursor is at the tuple being executed, in a batch from Sender.
	Cursor frame.Cursor
	Sender *Sender
	// FastPath says that the batch is expected to be quick. Its acks and counts then wait for its end, and are not
	// made for each tuple. wasFast says that the last large batch was quick.
	FastPath, wasFast bool
	// uncounted tuples of the current task are not yet in its count. counted has the others of the batch.
	uncounted, counted uint64
	// current, source and input are the task, the stream and the input that the cursor's address names.
	current *BoltTask
	source  *host.Stream
	input   *input

	guarantee BoltGuarantee
	Tasks     []*BoltTask
	// Senders is in the order of the component's.
	Senders    []*Sender
	senderByID map[uint16]*Sender
	// Queue has the frames that have been taken from the inbox, and not yet handled.
	Queue []exchange.Arrival
	// called says that a task has had a call other than Execute in this turn of the loop.
	called bool

	// Upstream is the least phase among the senders.
	Upstream frame.Phase
	// ending spaces out the tries at Flush and Finish.
	ending   backoff.Retry
	nextTick time.Time
	// tickAlarm interrupts a batch when a tick is due.
	tickAlarm *time.Timer
	clock     clock
	// firing says that timers are due which have yet to have their turn.
	firing bool
	// nowMillis is when the batch or the turn began.
	nowMillis atomic.Int64

	nextTidy time.Time
	// reads are run between calls to the tasks.
	reads chan func()
	// inputs is in the order of the component's. keyed says that any has a key.
	inputs []input
	keyed  bool
	keys   inspect.KeySampler
	_      cpu.CacheLinePad
}

// Sender is the receiving end of one channel.
type Sender struct {
	// Index is its place in Bolt.Senders.
	Index  int
	Layout topology.Executor
	// Streams and inputs are indexed by the sender's streams, and are nil for one that the bolt does not read.
	Streams []*host.Stream
	inputs  []*input
	phase   frame.Phase
	Credit  exchange.Credit
}

// input is one of a bolt's inputs, as one executor sees it.
type input struct {
	_        cpu.CacheLinePad
	received atomic.Uint64
	// key holds the positions of the fields that it is grouped by.
	key []int
	_   cpu.CacheLinePad
}

// NewBolt returns the Role of a bolt executor, under the guarantee that newGuarantee returns.
func NewBolt(e *Executor, newGuarantee func(*Bolt) BoltGuarantee) *Bolt {
	b := &Bolt{Executor: e, senderByID: map[uint16]*Sender{}, reads: make(chan func(), maxReads)}
	b.Cursor.Bounds = e.Epoch.Bounds
	b.clock = clock{
		Inputs: eventtime.NewInputs(e.Epoch.Plan, e.Layout, e.Epoch.From, time.Now()),
		sent:   state.Never, reached: &watermark.Marks{Mark: watermark.Start}, stale: len(e.Component.Feeds) > 0,
	}
	inputs := b.makeInputs()
	for i, id := range e.Component.Senders {
		from := e.Epoch.Executors[id]
		s := &Sender{Index: i, Layout: from, Streams: e.Component.Reads[from.Component], inputs: inputs[from.Component]}
		b.Senders = append(b.Senders, s)
		b.senderByID[uint16(id)] = s
	}
	// A checkpoint may have been taken between two timers.
	b.firing = e.Component.Declared.Stateful
	b.guarantee = newGuarantee(b)
	for range e.Layout.Tasks {
		b.Tasks = append(b.Tasks, newBoltTask(b))
	}
	return b
}

// makeInputs returns the bolt's inputs by component, and then by the index of the stream.
func (b *Bolt) makeInputs() map[string][]*input {
	b.inputs = make([]input, len(b.Component.Inputs))
	bySource := map[string][]*input{}
	for i, in := range b.Component.Inputs {
		source := b.Epoch.Spec.Component(in.From)
		if bySource[in.From] == nil {
			bySource[in.From] = make([]*input, len(source.Declared.Streams))
		}
		stream := source.StreamIndex(in.Stream)
		bySource[in.From][stream] = &b.inputs[i]
		if in.Grouping != topology.ByFields && in.Grouping != topology.PartialKey {
			continue
		}
		for _, field := range in.Fields {
			b.inputs[i].key = append(b.inputs[i].key, slices.Index(source.Declared.Streams[stream].Fields, field))
		}
		b.keyed = true
		b.keys.Start()
	}
	return bySource
}

// SenderOf returns the sender of a frame, or nil if the bolt does not read from that executor.
func (b *Bolt) SenderOf(f *frame.Frame) *Sender { return b.senderByID[f.From] }

// Open implements Role.
func (b *Bolt) Open() bool {
	return !slices.ContainsFunc(b.Tasks, func(t *BoltTask) bool { return !t.guarantee.Open() })
}

// Close implements Role.
func (b *Bolt) Close() { b.guarantee.Close() }

// Loop implements Role.
func (b *Bolt) Loop() {
	if tick := time.Duration(b.Component.Declared.Tick); tick > 0 {
		b.nextTick = time.Now().Add(tick)
		b.tickAlarm = time.AfterFunc(tick, func() { b.Interrupted.Store(true) })
		defer b.tickAlarm.Stop()
	}
	var taken []exchange.Arrival
	for b.Ctx.Err() == nil {
		if len(b.Queue) == 0 {
			taken = b.In.Take(taken)
			b.Queue = taken
		}
		busy := len(b.Queue) > 0
		for len(b.Queue) > 0 && b.Ctx.Err() == nil {
			a := b.Queue[0]
			b.Queue = b.Queue[1:]
			b.receive(a)
		}
		wakeAt := b.attend()
		if b.Ctx.Err() != nil {
			return
		}
		now := time.Now()
		wakeAt = system.Earliest(wakeAt, b.advance(now))
		wakeAt = system.Earliest(wakeAt, b.guarantee.EndTurn(!busy && !b.called, now))
		// What has been done since the inbox was looked at may have left more to attend to.
		if !busy && !b.called && len(b.Queue) == 0 {
			b.Idle(wakeAt)
		}
		b.called = false
	}
}

func (b *Bolt) receive(a exchange.Arrival) {
	if from := b.SenderOf(a.Frame); from != nil && a.Kind.Ordered() {
		b.guarantee.Receive(a, from)
		return
	}
	defer a.Release()
	if a.Kind != frame.Samples {
		b.Malformed(a, Unexpected(a.Frame))
	} else if err := b.clock.TakeSamples(a.Frame, time.Now()); err != nil {
		b.Malformed(a, err)
	}
	b.clock.stale = true
}

// Process acts on a marker, or executes a batch, and releases the frame.
func (b *Bolt) Process(a exchange.Arrival, from *Sender) {
	var err error
	switch a.Kind {
	case frame.Tuples:
		err = b.executeBatch(a.Frame, from)
		b.Out.ReturnCredit(&from.Credit, a, b.guarantee.Window)
	case frame.Marker:
		err = b.takeMarker(a.Frame, from)
	default:
		err = Unexpected(a.Frame)
	}
	if err != nil {
		b.Malformed(a, err)
	}
	a.Release()
}

func (b *Bolt) takeMarker(f *frame.Frame, from *Sender) error {
	marks, err := frame.ReadMarks(f.Body)
	if err != nil {
		return err
	}
	from.phase = frame.Phase(f.Arg)
	b.Upstream = from.phase
	for _, other := range b.Senders {
		b.Upstream = min(b.Upstream, other.phase)
	}
	before := b.clock.Mark.Time
	b.clock.Receive(from.Index, marks)
	b.clock.stale = true
	// With many senders the queue is long, and windows would stay open until all of it was done.
	if b.clock.Mark.Time > before && len(b.Queue) > 0 && !time.Now().Before(b.clock.next) {
		b.Interrupted.Store(true)
	}
	return nil
}

// attend does all that is not a tuple's arrival, and returns when it is next due.
func (b *Bolt) attend() (wakeAt time.Time) {
	if b.Interrupted.Load() {
		b.Interrupted.Store(false)
	}
	if b.Ctx.Err() != nil {
		b.Interrupted.Store(true)
		return system.Never
	}
	if !b.firing {
		b.tickIfDue()
		wakeAt = b.nextTick
	}
	now := time.Now()
	b.setNow(now)
	wakeAt = system.Earliest(wakeAt, b.guarantee.Attend(now))
	if b.Component.Declared.Stateful {
		wakeAt = system.Earliest(wakeAt, b.maintainState(now))
	}
	return system.Earliest(wakeAt, b.advanceTime(now))
}

func (b *Bolt) setNow(now time.Time) {
	ms := now.UnixMilli()
	b.nowMillis.Store(ms)
	if b.firing {
		return
	}
	for _, t := range b.Tasks {
		t.State.Now = ms
	}
}

func (b *Bolt) tickIfDue() {
	if b.nextTick.IsZero() || time.Now().Before(b.nextTick) {
		return
	}
	now := time.Now()
	for _, t := range b.Tasks {
		if b.Phase() <= frame.Draining {
			t.woken = true
			b.Probe.Calling(t.ID())
			_ = t.Tick(now) // it is reported
		}
	}
	// Ticks that were missed are skipped, and a slow Tick leaves a whole interval for tuples.
	tick := time.Duration(b.Component.Declared.Tick)
	now = time.Now()
	b.nextTick = b.nextTick.Add(tick)
	if !b.nextTick.After(now) {
		b.nextTick = now.Add(tick)
	}
	b.tickAlarm.Reset(b.nextTick.Sub(now))
}

const (
	tidyEvery = time.Second
	// An executor has room for maxReads of its state, each of which waits for readLimit.
	maxReads  = 64
	readLimit = 3 * time.Second
)

// maintainState answers reads, and frees what has expired. It returns when it is next due.
func (b *Bolt) maintainState(now time.Time) time.Time {
	for len(b.reads) > 0 {
		(<-b.reads)()
	}
	if !now.Before(b.nextTidy) {
		b.nextTidy = backoff.Beat(now, tidyEvery)
		for _, t := range b.Tasks {
			t.State.Tidy()
		}
		b.MeasureState()
	}
	return b.nextTidy
}

// ReadState returns what an open task of a stateful bolt has for a key, from between two of its calls. It is for
// other goroutines.
func (e *Executor) ReadState(t *task.Task, key []byte) (control.Values, error) {
	values, done := control.Values{}, make(chan error, 1)
	read := func() { done <- task.Guard(func() error { return t.State.Find(key, values.Add) }) }
	select {
	case e.role.(*Bolt).reads <- read:
	default:
		return nil, errors.New("too many reads are waiting for the task")
	}
	e.Interrupted.Store(true)
	e.In.Bell.Ring()
	select {
	case err := <-done:
		return values, err
	case <-e.Ctx.Done():
		return nil, errors.New("the task is being restarted")
	case <-time.After(readLimit):
		return nil, fmt.Errorf("the task has been in one call, or has waited for a bolt downstream, for %v", readLimit)
	}
}
