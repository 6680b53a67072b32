// Command keys stores state under keys that are fractions and times. It must build against the release that made its
// fixture, where a fraction in JSON was a float, and against this tree.
//
// It works in the folder that RELEASED_DIR names. While that has a file named "making", the input does not end.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	if err := os.Chdir(os.Getenv("RELEASED_DIR")); err != nil {
		log.Fatal(err)
	}
	b := topology.New("keys")
	b.Config.CheckpointInterval = topology.Duration(200 * time.Millisecond)
	orders := file.Spout{Path: "/proc/self/cwd/orders.jsonl", Format: file.JSONL, Fields: []string{"price", "day", "ts"}}
	b.UseSpout("orders", endless{orders}).EventTime(topology.EventTime{Field: "ts"})
	b.BoltFunc("parsed", parse).Shuffle("orders").Fields("price", "day", "ts").Stream("early", "cost", "ts").Stream("later", "paid", "ts")
	rows := b.BoltFunc("rows", row).Fields("row")
	for _, key := range []string{"price", "day"} {
		hour := window.Tumbling(time.Hour).By("ts")
		b.UseBolt("count-"+key, count.Bolt{}).ByFields("parsed", key).Parallelism(3)
		b.UseBolt("window-"+key, window.Bolt{Span: hour, Aggregates: []window.Aggregate{{Op: window.Count}, {Op: window.Sum, Field: "price"}}}).
			ByFields("parsed", key).Parallelism(3)
		b.Bolt("own-"+key, openTotals).ByFields("parsed", key).Fields(key, "total").Parallelism(3).Stateful()
		rows.Shuffle("count-" + key).Shuffle("window-" + key).Shuffle("own-" + key)
	}
	b.UseBolt("join", join.Bolt{Size: topology.Duration(time.Hour), Time: "ts"}).Parallelism(3).
		Read(topology.Input{From: "parsed", Stream: "early", Grouping: topology.ByFields, Fields: []string{"cost"}}).
		Read(topology.Input{From: "parsed", Stream: "later", Grouping: topology.ByFields, Fields: []string{"paid"}})
	rows.Shuffle("join")
	b.UseBolt("out", file.Bolt{Dir: "/proc/self/cwd/out"}).Shuffle("rows")
	job.Main(b)
}

type endless struct{ file.Spout }

type positioned interface {
	topology.Spout
	Positions() map[string]string
}

func (e endless) OpenSpout(task topology.Task) (topology.Spout, error) {
	spout, err := e.Spout.OpenSpout(task)
	if _, absent := os.Stat("making"); absent != nil || err != nil {
		return spout, err
	}
	return waiting{spout.(positioned)}, nil
}

type waiting struct{ positioned }

func (w waiting) Next(out topology.Output) error {
	if err := w.positioned.Next(out); !errors.Is(err, topology.ErrEnd) {
		return err
	}
	return nil
}

func parse(in topology.Tuple, out topology.Output) error {
	day, err := time.Parse(time.RFC3339, in.String("day"))
	if err != nil {
		return err
	}
	out.Emit(in.Field("price"), day, in.Field("ts"))
	side := "later"
	if in.Int("ts")%2 == 0 {
		side = "early"
	}
	out.Stream(side).Emit(in.Field("price"), in.Field("ts"))
	return nil
}

func openTotals(task topology.Task) (topology.Bolt, error) {
	totals := topology.NewState[float64](task, "totals")
	ends := topology.NewTimers(task, "ends", topology.Watermarks, func(key topology.Tuple, _ time.Time, out topology.Output) error {
		out.Row().Tuple(key).Float(*totals.At(key)).Emit()
		return nil
	})
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		*totals.At(in) += in.Float("price")
		ends.Set(in, topology.EndOfTime)
		return nil
	}), nil
}

// row prints a result's source, its key, and its other numbers that are no times.
func row(in topology.Tuple, out topology.Output) error {
	text := fmt.Sprint(in.Source(), " ", in.At(0).Any())
	for i, v := range in.Values()[1:] {
		if _, isTime := v.(time.Time); !isTime && in.Source() != "join" {
			text += fmt.Sprintf(" %.2f", in.At(1+i).Float())
		}
	}
	out.Emit(text)
	return nil
}
