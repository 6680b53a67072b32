// Package pane has what windows and joins share. Overlapping windows are cut into panes that do not overlap, so
// that a tuple is stored once however many windows it is in. Times are milliseconds since 1970.
package pane

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// MaxOverlap is the most windows that one tuple can be in.
const MaxOverlap = 3600

// Grid is the windows [n*Slide, n*Slide+Size), for every whole n. Windows and panes are named by their starts.
type Grid struct{ Size, Slide int64 }

// GridOf checks the settings size and slide. With no slide the windows tumble.
func GridOf(size, slide topology.Duration) (Grid, error) {
	if size == 0 {
		return Grid{}, setting.Errorf("size", "give the length of a window, as in size: 1m")
	}
	slide = cmp.Or(slide, size)
	if err := cmp.Or(CheckDuration("size", size), CheckDuration("slide", slide)); err != nil {
		return Grid{}, err
	}
	g := Grid{time.Duration(size).Milliseconds(), time.Duration(slide).Milliseconds()}
	return g, g.Check("slide", time.Duration(size), time.Duration(slide))
}

// Check refuses a slide that leaves tuples out, or puts them in too many windows. size and slide are as the user wrote them.
func (g Grid) Check(name string, size, slide any) error {
	switch {
	case g.Slide > g.Size:
		return setting.Errorf(name, "%v is more than the window's length of %v, so the tuples between two windows would be lost", slide, size)
	case (g.Size-1)/g.Slide >= MaxOverlap:
		return setting.Errorf(name, "a window of %v that moves by %v puts a tuple in %d windows, and the limit is %d; move it in longer steps", size, slide, (g.Size-1)/g.Slide+1, MaxOverlap)
	}
	return nil
}

// CheckDuration refuses what is not a positive number of milliseconds.
func CheckDuration(name string, length topology.Duration) error {
	if d := time.Duration(length); d <= 0 || d%time.Millisecond != 0 {
		return setting.Errorf(name, "%v is out of range; it must be a whole number of milliseconds, and at least 1ms", d)
	}
	return nil
}

// Floor rounds t down to a multiple of step, before 1970 too.
func Floor(t, step int64) int64 {
	rest := t % step
	if rest < 0 {
		rest += step
	}
	return t - rest
}

// Time returns the time that t stands for.
func Time(t int64) time.Time { return time.UnixMilli(t).UTC() }

// Describe returns the Declaration.StateShape of a grid over an input's time.
func (g Grid) Describe(in Input) string {
	return fmt.Sprintf("windows of %v every %v %s", time.Duration(g.Size)*time.Millisecond, time.Duration(g.Slide)*time.Millisecond, in.Timing())
}

// First returns the first window that ends after t.
func (g Grid) First(t int64) int64 { return Floor(t-g.Size, g.Slide) + g.Slide }

// Last returns the last window that holds t.
func (g Grid) Last(t int64) int64 { return Floor(t, g.Slide) }

// Next implements topology.Windows.
func (g Grid) Next(pane, after int64) (start, end int64, ok bool) {
	start = g.First(max(pane, after))
	return start, start + g.Size, start <= pane
}

// IsLate reports whether every window that holds t has ended by now.
func (g Grid) IsLate(t, now int64) bool { return t < now && g.Last(t)+g.Size <= now }

// Pane returns the pane that holds t. A pane begins wherever a window starts or ends, so a slide has at most two.
func (g Grid) Pane(t int64) int64 {
	start := g.Last(t)
	if second := start + g.Size%g.Slide; t >= second {
		return second
	}
	return start
}

// Panes yields the panes from a window's start up to, but not including, end.
func (g Grid) Panes(start, end int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for p, rest := start, g.Size%g.Slide; p < end; p += g.Slide {
			if !yield(p) || rest > 0 && p+rest < end && !yield(p+rest) {
				return
			}
		}
	}
}
