package exchange

import (
	"slices"
	"sync"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/watch"
)

// Path is a way to other executors: a link's session, or the one within the worker. Send copies the
// body and never blocks.
type Path interface {
	Send(h frame.Header, body []byte)
}

// Arrival is a frame and the path that it came by.
type Arrival struct {
	*frame.Frame
	Via Path
}

// Inbox is an executor's queue. Credit bounds the tuples in it, and the spouts' limits the rest.
type Inbox struct {
	// Bell also rings for whatever else needs the executor's attention.
	Bell watch.Bell

	mu       sync.Mutex
	arrivals []Arrival
}

func (in *Inbox) put(a Arrival) {
	in.mu.Lock()
	if a.Kind != frame.Marker || !in.replaceMarker(a) {
		in.arrivals = append(in.arrivals, a)
	}
	in.mu.Unlock()
	in.Bell.Ring()
}

// replaceMarker puts a marker in the place of its sender's last frame, if that is one too. Markers use no
// credit, so nothing else bounds those of an executor that waits out an outage. It needs the lock.
func (in *Inbox) replaceMarker(a Arrival) bool {
	for i, old := range slices.Backward(in.arrivals) {
		if old.From != a.From {
			continue
		}
		if old.Kind != frame.Marker || old.Via != a.Via {
			return false
		}
		old.Release()
		in.arrivals[i] = a
		return true
	}
	return false
}

// Take returns everything that has arrived, in exchange for the slice that it last returned.
func (in *Inbox) Take(used []Arrival) []Arrival {
	clear(used)
	select {
	case <-in.Bell:
	default:
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.arrivals
	in.arrivals = used[:0]
	return taken
}

// Peek returns the batches and barriers that have arrived, and leaves them there. Only the executor releases those.
func (in *Inbox) Peek() []Arrival {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(in.arrivals), func(a Arrival) bool { return a.Kind == frame.Marker })
}

// purge drops the tuples that came by a closed path. Its successor brings fresh credit, so keeping
// them would let a flapping link grow the queue without bound.
func (in *Inbox) purge(closed Path) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.arrivals = slices.DeleteFunc(in.arrivals, func(a Arrival) bool { return a.Via == closed && a.Kind.Ordered() })
}
