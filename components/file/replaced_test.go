package file_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/spouttest"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func texts(emits []jobtest.Emit) (lines []string) {
	for _, e := range emits {
		lines = append(lines, e.Values[0].(string))
	}
	return lines
}

// swaps are the ways to give other content to dir/current/name, where current is a link to the folder v1.
var swaps = []func(t rapid.TB, dir, name, text string){
	func(t rapid.TB, dir, name, text string) { write(t, dir, "v1/"+name, text) },
	func(t rapid.TB, dir, name, text string) {
		check(t, os.Rename(write(t, dir, name, text), dir+"/v1/"+name))
	},
	func(t rapid.TB, dir, name, text string) {
		check(t, errors.Join(os.Symlink(write(t, dir, name, text), dir+"/link"), os.Rename(dir+"/link", dir+"/v1/"+name)))
	},
	func(t rapid.TB, dir, name, text string) {
		write(t, dir, "v2/"+name, text)
		check(t, errors.Join(os.Symlink("v2", dir+"/link"), os.Rename(dir+"/link", dir+"/current")))
	},
	func(t rapid.TB, dir, name, text string) {
		check(t, os.Rename(dir+"/v1", dir+"/v0"))
		write(t, dir, "v1/"+name, text)
	},
}

func TestARunReadsTheFileThatItBeganWithOrFails(t *testing.T) {
	t.Parallel()
	parent := memoryDir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		name := rapid.SampledFrom([]string{"a", "a", "a.gz"}).Draw(t, "name")
		spout, header := file.Spout{Path: topology.Glob(dir + "/current/" + name)}, ""
		if rapid.Bool().Draw(t, "csv") {
			spout.Format, spout.Fields, header = file.CSV, []string{"line"}, "line\n"
		}
		var want []string
		for n := range rapid.SampledFrom([]int{5, 100}).Draw(t, "lines") {
			want = append(want, fmt.Sprintf("old %03d %0999d", n, n))
		}
		old := header + strings.Join(want, "\n") + "\n"
		path := write(t, dir, "v1/"+name, old)
		info, err := os.Stat(path)
		check(t, errors.Join(err, os.Symlink("v1", dir+"/current")))
		edited := strings.Replace(old, fmt.Sprintf("old %03d", len(want)*3/4), "new 000", 1)
		other := rapid.SampledFrom([]string{edited, strings.ReplaceAll(old, "old", "newer") + "more\n", old[:len(old)/2]}).Draw(t, "new text")

		appends, run := rapid.IntRange(0, 3).Draw(t, "appends") == 0, jobtest.NewRun()
		rounds := rapid.IntRange(1, 3).Draw(t, "rounds")
		changeIn := rapid.IntRange(0, rounds-1).Draw(t, "round of the change")
		var got []string
		failed := func(err error) bool {
			if err == nil || errors.Is(err, topology.ErrEnd) {
				return false
			}
			if appends || !topology.IsFatal(err) || !strings.Contains(err.Error(), "the run began") || !strings.Contains(err.Error(), string(spout.Path)) {
				t.Fatalf("got %v", err)
			}
			return true
		}
		for round := range rounds {
			tasks := make([]*jobtest.SpoutDriver, rapid.IntRange(1, 3).Draw(t, "tasks"))
			for i := range tasks {
				options := []jobtest.Option{jobtest.In(run), jobtest.AsTask(i, len(tasks)), jobtest.Restarted()}
				tasks[i], err = jobtest.UseSpout(spout, options[:min(3, 2+round)]...)
				if failed(err) {
					return
				}
				defer tasks[i].Close()
			}
			step := func(calls int) (ok bool) {
				for _, task := range tasks {
					for range calls {
						err := task.Next()
						for _, line := range texts(task.Take()) {
							got = append(got, line)
							if !slices.Contains(want, line) || len(task.Rejected()) > 0 {
								t.Fatalf("it emitted %.20q, and rejected %d", line, len(task.Rejected()))
							}
						}
						if failed(err) {
							return false
						}
					}
					_, err := task.SavePositions()
					check(t, errors.Join(err, task.AckAll()))
				}
				return true
			}
			if !step(rapid.IntRange(0, 20).Draw(t, "calls")) {
				return
			}
			switch {
			case round == changeIn && appends:
				extend(t, dir+"/v1", name, "appended\n")
			case round == changeIn:
				swaps[rapid.IntRange(0, len(swaps)-1).Draw(t, "swap")](t, dir, name, other)
				check(t, os.Chtimes(string(spout.Path), time.Time{}, info.ModTime()))
			}
			if round == rounds-1 && !step(len(want)+1) {
				return
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("got %.7q", got)
		}
	})
}

