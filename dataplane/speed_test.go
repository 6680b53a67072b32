package dataplane_test

import (
	"go/build"
	"path/filepath"
	"testing"

	"github.com/galestream/gale/bench/text"
	"github.com/galestream/gale/topology"
)

// wordCount emits so many lines in the shape of the benchmark job, and returns the words in them.
func wordCount(t testing.TB, workers, lines int) (b *topology.Builder, words int) {
	all, err := text.Lines(filepath.Join(build.Default.GOROOT, "src/testdata/Isaac.Newton-Opticks.txt"))
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range all {
		for range text.Words(line) {
			words += (lines - i + len(all) - 1) / len(all)
		}
	}
	b = topology.New("words")
	b.Workers = workers
	b.Spout("lines", func(t topology.Task) (topology.Spout, error) {
		next, step := t.Index(), t.Count()
		return topology.SpoutFunc(func(out topology.Output) error {
			if next >= lines {
				return topology.ErrEnd
			}
			out.Row().String(all[next%len(all)]).Emit()
			next += step
			return nil
		}), nil
	}).Fields("line").Parallelism(5)
	b.BoltFunc("split", func(in topology.Tuple, out topology.Output) error {
		for word := range text.Words(in.Bytes("line")) {
			out.Row().Text(word).Emit()
		}
		return nil
	}).Fields("word").Parallelism(8).Shuffle("lines")
	b.Bolt("count", func(topology.Task) (topology.Bolt, error) {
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
	}).Parallelism(12).ByFields("split", "word")
	return b, words
}

// BenchmarkWordCount is for profiling: its three workers share one process. An operation is one line.
func BenchmarkWordCount(b *testing.B) {
	builder, words := wordCount(b, 3, b.N)
	b.ResetTimer()
	run(b, builder)
	b.ReportMetric(float64(words)/b.Elapsed().Seconds()/1e6, "Mwords/s")
}
