package dataplane

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

const (
	// batchSize is when a batch, of tuples or of acks, leaves without waiting for more.
	batchSize = 16 << 10
	// An executor's senders share inboxBudget bytes of credit, but each gets from minWindow to maxWindow.
	inboxBudget = 2 << 20
	minWindow   = 8 << 10
	maxWindow   = 128 << 10
	// maxOverdraft is how far a channel may exceed its credit to deliver a late barrier.
	maxOverdraft = 512 << 10
)

// windowFor is the credit of each channel into an executor with so many senders.
func windowFor(senders int) int { return min(max(inboxBudget/senders, minWindow), maxWindow) }

// channel carries tuples and markers, in order, to one executor.
type channel struct {
	_     cpu.CacheLinePad
	batch frame.Batch
	// full is the size at which the batch leaves.
	full   int
	credit int
	// listed says that the channel is in outbox.staged.
	listed bool
	// due says that the batch should have left, and is waiting for credit.
	due bool
	// overdrawn says that it has sent a batch without credit, and has had none since.
	overdrawn bool
	// barrier is the last that has left.
	barrier uint64

	to uint16
	// window is the most credit that it can have, and starts at firstWindow on each path.
	window, firstWindow int
	path                path
	// waiting holds the full batches that lack credit, and the markers behind them.
	waiting []*frame.Frame
	_       cpu.CacheLinePad
}

// resize keeps two batches within the window.
func (ch *channel) resize(window int) {
	ch.window, ch.full = window, min(batchSize, max(window/2-frame.Cost(0), 1))
}

// lane carries small records, which need no credit, to one executor.
type lane struct {
	_      cpu.CacheLinePad
	body   []byte
	listed bool
	header frame.Header
	path   path
	_      cpu.CacheLinePad
}

// outbox is all that one executor has yet to send. Its lock lets held tuples be settled from any
// goroutine, and lets a batch leave while the executor is deep in user code.
type outbox struct {
	_  cpu.CacheLinePad
	mu sync.Mutex
	// staged and stagedLanes have something to flush.
	staged      []*channel
	stagedLanes []*lane
	// emitted counts the tuples of all its tasks, and emittedBy those of each, from firstTask on.
	emitted   uint64
	emittedBy []uint64
	firstTask int
	taps      taps
	stopwatch measure.Stopwatch
	// sameTree is set during a spout's emit into the shared tree of the one before. A shuffle then keeps to its task, so that
	// batches and acks stay large however many tasks there are, and a slow task holds up no other's records.
	sameTree bool
	// receivers is set during an emit that wants to know which tasks it went to.
	receivers *[]int
	// dirty is set while either list has entries. backlog counts the channels with frames waiting.
	// Both change under mu, and may be read without it.
	dirty   atomic.Bool
	backlog atomic.Int32
	// late is the checkpoint whose barrier may overdraw credit, or 0. overdrafts counts the channels that are
	// overdrawn. These too change under mu.
	late       atomic.Uint64
	overdrafts atomic.Int32
	// interrupted is the executor's, which an overdraft sets.
	interrupted *atomic.Bool

	channels map[uint16]*channel
	lanes    map[uint16]*lane
	phase    frame.Phase
	mark     watermark.Mark
	// route gives the path to an executor, or nil while there is none.
	route func(executor uint16) path

	from   uint16
	epoch  uint32
	linger *linger
	// room wakes blocked emitters, and bell the executor, when the backlog has gone.
	room    sync.Cond
	bell    watch.Bell
	blocked int
	waits   uint64
	closed  bool
	_       cpu.CacheLinePad
}

func newOutbox(from topology.Executor, epoch uint32, l *linger, bell watch.Bell, interrupted *atomic.Bool) *outbox {
	o := &outbox{
		from: uint16(from.ID), firstTask: from.FirstTask, epoch: epoch, linger: l, bell: bell, interrupted: interrupted, mark: watermark.Start,
		channels: map[uint16]*channel{}, lanes: map[uint16]*lane{}, route: func(uint16) path { return nil },
	}
	// The margins keep other executors' counts off its cache lines.
	const margin = 16
	o.emittedBy = make([]uint64, from.Tasks+2*margin)[margin:][:from.Tasks]
	o.room.L = &o.mu
	return o
}

// channel is called only while the executor is being built.
func (o *outbox) channel(to, window int) *channel {
	ch := o.channels[uint16(to)]
	if ch == nil {
		ch = &channel{batch: frame.NewBatch(rand.Uint64()), to: uint16(to), firstWindow: window}
		ch.resize(window)
		o.channels[ch.to] = ch
	}
	return ch
}

