// Command wordcount counts the words of the file that it is given, or else of a short text.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

func main() {
	b := topology.New("word-count")
	b.Workers = 2
	b.Spout("lines", openLines).Fields("line")
	b.BoltFunc("split", split).Shuffle("lines").Fields("word").Parallelism(2)
	b.Bolt("count", openCounter).ByFields("split", "word").Parallelism(2).Stateful()
	job.Main(b)
}

func openLines(task topology.Task) (_ topology.Spout, err error) {
	text := []byte("the wind blows\nthe rain falls\nthe wind drops")
	if len(os.Args) > 1 {
		text, err = os.ReadFile(os.Args[1])
	}
	return topology.Items(task, strings.Split(string(text), "\n")), topology.Fatal(err)
}

func split(in topology.Tuple, out topology.Output) error {
	for word := range strings.FieldsSeq(in.String("line")) {
		out.Emit(word)
	}
	return nil
}

type counter struct{ totals *topology.State[int] }

func openCounter(task topology.Task) (topology.Bolt, error) {
	return counter{topology.NewState[int](task, "totals")}, nil
}

func (c counter) Execute(in topology.Tuple, _ topology.Output) error {
	*c.totals.At(in)++
	return nil
}

func (c counter) Finish(topology.Output) error {
	for key, n := range c.totals.All() {
		fmt.Println(key.String("word"), n)
	}
	return nil
}
