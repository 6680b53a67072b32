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
)

// bench is one run of the command.
type bench struct {
	rig.Run
	bin     string
	engines []string
	jobs    *regexp.Regexp
	warmUp  time.Duration
	// storm is Storm's best setting, once it is known.
	storm tuning
	// flinkSpeed is that of flinkWide on the default heap, once it is known.
	flinkSpeed float64
}

var parts = map[string]func(*bench, context.Context) error{
	"check": (*bench).check, "speed": (*bench).speed, "latency": (*bench).latency, "memory": (*bench).memory,
	"idle": (*bench).idle, "tuples": (*bench).tuples, "growth": (*bench).growth,
}

func main() {
	b := &bench{jobs: regexp.MustCompile("")}
	flag.TextVar(b.jobs, "jobs", b.jobs, "a `pattern` for the names of the jobs to run")
	flag.StringVar(&b.bin, "bin", "bin", "the folder that has gale, wordcount and tuples, and gets the peers' jobs")
	flag.StringVar(&b.Text, "text", rig.DefaultText, "the text to count")
	flag.IntVar(&b.Rounds, "rounds", 3, "rounds of each measure")
	flag.DurationVar(&b.Span, "span", 5*time.Second, "how long each round is timed for")
	flag.DurationVar(&b.warmUp, "warm-up", 15*time.Second, "how long a peer runs before it is timed, or a third of that at 5/8/12")
	flag.Func("storm", "Storm's `BATCH,PENDING`, in place of a search for the best", func(s string) error {
		_, err := fmt.Sscanf(s, "%d,%d", &b.storm.batch, &b.storm.pending)
		return err
	})
	only := flag.String("only", "check,speed,latency,memory,idle,tuples,growth", "the parts to run")
	engines := flag.String("engines", "gale,flink,storm", "the engines to run")
	flag.Parse()
	b.engines = strings.Split(*engines, ",")
	rig.Main("peers", func(ctx context.Context) error { return b.run(ctx, strings.Split(*only, ",")) })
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
	if b.Rounds < 1 || b.Span < time.Second {
		return errors.New("-rounds must be at least 1, and -span at least 1s")
	}
	return b.Load(&b.bin)
}

func (b *bench) run(ctx context.Context, names []string) (err error) {
	if err := b.validate(names); err != nil {
		return err
	}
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
