// Command tally keeps state about a sequence of numbers, under keys of several kinds.
package main

import (
	"flag"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

var (
	dir   = flag.String("dir", "", "the output folder")
	rate  = flag.Float64("rate", 0, "numbers a second")
	fault = flag.String("fault", "", "crash, retype or hang")
)

func main() {
	flag.Parse()
	b := topology.New("tally")
	b.Config.CheckpointInterval = topology.Duration(100 * time.Millisecond)
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(20_000)), Rate: *rate})
	b.BoltFunc("keys", keys).Shuffle("numbers").Fields("parity", "text", "path")
	b.Bolt("number", openCounter).ByFields("keys", "parity").Fields("parity", "count").Parallelism(2).Stateful()
	b.Bolt("pair", openCounter).ByFields("keys", "text", "path").Fields("parity", "count").Parallelism(2).Stateful()
	b.Bolt("all", openLarge).Global("keys").Stateful()
	b.UseBolt("out", file.Bolt{Dir: topology.Path(*dir)}).Shuffle("number")
	job.Main(b)
}

func keys(in topology.Tuple, out topology.Output) error {
	if *fault == "hang" {
		time.Sleep(time.Hour)
	}
	out.Emit(in.Int("n")%2-1, "42", "a/b c&d")
	return nil
}

func openCounter(task topology.Task) (topology.Bolt, error) {
	switch *fault {
	case "crash":
		panic("this version cannot start")
	case "retype":
		topology.NewState[[]string](task, "seen")
		return topology.BoltFunc(func(topology.Tuple, topology.Output) error { return nil }), nil
	}
	seen := topology.NewState[int](task, "seen")
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		*seen.At(in)++
		out.Emit(in.Int("parity"), *seen.At(in))
		return nil
	}), nil
}

func openLarge(task topology.Task) (topology.Bolt, error) {
	large := topology.NewState[uint64](task, "large")
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		large.Set(in, 1<<64-1)
		return nil
	}), nil
}
