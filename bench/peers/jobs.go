package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/bench/internal/workload"
	"github.com/galestream/gale/cli/loopback"
)

const (
	galeRun = "gale run"
	// sqlHeap and spillHeap are Flink's heaps, in MiB, with its state on the heap and in RocksDB.
	sqlHeap, spillHeap = 6144, 512
	// overBudget is how many times larger than its memory the state of the part spill is.
	overBudget = 10
)

// jobFiles has each job as a spec and as Flink SQL. They read from the folder in, and write to the folder out.
//
//go:embed jobs
var jobFiles embed.FS

var (
	shapedJobs = []string{"sessions", "sliding", "join"}
	// everydayJobs are those of the geometric mean.
	everydayJobs = append([]string{"filter", "regexp", "tumbling-csv", "tumbling-json"}, shapedJobs...)
	allJobs      = append(slices.Clone(everydayJobs), "long-sessions")
	// speedUps has the targets that are above twice Flink's speed.
	speedUps = map[string]float64{"filter": 3, "tumbling-csv": 2.5}

	defaultShape = workload.Shape{Events: 4_000_000, Keys: 100_000, Rate: 100_000, Seed: 1}
	otherShapes  = []workload.Shape{
		{Events: 2_000_000, Keys: 1000, Rate: 10_000, Seed: 2},
		{Events: 1_000_000, Keys: 1_000_000, Rate: 50_000, Seed: 3},
		{Events: 6_000_000, Keys: 300_000, Rate: 200_000, Skew: 1.1, Seed: 4},
	}
)

