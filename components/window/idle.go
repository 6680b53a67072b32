package window

import (
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// idleKeys finds the keys of count windows that have had no tuple for too long.
//
// A tuple only notes its time. A key's one timer is moved when it fires too early, which is seldom. A tuple
// that comes after a long gap does the timer's work first, so that results do not depend on how soon timers fire.
type idleKeys struct {
	task   topology.Task
	limit  int64
	clock  topology.Clock
	keys   *topology.State[activity]
	timers *topology.Timers
	// expire must call forget.
	expire func(key topology.Tuple, keyFields []string, out topology.Output)
	// openedAt is the clock's time when the task opened.
	openedAt int64
	// byArrival says that a tuple's time is already when it came.
	byArrival bool
	// endsWithWatermark says that the last watermark means that every input has ended.
	endsWithWatermark bool
}

// activity is when a key last had a tuple, and when its timer is set for.
type activity struct {
	Last  int64 `json:"last"`
	Timer int64 `json:"timer"`
	// Event says that those are in event time, and Limit is the idle time that the timer was set for. An update can
	// change both: the clock, by setting event_time upstream.
	Event bool  `json:"event"`
	Limit int64 `json:"limit"`
}

// newIdleKeys goes by event time if the windows do, timed says that every input has watermarks, and Idle is set. The
// default only bounds the state of an endless run, so it must not split the windows of a run over months of old records.
func newIdleKeys(task topology.Task, s *aggregator, timed bool, span Span, expire func(topology.Tuple, []string, topology.Output)) *idleKeys {
	k := &idleKeys{task: task, limit: time.Duration(span.idle()).Milliseconds(), expire: expire, byArrival: s.Clock() == topology.ProcessingTime}
	k.clock = s.Clock() && topology.Clock(timed && span.Idle != 0)
	k.openedAt = task.Now().UnixMilli()
	k.keys = topology.NewState[activity](task, s.StateName("activity"))
	k.timers = topology.NewTimers(task, s.StateName("idle"), k.clock, k.fire)
	k.endsWithWatermark = timed || !slices.ContainsFunc(s.Inputs, func(in pane.Input) bool { return task.Spec().Timed(in.From) })
	return k
}

// timeOf returns when a tuple with the time t counts as having come. One that is behind the watermark counts from there,
// or each such tuple could be idle at once, and get a window to itself.
func (k *idleKeys) timeOf(t int64) int64 {
	switch {
	case k.clock == topology.Watermarks:
		return max(t, k.task.Watermark().UnixMilli())
	case k.byArrival:
		return t
	}
	return k.task.Now().UnixMilli()
}

// lastOf returns when a key counts as having had its last tuple. If its time ran out while the topology was stopped, it
// starts again, since its tuples may only be waiting to be read.
func (k *idleKeys) lastOf(a activity) int64 {
	if k.clock == topology.ProcessingTime && a.Last+k.limit <= k.openedAt {
		return k.openedAt
	}
	return a.Last
}

// touch comes before a tuple with the time t is added to its windows.
func (k *idleKeys) touch(in topology.Tuple, keyFields []string, t int64, out topology.Output) {
	now := k.timeOf(t)
	a := k.keys.At(in)
	switch {
	case *a == activity{}:
		k.start(in, now)
	case now >= k.lastOf(*a)+k.limit:
		k.expire(in, keyFields, out)
		k.start(in, now)
	default:
		a.Last = max(a.Last, now)
	}
}

// start sets a key's first timer early, at a round time. A busy key with short windows then keeps setting and cancelling
// the same timer, which costs far less than a new one for each window.
func (k *idleKeys) start(key topology.Tuple, last int64) {
	k.set(key, last, pane.Floor(last+k.limit, k.limit))
}

func (k *idleKeys) set(key topology.Tuple, last, timer int64) {
	k.keys.Set(key, activity{Last: last, Timer: timer, Event: bool(k.clock), Limit: k.limit})
	k.timers.Set(key, pane.Time(timer))
}

func (k *idleKeys) fire(key topology.Tuple, at time.Time, out topology.Output) error {
	a, _ := k.keys.Get(key)
	switch last := k.lastOf(a); {
	case k.endsWithWatermark && k.task.Watermark().Equal(topology.EndOfTime):
		// The end of the input closes the rest, in the order of their keys.
	case last+k.limit > at.UnixMilli():
		k.set(key, last, last+k.limit)
	default:
		k.expire(key, key.Fields(), out)
	}
	return nil
}

func (k *idleKeys) forget(key topology.Tuple) {
	if a, ok := k.keys.Get(key); ok {
		k.timers.Cancel(key, pane.Time(a.Timer))
		k.keys.Delete(key)
	}
}

// isCurrent reports whether the stored keys have timers that fit the present settings. One checkpoint has them all
// converted, so any key tells, and a restore need not read the rest. The first stored format has no timers.
func (k *idleKeys) isCurrent() bool {
	for _, a := range k.keys.All() {
		return a.Event == bool(k.clock) && a.Limit == k.limit
	}
	return false
}

// convert gives a stored key a timer that fits the present settings. latest is its latest tuple's time.
func (k *idleKeys) convert(key topology.Tuple, latest int64) {
	a, ok := k.keys.Get(key)
	if !ok || a.Event != bool(k.clock) {
		a.Last = k.timeOf(latest)
	}
	k.forget(key)
	k.start(key, a.Last)
}
