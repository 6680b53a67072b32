// Package clustertest runs a whole cluster inside one process, for a test or a debugger. Its nodes are
// real ones on 127.0.0.1, with Raft, gossip and the HTTP API, and its workers pass tuples over TCP. But
// each worker is a group of goroutines, so breakpoints work and a job's closures can reach the test's
// variables, which then need locks. Every pid in a status is this process's own.
//
// A call whose context has no deadline is given a minute. Under a debugger, pass a longer one. A long stop
// at a breakpoint breaks the links between workers, so what was pending is replayed.
package clustertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

// defaultTimeout bounds a call whose context has no deadline.
const defaultTimeout = time.Minute

// Config describes a cluster. The zero value is fine.
type Config struct {
	// Nodes is 3 by default, and Slots, the workers that each can run, 5.
	Nodes, Slots int
	// Log takes what the nodes and the workers log. By default that is the test's output with New, and
	// slog.Default with Start.
	Log *slog.Logger
}

// Cluster is a running cluster. It is safe for concurrent use.
type Cluster struct {
	// Client calls the API as an admin.
	Client *client.Client
	// URLs and Secret let other clients in: the gale command takes them as GALE_ADDR and GALE_SECRET.
	URLs   []string
	Secret string

	dir     string
	nodes   []*node
	jobs    *jobs
	workers *launcher
	close   func() error
}

// New starts a cluster that is closed when the test ends. It fails the test if either goes wrong.
func New(t testing.TB, config Config) *Cluster {
	t.Helper()
	if config.Log == nil {
		output := &testOutput{w: t.Output()}
		t.Cleanup(output.discardRest)
		config.Log = slog.New(slog.NewTextHandler(output, nil))
	}
	c, err := Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Start starts a cluster, and returns once it takes submissions. ctx covers only that wait; Close ends it.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config = Config{Nodes: cmp.Or(config.Nodes, 3), Slots: cmp.Or(config.Slots, 5), Log: cmp.Or(config.Log, slog.Default())}
	if config.Nodes < 0 || config.Slots < 0 {
		return nil, fmt.Errorf("a cluster cannot have %d nodes of %d slots", config.Nodes, config.Slots)
	}
	dir, err := os.MkdirTemp("", "gale-clustertest-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Secret: rand.Text(), dir: dir, jobs: &jobs{catalog: components.Catalog()}}
	c.workers = &launcher{jobs: c.jobs, log: config.Log}
	c.close = sync.OnceValue(c.stop)
	if err := c.start(ctx, config); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, config Config) (err error) {
	var addrs []string
	for i := range config.Nodes {
		n, err := reserveNode(fmt.Sprintf("node-%d", i+1))
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, n)
		addrs = append(addrs, n.addr())
		c.URLs = append(c.URLs, network.APIURL(n.addr()))
	}
	if len(addrs) == 1 {
		addrs = nil // a node with nobody to join founds its cluster without waiting
	}
	for _, n := range c.nodes {
		if err := n.start(c, config, addrs); err != nil {
			return fmt.Errorf("start %s: %w", n.name, err)
		}
	}
	c.Client, err = client.New(client.Config{URLs: c.URLs, Secret: c.Secret})
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx)
	defer cancel()
	for {
		view, err := c.Client.Cluster(ctx)
		if err == nil && c.ready(view) {
			return nil
		}
		if !backoff.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("the cluster did not form (%w); last seen: %+v", context.Cause(ctx), view)
		}
	}
}

func (c *Cluster) ready(view types.Cluster) bool {
	return view.Leader != "" && view.Waiting == "" && len(view.Nodes) == len(c.nodes) &&
		!slices.ContainsFunc(view.Nodes, func(n types.Node) bool { return !n.Alive })
}

// Close stops the nodes and the workers, and deletes their files. Its error says that a node had failed,
// or that a task would not stop. Later calls return the same.
func (c *Cluster) Close() error { return c.close() }

// stop ends the nodes first, so that none starts a worker again.
func (c *Cluster) stop() error {
	if c.Client != nil {
		c.Client.Close()
	}
	errs := wait.All(wait.Unlimited, c.nodes, (*node).stop)
	errs = append(errs, c.workers.stop(), os.RemoveAll(c.dir))
	// Until now a worker could have dialled these ports.
	for _, n := range c.nodes {
		n.release()
	}
	return errors.Join(errs...)
}

func withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, has := ctx.Deadline(); has {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, defaultTimeout)
}

// testOutput keeps a straggling goroutine from writing to a test that has ended, which would panic.
type testOutput struct {
	mu sync.Mutex
	w  io.Writer
}

func (o *testOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.w.Write(p)
}

func (o *testOutput) discardRest() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.w = io.Discard
}
