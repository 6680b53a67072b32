package acking

import (
	"fmt"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
)

// ackerMemory is how many message timeouts a silent tree is kept for, at least. A spout that wants one
// for longer says so in every timeout.
const ackerMemory = 10

// acker is the exec.Role of the bolt that Gale adds to track trees.
type acker struct {
	*exec.Executor
	bounds ack.Bounds
	trees  ack.Acker
	// complete has the trees that the current frame has completed.
	complete []ack.Root
}

func (*acker) Open() bool { return true }
func (*acker) Close()     {}

func (a *acker) Loop() {
	var arrivals []exchange.Arrival
	nextSweep := time.Now().Add(ackerMemory * a.Epoch.Timeout)
	for a.Ctx.Err() == nil {
		arrivals = a.In.Take(arrivals)
		if len(arrivals) == 0 {
			a.Idle(nextSweep)
		}
		for _, arrived := range arrivals {
			if err := a.receive(arrived.Frame); err != nil {
				a.Malformed(arrived, err)
			}
			arrived.Release()
			a.Out.Complete(a.complete)
			a.complete = a.complete[:0]
		}
		if now := time.Now(); !now.Before(nextSweep) {
			a.trees.Sweep()
			nextSweep = now.Add(ackerMemory * a.Epoch.Timeout)
		}
	}
}

var errBadRoot = fmt.Errorf("%w: a root that no spout could have made", frame.ErrMalformed)

func (a *acker) receive(f *frame.Frame) error {
	root := ack.Root(f.Arg)
	switch {
	case f.Kind == frame.Acks && len(f.Body)%frame.PairSize == 0:
		for body := f.Body; len(body) > 0; body = body[frame.PairSize:] {
			root, xor := frame.Pair(body)
			if !a.bounds.Contain(root) {
				return errBadRoot
			}
			a.trees.Ack(root, xor, a.noteComplete)
		}
	case f.Kind == frame.Fail && a.bounds.Contain(root):
		failure, err := frame.ReadFailure(f.Body)
		if err != nil {
			return err
		}
		a.Out.Tell(frame.Fail, root.Spout(), f.Arg, f.Body)
		a.trees.Fail(root, failure.XOR, a.noteComplete)
	case f.Kind == frame.Extend && a.bounds.Contain(root):
		a.trees.Extend(root)
		a.Out.Tell(frame.Extend, root.Spout(), f.Arg, nil)
	case f.Kind == frame.Keep && len(f.Body)%frame.RootSize == 0:
		for body := f.Body; len(body) > 0; body = body[frame.RootSize:] {
			root := frame.Root(body)
			if !a.bounds.Contain(root) {
				return errBadRoot
			}
			a.trees.Extend(root)
		}
	default:
		return exec.Unexpected(f)
	}
	return nil
}

func (a *acker) noteComplete(root ack.Root) { a.complete = append(a.complete, root) }

// tellAcker sends the acker of a tree a frame about it, at once.
func tellAcker(e *exec.Executor, kind frame.Kind, root ack.Root, body []byte) {
	e.Out.Tell(kind, e.Epoch.FirstAcker+root.Acker(), uint64(root), body)
}
