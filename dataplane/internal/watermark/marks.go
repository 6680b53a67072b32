package watermark

import "github.com/galestream/gale/internal/state"

// Progress is a mark, and what the status says of it.
type Progress struct {
	Mark
	// Behind names the split that is furthest behind, and Ahead is the time of the one that is furthest ahead.
	Behind string
	Ahead  int64
}

// Marks is all that an executor tells the bolts downstream about time. It does not change once it is shared.
type Marks struct {
	// Mark is the executor's watermark.
	Mark
	// Feeds has a watermark for each bolt that has event time, in the plan's order: how far that bolt's output has
	// come, as far as it follows from this executor's. It is empty if no such bolt is downstream.
	Feeds []Progress
	// Rounds has the round of each spout executor that this one has caught up with, by id. Zeros at the end are left
	// out. A spout starts a new round to learn, or to let others learn, whether a path still has its earlier records.
	Rounds []uint64
}

// Feed returns one of Feeds, even if there are none.
func (m *Marks) Feed(i int) Progress {
	switch {
	case m.Over:
		return Progress{Mark: End, Ahead: state.Never}
	case i < len(m.Feeds):
		return m.Feeds[i]
	}
	return Progress{Mark: Start, Ahead: state.Never}
}

// Round returns one of Rounds, even if it is left out.
func (m *Marks) Round(spout int) uint64 {
	if spout < len(m.Rounds) {
		return m.Rounds[spout]
	}
	return 0
}

// HeldTo returns the marks of an executor that is not done with a tuple which came when they were at held. That is nil
// if there is no such tuple, and the result is then m itself.
func (m *Marks) HeldTo(held *Marks) *Marks {
	if held == nil {
		return m
	}
	result := &Marks{Mark: m.heldTo(held.Mark)}
	for i, p := range m.Feeds {
		p.Mark = p.heldTo(held.Feed(i).Mark)
		result.Feeds = append(result.Feeds, p)
	}
	for spout, round := range m.Rounds {
		result.Rounds = append(result.Rounds, min(round, held.Round(spout)))
	}
	return result
}

func (m Mark) heldTo(held Mark) Mark {
	if held.Time != state.Forever {
		m.Time, m.Idle = min(m.Time, held.Time), false
	}
	return m
}

// Earliest combines the marks at which some unsettled tuples came. The zero value has none.
type Earliest struct {
	// Marks is for HeldTo.
	Marks *Marks
	last  *Marks
}

// Add takes those of one tuple. It is quick if they are the last tuple's.
func (e *Earliest) Add(m *Marks) {
	// What comes after the end of the input is late in any case.
	if m != e.last && !m.Over {
		e.last, e.Marks = m, m.HeldTo(e.Marks)
	}
}
