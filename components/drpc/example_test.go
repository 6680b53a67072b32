package drpc_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/galestream/gale/components/drpc"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// On a cluster, `gale drpc shout hello` makes the same call.
func Example() {
	b := topology.New("shout")
	b.UseSpout("calls", drpc.Spout{Function: "shout"})
	b.BoltFunc("upper", func(in topology.Tuple, out topology.Output) error {
		out.Emit(strings.ToUpper(in.String(drpc.Args)), in.Field(drpc.ReturnInfo))
		return nil
	}).Shuffle("calls").Fields("result", drpc.ReturnInfo)
	b.UseBolt("reply", drpc.Return{}).Shuffle("upper")
	t, err := b.Build()
	if err != nil {
		log.Panic(err)
	}

	ctx := context.Background()
	run := local.Start(ctx, t, local.Options{})
	fmt.Println(run.Call(ctx, "shout", "hello"))
	if _, err := run.Stop(); err != nil {
		log.Panic(err)
	}
	// Output: HELLO <nil>
}

// letterTotal gathers the lengths of one request's words.
type letterTotal struct{ letters int64 }

func (t *letterTotal) Execute(in topology.Tuple, _ drpc.Output) error {
	t.letters += in.Int("length")
	return nil
}

func (t *letterTotal) Finish(out drpc.Output) error {
	out.Emit(t.letters)
	return nil
}

func ExampleLinear() {
	words := func(in topology.Tuple, out drpc.Output) error {
		for word := range strings.FieldsSeq(in.String(drpc.Args)) {
			out.Emit(word)
		}
		return nil
	}
	measure := func(in topology.Tuple, out drpc.Output) error {
		out.Emit(len(in.String("word")))
		return nil
	}
	b := topology.New("letters")
	drpc.Linear(b, drpc.Spout{Function: "letters"},
		drpc.Step{ID: "words", Each: words, Fields: []string{"word"}},
		drpc.Step{ID: "measure", Each: measure, Fields: []string{"length"}, Parallelism: 3, Grouping: topology.Shuffle},
		drpc.Step{ID: "total", Gather: func(topology.Task) drpc.Batch { return new(letterTotal) }},
	)
	t, err := b.Build()
	if err != nil {
		log.Panic(err)
	}

	ctx := context.Background()
	run := local.Start(ctx, t, local.Options{})
	fmt.Println(run.Call(ctx, "letters", "the north wind"))
	if _, err := run.Stop(); err != nil {
		log.Panic(err)
	}
	// Output: 12 <nil>
}
