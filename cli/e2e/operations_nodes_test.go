package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

// grow starts one more node.
func (c cluster) grow() *loopback.Node {
	c.t.Helper()
	n, err := c.Add()
	check(c.t, err)
	c.startAll()
	return n
}

// awaitExit waits for a node to end by itself, without a panic, and returns its last words.
func (c cluster) awaitExit(n *loopback.Node) string {
	c.t.Helper()
	eventually(c.t, n.Name+" to exit", func() bool { return !n.Running() })
	if log := contents(n.Log()); strings.Contains(log, "goroutine ") {
		c.t.Errorf("%s has a stack trace in its log", n.Name)
	}
	return n.LastLogLine()
}

// awaitVoters waits until a node knows of a leader, and of so many members and voters.
func (c cluster) awaitVoters(n *loopback.Node, members, voters int) types.Cluster {
	c.t.Helper()
	return c.awaitView(n, fmt.Sprintf("%d voters among %d", voters, members), func(view types.Cluster) bool {
		voting := slices.DeleteFunc(slices.Clone(view.Nodes), func(n types.Node) bool { return !n.Voter })
		return view.Leader != "" && len(view.Nodes) == members && len(voting) == voters
	})
}

func TestNodesJoinARunningClusterAndGetWork(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--slots", "1")
	l := c.underLoad()
	c.awaitVoters(c.grow(), 4, 3)
	c.awaitVoters(c.grow(), 5, 5)
	l.wantWorkers(3, "")
	c.ok("rebalance", l.name, "-n", "5")
	l.await("a worker on every node", func(t types.Topology) bool { return t.Status == types.Active && len(t.Workers) == 5 })
	l.wantFlow()
}

func TestNodesRestartOneByOneAndLeadersHandOver(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	leader := c.pick(true)
	for _, n := range slices.Concat([]*loopback.Node{leader}, slices.DeleteFunc(slices.Clone(c.Nodes), func(n *loopback.Node) bool { return n == leader })) {
		n.Signal(syscall.SIGTERM)
		c.awaitExit(n)
		if n == leader {
			wantLines(t, contents(n.Log()), `.*handed over leadership" to=node-\d`)
		}
		l.wantWrite(c.other(n))
		c.startAll()
	}
	l.wantFlow()
	if spout := l.wantWorkers(3, "").Components[0]; spout.Failed > 0 {
		t.Errorf("records were replayed: %+v", spout)
	}
}

func TestDrainMovesWorkersAndWaitsForRoom(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--slots", "1")
	l := c.underLoad()
	wantLines(t, c.ok("drain", "node-1"), "drained node-1")
	if left := c.Nodes[0].Workers(); len(left) > 0 {
		t.Errorf("the drained node runs %v", left)
	}
	l.wantWorkers(2, "node-1")
	wantLines(t, c.ok("nodes"), `node-1 \w+ alive, drained 0/1 .*`)

	c.ok("drain", "node-2")
	wait := "waiting for a free slot on another node for " + l.name
	wantText(t, c.fails(1, "drain", "node-3", "--timeout", "0s"), wait)
	wantLines(t, c.ok("nodes"), `node-3 \w+ alive, draining 1/1 .*`, "node-3: "+wait)
	l.before = l.awaitProgress()

	// The next leader finishes it.
	waiter := c.start("drain", "node-3")
	waiter.prints(wait)
	c.pick(true).Kill()
	c.startAll()
	wantText(t, c.ok("drain", "node-1", "--undo"), "takes work again")
	wantLines(t, waiter.exits(0).stdout(), "drained node-3")
	if status := l.wantWorkers(1, "node-3"); status.Workers[0].Node != "node-1" {
		t.Errorf("the workers are %+v", status.Workers)
	}
	l.wantFlow()
}

func TestRemovedLeaderHandsOverAndStaysOut(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	spare, leader := c.grow(), c.pick(true)
	wantLines(t, c.with("GALE_ADDR="+leader.Addr()).ok("remove", leader.Name), "removed "+leader.Name)
	c.awaitVoters(spare, 3, 3)
	wantText(t, c.awaitExit(leader), "was removed", "empty its data directory "+leader.Dir)
	l.wantWorkers(3, leader.Name)

	check(t, leader.Start())
	wantText(t, c.awaitExit(leader), "was removed")
	check(t, os.RemoveAll(leader.Dir))
	c.startAll().awaitVoters(spare, 4, 3)
	l.wantFlow()
}

func TestDeadNodeIsRemovedButNeverTheQuorumOrTheLastNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	dead, second, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	dead.Kill()
	c.awaitView(second, "gossip's verdict", func(view types.Cluster) bool { return view.Leader != "" && !view.Nodes[0].Alive })
	wantText(t, c.fails(1, "remove", second.Name), "without a quorum", dead.Name)
	c.ok("remove", dead.Name)
	l.wantWorkers(3, dead.Name)

	// It has not heard of its removal, and gossip takes it back.
	check(t, dead.Start())
	wantText(t, c.awaitExit(dead), "was removed")
	c.awaitVoters(last, 2, 2)

	c.ok("remove", second.Name)
	wantText(t, c.awaitExit(second), "was removed")
	wantText(t, c.fails(1, "remove", last.Name), "last node")
	wantText(t, c.api(last).refused(http.StatusNotFound, "DELETE /api/v1/nodes/"+dead.Name, ""), "the nodes are "+last.Name)
	l.wantFlow()
}

func TestRemovalLeavesTheBlobsWithTheNodesThatStay(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	j := c.withDeadLetter()
	heir := c.grow()
	c.ok("remove", "node-1")
	c.awaitExit(c.Nodes[0])
	if page, err := heir.Client.DeadLetters(context.Background(), j.name, 0, 1); err != nil || len(page.Letters) != 1 || len(blobsOf(t, heir.Dir)) != 2 {
		t.Errorf("the letters are %+v (error %v), and the blobs %v", page, err, blobsOf(t, heir.Dir))
	}
}

func TestOperationsNeedAnAdmin(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	operator := c.api(c.Nodes[0]).as("--user", "olga", "--role", "operator")
	for _, request := range []string{"POST nodes/x/drain", "DELETE nodes/x/drain", "DELETE nodes/x", "GET backup", "POST restore"} {
		wantText(t, operator.refused(http.StatusForbidden, strings.Replace(request, " ", " /api/v1/", 1), ""), "admin")
	}
	wantText(t, c.fails(1, "drain", "x"), `"x"`, "node-1, node-2, node-3")
	for _, command := range []string{"drain", "remove", "backup", "restore", "recover"} {
		wantText(t, c.ok(command, "--help"), "Example", "gale "+command)
		wantText(t, c.fails(2, command), "gale "+command+" --help")
	}
}
