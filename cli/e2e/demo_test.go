package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// printedCounts reads the table at the end of the demo's output.
func printedCounts(t *testing.T, out string) map[string]int {
	t.Helper()
	_, table, _ := strings.Cut(out, "\ntop ")
	counts, last := map[string]int{}, 0
	for i, line := range slices.Collect(strings.Lines(table))[1:] {
		var row total
		_, err := fmt.Sscan(line, &row.Count, &row.Word)
		check(t, err)
		if i > 0 && row.Count > last {
			t.Fatalf("%q is out of order", line)
		}
		counts[row.Word], last = row.Count, row.Count
	}
	return counts
}

func wantNothingLeft(sh shell) {
	sh.t.Helper()
	files, err := os.ReadDir(sh.path("tmp"))
	check(sh.t, err)
	if left := sh.processes(); len(left)+len(files) > 0 {
		sh.t.Errorf("left behind: the processes %v and the files %v", left, files)
	}
}

func TestDemoCountsABookExactly(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	out := sh.ok("demo", opticks, "--top", "0")
	wantNothingLeft(sh)
	wantLines(t, out,
		`.* nodes joined: node-1 .*, node-2 .*, node-3 .*`,
		`.* leader elected: node-\d`,
		`.* submitted word-count over HTTP: 5 spout, 8 split and 12 count tasks on 3 workers`,
		`.* workers started: .*`,
		`.* tuples flowing`,
		`.* finished: .*`)
	wantCounts(t, printedCounts(t, out), contents(opticks))
}

func TestDemoWithNoFile(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	out := sh.ok("demo")
	wantNothingLeft(sh)
	wantText(t, out, "nodes joined", "leader elected", "workers started", "tuples flowing")
	words, counts := strings.Fields(contents("../demo.txt")), printedCounts(t, out)
	if len(counts) != 10 {
		t.Errorf("the top words are %v", counts)
	}
	for word, n := range counts {
		if want := len(slices.DeleteFunc(slices.Clone(words), func(w string) bool { return w != word })); n != want {
			t.Errorf("%q was counted %d times, not %d", word, n, want)
		}
	}
}

func TestDemoWithSeveralFiles(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte("zipped wind\n")) // Close reports any failure
	check(t, w.Close())
	sh.write("c.txt.gz", zipped.String())
	sh.write("a/same.txt", "wind and rain\r\nno newline")
	sh.write("b/same.txt", "wind\u2003größer\n\n")
	sh.write(".odd [name]*", "odd\n")
	sh.write("empty", "")
	out := sh.ok("demo", "--top=0", "a/same.txt", "b/same.txt", "c.txt.gz", ".odd [name]*", "empty")
	wantCounts(t, printedCounts(t, out), "zipped wind wind and rain no newline wind größer odd")
}

func TestDemoWithNoWords(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	wantText(t, sh.ok("demo", sh.write("empty.txt", "")), "workers started", "finished: 0 lines", "no words")
}

func TestDemoNamesTheFileThatItCannotRead(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	wantLines(t, sh.fails(1, "demo", opticks, "missing.txt"), "gale: missing.txt: no such file or directory")
	wantText(t, sh.fails(1, "demo", "home"), "home is not a regular file")
	sh.write("broken.gz", "this is not gzip")
	if message := sh.fails(1, "demo", "broken.gz"); !strings.Contains(message, "broken.gz") || strings.Contains(message, "gale-demo-") {
		t.Errorf("the file does not go by its own name in: %s", message)
	}
	wantNothingLeft(sh)
}

// longDemo has far more to count than it gets time for.
func longDemo(sh shell) *command {
	return sh.start(append([]string{"demo"}, slices.Repeat([]string{opticks}, 2000)...)...)
}

func TestDemoCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	for _, stage := range []string{"starting 3 nodes", "submitted", "tuples flowing"} {
		t.Run(stage, func(t *testing.T) {
			sh := newShell(t)
			demo := longDemo(sh)
			demo.prints(stage)
			wantLines(t, demo.signal(syscall.SIGINT).exits(1).stderr(), "gale: interrupted")
			wantNothingLeft(sh)
		})
	}
}

func TestKilledDemoLeavesNoProcessAndTheNextRemovesItsFolder(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	demo := longDemo(sh)
	demo.prints("tuples flowing")
	wantLines(t, demo.stdout(), `.* workers started: pid \d+ on node-\d, pid \d+ on node-\d, pid \d+ on node-\d`)
	if all := sh.processes(); len(all) != 7 {
		t.Errorf("want the demo, 3 nodes and 3 workers, got %d processes", len(all))
	}
	demo.signal(syscall.SIGKILL).exits(killed)
	eventually(t, "the nodes and workers to exit", func() bool { return len(sh.processes()) == 0 })
	sh.ok("demo")
	wantNothingLeft(sh)
}
