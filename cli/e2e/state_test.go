package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/cluster/backup"
)

// writeWords writes the input of counting, in which "the" comes 6,000 times.
func (sh shell) writeWords() string {
	var text strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&text, "the %d w%d\n", i%50, i%701)
	}
	sh.write("words.txt", text.String())
	return text.String()
}

func countingSpec(rate, tasks int) string {
	return fmt.Sprintf(`
name: counting
workers: 2
config: {checkpoint_interval: 200ms}
spouts: [{id: lines, type: file, with: {path: words.txt, rate: %d}}]
bolts:
  - {id: split, type: split, inputs: [{from: lines}]}
  - {id: count, type: count, parallelism: %d, inputs: [{from: split, grouping: fields, fields: [word]}]}
  - {id: out, type: file, with: {dir: counts}, inputs: [{from: count}]}
`, rate, tasks)
}

// counting writes a word count that reads so many lines a second, and returns its path.
func (sh shell) counting(rate, tasks int) string {
	return sh.write("counting.yaml", countingSpec(rate, tasks))
}

// wantExactCounts checks the totals that counting has published.
func (sh shell) wantExactCounts(text string) {
	sh.t.Helper()
	wantCounts(sh.t, highestTotals(sh.t, sh.path("counts")), text)
}

// awaitCheckpoints waits until some more checkpoints with state are stored.
func (j job) awaitCheckpoints(more uint64) types.Topology {
	j.t.Helper()
	before := j.awaitStatus(types.Active).Checkpoint.ID
	return j.await("checkpoints", func(t types.Topology) bool {
		return t.Status == types.Active && t.Checkpoint.ID >= before+more && t.Component("count").StateRecords > 0
	})
}

// finishCounting lifts the rate, and checks the totals.
func (j job) finishCounting(text string) {
	j.t.Helper()
	wantText(j.t, j.ok("update", j.name, j.counting(0, 5)), "updated "+j.name)
	j.awaitStatus(types.Finished)
	j.wantExactCounts(text)
	wantLines(j.t, j.ok("state", "get", j.name, "count", "the"), "count 6000")
}

// savedBlobs returns the blobs of the topology's last checkpoint.
func (j job) savedBlobs() []string {
	j.t.Helper()
	j.ok("savepoint", j.name, "probe", "--force")
	saved, err := backup.ReadSavepoint(strings.NewReader(contents(j.path("probe"))), nil)
	check(j.t, err)
	return saved.Blobs()
}

func blobPath(n *loopback.Node, name string) string { return filepath.Join(n.Dir, "blobs", "v1", name) }

func TestUpdateKeepsStateUnlessItIsDropped(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	text := c.writeWords()
	j := c.submit(countingSpec(50, 2))
	j.awaitCheckpoints(2)
	wantLines(t, c.ok("status", j.name), j.name+": active, exactly-once, .*", `last checkpoint .* ago: .*B in all, .*B newly written, took .* ms`, `count \d+ [\d.]+ \w*B [\d.]+ \w*B 0 B - -`)
	renamed := c.write("renamed.yaml", strings.NewReplacer("id: count", "id: tally", "from: count", "from: tally").Replace(countingSpec(50, 2)))
	wantText(t, c.fails(1, "update", j.name, renamed), "--drop-state count")
	wantText(t, c.fails(1, "update", "nobody", renamed), "no topology")
	wantText(t, c.fails(2, "update", j.name, renamed, "--start-timeout", "soon"), "--start-timeout")

	spec := strings.NewReplacer("words.txt", c.path("words.txt"), "dir: counts", "dir: "+c.path("counts")).Replace(countingSpec(60, 3))
	request := "PUT /api/v1/topologies/" + j.name
	c.api(c.Nodes[0]).as("--user", "other", "--role", "operator").call(http.StatusForbidden, request, spec)
	first := c.api(c.Nodes[0]).sending("Idempotency-Key", j.name).call(http.StatusOK, request, spec)
	j.await("the update", func(t types.Topology) bool { return t.Update.State == types.UpdateDone })
	if again := c.api(c.Nodes[1]).sending("Idempotency-Key", j.name).call(http.StatusOK, request, spec); again["update"] != first["update"] {
		t.Errorf("the repeat gave %v, and the first call %v", again, first)
	}
	j.finishCounting(text)

	dropping := c.submit(strings.Replace(countingSpec(50, 2), "dir: counts", "dir: others", 1))
	dropping.awaitCheckpoints(2)
	c.ok("update", dropping.name, c.write("renamed.yaml", strings.Replace(contents(renamed), "rate: 50", "rate: 0", 1)), "--drop-state", "count")
	dropping.awaitStatus(types.Finished)
	if n := ask[struct{ Values map[string]int }](c.shell, "state", "get", dropping.name, "tally", "the").Values["count"]; n == 0 || n >= 6000 {
		t.Errorf("the new bolt counted %d, where it should have had only the rest of the input", n)
	}
}

