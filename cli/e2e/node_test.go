package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

func waitingFor(text string) func(types.Cluster) bool {
	return func(view types.Cluster) bool { return view.Leader == "" && strings.Contains(view.Waiting, text) }
}

func TestNodesStartInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 2, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3)
			for i, n := range order {
				check(t, c.Nodes[n].Start())
				if i < 2 {
					c.awaitView(c.Nodes[n], "it to wait for the rest", waitingFor(fmt.Sprintf("3 nodes to found a cluster: %d so far", i+1)))
				}
			}
			c.ready()
			founders := 0
			for _, n := range c.Nodes {
				founders += strings.Count(contents(n.Log()), "founded a cluster")
			}
			if founders != 1 {
				t.Errorf("%d clusters were founded", founders)
			}
		})
	}
}

func TestJoinWithoutExpectNeverFounds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	founder, joiners := c.Nodes[0], c.Nodes[1:]
	for _, n := range joiners {
		n.Expect = 0
		check(t, n.Start())
	}
	c.awaitView(joiners[0], "the two to meet", func(view types.Cluster) bool { return len(view.Nodes) == 2 })
	wantText(t, c.ok("nodes"), "waiting to reach a cluster through", founder.Addr())
	// This takes as long as a cluster has to elect a leader.
	wantText(t, c.api(joiners[0]).refused(503, "POST /api/v1/topologies", idle("job")), "no quorum", "waiting to reach a cluster")

	founder.Join, founder.Expect = nil, 0
	check(t, founder.Start())
	c.ready()
	for _, n := range joiners {
		if log := contents(n.Log()); strings.Contains(log, "founded") || !strings.Contains(log, "waiting to reach a cluster") {
			t.Errorf("%s should only have waited", n.Name)
		}
	}
}

func TestWipedNodeRejoins(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	j := c.submit(numbers(1, 10, 0))
	before := j.awaitStatus(types.Finished)
	wiped := c.Named(c.ready().Leader)
	wiped.Kill()
	check(t, os.RemoveAll(wiped.Dir))
	check(t, os.Remove(wiped.Log()))
	check(t, wiped.Start())
	if view := c.ready(); len(view.Nodes) != 3 || strings.Contains(contents(wiped.Log()), "founded") {
		t.Errorf("the cluster is %+v", view)
	}
	if id := c.api(wiped).call(200, "GET /api/v1/topologies/"+j.name, "")["id"]; id != before.ID {
		t.Errorf("the wiped node knows the topology as %v, not %s", id, before.ID)
	}
}

func TestNodeAloneIsAClusterAndKeepsItsDirectory(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	port := strconv.Itoa(sh.freePort())
	sh = sh.knowing(secret).with("GALE_ADDR=127.0.0.1:" + port)
	node := sh.start("node", "--name", "solo", "--data-dir", "data", "--port", port, "--slots", "2")
	node.prints("serving the API")
	for _, second := range []string{port, strconv.Itoa(sh.freePort())} {
		wantText(t, sh.fails(1, "node", "--name", "second", "--data-dir", "data", "--port", second), sh.path("data"), "in use by another node")
	}
	sh.ok("submit", "--wait", "--name", "job", sh.write("job.yaml", numbers(2, 100, 0)))
	wantLines(t, sh.ok("nodes"), fmt.Sprintf("solo leader alive 0/2 %d http://127.0.0.1:%s .*", node.cmd.Process.Pid, port))
	eventually(t, "the workers to exit", func() bool { return len(sh.processes()) == 1 })
	node.signal(syscall.SIGTERM).exits(0)
}

func TestNodeRefusesBadSettings(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	node := []string{"node", "--name", "a", "--data-dir", "data", "--port", strconv.Itoa(sh.freePort())}
	wantText(t, sh.fails(2, node...), "GALE_SECRET is not set")
	wantText(t, sh.knowing("fifteen letters").fails(2, node...), "GALE_SECRET", "16 or more")
	sh = sh.knowing(secret)
	for _, bad := range [][2]string{
		{"--name", ""}, {"--name", "a b"}, {"--data-dir", ""}, {"--port", "65535"}, {"--slots", "-1"}, {"--bind", "here"},
		{"--join", ""}, {"--join", "no-port"}, {"--expect", "3"}, {"--worker-ports", "9-1"}, {"--worker-ports", "7800-7801"},
	} {
		wantText(t, sh.fails(2, slices.Concat(node, bad[:])...), bad[0])
	}
	if _, err := os.Stat(sh.path("data")); err == nil {
		t.Error("a node that was refused made its directory")
	}
}

func TestWorkersKeepToTheirPorts(t *testing.T) {
	t.Parallel()
	first := newShell(t).freePort()
	c := startCluster(t, 1, "--slots", "3", "--worker-ports", fmt.Sprintf("%d-%d", first, first+2))
	for _, w := range c.submit(endless(3)).awaitProgress().Workers {
		addr, err := net.ResolveTCPAddr("tcp", w.Addr)
		check(t, err)
		if addr.IP.String() != "127.0.0.1" || addr.Port < first || addr.Port > first+2 {
			t.Errorf("a worker listens on %s", w.Addr)
		}
	}
}

func TestNodeWithAnotherSecretCannotJoin(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	port := strconv.Itoa(c.freePort())
	stranger := c.knowing(otherSecret).with("GALE_ADDR=127.0.0.1:" + port)
	stranger.start("node", "--name", "stranger", "--data-dir", "data", "--port", port, "--join", c.Nodes[0].Addr()).
		prints("the node at " + c.Nodes[0].Addr() + " has another GALE_SECRET")
	if view := ask[types.Cluster](stranger, "nodes"); view.Leader != "" || len(view.Nodes) != 1 {
		t.Errorf("the stranger sees %+v", view)
	}
	if view := c.ready(); len(view.Nodes) != 3 {
		t.Errorf("the cluster is %+v", view)
	}
}