func (o *outbox) header(kind frame.Kind, to uint16, arg uint64) frame.Header {
	return frame.Header{Kind: kind, Epoch: o.epoch, From: o.from, To: to, Arg: arg}
}

// The methods from here to flushLocked need the lock.

// lane returns the lane to an executor. Its kind is set by the first call.
func (o *outbox) lane(kind frame.Kind, to uint16) *lane {
	l := o.lanes[to]
	if l == nil {
		l = &lane{header: o.header(kind, to, 0), path: o.route(to)}
		o.lanes[to] = l
	}
	return l
}

// count follows emits by a task.
func (o *outbox) count(task int, tuples uint64) {
	o.emitted += tuples
	o.emittedBy[task-o.firstTask] += tuples
}

func (o *outbox) soil() {
	if !o.dirty.Load() {
		o.dirty.Store(true)
		o.linger.nudge()
	}
}

// added follows an addition to a channel's batch.
func (o *outbox) added(ch *channel) {
	if !ch.listed || len(ch.batch.Body) >= ch.full {
		o.stage(ch)
	}
}

func (o *outbox) stage(ch *channel) {
	if len(ch.batch.Body) >= ch.full {
		o.seal(ch)
	} else {
		ch.listed, o.staged = true, append(o.staged, ch)
		o.soil()
	}
}

// noted follows an addition to a lane.
func (o *outbox) noted(l *lane) {
	if !l.listed || len(l.body) >= batchSize {
		o.stageLane(l)
	}
}

func (o *outbox) stageLane(l *lane) {
	if len(l.body) >= batchSize {
		l.send()
	} else {
		l.listed, o.stagedLanes = true, append(o.stagedLanes, l)
		o.soil()
	}
}

// send drops the records if the link is down: its return makes every spout replay what is pending.
func (l *lane) send() {
	if l.path != nil && len(l.body) > 0 {
		l.path.Send(l.header, l.body)
	}
	l.body = l.body[:0]
}

// tell sends one frame that needs no credit, at once. Like a lane's, it is dropped if the link is down.
func (o *outbox) tell(kind frame.Kind, to uint16, arg uint64, body []byte) {
	if p := o.route(to); p != nil {
		p.Send(o.header(kind, to, arg), body)
	}
}

// seal ends the channel's batch: it is sent, or else queued.
func (o *outbox) seal(ch *channel) {
	if len(ch.batch.Body) == 0 {
		return
	}
	h := o.header(frame.Tuples, ch.to, uint64(ch.batch.Seed))
	if len(ch.waiting) == 0 && o.pay(ch, len(ch.batch.Body)) {
		ch.path.Send(h, ch.batch.Body)
	} else {
		o.queue(ch, frame.New(h, ch.batch.Body))
	}
	ch.batch.Reset()
	ch.due = false
}

// pay takes the credit for a batch, and reports false if the batch must wait.
func (o *outbox) pay(ch *channel, size int) bool {
	if ch.credit <= 0 {
		if o.late.Load() <= ch.barrier || ch.credit <= -maxOverdraft || ch.path == nil {
			return false
		}
		o.setOverdrawn(ch, true)
	}
	ch.credit -= frame.Cost(size)
	return true
}

func (o *outbox) setOverdrawn(ch *channel, overdrawn bool) {
	if ch.overdrawn == overdrawn {
		return
	}
	ch.overdrawn = overdrawn
	if overdrawn {
		o.overdrafts.Add(1)
		o.interrupted.Store(true)
	} else {
		o.overdrafts.Add(-1)
	}
	o.noteCongestion()
	o.bell.Ring()
}

func (o *outbox) noteCongestion() {
	o.stopwatch.Congest(o.backlog.Load() > 0 || o.overdrawn(), uptime())
}

// transmit sends a frame that has its credit, or needs none.
func (ch *channel) transmit(h frame.Header, body []byte) {
	if h.Kind == frame.Barrier {
		ch.barrier = h.Arg
	}
	ch.path.Send(h, body)
}

func (o *outbox) queue(ch *channel, f *frame.Frame) {
	if o.closed {
		return
	}
	if len(ch.waiting) == 0 && o.backlog.Add(1) == 1 {
		o.noteCongestion()
	}
	ch.waiting = append(ch.waiting, f)
}

