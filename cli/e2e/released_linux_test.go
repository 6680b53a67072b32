package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/network"
)

const releasedDir = repo + "/testdata/released"

var buildReleasedJob = sync.OnceValue(func() error { return build(releasedDir+"/job", filepath.Join(scratch, "released-job")) })

// forEachRelease runs a test on the fixtures of every release.
func forEachRelease(t *testing.T, test func(t *testing.T, archive string)) {
	t.Parallel()
	archives, err := filepath.Glob(releasedDir + "/*.tar.gz")
	if err != nil || len(archives) == 0 {
		t.Fatalf("there are no fixtures (error %v)", err)
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			path, err := filepath.Abs(archive)
			check(t, err)
			test(t, path)
		})
	}
}

// unpackReleased puts one of an archive's folders in the sandbox, with the job, and returns its path.
func (sh shell) unpackReleased(archive, folder string) string {
	sh.t.Helper()
	check(sh.t, buildReleasedJob())
	sh.startProgram("tar", "-xzf", archive, folder).exits(0)
	check(sh.t, os.Link(filepath.Join(scratch, "released-job"), sh.path(folder+"/job")))
	return sh.path(folder)
}

// releasedCluster lays out a node beside the fixtures of a cluster, and does not start it.
func releasedCluster(t *testing.T, archive string) (c cluster, dir string) {
	c = newClusterWith(t, func(s sandbox) loopback.Config {
		config := configIn(s, 1, nil)
		config.Dir = s.path("nodes")
		config.Env = append(config.Env, "RELEASED_DIR="+s.path("cluster"), network.ChaosVariable+"="+s.path("cut"))
		return config
	})
	// The data directory remembers the ports that its node and workers had. They are not this test's to dial.
	var former []network.Barrier
	for port := 11990; port <= 11999; port++ {
		former = append(former, network.Barrier{Port: port, Failure: network.Silent})
	}
	check(t, network.Cut(map[string][]network.Barrier{c.path("cut"): former}))
	dir = c.unpackReleased(archive, "cluster")
	c.shell = c.with("RELEASED_DIR=" + dir)
	return c, dir
}

func TestAReleasedDataDirectoryFinishesItsJobs(t *testing.T) {
	forEachRelease(t, func(t *testing.T, archive string) {
		c, dir := releasedCluster(t, archive)
		c.Nodes[0].Dir = filepath.Join(dir, "node")
		c.startAll().finishReleased(dir)
	})
}

func TestAReleasedDataDirectoryIsRecovered(t *testing.T) {
	forEachRelease(t, func(t *testing.T, archive string) {
		c, dir := releasedCluster(t, archive)
		c.Nodes[0].Dir = filepath.Join(dir, "node")
		c.ok("recover", "--data-dir", c.Nodes[0].Dir)
		c.startAll().finishReleased(dir)
	})
}

func TestAReleasedBackupFinishesItsJobs(t *testing.T) {
	forEachRelease(t, func(t *testing.T, archive string) {
		c, dir := releasedCluster(t, archive)
		c.startAll().ok("restore", filepath.Join(dir, "backup.tar"))
		c.finishReleased(dir)
	})
}

func TestAReleasedSavepointFinishesItsJob(t *testing.T) {
	forEachRelease(t, func(t *testing.T, archive string) {
		c, dir := releasedCluster(t, archive)
		c.startAll().ok("submit", filepath.Join(dir, "job"), "--from", filepath.Join(dir, "exact.savepoint"), "--", "exact")
		job{c, "exact"}.awaitStatus(types.Finished)
		wantReleasedResults(t, dir, false)
	})
}

func TestAReleasedStateFolderFinishesItsJob(t *testing.T) {
	forEachRelease(t, func(t *testing.T, archive string) {
		sh := newShell(t)
		dir := sh.unpackReleased(archive, "local")
		sh.with("RELEASED_DIR="+dir, "GALE_STATE_DIR=state").startProgram(filepath.Join(dir, "job"), "exact").exits(0)
		wantReleasedResults(t, dir, false)
	})
}

