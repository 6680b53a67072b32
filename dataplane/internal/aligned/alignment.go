package aligned

import (
	"slices"

	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/frame"
)

// alignment waits for a checkpoint's barrier from each of a bolt executor's senders. Meanwhile it sets aside what
// comes behind the barriers that have arrived. Credit bounds that.
type alignment struct {
	// id is the checkpoint that is being aligned, or 0.
	id      uint64
	arrived int
	// These are indexed as the senders are.
	blocked  []bool
	deferred [][]exchange.Arrival
}

func newAlignment(senders int) alignment {
	return alignment{blocked: make([]bool, senders), deferred: make([][]exchange.Arrival, senders)}
}

// setAside keeps a frame if it comes behind a barrier, and reports whether it did. A marker replaces one just before it.
func (al *alignment) setAside(a exchange.Arrival, sender int) bool {
	if !al.blocked[sender] {
		return false
	}
	waiting := al.deferred[sender]
	if n := len(waiting); n > 0 && a.Kind == frame.Marker && waiting[n-1].Kind == frame.Marker {
		waiting[n-1].Release()
		waiting = waiting[:n-1]
	}
	al.deferred[sender] = append(waiting, a)
	return true
}

// barrier takes one from a sender that is not blocked, given the last checkpoint that was given up. It returns
// the frames that no longer wait, as release does.
func (al *alignment) barrier(sender int, id, aborted uint64) (released []exchange.Arrival) {
	// Only an abort lets a later barrier start.
	if al.id != 0 && id > al.id {
		released = al.release()
	}
	if id >= al.id && id > aborted {
		al.id = id
		al.blocked[sender] = true
		al.arrived++
	}
	return released
}

func (al *alignment) complete() bool { return al.arrived == len(al.blocked) }

// release ends the alignment, and returns the frames that waited. They come before all others.
func (al *alignment) release() []exchange.Arrival {
	released := slices.Concat(al.deferred...)
	al.id, al.arrived = 0, 0
	clear(al.blocked)
	clear(al.deferred)
	return released
}