func TestSavepointAndBackupCarryStateToAnotherCluster(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 1)
	text := old.writeWords()
	j := old.submit(countingSpec(50, 2))
	before := j.awaitCheckpoints(2).Checkpoint.ID
	wantText(t, old.ok("savepoint", j.name, "saved"), "wrote saved: checkpoint")
	wantText(t, old.fails(1, "savepoint", j.name, "saved"), "exists", "--force")
	old.ok("backup", "backup.tar")
	old.signalNodeAndWorkers(old.Nodes[0], syscall.SIGKILL)
	archive := contents(old.path("saved"))
	if saved, err := backup.ReadSavepoint(strings.NewReader(archive), nil); err != nil || saved.Behind || saved.Checkpoint.ID <= before {
		t.Fatalf("the savepoint is %+v (error %v), and should be later than checkpoint %d", saved, err, before)
	}

	fresh := sharedCluster(t)
	moved, spec := fresh.newJob(), old.counting(0, 7)
	for want, spoiled := range map[string]string{
		"cut short":                 archive[:len(archive)/2],
		"match its hash":            strings.Replace(archive, "GALESTATE", "GALESTATF", 1),
		"upgrade":                   strings.Replace(archive, `"format":2`, `"format":3`, 1),
		"not from `gale savepoint`": contents(old.path("backup.tar")),
	} {
		wantText(t, fresh.fails(1, "submit", spec, "--from", fresh.write("spoiled", spoiled)), "spoiled", want)
		wantText(t, fresh.api(fresh.Nodes[0]).refused(http.StatusBadRequest, "PUT /api/v1/savepoints", spoiled), want)
	}
	fresh.ok("submit", spec, "--name", moved.name, "--from", old.path("saved"), "--wait")
	old.wantExactCounts(text)
	wantResumed := func(j job) {
		t.Helper()
		wantLines(t, j.ok("state", "get", j.name, "count", "42"), "count 120")
	}
	wantResumed(moved)
	if moved.awaitStatus(types.Finished).Components[0].Emitted >= 6000 {
		t.Error("the input was read from its beginning")
	}

	j.cluster = startCluster(t, 1)
	j.ok("restore", old.path("backup.tar"))
	j.awaitCheckpoints(1)
	j.ok("update", j.name, spec)
	j.awaitStatus(types.Finished)
	wantResumed(j)
}

