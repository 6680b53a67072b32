package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/job/clustertest"
)

// The cluster here is in this process. FromEnvironment finds the one that the gale command would use.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cluster, err := clustertest.Start(ctx, clustertest.Config{Nodes: 1, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Close()

	c, err := client.New(client.Config{URLs: cluster.URLs, Secret: cluster.Secret})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	spec := `{name: numbers, spouts: [{id: in, type: sequence, with: {count: 100}}]}`
	if _, err := c.Submit(ctx, []byte(spec)); err != nil {
		log.Panic(err)
	}
	status, err := c.Await(ctx, "numbers", types.Topology.Ended)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.Status, "after", status.Component("in").Emitted, "records")

	_, err = c.Status(ctx, "letters")
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(refusal.Status, "for a name that it does not know")
	}
	// Output:
	// finished after 100 records
	// 404 for a name that it does not know
}
