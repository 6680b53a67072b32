package dataplane_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

// popper takes its records from a source that has each only once, and does nothing about those that fail.
type popper struct {
	source chan int64
	ends   *atomic.Bool
}

func (s popper) Next(out topology.Output) error {
	ends := s.ends.Load()
	select {
	case n := <-s.source:
		out.WithID(n).Emit(n)
	default:
		if ends {
			return topology.ErrEnd
		}
	}
	return nil
}

func (popper) Fail(any) {}

// popping is a popper's topology, whose checkpoints wait while stall is set.
type popping struct {
	*rig
	popper
	opened, seen atomic.Int64
	stall        atomic.Bool
}

func startPopping(t *testing.T, timeout time.Duration) *popping {
	p := &popping{popper: popper{make(chan int64, 10), new(atomic.Bool)}}
	b := exactly(1)
	b.Config.MessageTimeout = topology.Duration(timeout)
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) {
		p.opened.Add(1)
		return p.popper, nil
	}).Fields("n")
	b.Bolt("out", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(topology.Tuple, topology.Output) error {
			stall := p.stall.Load()
			p.seen.Add(1)
			if stall {
				<-task.Context().Done()
			}
			return nil
		}), nil
	}).Shuffle("numbers")
	p.rig = start(t, b)
	return p
}

// lose has a record emitted, and rolls back before a checkpoint covers it.
func (p *popping) lose(n int64) {
	seen, opened := p.seen.Load(), p.opened.Load()
	p.stall.Store(true)
	p.source <- n
	p.await("record", func() bool { return p.seen.Load() > seen })
	p.stall.Store(false)
	p.apply(fsm.Command{FromWorker: &fsm.FromWorker{
		Identity: control.Identity{Topology: runID, Worker: 1, Incarnation: 1},
		Request:  control.Request{Rollback: &control.Rollback{Epoch: p.topology().Epoch}},
	}})
	p.await("new task", func() bool { return p.opened.Load() > opened })
}

func (p *popping) wantLetters(want ...int64) {
	p.t.Helper()
	var got []int64
	for _, l := range p.deadLetters() {
		got = append(got, l.ByField()["n"].(int64))
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("the letters are %v, not %v", got, want)
	}
}

func TestWhatARollbackUndoesIsALetterUnlessItsSpoutEmitsItAgain(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*popping){
		"ended":  func(p *popping) { p.ends.Store(true); p.awaitStatus(fsm.Finished) },
		"killed": func(p *popping) { p.killAndWait() },
	} {
		t.Run(name, func(t *testing.T) {
			p := startPopping(t, time.Hour)
			p.source <- 1
			p.await("checkpoint", func() bool { return p.metricsOf("numbers").Acked == 1 })
			p.lose(2)
			p.lose(3)
			p.lose(4)
			p.source <- 3
			p.await("record", func() bool { return p.seen.Load() == 5 })
			end(p)
			p.wantLetters(2, 4)
		})
	}
}

func TestWhatARollbackUndoesIsReplayedOnceItIsOverdue(t *testing.T) {
	t.Parallel()
	p := startPopping(t, 500*time.Millisecond)
	p.lose(1)
	p.await("letter", func() bool { return p.topology().DeadLetters() > 0 })
	p.wantLetters(1)
	p.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact"}})
	p.await("replay", func() bool { return p.topology().DeadLetters() == 0 && p.seen.Load() >= 2 })
}
