// Command bench measures Gale on this machine. `make bench` builds what it needs and runs it.
//
// It prints each result beside its target, and exits 1 if one is missed. Run nothing else meanwhile.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

// bench is one run: its settings, and the rows measured so far.
type bench struct {
	rig.Run
	gale, wordcount, keys, python string
	millions                      string
	events                        int
	steadyFor                     time.Duration
	// chosen is set if the parts were named with -only.
	chosen bool
}

// notInstalled is the error of a part that needs something that this machine lacks. The part is skipped, unless it was named with -only.
type notInstalled struct{ error }

func main() {
	b := new(bench)
	flag.StringVar(&b.gale, "gale", "bin/gale", "the gale binary")
	flag.StringVar(&b.wordcount, "wordcount", "bin/wordcount", "the binary of bench/wordcount")
	flag.StringVar(&b.keys, "keys", "bin/keys", "the binary of bench/keys")
	flag.StringVar(&b.millions, "millions", "1,10", "the sizes that the part state measures, in millions of keys")
	flag.StringVar(&b.Text, "text", rig.DefaultText, "the text to count")
	flag.StringVar(&b.python, "python", "python3", "a Python that has pystorm")
	flag.IntVar(&b.Rounds, "rounds", 3, "rounds of each measure")
	flag.DurationVar(&b.Span, "span", 8*time.Second, "how long each round of word count is timed for")
	only := flag.String("only", "start,speed,recovery,checkpoints,resume,state,backfill,held,scheduling,drpc,reference,shell,kafka,etl", "the parts to run; there is also steady")
	flag.DurationVar(&b.steadyFor, "steady", 10*time.Minute, "how long the part steady keeps the cores busy")
	flag.IntVar(&b.events, "events", 10_000_000, "how many ad events the parts kafka and etl read")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) { b.chosen = b.chosen || f.Name == "only" })
	rig.Main("bench", func(ctx context.Context) error { return b.run(ctx, strings.Split(*only, ",")) })
}

func (b *bench) run(ctx context.Context, names []string) (err error) {
	parts := map[string]func(context.Context) error{
		"start": b.startUp, "recovery": b.recovery, "state": b.state, "scheduling": b.scheduling, "reference": b.reference,
		"shell": b.shell, "kafka": b.kafka, "etl": b.etl, "backfill": b.backfill, "held": b.held,

		"speed": b.onCluster(b.speed), "checkpoints": b.onCluster(b.checkpoints), "resume": b.onCluster(b.resume),
		"steady": b.onCluster(b.steady), "drpc": b.onCluster(b.drpc),
	}
	if err := b.Load(&b.gale, &b.wordcount, &b.keys); err != nil {
		return err
	}
	b.Dir, err = os.MkdirTemp("", "gale-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.Dir)
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part called %q", name)
		}
		if err := parts[name](ctx); errors.As(err, new(notInstalled)) && !b.chosen {
			rig.Logf("the part %s is skipped: %v", name, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return b.Print()
}

// cluster starts fresh nodes.
func (b *bench) cluster(ctx context.Context, nodes int) (*loopback.Cluster, error) {
	return rig.Cluster(ctx, loopback.Config{Binary: b.gale, Nodes: nodes, Dir: b.Dir})
}

// onCluster returns a part that runs on three fresh nodes.
func (b *bench) onCluster(part func(context.Context, *loopback.Cluster) error) func(context.Context) error {
	return func(ctx context.Context) error {
		c, err := b.cluster(ctx, 3)
		if err != nil {
			return err
		}
		defer c.Stop()
		return part(ctx, c)
	}
}
