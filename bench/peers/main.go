// Command peers measures Gale beside Apache Flink and Apache Storm, in turn and on the same work. `make bench-peers`
// builds what it needs and runs it, from the top of the repository.
//
// It prints each result beside its target, and exits 1 if one is missed. Run nothing else meanwhile.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/bench/internal/workload"
)

// bench is one run of the command.
type bench struct {
	rig.Run
	bin, gale string
	engines   []string
	jobs      *regexp.Regexp
	warmUp    time.Duration
	// shape is that of the input of the parts jobs and cluster.
	shape workload.Shape
	// stateMemory is the budget of the part spill, in MiB.
	stateMemory int
	// storm is Storm's best setting, once it is known.
	storm tuning
	// flinkSpeed is that of flinkWide on the default heap, once it is known.
	flinkSpeed float64
}

var parts = map[string]func(*bench, context.Context) error{
	"check": (*bench).check, "speed": (*bench).speed, "latency": (*bench).latency, "memory": (*bench).memory,
	"idle": (*bench).idle, "quiet": (*bench).quiet, "tuples": (*bench).tuples, "growth": (*bench).growth,
	"jobs": (*bench).fileJobs, "shapes": (*bench).shapes, "cluster": (*bench).cluster, "spill": (*bench).spill,
}

func main() {
	b := &bench{jobs: regexp.MustCompile("")}
	flag.TextVar(b.jobs, "jobs", b.jobs, "a `pattern` for the names of the jobs to run")
	flag.StringVar(&b.bin, "bin", "bin", "the folder that has wordcount and tuples, and gets the peers' jobs")
	flag.StringVar(&b.gale, "gale", "bin/gale", "the gale binary")
	flag.StringVar(&b.Text, "text", rig.DefaultText, "the text to count")
	flag.IntVar(&b.Rounds, "rounds", 3, "rounds of each measure")
	flag.DurationVar(&b.Span, "span", 5*time.Second, "how long each round is timed for")
	flag.DurationVar(&b.warmUp, "warm-up", 15*time.Second, "how long a peer runs before it is timed, or a third of that at 5/8/12")
	flag.Func("storm", "Storm's `BATCH,PENDING`, in place of a search for the best", func(s string) error {
		_, err := fmt.Sscanf(s, "%d,%d", &b.storm.batch, &b.storm.pending)
		return err
	})
	flag.IntVar(&b.shape.Events, "events", defaultShape.Events, "how many events the parts jobs and cluster read")
	flag.IntVar(&b.shape.Keys, "keys", defaultShape.Keys, "how many users those events have")
	flag.IntVar(&b.shape.Rate, "rate", defaultShape.Rate, "how many of them are in a second of event time")
	flag.Float64Var(&b.shape.Skew, "skew", 0, "the exponent, above 1, of a Zipf distribution of their keys, which are uniform by default")
	flag.Uint64Var(&b.shape.Seed, "seed", defaultShape.Seed, "the seed of the events")
	flag.IntVar(&b.stateMemory, "state-memory", 32, "the `MiB` that the part spill allows for state, which is ten times that")
	generate := flag.String("generate", "", "only write the input, the specs and their expected rows to this `folder`")
	only := flag.String("only", "check,speed,latency,memory,idle,quiet,tuples,growth,jobs,shapes,cluster,spill", "the parts to run")
	engines := flag.String("engines", "gale,flink,storm", "the engines to run")
	flag.Parse()
	b.engines = strings.Split(*engines, ",")
	rig.Main("peers", func(ctx context.Context) error {
		names := strings.Split(*only, ",")
		if err := b.validate(names); err != nil {
			return err
		}
		if *generate != "" {
			return b.generate(*generate)
		}
		return b.run(ctx, names)
	})
}

func (b *bench) validate(names []string) error {
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part called %q", name)
		}
	}
	for _, name := range b.engines {
		if !slices.Contains([]string{gale, flink, storm}, name) {
			return fmt.Errorf("there is no engine called %q", name)
		}
	}
	if b.Rounds < 1 || b.stateMemory < 1 || b.Span < time.Second {
		return errors.New("-rounds and -state-memory must be at least 1, and -span at least 1s")
	}
	return errors.Join(b.shape.Validate(), b.Load(&b.bin, &b.gale))
}

func (b *bench) run(ctx context.Context, names []string) (err error) {
	if !isolated() {
		if err := b.buildPeers(ctx); err != nil {
			return err
		}
		return isolate("-engines", strings.Join(b.engines, ","))
	}
	if err := setUpNetwork(ctx); err != nil {
		return err
	}
	b.Dir, err = os.MkdirTemp("", "gale-peers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.Dir)
	for _, name := range names {
		start := time.Now()
		if failure := parts[name](b, ctx); ctx.Err() != nil {
			return errors.Join(context.Cause(ctx), b.Print())
		} else if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
			rig.Logf("%s failed: %v", name, failure)
		}
		rig.Logf("%s took %v", name, time.Since(start).Round(time.Second))
	}
	return errors.Join(err, b.Print())
}
