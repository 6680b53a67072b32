// Command tuples is the benchmark job that does no work of its own: a spout emits the same bytes without end, to a
// bolt that ignores them.
package main

import (
	"flag"

	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

type source []byte

func (s source) Next(out topology.Output) error {
	out.Row().Bytes(s).Emit()
	return nil
}

func main() {
	workers := flag.Int("workers", 1, "worker processes")
	spouts := flag.Int("spouts", 1, "tasks of the spout")
	bolts := flag.Int("bolts", 1, "tasks of the bolt; 0 leaves the spout alone")
	size := flag.Uint("size", 8, "bytes in a tuple")
	guarantee := flag.String("guarantee", "at-least-once", "at-most-once, at-least-once or exactly-once")
	flag.Parse()
	b := topology.New("tuples")
	b.Workers, b.Config.Guarantee = *workers, topology.Guarantee(*guarantee)
	b.Spout("source", func(topology.Task) (topology.Spout, error) { return make(source, *size), nil }).Fields("data").Parallelism(*spouts)
	if *bolts > 0 {
		b.BoltFunc("null", func(topology.Tuple, topology.Output) error { return nil }).Parallelism(*bolts).Shuffle("source")
	}
	job.Main(b)
}
