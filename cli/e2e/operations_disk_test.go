package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestNodeWithADamagedFileSaysSoAndReturnsEmpty(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	l := c.underLoad()
	for i, damage := range []struct {
		file    string
		running bool
	}{{"raft/log.db", true}, {"identity.json", false}} {
		n := c.pick(true)
		if !damage.running {
			n.Kill()
		}
		path := filepath.Join(n.Dir, damage.file)
		check(t, os.Truncate(path, 10))
		if !damage.running {
			check(t, n.Start())
		}
		l.wantWrite(c.other(n))
		wantText(t, c.awaitExit(n), path+" is damaged", "move the directory "+n.Dir+" away")
		check(t, os.Rename(n.Dir, fmt.Sprint(n.Dir, ".damaged-", i)))
		c.startAll().awaitVoters(n, 3, 3)
		// The workers of the old identity have no node, so they are moved.
		l.await("supervised workers", func(t types.Topology) bool {
			return t.Status == types.Active && len(t.Workers) == 3 && len(c.processesOf(t.ID)) == 3
		})
	}
	l.wantFlow()
}

func TestLeaderWithAFullDiskMakesWayAndReturns(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	full := c.Nodes[0]
	// A limit on the size of files, in blocks of 512 or 1,024 bytes, fails writes as a full disk does.
	limited := func(blocks int) *command {
		return c.knowing(secret).startProgram("sh", "-c", `ulimit -f $0 && exec "$@"`, strconv.Itoa(blocks),
			c.path("gale"), "node", "--name", full.Name, "--data-dir", full.Dir, "--port", strconv.Itoa(full.Port), "--slots", "0")
	}
	wantFull := func(node *command) {
		t.Helper()
		log := node.exits(1).stderr()
		wantText(t, log, "cannot use "+filepath.Join(full.Dir, "raft/log.db"), "free some space")
		if strings.Contains(log, "goroutine ") {
			t.Errorf("there is a stack trace in:\n%s", log)
		}
	}
	wantFull(limited(8))
	leader := limited(1024)
	leader.prints("serving the API")
	for _, n := range c.Nodes[1:] {
		n.Expect = 0
		check(t, n.Start())
	}
	c.awaitVoters(full, 3, 3)
	l := c.underLoad()
	wantText(t, c.api(full).refused(http.StatusInsufficientStorage, "PUT /api/v1/blobs", strings.Repeat("x", 2<<20)), full.Dir, "free some space")

	for i := range 8 {
		spec := fmt.Sprintf(`{"name": "filler-%d", "config": {"params": {"pad": %q}}, "spouts": [{"id": "s", "type": "sequence", "with": {"count": 1}}]}`, i, strings.Repeat("x", 150<<10))
		if !leader.ended() {
			_, _ = c.Client.Submit(context.Background(), []byte(spec)) // One meets the election.
		}
	}
	wantFull(leader)
	l.wantWrite(c.Nodes[1])
	c.startAll()
	l.wantWorkers(3, "")
	l.wantFlow()
}

func TestBlobsAreRepairedAfterDamageAndAWipe(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.withDeadLetter()
	eventually(t, "copies on every node", func() bool {
		return len(blobsOf(t, c.Nodes[0].Dir)) == 2 && len(blobsOf(t, c.Nodes[1].Dir)) == 2 && len(blobsOf(t, c.Nodes[2].Dir)) == 2
	})
	damaged, wiped, sound := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	damaged.Kill()
	wiped.Kill()
	check(t, os.RemoveAll(wiped.Dir))
	files := blobsOf(t, damaged.Dir)
	for _, path := range files {
		check(t, os.Truncate(path, 10))
	}
	c.startAll()
	for _, path := range files {
		name := filepath.Base(path)
		want := contents(filepath.Join(blobFolder(sound), name))
		eventually(t, "good copies of "+name, func() bool {
			return contents(path) == want && contents(filepath.Join(blobFolder(wiped), name)) == want
		})
		wantText(t, contents(damaged.Log()), "a blob is damaged", path)
	}
}
