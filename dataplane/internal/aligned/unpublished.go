package aligned

import (
	"slices"

	"github.com/galestream/gale/internal/control"
)

// maxUnpublished bounds an executor's unpublishedBytes.
const maxUnpublished = 64 << 20

// unpublishedBytes measures what an executor keeps until a checkpoint is committed and published: a sink's input,
// and dead letters.
type unpublishedBytes struct {
	// open is since the last barrier, and closed is by checkpoint, oldest first.
	open   int
	closed []checkpointBytes
}

type checkpointBytes struct {
	id    uint64
	bytes int
}

// close follows a barrier.
func (u *unpublishedBytes) close(id uint64) {
	if u.open > 0 {
		u.closed = append(u.closed, checkpointBytes{id, u.open})
		u.open = 0
	}
}

// after adds up the checkpoints that are later than one.
func (u *unpublishedBytes) after(id uint64) (checkpoints, bytes int) {
	for _, old := range u.closed {
		if old.id > id {
			checkpoints++
			bytes += old.bytes
		}
	}
	return checkpoints, bytes
}

// piledUp reports whether checkpoints that were given up, each of which lets more in, have left too much. Going
// back to the last one is then the only way to be rid of it.
func (u *unpublishedBytes) piledUp(committed uint64) bool {
	checkpoints, bytes := u.after(committed)
	return checkpoints > 2 && bytes >= 3*maxUnpublished
}

// addUnpublished asks for a checkpoint well before the executor would have to stop.
func (b *bolt) addUnpublished(bytes int) {
	u := &b.unpublished
	if u.open < maxUnpublished/4 && u.open+bytes >= maxUnpublished/4 {
		b.checkpoints.Request()
	}
	u.open += bytes
}

func (b *bolt) tooMuchUnpublished() bool {
	u := &b.unpublished
	if u.open < maxUnpublished && len(u.closed) == 0 {
		return false
	}
	committed, first := b.checkpoints.Committed(), b.firstUnpublished()
	u.closed = slices.DeleteFunc(u.closed, func(old checkpointBytes) bool { return old.id <= committed && old.id < first })
	_, closed := u.after(0)
	_, uncommitted := u.after(committed)
	if u.piledUp(committed) {
		b.Epoch.RollBack("too much has piled up in memory while checkpoints were given up", control.Transient)
	}
	// Only a checkpoint can clear what is not committed, so the tuples ahead of a barrier that is due are let in.
	return closed-uncommitted >= maxUnpublished || u.open+closed >= maxUnpublished && b.due() == 0
}
