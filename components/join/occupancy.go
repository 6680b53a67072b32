package join

import (
	"math/bits"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// Up to this overlap, a tuple looks for matches in every pane that shares a window with it.
const mostProbedOverlap = 8

// occupancy says where each side has rows of a key, so that a tuple need not look in thousands of panes. It cuts time
// into stretches of 64 slots, each of which is some whole slides, and has a bit for each slot. It is a stored format.
type occupancy struct {
	// taken has a stretch under its last slide, so that it lasts as long as the rows.
	taken                *topology.PaneState[slots]
	slide, slot, stretch int64
}

// slots has the bits of each side.
type slots struct{ Left, Right uint64 }

func (s *slots) of(side int) *uint64 {
	if side == left {
		return &s.Left
	}
	return &s.Right
}

// newOccupancy returns nil if the windows overlap too little to need one.
func newOccupancy(task topology.Task, intake *pane.Intake, g pane.Grid) *occupancy {
	if g.Size <= mostProbedOverlap*g.Slide {
		return nil
	}
	// A window then reaches into no more than nine stretches.
	slot := g.Slide * (1 + (g.Size/g.Slide)/(64*mostProbedOverlap))
	// It has panes of its own, which closing a window need not scan.
	panes := topology.NewPanes(task, intake.StateName("stretches"), intake.Clock(), g, nil)
	return &occupancy{taken: topology.NewPaneState[slots](panes, intake.StateName("occupancy")), slide: g.Slide, slot: slot, stretch: 64 * slot}
}

// add notes that a side has a row in a pane.
func (o *occupancy) add(key topology.Tuple, side int, at int64) {
	start := pane.Floor(at, o.stretch)
	*o.taken.At(key, start+o.stretch-o.slide).of(side) |= 1 << ((at - start) / o.slot)
}

// each passes on the parts of a span in which a side may have rows. The span, and each part, starts with a slide.
func (o *occupancy) each(key topology.Tuple, side int, from, to int64, visit func(from, to int64)) {
	for start := pane.Floor(from, o.stretch); start < to; start += o.stretch {
		taken, _ := o.taken.Get(key, start+o.stretch-o.slide)
		for rest := *taken.of(side); rest != 0; rest &= rest - 1 {
			slot := start + int64(bits.TrailingZeros64(rest))*o.slot
			visit(max(slot, from), min(slot+o.slot, to))
		}
	}
}
