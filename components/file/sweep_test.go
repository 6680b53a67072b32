package file_test

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

var quiet = jobtest.Logger(slog.New(slog.DiscardHandler))

// dropLocks has the effect of a crash, or of a mount whose locks do not reach other machines. What a task records after
// it no longer reaches its ledger.
func dropLocks(t rapid.TB, dir string) {
	for _, path := range glob(t, dir+"/.gale/*.prepared") {
		data, err := os.ReadFile(path)
		check(t, errors.Join(err, os.Remove(path), os.WriteFile(path, data, 0o644)))
	}
}

func TestAnotherJobRemovesJustTheJournalsThatOweNothing(t *testing.T) {
	t.Parallel()
	parent := memoryDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		bolt, run := file.Bolt{Dir: topology.Path(dir), RollSize: rapid.SampledFrom([]topology.Size{0, 1, 40}).Draw(t, "roll size")}, jobtest.In(jobtest.NewRun())
		crashed := openExact(t, bolt, run)
		var batches []topology.Batch
		var prepared []int
		published := 0
		for range rapid.IntRange(0, 5).Draw(t, "checkpoints") {
			first := len(prepared)
			for range rapid.IntRange(1, 3).Draw(t, "records") {
				prepared = append(prepared, len(prepared))
			}
			if rapid.IntRange(0, 4).Draw(t, "finish") == 0 {
				check(t, crashed.Finish())
			}
			batches = append(batches, crashed.prepare(prepared[first:]...))
			upTo := rapid.IntRange(published, len(batches)).Draw(t, "published")
			crashed.commit(batches[published:upTo]...)
			published = upTo
			check(t, openExact(t, bolt, quiet).Close()) // it must leave a live job alone
		}
		// These are large enough to be written before a checkpoint.
		for range rapid.IntRange(0, 3).Draw(t, "unprepared") {
			check(t, crashed.Feed(-1, strings.Repeat("x", 300<<10)).Wait())
		}
		dropLocks(t, dir)
		check(t, openExact(t, bolt, quiet).Close())
		if published == len(batches) {
			wantNoJournal(t, dir)
		}

		var heir topology.BoltType = bolt
		if rapid.Bool().Draw(t, "from a savepoint") {
			heir = forked{bolt}
		}
		resumed := openExact(t, heir, run, quiet)
		resumed.commit(batches...)
		resumed.end()
		if got := visible(t, dir); got != records(prepared...) {
			t.Fatalf("a reader sees %.200q", got)
		}
		wantNoJournal(t, dir)
	})
}

func TestATaskWhoseLedgerWasTakenPreparesNothing(t *testing.T) {
	dir := t.TempDir()
	bolt := openExact(t, into(dir))
	bolt.commit(bolt.prepare(1))
	ledger := glob(t, dir+"/.gale/*.prepared")[0]
	check(t, os.Rename(ledger, strings.TrimSuffix(ledger, ".prepared")+".abandoned"))
	check(t, bolt.Feed(2, nil).Wait())
	_, err := bolt.Prepare()
	wantWaiting(t, err, dir)
}

func TestKilledRunsLeaveNothingForLong(t *testing.T) {
	if dir := os.Getenv(childDirVariable); dir != "" {
		bolt := openExact(t, into(dir))
		bolt.commit(bolt.prepare(1))
		fmt.Println("ready")
		<-t.Context().Done()
	}
	t.Parallel()
	dir := t.TempDir()
	for range 3 {
		cmd := child(t, dir)
		stdout, err := cmd.StdoutPipe()
		check(t, errors.Join(err, cmd.Start()))
		_, err = bufio.NewReader(stdout).ReadString('\n')
		check(t, errors.Join(err, cmd.Process.Kill()))
		_ = cmd.Wait() // it was killed
		if journals := glob(t, dir+"/.gale/*.staged"); len(journals) != 1 {
			t.Fatalf("the journals are %q", journals)
		}
	}
	const name = "20200101T000000.000000Z-other-out-0_aaaaaaaa"
	write(t, dir, ".gale/"+name+".final", records(0))
	check(t, os.Chtimes(write(t, dir, ".gale/."+name+"b.jsonl123", "{"), time.Time{}, time.Unix(1, 0)))
	mustOpenSink(t, dir)
	wantNoJournal(t, dir)
	wantVisible(t, dir, records(0, 1, 1, 1))
}

func TestAJournalWithoutAReadableLedgerStays(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, ".gale/20200101T000000.000000Z-old-out-0_aaaaaaaa.staged", records(1))
	write(t, dir, ".gale/20200101T000000.000000Z-new-out-0_bbbbbbbb.staged", records(1))
	write(t, dir, ".gale/20200101T000000.000000Z-new-out-0_bbbbbbbb.prepared", "2 {}\n")
	mustOpenSink(t, dir, quiet)
	if journals := glob(t, dir+"/.gale/*.staged"); len(journals) != 2 {
		t.Errorf("the journals are %q", journals)
	}
}

func TestAJobThatStartsJustAfterACrashShowsItsLastLines(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	journal := write(t, dir, ".gale/20200101T000000.000000Z-other-out-0.part", records(1))
	check(t, os.Chtimes(journal, time.Time{}, time.Now().Add(-8*time.Second)))
	mustOpenSink(t, dir)
	eventually(t, "the line", func() bool { return visible(t, dir) == records(1) })
}

func TestMarkersDoNotPileUpAndAnOldRunStillKnowsItsFolder(t *testing.T) {
	folder, clone, run := memoryDir(t), memoryDir(t), jobtest.In(jobtest.NewRun())
	manyRuns := func() {
		for range 40 {
			check(t, mustOpenSink(t, "out").Close())
		}
	}
	t.Chdir(folder)
	manyRuns()
	check(t, os.CopyFS(clone, os.DirFS(folder)))
	check(t, mustOpenSink(t, "out", run).Close())
	manyRuns()
	if left := glob(t, "out/.gale/*"); len(left) != 16 {
		t.Errorf("%d files are left", len(left))
	}
	mustOpenSink(t, "out", run, jobtest.Restarted())

	t.Chdir(clone)
	_, err := openSink("out", run)
	wantFatal(t, err, "must be shared by all nodes")
	t.Chdir(memoryDir(t))
	manyRuns()
	manyRuns()
	_, err = openSink("out", run)
	wantFatal(t, err, "must be shared by all nodes")
}

// Otherwise two jobs that do not see each other's locks would roll each other back for ever.
func TestARestartedJobTakesNoOtherJobsLedger(t *testing.T) {
	dir := t.TempDir()
	live := openExact(t, into(dir))
	live.commit(live.prepare(1))
	dropLocks(t, dir)
	restarted := openExact(t, into(dir), jobtest.Restarted())
	restarted.end(3)
	live.end(2)
	wantVisible(t, dir, records(1, 2, 3))
}
