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
