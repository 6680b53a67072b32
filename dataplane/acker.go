package dataplane

import (
	"fmt"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/metrics"
)

// acker is the role of the bolt that Gale adds to track trees.
type acker struct {
	*executor
	trees ack.Acker
	// toSpout is indexed by executor id, and filled as spouts are heard of.
	toSpout []*lane
}

func newAcker(e *executor) *acker { return &acker{executor: e, toSpout: make([]*lane, e.run.spouts)} }

func (*acker) open() bool                          { return true }
func (*acker) figures(time.Time) metrics.Component { return metrics.Component{} }

// ackerMemory is how many message timeouts a silent tree is kept for, at least. A spout that wants one
// for longer says so in every timeout.
const ackerMemory = 10

func (a *acker) loop() {
	var arrivals []arrival
	nextSweep := time.Now().Add(ackerMemory * a.run.timeout)
	for a.ctx.Err() == nil {
		arrivals = a.in.take(arrivals)
		if len(arrivals) == 0 {
			a.idle(nextSweep)
		}
		for _, arrived := range arrivals {
			a.out.mu.Lock()
			err := a.handle(arrived.Frame)
			a.out.mu.Unlock()
			if err != nil {
				a.refuse(arrived, err)
			}
			arrived.Release()
		}
		if now := time.Now(); !now.Before(nextSweep) {
			a.trees.Sweep()
			nextSweep = now.Add(ackerMemory * a.run.timeout)
		}
	}
}

var errBadRoot = fmt.Errorf("%w: a root that no spout could have made", frame.ErrMalformed)

func (a *acker) handle(f *frame.Frame) error {
	root := ack.Root(f.Arg)
	switch {
	case f.Kind == frame.Acks && len(f.Body)%frame.PairSize == 0:
		for body := f.Body; len(body) > 0; body = body[frame.PairSize:] {
			root, xor := frame.Pair(body)
			if !a.run.bounds.Hold(root) {
				return errBadRoot
			}
			a.trees.Take(root, xor, a.conclude)
		}
	case f.Kind == frame.Fail && a.run.bounds.Hold(root):
		failure, err := frame.ReadFailure(f.Body)
		if err != nil {
			return err
		}
		a.out.tell(frame.Fail, uint16(root.Spout()), f.Arg, f.Body)
		a.trees.Fail(root, failure.XOR, a.conclude)
	case f.Kind == frame.Extend && a.run.bounds.Hold(root):
		a.trees.Extend(root)
		a.out.tell(frame.Extend, uint16(root.Spout()), f.Arg, nil)
	case f.Kind == frame.Keep && len(f.Body)%frame.RootSize == 0:
		for body := f.Body; len(body) > 0; body = body[frame.RootSize:] {
			root := frame.Root(body)
			if !a.run.bounds.Hold(root) {
				return errBadRoot
			}
			a.trees.Extend(root)
		}
	default:
		return fmt.Errorf("%w: an acker cannot use this frame of kind %d", frame.ErrMalformed, f.Kind)
	}
	return nil
}

func (a *acker) conclude(root ack.Root) {
	spout := root.Spout()
	l := a.toSpout[spout]
	if l == nil {
		l = a.out.lane(frame.Acked, uint16(spout))
		a.toSpout[spout] = l
	}
	l.body = frame.AppendRoot(l.body, root)
	a.out.noted(l)
}

// ackLanes sends one executor's acks. Its methods need the outbox's lock.
type ackLanes struct {
	out   *outbox
	first int
	lanes []*lane
}

func newAckLanes(e *executor) ackLanes {
	a := ackLanes{out: e.out, first: e.run.firstAcker, lanes: make([]*lane, e.run.ackers())}
	for i := range a.lanes {
		a.lanes[i] = e.out.lane(frame.Acks, uint16(a.first+i))
	}
	return a
}

func (a *ackLanes) ack(root ack.Root, xor uint64) {
	l := a.lanes[root.Acker()]
	l.body = frame.AppendPair(l.body, root, xor)
	a.out.noted(l)
}

func (a *ackLanes) fail(root ack.Root, xor uint64, f ack.Failure) {
	body := frame.AppendFailure(nil, frame.Failure{XOR: xor, Failure: f})
	a.out.tell(frame.Fail, uint16(a.first+root.Acker()), uint64(root), body)
}

// keep takes roots of one spout executor, which share an acker.
func (a *ackLanes) keep(roots []ack.Root) {
	var body []byte
	for _, root := range roots {
		body = frame.AppendRoot(body, root)
	}
	a.out.tell(frame.Keep, uint16(a.first+roots[0].Acker()), 0, body)
}

func (a *ackLanes) extend(root ack.Root) {
	a.out.tell(frame.Extend, uint16(a.first+root.Acker()), uint64(root), nil)
}
