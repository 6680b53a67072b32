package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

// copyExample returns the spec of the word count in Python, and the text that it counts.
func copyExample(sh shell) (spec, text string) {
	for _, folder := range []string{"books", "python", "javascript"} {
		check(sh.t, os.CopyFS(sh.path("example/"+folder), os.DirFS(repo+"/examples/"+folder)))
	}
	books, err := filepath.Glob(sh.path("example/books/*.txt"))
	check(sh.t, err)
	for _, book := range books {
		text += contents(book)
	}
	return contents(repo + "/examples/wordcount-python.yaml"), text
}

func TestTheWordCountInPythonRunsOnACluster(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	spec, text := copyExample(c.shell)
	c.ok("submit", c.write("example/job.yaml", spec), "--name", c.newJob().name, "--wait")
	wantCounts(t, highestTotals(t, c.path("example/counts")), text)
}

func TestTheWordCountInJavaScriptRunsLocally(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("node"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs node")
	}
	sh := newShell(t)
	spec, text := copyExample(sh)
	spec = strings.NewReplacer("resources: python", "resources: javascript", "python3, split.py", "node, split.js").Replace(spec)
	sh.ok("run", sh.write("example/job.yaml", spec))
	wantCounts(t, highestTotals(t, sh.path("example/counts")), text)
}

// stubborn is a bolt that ignores signals and the end of its input, as do its two children, of which one
// leaves its process group. It writes the three pids, and its folder, to a file.
const stubborn = `
import os, signal, subprocess, sys, time
for sig in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
    signal.signal(sig, signal.SIG_IGN)
import gale

class Stubborn(gale.Bolt):
    def open(self):
        children = [subprocess.Popen(["sleep", "120"], start_new_session=leaves) for leaves in (False, sys.platform == "linux")]
        with open(os.path.join(self.conf["dir"], f"{os.getpid()}.family"), "w") as f:
            print(os.getpid(), *(child.pid for child in children), os.path.dirname(gale.__file__), file=f)

    def process(self, tup):
        self.emit(*tup)

try:
    Stubborn().run()
finally:
    time.sleep(120)
`

func stubbornSpec(sh shell, count int) string {
	sh.write("scripts/stubborn.py", stubborn)
	return fmt.Sprintf(`
name: stubborn
resources: scripts
spouts: [{id: numbers, type: sequence, with: {count: %d, rate: 500}}]
bolts:
  - {id: child, type: shell, with: {command: [python3, stubborn.py], fields: [n], conf: {dir: %q}}, inputs: [{from: numbers}]}
  - {id: out, type: file, with: {dir: numbers}, inputs: [{from: child}]}
`, count, sh.sandbox)
}

// family is a stubborn bolt and its children.
type family struct {
	pids   []int
	folder string
}

// awaitFamily returns the next family to start.
func awaitFamily(sh shell) (f family) {
	sh.t.Helper()
	var files []string
	eventually(sh.t, "a child to start", func() bool {
		files, _ = filepath.Glob(sh.path("*.family")) // the pattern is valid
		return len(files) > 0 && strings.HasSuffix(contents(files[0]), "\n")
	})
	words := strings.SplitN(strings.TrimSpace(contents(files[0])), " ", 4)
	check(sh.t, os.Remove(files[0]))
	for _, word := range words[:3] {
		pid, err := strconv.Atoi(word)
		check(sh.t, err)
		f.pids = append(f.pids, pid)
	}
	f.folder = words[3]
	return f
}

func (f family) alive() (n int) {
	lines := commandLines()
	for _, pid := range f.pids {
		if strings.Contains(lines[pid], "stubborn.py") || strings.Contains(lines[pid], "sleep 120") {
			n++
		}
	}
	return n
}

// wantGoneAfter checks that an event ends the whole family, and removes its folder.
func (f family) wantGoneAfter(t *testing.T, event func()) {
	t.Helper()
	eventually(t, "the whole family to run", func() bool { return f.alive() == len(f.pids) })
	event()
	eventually(t, "the family and its folder to go", func() bool {
		_, err := os.Stat(f.folder)
		return f.alive() == 0 && os.IsNotExist(err)
	})
}

func TestNoDescendantOutlivesALocalRun(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			run := sh.start("run", sh.write("job.yaml", stubbornSpec(sh, 1_000_000)))
			awaitFamily(sh).wantGoneAfter(t, func() { run.signal(sig) })
			eventually(t, "the run to end", run.ended)
		})
	}
}

func TestAKilledChildRestartsAloneAndNoDescendantOutlivesAWorker(t *testing.T) {
	t.Parallel()
	const count = 2500
	c := sharedCluster(t)
	j := c.submit(stubbornSpec(c.shell, count))
	worker := j.awaitProgress().Workers[0].PID
	c.ok("deactivate", j.name)

	first := awaitFamily(c.shell)
	if env := environmentOf(first.pids[0]); runtime.GOOS == "linux" && (!strings.Contains(env, "PYTHONPATH=") || strings.Contains(env, secret)) {
		t.Error("the child has the secret, or its environment cannot be read")
	}
	first.wantGoneAfter(t, func() { check(t, syscall.Kill(first.pids[0], syscall.SIGKILL)) })
	second := awaitFamily(c.shell)
	if status := j.await("the error", func(t types.Topology) bool { return len(t.Errors) > 0 }); status.Workers[0].PID != worker {
		t.Errorf("the worker was restarted too: %+v", status)
	}
	wantText(t, c.ok("status", j.name), "`python3 stubborn.py` ended with signal: killed")

	second.wantGoneAfter(t, func() { j.signalWorker(worker, syscall.SIGKILL) })
	awaitFamily(c.shell).wantGoneAfter(t, func() {
		c.ok("activate", j.name)
		j.awaitStatus(types.Finished)
	})
	wantNumbers(t, c.path("numbers"), count)
}

