package job_test

import (
	"context"
	"fmt"
	"log"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

// This is the whole of a job's main. The program runs by itself, as here, and `gale submit` takes it too.
func ExampleMain() {
	b := topology.New("greetings")
	b.Spout("names", func(task topology.Task) (topology.Spout, error) {
		return topology.Items(task, []string{"Ada", "Bo"}), nil
	}).Fields("name")
	b.BoltFunc("greet", func(in topology.Tuple, _ topology.Output) error {
		fmt.Println("Hello,", in.String("name"))
		return nil
	}).Shuffle("names")
	job.Main(b)
	// Output:
	// Hello, Ada
	// Hello, Bo
}

// A program can submit itself, to the cluster that GALE_ADDR names or that `gale dev` runs.
func ExampleSubmit() {
	b := topology.New("ticks")
	b.Workers = 2
	b.UseSpout("numbers", sequence.Spout{Rate: 10}).Parallelism(2)

	summary, err := job.Submit(context.Background(), b)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Name, "is", summary.Status)
}
