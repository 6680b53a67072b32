package pane

import "github.com/galestream/gale/topology"

// Contents is what a bolt keeps in the panes of a Schedule.
type Contents interface {
	// Close is given a window that has closed, and those of its panes that were opened, in order.
	Close(key topology.Tuple, start, end int64, panes []int64, out topology.Output)
	// Drop frees a pane whose last window has closed.
	Drop(key topology.Tuple, pane int64)
}

// Schedule closes the windows of a Grid for each key. It keeps a V with each open pane.
type Schedule[V any] struct {
	Grid
	Open *topology.Table[int64, V]

	contents Contents
	timers   *topology.Timers
	panes    []int64 // scratch
}

// NewSchedule returns the schedule that the last checkpoint had.
func NewSchedule[V any](task topology.Task, intake *Intake, grid Grid, contents Contents) *Schedule[V] {
	s := &Schedule[V]{Grid: grid, contents: contents}
	s.Open = topology.NewTable[int64, V](task, intake.StateName("panes"))
	s.timers = intake.Timers("ends", s.close)
	return s
}

// Windows returns the first and the last window that hold t and are still open. With none, the first is the greater.
func (s *Schedule[V]) Windows(t, now int64) (first, last int64) {
	return s.First(max(t, now)), s.Last(t)
}

// Enter returns the pane for a tuple that is not late, which it opens if need be.
func (s *Schedule[V]) Enter(in topology.Tuple, t, now int64) int64 {
	pane := s.Pane(t)
	if _, open := s.Open.Get(in, pane); !open {
		s.Open.At(in, pane)
		// Each window sets the timer of the next. The last is set now, as the end of the input goes no further than that.
		first, last := s.Windows(t, now)
		s.timers.Set(in, Time(first+s.Size))
		s.timers.Set(in, Time(last+s.Size))
	}
	return pane
}

func (s *Schedule[V]) close(key topology.Tuple, end int64, out topology.Output) error {
	start := end - s.Size
	s.panes = s.panes[:0]
	for pane := range s.Panes(start, end) {
		if _, open := s.Open.Get(key, pane); open {
			s.panes = append(s.panes, pane)
		}
	}
	s.contents.Close(key, start, end, s.panes, out)
	for _, pane := range s.panes {
		if pane >= start+s.Slide {
			s.timers.Set(key, Time(end+s.Slide))
			break
		}
		s.contents.Drop(key, pane)
		s.Open.Delete(key, pane)
	}
	return nil
}
