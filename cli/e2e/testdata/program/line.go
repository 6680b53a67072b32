package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/topology"
)

var (
	rate   = flag.Float64("rate", 0, "records a second; 0 is no limit")
	delay  = flag.Duration("delay", 0, "how long each record takes")
	tasks  = flag.Int("tasks", 2, "the tasks of work")
	faults = map[int64]string{}
)

// everyRecord is the key in faults of what happens to all the others.
const everyRecord = -1

func init() {
	flag.Func("fault", "what work does wrong, as KIND or N=KIND; it may be repeated", func(text string) error {
		var n int64
		var kind string
		if _, err := fmt.Sscanf(text, "%d=%s", &n, &kind); err != nil {
			n, kind = everyRecord, text
		}
		faults[n] = kind
		return nil
	})
}

// line sends numbers through one bolt, which may be slow or faulty, to files.
func line(b *topology.Builder) {
	numbers := sequence.Spout{Rate: *rate}
	if *count > 0 {
		numbers.Count = count
	}
	b.UseSpout("numbers", numbers)
	b.Bolt("work", openWork).Shuffle("numbers").Fields("n", "tasks", "pid").Parallelism(*tasks)
	b.UseBolt("out", file.Bolt{Dir: topology.Path(*dir)}).Shuffle("work")
}

func openWork(task topology.Task) (topology.Bolt, error) {
	done := task.Counter(fmt.Sprintf("task-%d-of-%d", task.Index(), task.Count()))
	task.Gauge("halves").Set(0.5)
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		n := in.Int("n")
		fault, ok := faults[n]
		if !ok {
			fault = faults[everyRecord]
		}
		if fault != "" && broken() {
			if err := misbehave(fault, task, in, out); err != nil {
				return err
			}
		}
		time.Sleep(*delay)
		out.Emit(n, task.Count(), os.Getpid())
		done.Add(1)
		return nil
	}), nil
}

func misbehave(fault string, task topology.Task, in topology.Tuple, out topology.Output) error {
	switch fault {
	case "error":
		return fmt.Errorf("cannot digest %d", in.Int("n"))
	case "panic":
		panic("out of cheese")
	case "chatter":
		task.Log().Debug("chewing", "n", in.Int("n"))
		task.Log().Info("swallowed \x1b[2J\u009b", "n", in.Int("n"))
	case "crash":
		fmt.Println("last words\a")
		go panic("out of biscuits")
		select {}
	case "stall":
		stall(task)
	case "forget":
		in.Hold()
	case "hold":
		held := in.Hold()
		task.Go(func() error {
			stall(task)
			if task.Context().Err() == nil {
				held.Ack()
			}
			return nil
		})
	case "ack-twice":
		held := in.Hold()
		held.Ack()
		held.Ack()
	case "few-values":
		out.Emit(1)
	case "no-stream":
		out.Stream("alarms").Emit(1)
	case "no-field":
		in.Int("m")
	case "read-type":
		in.String("n")
	case "emit-type":
		out.Emit(1, make(chan int), 3)
	}
	return nil
}
