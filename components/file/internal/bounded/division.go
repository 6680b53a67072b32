package bounded

import (
	"fmt"
	"math/bits"

	"github.com/galestream/gale/components/file/internal/record"
	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/topology"
)

// maxSharers is about how many tasks share a file at most, if each must skim the records of all the others.
const maxSharers = 8

// division is how a list's files are cut into pieces. Stored positions depend on it, so it lasts as long as the list.
type division struct {
	// striped is explained at splitCount.
	striped bool
	// tasks is how many there were at first, if they may share a file whose records span lines. Otherwise it is 0.
	tasks int
}

func divisionKey(id string) string { return "division " + id }

const divisionForm = "striped=%t tasks=%d"

// proposeDivision shares a CSV or JSON file only if nothing can depend on the order of its records, which one task keeps.
func proposeDivision(task topology.Task, records *record.Reader) (d division) {
	if task.Count() == 1 {
		return d
	}
	progress := task.Progress("")
	d.striped = progress.Paced
	if records.CanSkim() && (progress.AnyOrder && !graph.ReachesOwnCode(task) || graph.IsScattered(task)) {
		d.tasks = task.Count()
	}
	return d
}

func (d division) String() string { return fmt.Sprintf(divisionForm, d.striped, d.tasks) }

func parseDivision(text string) (d division, err error) {
	if _, err := fmt.Sscanf(text, divisionForm, &d.striped, &d.tasks); err != nil {
		return d, fmt.Errorf("%q does not say how they are divided", text)
	}
	return d, nil
}

// shares reports whether a file whose records span lines is worth skimming: it is well over one task's part of the input.
func (d division) shares(in input, total int64) bool {
	return d.tasks > 0 && !in.Whole && in.Size > 2*stripeSize && in.Size-in.Size/5 > total/int64(d.tasks)
}

// markFiles says how each file is read, if records span lines.
func (l inputList) markFiles() {
	total := l.size()
	for i := range l.inputs {
		in := &l.inputs[i]
		in.skimmed = l.apart && !in.Whole && (in.Resumed || l.shares(*in, total))
		in.Whole = !in.skimmed
	}
}

// size is how much is to be read of all the files.
func (l inputList) size() (total int64) {
	for _, in := range l.inputs {
		total += in.sizeToRead()
	}
	return total
}

func (in input) sizeToRead() (size int64) {
	for _, s := range in.spans() {
		size += s.To - s.From
	}
	return size
}

// deal cuts a skimmed file into stripes. They go by turns to the splits that would hold it without stripes, given how
// much of the input comes before it.
func (d division) deal(in *input, splits []*split, passed, total int64) {
	size := in.sizeToRead()
	if size == 0 {
		return
	}
	first, last := passed*splitCount/total, (passed+size-1)*splitCount/total
	count := min(last-first+1, max(1, maxSharers*splitCount/int64(max(d.tasks, 1))))
	stripe, n := max(stripeSize, size/(count*maxStripes)), uint8(0)
	for _, s := range in.spans() {
		for from := s.From; from < s.To; from += stripe {
			owner := splits[first+count*int64(bits.Reverse8(n))/256]
			owner.pieces = append(owner.pieces, &piece{input: in, split: owner, from: from, to: min(from+stripe, s.To)})
			n++
		}
	}
}
