// Command keys is the benchmark job for large state. It fills managed state with a counter for each of many
// keys of 12 bytes, and then changes one in a hundred between any two checkpoints.
package main

import (
	"flag"
	"runtime"
	"strconv"
	"time"

	"github.com/galestream/gale/bench/internal/resumed"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

const (
	workers = 3
	// stride is a prime, so that stepping by it scatters the changes and still comes to every key.
	stride   = 2_654_435_761
	firstKey = 100_000_000_000
)

func main() {
	keys := flag.Int64("keys", 1_000_000, "the number of keys")
	interval := flag.Duration("interval", time.Second, "the time between checkpoints")
	flag.Parse()
	b := topology.New("keys")
	b.Workers, b.Config.CheckpointInterval = workers, topology.Duration(*interval)
	b.Spout("keys", func(t topology.Task) (topology.Spout, error) {
		s := &source{keys: *keys}
		var err error
		if position, ok := t.Position("all"); ok {
			s.next, err = strconv.ParseInt(position, 10, 64)
		}
		s.raiseLimit()
		return s, topology.Fatal(err)
	}).Fields("key")
	b.Bolt("count", func(t topology.Task) (topology.Bolt, error) {
		return &count{task: t, counts: topology.NewState[int64](t, "counts")}, nil
	}).Stateful().Parallelism(workers).ByFields("keys", "key")
	job.Main(b)
}

// source emits up to a limit, which each checkpoint moves on.
type source struct {
	keys, next, limit int64
	key               []byte
}

func (s *source) raiseLimit() {
	s.limit = s.keys
	if s.next >= s.keys {
		s.limit = s.next + s.keys/100
	}
}

func (s *source) Next(out topology.Output) error {
	if s.next < s.limit {
		s.key = strconv.AppendInt(s.key[:0], firstKey+s.next%s.keys*stride%s.keys, 10)
		out.Row().Text(s.key).Emit()
		s.next++
	}
	return nil
}

func (s *source) Positions() map[string]string {
	s.raiseLimit()
	return map[string]string{"all": strconv.FormatInt(s.next, 10)}
}

type count struct {
	task   topology.Task
	counts *topology.State[int64]
	began  bool
}

func (c *count) Execute(in topology.Tuple, _ topology.Output) error {
	*c.counts.At(in)++
	if !c.began {
		c.began = true
		resumed.Mark(c.task)
	}
	return nil
}

// Finish reports the heap of the process, which has just this task of the bolt, and the sum of the counts.
func (c *count) Finish(topology.Output) error {
	var sum int64
	for _, n := range c.counts.All() {
		sum += n
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	c.task.Gauge("heap").Set(float64(memory.HeapAlloc))
	c.task.Gauge("sum").Set(float64(sum))
	c.task.Gauge("distinct").Set(float64(c.counts.Len()))
	return nil
}
