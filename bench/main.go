// Command bench measures Gale on this machine. `make bench` builds what it needs and runs it.
//
// It prints each figure beside its target, and exits 1 if one is missed. Run nothing else meanwhile.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"go/build"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/auth"
)

// bench is one run: its settings, and the rows measured so far.
type bench struct {
	gale, wordcount, text string
	keys, millions        string
	python                string
	rounds                int
	span, steadyFor       time.Duration

	dir    string
	rows   []string
	missed bool
}

func main() {
	b := new(bench)
	flag.StringVar(&b.gale, "gale", "bin/gale", "the gale binary")
	flag.StringVar(&b.wordcount, "wordcount", "bin/wordcount", "the binary of bench/wordcount")
	flag.StringVar(&b.keys, "keys", "bin/keys", "the binary of bench/keys")
	flag.StringVar(&b.millions, "millions", "1,10", "the sizes that the part state measures, in millions of keys")
	flag.StringVar(&b.text, "text", filepath.Join(build.Default.GOROOT, "src/testdata/Isaac.Newton-Opticks.txt"), "the text to count")
	flag.StringVar(&b.python, "python", "python3", "a Python that has pystorm")
	flag.IntVar(&b.rounds, "rounds", 3, "rounds of each measure")
	flag.DurationVar(&b.span, "span", 8*time.Second, "how long each round of word count is timed for")
	only := flag.String("only", "start,speed,recovery,checkpoints,resume,state,scheduling,drpc,reference,shell", "the parts to run; there is also steady")
	flag.DurationVar(&b.steadyFor, "steady", 10*time.Minute, "how long the part steady keeps the cores busy")
	flag.Parse()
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

		"checkpoints": b.checkpoints, "resume": b.resume, "state": b.state,
	}
	for _, path := range []*string{&b.gale, &b.wordcount, &b.keys, &b.text} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	if b.dir, err = os.MkdirTemp("", "gale-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part called %q", name)
		}
		if err := parts[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	fmt.Printf("\n%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err = fmt.Fprintf(table, "MEASURE\tMEDIAN\tRANGE\tTARGET\t\n%s\n", strings.Join(b.rows, "\n"))
	if err = errors.Join(err, table.Flush()); err == nil && b.missed {
		return errors.New("a target was missed")
	}
	return err
}

// target bounds a median, and with worst every round. With none, every round must be 0. The zero value is no target.
type target struct {
	atLeast, atMost, worst float64
	none                   bool
}

// record adds a row for the rounds of one measure. unit is a format for one value.
func (b *bench) record(measure, unit string, values []float64, t target) {
	values = slices.Sorted(slices.Values(values))
	median := (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	goal, verdict := "", ""
	if t.atLeast > 0 {
		goal, verdict = "at least "+fmt.Sprintf(unit, t.atLeast), "ok"
	} else if t.atMost > 0 {
		goal, verdict = "at most "+fmt.Sprintf(unit, t.atMost), "ok"
	}
	highest := values[len(values)-1]
	if t.worst > 0 {
		goal += ", worst " + fmt.Sprintf(unit, t.worst)
	} else if t.none {
		goal, verdict = "none", "ok"
	}
	if median < t.atLeast || t.atMost > 0 && median > t.atMost || (t.worst > 0 || t.none) && highest > t.worst {
		verdict, b.missed = "MISSED", true
	}
	b.rows = append(b.rows, fmt.Sprintf("%s\t"+unit+"\t"+unit+" to "+unit+"\t%s\t%s", measure, median, values[0], highest, goal, verdict))
}

func logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// cluster starts fresh nodes.
func (b *bench) cluster(ctx context.Context, nodes int) (*loopback.Cluster, error) {
	dir, err := os.MkdirTemp(b.dir, "cluster-")
	if err != nil {
		return nil, err
	}
	c, err := loopback.Start(loopback.Config{Binary: b.gale, Nodes: nodes, Dir: dir, Secret: auth.NewSecret()})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := c.AwaitReady(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}
