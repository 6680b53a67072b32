package dataplane

import (
	"slices"

	"github.com/galestream/gale/internal/control"
)

// maxDebt bounds an executor's debts, in bytes.
const maxDebt = 64 << 20

// debts measures what an executor keeps until a checkpoint is committed and published: a sink's input, and dead letters.
type debts struct {
	// open is since the last barrier, and closed is by checkpoint, oldest first.
	open   int
	closed []debt
}

type debt struct {
	id    uint64
	bytes int
}

func (d *debts) add(x *exact, bytes int) {
	d.open += bytes
	if d.open >= maxDebt/4 && d.open-bytes < maxDebt/4 {
		x.checkpoints.hurry()
	}
}

func (d *debts) close(id uint64) {
	if d.open > 0 {
		d.open, d.closed = 0, append(d.closed, debt{id, d.open})
	}
}

func (d *debts) tooHigh(x *exact) bool {
	if d.open < maxDebt && len(d.closed) == 0 {
		return false
	}
	committed, unpublished := x.checkpoints.committed.Load(), x.unpublished()
	d.closed = slices.DeleteFunc(d.closed, func(old debt) bool { return old.id <= committed && old.id < unpublished })
	all, payable := d.open, 0
	for _, old := range d.closed {
		all += old.bytes
		if old.id <= committed {
			payable += old.bytes
		}
	}
	if d.piledUp(committed) {
		x.bolt.run.rollBack("too much has piled up in memory while checkpoints were given up", control.Bystander)
	}
	// Only a checkpoint can clear the rest, and its barrier comes behind tuples.
	return payable >= maxDebt || all >= maxDebt && x.checkpoints.due(x.bolt.executor) == 0
}

// piledUp reports whether checkpoints that were given up, each of which lets more in, have left too much. Going
// back to the last one is then the only way to be rid of it.
func (d *debts) piledUp(committed uint64) bool {
	checkpoints, bytes := 0, 0
	for _, old := range d.closed {
		if old.id > committed {
			checkpoints++
			bytes += old.bytes
		}
	}
	return checkpoints > 2 && bytes >= 3*maxDebt
}