// Each of these bolts turns a number into one of ten words, and notes its pid.
var wordBolts = map[string]string{
	"gale": `
import os, gale

class Word(gale.Bolt):
    def open(self):
        open(os.path.join(self.conf["dir"], f"{os.getpid()}.pid"), "w").close()

    def process(self, tup):
        self.emit(f"w{tup[0] % 10}")

Word().run()
`,
	"pystorm": `
import os, pystorm

class Word(pystorm.BatchingBolt):
    def initialize(self, conf, context):
        open(os.path.join(conf["dir"], f"{os.getpid()}.pid"), "w").close()

    def process_batch(self, key, tups):
        for tup in tups:
            self.emit([f"w{tup.values.n % 10}"])

Word().run()
`,
}

func TestTotalsThroughPythonAreExactAfterAKilledChildAndAKilledWorker(t *testing.T) {
	t.Parallel()
	for library, script := range wordBolts {
		t.Run(library, func(t *testing.T) {
			t.Parallel()
			if library == "pystorm" && os.Getenv("CI") == "" && exec.Command("python3", "-c", "import pystorm").Run() != nil {
				t.Skip("this needs pystorm")
			}
			const count = 2000
			c := sharedCluster(t)
			c.write("scripts/word.py", script)
			j := c.submit(fmt.Sprintf(`
resources: scripts
workers: 2
config: {checkpoint_interval: 100ms}
spouts: [{id: numbers, type: sequence, with: {count: %d, rate: 300}}]
bolts:
  - {id: child, type: shell, with: {command: [python3, word.py], fields: [word], tick: 100ms, conf: {dir: %q}}, inputs: [{from: numbers}]}
  - {id: count, type: count, parallelism: 2, inputs: [{from: child, grouping: fields, fields: [word]}]}
  - {id: out, type: file, with: {dir: counts}, inputs: [{from: count}]}
`, count, c.sandbox))
			j.await("some totals", func(types.Topology) bool { return len(highestTotals(t, c.path("counts"))) > 0 })
			noted, err := filepath.Glob(c.path("*.pid"))
			check(t, err)
			pid, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(noted[0]), ".pid"))
			check(t, err)
			check(t, syscall.Kill(pid, syscall.SIGKILL))
			j.await("the child's end", func(t types.Topology) bool { return len(t.Errors) > 0 })
			status := j.awaitProgress()
			c.signalWorker(j.workerWith(status, "child").PID, syscall.SIGKILL)
			status = j.awaitStatus(types.Finished)
			if status.Guarantee != "exactly-once" {
				t.Errorf("the guarantee is %q", status.Guarantee)
			}
			wantCounts(t, highestTotals(t, c.path("counts")), strings.Repeat("w0 w1 w2 w3 w4 w5 w6 w7 w8 w9\n", count/10))
		})
	}
}

func TestAShellSpoutMakesATopologyWithStateAtLeastOnce(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.write("scripts/idle.py", "import gale\nclass Idle(gale.Spout):\n    def next(self): pass\nIdle().run()\n")
	c.submit(`
resources: scripts
spouts: [{id: words, type: shell, with: {command: [python3, idle.py], fields: [word]}}]
bolts: [{id: count, type: count, inputs: [{from: words, grouping: fields, fields: [word]}]}]
`).await("the guarantee", func(t types.Topology) bool {
		return t.Checkpoint != nil && strings.HasPrefix(t.Guarantee, "at-least-once")
	})
}

func TestTheStatusWarnsOfTuplesWithNoIDAndAnUpdateToABrokenChildIsUndone(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.write("scripts/once.py", "import gale\nclass Once(gale.Spout):\n    def activate(self): self.emit(1)\n    def next(self): pass\nOnce().run()\n")
	const spec = `
resources: scripts
spouts: [{id: words, type: shell, with: {command: [%s, once.py], fields: [word]}}]
bolts: [{id: out, type: log, inputs: [{from: words}]}]
`
	j := c.submit(fmt.Sprintf(spec, "python3"))
	j.await("a note", func(t types.Topology) bool { return len(t.Notes) > 0 })
	wantText(t, c.ok("status", j.name), "active, at-most-once", "only at most once if its worker dies", "give each an id")

	broken := c.write("broken.yaml", "name: "+j.name+fmt.Sprintf(spec, "python-absent"))
	wantText(t, c.fails(1, "update", j.name, broken), "rolled back to its old version", `"python-absent" is not on the PATH`)

	c.write("scripts/once.py", "import gale\nclass Once(gale.Spout):\n    def activate(self): self.emit(1, id=1)\n    def next(self): pass\nOnce().run()\n")
	c.ok("update", j.name, c.write("mended.yaml", "name: "+j.name+fmt.Sprintf(spec, "python3")))
	j.await("the guarantee of the mended spout", func(t types.Topology) bool {
		return t.Guarantee == "at-least-once" && !strings.Contains(fmt.Sprint(t.Notes, t.Diagnosis), "no id")
	})
}
