package kafka_test

import (
	"fmt"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/topology"
)

// This topology copies two fields of each order to another topic, exactly once.
func Example() {
	brokers := []string{"127.0.0.1:9092"}
	b := topology.New("orders")
	b.Config.Guarantee = topology.ExactlyOnce
	b.UseSpout("in", kafka.Spout{Brokers: brokers, Topic: "orders", Group: "takings", Format: "json", Fields: []string{"shop", "price"}, Metadata: []string{"offset"}})
	b.UseBolt("out", kafka.Bolt{Brokers: brokers, Topic: "takings", Key: "shop"}).Shuffle("in")
	t, err := b.Build()
	if err != nil {
		panic(err)
	}
	fmt.Println(t.Spec.Component("in").Declared.Streams)
	// Output: [{default [shop price offset]} {tombstones [key offset]}]
}
