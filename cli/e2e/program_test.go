package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
)

var buildProgram = sync.OnceValue(func() error { return build("./testdata/program", filepath.Join(scratch, "program")) })

// program puts the Go job of testdata/program in the sandbox, and returns its path.
func (sh shell) program() string {
	sh.t.Helper()
	check(sh.t, buildProgram())
	if err := os.Link(filepath.Join(scratch, "program"), sh.path("program")); !os.IsExist(err) {
		check(sh.t, err)
	}
	return sh.path("program")
}

// programJob is a topology of testdata/program. Its faults are on until fix is called.
type programJob struct{ job }

// newProgramJob is like newJob, whose wait for the workers to go knows only those of specs.
func (c cluster) newProgramJob() programJob {
	j := programJob{c.newJob()}
	c.t.Cleanup(func() {
		_, _ = c.Client.Kill(context.Background(), j.name, new(time.Duration)) // the name may never have been used
		j.awaitNoWorker()
		check(c.t, c.home.races())
	})
	j.spoil()
	return j
}

func (j programJob) results() string { return j.path(j.name) }
func (j programJob) spoil()          { j.write(j.name+".broken", "") }
func (j programJob) fix()            { check(j.t, os.Remove(j.path(j.name+".broken"))) }

// args completes the program's arguments, which are given with spaces between them.
func (j programJob) args(args string) []string {
	return append(strings.Fields(args), "-dir", j.results(), "-while", j.path(j.name+".broken"))
}

// submitting starts `gale submit` with flags of its own, and the program's arguments.
func (j programJob) submitting(args string, flags ...string) *command {
	j.t.Helper()
	return j.start(slices.Concat([]string{"submit", j.program(), "--name", j.name}, flags, []string{"--"}, j.args(args))...)
}

func (c cluster) submitProgram(args string) programJob {
	c.t.Helper()
	j := c.newProgramJob()
	j.submitting(args).exits(0)
	return j
}

func (j programJob) awaitNoWorker() {
	j.t.Helper()
	eventually(j.t, "the workers to exit", func() bool {
		for _, n := range j.Nodes {
			for _, id := range n.Workers() {
				if strings.HasPrefix(id, j.name+"-") {
					return false
				}
			}
		}
		return true
	})
}

// awaitNote waits for the status to explain something.
func (j programJob) awaitNote(part string) types.Topology {
	j.t.Helper()
	return j.await("a note with "+part, func(s types.Topology) bool { return strings.Contains(strings.Join(remarks(s), "\n"), part) })
}

// remarks lists all that a status says in words.
func remarks(s types.Topology) []string {
	all := slices.Clone(s.Notes)
	for _, f := range s.Diagnosis {
		all = append(all, f.Text)
	}
	return all
}

// wantAllDone checks that a line has ended with every one of its numbers written, and no dead letter.
func (j programJob) wantAllDone(status types.Topology, count int) {
	j.t.Helper()
	if status.DeadLetters != 0 {
		j.t.Errorf("there are dead letters:\n%s", j.ok("dead-letters", j.name))
	}
	wantNumbers(j.t, j.results(), count)
}

// wantNoGap checks that an endless line, now killed, has written every number up to its last.
func (j programJob) wantNoGap() {
	j.t.Helper()
	last := 0
	for _, r := range records[worked](j.t, j.results()) {
		last = max(last, r.N)
	}
	j.wantAllDone(j.awaitStatus(types.Killed), last+1)
}

// worked is a result of the program's line.
type worked struct{ N, Tasks, PID int }

func TestProgramRunsLocally(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	quiet := sh.start("run", sh.program(), "--", "line", "-count", "50", "-dir", "quiet").exits(0)
	if quiet.stdout()+quiet.stderr() != "" {
		t.Errorf("want nothing from %v", quiet)
	}
	wantNumbers(t, sh.path("quiet"), 50)
	for _, r := range records[worked](t, sh.path("quiet")) {
		if r.PID != quiet.cmd.Process.Pid {
			t.Fatalf("%+v is from another process", r)
		}
	}
	debug := sh.start("run", sh.program(), "--debug", "--", "line", "-count", "2", "-dir", "debug").exits(0).stderr()
	wantText(t, debug, "component=numbers", "{n=1}", "component=work")
	if strings.Count(debug, "msg=emit") != 4 {
		t.Errorf("want 4 emits in:\n%s", debug)
	}
	wantText(t, sh.fails(1, "run", sh.program(), "--", "invalid"), `bolt "sink"`, `unknown field "m"`)
}

func TestProgramAndSpecAreValidatedWithoutRunning(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	wantLines(t, sh.ok("validate", sh.program(), "--", "line", "-dir", sh.path("numbers")), "line is valid: 1 spout and 2 bolts on 2 workers, at-least-once")
	wantLines(t, sh.ok("validate", sh.write("good.yaml", "name: good"+endless(3))), "good is valid: 1 spout and 1 bolt on 3 workers, at-least-once")
	bad := "name: bad" + strings.Replace(endless(3), "from: numbers", "from: numerals", 1)
	wantText(t, sh.fails(1, "validate", sh.write("bad.yaml", bad)), "bad.yaml", "line 4", "numerals")
	if _, err := os.Stat(sh.path("numbers")); err == nil {
		t.Error("a job has run")
	}
}
