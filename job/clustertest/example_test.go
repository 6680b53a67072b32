package clustertest_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

// In a test, New takes the place of Start and Close.
func Example() {
	ctx := context.Background()
	c, err := clustertest.Start(ctx, clustertest.Config{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()

	b := topology.New("squares")
	b.Workers = 2
	b.UseSpout("numbers", sequence.Spout{Count: new(int64(100))})
	b.BoltFunc("square", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Int("n") * in.Int("n")) // a breakpoint works here
		return nil
	}).Shuffle("numbers").Fields("square").Parallelism(2)
	if _, err := c.Submit(ctx, b); err != nil {
		log.Panic(err)
	}
	status, err := c.AwaitFinished(ctx, "squares")
	fmt.Println(status.Status, status.Component("square").Emitted, err)
	// Output: finished 100 <nil>
}
