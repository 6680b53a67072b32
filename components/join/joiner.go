package join

import (
	"iter"
	"slices"
	"strconv"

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
	// schedule has the number of rows that each side has in a pane, and rows has those by pane and number.
	schedule *pane.Schedule[[2]int]
	rows     [2]*topology.Table[string, string]
	kinds    *kindWatch
}

func newJoiner(task topology.Task, p plan, keepsLeft bool) topology.Bolt {
	j := &joiner{plan: p, keepsLeft: keepsLeft, intake: pane.NewIntake(task, p.inputs, p.grid, pane.List(p.inputs[left].Available...), pane.List(p.inputs[right].Available...))}
	j.schedule = pane.NewSchedule[[2]int](task, j.intake, p.grid, j)
	for side, name := range []string{"left", "right"} {
		j.rows[side] = topology.NewTable[string, string](task, j.intake.StateName(name))
	}
	j.kinds = watchKinds(task, p)
	return j
}

func rowName(pane int64, n int) string { return strconv.FormatInt(pane, 10) + ":" + strconv.Itoa(n) }

// Execute implements topology.Bolt.
func (j *joiner) Execute(in topology.Tuple, out topology.Output) error {
	side := j.intake.Index(in)
	t, now := j.intake.Time(in)
	first, last := j.schedule.Windows(t, now)
	if first > last {
		return j.intake.Late(in, out)
	}
	if slices.ContainsFunc(j.inputs[side].Fields, func(field string) bool { return in.Field(field).IsNil() }) {
		for start := first; start <= last && side == left && j.keepsLeft; start += j.grid.Slide {
			j.emit(out, start, in, nil)
		}
		return nil
	}
	matched := false
	for p := range j.grid.Panes(first, last+j.grid.Size) {
		for match := range j.stored(in, p, 1-side) {
			matched = true
			var pair [2]topology.Tuple
			pair[side], pair[1-side] = in, match
			for start := max(first, j.grid.First(p)); start <= min(last, p); start += j.grid.Slide {
				j.emit(out, start, pair[left], &pair[right])
			}
		}
	}
	p := j.schedule.Enter(in, t, now)
	counts := j.schedule.Open.At(in, p)
	j.rows[side].Set(in, rowName(p, counts[side]), in.Pack())
	counts[side]++
	j.kinds.observe(side, in, j.inputs[side].Fields, p, counts[side], matched)
	if matched {
		j.kinds.observe(1-side, in, j.inputs[side].Fields, p, 1, matched)
	}
	return nil
}

// Finish implements topology.Finisher.
func (j *joiner) Finish(topology.Output) error { return j.kinds.finish() }

// stored yields the rows that one side has in a pane, in order of arrival.
func (j *joiner) stored(key topology.Tuple, pane int64, side int) iter.Seq[topology.Tuple] {
	return func(yield func(topology.Tuple) bool) {
		counts, _ := j.schedule.Open.Get(key, pane)
		for n := range counts[side] {
			packed, _ := j.rows[side].Get(key, rowName(pane, n))
			row, err := topology.Unpack(j.inputs[side].Available, packed)
			if err != nil {
				panic(err) // the table is named after these fields
			}
			if !yield(row) {
				return
			}
		}
	}
}

// emit emits a pair, or with no r a left tuple alone.
func (j *joiner) emit(out topology.Output, start int64, l topology.Tuple, r *topology.Tuple) {
	lefts := j.inputs[left].Indexes
	row := graph.CopyFields(out.Row(), l, lefts[:j.keys]...)
	row.Any(pane.Time(start)).Any(pane.Time(start + j.grid.Size))
	graph.CopyFields(row, l, lefts[j.keys:j.rights]...)
	for _, place := range j.inputs[right].Indexes[j.rights:] {
		if r == nil {
			row.Any(nil)
		} else {
			row.Value(r.At(place))
		}
	}
	row.Emit()
}

// Close implements pane.Contents. Only now is it known that a left row has no match.
func (j *joiner) Close(key topology.Tuple, start, _ int64, panes []int64, out topology.Output) {
	hasRight := func(pane int64) bool {
		counts, _ := j.schedule.Open.Get(key, pane)
		return counts[right] > 0
	}
	if !j.keepsLeft || slices.ContainsFunc(panes, hasRight) {
		return
	}
	for _, pane := range panes {
		for row := range j.stored(key, pane, left) {
			j.emit(out, start, row, nil)
		}
	}
}

// Drop implements pane.Contents.
func (j *joiner) Drop(key topology.Tuple, pane int64) {
	counts, _ := j.schedule.Open.Get(key, pane)
	for side, count := range counts {
		// The rows may have been restored, and so not observed yet.
		j.kinds.observe(side, key, key.Fields(), pane, count, counts[1-side] > 0)
		for n := range count {
			j.rows[side].Delete(key, rowName(pane, n))
		}
	}
}
