// Command generate writes made-up ad events to Kafka, as they happen, for the job in examples/ads.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/galestream/gale/examples/ads"
	"github.com/galestream/gale/topology"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	broker := flag.String("broker", ads.Broker, "a Kafka broker")
	rate := flag.Int("rate", 1000, "events a second")
	var span topology.Duration
	flag.TextVar(&span, "for", topology.Duration(time.Minute), "how long to go on")
	flag.Parse()
	if err := generate(*broker, *rate, time.Duration(span)); err != nil {
		log.Fatal(err)
	}
}

func generate(broker string, rate int, span time.Duration) error {
	if rate < 1 {
		return errors.New("the rate must be at least 1")
	}
	ctx, cancel := context.WithTimeout(context.Background(), span+time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 4, -1, nil, ads.Topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	stream := ads.Stream{Start: time.Now(), PerSecond: rate}
	written := 0
	for elapsed := time.Duration(0); elapsed < span; {
		time.Sleep(50 * time.Millisecond)
		elapsed = min(time.Since(stream.Start), span)
		due := int(elapsed.Seconds() * float64(rate))
		if err := stream.Produce(ctx, client, written, due); err != nil {
			return err
		}
		written = due
	}
	fmt.Println("wrote", written, "events")
	return nil
}
