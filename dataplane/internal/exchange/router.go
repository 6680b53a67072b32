// Package exchange moves tuples and other frames between executors, within a worker and over its links.
//
// Each executor has an Endpoint. Its Outbox routes an emit by the groupings into a batch for each receiver, and sends
// a batch when the receiver has given credit for it. The Router hands the frame to a link or straight to the
// receiver's Inbox. No method blocks, except Outbox.AwaitRoom.
package exchange

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/watch"
)

// Policy is what the topology's guarantee decides for the exchange. None of its methods may block.
type Policy interface {
	// FirstWindow is the credit that a channel starts with, into an executor with so many senders.
	FirstWindow(senders int) int
	// LinkBroke says that frames may have been lost, before any more go over the link that replaces the broken one.
	LinkBroke()
	// FramesLost says that frames may have been lost anywhere in the topology, once what is sent again can get through.
	FramesLost()
	// Control takes the body of a Checkpoint frame. An error closes the link that it came by.
	Control(body []byte) error
}

// Endpoint is one executor's place in the exchange.
type Endpoint struct {
	In  Inbox
	Out *Outbox
	// Interrupted makes a bolt look up from its batch. The outbox sets it when it overdraws its credit.
	Interrupted atomic.Bool
	async       atomic.Bool
	onMessage   func(task int, body []byte)
}

// Router connects the executors of one worker to each other, and to the other workers. It implements link.Handler,
// and is the Path within the worker.
type Router struct {
	// Policy must be set before any method is called.
	Policy Policy

	epoch *epoch.Epoch
	// local is indexed by executor id, and is nil for those in other workers.
	local  []atomic.Pointer[Endpoint]
	linked chan struct{}
	// The goroutine of flushLingering waits for dirtied unless it is awake.
	awake   atomic.Bool
	dirtied watch.Bell

	mu        sync.Mutex
	placement plan.Placement
	links     map[int]link.Conn
	// met holds the workers that there has been a link to, and moved says that executors have moved.
	// Either makes a new link a sign that frames were lost.
	met   map[int]bool
	moved bool
}

// NewRouter returns one with no executors and no links.
func NewRouter(e *epoch.Epoch) *Router {
	r := &Router{
		epoch: e, local: make([]atomic.Pointer[Endpoint], len(e.Executors)), dirtied: watch.NewBell(),
		linked: make(chan struct{}), links: map[int]link.Conn{}, met: map[int]bool{},
	}
	e.Go(r.flushLingering)
	return r
}

// Add makes the endpoint of an executor that is now in this worker. It can send after the next Place. onMessage takes
// what another task passes to Task.Send.
func (r *Router) Add(id int, probe *inspect.Probe, onMessage func(task int, body []byte)) *Endpoint {
	e := &Endpoint{onMessage: onMessage, In: Inbox{Bell: watch.NewBell()}}
	e.Out = newOutbox(r, id, e, probe)
	r.local[id].Store(e)
	return e
}

// Remove drops the frames for an executor from now on.
func (r *Router) Remove(id int) { r.local[id].Store(nil) }

func (r *Router) endpoints(yield func(*Endpoint) bool) {
	for i := range r.local {
		if e := r.local[i].Load(); e != nil && !yield(e) {
			return
		}
	}
}

// Place says where the executors are. No link may be up.
func (r *Router) Place(placement plan.Placement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.moved = r.placement != nil
	r.placement = placement
	for e := range r.endpoints {
		e.Out.pair(placement)
	}
	r.reroute()
	if r.moved {
		r.Policy.FramesLost()
	}
}

// Linked is closed once every link has been up. Before that a frame could be dropped unnoticed.
func (r *Router) Linked() <-chan struct{} { return r.linked }

// WakeAll rings the bell of every executor here.
func (r *Router) WakeAll() {
	for e := range r.endpoints {
		e.In.Bell.Ring()
	}
}

// reroute needs the lock.
func (r *Router) reroute() {
	paths := make([]Path, len(r.placement))
	for id, worker := range r.placement {
		if worker == r.epoch.Identity.Worker {
			paths[id] = r
		} else if conn := r.links[worker]; conn != nil {
			paths[id] = conn
		}
	}
	for e := range r.endpoints {
		e.Out.reroute(paths)
	}
	if !system.Closed(r.linked) && !slices.Contains(paths, nil) {
		close(r.linked)
		r.epoch.Milestone.Ring()
	}
}

// Up implements link.Handler.
func (r *Router) Up(peer int, conn link.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lost := r.moved || r.met[peer]
	r.links[peer] = conn
	r.met[peer] = true
	if lost {
		r.Policy.LinkBroke()
	}
	r.reroute()
	// A worker that cannot be told has a link down, and will learn when that returns.
	if lost {
		r.Policy.FramesLost()
		r.broadcast(frame.Loss, nil)
	}
}

// Down implements link.Handler.
func (r *Router) Down(peer int, conn link.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, peer)
	r.reroute()
	for e := range r.endpoints {
		e.In.purge(conn)
	}
}

// Deliver implements link.Handler.
func (r *Router) Deliver(f *frame.Frame, conn link.Conn) error {
	switch {
	case f.Kind == frame.Loss:
		f.Release()
		r.Policy.FramesLost()
	case f.Kind == frame.Checkpoint:
		defer f.Release()
		return r.Policy.Control(f.Body)
	case int(f.To) >= len(r.local) || !r.deliver(f, conn):
		return fmt.Errorf("%w: executor %d is not in this worker", frame.ErrMalformed, f.To)
	}
	return nil
}

// Send implements Path.
func (r *Router) Send(h frame.Header, body []byte) { r.deliver(frame.New(h, body), r) }

func (r *Router) deliver(f *frame.Frame, via Path) bool {
	e := r.local[f.To].Load()
	switch {
	case e == nil:
		return false
	case f.Kind == frame.Credit:
		e.Out.grant(f.From, f.Arg, via)
		f.Release()
	case f.Kind == frame.Message:
		e.onMessage(int(min(f.Arg, math.MaxInt32)), f.Body)
		f.Release()
	default:
		e.In.put(Arrival{f, via})
	}
	return true
}

// SendControl sends a Checkpoint frame to another worker. It is lost if the link is down.
func (r *Router) SendControl(worker int, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if conn := r.links[worker]; conn != nil {
		conn.Send(frame.Header{Kind: frame.Checkpoint, Epoch: r.epoch.Number}, body)
	}
}

// BroadcastControl is SendControl to all the other workers.
func (r *Router) BroadcastControl(body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broadcast(frame.Checkpoint, body)
}

// broadcast needs the lock.
func (r *Router) broadcast(kind frame.Kind, body []byte) {
	for _, worker := range slices.Sorted(maps.Keys(r.links)) {
		r.links[worker].Send(frame.Header{Kind: kind, Epoch: r.epoch.Number}, body)
	}
}
