// Package rig is what the benchmark commands share: their settings, a cluster, waits on it, and the table of results.
package rig

import (
	"context"
	"fmt"
	"go/build"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/corpus"
)

// Timeout bounds each wait on a cluster.
const Timeout = 3 * time.Minute

// DefaultText is the text that is counted.
var DefaultText = filepath.Join(build.Default.GOROOT, "src/testdata/Isaac.Newton-Opticks.txt")

// Run is one run of a benchmark command: the settings that every command has, and the rows measured so far.
type Run struct {
	Table
	Rounds int
	// Span is how long each round is timed for.
	Span time.Duration
	// Text is the path of the file that is counted. Load reads its Lines, and finds the Counts of its words, and the
	// number of Words in all.
	Text   string
	Lines  []string
	Counts map[string]int
	Words  int
	// Dir is a temporary folder.
	Dir string
}

// Main calls run with a context that a signal cancels, and exits with 1 if it fails.
func Main(command string, run func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		Logf("%s: %v", command, err)
		os.Exit(1)
	}
}

// Load makes Text and some other paths absolute, and reads the text.
func (r *Run) Load(paths ...*string) (err error) {
	for _, path := range append(paths, &r.Text) {
		*path, err = filepath.Abs(*path)
		if err != nil {
			return err
		}
	}
	r.Lines, err = corpus.Lines(r.Text)
	r.Counts = map[string]int{}
	r.Words = corpus.Count(r.Lines, r.Counts)
	return err
}

// Logf reports progress.
func Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Cluster starts fresh nodes, in a new folder within config.Dir, and waits for them.
func Cluster(ctx context.Context, config loopback.Config) (c *loopback.Cluster, err error) {
	config.Dir, err = os.MkdirTemp(config.Dir, "cluster-")
	if err != nil {
		return nil, err
	}
	c, err = loopback.Start(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if _, err := c.AwaitReady(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Await is Client.Await with a deadline, and returns an error if the topology ends first.
func Await(ctx context.Context, api *client.Client, name string, done func(types.Topology) bool) (types.Topology, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	t, err := api.Await(ctx, name, func(t types.Topology) bool { return done(t) || t.Ended() && !t.Draining })
	if err == nil && !done(t) {
		err = fmt.Errorf("%s is %s: %s", name, t.Status, t.Reason)
	}
	return t, err
}

// Submit submits a program, and then is like Await.
func Submit(ctx context.Context, api *client.Client, program client.Program, done func(types.Topology) bool) (types.Topology, error) {
	submitted, err := api.SubmitProgram(ctx, program)
	if err != nil {
		return types.Topology{}, err
	}
	return Await(ctx, api, submitted.Name, done)
}

// ActiveOn returns the condition that a topology is active on a number of workers.
func ActiveOn(workers int) func(types.Topology) bool {
	return func(t types.Topology) bool { return t.Status == types.Active && len(t.Workers) == workers }
}

// Finished is the condition that a topology has processed all its input.
func Finished(t types.Topology) bool { return t.Status == types.Finished }

// CheckCounts compares the metrics of a job that made some passes over the text with the Counts of one pass.
func (r *Run) CheckCounts(got map[string]float64, passes int) error {
	squares := 0
	for _, n := range r.Counts {
		squares += n * passes * n * passes
	}
	if got["distinct"] != float64(len(r.Counts)) || got["squares"] != float64(squares) {
		return fmt.Errorf("the counts are wrong: %v, but the plain loop has %d distinct words whose squared counts sum to %d", got, len(r.Counts), squares)
	}
	return nil
}
