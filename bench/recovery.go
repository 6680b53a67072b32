package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/chaos"
	"github.com/galestream/gale/internal/corpus"
)

// noPause is the delay up to which records count as not having paused: that of a busy scheduler.
const noPause = 0.1

// recovery times each kind of failure with `gale chaos`.
func (b *bench) recovery(ctx context.Context) error {
	dir, err := os.MkdirTemp(b.dir, "chaos-")
	if err != nil {
		return err
	}
	kinds := []string{"leader", "daemons", "worker", "node", "freeze", "partition", "link", "leader-link"}
	verdict, err := chaos.Run(ctx, chaos.Config{
		Binary: b.gale, Dir: dir, Kinds: kinds, Count: b.rounds * len(kinds), Seed: 1, Rate: 5000, Patience: rig.AwaitLimit,
		Timeline: func(_ time.Duration, event string) { rig.Logf("%s", event) },
	})
	if err != nil {
		return err
	}
	if !verdict.Passed() {
		return fmt.Errorf("%d records were lost; %s", verdict.Lost, strings.Join(verdict.Broken, "; "))
	}
	records, writes := map[string][]float64{}, map[string][]float64{}
	for label, recoveries := range verdict.Recoveries {
		kind, _, _ := strings.Cut(label, " ")
		for _, r := range recoveries {
			records[kind], writes[kind] = append(records[kind], r.Records.Seconds()), append(writes[kind], r.Writes.Seconds())
		}
	}
	b.Record("kill -9 of the leader's daemon: to the next write", "%.2f s", writes["leader"], rig.Target{AtMost: 1, Worst: 2})
	for _, row := range []struct {
		kind, fault string
		atMost      float64
	}{
		{"leader", "kill -9 of the leader's daemon", noPause},
		{"daemons", "kill -9 of every daemon", noPause},
		{"worker", "kill -9 of a worker", 1},
		{"node", "kill -9 of a node with its workers", 3},
		{"freeze", "a frozen node or worker", 8},
		{"partition", "a partition", 8},
		{"link", "a cut between two workers", 10},
		{"leader-link", "a cut between the leader and a node", 10},
	} {
		b.Record(row.fault+": longest delay of a record", "%.2f s", records[row.kind], rig.Target{AtMost: row.atMost})
	}
	return nil
}

// steady runs word count flat out beside a busy loop on each core, and counts what the cluster takes for failures.
func (b *bench) steady(ctx context.Context) error {
	lines, err := corpus.Lines(b.text)
	if err != nil {
		return err
	}
	c, err := b.cluster(ctx, 3)
	if err != nil {
		return err
	}
	defer c.Stop()
	submitted, err := c.Client.SubmitProgram(ctx, client.Program{Path: b.wordcount, Args: []string{b.text}})
	if err != nil {
		return err
	}
	active := func(t types.Topology) bool { return t.Status == types.Active }
	before, err := rig.Await(ctx, c.Client, submitted.Name, active)
	if err != nil {
		return err
	}
	first, err := c.AwaitReady(ctx)
	if err != nil {
		return err
	}
	rig.Logf("keeping the cores busy for %v", b.steadyFor)
	busy, stop := context.WithTimeout(ctx, b.steadyFor)
	defer stop()
	var wg sync.WaitGroup
	for range runtime.NumCPU() {
		wg.Go(func() {
			for counts := map[string]int{}; busy.Err() == nil; {
				corpus.Count(lines, counts)
			}
		})
	}
	wg.Wait()
	after, err := rig.Await(ctx, c.Client, submitted.Name, active)
	if err != nil {
		return err
	}
	last, err := c.Client.Cluster(ctx)
	if err != nil {
		return err
	}
	replaced := slices.DeleteFunc(before.Workers, func(old types.Worker) bool {
		return slices.ContainsFunc(after.Workers, func(w types.Worker) bool { return w.PID == old.PID })
	})
	title := fmt.Sprintf("saturated cores for %v: ", b.steadyFor)
	b.Record(title+"elections", "%.0f", []float64{float64(last.Term - first.Term)}, rig.Target{None: true})
	b.Record(title+"workers replaced or moved", "%.0f", []float64{float64(len(replaced))}, rig.Target{None: true})
	b.Record(title+"lines replayed", "%.0f", []float64{float64(after.Component("lines").Failed)}, rig.Target{None: true})
	return nil
}
