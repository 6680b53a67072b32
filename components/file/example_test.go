package file_test

import (
	"context"
	"fmt"
	"log"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func ExampleSpout() {
	b := topology.New("orders")
	b.UseSpout("orders", file.Spout{Path: "testdata/orders.csv", Format: file.CSV, Fields: []string{"shop", "price"}, Types: map[string]string{"price": "float"}})
	result, err := jobtest.Complete(context.Background(), b)
	if err != nil {
		log.Fatal(err)
	}
	for _, order := range result.Emitted("orders") {
		fmt.Println(order.String("shop"), order.Float("price"))
	}
	fmt.Println(result.DeadLetters[0].Error)
	// Output:
	// 007 2.5
	// 012 4
	// testdata/orders.csv, line 3: field "price": "free" is not a number
}
