// Command topwords prints, once a second until Ctrl-C, the words seen most in the last five seconds.
package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() { job.Main(build(time.Second)) }

// build makes a topology whose window moves on by one slot at each step.
func build(step time.Duration) *topology.Builder {
	b := topology.New("top-words")
	b.Workers = 2
	b.Spout("lines", openLines).Fields("line")
	b.BoltFunc("split", split).Shuffle("lines").Fields("word").Parallelism(2)
	b.Bolt("count", openWindow).ByFields("split", "word").Fields("word", "count").Tick(step).Parallelism(3)
	b.Bolt("rank", openRanker).ByFields("count", "word").Fields("top").Tick(step).Parallelism(2)
	b.Bolt("merge", openMerger).Global("rank").Fields("top").Tick(step)
	b.BoltFunc("show", show).Shuffle("merge")
	return b
}

var lines = []string{
	"the wind blows from the north",
	"a gale is a strong wind",
	"the rain follows the gale",
	"the north wind drops",
}

// openLines emits about a hundred lines a second.
func openLines(task topology.Task) (topology.Spout, error) {
	var due time.Time
	return topology.SpoutFunc(func(out topology.Output) error {
		if now := task.Now(); !now.Before(due) {
			out.Emit(lines[rand.IntN(len(lines))])
			due = now.Add(10 * time.Millisecond)
		}
		return nil
	}), nil
}

func split(in topology.Tuple, out topology.Output) error {
	for word := range strings.FieldsSeq(in.String("line")) {
		out.Emit(word)
	}
	return nil
}

func show(in topology.Tuple, _ topology.Output) error {
	var top []entry
	if err := in.Decode("top", &top); err != nil || len(top) == 0 {
		return err
	}
	_, err := fmt.Println(top)
	return err
}
