package kafka_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// tally is a local run that counts a topic's records in one long window.
type tally struct {
	spout         kafka.Spout
	stateDir      string
	read, counted atomic.Int64
}

func (j *tally) build(t *testing.T) (*topology.Topology, local.Options) {
	b := topology.New("tally")
	b.Config.CheckpointInterval = topology.Duration(20 * time.Millisecond)
	j.spout.Format, j.spout.Fields = "json", []string{"ts"}
	b.UseSpout("in", j.spout).EventTime(topology.EventTime{Field: "ts"})
	b.BoltFunc("read", func(topology.Tuple, topology.Output) error {
		j.read.Add(1)
		return nil
	}).Shuffle("in")
	b.UseBolt("counts", window.Bolt{Span: window.Tumbling(time.Hour).By("ts")}).Global("in")
	b.BoltFunc("out", func(in topology.Tuple, _ topology.Output) error {
		j.counted.Add(in.Int("count"))
		return nil
	}).Shuffle("counts")
	built, err := b.Build()
	check(t, err)
	return built, local.Options{Log: slog.New(slog.DiscardHandler), StateDir: j.stateDir}
}

// interrupt stops the run as Ctrl-C does, once it has read so many records.
func (j *tally) interrupt(t *testing.T, records int64) {
	built, options := j.build(t)
	r := local.Start(t.Context(), built, options)
	eventually(t, "the records", func() bool { return j.read.Load() >= records })
	_, err := r.Stop()
	check(t, err)
}

func (j *tally) finish(t *testing.T) {
	j.spout.StopAtEnd = true
	built, options := j.build(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := local.Run(ctx, built, options)
	check(t, err)
}

func (to topic) writeTimes(from, until int) {
	var values []string
	for ts := from; ts < until; ts++ {
		values = append(values, fmt.Sprintf(`{"ts":%d}`, ts))
	}
	to.write(0, values...)
}

func TestAGroupPassesAnOpenWindowOnlyIfThatIsKept(t *testing.T) {
	for name, wantOffset := range map[string]int64{"volatile": 0, "kept": 40} {
		t.Run(name, func(t *testing.T) {
			to := newTopic(t, 1)
			j := &tally{spout: to.spout()}
			j.spout.Group = to.name
			if name == "kept" {
				j.stateDir = t.TempDir()
			}
			to.writeTimes(0, 40)
			j.interrupt(t, 40)
			equal(t, to.committed(), wantOffset)
			to.writeTimes(40, 60)
			j.finish(t)
			equal(t, j.counted.Load(), int64(60))
			equal(t, to.committed(), int64(60))
		})
	}
}

func TestEachRunWithAStateFolderReadsToTheNewEnd(t *testing.T) {
	to := newTopic(t, 1)
	j := &tally{spout: to.spout(), stateDir: t.TempDir()}
	for _, total := range []int{10, 25} {
		to.writeTimes(int(j.read.Load()), total)
		j.finish(t)
		j.finish(t)
		equal(t, []int64{j.read.Load(), j.counted.Load()}, []int64{int64(total), int64(total)})
	}
}
