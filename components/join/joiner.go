package join

import (
	"slices"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// joiner is one task of a join. Pairing a tuple as it comes, and not when its window closes, keeps the output of
// one call to the rows of one side rather than the product of both.
type joiner struct {
	plan
	keepsLeft bool
	intake    *pane.Intake
	panes     *topology.Panes
	sides     [2]*side
	occupancy *occupancy
	kinds     *kindWatch
	// Rows that are restored may not have been observed, and a pane is dropped unread. So witnesses has the counts of
	// the few keys that show which kinds a pane has, each with a reminder.
	witnesses *topology.Table[int64, [2]int]
	reminders *topology.Timers
	// bareKey has the positions of the fields in a tuple that stands for a key.
	bareKey []int
}

func newJoiner(task topology.Task, p plan, keepsLeft bool) topology.Bolt {
	intake := pane.NewIntake(task, p.inputs, p.grid, pane.List(p.inputs[left].Available...), pane.List(p.inputs[right].Available...))
	j := &joiner{plan: p, keepsLeft: keepsLeft, intake: intake, kinds: watchKinds(task, p)}
	for i := range p.keys {
		j.bareKey = append(j.bareKey, i)
	}
	closeWindow := j.emitUnmatched
	if !keepsLeft {
		closeWindow = nil
	}
	j.panes = topology.NewPanes(task, intake.StateName("ends"), intake.Clock(), p.grid, closeWindow)
	for which, name := range []string{"left-rows", "right-rows"} {
		j.sides[which] = newSide(topology.NewPaneList[[]byte](j.panes, intake.StateName(name)), &p, which)
	}
	j.occupancy = newOccupancy(task, intake, p.grid)
	j.witnesses = topology.NewTable[int64, [2]int](task, intake.StateName("witnesses"))
	j.reminders = intake.Timers("reminders", j.remind)
	j.migrate(task)
	return j
}

// Execute implements topology.Bolt.
func (j *joiner) Execute(in topology.Tuple, out topology.Output) error {
	t, now := j.intake.TimeIn(in, j.panes)
	a := arrival{Tuple: in, side: j.intake.Index(in), first: j.grid.First(max(t, now)), last: j.grid.Last(t)}
	if a.first > a.last {
		return j.intake.Late(in, out)
	}
	key := j.sides[a.side].key
	if slices.ContainsFunc(key, func(position int) bool { return in.At(position).IsNil() }) {
		for start := a.first; start <= a.last && a.side == left && j.keepsLeft; start += j.grid.Slide {
			j.emitAlone(j.resultOf(in, start, out))
		}
		return nil
	}
	if end := a.last + j.grid.Size; j.occupancy == nil {
		j.pair(&a, a.first, end, out)
	} else {
		j.occupancy.each(in, 1-a.side, a.first, end, func(from, to int64) { j.pair(&a, from, to, out) })
	}
	j.store(in, in, a.side, j.grid.Pane(t), a.matched)
	return nil
}

// arrival is a tuple that is being paired.
type arrival struct {
	topology.Tuple
	side int
	// first and last are the starts of its open windows.
	first, last int64
	matched     bool
}

// pair emits a tuple's pairs with the rows in some panes.
func (j *joiner) pair(a *arrival, from, to int64, out topology.Output) {
	other := j.sides[1-a.side]
	for p := range j.grid.Panes(from, to) {
		for packed := range other.rows.All(a.Tuple, p) {
			a.matched = true
			match := other.unpack(packed)
			for start := max(a.first, j.grid.First(p)); start <= min(a.last, p); start += j.grid.Slide {
				if a.side == left {
					j.resultOf(a.Tuple, start, out).Tuple(match).Emit()
				} else {
					graph.CopyFields(j.resultOfStored(match, a.Tuple, j.sides[right].key, start, out), a.Tuple, j.sides[right].others...).Emit()
				}
			}
		}
	}
}

// store keeps a row under its key. matched says that the other side has that key too.
func (j *joiner) store(key, row topology.Tuple, which int, at int64, matched bool) {
	s := j.sides[which]
	rows := s.add(key, row, at)
	if j.occupancy != nil && rows == 1 {
		j.occupancy.add(key, which, at)
	}
	var counts [2]int
	counts[which] = rows
	if matched {
		counts[1-which] = 1
	}
	if j.observe(row, s.key, at, counts) {
		kept := j.witnesses.At(key, at)
		*kept = [2]int{max(kept[left], counts[left]), max(kept[right], counts[right])}
		j.reminders.Set(key, pane.Time(at+j.grid.Size))
	}
}

// observe tells the watch of so many rows of a key on each side, and reports whether the key is a witness.
func (j *joiner) observe(key topology.Tuple, positions []int, at int64, counts [2]int) (witness bool) {
	for which, rows := range counts {
		if rows > 0 && j.kinds.observe(which, key, positions, at, rows, counts[1-which] > 0) {
			witness = true
		}
	}
	return witness
}

// remind observes a witness again once its pane has closed.
func (j *joiner) remind(key topology.Tuple, end int64, _ topology.Output) error {
	at := end - j.grid.Size
	counts, _ := j.witnesses.Get(key, at)
	j.witnesses.Delete(key, at)
	j.observe(key, j.bareKey, at, counts)
	return nil
}

// Finish implements topology.Finisher.
func (j *joiner) Finish(topology.Output) error { return j.kinds.finish() }

// emitUnmatched closes a window of a left join. Only now is it known that a left row has no match.
func (j *joiner) emitUnmatched(key topology.Tuple, start, _ int64, out topology.Output) error {
	for range j.sides[right].rows.Closing() {
		return nil
	}
	for packed := range j.sides[left].rows.Closing() {
		j.emitAlone(j.resultOfStored(j.sides[left].unpack(packed), key, j.bareKey, start, out))
	}
	return nil
}

// resultOf starts a result with all that comes from a left input.
func (j *joiner) resultOf(in topology.Tuple, start int64, out topology.Output) *topology.Row {
	result := graph.CopyFields(out.Row(), in, j.sides[left].key...)
	result.Time(pane.Time(start)).Time(pane.Time(start + j.grid.Size))
	return graph.CopyFields(result, in, j.sides[left].others...)
}

// resultOfStored is resultOf for a stored left row, whose key is also at some positions of another tuple.
func (j *joiner) resultOfStored(stored, key topology.Tuple, positions []int, start int64, out topology.Output) *topology.Row {
	result := out.Row()
	addKey(result, stored, key, positions)
	result.Time(pane.Time(start)).Time(pane.Time(start + j.grid.Size))
	for i := j.keys; i < j.rights; i++ {
		result.Value(stored.At(i))
	}
	return result
}

// emitAlone ends a result with nil for the right's fields.
func (j *joiner) emitAlone(result *topology.Row) {
	for range j.sides[right].others {
		result.Any(nil)
	}
	result.Emit()
}
