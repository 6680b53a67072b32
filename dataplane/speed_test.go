package dataplane_test

import (
	"go/build"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/galestream/gale/internal/corpus"
	"github.com/galestream/gale/topology"
)

type shape struct {
	guarantee                       topology.Guarantee
	workers, spouts, splits, counts int
}

var shapes = []shape{{topology.AtLeastOnce, 3, 5, 8, 12}, {topology.AtMostOnce, 1, 2, 2, 2}, {topology.ExactlyOnce, 1, 2, 2, 2}}

// live is a spout with nothing to go back to.
type live struct{ topology.SpoutFunc }

func (live) Positions() map[string]string { return nil }

// wordCount emits so many lines in the shape of the benchmark job, and returns the words in them.
func wordCount(t testing.TB, s shape, lines int) (b *topology.Builder, words int) {
	all, err := corpus.Lines(filepath.Join(build.Default.GOROOT, "src/testdata/Isaac.Newton-Opticks.txt"))
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range all {
		for range corpus.Words(line) {
			words += (lines - i + len(all) - 1) / len(all)
		}
	}
	b = topology.New("words")
	b.Workers, b.Config.Guarantee = s.workers, s.guarantee
	b.Spout("lines", func(t topology.Task) (topology.Spout, error) {
		next, step := t.Index(), t.Count()
		return live{func(out topology.Output) error {
			if next >= lines {
				return topology.ErrEnd
			}
			out.Row().String(all[next%len(all)]).Emit()
			next += step
			return nil
		}}, nil
	}).Fields("line").Parallelism(s.spouts)
	b.BoltFunc("split", func(in topology.Tuple, out topology.Output) error {
		for word := range corpus.Words(in.Bytes("line")) {
			out.Row().Text(word).Emit()
		}
		return nil
	}).Fields("word").Parallelism(s.splits).Shuffle("lines")
	count := b.Bolt("count", func(task topology.Task) (topology.Bolt, error) {
		if s.guarantee == topology.ExactlyOnce {
			counts := topology.NewState[int](task, "counts")
			return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
				*counts.At(in)++
				return nil
			}), nil
		}
		counts := map[string]*int{}
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			word := in.Bytes("word")
			n := counts[string(word)]
			if n == nil {
				n = new(int)
				counts[string(word)] = n
			}
			*n++
			return nil
		}), nil
	}).Parallelism(s.counts).ByFields("split", "word")
	if s.guarantee == topology.ExactlyOnce {
		count.Stateful()
	}
	return b, words
}

// BenchmarkWordCount is for profiling: its workers share one process. An operation is one line.
func BenchmarkWordCount(b *testing.B) {
	cpu := func() int64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	for _, s := range shapes {
		b.Run(string(s.guarantee), func(b *testing.B) {
			builder, words := wordCount(b, s, b.N)
			b.ResetTimer()
			before := cpu()
			run(b, builder)
			b.ReportMetric(float64(words)/b.Elapsed().Seconds()/1e6, "Mwords/s")
			b.ReportMetric(float64(cpu()-before)/float64(words), "cpu-ns/word")
		})
	}
}
