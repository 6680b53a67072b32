// Package rig is what the benchmark commands share: a cluster, waits on it, and the table of results.
package rig

import (
	"context"
	"fmt"
	"go/build"
	"os"
	"path/filepath"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/auth"
)

// AwaitLimit bounds each wait on a cluster.
const AwaitLimit = 3 * time.Minute

// DefaultText is the text that is counted.
var DefaultText = filepath.Join(build.Default.GOROOT, "src/testdata/Isaac.Newton-Opticks.txt")

// Logf reports progress.
func Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Cluster starts fresh nodes, in a new folder within config.Dir, and waits for them.
func Cluster(ctx context.Context, config loopback.Config) (c *loopback.Cluster, err error) {
	config.Dir, err = os.MkdirTemp(config.Dir, "cluster-")
	if err != nil {
		return nil, err
	}
	config.Secret = auth.NewSecret()
	c, err = loopback.Start(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, AwaitLimit)
	defer cancel()
	if _, err := c.AwaitReady(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Await is Client.Await with a deadline, and takes an unexpected end for an error.
func Await(ctx context.Context, api *client.Client, name string, done func(types.Topology) bool) (types.Topology, error) {
	ctx, cancel := context.WithTimeout(ctx, AwaitLimit)
	defer cancel()
	t, err := api.Await(ctx, name, func(t types.Topology) bool { return done(t) || t.Ended() && !t.Draining })
	if err == nil && !done(t) {
		err = fmt.Errorf("%s is %s: %s", name, t.Status, t.Reason)
	}
	return t, err
}

// CheckCounts compares the figures of a finite run with the counts of one pass.
func CheckCounts(got map[string]float64, once map[string]int, passes int) error {
	squares := 0
	for _, n := range once {
		squares += n * passes * n * passes
	}
	if got["distinct"] != float64(len(once)) || got["squares"] != float64(squares) {
		return fmt.Errorf("the counts are wrong: %v, but the plain loop has %d distinct words whose squared counts sum to %d", got, len(once), squares)
	}
	return nil
}
