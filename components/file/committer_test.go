package file_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// exactSink is a file bolt in a topology that takes checkpoints. One that is never closed has crashed.
type exactSink struct {
	*jobtest.BoltDriver
	topology.Committer
	t rapid.TB
}

func openExact(t rapid.TB, bolt topology.BoltType, options ...jobtest.Option) exactSink {
	t.Helper()
	d, err := jobtest.UseBolt(bolt, append(options, jobtest.From("in", "n", "a"), jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))...)
	check(t, err)
	return exactSink{d, d.Instance().(topology.Committer), t}
}

func into(dir string) file.Bolt { return file.Bolt{Dir: topology.Path(dir)} }

// prepare feeds some records first.
func (s exactSink) prepare(ns ...int) topology.Batch {
	s.t.Helper()
	for _, n := range ns {
		check(s.t, s.Feed(n, nil).Wait())
	}
	data, err := s.Prepare()
	check(s.t, err)
	return topology.Batch{Run: s.Task().Run(), Shard: s.Task().Index(), Data: data}
}

func (s exactSink) commit(batches ...topology.Batch) {
	s.t.Helper()
	for _, batch := range batches {
		check(s.t, s.Commit(context.Background(), batch))
	}
}

func (s exactSink) end(ns ...int) {
	s.t.Helper()
	s.commit(s.prepare(ns...))
	check(s.t, s.Finish())
	s.commit(s.prepare())
}

func wantNoJournal(t rapid.TB, dir string) {
	t.Helper()
	for _, path := range glob(t, dir+"/.gale/*") {
		if !strings.HasPrefix(filepath.Base(path), "run-") {
			t.Fatalf("%s is left", path)
		}
	}
}

// cluster plays the engine's part, and knows what a reader may see.
type cluster struct {
	// An update may swap dir for the other of dirs.
	dir  string
	dirs []string
	run  *jobtest.Run
	live []exactSink
	// zombies are superseded, and have the batches that were committed before that.
	zombies []zombie
	// owed is what each live task has yet to commit, and stored what the last checkpoint holds.
	owed     [][]topology.Batch
	stored   []topology.Batch
	prepared []topology.Batch
	// restoring is set until the checkpoint after a restart.
	restoring bool

	next            int
	fed             []string
	committed, seen map[string]bool
}

type zombie struct {
	exactSink
	owed []topology.Batch
}

func (c *cluster) restart(t *rapid.T) {
	for i, task := range c.live {
		if rapid.Bool().Draw(t, "closed") {
			check(t, task.Close())
		} else {
			c.zombies = append(c.zombies, zombie{task, c.owed[i]})
		}
	}
	count := rapid.IntRange(1, 3).Draw(t, "tasks")
	c.dir = c.dirs[rapid.IntRange(0, 4).Draw(t, "dir")/4]
	c.live, c.owed, c.prepared, c.fed, c.restoring = nil, make([][]topology.Batch, count), nil, nil, true
	for i := range count {
		bolt := into(c.dir)
		bolt.RollSize = rapid.SampledFrom([]topology.Size{0, 1, 40}).Draw(t, "roll size")
		c.live = append(c.live, openExact(t, bolt, jobtest.In(c.run), jobtest.AsTask(i, count)))
	}
	for _, batch := range c.stored {
		i := rapid.IntRange(0, count-1).Draw(t, "heir")
		c.owed[i] = append(c.owed[i], batch)
	}
}

func (c *cluster) feed(t *rapid.T, task exactSink) string {
	c.next++
	check(t, task.Feed(c.next, nil).Wait())
	return records(c.next)
}

func (c *cluster) publishAll() {
	for i, task := range c.live {
		task.commit(c.owed[i]...)
		c.owed[i] = nil
	}
}

// barrier is a checkpoint that is aborted, unless commit follows.
func (c *cluster) barrier() {
	if c.restoring {
		c.publishAll()
	}
	c.restoring = false
	for _, task := range c.live {
		c.prepared = append(c.prepared, task.prepare())
	}
}

func (c *cluster) commit() {
	for _, batch := range c.prepared {
		c.owed[batch.Shard] = append(c.owed[batch.Shard], batch)
	}
	for _, line := range c.fed {
		c.committed[line] = true
	}
	c.stored, c.prepared, c.fed = slices.Concat(c.owed...), nil, nil
}

func (c *cluster) haunt(t *rapid.T) {
	if len(c.zombies) == 0 {
		t.Skip()
	}
	z := c.zombies[rapid.IntRange(0, len(c.zombies)-1).Draw(t, "zombie")]
	z.t = t
	z.commit(z.owed[:rapid.IntRange(0, len(z.owed)).Draw(t, "batches")]...)
	c.feed(t, z.exactSink)
	_, _ = z.Prepare() // its journal may have been discarded
}

func (c *cluster) read(t *rapid.T) {
	now := map[string]bool{}
	for line := range strings.Lines(visible(t, c.dirs[0]) + visible(t, c.dirs[1])) {
		if now[line] || !c.committed[line] {
			t.Fatalf("%s is repeated (%v), or not committed", line, now[line])
		}
		now[line] = true
	}
	for line := range c.seen {
		if !now[line] {
			t.Fatalf("%s has vanished", line)
		}
	}
	c.seen = now
}

