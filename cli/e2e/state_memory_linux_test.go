package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

// writeLongWords writes an input of counting whose state is several MiB. Each word comes twice.
func (sh shell) writeLongWords() string {
	const words = 8000
	var text strings.Builder
	for i := range 2 * words {
		fmt.Fprintf(&text, "%0500d\n", i%words)
	}
	sh.write("words.txt", text.String())
	return text.String()
}

func spillingSpec(guarantee string, rate int) string {
	return strings.NewReplacer("workers: 2", "workers: 1", "config: {", "config: {state_memory: 1MiB, guarantee: "+guarantee+", ").Replace(countingSpec(rate, 2))
}

// mountFullDisk puts a small file system at dir, with next to no room until it is told to make some.
func mountFullDisk(t *testing.T, dir string) (makeRoom func()) {
	const size = 64 << 20
	check(t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)); err != nil {
		t.Skipf("it needs to mount a file system: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	filler := filepath.Join(dir, "filler")
	check(t, os.WriteFile(filler, make([]byte, size-512<<10), 0o600))
	return func() { check(t, os.Remove(filler)) }
}

func scratchFolders(pattern ...string) []string {
	found, _ := filepath.Glob(filepath.Join(append(pattern, "gale-scratch-*")...))
	return found
}

func TestAWorkerWhoseDiskFillsSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"exactly-once", "at-most-once"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			makeRoom := mountFullDisk(t, filepath.Join(c.Nodes[0].Dir, "workers"))
			c.startAll()
			text := c.writeLongWords()
			j := c.submit(spillingSpec(guarantee, 0))
			j.await("a diagnosis", func(t types.Topology) bool {
				return slices.ContainsFunc(t.Diagnosis, func(f types.Finding) bool { return f.Trouble && strings.Contains(f.Text, "is full; make room") })
			})
			if guarantee == "exactly-once" {
				eventually(t, "an event", func() bool { return strings.Contains(c.ok("events", j.name), "is full; make room") })
			}
			makeRoom()
			if status := j.awaitStatus(types.Finished); status.DeadLetters > 0 {
				t.Errorf("there are %d dead letters", status.DeadLetters)
			}
			j.wantExactCounts(text)
		})
	}
}

func TestALocalRunWhoseDiskFillsEndsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	dir := sh.path("small")
	makeRoom := mountFullDisk(t, dir)
	sh = sh.with("TMPDIR=" + dir)
	text, spec := sh.writeLongWords(), sh.write("counting.yaml", spillingSpec("exactly-once", 0))
	wantText(t, sh.fails(1, "run", spec), dir+" is full", "--state-dir or TMPDIR")
	makeRoom()
	check(t, os.RemoveAll(sh.path("counts")))
	sh.ok("run", spec)
	sh.wantExactCounts(text)
	if left := scratchFolders(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestTheStatusShowsWhereStateIsAndAKilledWorkersFilesGo(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, "--memory", "24MiB", "--slots", "4")
	c.writeLongWords()
	// The input lasts until the test has ended.
	j := c.submit(strings.NewReplacer("state_memory: 1MiB, ", "", "rate: 0", "follow: true").Replace(spillingSpec("exactly-once", 0)))
	spilled := func(t types.Topology) bool {
		count := t.Component("count")
		return t.Status == types.Active && count.StateRecords == 8000 && count.StateOnDisk > 1<<20 && count.StateInMemory > 0
	}
	before := j.await("state on disk", spilled).Workers[0]
	wantLines(t, c.ok("status", j.name), `count 8,000 [\d.]+ MiB [\d.]+ \wiB [\d.]+ MiB - -`, `.* \(state_memory 2.0 MiB\)`)
	folders := func() []string { return scratchFolders(c.Nodes[0].Dir, "workers", "*") }
	first := folders()

	c.signalWorker(before.PID, syscall.SIGKILL)
	after := j.await("the state again", func(t types.Topology) bool {
		return spilled(t) && t.Workers[0].PID != before.PID
	}).Workers[0]
	if second := folders(); len(first) != 1 || len(second) != 1 || first[0] == second[0] {
		t.Errorf("the first worker had %v, and with the second there is %v", first, second)
	}
	wantLines(t, c.ok("state", "get", j.name, "count", fmt.Sprintf(`"%0500d"`, 0)), "count 2")

	// This one cannot clean up after itself, and has no successor.
	c.signalWorker(after.PID, syscall.SIGSTOP)
	c.ok("kill", j.name, "--wait", "0s")
	eventually(t, "no scratch folder", func() bool { return len(folders()) == 0 })
}
