// Command functions serves three functions, whose names start with its argument: NAME, NAME-public, and
// NAME-brief, which has a short timeout. Each adds "!" to its argument, but for a few that it takes as orders.
// With a second argument it serves NAME alone, which counts the calls with each argument in managed state.
package main

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	name := os.Args[1]
	b := topology.New(name)
	b.Workers, b.Config.MessageTimeout = 2, topology.Duration(10*time.Minute)
	b.UseSpout("calls", drpc.Spout{Function: name, MaxWaiting: 3})
	if len(os.Args) > 2 {
		b.Config.CheckpointInterval = topology.Duration(50 * time.Millisecond)
		b.Bolt("count", openCounter).Stateful().ByFields("calls", drpc.Args).Fields("result", drpc.ReturnInfo).Parallelism(2)
		b.UseBolt("return", drpc.Return{}).Shuffle("count")
		job.Main(b)
		return
	}
	b.UseSpout("public", drpc.Spout{Function: name + "-public", Public: true, MaxWaiting: 1000})
	b.UseSpout("brief", drpc.Spout{Function: name + "-brief", Timeout: topology.Duration(50 * time.Millisecond)})
	b.Bolt("work", open).Shuffle("calls").Shuffle("public").Shuffle("brief").Fields("result", drpc.ReturnInfo).Parallelism(2)
	b.UseBolt("return", drpc.Return{}).Shuffle("work").Parallelism(2)
	job.Main(b)
}

func openCounter(task topology.Task) (topology.Bolt, error) {
	calls := topology.NewState[int64](task, "calls")
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		n := calls.At(in)
		*n++
		out.Emit(*n, in.Field(drpc.ReturnInfo))
		return nil
	}), nil
}

func open(task topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		switch argument, id := in.String(drpc.Args), in.Field(drpc.ReturnInfo); argument {
		case "fail":
			return errors.New("told to fail")
		case "hold":
			in.Hold()
			task.Counter("held").Add(1)
		case "ignore":
		case "flood":
			out.Emit(strings.Repeat("x", drpc.MaxResult+1), id)
		default:
			out.Emit(argument+"!", id)
		}
		return nil
	}), nil
}
