package ack

// maxCohorts bounds the positions that wait behind one slow record.
const maxCohorts = 64

// cohort is the records emitted between two marks.
type cohort struct {
	unfinished int
	positions  map[string]string
}

// Mark notes the spout's positions, which Safe gives back once every record emitted so far is
// finished. A mark is dropped if too many are waiting.
func (l *Ledger) Mark(positions map[string]string) {
	if len(l.marked) < maxCohorts {
		l.current.positions = positions
		l.marked = append(l.marked, l.current)
		l.current = new(cohort)
	}
}

// Safe returns the latest marked positions that have become safe to store since the last call, or nil.
func (l *Ledger) Safe() map[string]string {
	var positions map[string]string
	for len(l.marked) > 0 && l.marked[0].unfinished == 0 {
		positions, l.marked = l.marked[0].positions, l.marked[1:]
	}
	return positions
}
