package topology_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// A topology is spouts and bolts, wired by groupings. A program ends with job.Main(b), which also lets a
// cluster run it.
func Example() {
	b := topology.New("long-words")
	b.Spout("lines", func(task topology.Task) (topology.Spout, error) {
		return topology.Items(task, []string{"the north wind", "and the sun"}), nil
	}).Fields("line")
	b.BoltFunc("split", func(in topology.Tuple, out topology.Output) error {
		for word := range strings.FieldsSeq(in.String("line")) {
			out.Emit(word, len(word))
		}
		return nil
	}).Shuffle("lines").Fields("word", "length")
	b.BoltFunc("show", func(in topology.Tuple, _ topology.Output) error {
		if in.Int("length") > 3 {
			fmt.Println(in)
		}
		return nil
	}).ByFields("split", "word")

	t, err := b.Build()
	if err != nil {
		log.Panic(err)
	}
	if _, err := local.Run(context.Background(), t, local.Options{}); err != nil {
		log.Panic(err)
	}
	// Output:
	// {word="north" length=5}
	// {word="wind" length=4}
}

// A tuple's key is what the bolt groups it by: here, the account.
func ExampleNewState() {
	b := topology.New("balances")
	b.Spout("payments", nil).Fields("account", "cents") // fed below
	b.Bolt("balance", func(task topology.Task) (topology.Bolt, error) {
		balances := topology.NewState[int64](task, "balances")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			balance := balances.At(in)
			*balance += in.Int("cents")
			out.Emit(in.Field("account"), *balance)
			return nil
		}), nil
	}).Stateful().ByFields("payments", "account").Fields("account", "balance")

	payments := jobtest.Feed{Spout: "payments", Tuples: [][]any{{"ada", 500}, {"bo", 70}, {"ada", -120}}}
	result, err := jobtest.Complete(context.Background(), b, payments)
	if err != nil {
		log.Panic(err)
	}
	for _, t := range result.Emitted("balance") {
		fmt.Println(t)
	}
	// Output:
	// {account="ada" balance=500}
	// {account="bo" balance=70}
	// {account="ada" balance=380}
}

// Each task opens an instance of its own, and takes its share of the input. Gale replays what fails.
func ExampleSpout() {
	open := func(task topology.Task) (topology.Spout, error) {
		page := task.Index()
		return topology.SpoutFunc(func(out topology.Output) error {
			if page >= 6 {
				return topology.ErrEnd
			}
			out.Emit(page)
			page += task.Count()
			return nil
		}), nil
	}

	second, err := jobtest.Spout(open, jobtest.Fields("page"), jobtest.AsTask(1, 2))
	if err != nil {
		log.Panic(err)
	}
	defer second.Close()
	emits, err := second.Drain()
	fmt.Println(jobtest.Values(emits), err)
	// Output: [[1] [3] [5]] <nil>
}

// A tuple that can never succeed becomes a dead letter at once, and the rest go on.
func ExampleBadRecord() {
	b := topology.New("parse")
	b.Spout("texts", nil).Fields("text") // fed below
	b.BoltFunc("parse", func(in topology.Tuple, out topology.Output) error {
		n, err := strconv.Atoi(in.String("text"))
		if err != nil {
			return topology.BadRecord(err)
		}
		out.Emit(n)
		return nil
	}).Shuffle("texts").Fields("n")

	texts := jobtest.Feed{Spout: "texts", Tuples: [][]any{{"1"}, {"two"}, {"3"}}}
	result, err := jobtest.Complete(context.Background(), b, texts)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.Emitted("parse"))
	fmt.Println("dead:", result.DeadLetters[0].Values)
	// Output:
	// [{n=1} {n=3}]
	// dead: map[text:two]
}
