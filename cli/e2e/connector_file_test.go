package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

const fileRollSize = 1000

// fileSpec sends records with the field n from a file spout to the folder numbers.
func fileSpec(guarantee, spout string) string {
	return fmt.Sprintf(`
workers: 2
config: {guarantee: %s, checkpoint_interval: 100ms}
spouts: [{id: in, type: file, parallelism: 2, with: {fields: [n], %s}}]
bolts: [{id: out, type: file, parallelism: 2, with: {dir: numbers, roll_size: %d}, inputs: [{from: in}]}]
`, guarantee, spout, fileRollSize)
}

func fileLines(form string, from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, form, n)
	}
	return text.String()
}

func gzippedFile(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	check(t, errors.Join(err, w.Close()))
	return packed.String()
}

func appendToFile(t *testing.T, path, text string) {
	f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(t, err)
	_, err = f.WriteString(text)
	check(t, errors.Join(err, f.Close()))
}

// awaitFiledNumbers waits until the bolt has shown at least so many different numbers.
func (j job) awaitFiledNumbers(least int) {
	j.t.Helper()
	j.await(fmt.Sprint(least, " numbers"), func(types.Topology) bool {
		seen := map[int]bool{}
		for _, r := range records[struct{ N int }](j.t, j.path("numbers")) {
			seen[r.N] = true
		}
		return len(seen) >= least
	})
}

// killFileWorkers kills both, so as to be sure of the one that reads.
func (j job) killFileWorkers() {
	j.t.Helper()
	for _, pid := range pids(j.await("both workers", func(s types.Topology) bool { return len(s.Workers) == 2 })) {
		j.signalWorker(pid, syscall.SIGKILL)
	}
}

// wantFiled checks the numbers, the sizes of their files, and the one record that was bad.
func (j job) wantFiled(guarantee string, count int, badPlace string) {
	j.t.Helper()
	dir := j.path("numbers")
	wantNumbers(j.t, dir, count)
	files, err := filepath.Glob(dir + "/*.jsonl")
	check(j.t, err)
	for _, path := range files {
		if size := len(contents(path)); size == 0 || size > fileRollSize {
			j.t.Errorf("%s has %d bytes", path, size)
		}
	}
	j.await("a dead letter", func(s types.Topology) bool { return s.DeadLetters > 0 })
	letters := ask[types.DeadLetters](j.shell, "dead-letters", j.name).Letters
	if len(letters) == 0 || slices.ContainsFunc(letters, func(l types.DeadLetter) bool { return !strings.Contains(l.Error, badPlace) }) {
		j.t.Errorf("the dead letters are %+v, and should be of %s", letters, badPlace)
	}
	if written := len(records[object](j.t, dir)); guarantee == "exactly-once" && (written != count || len(letters) != 1) {
		j.t.Errorf("there are %d records and %d dead letters, not %d and 1", written, len(letters), count)
	}
}

func TestCSVFilesAreReadOnceThroughAKill(t *testing.T) {
	t.Parallel()
	const half, row = 600, "\"two\r\nlines\";%d\r\n"
	c := sharedCluster(t)
	c.write("part-a.csv.gz", gzippedFile(t, "\ufeffnote;n\r\nbad;one\r\n\r\n"+strings.TrimSpace(fileLines(row, 0, half))))
	c.write("part-b.csv.gz", gzippedFile(t, "note;n\r\n"+fileLines(row, half, 2*half)))
	j := c.submit(fileSpec("exactly-once", `path: "part-*", format: csv, delimiter: ";", types: {n: int}, rate: 300`))
	j.awaitFiledNumbers(1)
	j.signalWorker(j.workerWith(j.awaitStatus(types.Active), "in").PID, syscall.SIGKILL)
	j.awaitStatus(types.Finished)
	j.wantFiled("exactly-once", 2*half, "part-a.csv.gz, line 2: ")
}

func TestAFollowedFileLosesNothingThroughAKillAndRotations(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"at-least-once", "exactly-once"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			const line = "{\"n\": %d}\n"
			c := sharedCluster(t)
			log := c.write("app.log", fileLines(line, 0, 600))
			j := c.submit(fileSpec(guarantee, "path: app.log, format: jsonl, follow: true, rate: 400"))
			j.awaitFiledNumbers(1)
			j.killFileWorkers()

			appendToFile(t, log, fileLines(line, 600, 650))
			c.write("app.log.1.gz", gzippedFile(t, contents(log)))
			check(t, os.Remove(log))
			appendToFile(t, log, fileLines(line, 650, 700))
			j.awaitFiledNumbers(700)

			check(t, errors.Join(os.Rename(log+".1.gz", log+".2.gz"), os.Rename(log, log+".1")))
			appendToFile(t, log+".1", fileLines(line, 700, 750))
			appendToFile(t, log, "\n{n}\n"+fileLines(line, 750, 800))
			j.awaitFiledNumbers(800)
			j.wantFiled(guarantee, 800, "app.log, line 2: ")
		})
	}
}
