// Command program is the Go job of the end-to-end tests. Its first argument chooses a topology, and flags follow.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

var (
	workers   = flag.Int("workers", 2, "the number of workers")
	count     = flag.Int64("count", 0, "the number of records; 0 is no end")
	dir       = flag.String("dir", "", "the folder of the results")
	timeout   = flag.Duration("timeout", 0, "the message timeout")
	attempts  = flag.Int("attempts", 0, "a record's attempts")
	halt      = flag.Bool("halt", false, "halt in place of writing a dead letter")
	untracked = flag.Bool("untracked", false, "have no ackers")
	while     = flag.String("while", "", "misbehave only while this file exists")
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: program MODE [FLAGS]")
	}
	mode := os.Args[1]
	_ = flag.CommandLine.Parse(os.Args[2:]) // it exits on an error
	b := topology.New(mode)
	b.Workers, b.Config.MessageTimeout, b.Config.MaxAttempts = *workers, topology.Duration(*timeout), *attempts
	if *halt {
		b.Config.OnFailure = topology.Halt
	}
	if *untracked {
		b.Config.Ackers = new(0)
	}
	switch mode {
	case "line":
		line(b)
	case "groupings":
		groupings(b)
	case "batches":
		batches(b)
	case "branches":
		branches(b)
	case "scripted":
		scripted(b)
	case "invalid":
		b.Spout("numbers", openNumbers).Fields("n")
		b.BoltFunc("sink", discard).ByFields("numbers", "m")
	case "future":
		_, _ = fmt.Fprintf(os.NewFile(control.PipeFD, "description"), `{"protocol": %d}`, control.Protocol+1) // no answer is refused too
		return
	}
	job.Main(b)
}

func discard(topology.Tuple, topology.Output) error { return nil }

// broken reports whether it is time to misbehave.
func broken() bool {
	_, err := os.Stat(*while)
	return *while == "" || err == nil
}

// stall blocks for as long as it is time to misbehave.
func stall(task topology.Task) {
	for broken() && task.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}
