// Command bench measures Gale on this machine. `make bench` builds what it needs and runs it.
//
// It prints each figure beside its target, and exits 1 if one is missed. Run nothing else meanwhile.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/bench/internal/rig"
	"github.com/galestream/gale/cli/loopback"
)

// bench is one run: its settings, and the rows measured so far.
type bench struct {
	rig.Table
	gale, wordcount, text string
	keys, millions        string
	python                string
	rounds, events        int
	span, steadyFor       time.Duration

	// chosen says that the parts were asked for by name.
	chosen bool

	dir string
}

// notInstalled is the error of a part that lacks its servers. It is passed over, unless it was chosen.
type notInstalled struct{ error }

func main() {
	b := new(bench)
	flag.StringVar(&b.gale, "gale", "bin/gale", "the gale binary")
	flag.StringVar(&b.wordcount, "wordcount", "bin/wordcount", "the binary of bench/wordcount")
	flag.StringVar(&b.keys, "keys", "bin/keys", "the binary of bench/keys")
	flag.StringVar(&b.millions, "millions", "1,10", "the sizes that the part state measures, in millions of keys")
	flag.StringVar(&b.text, "text", rig.DefaultText, "the text to count")
	flag.StringVar(&b.python, "python", "python3", "a Python that has pystorm")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of each measure")
	flag.DurationVar(&b.span, "span", 8*time.Second, "how long each round of word count is timed for")
	only := flag.String("only", "start,speed,recovery,checkpoints,resume,state,scheduling,drpc,reference,shell,kafka,etl", "the parts to run; there is also steady")
	flag.DurationVar(&b.steadyFor, "steady", 10*time.Minute, "how long the part steady keeps the cores busy")
	flag.IntVar(&b.events, "events", 10_000_000, "how many ad events the parts kafka and etl read")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) { b.chosen = b.chosen || f.Name == "only" })
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := b.run(ctx, strings.Split(*only, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, names []string) (err error) {
	parts := map[string]func(context.Context) error{
		"start": b.startUp, "speed": b.speed, "recovery": b.recovery, "steady": b.steady, "scheduling": b.scheduling, "reference": b.reference,
		"drpc":  b.drpc,
		"shell": b.shell,
		"kafka": b.kafka, "etl": b.etl,

		"checkpoints": b.checkpoints, "resume": b.resume, "state": b.state,
	}
	for _, path := range []*string{&b.gale, &b.wordcount, &b.keys, &b.text} {
		*path, err = filepath.Abs(*path)
		if err != nil {
			return err
		}
	}
	b.dir, err = os.MkdirTemp("", "gale-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part called %q", name)
		}
		if err := parts[name](ctx); errors.As(err, new(notInstalled)) && !b.chosen {
			rig.Logf("the part %s is passed over: %v", name, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return b.Print()
}

// cluster starts fresh nodes.
func (b *bench) cluster(ctx context.Context, nodes int) (*loopback.Cluster, error) {
	return rig.Cluster(ctx, loopback.Config{Binary: b.gale, Nodes: nodes, Dir: b.dir})
}
