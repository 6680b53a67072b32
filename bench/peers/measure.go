package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/topology"
)

const (
	gale, flink, storm = "gale", "flink", "storm"

	// galeWarmUp lets its pending limits adapt. It has nothing to compile.
	galeWarmUp = 2 * time.Second
	// jobTimeout bounds an engine's start, and a finite run.
	jobTimeout = 8 * time.Minute
	// samples is how often the metrics are read in a span. They lag by up to a report, which a fitted line evens out.
	samples = 14
)

type shape struct{ workers, spouts, splits, counts int }

// tuning is Storm's batch size and pending limit, where 0 is no limit.
type tuning struct{ batch, pending int }

// job is something to run, on one engine.
type job struct {
	name, engine string
	guarantee    topology.Guarantee
	shape
	// passes, stay and rate are the flags of bench/wordcount.
	passes, rate int
	stay         bool
	// heap is a JVM's, in MiB.
	heap int
	tuning
	// The rest is for Gale. With a size the job is bench/tuples, and with steps it is numbersSpec.
	size       int
	steps      []string
	text, host string
}

func (j job) acked() bool       { return j.guarantee == topology.AtLeastOnce }
func (j job) checkpoints() bool { return j.guarantee == topology.ExactlyOnce }

// metrics are an engine's running totals: "lines" acked, "words" counted, lines "replayed", "checkpoints" taken,
// spouts "ended", and the "distinct" and "squares" of a finite run.
type metrics map[string]float64

// engine is a running job with all its processes.
type engine interface {
	metrics(context.Context) (metrics, error)
	stop()
}

// result is one round of one job.
type result struct {
	// speed is in words, or tuples, a second.
	speed, cores, mebibytes float64
	// p50 and p99 are in milliseconds, for a job with a rate.
	p50, p99 float64
}

// withJob starts a job, and stops it after use.
func (b *bench) withJob(ctx context.Context, j job, use func(e engine, dir string) error) error {
	if left := processes(); len(left) > 0 {
		return fmt.Errorf("an earlier run has left %v", left)
	}
	dir, err := os.MkdirTemp(b.Dir, j.engine+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var e engine
	if j.engine == gale {
		e, err = b.startGale(ctx, j, dir)
	} else {
		e, err = b.startJava(j, dir)
	}
	if err == nil {
		defer e.stop()
		err = use(e, dir)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", j.name, err)
	}
	return nil
}

func await(ctx context.Context, e engine, done func(metrics) bool) (metrics, error) {
	for deadline := time.Now().Add(jobTimeout); ; {
		f, err := e.metrics(ctx)
		if err != nil || done(f) {
			return f, err
		}
		if !backoff.Sleep(ctx, 100*time.Millisecond) || time.Now().After(deadline) {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("after %v its metrics are only %v", jobTimeout, f))
		}
	}
}

// measure warms a job up from its first result on, and times it.
func (b *bench) measure(ctx context.Context, j job) (r result, err error) {
	err = b.withJob(ctx, j, func(e engine, dir string) error {
		if _, err := await(ctx, e, func(f metrics) bool { return b.progress(j, f) > 0 }); err != nil {
			return err
		}
		switch {
		case j.engine == gale:
			backoff.Sleep(ctx, galeWarmUp)
		case j.shape == wide:
			// With this many busy threads on a few cores, a JVM's compiler gets too little time to finish sooner.
			backoff.Sleep(ctx, 3*b.warmUp)
		default:
			backoff.Sleep(ctx, b.warmUp)
		}
		start := time.Now()
		before, err := cpuSeconds()
		if err != nil {
			return err
		}
		switch {
		case j.stay:
			backoff.Sleep(ctx, 2*b.Span)
		case j.rate > 0:
			backoff.Sleep(ctx, b.Span)
		default:
			r.speed, err = b.watch(ctx, j, e)
		}
		after, cpuErr := cpuSeconds()
		r.cores = (after - before) / time.Since(start).Seconds()
		err = cmp.Or(ctx.Err(), err, cpuErr)
		if err == nil && j.steps != nil {
			r.p50, r.p99, err = e.(*submission).latencies(ctx)
		} else if err == nil && j.rate > 0 {
			r.p50, r.p99, err = b.latencies(ctx, dir, start)
		}
		if err == nil {
			r.mebibytes, err = pssMebibytes()
		}
		return err
	})
	if err == nil {
		line := fmt.Sprintf("  %s: %.2f cores, %.0f MiB", j.name, r.cores, r.mebibytes)
		if j.rate > 0 {
			line += fmt.Sprintf(", p50 %.2f ms, p99 %.2f ms", r.p50, r.p99)
		} else if !j.stay {
			line += fmt.Sprintf(", %.3f M/s", r.speed/1e6)
		}
		rig.Logf("%s", line)
	}
	return r, err
}

