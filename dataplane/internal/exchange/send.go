package exchange

import (
	"slices"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
)

// Send adds a tuple to the batch of every task that is to get it. It puts the tuple in the trees of some roots,
// and returns the XOR of its new edges there.
func (o *Outbox) Send(r *Route, roots []ack.Root, values []byte) (edges uint64) {
	o.mu.Lock()
	edges = o.send(r, roots, values)
	o.mu.Unlock()
	return edges
}

func (o *Outbox) send(r *Route, roots []ack.Root, values []byte) (edges uint64) {
	s := &o.streams[r.Stream]
	o.emittedBy[r.Task-o.firstTask]++
	if taps := &o.probe.Taps; taps.Wanting() {
		taps.Offer(r.Task, s.Stream, task.View(s.Stream, r.Task, values).Values)
	}
	for i := range s.subscriptions {
		switch sub := &s.subscriptions[i]; {
		case sub.picker != nil && !r.fixed:
			if !r.SameTask || !sub.picker.Free() || sub.last == nil || sub.last.channel.credit <= 0 {
				sub.last = sub.pick(values)
			}
			edges ^= o.add(sub.last, r, roots, len(s.Fields), values)
		case s.broadcastsTo(sub) && !r.fixed:
			for index := range sub.targets {
				edges ^= o.add(&sub.targets[index], r, roots, len(s.Fields), values)
			}
		default:
			for _, index := range r.chosen[i] {
				edges ^= o.add(&sub.targets[index], r, roots, len(s.Fields), values)
			}
		}
	}
	return edges
}

func (o *Outbox) add(t *target, r *Route, roots []ack.Root, fields int, values []byte) (edge uint64) {
	ch := t.channel
	if ch.traced {
		ch.batch.SetOrigin(r.Origin)
	}
	edge = ch.batch.Add(frame.NewSource(r.Task, r.Stream), t.place, roots, fields, values)
	o.added(ch)
	if r.Receivers != nil {
		*r.Receivers = append(*r.Receivers, int(t.task))
	}
	return edge
}

// SendStaged is Send for all the emits that are staged in a task's call. It is the path of most tuples.
func (o *Outbox) SendStaged(from int, call *host.Call, roots []ack.Root) (edges uint64) {
	emits, all, start := call.Unstage()
	var root ack.Root
	if len(roots) == 1 {
		root = roots[0]
	}
	o.mu.Lock()
	uncounted := uint64(len(emits))
	for len(emits) > 0 {
		index := emits[0].Stream
		s, source := &o.streams[index], frame.NewSource(from, int(index))
		simple := s.only != nil && len(roots) <= 1 && !o.probe.Taps.Wanting()
		for ; len(emits) > 0 && emits[0].Stream == index; emits = emits[1:] {
			values := all[start:emits[0].End]
			start = int(emits[0].End)
			if !simple {
				edges ^= o.send(&Route{Task: from, Stream: int(index)}, roots, values)
				uncounted--
				continue
			}
			if len(values) > wire.ShortSize {
				to := s.only.pick(values)
				edges ^= to.channel.batch.Add(source, to.place, roots, len(s.Fields), values)
				o.added(to.channel)
				continue
			}
			// A short tuple is copied and hashed as two words, with no branch on its length.
			words, sub := wire.FirstOf((*[wire.ShortSize]byte)(values[:wire.ShortSize]), len(values)), s.only
			var to *target
			if sub.byWholeKey && wire.IsShortString(values) {
				to = &sub.targets[wire.Owner(words.Hash(), len(sub.targets))]
			} else {
				to = sub.pick(values)
			}
			ch := to.channel
			edges ^= ch.batch.AddShort(source, to.place, root, len(s.Fields), words, len(values))
			o.added(ch)
		}
	}
	o.emittedBy[from-o.firstTask] += uncounted
	o.mu.Unlock()
	return edges
}

// SendTraced is SendStaged for emits that have an origin.
func (o *Outbox) SendTraced(from int, call *host.Call, roots []ack.Root, origin host.Origin) (edges uint64) {
	emits, all, start := call.Unstage()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, e := range emits {
		edges ^= o.send(&Route{Task: from, Stream: int(e.Stream), Origin: origin}, roots, all[start:e.End])
		start = int(e.End)
	}
	return edges
}

// SendLetter sends a dead letter of some round of replay, in a frame of its own by which its bolt knows it.
func (o *Outbox) SendLetter(r *Route, round uint32, values []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, ch := range o.channels {
		o.seal(ch)
		ch.batch.MarkReplay(round)
	}
	o.send(r, nil, values)
	for _, ch := range o.channels {
		o.seal(ch)
		ch.batch.Reset()
	}
}

// Buffer holds tuples, in no tree, that are sent later or not at all.
type Buffer struct {
	tuples []buffered
	values []byte
}

type buffered struct {
	Route
	// end is where its values end.
	end int
}

// keptBuffer is the largest buffer whose memory is kept for its next use.
const keptBuffer = 1 << 20

// Add copies a tuple. A route with Receivers must be fixed first.
func (b *Buffer) Add(r Route, values []byte) {
	b.values = append(b.values, values...)
	b.tuples = append(b.tuples, buffered{r, len(b.values)})
}

// Size is about what the tuples take in memory, and 0 only if there are none.
func (b *Buffer) Size() int { return len(b.values) + 32*len(b.tuples) }

// Clone returns a copy that shares no memory with it.
func (b *Buffer) Clone() Buffer { return Buffer{slices.Clone(b.tuples), slices.Clone(b.values)} }

// Reset drops the tuples.
func (b *Buffer) Reset() {
	b.tuples, b.values = b.tuples[:0], b.values[:0]
	if cap(b.values) > keptBuffer {
		*b = Buffer{}
	}
}

// SendBuffer sends a buffer's tuples, and resets it.
func (o *Outbox) SendBuffer(b *Buffer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	start := 0
	for i := range b.tuples {
		t := &b.tuples[i]
		o.send(&t.Route, nil, b.values[start:t.end])
		start = t.end
	}
	b.Reset()
}