// finishReleased runs a cluster's three topologies to their end, and replays their dead letters.
func (c cluster) finishReleased(dir string) {
	t := c.t
	t.Helper()
	c.ok("activate", "builtin")
	exact, acked := job{c, "exact"}, job{c, "acked"}
	rejected := []string{"events rejected not JSON 10", "events rejected not JSON 50"}
	ofExact, ofAcked := slices.Clone(rejected), []string{}
	for n := range int64(releasedEvents) {
		if failedByPicky(n) {
			ofExact = append(ofExact, fmt.Sprint("events picky ", n))
			ofAcked = append(ofAcked, fmt.Sprint("numbers picky ", n))
		}
		if refusedByLedger(n) {
			ofExact = append(ofExact, fmt.Sprint("events ledger ", n))
		}
	}
	exact.wantLettersAtItsEnd(ofExact)
	wantReleasedResults(t, dir, false)
	acked.wantLettersAtItsEnd(ofAcked)
	c.ok("dead-letters", exact.name, "--replay")
	c.ok("dead-letters", acked.name, "--replay")
	exact.wantLettersAtItsEnd(rejected)
	wantReleasedResults(t, dir, true)
	acked.wantLettersAtItsEnd(nil)
	// All that the spout had emitted was acked and stored, so nothing is repeated.
	wantEachNumberOnce(t, filepath.Join(dir, "acked"), func(int64) bool { return true })

	job{c, "builtin"}.awaitStatus(types.Finished)
	for third := range 3 {
		state := ask[types.State](c.shell, "state", "get", "builtin", "count", strconv.Itoa(third))
		if got := slices.Collect(maps.Values(state.Values)); !slices.Equal(got, []any{200.0}) {
			t.Errorf("the count of %d is %v", third, state.Values)
		}
	}
}

func (j job) wantLettersAtItsEnd(want []string) {
	j.t.Helper()
	j.awaitStatus(types.Finished)
	var got []string
	for _, l := range ask[types.DeadLetters](j.shell, "dead-letters", j.name).Letters {
		if l.Rejected {
			got = append(got, fmt.Sprint(l.Source, " rejected ", l.Values["raw"]))
		} else {
			got = append(got, fmt.Sprint(l.Source, " ", l.Bolt, " ", l.Values["n"]))
		}
	}
	wantSame(j.t, "the dead letters of "+j.name, got, want)
}

func wantReleasedResults(t *testing.T, dir string, replayed bool) {
	t.Helper()
	var got releasedRows
	counts := map[any]float64{}
	for _, r := range records[struct{ From, Values string }](t, filepath.Join(dir, "exact")) {
		if r.From != "count" {
			got = append(got, r.From+" "+r.Values)
			continue
		}
		var values []any
		check(t, json.Unmarshal([]byte(r.Values), &values))
		counts[values[0]] = max(counts[values[0]], values[1].(float64))
	}
	for key, n := range counts {
		got.add("count", key, n)
	}
	wantSame(t, "the results", got, releasedResults(replayed))
	wantEachNumberOnce(t, filepath.Join(dir, "ledger"), func(n int64) bool { return replayed || !refusedByLedger(n) })
}

func wantEachNumberOnce(t *testing.T, dir string, wanted func(int64) bool) {
	t.Helper()
	var got, want []string
	for _, r := range records[struct{ N int64 }](t, dir) {
		got = append(got, fmt.Sprint(r.N))
	}
	for n := range int64(releasedEvents) {
		if wanted(n) {
			want = append(want, fmt.Sprint(n))
		}
	}
	wantSame(t, "the numbers in "+filepath.Base(dir), got, want)
}

// wantSame compares lists in any order.
func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	surplus := map[string]int{}
	for _, item := range got {
		surplus[item]++
	}
	for _, item := range want {
		surplus[item]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	for i, item := range slices.Sorted(maps.Keys(surplus)) {
		if i < 20 {
			t.Errorf("%s are off by %+d for %s", what, surplus[item], item)
		}
	}
}