// memoryDir is t.TempDir in memory, where the system has that. It spares a test the wait for syncs whose effect it cannot see.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "gale-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

func TestEachRecordOnceThroughAnyFailures(t *testing.T) {
	t.Parallel()
	parent := memoryDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		c := &cluster{dirs: []string{dir + "/a", dir + "/b"}, run: jobtest.NewRun(), committed: map[string]bool{}}
		c.restart(t)
		pick := func(t *rapid.T) int { return rapid.IntRange(0, len(c.live)-1).Draw(t, "task") }
		feed := func(t *rapid.T) { c.fed = append(c.fed, c.feed(t, c.live[pick(t)])) }
		t.Repeat(map[string]func(*rapid.T){
			"":           c.read,
			"feed":       feed,
			"restart":    c.restart,
			"zombie":     c.haunt,
			"finish":     func(t *rapid.T) { check(t, c.live[pick(t)].Finish()) },
			"abort":      func(t *rapid.T) { feed(t); c.barrier() },
			"checkpoint": func(t *rapid.T) { feed(t); c.barrier(); c.commit() },
			"publish": func(t *rapid.T) {
				if i := pick(t); len(c.owed[i]) > 0 {
					c.live[i].commit(c.owed[i][0])
					c.owed[i] = c.owed[i][rapid.IntRange(0, 1).Draw(t, "answered"):]
				}
			},
		})
		for _, task := range c.live {
			check(t, task.Finish())
		}
		c.barrier()
		c.commit()
		c.publishAll()
		c.read(t)
		if len(c.seen) != len(c.committed) {
			t.Fatalf("%d of %d records are visible", len(c.seen), len(c.committed))
		}
		wantNoJournal(t, c.dir)
		for _, z := range c.zombies {
			z.commit(z.owed...)
			check(t, z.Close())
		}
		c.read(t)
	})
}

func TestRivalPublishersNeverShortenAFile(t *testing.T) {
	t.Parallel()
	for range 20 {
		dir, run := t.TempDir(), jobtest.NewRun()
		first := openExact(t, into(dir), jobtest.In(run))
		batches := []topology.Batch{first.prepare(0), first.prepare(1), first.prepare(2), first.prepare(3)}
		check(t, first.Finish())
		batches = append(batches, first.prepare(4))
		var rivals sync.WaitGroup
		for n, batch := range batches {
			rival := openExact(t, into(dir), jobtest.In(run))
			rivals.Go(func() {
				err := rival.Commit(t.Context(), batch)
				for tries := 0; topology.IsTransient(err) && tries < 1000; tries++ {
					err = rival.Commit(t.Context(), batch)
				}
				paths, _ := filepath.Glob(dir + "/*.jsonl")
				data, _ := os.ReadFile(strings.Join(paths, ""))
				if err != nil || !strings.Contains(string(data), records(n)) {
					t.Errorf("after the commit of %d a reader sees %q, %v", n, data, err)
				}
			})
		}
		rivals.Wait()
		wantVisible(t, dir, records(0, 1, 2, 3, 4))
		wantNoJournal(t, dir)
	}
}

func TestACommitThatWasCutShortIsCompleted(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	old := openExact(t, into(dir), jobtest.In(run))
	first := old.prepare(1)
	check(t, old.Finish())
	last := old.prepare(2)
	name := strings.TrimSuffix(glob(t, dir+"/.gale/*.staged")[0], ".staged")
	check(t, os.Rename(name+".staged", name+".final"))
	write(t, dir, ".gale/."+filepath.Base(name)+".jsonl123", records(1))

	heir := openExact(t, into(dir), jobtest.In(run))
	heir.commit(first, last)
	wantVisible(t, dir, records(1, 2))
	wantNoJournal(t, dir)

	check(t, os.Remove(glob(t, dir+"/*.jsonl")[0]))
	heir.commit(first, last)
	wantVisible(t, dir, "") // a reader may take a complete file away
}

func TestASlowStreamMakesOneFileAndAFastOneMore(t *testing.T) {
	dir := t.TempDir()
	bolt := openExact(t, into(dir))
	for n := range 20 {
		bolt.commit(bolt.prepare(n))
	}
	if idle, files := bolt.prepare(), glob(t, dir+"/*.jsonl"); len(files) != 1 || idle.Data != nil {
		t.Errorf("there are %d files, and an idle task prepares %q", len(files), idle.Data)
	}
	for n := range 3 {
		check(t, bolt.Feed(20+n, strings.Repeat("x", 6<<20)).Wait())
	}
	bolt.commit(bolt.prepare(), bolt.prepare(23))
	check(t, bolt.Close())
	if files := glob(t, dir+"/*.jsonl"); len(files) != 2 {
		t.Errorf("there are %d files", len(files))
	}
	wantNoJournal(t, dir)
}