// release sends what the channel's credit now allows.
func (o *outbox) release(ch *channel) {
	sent := 0
	for _, f := range ch.waiting {
		if f.Kind == frame.Tuples && !o.pay(ch, len(f.Body)) {
			break
		}
		ch.transmit(f.Header, f.Body)
		f.Release()
		sent++
	}
	left := copy(ch.waiting, ch.waiting[sent:])
	clear(ch.waiting[left:])
	ch.waiting = ch.waiting[:left]
	if sent > 0 && left == 0 && o.backlog.Add(-1) == 0 {
		o.noteCongestion()
		o.room.Broadcast()
		o.bell.Ring()
	}
	if ch.due && ch.credit > 0 {
		o.seal(ch)
	}
}

// sendInOrder puts a marker or a barrier behind all that the channel holds. A marker replaces one just before it.
func (o *outbox) sendInOrder(ch *channel, kind frame.Kind, arg uint64, body []byte) {
	if ch.path == nil {
		return
	}
	o.seal(ch)
	h := o.header(kind, ch.to, arg)
	switch n := len(ch.waiting); {
	case n == 0:
		ch.transmit(h, body)
	case kind == frame.Marker && ch.waiting[n-1].Kind == frame.Marker:
		ch.waiting[n-1].Header = h
		copy(ch.waiting[n-1].Body, body)
	default:
		o.queue(ch, frame.New(h, body))
	}
}

// setProgress tells every executor downstream how far this one has come. A channel that has no path gets that with its next.
func (o *outbox) setProgress(phase frame.Phase, mark watermark.Mark) {
	if phase != o.phase || mark != o.mark {
		o.phase, o.mark = phase, mark
		body := frame.AppendMark(nil, mark)
		for _, ch := range o.channels {
			o.sendInOrder(ch, frame.Marker, uint64(phase), body)
		}
	}
}

// sendBarrier leaves out a channel that has no path, since a broken link ends in a rollback.
func (o *outbox) sendBarrier(id uint64) {
	for _, ch := range o.channels {
		o.sendInOrder(ch, frame.Barrier, id, nil)
	}
}

// awaitRoom blocks while a full batch waits for credit.
func (o *outbox) awaitRoom() {
	o.blocked++
	for o.backlog.Load() > 0 && !o.closed {
		o.waits++
		o.room.Wait()
	}
	o.blocked--
}

func (o *outbox) flushLocked() {
	for _, l := range o.stagedLanes {
		l.listed = false
		l.send()
	}
	for _, ch := range o.staged {
		ch.listed = false
		if ch.credit > 0 {
			o.seal(ch)
		} else {
			ch.due = true
		}
	}
	o.staged, o.stagedLanes = o.staged[:0], o.stagedLanes[:0]
	o.dirty.Store(false)
}

// flush sends every batch that credit allows. The others leave when credit comes.
func (o *outbox) flush() {
	if o.dirty.Load() {
		o.mu.Lock()
		o.flushLocked()
		o.mu.Unlock()
	}
}

// overdrawn reports whether the executor should take no more input for now. Its bell rings when that changes.
func (o *outbox) overdrawn() bool { return o.overdrafts.Load() > 0 }

// setLate lets what is ahead of a checkpoint's barrier leave without credit. 0 ends that.
func (o *outbox) setLate(id uint64) {
	if o.late.Load() == id {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.late.Store(id)
	for _, ch := range o.channels {
		if ch.path != nil {
			o.release(ch)
		}
	}
	o.bell.Ring()
}

// grant takes back credit, unless it was given on a path that has since been replaced.
func (o *outbox) grant(from uint16, arg uint64, via path) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if ch := o.channels[from]; ch != nil && ch.path == via {
		window := min(int(arg>>32), maxWindow)
		ch.credit = min(ch.credit+int(uint32(arg))+window-ch.window, window)
		ch.resize(window)
		if ch.credit > 0 {
			o.setOverdrawn(ch, false)
		}
		o.release(ch)
	}
}

// reroute needs the lock. A channel on a new path starts with full credit, and repeats the phase.
func (o *outbox) reroute(route func(executor uint16) path) {
	o.route = route
	for to, l := range o.lanes {
		l.path = route(to)
	}
	for to, ch := range o.channels {
		if p := route(to); p != ch.path {
			o.setOverdrawn(ch, false)
			ch.path, ch.credit = p, 0
			if p != nil {
				ch.resize(ch.firstWindow)
				ch.credit = ch.window
				o.release(ch)
				o.sendInOrder(ch, frame.Marker, uint64(o.phase), frame.AppendMark(nil, o.mark))
			}
		}
	}
}

// close frees blocked emitters, and drops all that is emitted from now on.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.reroute(func(uint16) path { return nil })
	o.room.Broadcast()
}
