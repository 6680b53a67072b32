package jobtest_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func Example() {
	shout := func(in topology.Tuple, out topology.Output) error {
		out.Emit(strings.ToUpper(in.String("word")))
		return nil
	}
	bolt, err := jobtest.BoltFunc(shout, jobtest.Named("shout"), jobtest.From("words", "word"), jobtest.Fields("loud"))
	if err != nil {
		log.Fatal(err)
	}
	defer bolt.Close()

	fmt.Println(bolt.Feed("gale").Outcome(), jobtest.Values(bolt.Take()))
	fmt.Println(bolt.Feed(7).Err())
	// Output:
	// acked [[GALE]]
	// shout, reading from words: field "word" holds an integer, not text
}

func ExampleExact() {
	double := func(in topology.Tuple, out topology.Output) error {
		total, err := in.Decimal("price").Mul(value.NewDecimal(2, 0))
		out.Emit(total, in.Time("at").Add(time.Hour))
		return err
	}
	options := []jobtest.Option{jobtest.From("orders", "price", "at"), jobtest.Fields("total", "due")}
	noon := time.Date(2026, 7, 1, 12, 0, 0, 0, value.FixedZone(2*60*60))
	for _, options := range [][]jobtest.Option{options, append(options, jobtest.Exact())} {
		bolt, err := jobtest.BoltFunc(double, options...)
		if err != nil {
			log.Fatal(err)
		}
		bolt.Feed(value.NewDecimal(1995, 2), noon)
		values := bolt.Take()[0].Values
		fmt.Printf("%T %[1]v %v\n", values[0], values[1])
		bolt.Close()
	}
	// Output:
	// float64 39.9 2026-07-01 13:00:00 +0200 +0200
	// value.Decimal 39.90 2026-07-01 13:00:00 +0200 +0200
}

func ExampleSpout() {
	countdown := func(topology.Task) (topology.Spout, error) {
		n := 3
		return topology.SpoutFunc(func(out topology.Output) error {
			if n == 0 {
				return topology.ErrEnd
			}
			out.Emit(n)
			n--
			return nil
		}), nil
	}
	spout, err := jobtest.Spout(countdown, jobtest.Fields("n"))
	if err != nil {
		log.Fatal(err)
	}
	defer spout.Close()

	emits, err := spout.Drain()
	fmt.Println(jobtest.Values(emits), err)
	// Output: [[3] [2] [1]] <nil>
}

func ExampleComplete() {
	b := topology.New("shout")
	b.Spout("words", nil).Fields("word") // a spout that is fed is never opened
	b.BoltFunc("shout", func(in topology.Tuple, out topology.Output) error {
		out.Emit(strings.ToUpper(in.String("word")))
		return nil
	}).Shuffle("words").Fields("loud")
	b.Config.MaxAttempts = 1

	words := jobtest.Feed{Spout: "words", Tuples: [][]any{{"north"}, {7}, {"wind"}}}
	result, err := jobtest.Complete(context.Background(), b, words)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Emitted("shout"))
	fmt.Println(result.Counts["words"].Acked, "acked; dead:", result.DeadLetters[0].Values)
	// Output:
	// [{loud="NORTH"} {loud="WIND"}]
	// 2 acked; dead: map[word:7]
}
