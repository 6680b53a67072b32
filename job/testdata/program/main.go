// Command program is a job whose first argument chooses how it behaves. With a second, it submits itself.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	mode := os.Args[1]
	numbers := sequence.Spout{Count: new(int64(3))}
	if mode == "endless" {
		numbers = sequence.Spout{Rate: 100}
	}
	b := topology.New(mode)
	b.Config.MaxAttempts, b.Config.MessageTimeout = 1, topology.Duration(time.Hour)
	b.UseSpout("numbers", numbers)
	sink := b.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		fmt.Println(in.Int("n"))
		switch {
		case mode == "fatal":
			return topology.Fatal(errors.New("no such table"))
		case mode == "poison" && in.Int("n") == 1:
			return errors.New("unlucky")
		case mode == "holding":
			in.Hold()
		}
		return nil
	}).Shuffle("numbers")

	switch {
	case mode == "invalid":
		sink.Shuffle("nowhere")
	case mode == "fickle" && os.Getenv(control.RoleVariable) == control.WorkerRole:
		sink.Fields("surprise")
	}
	if len(os.Args) == 2 {
		job.Main(b)
		return
	}
	submitted, err := job.Submit(context.Background(), b)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(submitted.Name)
}
