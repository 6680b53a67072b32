package main

import (
	"runtime"
	"time"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/topology"
)

// batches has a spout that counts its calls, and a bolt that acks on each tick.
func batches(b *topology.Builder) {
	b.Spout("numbers", openNumbers).Fields("n")
	b.Bolt("batch", func(task topology.Task) (topology.Bolt, error) { return &batch{task: task}, nil }).
		Shuffle("numbers").Parallelism(2).Tick(20 * time.Millisecond)
}

// numbers is fed by another goroutine.
type numbers struct {
	task topology.Task
	fed  chan int
}

func openNumbers(task topology.Task) (topology.Spout, error) {
	s := numbers{task, make(chan int, 1)}
	task.Go(func() error {
		for n := 0; ; n++ {
			select {
			case s.fed <- n:
				task.Wake()
				time.Sleep(5 * time.Millisecond)
			case <-task.Context().Done():
				return nil
			}
		}
	})
	return s, nil
}

func (s numbers) Next(out topology.Output) error {
	select {
	case n := <-s.fed:
		out.WithID(n).Emit(n)
	default:
	}
	return nil
}

func (s numbers) Ack(any)     { s.task.Counter("acks").Add(1) }
func (s numbers) Activate()   { s.task.Counter("activations").Add(1) }
func (s numbers) Deactivate() { s.task.Counter("deactivations").Add(1) }

type batch struct {
	task topology.Task
	held []*topology.Held
}

func (b *batch) Execute(in topology.Tuple, _ topology.Output) error {
	b.held = append(b.held, in.Hold())
	return nil
}

func (b *batch) Tick(time.Time, topology.Output) error {
	for _, h := range b.held {
		h.Ack()
	}
	b.held = nil
	b.task.Counter("ticks").Add(1)
	return nil
}

// branches has a flood into a sink that can stall, and a trickle beside it. Both cross between the workers each way.
func branches(b *topology.Builder) {
	b.Spout("flood", openFlood).Fields("load").Parallelism(2)
	b.Bolt("sink", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(topology.Tuple, topology.Output) error {
			stall(task)
			time.Sleep(100 * time.Microsecond)
			return nil
		}), nil
	}).All("flood").Parallelism(2)
	b.UseSpout("trickle", sequence.Spout{Rate: 200}).Parallelism(2)
	b.Bolt("probe", func(task topology.Task) (topology.Bolt, error) { return probe{task}, nil }).
		All("trickle").Parallelism(2).Tick(200 * time.Millisecond)
}

// openFlood emits as fast as it may, up to 1 GiB.
func openFlood(topology.Task) (topology.Spout, error) {
	load, left := make([]byte, 4<<10), 1<<18
	return topology.SpoutFunc(func(out topology.Output) error {
		left--
		if left < 0 {
			return topology.ErrEnd
		}
		out.Emit(load)
		return nil
	}), nil
}

// probe shows its worker's live memory.
type probe struct{ task topology.Task }

func (probe) Execute(topology.Tuple, topology.Output) error { return nil }

func (p probe) Tick(time.Time, topology.Output) error {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	p.task.Gauge("heap").Set(float64(stats.HeapAlloc))
	return nil
}
