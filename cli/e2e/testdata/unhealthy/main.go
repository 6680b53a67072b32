// Command unhealthy is a job with a fault for each branch that its arguments name.
package main

import (
	"fmt"
	"os"
	"time"

	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	b := topology.New("unhealthy")
	b.Workers = 1
	for _, fault := range os.Args[1:] {
		map[string]func(*topology.Builder){"slow": slow, "hot": hot, "limited": limited, "late": late, "blocking": blocking}[fault](b)
	}
	job.Main(b)
}

// live is a spout with nothing to go back to.
type live struct{ topology.SpoutFunc }

func (live) Positions() map[string]string { return nil }

// spout emits n and a value of it without end, with at least a gap between two.
func spout(b *topology.Builder, id string, gap time.Duration, value func(n int) any) *topology.SpoutNode {
	return b.Spout(id, func(topology.Task) (topology.Spout, error) {
		n, last := 0, time.Time{}
		return live{func(out topology.Output) error {
			if time.Since(last) >= gap {
				n++
				last = time.Now()
				out.Emit(n, value(n))
			}
			return nil
		}}, nil
	}).Fields("n", "value")
}

func same(n int) any { return n }

func discard(topology.Tuple, topology.Output) error { return nil }

func dawdle(topology.Tuple, topology.Output) error {
	time.Sleep(5 * time.Millisecond)
	return nil
}

func slow(b *topology.Builder) {
	spout(b, "eager", 0, same)
	b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Field("n"))
		return nil
	}).Fields("n").Shuffle("eager")
	b.BoltFunc("sluggard", dawdle).Shuffle("relay")
}

func hot(b *topology.Builder) {
	spout(b, "visits", 0, func(n int) any {
		if n%5 == 0 {
			return fmt.Sprint("page", n)
		}
		return "home\x1b[2J\u009b"
	})
	b.BoltFunc("pages", dawdle).Parallelism(3).ByFields("visits", "value")
}

// limited has a bolt that would take many tuples at once, if max_pending let it.
func limited(b *topology.Builder) {
	b.Config.MaxPending = 2
	spout(b, "rationed", 0, same)
	b.Bolt("batcher", func(topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			time.AfterFunc(50*time.Millisecond, in.Hold().Ack)
			return nil
		}), nil
	}).Shuffle("rationed")
}

func late(b *topology.Builder) {
	for hours, id := range []string{"punctual", "tardy"} {
		behind := time.Duration(hours) * time.Hour
		spout(b, id, 50*time.Millisecond, func(int) any { return time.Now().Add(-behind).UnixMilli() }).EventTime(topology.EventTime{Field: "value"})
	}
	b.BoltFunc("meet", discard).Stateful().ByFields("punctual", "n").ByFields("tardy", "n")
}

func blocking(b *topology.Builder) {
	spout(b, "trickle", 50*time.Millisecond, same)
	b.Bolt("sleeper", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(topology.Tuple, topology.Output) error {
			<-task.Context().Done()
			return nil
		}), nil
	}).Stateful().ByFields("trickle", "n")
}
