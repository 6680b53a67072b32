package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/retained"
)

// awaitRetained waits until a node has retained some state, and returns that version with its blobs.
func awaitRetained(t *testing.T, n *loopback.Node) (version *fsm.Topology, blobs map[string]string) {
	t.Helper()
	eventually(t, n.Name+" to retain a checkpoint", func() bool {
		versions := retained.Read(n.Dir)
		if len(versions) != 1 {
			return false
		}
		version, blobs = versions[0].Topology, map[string]string{}
		for _, name := range version.Blobs() {
			blobs[name] = contents(blobPath(n, name))
			if blobs[name] == "" {
				t.Fatalf("%s lacks a blob of the checkpoint that it has retained", n.Name)
			}
		}
		return len(blobs) > 0
	})
	return version, blobs
}

func TestASurvivorThatLacksPartOfTheLastCheckpointUsesAnEarlierOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	text := c.writeWords()
	j := c.submit(countingSpec(50, 2))
	survivor := c.Nodes[0]
	awaitRetained(t, c.Nodes[1])
	awaitRetained(t, c.Nodes[2])
	earlier, blobs := awaitRetained(t, survivor)
	before := j.awaitCheckpoints(3)
	c.api(survivor).call(http.StatusOK, "GET /api/v1/topologies", "") // It has heard of those.
	for _, n := range c.Nodes {
		c.signalNodeAndWorkers(n, syscall.SIGKILL)
		<-n.Exited()
	}
	wantLines(t, c.ok("recover", "--data-dir", survivor.Dir, "--dry-run"), j.name+` \w+ checkpoint \d+ of .*complete.*`)
	// It is as if no later blob had reached the survivor.
	for _, path := range blobsOf(t, survivor.Dir) {
		check(t, os.Remove(path))
	}
	for name, content := range blobs {
		check(t, os.WriteFile(blobPath(survivor, name), []byte(content), 0o600))
	}
	choice := fmt.Sprintf(`%s \w+ checkpoint %d of \S+ the newest that is complete; the latest, with checkpoint \d+ of \S+, lacks \d+ blobs?`, j.name, earlier.Checkpoint.ID)
	wantLines(t, c.ok("recover", "--data-dir", survivor.Dir, "--dry-run"), choice, ".*write duplicates of that output.*", "Nothing was changed.*", ".*copy the files.*")
	wantLines(t, c.ok("recover", "--data-dir", survivor.Dir), choice, "These resume .*: "+j.name)
	check(t, survivor.Start())
	j.await("the recovery", func(t types.Topology) bool { return !t.Stale && t.ID != before.ID && t.Status == types.Active })
	wantText(t, c.ok("backup", c.path("backup.tar")), "1 topology")
	j.finishCounting(text)
	eventually(t, "the old version to be dropped", func() bool { return contents(filepath.Join(survivor.Dir, "retained", before.ID+".json")) == "" })
}

func TestABackupLeavesOutOnlyTheDamagedTopology(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	text := c.writeWords()
	damaged := c.submit(countingSpec(0, 2))
	damaged.awaitStatus(types.Finished)
	check(t, os.Remove(blobPath(c.Nodes[0], damaged.savedBlobs()[0])))
	check(t, os.RemoveAll(c.path("counts")))
	sound := c.submit(countingSpec(50, 2))
	sound.awaitCheckpoints(2)

	backup := c.start("backup", c.path("backup.tar")).exits(1)
	wantText(t, backup.stdout(), "wrote", "1 topology")
	wantText(t, backup.stderr(), "leaves out "+damaged.name, "good copy")
	c.ok("kill", sound.name)
	sound.awaitStatus(types.Killed)
	wantLines(t, c.ok("restore", c.path("backup.tar")), "restored 1 topology .*", sound.name+" starting now", "The backup left out "+damaged.name+".*")
	sound.awaitCheckpoints(1)
	sound.finishCounting(text)
}

func TestAKilledTopologyResumesAfterARecoveryAndARestore(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	j := c.submitProgram("line -workers 1 -rate 200")
	j.awaitProgress()
	c.ok("kill", j.name)
	j.awaitStatus(types.Killed)
	n := c.Nodes[0]
	n.Kill()
	wantLines(t, c.ok("recover", "--data-dir", n.Dir), j.name+" killed stored positions the latest here, and complete")
	c.startAll()
	wantText(t, c.ok("backup", c.path("backup.tar")), "1 topology and 1 blob")
	n.Kill()
	check(t, os.RemoveAll(n.Dir))
	c.startAll().ok("restore", c.path("backup.tar"))
	c.ok("resume", j.name)
	j.awaitProgress()
	c.ok("kill", j.name)
	j.awaitStatus(types.Killed)
	// It went on from where it was, so no number is missing or repeated.
	wantNumbers(t, j.results(), len(records[struct{ N int }](t, j.results())))
}
