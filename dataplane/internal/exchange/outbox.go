package exchange

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/watch"
	"golang.org/x/sys/cpu"
)

// batchSize is when a batch, of tuples or of acks, leaves without waiting for more.
const batchSize = 16 << 10

// Outbox is all that one executor has yet to send. It is safe for concurrent use, so a task's goroutines can emit and
// ack, and a batch can leave while the executor is deep in user code.
type Outbox struct {
	_  cpu.CacheLinePad
	mu sync.Mutex
	// unflushed and unflushedLanes have something to send. dirty is set while either list has entries.
	unflushed      []*channel
	unflushedLanes []*lane
	dirty          atomic.Bool
	// emittedBy counts the tuples of each task, from firstTask on.
	emittedBy []uint64
	firstTask int
	// These change under mu, and may be read without it. backlog counts the channels with frames waiting, and
	// overdrafts those that are overdrawn. late is the checkpoint whose barrier may overdraw credit, or 0.
	backlog, overdrafts atomic.Int32
	late                atomic.Uint64
	closed              atomic.Bool
	// room tells of the end of the backlog.
	room watch.Signal

	streams   []stream
	channels  []*channel
	channelTo map[uint16]*channel
	// laneTo and paths are indexed by executor id. A path is nil while there is none.
	laneTo []*lane
	paths  []Path
	phase  frame.Phase
	// marker is the body of the last that was sent.
	marker []byte

	from     uint16
	router   *Router
	endpoint *Endpoint
	probe    *inspect.Probe
	_        cpu.CacheLinePad
}

func newOutbox(r *Router, id int, endpoint *Endpoint, probe *inspect.Probe) *Outbox {
	executor := r.epoch.Executors[id]
	o := &Outbox{
		from: uint16(id), firstTask: executor.FirstTask, router: r, endpoint: endpoint, probe: probe,
		marker: frame.AppendMarks(nil, &watermark.Marks{Mark: watermark.Start}), channelTo: map[uint16]*channel{}, paths: make([]Path, len(r.local)),
	}
	// The margins keep other executors' counts off its cache lines.
	const margin = 16
	o.emittedBy = make([]uint64, executor.Tasks+2*margin)[margin:][:executor.Tasks]
	if c := r.epoch.ComponentOf[id]; c != nil {
		o.connect(c)
	}
	return o
}

func (o *Outbox) header(kind frame.Kind, to uint16, arg uint64) frame.Header {
	return frame.Header{Kind: kind, Epoch: o.router.epoch.Number, From: o.from, To: to, Arg: arg}
}

func (o *Outbox) pathTo(executor int) Path {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.paths[executor]
}

// IsLocal reports whether an executor is in this worker.
func (o *Outbox) IsLocal(executor int) bool { return o.pathTo(executor) == Path(o.router) }

// Tell sends one frame that needs no credit, at once. It is dropped if the link is down.
func (o *Outbox) Tell(kind frame.Kind, executor int, arg uint64, body []byte) {
	if path := o.pathTo(executor); path != nil {
		path.Send(o.header(kind, uint16(executor), arg), body)
	}
}

// SendMarker tells every executor downstream how far this one has come, if that has changed.
func (o *Outbox) SendMarker(phase frame.Phase, marks *watermark.Marks) {
	body := frame.AppendMarks(nil, marks)
	o.mu.Lock()
	defer o.mu.Unlock()
	if phase == o.phase && bytes.Equal(body, o.marker) {
		return
	}
	o.phase, o.marker = phase, body
	for _, ch := range o.channels {
		o.sendInOrder(ch, frame.Marker, uint64(phase), body)
	}
}

// SendBarrier sends a checkpoint's barrier downstream. It leaves out a channel that has no path, since a broken
// link ends in a rollback.
func (o *Outbox) SendBarrier(id uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, ch := range o.channels {
		o.sendInOrder(ch, frame.Barrier, id, nil)
	}
}

// Emitted counts the tuples of all the executor's tasks.
func (o *Outbox) Emitted() (n uint64) {
	for _, emitted := range o.EmittedBy() {
		n += emitted
	}
	return n
}

// EmittedBy counts the tuples of each task.
func (o *Outbox) EmittedBy() []uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.emittedBy)
}

// markDirty needs the lock.
func (o *Outbox) markDirty() {
	if !o.dirty.Load() {
		o.dirty.Store(true)
		if !o.router.awake.Load() {
			o.router.dirtied.Ring()
		}
	}
}

// Flush sends every batch that credit allows. The others leave when credit comes.
func (o *Outbox) Flush() {
	if !o.dirty.Load() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, l := range o.unflushedLanes {
		l.listed = false
		o.sendLane(l)
	}
	for _, ch := range o.unflushed {
		ch.listed = false
		if ch.credit > 0 {
			o.seal(ch)
		} else {
			ch.due = true
		}
	}
	o.unflushed, o.unflushedLanes = o.unflushed[:0], o.unflushedLanes[:0]
	o.dirty.Store(false)
}

// reroute points the channels and the groupings at the paths now in force.
func (o *Outbox) reroute(paths []Path) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed.Load() {
		paths = make([]Path, len(o.paths))
	}
	o.paths = paths
	for _, ch := range o.channels {
		o.setPath(ch, paths[ch.to])
	}
	for i := range o.streams {
		for _, sub := range o.streams[i].subscriptions {
			if sub.picker != nil {
				sub.picker.Locate(func(task int) bool { return sub.targets[task].channel.path == Path(o.router) })
			}
		}
	}
}

// Close frees blocked emitters, and drops all that is emitted from now on.
func (o *Outbox) Close() {
	o.closed.Store(true)
	o.reroute(nil)
	o.room.Notify()
}
