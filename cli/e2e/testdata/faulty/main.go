// Command faulty is a job that misbehaves in the way that its argument names.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	switch worker := os.Getenv("GALE_ROLE") == "worker"; {
	case worker && os.Args[1] == "crash":
		panic("cannot find my configuration")
	case worker && os.Args[1] == "deaf":
		signal.Ignore(syscall.SIGTERM)
		fmt.Println("deaf")
		time.Sleep(10 * time.Minute)
	}
	b := topology.New("faulty")
	b.Config.MessageTimeout = topology.Duration(time.Hour)
	numbers := b.Spout("numbers", func(t topology.Task) (topology.Spout, error) {
		t.Gauge("memory limit").Set(float64(debug.SetMemoryLimit(-1)))
		return sequence.Spout{Rate: 20}.OpenSpout(t)
	}).Fields("n")
	if os.Args[1] == "frugal" {
		numbers.Requests(topology.Resources{Memory: 200 << 20})
	}
	b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		if os.Args[1] == "hoard" {
			in.Hold()
		}
		return nil
	}).Shuffle("numbers")
	job.Main(b)
}
