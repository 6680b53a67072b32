package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
)

// quiet is a spec that does next to nothing, on so many workers, with more keys for its config and its spout.
func quiet(workers int, config, spout string) string {
	return fmt.Sprintf("workers: %d\nconfig: {ackers: 0, %s}\nspouts: [{id: n, type: sequence, parallelism: %[1]d, with: {rate: 1}, %[3]s}]", workers, config, spout)
}

// nodesOf lists, in order, the nodes of a topology's workers.
func nodesOf(t types.Topology) string {
	var nodes []string
	for _, w := range t.Workers {
		nodes = append(nodes, strings.TrimPrefix(w.Node, "node-"))
	}
	slices.Sort(nodes)
	return strings.Join(nodes, " ")
}

func (j job) awaitOn(nodes string) types.Topology {
	j.t.Helper()
	return j.await("workers on "+nodes, func(t types.Topology) bool { return t.Status == types.Active && nodesOf(t) == nodes })
}

func (j job) awaitWaiting(why string) {
	j.t.Helper()
	j.await(why, func(t types.Topology) bool {
		return t.Status == types.Starting && len(t.Workers) == 0 && strings.Contains(t.Reason, why)
	})
	wantText(j.t, j.ok("status", j.name), why)
}

// as returns the cluster with the commands of an operator.
func (c cluster) as(user string) cluster {
	c.shell = c.with("GALE_TOKEN=" + strings.TrimSpace(c.knowing(secret).ok("token", "--user", user, "--role", "operator")))
	return c
}

func TestDefaultSchedulerGivesAReturnedNodeItsShareByTwoMoves(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	wantLines(t, c.ok("scheduler"), "scheduler: default", "available: default, even, isolation, multitenant, resource-aware")
	c.ok("scheduler", "default", "--config", "{settle: 1h}")
	var jobs []job
	for range 6 {
		jobs = append(jobs, c.submit(quiet(1, "", "")))
	}
	workers := func(loads string) map[int]bool {
		c.awaitView(c.Nodes[0], loads, func(view types.Cluster) bool {
			return fmt.Sprint(view.Nodes[0].SlotsUsed, view.Nodes[1].SlotsUsed, view.Nodes[2].SlotsUsed) == loads
		})
		all := map[int]bool{}
		for _, j := range jobs {
			all[j.awaitStatus(types.Active).Workers[0].PID] = true
		}
		return all
	}
	workers("2 2 2")
	flapping := c.Nodes[2]
	c.signalNodeAndWorkers(flapping, syscall.SIGKILL)
	before := workers("3 3 0")
	c.startAll()
	flapping.Kill()
	c.startAll()
	if !maps.Equal(workers("3 3 0"), before) {
		t.Fatal("a node that has not settled caused a move")
	}
	c.ok("scheduler", "default", "--config", "{settle: 2s}")
	after := workers("2 2 2")
	maps.DeleteFunc(after, func(pid int, _ bool) bool { return before[pid] })
	if len(after) != 2 {
		t.Errorf("%d workers were moved", len(after))
	}
}

func TestMultitenantQuotasFollowTheTokenAndOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 4, "--slots", "2")
	wantText(t, c.as("ads").fails(1, "scheduler", "even"), "admin")
	wantText(t, c.fails(1, "scheduler", "fair"), `no scheduler called "fair"`, "multitenant")
	wantText(t, c.fails(1, "scheduler", "multitenant", "--config", "{quota: {ads: 1}}"), `unknown field "quota"`)
	wantText(t, c.fails(2, "scheduler", "multitenant", "--config", "{"), "--config")
	wantText(t, c.ok("scheduler", "multitenant", "--config", "{quotas: {ads: 1}}"), `multitenant {"quotas":{"ads":1}}`)
	leader := c.pick(true)
	leader.Kill()
	c.awaitView(c.other(leader), "a new leader", func(view types.Cluster) bool { return view.Leader != "" && view.Leader != leader.Name })
	c.startAll()

	first := c.as("ads").submit(quiet(3, "", ""))
	wantText(t, first.awaitOn("1 1").Reason, "running on 2 of 3 workers", "the pool of ads (nodes: 1, quota: 1)")
	second, guest := c.as("ads").submit(quiet(1, "", "")), c.as("guest").submit(quiet(4, "", ""))
	second.awaitWaiting("quota: 1")
	guest.awaitOn("2 2 3 4")
	wantText(t, guest.fails(1, "kill", first.name), "belongs to ads")
	first.ok("kill", first.name)
	second.awaitStatus(types.Active)
}

func TestAnIsolatedTopologyWaitsForWholeNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	isolated := c.newJob()
	c.ok("scheduler", "isolation", "--config", fmt.Sprintf("{nodes: {%s: 2}}", isolated.name))
	plain := c.submit(quiet(2, "", ""))
	before := plain.awaitOn("1 2")
	c.ok("submit", c.write("isolated.yaml", quiet(2, "", "")), "--name", isolated.name)
	isolated.awaitWaiting("(needed: 2, empty: 1)")
	if after := plain.awaitOn("1 2"); !slices.Equal(pids(after), pids(before)) {
		t.Errorf("the workers were %v, and are %v", pids(before), pids(after))
	}
	c.ok("kill", plain.name)
	taken := nodesOf(isolated.awaitStatus(types.Active))
	if others := nodesOf(c.submit(quiet(2, "", "")).awaitStatus(types.Active)); len(taken) != 3 || taken[0] == taken[2] || strings.ContainsAny(others, taken[:1]+taken[2:]) {
		t.Errorf("it has the nodes %s, and another topology %s", taken, others)
	}
}

