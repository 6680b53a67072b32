// Command wordcount is the benchmark job. It emits the lines of a text file from memory, splits them,
// and counts the words, with one tuple for each word crossing the shuffle.
//
//	wordcount [flags] FILE
package main

import (
	"flag"
	"fmt"
	"os"
	"sync"

	"github.com/galestream/gale/bench/text"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

type shape struct {
	workers, spouts, splits, counts int
	passes                          int
	acked                           bool
}

func main() {
	var s shape
	flag.IntVar(&s.workers, "workers", 3, "worker processes")
	flag.IntVar(&s.spouts, "spouts", 5, "tasks of lines")
	flag.IntVar(&s.splits, "splits", 8, "tasks of split")
	flag.IntVar(&s.counts, "counts", 12, "tasks of count")
	flag.IntVar(&s.passes, "passes", 0, "times to emit the file; 0 is without end")
	guarantee := flag.String("guarantee", "at-least-once", "at-least-once or at-most-once")
	flag.Parse()
	path := flag.Arg(0)
	if flag.NArg() > 0 {
		_ = flag.CommandLine.Parse(flag.Args()[1:]) // it exits on an error
	}
	if s.acked = *guarantee == "at-least-once"; path == "" || flag.NArg() > 0 || !s.acked && *guarantee != "at-most-once" {
		fmt.Fprintln(os.Stderr, "usage: wordcount [flags] FILE")
		flag.PrintDefaults()
		os.Exit(2)
	}
	job.Main(build(path, s))
}

func build(path string, s shape) *topology.Builder {
	b := topology.New("wordcount")
	if b.Workers = s.workers; !s.acked {
		b.Config.Ackers = new(0)
	}
	read := sync.OnceValues(func() ([]string, error) { return text.Lines(path) })
	b.Spout("lines", func(t topology.Task) (topology.Spout, error) {
		all, err := read()
		return &lines{all: all, next: t.Index(), step: t.Count(), passes: s.passes}, topology.Fatal(err)
	}).Fields("line").Parallelism(s.spouts)
	b.BoltFunc("split", split).Fields("word").Parallelism(s.splits).Shuffle("lines")
	b.Bolt("count", func(t topology.Task) (topology.Bolt, error) {
		return &count{task: t, counts: map[string]*int{}}, nil
	}).Parallelism(s.counts).ByFields("split", "word")
	return b
}

// lines emits every step-th line of the file repeated.
type lines struct {
	all          []string
	next, step   int
	pass, passes int
}

func (l *lines) Next(out topology.Output) error {
	for l.next >= len(l.all) {
		l.next -= len(l.all)
		l.pass++
	}
	if l.passes > 0 && l.pass >= l.passes {
		return topology.ErrEnd
	}
	out.Row().String(l.all[l.next]).Emit()
	l.next += l.step
	return nil
}

func split(in topology.Tuple, out topology.Output) error {
	for word := range text.Words(in.Bytes("line")) {
		out.Row().Text(word).Emit()
	}
	return nil
}

type count struct {
	task   topology.Task
	counts map[string]*int
}

func (c *count) Execute(in topology.Tuple, _ topology.Output) error {
	word := in.Bytes("word")
	n := c.counts[string(word)]
	if n == nil {
		n = new(int)
		c.counts[string(word)] = n
	}
	*n++
	return nil
}

// Finish shows enough in the status to check a finite run: a word counted at two tasks, or wrongly,
// would change the number of words or the sum of the squared counts.
func (c *count) Finish(topology.Output) error {
	squares := 0
	for _, n := range c.counts {
		squares += *n * *n
	}
	c.task.Gauge("distinct").Set(float64(len(c.counts)))
	c.task.Gauge("squares").Set(float64(squares))
	return nil
}
