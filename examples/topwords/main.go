// Command topwords prints, once a second until Ctrl-C, the words seen most in the last five seconds.
package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() { job.Main(build(time.Second)) }

// build makes a topology whose window is five steps long. Many tasks count the words, and one ranks their counts.
func build(step time.Duration) *topology.Builder {
	count := window.Bolt{Span: window.Sliding(5*step, step).By("time")}
	rank := window.Bolt{
		Span:       window.Tumbling(step).By(window.Results),
		Aggregates: []window.Aggregate{{Op: window.Top, N: 3, Field: "word", By: "count", As: "top"}},
	}
	b := topology.New("top-words")
	b.Workers = 2
	b.Spout("lines", openLines).Fields("line", "time").EventTime(topology.EventTime{Field: "time"})
	b.BoltFunc("split", split).Shuffle("lines").Fields("word", "time").Parallelism(2)
	b.UseBolt("count", count).ByFields("split", "word").Parallelism(3)
	b.UseBolt("rank", rank).Global("count")
	b.BoltFunc("show", show).Shuffle("rank")
	return b
}

var lines = []string{
	"the wind blows from the north",
	"a gale is a strong wind",
	"the rain follows the gale",
	"the north wind drops",
}

// lineSpout emits about a hundred lines a second.
type lineSpout struct {
	task topology.Task
	due  time.Time
}

func openLines(task topology.Task) (topology.Spout, error) { return &lineSpout{task: task}, nil }

func (c *lineSpout) Next(out topology.Output) error {
	if now := c.task.Now(); !now.Before(c.due) {
		out.Emit(lines[rand.IntN(len(lines))], now)
		c.due = now.Add(10 * time.Millisecond)
	}
	return nil
}

// Positions says that this is a live source, with no place to go back to.
func (*lineSpout) Positions() map[string]string { return nil }

func split(in topology.Tuple, out topology.Output) error {
	for word := range strings.FieldsSeq(in.String("line")) {
		out.Emit(word, in.Field("time"))
	}
	return nil
}

type entry struct {
	Word  string `json:"word"`
	Count int64  `json:"count"`
}

func show(in topology.Tuple, _ topology.Output) error {
	var top []entry
	if err := in.Decode("top", &top); err != nil {
		return err
	}
	_, err := fmt.Println(in.Time("end").Local().Format(time.TimeOnly), top)
	return err
}
