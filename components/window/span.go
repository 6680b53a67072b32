// Package window aggregates tuples in tumbling, sliding and session windows, for each key of the bolt's fields
// grouping or, with the global grouping, over all. Bolt has the usual aggregates, and Fold takes your own.
//
// A window includes its start and not its end. When it closes it gives one result: the key's fields, start, end,
// and the aggregates. Only accumulators are kept, in managed state, and a tuple updates one however many windows it is in.
package window

import (
	"cmp"
	"time"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

const (
	// Late is the stream of the tuples whose windows had all closed. If no bolt reads it they become dead letters.
	Late = pane.Late
	// Results is the Time that reads the results of other windows, each at the last millisecond of its own.
	Results = pane.Results
)

// Span says which tuples make up a window. It has one of Size, Gap and Tuples.
type Span struct {
	Size   topology.Duration `json:"size,omitempty" doc:"The length of a window. Give one of size, gap and tuples"`
	Slide  topology.Duration `json:"slide,omitempty" doc:"The time from one window's start to the next's. By default, size"`
	Gap    topology.Duration `json:"gap,omitempty" doc:"How long a key must go without a tuple for its session to end"`
	Tuples int64             `json:"tuples,omitempty" doc:"The number of tuples in a window"`
	Every  int64             `json:"every,omitempty" doc:"The number of tuples from one window's start to the next's. By default, tuples"`
	Idle   topology.Duration `json:"idle,omitempty" doc:"With tuples: how long a key may go without a tuple before its unfilled windows are emitted. By default, 7d by the clock"`
	Time   string            `json:"time,omitempty" doc:"The field that holds a tuple's event time. If the input is the results of other windows, write window. By default a tuple's time is when it arrives"`
}

// Tumbling windows follow each other, starting at the multiples of size since 1970.
func Tumbling(size time.Duration) Span { return Span{Size: topology.Duration(size)} }

// Sliding windows overlap, starting at the multiples of slide since 1970.
func Sliding(size, slide time.Duration) Span {
	return Span{Size: topology.Duration(size), Slide: topology.Duration(slide)}
}

// Session windows last from a key's first tuple until it has had none for gap.
func Session(gap time.Duration) Span { return Span{Gap: topology.Duration(gap)} }

// Counted windows hold n of a key's tuples, in order of arrival. One starts after every so many: n, for no overlap.
// Those that are not full close when the key has had no tuple for Idle, or the input ends.
func Counted(n, every int64) Span { return Span{Tuples: n, Every: every} }

// By goes by the event time in a field, in place of the clock.
func (s Span) By(field string) Span {
	s.Time = field
	return s
}

// maxTuples leaves room for arithmetic.
const maxTuples = 1 << 40

// grid checks the span. The grid is in milliseconds or in tuples, and empty for sessions.
func (s Span) grid() (g pane.Grid, err error) {
	const one = "a window has only one of size, gap and tuples"
	switch {
	case s.Gap != 0 && s.Size != 0:
		return g, setting.Errorf("gap", one)
	case s.Tuples != 0 && (s.Gap != 0 || s.Size != 0):
		return g, setting.Errorf("tuples", one)
	case s.Slide != 0 && s.Size == 0:
		return g, setting.Errorf("slide", "slide goes with size; a window of tuples moves by every, and a session does not move")
	case s.Every != 0 && s.Tuples == 0:
		return g, setting.Errorf("every", "every goes with tuples; a window with a size moves by slide, and a session does not move")
	case s.Idle != 0 && s.Tuples == 0:
		return g, setting.Errorf("idle", "idle goes with tuples; other windows close by themselves")
	case s.Size != 0:
		return pane.GridOf(s.Size, s.Slide)
	case s.Gap != 0:
		return g, pane.CheckDuration("gap", s.Gap)
	case s.Tuples == 0:
		return g, setting.Errorf("size", "a window needs a length above 0: a time, as in size: 1m, a session's gap, as in gap: 30s, or a count, as in tuples: 100")
	case s.Tuples < 0 || s.Tuples > maxTuples:
		return g, setting.Errorf("tuples", "%d is out of range; it must be from 1 to %d", s.Tuples, int64(maxTuples))
	case s.Every < 0:
		return g, setting.Errorf("every", "%d is negative", s.Every)
	}
	g = pane.Grid{Size: s.Tuples, Slide: cmp.Or(s.Every, s.Tuples)}
	return g, cmp.Or(g.Check("every", g.Size, g.Slide), pane.CheckDuration("idle", s.idle()))
}

// defaultIdle outlasts a long weekend, so that a key with a tuple each working day keeps its windows.
const defaultIdle = topology.Duration(7 * 24 * time.Hour)

func (s Span) idle() topology.Duration { return cmp.Or(s.Idle, defaultIdle) }
