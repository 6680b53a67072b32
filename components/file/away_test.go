package file_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// absences runs a test for each way in which a folder can be away. leave takes it away, and returns what brings it back.
func absences(t *testing.T, test func(t *testing.T, dir string, leave func() (back func()))) {
	for _, kind := range []string{"missing", "empty mount point"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "folder")
			check(t, os.Mkdir(dir, 0o755))
			test(t, dir, func() func() {
				check(t, os.Rename(dir, dir+".away"))
				if kind != "missing" {
					check(t, os.Mkdir(dir, 0o755))
				}
				return func() {
					if kind != "missing" {
						check(t, os.Remove(dir))
					}
					// This fails if anything has been made in the folder's place.
					check(t, os.Rename(dir+".away", dir))
				}
			})
		})
	}
}

func wantWaiting(t *testing.T, err error, dir string) {
	t.Helper()
	if !topology.IsTransient(err) || topology.IsFatal(err) || !strings.Contains(err.Error(), dir) {
		t.Fatalf("got %v, want a transient error that names %s", err, dir)
	}
}

func TestARestartedBoltWaitsForItsFolder(t *testing.T) {
	absences(t, func(t *testing.T, dir string, leave func() func()) {
		run := jobtest.In(jobtest.NewRun())
		check(t, mustOpenSink(t, dir, run).Close())
		back := leave()
		_, err := openSink(dir, run, jobtest.Restarted())
		wantWaiting(t, err, dir)
		_, err = openSink(dir, run)
		wantFatal(t, err, "is not the folder that the run began with")
		back()
		bolt := mustOpenSink(t, dir, run, jobtest.Restarted())
		check(t, errors.Join(bolt.Feed(1, nil).Wait(), bolt.Finish()))
		wantVisible(t, dir, records(1))
	})
}

func TestARunningBoltWaitsForItsFolder(t *testing.T) {
	absences(t, func(t *testing.T, dir string, leave func() func()) {
		bolt := mustOpenSink(t, dir)
		check(t, errors.Join(bolt.Feed(1, nil).Wait(), bolt.Feed(2, nil).Wait()))
		back := leave()
		held := bolt.Feed(3, nil)
		wantWaiting(t, bolt.AwaitReport(), dir)
		wantWaiting(t, bolt.Finish(), dir)
		back()
		check(t, errors.Join(held.Wait(), bolt.Finish()))
		wantVisible(t, dir, records(1, 2, 3))
	})
}

func TestNoCheckpointStartsAFileInPlaceOfTheFolder(t *testing.T) {
	absences(t, func(t *testing.T, dir string, leave func() func()) {
		bolt := openExact(t, into(dir))
		back := leave()
		bolt.Feed(1, nil)
		_, err := bolt.Prepare()
		wantWaiting(t, err, dir)
		back()
	})
}

func TestAFolderThatIsGoneForGoodCanBeMadeAnew(t *testing.T) {
	dir, run := filepath.Join(t.TempDir(), "out"), jobtest.In(jobtest.NewRun())
	check(t, errors.Join(mustOpenSink(t, dir, run).Close(), os.RemoveAll(dir)))
	_, err := openSink(dir, run, jobtest.Restarted())
	_, marker, _ := strings.Cut(err.Error(), "make the empty file ")
	write(t, "", marker, "")
	mustOpenSink(t, dir, run, jobtest.Restarted())
}

func TestAPathThatNeverWorkedIsAMistakeAfterARestartToo(t *testing.T) {
	dir := t.TempDir()
	_, err := openSink(write(t, dir, "plain", ""), jobtest.Restarted())
	wantFatal(t, err, "not a directory")
	for _, follow := range []bool{false, true} {
		_, err = jobtest.UseSpout(file.Spout{Path: topology.Glob(dir + "/none/a"), Follow: follow}, jobtest.Restarted())
		wantFatal(t, err, "no such file")
	}
}

func TestARestartedSpoutWaitsForItsFiles(t *testing.T) {
	absences(t, func(t *testing.T, dir string, leave func() func()) {
		for _, follow := range []bool{false, true} {
			spout, run := file.Spout{Path: topology.Glob(dir + "/*.log"), Follow: follow}, jobtest.In(jobtest.NewRun())
			open := func() error {
				d, err := jobtest.UseSpout(spout, run, jobtest.Restarted())
				if err != nil {
					return err
				}
				return d.Close()
			}
			// The first start fails, which must not keep a later one from knowing the files.
			check(t, os.RemoveAll(dir+"/a.log"))
			if err := open(); !follow {
				wantFatal(t, err, "nothing matches")
			}
			write(t, dir, "a.log", "one\n")
			check(t, open())
			back := leave()
			wantWaiting(t, open(), dir)
			back()
			check(t, open())
		}
	})
}

func TestARunningSpoutWaitsForItsFiles(t *testing.T) {
	absences(t, func(t *testing.T, dir string, leave func() func()) {
		write(t, dir, "a", numbered(2000)[:7000])
		write(t, dir, "b", numbered(2000)[7000:])
		spout, run := file.Spout{Path: topology.Glob(dir + "/*")}, jobtest.In(jobtest.NewRun())
		d, err := jobtest.UseSpout(spout, run)
		check(t, err)
		defer d.Close()
		check(t, d.Next())
		back := leave()
		for err == nil {
			err = d.Next()
		}
		wantWaiting(t, err, dir)
		_, err = d.SavePositions()
		check(t, errors.Join(err, d.AckAll()))
		before := len(d.Take())
		back()

		want := strings.Split(strings.TrimSuffix(numbered(2000), "\n"), "\n")[before:]
		if got, err := read(string(spout.Path), 1, run); err != nil || !slices.Equal(got, want) {
			t.Errorf("a successor reads %d lines, not %d (%v)", len(got), len(want), err)
		}
		if rest, err := d.Drain(); err != nil || len(rest) != len(want) {
			t.Errorf("the task itself goes on with %d lines, not %d (%v)", len(rest), len(want), err)
		}
	})
}

func TestAFollowedFolderIsNotForgottenWhileItIsAway(t *testing.T) {
	absences(t, func(t *testing.T, dir string, leave func() func()) {
		write(t, dir, "app.log", "one\n")
		l := newTail(t, dir, "*.log", file.Spout{})
		l.want(0, "one")
		back := leave()
		l.want(2 * time.Hour)
		l.want(2 * time.Hour)
		if errs := l.task.Reported(); len(errs) == 0 || !strings.Contains(errs[0].Error(), dir) {
			t.Errorf("reported %v", errs)
		}
		back()
		l.append("app.log", "two\n")
		l.want(0, "two")
	})
}
