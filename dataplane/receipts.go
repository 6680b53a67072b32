package dataplane

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

// maxUnacked bounds the bytes of a spout executor's tuples whose ids wait for a checkpoint.
const maxUnacked = 64 << 20

// receipts is what a spout executor adds in a topology with checkpoints: it starts the barriers, and acks
// what a committed checkpoint covers.
type receipts struct {
	spout       *spout
	checkpoints *checkpoints
	replays     replays
	replaying   bool
	// sent holds the positions that have been captured.
	sent map[string]string

	// open is since the last barrier. closed is oldest first, and changes under the outbox's lock.
	open   receipt
	closed []receipt
	// letters has the input that was rejected since the last barrier.
	letters []letter
	// ids and bytes are of them all.
	ids, bytes int
	// full stops the calls to Next. hurried says that a checkpoint has been asked for since the last.
	full, hurried bool
	volatile      volatile
}

// receipt is what was emitted before one barrier.
type receipt struct {
	id, emitted uint64
	acks        []callback
	bytes       int
	stamps      measure.Cohort
	// positions are those that changed.
	positions map[string]string
}

func newReceipts(s *spout) *receipts {
	return &receipts{spout: s, checkpoints: s.run.checkpoints, replays: replays{executor: s.executor}, sent: map[string]string{}}
}

var errNoRewind = topology.Fatal(errors.New("it has neither a Positions nor an Ack method, so after a failure the topology would count its records twice or miss some; " +
	"give it Positions, which may return nil if its source is live and has nothing to go back to"))

// admit checks that a spout can take part.
func (t *spoutTask) admit() error {
	if _, rewinds := t.code.(topology.Resumer); !rewinds && t.acker == nil && t.failer == nil && t.dropper == nil {
		return errNoRewind
	}
	return nil
}

// repeats reports whether the spout makes up for a rollback by emitting again whatever it was not told is done.
func (t *spoutTask) repeats() bool {
	_, rewinds := t.code.(topology.Resumer)
	return t.code != nil && !rewinds && t.dropper == nil
}

func (r *receipts) add(t *spoutTask, id any, size int) {
	if id == nil || t.acker == nil && t.failer == nil {
		return
	}
	size += 64
	r.open.acks, r.open.bytes = append(r.open.acks, callback{task: t, id: id}), r.open.bytes+size
	r.count(1, size)
	if r.full {
		r.spout.waited = true
	}
}

// addLetter keeps a dead letter for the next checkpoint.
func (r *receipts) addLetter(l control.Letter) {
	r.letters, r.open.bytes = append(r.letters, letter{Letter: l, source: r.spout.Component}), r.open.bytes+l.Size()
	r.count(0, l.Size())
	if r.full {
		r.spout.waited = true
	}
}

func (r *receipts) count(ids, bytes int) {
	r.ids, r.bytes = r.ids+ids, r.bytes+bytes
	limit := r.spout.run.spec.Config.MaxPending * r.spout.Tasks
	r.full = r.bytes >= maxUnacked || limit > 0 && r.ids >= limit
}

// follow is called between calls to the tasks.
func (r *receipts) follow(orders *control.Orders) {
	s := r.spout
	r.replaying = r.replays.follow(orders)
	if id := r.checkpoints.due(s.executor); id != 0 && !s.broken {
		r.capture(id)
	}
	r.collect()
	if waits := r.full || orders.Mode == control.Drain || s.exhausted(); waits && r.open.bytes > 0 && !r.hurried {
		r.hurried = true
		r.checkpoints.hurry()
	}
}

func (r *receipts) capture(id uint64) {
	s := r.spout
	c := &capture{executor: s.executor, id: id, positions: s.positions.ask(), replayed: r.replays.take()}
	if !s.captureState(c) {
		return
	}
	c.letters, r.letters = r.letters, nil
	c.times = s.saveTimes()
	maps.DeleteFunc(c.positions, func(split, position string) bool {
		old, known := r.sent[split]
		return known && old == position
	})
	maps.Copy(r.sent, c.positions)
	s.out.mu.Lock()
	s.out.sendBarrier(id)
	r.open.id, r.open.emitted, r.open.positions = id, s.out.emitted, maps.Clone(c.positions)
	c.counts = metrics.Counts{Emitted: s.out.emitted, Acked: s.out.emitted}
	r.closed, r.open, r.hurried = append(r.closed, r.open), receipt{}, false
	s.out.mu.Unlock()
	s.pass(c)
}

// collect queues the acks of what has been committed.
func (r *receipts) collect() {
	s := r.spout
	for len(r.closed) > 0 && r.closed[0].id <= r.released() {
		done := r.closed[0]
		s.positions.noteStored(done.positions)
		s.latencies.FinishAll(&done.stamps, uptime())
		r.count(-len(done.acks), -done.bytes)
		s.callbacks = append(s.callbacks, slices.DeleteFunc(done.acks, func(c callback) bool { return c.task.acker == nil })...)
		s.out.mu.Lock()
		s.counts.Acked, s.published.Acked, r.closed = done.emitted, done.emitted, slices.Delete(r.closed, 0, 1)
		s.out.mu.Unlock()
	}
}

// abandon tells the tasks, which are about to be closed, what has become of their tuples.
func (r *receipts) abandon() {
	s := r.spout
	r.collect()
	for _, lost := range append(r.closed, r.open) {
		for _, c := range lost.acks {
			c.failed = true
			if c.task.failer != nil {
				s.callbacks = append(s.callbacks, c)
			}
		}
	}
	s.callBack()
}

// acked counts the tuples that committed checkpoints cover, given the number when the executor last looked. It needs the outbox's lock.
func (r *receipts) acked(known uint64) uint64 {
	for _, closed := range r.closed {
		if closed.id <= r.checkpoints.committed.Load() {
			known = cmp.Or(closed.emitted, known)
		}
	}
	return known
}
