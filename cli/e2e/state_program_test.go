package e2e

import (
	"net/http"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

var buildTally = sync.OnceValue(func() error { return build("./testdata/tally", filepath.Join(scratch, "tally")) })

// tally returns the program's path and its arguments, as a command takes them.
func (sh shell) tally(args ...string) []string {
	sh.t.Helper()
	check(sh.t, buildTally())
	return append([]string{filepath.Join(scratch, "tally"), "--", "-dir", sh.path("tallies")}, args...)
}

// wantTallies checks that each of the two keys has counted from 1 to 10,000, with no gap and no repeat.
func (sh shell) wantTallies() {
	sh.t.Helper()
	type line struct{ Parity, Count int }
	seen := map[line]bool{}
	for _, l := range records[line](sh.t, sh.path("tallies")) {
		if seen[l] || l.Count > 10_000 {
			sh.t.Fatalf("%+v is repeated or too high", l)
		}
		seen[l] = true
	}
	if len(seen) != 20_000 {
		sh.t.Fatalf("there are %d lines, not 20000", len(seen))
	}
}

// awaitTallies waits until more lines are published than when it was called.
func (sh shell) awaitTallies() {
	sh.t.Helper()
	lines := func() int { return len(records[struct{}](sh.t, sh.path("tallies"))) }
	before := lines()
	eventually(sh.t, "more output", func() bool { return lines() > before+2 })
}

func TestUpdateThatCannotStartGoesBackAndKeysOfAllKindsAreRead(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).newProgramJob()
	update := func(flag string, args ...string) *command {
		return j.start(append([]string{"update", j.name, flag}, j.tally(args...)...)...)
	}
	j.ok(append([]string{"submit", "--name", j.name}, j.tally("-rate", "50")...)...)
	j.awaitTallies()
	wantKeys := func(count string) {
		t.Helper()
		wantLines(t, j.ok("state", "get", j.name, "number", "-1"), "seen "+count)
		wantLines(t, j.ok("state", "get", j.name, "pair", `"42"`, "a/b c&d"), `seen \d+`)
		wantLines(t, j.ok("state", "get", j.name, "pair", "42", "a/b c&d"), `seen \d+`)
		wantLines(t, j.ok("state", "get", j.name, "all"), "large 18446744073709551615")
		wantText(t, j.fails(1, "state", "get", j.name, "number", `"0"`), "nothing for the key")
	}
	wantKeys(`\d+`)
	wantText(t, j.fails(1, "state", "get", j.name, "pair", "42"), `["text" "path"]`)
	wantText(t, j.fails(1, "state", "get", j.name, "keys", "1"), "no stateful bolt", "number")
	viewer := j.api(j.Nodes[1]).as("--role", "viewer")
	viewer.call(http.StatusOK, "GET /api/v1/topologies/"+j.name+"/state/number?key=0", "")
	viewer.call(http.StatusNotFound, "GET /api/v1/topologies/"+j.name+"/state/number?key=7", "")
	viewer.call(http.StatusForbidden, "GET /api/v1/topologies/"+j.name+"/savepoint", "")

	wantText(t, update("--start-timeout=4", "-fault", "crash").exits(1).stderr(), "rolled back to its old version", "this version cannot start")
	wantText(t, update("--start-timeout=1m", "-fault", "retype").exits(1).stderr(), "rolled back to its old version", "seen")
	j.awaitTallies()

	hanging := update("--start-timeout=1m", "-fault", "hang")
	j.await("a blocked checkpoint", func(t types.Topology) bool {
		return len(t.Checkpoint.Blocked) > 0 && t.Checkpoint.Blocked[0].Stack != ""
	})
	wantText(t, j.ok("status", j.name), "an update is in progress: starting", "of keys blocks the checkpoint at", "main.keys")
	j.ok("kill", j.name, "-w", "0")
	wantText(t, hanging.exits(1).stderr(), "not updated", "killed")

	j.ok("savepoint", j.name, "saved")
	j.ok(append([]string{"submit", "--name", j.name, "--from", "saved", "--wait"}, j.tally()...)...)
	j.wantTallies()
	wantKeys("10000")
}

func TestLocalRunResumesFromItsStateFolder(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	program := func(args ...string) []string {
		return append([]string{"run", "--state-dir", "state"}, sh.tally(args...)...)
	}
	for sig, status := range map[syscall.Signal]int{syscall.SIGINT: 0, syscall.SIGKILL: killed} {
		run := sh.start(program("-rate", "200")...)
		sh.awaitTallies()
		run.signal(sig).exits(status)
	}
	sh.ok(program()...)
	sh.wantTallies()

	text := sh.writeWords()
	run := sh.start("run", "--state-dir", "words", sh.counting(50, 2))
	eventually(t, "output", func() bool { return len(highestTotals(t, sh.path("counts"))) > 0 })
	run.signal(syscall.SIGINT).exits(0)
	wantText(t, sh.fails(1, "run", "--state-dir", "state", sh.counting(0, 3)), "state of tally")
	wantText(t, sh.fails(1, "run", "--state-dir", "words", "--drop-state", "cuont", sh.counting(0, 3)), "cuont")
	sh.ok("run", "--state-dir", "words", sh.counting(0, 3))
	sh.wantExactCounts(text)
}