// forked is a bolt in a job that began from a savepoint: it has what was agreed, in a run of its own.
type forked struct{ file.Bolt }

type forkedTask struct{ topology.Task }

func (forkedTask) Run() string { return "fork" }

func (f forked) OpenBolt(task topology.Task) (topology.Bolt, error) {
	return f.Bolt.OpenBolt(forkedTask{task})
}

func TestAJobFromASavepointLeavesTheOriginalRunning(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	original := openExact(t, into(dir), jobtest.In(run))
	saved, later := original.prepare(1), original.prepare(2)

	fork := openExact(t, forked{into(dir)}, jobtest.In(run))
	fork.commit(saved)
	fork.end(10)
	check(t, mustOpenSink(t, dir).Finish()) // nor does a run without checkpoints salvage anything
	wantVisible(t, dir, records(1, 10))

	original.commit(saved, later)
	original.end(3)
	wantVisible(t, dir, records(1, 2, 3, 10))
	wantNoJournal(t, dir)
}

func TestAnUpdateChangesTheFolder(t *testing.T) {
	before, after, run := t.TempDir(), t.TempDir(), jobtest.NewRun()
	old := openExact(t, into(before), jobtest.In(run))
	restored := old.prepare(1)
	old.prepare(2)

	updated := openExact(t, into(after), jobtest.In(run))
	updated.commit(restored)
	updated.end(2)
	wantVisible(t, before, records(1))
	wantVisible(t, after, records(2))
	wantNoJournal(t, before)

	check(t, os.RemoveAll(before))
	updated.commit(restored)
}

func TestLinesThatAreOwedWaitForTheFolderThatTheBoltHasLeft(t *testing.T) {
	absences(t, func(t *testing.T, before string, leave func() func()) {
		run := jobtest.In(jobtest.NewRun())
		restored := openExact(t, into(before), run).prepare(1)
		restored.Owed = true
		back := leave()
		updated := openExact(t, into(t.TempDir()), run)
		wantWaiting(t, updated.Commit(t.Context(), restored), before)
		back()
		updated.commit(restored)
		wantVisible(t, before, records(1))
	})
}

func TestACommitWaitsOutAnOutage(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	bolt := openExact(t, into(dir))
	batch := bolt.prepare(1)
	check(t, os.Rename(dir, dir+".away"))
	if err := bolt.Commit(t.Context(), batch); !topology.IsTransient(err) || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
	check(t, os.Rename(dir+".away", dir))
	bolt.commit(batch)
	wantVisible(t, dir, records(1))
}

func TestDamageIsFatal(t *testing.T) {
	dir := t.TempDir()
	bolt := openExact(t, into(dir))
	bolt.commit(bolt.prepare(1))
	batch, journal := bolt.prepare(2), glob(t, dir+"/.gale/*.staged")[0]
	check(t, os.Truncate(journal, int64(len(records(1))+3)))
	wantFatal(t, bolt.Commit(t.Context(), batch), "something else has changed it")
	check(t, os.Remove(journal))
	wantFatal(t, bolt.Commit(t.Context(), batch), "has been removed")
	wantVisible(t, dir, records(1))

	for data, want := range map[string]string{
		`{"version":3}`:          "has version 3",
		`{"version":1,"size":5}`: "not a record",
		`{"version":1,"discard":[{"dir":"a","name":"20200101T000000.000000Z/../b"}]}`: "not a record",
		"\x00": "not a record",
	} {
		wantFatal(t, bolt.Commit(t.Context(), topology.Batch{Data: []byte(data)}), want)
	}
}

// A limit on the size of files stands in for a full disk.
func TestAFullDiskLosesAndRepeatsNothing(t *testing.T) {
	const tuples = 6
	dir := os.Getenv(childDirVariable)
	if dir == "" {
		t.Parallel()
		dir = t.TempDir()
		if output, err := child(t, dir).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		wantNumbered(t, visible(t, dir), tuples)
		wantNoJournal(t, dir)
		return
	}
	var roomy syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	failsWhenFull := func(what string, call func() error) {
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: roomy.Max}))
		err := call()
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
		if !topology.IsTransient(err) || !errors.Is(err, syscall.EFBIG) {
			t.Fatalf("%s returned %v", what, err)
		}
	}
	run, large := jobtest.NewRun(), strings.Repeat("x", 200<<10)
	bolt := openExact(t, into(dir), jobtest.In(run))
	check(t, bolt.Feed(0, large).Wait())
	failsWhenFull("Execute", func() error { return bolt.Feed(1, large).Wait() })
	check(t, bolt.Feed(1, large).Wait())
	batch := bolt.prepare(2)
	failsWhenFull("Commit", func() error { return bolt.Commit(t.Context(), batch) })
	wantVisible(t, dir, "")
	check(t, bolt.Feed(3, nil).Wait())
	failsWhenFull("Prepare", func() error { _, err := bolt.Prepare(); return err })
	check(t, bolt.Close())

	bolt = openExact(t, into(dir), jobtest.In(run))
	bolt.commit(batch)
	bolt.end(3, 4, 5)
}
