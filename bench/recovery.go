package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/chaos"
)

// noPause is the longest delay of a record, in seconds, that does not count as a pause. A busy machine can cause that
// much.
const noPause = 0.1

// recovery times each kind of failure with `gale chaos`.
func (b *bench) recovery(ctx context.Context) error {
	dir, err := os.MkdirTemp(b.Dir, "chaos-")
	if err != nil {
		return err
	}
	kinds := []string{"leader", "daemons", "worker", "node", "freeze", "partition", "link", "leader-link"}
	verdict, err := chaos.Run(ctx, chaos.Config{
		Binary: b.gale, Dir: dir, Kinds: kinds, Count: b.Rounds * len(kinds), Seed: 1, Rate: 5000, Patience: rig.Timeout,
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
	b.Record("kill -9 of the leading node alone: to the next write", "%.2f s", writes["leader"], rig.Target{AtMost: 1, Worst: 2})
	for _, row := range []struct {
		kind, fault string
		atMost      float64
	}{
		{"leader", "kill -9 of the leading node alone", noPause},
		{"daemons", "kill -9 of every node, with the workers left running", noPause},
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

// steady runs word count at full speed beside a busy loop on each core, and counts the failures that the cluster
// wrongly detects.
func (b *bench) steady(ctx context.Context, c *loopback.Cluster) error {
	active := func(t types.Topology) bool { return t.Status == types.Active }
	before, err := rig.Submit(ctx, c.Client, client.Program{Path: b.wordcount, Args: []string{b.Text}}, active)
	if err != nil {
		return err
	}
	first, err := c.AwaitReady(ctx)
	if err != nil {
		return err
	}
	rig.Logf("keeping the cores busy for %v", b.steadyFor)
	b.plainLoop(ctx, b.steadyFor)
	after, err := rig.Await(ctx, c.Client, before.Name, active)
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
