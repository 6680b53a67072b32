package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

// wordCount is a spec that counts book.txt into counts, at a rate.
func wordCount(workers, ackers, lines, split, count, rate int) string {
	return fmt.Sprintf(`
workers: %d
config: {ackers: %d}
spouts:
  - {id: lines, type: file, parallelism: %d, with: {path: book.txt, rate: %d}}
bolts:
  - {id: split, type: split, parallelism: %d, inputs: [{from: lines, grouping: shuffle}]}
  - {id: count, type: count, parallelism: %d, inputs: [{from: split, grouping: fields, fields: [word]}]}
  - {id: out, type: file, with: {dir: counts}, inputs: [{from: count, grouping: shuffle}]}
`, workers, ackers, lines, rate, split, count)
}

// firstLines returns the start of the book.
func firstLines(n int) string {
	return strings.Join(slices.Collect(strings.Lines(contents(opticks)))[:n], "")
}

// wantFinalCounts checks the counts of a word count that has read text once.
func wantFinalCounts(t *testing.T, status types.Topology, text string) {
	t.Helper()
	lines, words := uint64(strings.Count(text, "\n")), uint64(len(strings.Fields(text)))
	totals := status.Component("count").Emitted
	for id, want := range map[string][4]uint64{
		"lines": {lines, 0, lines, 0}, "split": {words, lines, lines, 0}, "count": {totals, words, words, 0}, "out": {0, totals, totals, 0},
	} {
		c := status.Component(id)
		if got := [4]uint64{c.Emitted, c.Executed, c.Acked, c.Failed}; got != want {
			t.Errorf("%s emitted, executed, acked and failed %v, not %v", id, got, want)
		}
	}
}

func TestExampleFinishesWithExactCountsAndFreesItsSlots(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "--slots", "1")
	spec := c.write("example/wordcount.yaml", contents(repo+"/examples/wordcount.yaml"))
	check(t, os.CopyFS(c.path("example/books"), os.DirFS(repo+"/examples/books")))
	books, err := os.ReadDir(c.path("example/books"))
	check(t, err)
	var text string
	for _, book := range books {
		text += contents(c.path("example/books/" + book.Name()))
	}
	// The second run needs the name and the slots of the first.
	for range 2 {
		check(t, os.RemoveAll(c.path("example/counts")))
		wantLines(t, c.ok("submit", spec, "--wait"), "submitted word-count", "word-count finished: .*")
		wantCounts(t, highestTotals(t, c.path("example/counts")), text)
		if used := slotsUsed(c.ready()); used != 0 {
			t.Errorf("%d slots are still in use", used)
		}
		job{c, "word-count"}.awaitNoProcess()
		status := ask[types.Topology](c.shell, "status", "word-count")
		if status.Status != types.Finished || len(status.Workers)+len(status.Errors) > 0 {
			t.Errorf("the status is %+v", status)
		}
		wantFinalCounts(t, status, text)
	}
}

func TestPlacementIsEven(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.write("book.txt", firstLines(1000))
	status := c.submit(wordCount(3, 3, 5, 8, 12, 5)).awaitStatus(types.Active)
	for id, want := range map[string][]int{"lines": {1, 2, 2}, "split": {2, 3, 3}, "count": {4, 4, 4}, acker: {0, 0, 0}} {
		var got []int
		for _, w := range status.Workers {
			got = append(got, w.Executors[id])
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("the executors of %s are spread as %v, not %v", id, got, want)
		}
	}
	for _, n := range c.ready().Nodes {
		if n.SlotsUsed != 1 {
			t.Errorf("%s runs %d workers", n.Name, n.SlotsUsed)
		}
	}
}

const acker = "__acker"

func TestTotalsAreExactAfterAWorkerIsKilled(t *testing.T) {
	t.Parallel()
	text := firstLines(1000)
	oneEach := wordCount(4, 1, 1, 1, 1, 200)
	for name, tc := range map[string]struct{ spec, victim string }{
		"spout": {oneEach, "lines"}, "split": {oneEach, "split"}, "count": {oneEach, "count"}, "sink": {oneEach, "out"},
		"some of each": {wordCount(3, 3, 5, 8, 12, 200), "out"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := sharedCluster(t)
			c.write("book.txt", text)
			j := c.submit(tc.spec)
			status := j.await("the first totals", func(t types.Topology) bool { return t.Status == types.Active && t.Component("out").Executed > 0 })
			c.signalWorker(j.workerWith(status, tc.victim).PID, syscall.SIGKILL)
			status = j.awaitStatus(types.Finished)
			if status.Checkpoint.Rollbacks == 0 {
				t.Error("the topology did not go back to a checkpoint")
			}
			wantCounts(t, highestTotals(t, c.path("counts")), text)
			wantFinalCounts(t, status, text)
			wantText(t, c.ok("status", j.name), "rolled back to a checkpoint")
		})
	}
}

func TestMissingInputShowsInTheStatus(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.newJob()
	spec := c.write("job.yaml", wordCount(3, 3, 5, 8, 12, 0))
	wantText(t, c.fails(1, "submit", spec, "--name", j.name, "--wait"), j.name+" failed", c.path("book.txt"))
	wantText(t, j.awaitStatus(types.Failed).Reason, c.path("book.txt"))
	wantText(t, c.ok("status", j.name), "failed", c.path("book.txt"))
	j.awaitNoProcess()

	c.write("book.txt", "now it is there\n")
	c.ok("submit", spec, "--name", j.name, "--wait")
	wantCounts(t, highestTotals(t, c.path("counts")), "now it is there")
}