func TestResourceAwarePlacementEvictionAndPlan(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "--cpu", "2", "--memory", "4GiB")
	for i, labels := range []string{"zone=east", "zone=east", "zone=west,disk=ssd"} {
		c.Nodes[i].Args = []string{"--labels", labels}
	}
	c.startAll()
	wantLines(t, c.ok("nodes"), "node-3 .* 2 4.0 GiB disk=ssd,zone=west")
	c.ok("scheduler", "resource-aware")

	zoned := c.submit(quiet(2, "priority: 5", "requests: {cpu: 0.5, memory: 300MiB}"))
	zoned.awaitOn("1 3")
	wantText(t, c.ok("status", zoned.name), "memory limit 300 MiB")
	low := c.submit(quiet(1, "priority: -1, node_labels: {disk: ssd}", "requests: {cpu: 1}"))
	low.awaitOn("3")
	c.submit(quiet(1, "node_labels: {disk: tape}", "")).awaitWaiting("no node in the cluster has the labels disk=tape")
	c.submit(quiet(1, "priority: 9", "requests: {memory: 5GiB}")).awaitWaiting("it needs 0.1 cores and 5.0 GiB")

	urgent := quiet(1, "priority: 1, node_labels: {zone: west}", "requests: {cpu: 1.5}")
	wantLines(t, c.ok("plan", c.write("urgent.yaml", urgent), "--name", "urgent"),
		"urgent would have 1 worker under the resource-aware scheduler", "node-3 1.5 64 MiB 1 n", "it would evict "+low.name)
	c.api(c.Nodes[0]).call(http.StatusNotFound, "GET /api/v1/topologies/urgent", "")
	low.awaitOn("3")

	evictor := c.submit(urgent)
	evictor.awaitOn("3")
	low.awaitWaiting("higher priority")
	c.ok("kill", evictor.name)
	low.awaitOn("3")
	zoned.awaitOn("1 3")
	wantText(t, c.fails(1, "plan", c.write("bad.yaml", quiet(1, "", "requests: {memory: 256}")), "--name", "bad"), "requests.memory", "with its unit")
}

func TestAWorkersMemoryLimitFollowsItsRequest(t *testing.T) {
	t.Parallel()
	// The spout requests 200 MiB, and its bolt and acker are taken to need 64 each.
	sharedCluster(t).submitFaulty("frugal").await("the limit", func(t types.Topology) bool {
		return len(t.Workers) == 1 && t.Workers[0].MemoryLimit == 328<<20 && t.Components[0].Gauges["memory limit"] == 328<<20
	})
}

// customCluster runs the nodes of another build of gale, and talks to them with the usual one.
func customCluster(t *testing.T, pkg string, nodes int) cluster {
	return newClusterWith(t, func(s sandbox) loopback.Config {
		config := configIn(s, nodes, nil)
		config.Binary = s.path("custom-gale")
		check(t, build(pkg, config.Binary))
		return config
	}).startAll()
}

func TestTheExampleSchedulerRunsOnARealCluster(t *testing.T) {
	t.Parallel()
	c := customCluster(t, repo+"/examples/scheduler", 3)
	wantText(t, c.fails(1, "scheduler", "pack", "--config", "{spare: -1}"), "spare cannot be negative")
	c.ok("scheduler", "pack", "--config", "{spare: 3}")
	l := c.underLoad()
	l.awaitOn("1 1 2")
	c.signalNodeAndWorkers(c.Nodes[0], syscall.SIGKILL)
	l.awaitOn("2 2 3")
	l.wantFlow()
}

func TestAWaywardSchedulerChangesNothingAndIsReported(t *testing.T) {
	t.Parallel()
	c := customCluster(t, "./testdata/wayward", 1)
	running, doomed := c.submit(quiet(2, "", "")), c.submit(quiet(1, "", ""))
	before := running.awaitStatus(types.Active)
	doomed.awaitStatus(types.Active)
	var waiting job
	for _, step := range [][2]string{{"panic", "panicked: no idea"}, {"nonsense", "not valid"}, {"hang", "has not returned within 5s"}} {
		c.ok("scheduler", "wayward", "--config", "{does: "+step[0]+"}")
		if waiting.name == "" {
			waiting = c.submit(quiet(1, "", ""))
		}
		waiting.awaitWaiting(step[1])
		wantText(t, c.ok("scheduler"), step[1])
		wantText(t, c.ok("nodes"), step[1])
	}
	c.ok("kill", doomed.name, "-w", "0")
	c.ok("scheduler", "even")
	waiting.awaitStatus(types.Active)
	if after := running.awaitStatus(types.Active); !slices.Equal(pids(after), pids(before)) || strings.Contains(c.ok("scheduler"), "no worker can be scheduled") {
		t.Errorf("the workers were %v, and are %v", pids(before), pids(after))
	}
}