func TestATaskFinishesAnOpenFileThatHasLostItsName(t *testing.T) {
	dir, old := t.TempDir(), numbered(30_000)
	task := spouttest.Open(t, file.Spout{Path: topology.Glob(write(t, dir, "a", old))}, jobtest.NewRun(), 1)[0]
	check(t, task.Next())
	check(t, os.Rename(write(t, dir, "b", "new\n"), dir+"/a"))
	if emits, err := task.Drain(); err != nil || !slices.Equal(texts(emits), strings.Fields(old)) {
		t.Errorf("got %d lines, %v", len(emits), err)
	}
}

func TestAnotherMachineSeesTheSameFileWithAnotherInode(t *testing.T) {
	run, text := jobtest.NewRun(), numbered(100)
	var got []string
	for i := range 2 {
		t.Chdir(t.TempDir())
		check(t, os.Chtimes(write(t, ".", "a", text), time.Time{}, time.Unix(int64(i+1), 0)))
		task, err := jobtest.UseSpout(file.Spout{Path: "a"}, jobtest.In(run), jobtest.AsTask(i, 2))
		check(t, err)
		emits, err := task.Drain()
		check(t, err)
		got = append(got, texts(emits)...)
	}
	if !slices.Equal(got, strings.Fields(text)) {
		t.Errorf("got %q", got)
	}
}

func overwrite(t *testing.T, path, text string, offset int64) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	_, err = f.WriteAt([]byte(text), offset)
	check(t, errors.Join(err, f.Close()))
}

func TestAnEditThatComesWithAnAppendFailsTheRun(t *testing.T) {
	dir, old := t.TempDir(), numbered(30_000)
	task := spouttest.Open(t, file.Spout{Path: topology.Glob(write(t, dir, "a", old))}, jobtest.NewRun(), 1)[0]
	check(t, task.Next())
	overwrite(t, dir+"/a", "edited", 7*15_000)
	extend(t, dir, "a", "more\n")
	_, err := task.Drain()
	wantFatal(t, err, "replaced or rewritten")
}

// largeText is too large to be hashed in full as a run begins. Its byte 300,000 is in no sample.
func largeText() string { return strings.Repeat(strings.Repeat("x", 1<<20-1)+"\n", 48) }

func TestALargeFileMustGrowOrKeepItsTime(t *testing.T) {
	t.Parallel()
	dir, run := t.TempDir(), jobtest.NewRun()
	path := write(t, dir, "a", largeText())
	check(t, os.Chtimes(path, time.Time{}, time.Unix(100, 5)))
	spouttest.Open(t, file.Spout{Path: topology.Glob(path)}, run, 1)
	next := func() error { return spouttest.Open(t, file.Spout{Path: topology.Glob(path)}, run, 1)[0].Next() }

	overwrite(t, path, "y", 300_000)
	wantFatal(t, next(), "touch -d 1970-01-01T00:01:40Z")
	overwrite(t, path, "x", 300_000)
	check(t, errors.Join(os.Chtimes(path, time.Time{}, time.Unix(100, 0)), next()))
	extend(t, dir, "a", "more\n")
	check(t, next())
}

func TestALaterRunSeesAnEditInTheMiddleOfALargeFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := write(t, dir, "a", largeText())
	b := newBatches(t, file.Spout{Path: topology.Glob(path)})
	b.run(-1)
	extend(t, dir, "a", "more\n")
	b.want("more")
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
	b.want()
	overwrite(t, path, "y", 24<<20)
	if got := b.run(1); len(got) != 1 {
		t.Error("the file was taken to be unchanged")
	}
}

func TestAHalfWrittenLastLineIsLeftForALaterRun(t *testing.T) {
	for _, spout := range []file.Spout{{}, {Format: file.CSV, Header: new(false), Fields: []string{"line"}}, {RecordStart: "^"}} {
		for added, want := range map[string]string{"": "one tw", "\n": "one tw", "\r\n": "one tw", "o\n": "one"} {
			dir, run := t.TempDir(), jobtest.NewRun()
			spout.Path = topology.Glob(write(t, dir, "a", "one\ntw"))
			tasks := spouttest.Open(t, spout, run, 3)
			extend(t, dir, "a", added)
			var got []string
			for _, task := range tasks {
				emits, err := task.Drain()
				check(t, err)
				got = append(got, texts(emits)...)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%+v gave %q after %q was appended", spout, got, added)
			}
		}
	}
}

func TestARemovedFileIsNotWaitedFor(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	path := write(t, dir, "a", "one\n")
	task := spouttest.Open(t, file.Spout{Path: topology.Glob(path)}, run, 1)[0]
	check(t, os.Remove(path))
	wantFatal(t, task.Next(), path+" has been removed")
	write(t, dir, "other", "")
	_, err := read(path, 1, jobtest.In(run), jobtest.Restarted())
	wantFatal(t, err, "the files must stay")
}
