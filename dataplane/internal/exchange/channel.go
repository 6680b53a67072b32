package exchange

import (
	"slices"

	"github.com/galestream/gale/dataplane/internal/frame"
	"golang.org/x/sys/cpu"
)

// channel carries tuples, markers and barriers, in order, to one executor. All that is here needs the outbox's lock.
type channel struct {
	_     cpu.CacheLinePad
	batch frame.Batch
	// full is the size at which the batch leaves.
	full   int
	credit int
	// listed says that the channel is in Outbox.unflushed.
	listed bool
	// due says that the batch should have left, and is waiting for credit.
	due bool
	// overdrawn says that it has sent a batch without credit, and has had none since.
	overdrawn bool
	// traced says that its tuples carry their origins.
	traced bool
	// barrier is the last that has left.
	barrier uint64

	to uint16
	// window is the most credit that it can have, and starts at firstWindow on each path.
	window, firstWindow int
	path                Path
	// waiting holds the full batches that lack credit, and the markers behind them.
	waiting []*frame.Frame
	_       cpu.CacheLinePad
}

// resize keeps two batches within the window.
func (ch *channel) resize(window int) {
	ch.window = window
	ch.full = min(batchSize, max(window/2-frame.Cost(0), 1))
}

// added follows an addition to a channel's batch.
func (o *Outbox) added(ch *channel) {
	if !ch.listed || len(ch.batch.Body) >= ch.full {
		o.sealOrList(ch)
	}
}

func (o *Outbox) sealOrList(ch *channel) {
	if len(ch.batch.Body) >= ch.full {
		o.seal(ch)
		return
	}
	ch.listed = true
	o.unflushed = append(o.unflushed, ch)
	o.markDirty()
}

// seal ends the channel's batch: it is sent, or else queued.
func (o *Outbox) seal(ch *channel) {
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

// transmit sends a frame that has its credit, or needs none.
func (ch *channel) transmit(h frame.Header, body []byte) {
	if h.Kind == frame.Barrier {
		ch.barrier = h.Arg
	}
	ch.path.Send(h, body)
}

func (o *Outbox) queue(ch *channel, f *frame.Frame) {
	if o.closed.Load() {
		return
	}
	if len(ch.waiting) == 0 && o.backlog.Add(1) == 1 {
		o.noteCongestion()
	}
	ch.waiting = append(ch.waiting, f)
}

// release sends what the channel's credit now allows.
func (o *Outbox) release(ch *channel) {
	sent := 0
	for _, f := range ch.waiting {
		if f.Kind == frame.Tuples && !o.pay(ch, len(f.Body)) {
			break
		}
		ch.transmit(f.Header, f.Body)
		f.Release()
		sent++
	}
	ch.waiting = slices.Delete(ch.waiting, 0, sent)
	if sent > 0 && len(ch.waiting) == 0 && o.backlog.Add(-1) == 0 {
		o.noteCongestion()
		o.room.Notify()
		o.endpoint.In.Bell.Ring()
	}
	if ch.due && ch.credit > 0 {
		o.seal(ch)
	}
}

// sendInOrder puts a marker or a barrier behind all that the channel holds. A marker replaces one just before it.
func (o *Outbox) sendInOrder(ch *channel, kind frame.Kind, arg uint64, body []byte) {
	if ch.path == nil {
		return
	}
	o.seal(ch)
	h := o.header(kind, ch.to, arg)
	switch n := len(ch.waiting); {
	case n == 0:
		ch.transmit(h, body)
	case kind == frame.Marker && ch.waiting[n-1].Kind == frame.Marker:
		ch.waiting[n-1].Release()
		ch.waiting[n-1] = frame.New(h, body)
	default:
		o.queue(ch, frame.New(h, body))
	}
}

// setPath gives a channel on a new path full credit, and repeats the last marker there.
func (o *Outbox) setPath(ch *channel, path Path) {
	if path == ch.path {
		return
	}
	o.setOverdrawn(ch, false)
	ch.path = path
	ch.credit = 0
	if path != nil {
		ch.resize(ch.firstWindow)
		ch.credit = ch.window
		o.release(ch)
		o.sendInOrder(ch, frame.Marker, uint64(o.phase), o.marker)
	}
}
