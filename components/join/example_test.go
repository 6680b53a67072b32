package join_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// A left join also gives the order that was not paid within its minute.
func ExampleBolt() {
	b := topology.New("paid")
	b.Spout("orders", nil).Fields("order", "at").EventTime(topology.EventTime{Field: "at"}) // both are fed below
	b.Spout("payments", nil).Fields("order", "at", "cents").EventTime(topology.EventTime{Field: "at"})
	b.UseBolt("paid", join.Bolt{Kind: join.Left, Size: topology.Duration(time.Minute), Time: "at"}).
		ByFields("orders", "order").ByFields("payments", "order")

	result, err := jobtest.Complete(context.Background(), b,
		jobtest.Feed{Spout: "orders", Tuples: [][]any{{"A", "2024-05-01T09:00:05Z"}, {"B", "2024-05-01T09:00:20Z"}}},
		jobtest.Feed{Spout: "payments", Tuples: [][]any{{"A", "2024-05-01T09:00:30Z", 950}}},
	)
	if err != nil {
		log.Panic(err)
	}
	for _, t := range result.Emitted("paid") {
		fmt.Println(t.String("order"), t.Field("cents").Any())
	}
	// Output:
	// A 950
	// B <nil>
}
