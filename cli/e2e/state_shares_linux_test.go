package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/manifest"
)

func TestLayersThatWorkersShareGoThroughSavepointsBackupsAndRecovery(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.writeLongWords()
	spec := strings.Replace(spillingSpec("exactly-once", 0), "rate: 0", "follow: true", 1)
	j := c.submit(spec)
	wantState := func(j job, workers int) {
		t.Helper()
		j.await("the state", func(t types.Topology) bool {
			return !t.Stale && t.Status == types.Active && len(t.Workers) == workers && t.Component("count").StateRecords == 8000
		})
		for _, word := range []int{0, 1, 2, 7999} {
			eventually(t, "a count", func() bool {
				return ask[struct{ Values map[string]int }](j.shell, "state", "get", j.name, "count", fmt.Sprintf(`"%0500d"`, word)).Values["count"] == 2
			})
		}
	}
	wantState(j, 1)
	c.ok("rebalance", j.name, "-n", "2", "-e", "count=3", "-t", "count=3", "-w", "0")
	wantState(j, 2)
	eventually(t, "a shared layer", func() bool {
		c.ok("savepoint", j.name, "saved", "--force")
		saved, err := backup.ReadSavepoint(strings.NewReader(contents(c.path("saved"))), nil)
		check(t, err)
		shards := saved.Checkpoint.Shards
		return len(shards) == 2 && slices.ContainsFunc(shards[0].Layers, func(a manifest.Layer) bool {
			return slices.ContainsFunc(shards[1].Layers, func(b manifest.Layer) bool {
				return slices.Equal(a.Segments[1:], b.Segments[1:]) && len(a.Segments) > 1
			})
		})
	})
	c.ok("backup", "backup.tar")

	node := c.Nodes[0]
	c.signalNodeAndWorkers(node, syscall.SIGKILL)
	<-node.Exited()
	wantLines(t, c.ok("recover", "--data-dir", node.Dir), "These resume .*: "+j.name)
	check(t, node.Start())
	wantState(j, 2)
	c.signalNodeAndWorkers(node, syscall.SIGKILL)

	fresh := startCluster(t, 1)
	fresh.ok("restore", c.path("backup.tar"))
	restored := fresh.newJob()
	restored.name = j.name
	wantState(restored, 2)
	fresh.ok("kill", j.name, "-w", "0")

	moved := fresh.newJob()
	fresh.ok("submit", c.write("moved.yaml", strings.Replace(spec, "dir: counts", "dir: moved", 1)), "--name", moved.name, "--from", c.path("saved"))
	wantState(moved, 1)
}
