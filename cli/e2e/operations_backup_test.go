package e2e

import (
	"context"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/backup"
)

// withDeadLetter runs a program to its end. It leaves two blobs: itself, and the letter for the number 3.
func (c cluster) withDeadLetter() programJob {
	c.t.Helper()
	j := c.submitProgram("line -workers 1 -count 200 -attempts 1 -fault 3=error")
	if status := j.awaitStatus(types.Finished); status.DeadLetters != 1 {
		c.t.Fatalf("the status is %+v", status)
	}
	return j
}

// wantResumed checks that no number is lost, and that the spouts did not start from their beginning.
func (l load) wantResumed() {
	l.t.Helper()
	if status := l.awaitProgress(); status.ID == l.before.ID {
		l.t.Errorf("the topology still has the id %s", status.ID)
	}
	l.wantFlow()
	if zeros := slices.DeleteFunc(records[struct{ N int }](l.t, l.path("load")), func(r struct{ N int }) bool { return r.N != 0 }); len(zeros) != 1 {
		l.t.Errorf("0 was written %d times", len(zeros))
	}
}

// awaitStoredPositions waits until the split that starts with 0 has a stored position.
func (l load) awaitStoredPositions() {
	l.t.Helper()
	l.wantFlow()
	eventually(l.t, "positions in a backup", func() bool {
		f, err := os.Create(l.path("probe.tar"))
		check(l.t, err)
		defer f.Close()
		if l.Client.Backup(context.Background(), f) != nil {
			return false // There may be an election.
		}
		b, err := backup.Read(f, nil)
		check(l.t, err)
		return slices.ContainsFunc(b.Topologies, func(t *fsm.Topology) bool { return t.ID == l.before.ID && t.Positions["numbers"]["0"] != "" })
	})
}

func TestBackupIsRestoredIntoAClusterWithAnotherSecret(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 1)
	l := old.underLoad()
	ended, paused := old.withDeadLetter(), old.submit(idle("paused"))
	old.ok("deactivate", paused.name)
	counts := ended.awaitStatus(types.Finished).Components
	l.awaitStoredPositions()
	file := old.path("backup.tar")
	wantText(t, old.ok("backup", file), "3 topologies and 2 blobs")
	wantText(t, old.fails(1, "backup", file), "exists", "--force")
	old.ok("backup", file, "--force")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v (error %v)", info, err)
	}
	wantText(t, old.fails(1, "restore", file), "in use: "+l.name+", "+paused.name)
	old.signalNodeAndWorkers(old.Nodes[0], syscall.SIGKILL)
	// A crash can leave a line that is acked but not yet shown.
	old.write("load/.gale/20200101T000000.000000Z-"+l.before.ID+"-out-0.part", "{\"n\":-1}\n")

	fresh := newClusterWith(t, func(s sandbox) loopback.Config {
		config := configIn(s, 2, nil)
		config.Secret = otherSecret
		return config
	}).startAll()
	archive := contents(file)
	for want, spoiled := range map[string]string{
		"cut short":      archive[:len(archive)/2],
		"match its hash": strings.Replace(archive, "cannot digest 3", "cannot digest 4", 1),
		"upgrade":        strings.Replace(archive, `"format":2`, `"format":3`, 1),
	} {
		wantText(t, fresh.fails(1, "restore", fresh.write("spoiled.tar", spoiled)), "spoiled.tar", want)
		wantText(t, fresh.api(fresh.Nodes[0]).refused(http.StatusBadRequest, "POST /api/v1/restore", spoiled), want)
	}
	wantText(t, fresh.ok("list"), "no topologies")
	wantLines(t, fresh.ok("restore", file), "restored 3 topologies .*", l.name+" starting now", ended.name+" finished now", paused.name+" inactive now")
	wantLines(t, fresh.ok("restore", file), "restored 0 topologies .*", l.name+` \w+ earlier`)

	// The output stays in the old sandbox.
	fresh.sandbox = old.sandbox
	l.cluster, ended.cluster = fresh, fresh
	if got := ended.awaitStatus(types.Finished).Components; !reflect.DeepEqual(got, counts) {
		t.Errorf("the counts were %+v, and are %+v", counts, got)
	}
	ended.fix()
	fresh.ok("dead-letters", ended.name, "--replay")
	ended.await("the replay", func(t types.Topology) bool { return t.Status == types.Finished && t.DeadLetters == 0 })
	wantNumbers(t, ended.results(), 200)
	job{fresh, paused.name}.awaitStatus(types.Inactive)
	l.wantResumed()
	if seen, _ := l.written(); !seen[-1] {
		t.Error("the line that the crash left hidden is lost")
	}
}

func TestSurvivorRecoversALostQuorum(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	l.awaitStoredPositions()
	survivor, lost := c.Nodes[0], c.Nodes[1:]
	wantText(t, c.fails(1, "recover", "--data-dir", survivor.Dir), "in use", "stop that node")
	wantText(t, c.fails(1, "recover", "--data-dir", "nowhere"), "holds no member")
	c.api(survivor).call(http.StatusOK, "GET /api/v1/topologies", "") // It has caught up with the positions.
	// Every worker runs on.
	for _, n := range c.Nodes {
		n.Kill()
	}
	wantText(t, c.ok("recover", "--data-dir", survivor.Dir, "--dry-run"), "node-1 has the log up to term", "Nothing was changed")
	wantLines(t, c.ok("recover", "--data-dir", survivor.Dir), "node-1 is now the only member .*", ".* are lost.*", "These resume .*: "+l.name, `.*empty data directory: node-\d, node-\d`)
	check(t, survivor.Start())
	c.awaitVoters(survivor, 1, 1)
	eventually(t, "the old workers to exit", func() bool { return len(c.processesOf(l.before.ID)) == 0 })
	l.wantResumed()

	for _, n := range lost {
		check(t, n.Start())
		c.awaitView(n, "it to see the new cluster", waitingFor(survivor.Addr()+" is in another cluster"))
		c.awaitVoters(survivor, 1, 1)
		n.Kill()
		check(t, os.RemoveAll(n.Dir))
	}
	c.startAll().awaitVoters(survivor, 3, 3)
	survivor.Kill()
	l.wantWrite(lost[0])
	l.wantFlow()
}