func jobFile(name string) string {
	text, err := jobFiles.ReadFile("jobs/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// runner is one way to run a job of jobFiles.
type runner struct {
	name string
	run  func(ctx context.Context, job string) (rig.Cost, error)
	// warmUp precedes a job's rounds. It may be nil.
	warmUp func(ctx context.Context, job string) error
}

// targets are for `gale run` against Flink.
type targets struct{ speedUp, peak float64 }

// fileJobs compares `gale run` with Flink on every job.
func (b *bench) fileJobs(ctx context.Context) error {
	return b.againstFlink(sqlHeap, "", "", func(runners []runner) error { return b.race(ctx, b.shape, allJobs, runners) })
}

// shapes does so on other sizes, key counts and skews, for the jobs that have much state.
func (b *bench) shapes(ctx context.Context) error {
	return b.againstFlink(sqlHeap, "", "", func(runners []runner) (err error) {
		for _, shape := range otherShapes {
			err = errors.Join(err, b.race(ctx, shape, shapedJobs, runners))
		}
		return err
	})
}

// cluster compares three workers with `gale run`.
func (b *bench) cluster(ctx context.Context) error {
	return b.race(ctx, b.shape, allJobs, []runner{{name: "Gale on 3 workers", run: b.runOnCluster}, b.local("")})
}

// spill compares `gale run` with Flink on RocksDB, on state that is far larger than the memory that each has for it.
func (b *bench) spill(ctx context.Context) error {
	in, budget := filepath.Join(b.Dir, "in"), b.stateMemory
	defer os.RemoveAll(filepath.Join(in, "keys"))
	settings := fmt.Sprintf("SET 'state.backend.rocksdb.memory.fixed-per-tm' = '%dmb';\n", budget)
	return b.againstFlink(spillHeap, b.budgetConfig(), settings, func(runners []runner) error {
		// A whole run would take too long as a warm-up, so that has state as large as the budget.
		if _, err := workload.WriteLargeState(in, int64(budget)<<20, b.shape.Seed); err != nil {
			return err
		}
		if err := b.warmUpAll(ctx, "spill", runners); err != nil {
			return err
		}
		rows, err := workload.WriteLargeState(in, overBudget*int64(budget)<<20, b.shape.Seed)
		if err != nil {
			return err
		}
		b.Heading(fmt.Sprintf("%d keys, which with their counts are %d times %d MiB", len(rows), overBudget, budget))
		_, err = b.rounds(ctx, "spill", rows, runners, targets{speedUp: 1, peak: float64(2*budget + 100)})
		return err
	})
}

func (b *bench) budgetConfig() string {
	return fmt.Sprintf("config: {state_memory: %dMiB}\n", b.stateMemory)
}

func (b *bench) local(config string) runner {
	return runner{name: galeRun, run: func(ctx context.Context, job string) (rig.Cost, error) {
		return rig.RunLocal(ctx, b.gale, b.Dir, jobFile(job+".yaml")+config)
	}}
}

// againstFlink calls use with a runner for each engine that was chosen. config is added to Gale's jobs, and settings to
// Flink's.
func (b *bench) againstFlink(heap int, config, settings string, use func([]runner) error) error {
	var runners []runner
	if slices.Contains(b.engines, gale) {
		runners = append(runners, b.local(config))
	}
	if slices.Contains(b.engines, flink) {
		v, err := b.startSQL(heap, settings)
		if err != nil {
			return err
		}
		defer v.stop()
		runners = append(runners, runner{name: "Flink", run: v.run, warmUp: v.warmUp})
	}
	return use(runners)
}

// runOnCluster times a job from its submit to its end, on three fresh nodes. The cost includes theirs.
func (b *bench) runOnCluster(ctx context.Context, job string) (rig.Cost, error) {
	dir, err := os.MkdirTemp(b.Dir, "nodes-")
	if err != nil {
		return rig.Cost{}, err
	}
	defer os.RemoveAll(dir)
	c, err := rig.Cluster(ctx, loopback.Config{Binary: b.gale, Nodes: 3, Dir: dir})
	if err != nil {
		return rig.Cost{}, err
	}
	defer c.Stop()
	absolute := strings.NewReplacer("in/", b.Dir+"/in/", "dir: out", "dir: "+b.Dir+"/out")
	spec := absolute.Replace(jobFile(job+".yaml")) + "workers: 3\n"
	return rig.MeasureCluster(ctx, c, func(ctx context.Context, await rig.Awaiter) error {
		if _, err := c.Client.Submit(ctx, []byte(spec)); err != nil {
			return err
		}
		return await(job, rig.Finished)
	})
}

func (b *bench) chosenJobs(jobs []string) []string {
	return slices.DeleteFunc(slices.Clone(jobs), func(job string) bool { return !b.jobs.MatchString(job) })
}

// race generates the input, and measures some jobs on it.
func (b *bench) race(ctx context.Context, shape workload.Shape, jobs []string, runners []runner) error {
	rig.Logf("generating %v", shape)
	if err := shape.Write(filepath.Join(b.Dir, "in")); err != nil {
		return err
	}
	b.Heading(shape.String())
	hasTargets := shape == defaultShape && runners[0].name == galeRun
	var everyday []float64
	for _, job := range b.chosenJobs(jobs) {
		var goal targets
		if hasTargets {
			goal = targets{speedUp: max(2, speedUps[job]), peak: 400}
		}
		if err := b.warmUpAll(ctx, job, runners); err != nil {
			return err
		}
		ratios, err := b.rounds(ctx, job, workload.Expected[job](shape), runners, goal)
		if err != nil {
			return err
		}
		if len(ratios) > 0 && slices.Contains(everydayJobs, job) {
			everyday = append(everyday, rig.Median(ratios))
		}
	}
	if hasTargets && len(everyday) == len(everydayJobs) {
		b.Record("geometric mean, without long-sessions", "%.2f×", []float64{geometricMean(everyday)}, rig.Target{AtLeast: 3})
	}
	return nil
}

func geometricMean(values []float64) float64 {
	product := 1.0
	for _, v := range values {
		product *= v
	}
	return math.Pow(product, 1/float64(len(values)))
}

func (b *bench) warmUpAll(ctx context.Context, job string, runners []runner) error {
	defer os.RemoveAll(filepath.Join(b.Dir, "out"))
	for _, r := range runners {
		if r.warmUp == nil {
			continue
		}
		if err := r.warmUp(ctx, job); err != nil {
			return fmt.Errorf("%s, %s: %w", job, r.name, err)
		}
	}
	return nil
}

// rounds has the runners take turns at a job, checks every row of every run, and records the costs. With two runners,
// it returns the speed of the first against the second in each round.
func (b *bench) rounds(ctx context.Context, job string, rows []string, runners []runner, goal targets) (ratios []float64, err error) {
	want, out := workload.NewRows(rows), filepath.Join(b.Dir, "out")
	costs := make([][]rig.Cost, len(runners))
	for range b.Rounds {
		for i, r := range runners {
			c, err := r.run(ctx, job)
			if err == nil {
				err = want.Check(out)
			}
			if err := errors.Join(err, os.RemoveAll(out)); err != nil {
				return nil, fmt.Errorf("%s, %s: %w", job, r.name, err)
			}
			rig.Logf("  %s, %s: %v; its %d rows are right", job, r.name, c, len(rows))
			costs[i] = append(costs[i], c)
		}
	}
	for i, r := range runners {
		var wall, cpu, peak []float64
		for _, c := range costs[i] {
			wall, cpu, peak = append(wall, c.Wall), append(cpu, c.CPU), append(peak, c.Peak)
		}
		b.Record(job+": "+r.name, "%.2f s", wall, rig.Target{})
		b.Record("  CPU time", "%.2f s", cpu, rig.Target{})
		var limit rig.Target
		if r.name == galeRun {
			limit.AtMost = goal.peak
		}
		b.Record("  peak memory", "%.0f MiB", peak, limit)
	}
	if len(runners) == 2 {
		for round, c := range costs[0] {
			ratios = append(ratios, costs[1][round].Wall/c.Wall)
		}
		b.Record(fmt.Sprintf("%s: speed of %s against %s", job, runners[0].name, runners[1].name), "%.2f×", ratios, rig.Target{AtLeast: goal.speedUp})
	}
	return ratios, nil
}

// generate writes the input, and each chosen job with its sorted rows, to a folder in which the jobs can be run.
func (b *bench) generate(dir string) error {
	in := filepath.Join(dir, "in")
	save := func(job, config string, rows []string) error {
		slices.Sort(rows)
		return errors.Join(
			workload.WriteLines(filepath.Join(dir, job+".expected"), slices.Values(rows)),
			os.WriteFile(filepath.Join(dir, job+".yaml"), []byte(jobFile(job+".yaml")+config), 0o600))
	}
	err := b.shape.Write(in)
	for _, job := range b.chosenJobs(allJobs) {
		err = errors.Join(err, save(job, "", workload.Expected[job](b.shape)))
	}
	if err != nil || !b.jobs.MatchString("spill") {
		return err
	}
	rows, err := workload.WriteLargeState(in, overBudget*int64(b.stateMemory)<<20, b.shape.Seed)
	if err != nil {
		return err
	}
	return save("spill", b.budgetConfig(), rows)
}
