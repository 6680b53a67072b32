// Command reach serves the function reach: how many distinct people follow someone who has shared a URL.
//
//	go run . example.org/7    # answer in this process
//	go build && gale submit reach && gale drpc reach example.org/7
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

func build() *topology.Builder {
	b := topology.New("reach")
	b.Workers = 3
	drpc.Linear(b, drpc.Spout{Function: "reach"},
		drpc.Step{ID: "sharers", Each: emitSharers, Fields: []string{"sharer"}},
		drpc.Step{ID: "followers", Each: emitFollowers, Fields: []string{"follower"}, Parallelism: 4, Grouping: topology.Shuffle},
		drpc.Step{ID: "distinct", Gather: newDistinct, Fields: []string{"count"}, Parallelism: 3, Grouping: topology.ByFields, Key: []string{"follower"}},
		drpc.Step{ID: "total", Gather: newTotal, Parallelism: 2},
	)
	return b
}

func emitSharers(in topology.Tuple, out drpc.Output) error {
	url := in.String(drpc.Args)
	if url == "" {
		return errors.New("give a URL as the argument")
	}
	for _, person := range sharersOf(url) {
		out.Emit(person)
	}
	return nil
}

func emitFollowers(in topology.Tuple, out drpc.Output) error {
	for _, person := range followersOf(in.Int("sharer")) {
		out.Emit(person)
	}
	return nil
}

// distinct is one task's share of a request's followers. No other task sees the same people.
type distinct map[int64]bool

func newDistinct(topology.Task) drpc.Batch { return distinct{} }

func (d distinct) Execute(in topology.Tuple, _ drpc.Output) error {
	d[in.Int("follower")] = true
	return nil
}

func (d distinct) Finish(out drpc.Output) error {
	out.Emit(len(d))
	return nil
}

type total struct{ sum int64 }

func newTotal(topology.Task) drpc.Batch { return new(total) }

func (t *total) Execute(in topology.Tuple, _ drpc.Output) error {
	t.sum += in.Int("count")
	return nil
}

func (t *total) Finish(out drpc.Output) error {
	out.Emit(t.sum)
	return nil
}

func main() {
	b := build()
	job.Serve(b)
	if err := answerLocally(b, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func answerLocally(b *topology.Builder, urls []string) error {
	if len(urls) == 0 {
		return errors.New("give some URLs, such as example.org/7, or submit this program with `gale submit`")
	}
	t, err := b.Build()
	if err != nil {
		return err
	}
	run := local.Start(context.Background(), t, local.Options{})
	for _, url := range urls {
		reach, err := run.Call(context.Background(), "reach", url)
		if err != nil {
			return err
		}
		fmt.Println(url, reach)
	}
	_, err = run.Stop()
	return err
}
