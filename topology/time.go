package topology

import (
	"errors"
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology/value"
)

// EventTime makes a component the source of watermarks, which tell the bolts downstream how far time has advanced
// in the data.
type EventTime struct {
	// Field holds the time of each tuple that the component emits.
	Field string `json:"field"`
	// Unit, Format and Zone say how the field is written, as in value.TimeFormat. With any of them, the field goes on
	// as a time value.
	Unit   string `json:"unit,omitempty" since:"2"`
	Format string `json:"format,omitempty" since:"2"`
	Zone   string `json:"zone,omitempty" since:"2"`
	// Lag is how far out of order one split's records may be without being late.
	Lag Duration `json:"lag,omitempty"`
	// Idle is how long a spout's task must have had nothing to emit before the watermark ignores it: 5s by default.
	Idle Duration `json:"idle,omitempty"`
	// FollowClock advances the watermark with the clock while there is nothing to read, so that the last windows
	// close. Records that were only delayed are then late.
	FollowClock bool `json:"follow_clock,omitempty"`
}

// Converts reports whether the field goes on as a time value, whatever was emitted.
func (e *EventTime) Converts() bool { return e != nil && e.Unit+e.Format+e.Zone != "" }

// Parser returns the parser of the field, or a *value.SettingError. now may be nil; see value.TimeFormat.
func (e *EventTime) Parser(now func() time.Time) (*value.TimeParser, error) {
	return value.NewTimeParser(value.TimeFormat{Unit: e.Unit, Layout: e.Format, Zone: e.Zone, Now: now})
}

// EndOfTime is the watermark once the input has ended.
var EndOfTime = time.UnixMilli(state.Forever)

// Timed reports whether a component gives watermarks: its own, or those from upstream.
func (s *Spec) Timed(component string) bool {
	seen := map[string]bool{}
	var timed func(id string) bool
	timed = func(id string) bool {
		c := s.Component(id)
		if c == nil || seen[id] {
			return false
		}
		seen[id] = true
		return c.EventTime != nil || slices.ContainsFunc(c.Inputs, func(in Input) bool { return timed(in.From) })
	}
	return timed(component)
}

// Clock says which time a timer follows.
type Clock bool

// The clocks.
const (
	// ProcessingTime is Task.Now.
	ProcessingTime Clock = false
	// Watermarks is event time: Task.Watermark.
	Watermarks Clock = true
)

// Timers call a function for a key at a set time, rounded up to a millisecond. Checkpoints store them, as they do State.
//
// When the input ends, all timers fire in order. Task.Watermark is then EndOfTime, and Task.Now jumps ahead to each
// processing-time timer. Timers that are set meanwhile fire too, so a session that keeps extending itself is completed.
//
// A periodic timer would fire forever, so it stops once it is later than every timer that was set when the input
// ended. A timer counts as periodic if its call
//
//   - emits, and changes no state; or
//   - emits, and sets it the same time ahead twice in a row; or
//   - sets it again more than 32 times. Calls that only wait, with no emit and no change, do not count, up to
//     1,000 for a key and about a million for all the task's keys.
//
// A call that leaves less state than there was, as when it emits one of several sessions, resets those counts.
type Timers struct {
	store  *state.Store
	timers *state.Timers
}

// NewTimers returns the timers of that name. Call it as you would NewState. fire is called between tuples, in order of
// time. If it fails, its changes and (under ExactlyOnce) its emits are undone, and it is called again. After
// Config.MaxAttempts errors that are not Transient, the topology fails.
func NewTimers(task Task, name string, clock Clock, fire func(key Tuple, at time.Time, out Output) error) *Timers {
	store := storeOf(task, name)
	checkClock(task, clock)
	return &Timers{store, must(state.NewTimers(store, name, bool(clock), func(key host.Tuple, at int64, out host.Output) error {
		return fire(Tuple(key), time.UnixMilli(at).UTC(), Output(out))
	}))}
}

func checkClock(task Task, clock Clock) {
	spec := task.Spec()
	if clock == Watermarks && !slices.ContainsFunc(spec.Component(task.Component()).Inputs, func(in Input) bool { return spec.Timed(in.From) }) {
		failOn(errors.New("it has timers in event time, but no component upstream has an EventTime"))
	}
}

// Set sets a timer. A key has at most one for each time.
func (t *Timers) Set(key Tuple, at time.Time) { t.timers.Set(t.store.Key(key.input()), millisUp(at)) }

// Cancel removes a timer, if it is set.
func (t *Timers) Cancel(key Tuple, at time.Time) {
	t.timers.Cancel(t.store.Key(key.input()), millisUp(at))
}

// millisUp rounds up, so that no timer is early.
func millisUp(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
