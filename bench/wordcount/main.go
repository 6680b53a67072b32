// Command wordcount is the benchmark job. It emits the lines of a text file from memory, splits them,
// and counts the words, with one tuple for each word crossing the shuffle.
//
//	wordcount [flags] FILE
package main

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"sync"

	"github.com/galestream/gale/bench/internal/resumed"
	"github.com/galestream/gale/internal/corpus"
	"github.com/galestream/gale/job"
	"github.com/galestream/gale/topology"
)

type shape struct {
	workers, spouts, splits, counts int
	passes                          int
	guarantee                       topology.Guarantee
	state, stay                     bool
	rate                            int
	latencies                       string
}

func main() {
	var s shape
	flag.IntVar(&s.workers, "workers", 3, "worker processes")
	flag.IntVar(&s.spouts, "spouts", 5, "tasks of lines")
	flag.IntVar(&s.splits, "splits", 8, "tasks of split")
	flag.IntVar(&s.counts, "counts", 12, "tasks of count")
	flag.IntVar(&s.passes, "passes", 0, "times to emit the file; 0 is without end")
	guarantee := flag.String("guarantee", "", "at-most-once, at-least-once or exactly-once; the default is at-least-once, or exactly-once with -state")
	flag.BoolVar(&s.state, "state", false, "count in managed state in place of a map; exactly-once implies it")
	flag.BoolVar(&s.stay, "stay", false, "stay idle after the last pass")
	flag.IntVar(&s.rate, "rate", 0, "lines a second, without end and acked; 0 is as fast as they go")
	flag.StringVar(&s.latencies, "latencies", ".", "with -rate, the folder in which to log when each line was due and when it was acked")
	flag.Parse()
	path := flag.Arg(0)
	if flag.NArg() > 0 {
		_ = flag.CommandLine.Parse(flag.Args()[1:]) // it exits on an error
	}
	s.guarantee = topology.Guarantee(*guarantee)
	s.state = s.state || s.guarantee == topology.ExactlyOnce
	if path == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: wordcount [flags] FILE")
		flag.PrintDefaults()
		os.Exit(2)
	}
	job.Main(build(path, s))
}

func build(path string, s shape) *topology.Builder {
	b := topology.New("wordcount")
	b.Workers, b.Config.Guarantee = s.workers, s.guarantee
	read := sync.OnceValues(func() ([]string, error) { return corpus.Lines(path) })
	b.Spout("lines", func(t topology.Task) (topology.Spout, error) {
		all, err := read()
		if err != nil {
			return nil, topology.Fatal(err)
		}
		if s.rate > 0 {
			return openPaced(t, all, s)
		}
		return openLines(t, all, s)
	}).Fields("line").Parallelism(s.spouts)
	b.BoltFunc("split", split).Fields("word").Parallelism(s.splits).Shuffle("lines")
	counter := b.Bolt("count", func(t topology.Task) (topology.Bolt, error) {
		if s.state {
			return &managedCount{task: t, counts: topology.NewState[int](t, "counts")}, nil
		}
		return &count{task: t, counts: map[string]*int{}}, nil
	}).Parallelism(s.counts).ByFields("split", "word")
	if s.state {
		counter.Stateful()
	}
	return b
}

// lines emits its share of the file repeated. That is divided line by line into as many splits as there were tasks
// at first, so positions survive a rebalance.
type lines struct {
	all            []string
	splits, passes int
	stay           bool
	// cursors take turns.
	cursors []cursor
	turn    int
}

type cursor struct{ split, pass, line int }

func openLines(t topology.Task, all []string, s shape) (topology.Spout, error) {
	l := &lines{all: all, splits: s.spouts, passes: s.passes, stay: s.stay}
	for split := t.Index(); split < l.splits; split += t.Count() {
		c := cursor{split: split, line: split}
		// A map starts empty after a failure, so its input starts again too.
		if position, ok := t.Position(strconv.Itoa(split)); ok && s.state {
			if _, err := fmt.Sscan(position, &c.pass, &c.line); err != nil {
				return nil, topology.Fatal(err)
			}
		}
		l.cursors = append(l.cursors, c)
	}
	return l, nil
}

func (l *lines) Next(out topology.Output) error {
	for range l.cursors {
		l.turn++
		if l.turn == len(l.cursors) {
			l.turn = 0
		}
		c := &l.cursors[l.turn]
		for c.line >= len(l.all) {
			c.line -= len(l.all)
			c.pass++
		}
		if l.passes == 0 || c.pass < l.passes {
			out.Row().String(l.all[c.line]).Emit()
			c.line += l.splits
			return nil
		}
	}
	if l.stay {
		return nil
	}
	return topology.ErrEnd
}

func (l *lines) Positions() map[string]string {
	positions := map[string]string{}
	for _, c := range l.cursors {
		positions[strconv.Itoa(c.split)] = fmt.Sprint(c.pass, c.line)
	}
	return positions
}

func split(in topology.Tuple, out topology.Output) error {
	for word := range corpus.Words(in.Bytes("line")) {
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

func (c *count) Finish(topology.Output) error {
	squares := 0
	for _, n := range c.counts {
		squares += *n * *n
	}
	show(c.task, len(c.counts), squares)
	return nil
}

type managedCount struct {
	task   topology.Task
	counts *topology.State[int]
	began  bool
}

func (c *managedCount) Execute(in topology.Tuple, _ topology.Output) error {
	*c.counts.At(in)++
	if !c.began {
		c.began = true
		resumed.Mark(c.task)
	}
	return nil
}

func (c *managedCount) Finish(topology.Output) error {
	squares := 0
	for _, n := range c.counts.All() {
		squares += n * n
	}
	show(c.task, c.counts.Len(), squares)
	return nil
}

// show puts enough in the status to check a finite run: a word counted at two tasks, or wrongly,
// would change the number of words or the sum of the squared counts.
func show(task topology.Task, distinct, squares int) {
	task.Gauge("distinct").Set(float64(distinct))
	task.Gauge("squares").Set(float64(squares))
}
