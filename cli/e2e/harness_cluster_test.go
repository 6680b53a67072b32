package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

const (
	secret      = "the secret of the test cluster"
	otherSecret = "the secret of another cluster"
)

// cluster is a set of nodes, and a shell whose commands use them.
type cluster struct {
	shell
	*loopback.Cluster
	// home is the sandbox of the nodes and workers. It is the shell's, unless the cluster is shared.
	home sandbox
}

// knowing returns the shell with a secret in place of its token.
func (sh shell) knowing(secret string) shell { return sh.with("GALE_TOKEN=", "GALE_SECRET="+secret) }

func configIn(s sandbox, nodes int, args []string) loopback.Config {
	return loopback.Config{Binary: s.path("gale"), Nodes: nodes, Dir: s.path("cluster"), Secret: secret, Args: args, Env: s.variables()}
}

func attach(sh shell, nodes *loopback.Cluster, home sandbox) cluster {
	return cluster{sh.with("GALE_TOKEN="+nodes.Token, "GALE_ADDR="+strings.Join(nodes.URLs(), ",")), nodes, home}
}

// newCluster lays out nodes, which take args, and starts none.
func newCluster(t *testing.T, nodes int, args ...string) cluster {
	t.Helper()
	return newClusterWith(t, func(s sandbox) loopback.Config { return configIn(s, nodes, args) })
}

func newClusterWith(t *testing.T, config func(sandbox) loopback.Config) cluster {
	t.Helper()
	sh := newShell(t)
	c, err := loopback.New(config(sh.sandbox))
	check(t, err)
	t.Cleanup(c.Stop)
	return attach(sh, c, sh.sandbox)
}

// startCluster returns a cluster that is ready, and that the test may do anything to.
func startCluster(t *testing.T, nodes int, args ...string) cluster {
	t.Helper()
	return newCluster(t, nodes, args...).startAll()
}

// startAll starts the nodes that are not running, and waits until the cluster is ready.
func (c cluster) startAll() cluster {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			check(c.t, n.Start())
		}
	}
	c.ready()
	return c
}

var shared struct {
	once  sync.Once
	home  sandbox
	nodes *loopback.Cluster
	err   error
}

// sharedCluster returns three nodes that other tests use too. A test may disturb only its own topologies.
func sharedCluster(t *testing.T) cluster {
	t.Helper()
	shared.once.Do(func() {
		shared.home, shared.err = newSandbox()
		if shared.err == nil {
			shared.nodes, shared.err = loopback.Start(configIn(shared.home, 3, []string{"--slots", "50"}))
		}
	})
	check(t, shared.err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(shared.home.logs(func(folder string) bool { return !strings.Contains(folder, "/"+namePrefix(t)) }))
		}
	})
	c := attach(newShell(t), shared.nodes, shared.home)
	c.ready()
	return c
}

func stopSharedCluster() error {
	if shared.nodes == nil {
		return nil
	}
	shared.nodes.Stop()
	if err := shared.home.audit(); err != nil {
		return fmt.Errorf("in the shared cluster: %w", err)
	}
	return nil
}

// ready waits until every node runs, and knows the leader and all the others.
func (c cluster) ready() types.Cluster {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	view, err := c.AwaitReady(ctx)
	check(c.t, err)
	return view
}

// awaitView waits until one node's view of the cluster is as wanted.
func (c cluster) awaitView(n *loopback.Node, what string, wanted func(types.Cluster) bool) (view types.Cluster) {
	c.t.Helper()
	var err error
	if !poll(func() bool {
		view, err = n.Client.Cluster(context.Background())
		return err == nil && wanted(view)
	}) {
		c.t.Fatalf("gave up waiting for %s; %s says %+v (error %v)", what, n.Name, view, err)
	}
	return view
}

func slotsUsed(view types.Cluster) (used int) {
	for _, n := range view.Nodes {
		used += n.SlotsUsed
	}
	return used
}

// other returns a running node that is not n.
func (c cluster) other(n *loopback.Node) *loopback.Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(o *loopback.Node) bool { return o != n && o.Running() })]
}
