package dataplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/watch"
)

// stopLimit is how long tasks get to return and close.
const stopLimit = 3 * time.Second

// run is a worker's share of one epoch: its executors, and the paths between them and the rest.
// As a path, it is the way between its own executors.
type run struct {
	*plan
	worker *worker
	log    *slog.Logger
	epoch  uint32
	debug  bool
	ctx    context.Context
	cancel context.CancelFunc

	orders atomic.Pointer[control.Orders]
	// local is indexed by executor id, and is nil for those in other workers.
	local  []atomic.Pointer[executor]
	linger linger
	// linked is closed once every link has been up. Before that an ack could be dropped unnoticed.
	linked chan struct{}

	// checkpoints is nil in a topology that takes none.
	checkpoints *checkpoints

	// bell rings when there may be something to tell the cluster.
	bell watch.Bell
	// wish is the first request to roll back or to fail. With one, the run can no longer end well.
	wish atomic.Pointer[control.Request]

	mu sync.Mutex
	// owner is the worker of each executor.
	owner    []int
	sessions map[int]*link.Session
	// met holds the workers that there has been a link to, and moved says that executors have moved.
	// Either makes a new link a sign that frames were lost.
	met   map[int]bool
	moved bool
}

func newRun(ctx context.Context, w *worker, p *plan, orders *control.Orders) *run {
	r := &run{
		plan: p, worker: w, log: w.Log, epoch: orders.Epoch, debug: p.spec.Config.Debug,
		local: make([]atomic.Pointer[executor], len(p.executors)), linked: make(chan struct{}),
		linger: linger{bell: watch.NewBell()}, bell: watch.NewBell(),
		sessions: map[int]*link.Session{}, met: map[int]bool{},
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	if p.spec.Checkpoints() {
		r.checkpoints = newCheckpoints(r, orders.Checkpoint)
	}
	w.goroutines.Go(func() { r.linger.run(r.ctx, r.each) })
	return r
}

// each yields the executors in this worker.
func (r *run) each(yield func(*executor) bool) {
	for i := range r.local {
		if e := r.local[i].Load(); e != nil && !yield(e) {
			return
		}
	}
}

// follow takes new orders of the same epoch.
func (r *run) follow(orders *control.Orders) error {
	old := r.orders.Swap(orders)
	mesh := r.worker.mesh
	if old == nil || old.Placement != orders.Placement {
		mesh.Update(r.ctx, link.View{})
		if err := r.place(orders, old != nil); err != nil {
			return err
		}
	}
	mesh.Update(r.ctx, link.View{Epoch: r.epoch, Placement: orders.Placement, Peers: orders.Workers, Handler: r})
	for e := range r.each {
		e.in.bell.Ring()
	}
	if old == nil {
		r.worker.goroutines.Go(r.tellCluster)
	}
	r.bell.Ring()
	return nil
}

// place starts the executors that are now this worker's and stops those that are not. No link is up.
func (r *run) place(orders *control.Orders, moved bool) error {
	owner := make([]int, len(r.executors))
	for _, w := range orders.Workers {
		for _, id := range w.Executors {
			owner[id] = w.ID
		}
		if w.ID == r.worker.Identity.Worker && r.worker.LimitMemory != nil {
			r.worker.LimitMemory(r.spec.MemoryLimit(w.Executors))
		}
	}
	self := r.worker.Identity.Worker
	var leaving, coming []*executor
	for e := range r.each {
		if owner[e.ID] != self {
			r.local[e.ID].Store(nil)
			leaving = append(leaving, e)
		}
	}
	if err := stopExecutors(leaving); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.owner, r.moved = owner, moved
	for id := range owner {
		if owner[id] == self && r.local[id].Load() == nil {
			coming = append(coming, newExecutor(r, id))
			r.local[id].Store(coming[len(coming)-1])
		}
	}
	r.reroute()
	if moved {
		r.lose()
	} else if r.checkpoints != nil {
		r.checkpoints.start()
	}
	for _, e := range coming {
		go e.main()
	}
	return nil
}

// ackerFor prefers an acker in the spout's own worker, so that a tree starts and ends without a hop.
func (r *run) ackerFor(spout int) int {
	var near []int
	for i := range r.ackers() {
		if r.owner[r.firstAcker+i] == r.owner[spout] {
			near = append(near, i)
		}
	}
	if len(near) > 0 {
		return near[spout%len(near)]
	}
	return spout % max(1, r.ackers())
}

// reroute needs the lock.
func (r *run) reroute() {
	paths := make([]path, len(r.owner))
	for id, worker := range r.owner {
		if worker == r.worker.Identity.Worker {
			paths[id] = r
		} else if s := r.sessions[worker]; s != nil {
			paths[id] = s
		}
	}
	for e := range r.each {
		e.reroute(func(to uint16) path { return paths[to] })
	}
	select {
	case <-r.linked:
	default:
		if !slices.Contains(paths, nil) {
			close(r.linked)
			r.bell.Ring()
		}
	}
}

// Up implements link.Handler.
func (r *run) Up(s *link.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lost := r.moved || r.met[s.Peer]
	r.sessions[s.Peer], r.met[s.Peer] = s, true
	if lost && r.checkpoints != nil {
		r.rollBack("a link between two workers broke", control.Bystander)
	}
	r.reroute()
	// Only now can a replay get through. A worker that cannot be told has a link down, and will learn when that returns.
	if lost {
		r.lose()
		for _, other := range r.sessions {
			other.Send(frame.Header{Kind: frame.Loss, Epoch: r.epoch}, nil)
		}
	}
}

// Down implements link.Handler.
func (r *run) Down(s *link.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sessions, s.Peer)
	r.reroute()
	for e := range r.each {
		e.in.purge(s)
	}
}

// lose makes this worker's spouts replay all that is pending. A topology with checkpoints rolls back instead.
func (r *run) lose() {
	for e := range r.each {
		if s, ok := e.role.(*spout); ok && r.checkpoints == nil {
			s.lost.Store(true)
			e.in.bell.Ring()
		}
	}
}

// Deliver implements link.Handler.
func (r *run) Deliver(f *frame.Frame, s *link.Session) error {
	switch {
	case f.Kind == frame.Loss:
		f.Release()
		r.lose()
	case f.Kind == frame.Checkpoint:
		return r.checkpoints.deliver(f)
	case int(f.To) >= len(r.local) || !r.deliver(f, s):
		return fmt.Errorf("%w: executor %d is not in this worker", frame.ErrMalformed, f.To)
	}
	return nil
}

// Send implements path.
func (r *run) Send(h frame.Header, body []byte) { r.deliver(frame.New(h, body), r) }

func (r *run) deliver(f *frame.Frame, via path) bool {
	e := r.local[f.To].Load()
	switch {
	case e == nil:
		return false
	case f.Kind == frame.Credit:
		e.out.grant(f.From, f.Arg, via)
		f.Release()
	case f.Kind == frame.Message:
		r.receive(f)
	default:
		e.in.put(arrival{f, via})
	}
	return true
}

// errStuck ends the worker, as nothing else can end a goroutine.
var errStuck = errors.New("a task did not return when it was told to stop")

func stopExecutors(executors []*executor) error {
	for _, e := range executors {
		e.stop()
	}
	deadline := time.After(stopLimit)
	for _, e := range executors {
		select {
		case <-e.stopped:
		case <-deadline:
			return fmt.Errorf("%s: %w", e.Component, errStuck)
		}
	}
	return nil
}

func (r *run) stop() error {
	r.cancel()
	r.worker.mesh.Update(r.ctx, link.View{})
	return stopExecutors(slices.Collect(r.each))
}