func TestCountsStayExactWithoutDaemonsADiskOrAQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	text := c.writeWords()
	j := c.submit(countingSpec(50, 2))
	before := j.awaitCheckpoints(2)
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	alone := j.await("an old checkpoint", func(t types.Topology) bool { return t.Stale && t.Checkpoint.AgeMillis > 2000 })
	wantText(t, strings.Join(remarks(alone), "\n"), "no leader")
	j.await("counting with no leader", func(t types.Topology) bool { return t.Component("count").Executed > alone.Component("count").Executed })
	c.Nodes[0].Kill()
	c.startAll()
	if after := j.awaitCheckpoints(2); !slices.Equal(pids(after), pids(before)) || after.Checkpoint.Rollbacks > before.Checkpoint.Rollbacks {
		t.Errorf("the workers did not just go on: the status was %+v, and is %+v", before, after)
	}

	host := j.workerWith(before, "count").Node
	lost := c.Nodes[slices.IndexFunc(c.Nodes, func(n *loopback.Node) bool { return n.Name == host })]
	c.signalNodeAndWorkers(lost, syscall.SIGKILL)
	<-lost.Exited()
	check(t, os.RemoveAll(lost.Dir))
	j.await("a rollback", func(t types.Topology) bool { return t.Checkpoint.Rollbacks > before.Checkpoint.Rollbacks })
	j.awaitCheckpoints(2)

	// With two voters left, each has every blob that was committed.
	survivor := c.other(lost)
	c.signalNodeAndWorkers(survivor, syscall.SIGKILL)
	<-survivor.Exited()
	c.signalNodeAndWorkers(c.other(survivor), syscall.SIGKILL)
	c.ok("recover", "--data-dir", survivor.Dir)
	check(t, survivor.Start())
	j.await("the recovery", func(t types.Topology) bool { return !t.Stale && t.ID != before.ID && t.Status == types.Active })
	j.finishCounting(text)
}

func TestDamagedStateIsFetchedAgainOrFailsTheTopology(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	text := c.writeWords()
	damage := func(j job, nodes []*loopback.Node) {
		j.awaitCheckpoints(2)
		c.ok("deactivate", j.name)
		var names []string
		eventually(t, "the state to rest on every node", func() bool {
			last := names
			names = j.savedBlobs()
			return slices.Equal(last, names) && !slices.ContainsFunc(c.Nodes, func(n *loopback.Node) bool {
				return slices.ContainsFunc(names, func(name string) bool { return contents(blobPath(n, name)) == "" })
			})
		})
		for _, n := range nodes {
			for _, name := range names {
				check(t, os.WriteFile(blobPath(n, name), []byte("GALESTATE gone bad"), 0o600))
			}
		}
		c.signalWorker(j.awaitStatus(types.Inactive).Workers[0].PID, syscall.SIGKILL)
	}
	// Each of two workers has a node of its own, so at least one finds a bad copy.
	j := c.submit(countingSpec(50, 2))
	damage(j, c.Nodes[:2])
	c.ok("activate", j.name)
	j.await("a rollback", func(t types.Topology) bool { return t.Checkpoint.Rollbacks > 0 })
	j.finishCounting(text)

	j = c.submit(countingSpec(50, 2))
	damage(j, c.Nodes)
	wantText(t, j.awaitStatus(types.Failed).Reason, "none has a good copy")
}

func TestOnlySupersededStateIsCollected(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	text := c.writeWords()
	ended := c.submit(strings.Replace(countingSpec(0, 2), "dir: counts", "dir: others", 1))
	ended.awaitStatus(types.Finished)
	j := c.submit(countingSpec(50, 2))
	j.awaitCheckpoints(2)
	early := j.savedBlobs()
	j.finishCounting(text)
	last := j.savedBlobs()
	early = slices.DeleteFunc(early, func(name string) bool { return slices.Contains(last, name) })
	if len(early) == 0 {
		t.Fatal("nothing was superseded")
	}
	var left []string
	if !poll(func() bool {
		left = nil
		for _, n := range c.Nodes {
			for _, name := range early {
				if contents(blobPath(n, name)) != "" {
					left = append(left, n.Name+": "+name)
				}
			}
		}
		return left == nil
	}) {
		t.Fatalf("of %d superseded blobs, these copies were not collected: %q", len(early), left)
	}
	// This state was last used before that which has gone.
	wantLines(t, c.ok("state", "get", ended.name, "count", "the"), "count 6000")
	for _, name := range ended.savedBlobs() {
		for _, n := range c.Nodes {
			if contents(blobPath(n, name)) == "" {
				t.Errorf("%s has lost %s", n.Name, name)
			}
		}
	}
}
