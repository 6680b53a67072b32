package local_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// openReadings is a spout that is fed by a goroutine, as one with a blocking source must be.
func openReadings(task topology.Task) (topology.Spout, error) {
	readings := make(chan int, 100)
	task.Go(func() error {
		defer task.Wake()
		defer close(readings)
		for reading := range 7 {
			select {
			case readings <- reading:
				task.Wake()
			case <-task.Context().Done():
				return nil
			}
		}
		return nil
	})
	return topology.SpoutFunc(func(out topology.Output) error {
		select {
		case reading, open := <-readings:
			if !open {
				return topology.ErrEnd
			}
			out.Emit(reading)
		default:
		}
		return nil
	}), nil
}

// batcher holds tuples, and acks them only once it has passed on their sum.
type batcher struct{ held []*topology.Held }

func (b *batcher) Execute(in topology.Tuple, out topology.Output) error {
	b.held = append(b.held, in.Hold())
	if len(b.held) < 3 {
		return nil
	}
	return b.Flush(out)
}

func (b *batcher) Flush(out topology.Output) error {
	if len(b.held) == 0 {
		return nil
	}
	var sum int64
	for _, h := range b.held {
		sum += h.Int("reading")
	}
	out.Anchor(b.held...).Emit(sum)
	for _, h := range b.held {
		h.Ack()
	}
	b.held = nil
	return nil
}

func ExampleRun() {
	b := topology.New("sums")
	b.Spout("readings", openReadings).Fields("reading")
	b.Bolt("sum", func(topology.Task) (topology.Bolt, error) { return new(batcher), nil }).Shuffle("readings").Fields("sum")
	b.BoltFunc("show", func(in topology.Tuple, _ topology.Output) error {
		fmt.Println(in)
		return nil
	}).Shuffle("sum")
	t, err := b.Build()
	if err != nil {
		log.Panic(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	result, err := local.Run(ctx, t, local.Options{})
	fmt.Println(result.Counts["readings"].Acked, "acked;", err)
	// Output:
	// {sum=3}
	// {sum=12}
	// {sum=6}
	// 7 acked; <nil>
}
