package dataplane

import (
	"slices"
	"sync"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/watch"
)

// path is a way to other executors: a link's session, or the one within the worker. Send copies the
// body and never blocks.
type path interface {
	Send(h frame.Header, body []byte)
}

// arrival is a frame and the path that it came by.
type arrival struct {
	*frame.Frame
	via path
}

// inbox is an executor's queue. Credit bounds the tuples in it, and the spouts' limits the rest.
type inbox struct {
	// bell also rings for whatever else needs the executor's attention.
	bell watch.Bell

	mu       sync.Mutex
	arrivals []arrival
}

func (in *inbox) put(a arrival) {
	in.mu.Lock()
	if a.Kind != frame.Marker || !in.replaceMarker(a) {
		in.arrivals = append(in.arrivals, a)
	}
	in.mu.Unlock()
	in.bell.Ring()
}

// replaceMarker puts a marker in the place of its sender's last frame, if that is one too. Markers use no
// credit, so nothing else bounds those of an executor that waits out an outage. It needs the lock.
func (in *inbox) replaceMarker(a arrival) bool {
	for i, old := range slices.Backward(in.arrivals) {
		if old.From != a.From {
			continue
		}
		if old.Kind != frame.Marker || old.via != a.via {
			return false
		}
		old.Release()
		in.arrivals[i] = a
		return true
	}
	return false
}

// take returns everything that has arrived, in exchange for the slice that it last returned.
func (in *inbox) take(used []arrival) []arrival {
	clear(used)
	select {
	case <-in.bell:
	default:
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.arrivals
	in.arrivals = used[:0]
	return taken
}

// peek returns the batches and barriers that have arrived, and leaves them there. Only the executor releases those.
func (in *inbox) peek() []arrival {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(in.arrivals), func(a arrival) bool { return a.Kind == frame.Marker })
}

// purge drops the tuples that came by a closed path. Its successor brings fresh credit, so keeping
// them would let a flapping link grow the queue without bound.
func (in *inbox) purge(closed path) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.arrivals = slices.DeleteFunc(in.arrivals, func(a arrival) bool { return a.via == closed && a.Kind.Ordered() })
}
