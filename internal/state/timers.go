package state

import (
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

const (
	// endOfTime is the time of a timer that is set for Forever or later.
	endOfTime = Forever - 1
	// timerBatch is the most bytes of timers that come back from the disk at a time. Each takes about timerSize,
	// besides its record.
	timerBatch, timerSize = 96 << 10, 72
)

// Timers is a table of timers, at most one for each key and time. The latest are the first to spill.
type Timers struct {
	cells *Cells[struct{}]
	event bool
	fire  func(key host.Tuple, at int64, out host.Output) error
	// queue has the timers in memory. One that is cancelled or parked stays until it comes to the top.
	queue timerQueue
	// The timers that are only on disk are up to lastOnDisk. Unless parked, they are from firstOnDisk and nextOnDisk on.
	firstOnDisk, lastOnDisk int64
	nextOnDisk              []byte
	// ending is nil until the input has ended.
	ending  *ending
	key     host.Input
	scratch []byte
}

// NewTimers adds a table of timers to a store, which follow its Watermark if event is set, and else its Now.
func NewTimers(s *Store, name string, event bool, fire func(key host.Tuple, at int64, out host.Output) error) (*Timers, error) {
	codec, err := declare[struct{}](s, name)
	if err != nil {
		return nil, err
	}
	t := &Timers{cells: newCells(s, name, codec, Options{Entries: wire.Int}), event: event, fire: fire, firstOnDisk: Forever, lastOnDisk: Never}
	t.cells.timers, t.queue.front.cells = t, t.cells
	s.alarms = append(s.alarms, t)
	return t, t.cells.load()
}

func (t *Timers) sub(at int64) []byte {
	t.scratch = wire.AppendInt(t.scratch[:0], min(max(at, Never+1), endOfTime))
	return t.scratch
}

// Set sets a timer.
func (t *Timers) Set(key []byte, at int64) {
	cells, sub := t.cells, t.sub(at)
	c, i := cells.lookUp(key, sub)
	if c == nil {
		c, i = cells.create(key, sub, nil)
	}
	if c.flags&live == 0 {
		cells.logOld(c, i)
		cells.write(c, i)
	}
}

// Cancel removes a timer, if there is one.
func (t *Timers) Cancel(key []byte, at int64) { t.cells.Delete(key, t.sub(at)) }

// added is told of each cell that becomes live.
func (t *Timers) added(i slot) {
	s, c := t.cells.store, t.cells.at(i)
	_, sub := t.cells.split(c)
	c.time = intOf(sub)
	c.flags &^= parked
	t.enqueue(i)
	if t.ending == nil {
		return
	}
	c.flags |= later
	switch {
	case s.firing && c.time > t.ending.last:
		s.followUps = append(s.followUps, followUp{t, c})
	case slices.ContainsFunc(s.schedules, (*Schedule).isClosing):
		// The windows come to an end, so what they set is not periodic.
		t.ending.horizon = max(t.ending.horizon, c.time)
	}
}

func (t *Timers) enqueue(i slot) {
	if c := t.cells.at(i); c.flags&queued == 0 {
		c.flags |= queued
		t.queue.push(queuedTimer{c.time, i})
	}
}

// requeue builds the queue again.
func (t *Timers) requeue() {
	t.queue.reset(t.cells.count)
	for i, c := range t.cells.all() {
		c.flags &^= queued
		if c.flags&(live|parked) == live {
			t.enqueue(i)
		}
	}
}

// quantile returns a time that about a share of the timers in memory are before.
func (t *Timers) quantile(share float64) int64 {
	times := make([]int64, min(t.cells.count, 256))
	for i := range times {
		times[i] = t.cells.at(t.cells.nth(i * t.cells.count / len(times))).time
	}
	slices.Sort(times)
	return times[int(share*float64(len(times)-1))]
}

// spilled notes that a timer leaves memory.
func (t *Timers) spilled(at int64, marks flags) {
	t.lastOnDisk = max(t.lastOnDisk, at)
	if at <= t.firstOnDisk && marks&parked == 0 {
		t.firstOnDisk, t.nextOnDisk = at, nil
	}
}

// fetchNext brings back the first timers from the disk. Too many for the budget would spill again before they fired.
func (t *Timers) fetchNext() {
	cells, from := t.cells, t.nextOnDisk
	left := min(timerBatch, cells.store.Budget.share()/8)
	if from == nil {
		from = cells.disk.time(t.firstOnDisk)
	}
	t.firstOnDisk, t.nextOnDisk = Forever, nil
	cells.store.fail(cells.name, cells.scanDisk(from, cells.disk.end(), false, func(r diskRecord) bool {
		if left < 0 {
			t.firstOnDisk, t.nextOnDisk = r.Time, cells.diskKey(nil, r.Key, r.Sub)
			return false
		}
		if c, _ := cells.find(cells.idFor(r.Key, r.Sub)); c == nil && r.marks&parked == 0 {
			cells.admit(r)
			left -= int64(timerSize + sizeOf(r.Record))
		}
		return true
	}))
}

func (t *Timers) inEventTime() bool { return t.event }

// next leaves the first timer at the top of the queue, unless it is on disk and not due.
func (t *Timers) next() (at, horizon int64) {
	horizon = Never
	if t.ending != nil {
		horizon = t.ending.horizon
	}
	for {
		first := t.queue.first()
		at = first.time
		switch {
		case at != Forever && t.cells.at(first.slot).flags&(live|parked) != live:
			t.dequeue()
		case at <= t.firstOnDisk:
			return at, horizon
		case t.firstOnDisk > max(horizon, t.cells.store.clock(t.event)):
			return t.firstOnDisk, horizon
		default:
			t.fetchNext()
		}
	}
}

func (t *Timers) dequeue() {
	t.cells.at(t.queue.first().slot).flags &^= queued
	t.queue.pop()
}

// Clock implements Alarm.
func (t *Timers) Clock() int64 {
	if at := t.queue.first().time; !t.event && at != endOfTime {
		return at
	}
	return Never
}

// Fire removes the first timer and calls its function.
func (t *Timers) Fire(out host.Output, emitted func() bool) error {
	s, i := t.cells.store, t.queue.first().slot
	c := t.cells.at(i)
	t.dequeue()
	t.cells.remove(c, i)
	s.firing = true
	defer func() {
		t.key.Serial++
		s.firing, s.followUps = false, nil
	}()
	at := c.time
	if at == endOfTime {
		at = Forever
	}
	err := t.fire(s.Present(&t.key, t.cells.spellingOf(c)), at, out)
	if err == nil && len(s.followUps) > 0 {
		t.judgeFollowUps(c, emitted())
	}
	return err
}