// progress returns the words, or tuples, that a job has processed. For an acked job it counts only acked lines, so a
// replay adds nothing.
func (b *bench) progress(j job, f metrics) float64 {
	switch {
	case !j.acked():
		return f["words"]
	case j.size > 0 || j.steps != nil:
		return f["lines"]
	}
	return f["lines"] * float64(b.Words) / float64(len(b.Lines))
}

// watch returns a job's speed over one span.
func (b *bench) watch(ctx context.Context, j job, e engine) (float64, error) {
	var times, totals []float64
	var seen []metrics
	start := time.Now()
	for i := range samples {
		backoff.Sleep(ctx, time.Until(start.Add(b.Span*time.Duration(i)/(samples-1))))
		f, err := e.metrics(ctx)
		if err != nil {
			return 0, err
		}
		seen = append(seen, f)
		times, totals = append(times, time.Since(start).Seconds()), append(totals, b.progress(j, f))
	}
	first, last := seen[0], seen[samples-1]
	if !j.acked() && last["replayed"] > 0 {
		return 0, errors.New("it replayed words, which would add to its rate")
	}
	if j.checkpoints() {
		taken := last["checkpoints"] - first["checkpoints"]
		rig.Logf("  %s: %.0f checkpoints in %v", j.name, taken, b.Span)
		if taken == 0 {
			return 0, errors.New("it completed no checkpoint while it was timed")
		}
	}
	return slope(times, totals), nil
}

// slope is that of the least-squares line.
func slope(xs, ys []float64) float64 {
	var mean, above, below float64
	for _, x := range xs {
		mean += x / float64(len(xs))
	}
	for i, x := range xs {
		above += (x - mean) * (ys[i] - ys[0])
		below += (x - mean) * (x - mean)
	}
	return above / below
}

// latencies waits for the lines that were due in the span from start, however late they are acked.
func (b *bench) latencies(ctx context.Context, dir string, start time.Time) (p50, p99 float64, err error) {
	from, to := start.UnixMicro(), start.Add(b.Span).UnixMicro()
	// Each spout may have one line fewer in the span.
	due := int(b.Span.Seconds()*latencyRate) - wide.spouts
	for deadline := time.Now().Add(rig.Timeout); backoff.Sleep(ctx, 300*time.Millisecond); {
		var took []float64
		err := eachLine(dir, "*.latencies", func(line string) error {
			var due, acked int64
			_, err := fmt.Sscan(line, &due, &acked)
			if due >= from && due < to {
				took = append(took, float64(acked-due)/1000)
			}
			return err
		})
		switch {
		case err != nil:
			return 0, 0, err
		case len(took) >= due:
			slices.Sort(took)
			return took[len(took)/2], took[len(took)*99/100], nil
		case time.Now().After(deadline):
			return 0, 0, fmt.Errorf("it does not keep up: %d of %d lines were acked", len(took), due)
		}
	}
	return 0, 0, ctx.Err()
}

// results holds each job's rounds, by its name.
type results map[string][]result

// chosen leaves out the jobs of engines that are not being run.
func (b *bench) chosen(jobs ...job) []job {
	return slices.DeleteFunc(jobs, func(j job) bool { return !slices.Contains(b.engines, j.engine) || !b.jobs.MatchString(j.name) })
}

// interleave runs every job once in each round, so that a drift in the machine's speed affects them all equally.
func (b *bench) interleave(ctx context.Context, jobs ...job) (results, error) {
	all, jobs := results{}, b.chosen(slices.Clone(jobs)...)
	for round := range b.Rounds {
		rig.Logf("round %d", round+1)
		for _, j := range jobs {
			r, err := b.measure(ctx, j)
			if err != nil {
				return nil, err
			}
			all[j.name] = append(all[j.name], r)
		}
	}
	return all, nil
}

// of returns one metric from each of a job's rounds. It is empty for a job that was not run.
func (all results) of(j job, metric func(result) float64) (values []float64) {
	for _, r := range all[j.name] {
		values = append(values, metric(r))
	}
	return values
}

// ratio compares two jobs round by round.
func (all results) ratio(j, to job, metric func(result) float64) (ratios []float64) {
	above, below := all.of(j, metric), all.of(to, metric)
	for i := range min(len(above), len(below)) {
		ratios = append(ratios, above[i]/below[i])
	}
	return ratios
}
