package file_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// In these tests the current folder says which machine a task is on.

func TestOnNFSAReplacedTaskShortensNoFile(t *testing.T) {
	onNFS(t, func(t *testing.T, server, client string) {
		run := jobtest.In(jobtest.NewRun())
		t.Chdir(client)
		old := openExact(t, into("out"), run)
		old.commit(old.prepare(1))
		wantVisible(t, "out", records(1))
		second, third := old.prepare(2), old.prepare(3)

		t.Chdir(server)
		heir := openExact(t, into("out"), run)
		heir.commit(second, third)
		t.Chdir(client)
		old.commit(second)
		t.Chdir(server)
		heir.end(4)
		wantVisible(t, "out", records(1, 2, 3, 4))
	})
}

func TestOnNFSACompleteFileIsNotTakenForDamaged(t *testing.T) {
	onNFS(t, func(t *testing.T, server, client string) {
		run := jobtest.In(jobtest.NewRun())
		t.Chdir(client)
		old := openExact(t, into("out"), run)
		old.commit(old.prepare(1))
		wantVisible(t, "out", records(1))
		check(t, old.Finish())
		last := old.prepare(2)

		t.Chdir(server)
		openExact(t, into("out"), run).commit(last)
		t.Chdir(client)
		old.commit(last)
		wantVisible(t, server+"/out", records(1, 2))
	})
}

func TestOnNFSNoLineIsAckedIntoAJournalThatAnotherHasRead(t *testing.T) {
	onNFS(t, func(t *testing.T, server, client string) {
		old := mustOpenSink(t, client+"/out")
		check(t, old.Feed(1, nil).Wait())
		eventually(t, "the first line", func() bool { return visible(t, server+"/out") == records(1) })
		check(t, old.Feed(2, nil).Wait())

		// Another machine recovers the journal, and is slow to remove it.
		journal := glob(t, server+"/out/.gale/*.part")[0]
		claimed := strings.TrimSuffix(journal, ".part") + ".claimed"
		check(t, os.Rename(journal, claimed))
		recovered, err := os.ReadFile(claimed)
		check(t, errors.Join(err, old.Feed(3, nil).Wait(), os.Remove(claimed), old.Finish()))
		if all := string(recovered) + visible(t, server+"/out"); !strings.Contains(all, records(3)) {
			t.Errorf("an acked line is missing from\n%s", all)
		}
	})
}

func TestOnNFSATaskSeesWhatAnotherHasJustMade(t *testing.T) {
	onNFS(t, func(t *testing.T, server, client string) {
		run := jobtest.In(jobtest.NewRun())
		spout := file.Spout{Path: topology.Glob("in/a")}
		for _, path := range []string{"/in", "/new"} {
			if _, err := os.Stat(client + path); err == nil {
				t.Fatal(path, "exists")
			}
		}
		for i, machine := range []string{server, client} {
			t.Chdir(machine)
			openExact(t, into("new/out"), run, jobtest.AsTask(i, 2))
		}
		write(t, server, "in/a", "one\n")
		for i, machine := range []string{server, client} {
			t.Chdir(machine)
			task, err := jobtest.UseSpout(spout, run, jobtest.AsTask(i, 2))
			check(t, err)
			check(t, task.Close())
		}
	})
}

func TestOnNFSARewrittenInputFailsTheRun(t *testing.T) {
	onNFS(t, func(t *testing.T, server, client string) {
		path := write(t, server, "a", numbered(30_000))
		task, err := jobtest.UseSpout(file.Spout{Path: topology.Glob(client + "/a")})
		check(t, err)
		defer task.Close()
		check(t, task.Next())
		overwrite(t, path, "edited", 7*29_000)
		check(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
		_, err = task.Drain()
		wantFatal(t, err, "replaced or rewritten")
	})
}
