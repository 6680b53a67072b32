package file_test

import (
	"errors"
	"fmt"
	"log/slog"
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

// tail is a following spout through its restarts, and the folder that it looks at.
type tail struct {
	t     spouttest.T
	dir   string
	spout file.Spout
	run   *jobtest.Run
	task  *jobtest.SpoutDriver
}

func newTail(t spouttest.T, dir, pattern string, spout file.Spout) *tail {
	spout.Path, spout.Follow = topology.Glob(dir+"/"+pattern), true
	l := &tail{t: t, dir: dir, spout: spout, run: jobtest.NewRun()}
	l.restart()
	t.Cleanup(func() { l.task.Close() })
	return l
}

func (l *tail) restart() {
	var err error
	if l.task != nil {
		check(l.t, l.task.Close())
	}
	l.task, err = jobtest.UseSpout(l.spout, jobtest.In(l.run), jobtest.Logger(slog.New(slog.DiscardHandler)))
	check(l.t, err)
}

func (l *tail) save() {
	_, err := l.task.SavePositions()
	check(l.t, errors.Join(err, l.task.AckAll()))
}

// after lets time pass, and returns the first value of each tuple.
func (l *tail) after(pause time.Duration) (values []string) {
	for _, step := range []time.Duration{time.Second, pause, time.Second} {
		l.task.Advance(step)
		emits, err := l.task.Poll()
		check(l.t, err)
		for _, e := range emits {
			values = append(values, e.Values[0].(string))
		}
	}
	return values
}

func (l *tail) want(pause time.Duration, want ...string) {
	l.t.Helper()
	if got := l.after(pause); !slices.Equal(got, want) {
		l.t.Fatalf("got %q, want %q; the errors are %v", got, want, l.task.Reported())
	}
}

func (l *tail) append(name, text string) {
	f, err := os.OpenFile(l.dir+"/"+name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(l.t, err)
	_, err = f.WriteString(text)
	check(l.t, errors.Join(err, f.Close()))
}

func (l *tail) rename(from, to string) { check(l.t, os.Rename(l.dir+"/"+from, l.dir+"/"+to)) }
func (l *tail) remove(name string)     { check(l.t, os.Remove(l.dir+"/"+name)) }
func (l *tail) truncate(name string)   { check(l.t, os.Truncate(l.dir+"/"+name, 0)) }

func (l *tail) copy(from, to string) {
	data, err := os.ReadFile(l.dir + "/" + from)
	check(l.t, err)
	write(l.t, l.dir, to, string(data))
}

func TestFollowsEachRecordOnceThroughRotationsAndCrashes(t *testing.T) {
	t.Parallel()
	parent := t.TempDir() // on disk, where a deleted file's inode is soon used again
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		spout, header, form := file.Spout{}, "", "%s\n"
		switch rapid.IntRange(0, 5).Draw(t, "format") {
		case 1:
			spout, form = file.Spout{Format: file.JSONL, Fields: []string{"id"}}, "{\"id\":%q}\n"
		case 2:
			spout, header, form = file.Spout{Format: file.CSV, Fields: []string{"id"}}, "id,note\n", "%s,\"a\nb\"\n"
		case 3:
			spout, form = file.Spout{Format: file.JSON, Fields: []string{"id"}}, "[{\n\"id\":%q\n}]"
		case 4:
			spout, form = file.Spout{Format: file.CSV, Fields: []string{"id"}, Encoding: "latin1"}, "id,\xe9\n%[1]s,\xe9\n"
		case 5:
			spout = file.Spout{RecordStart: `^\d`}
		}
		write(t, dir, "app.log", header)
		l := newTail(t, dir, rapid.SampledFrom([]string{"app.log", "*.log", "app.log*"}).Draw(t, "pattern"), spout)
		var want, kept, unsaved, rotated []string
		unwritten := ""
		// The spout may run, save and crash between any two steps of a rotation.
		meanwhile := func() {
			for range rapid.SampledFrom([]int{0, 0, 1, 2, 5}).Draw(t, "calls") {
				l.task.Advance(100 * time.Millisecond)
				check(t, l.task.Next())
			}
			for _, e := range l.task.Take() {
				unsaved = append(unsaved, e.Values[0].(string))
			}
			if rapid.Bool().Draw(t, "save") {
				l.save()
				kept, unsaved = append(kept, unsaved...), nil
			}
			if len(l.task.Rejected())+len(l.task.Reported()) > 0 {
				t.Fatalf("it rejected %v and reported %v", l.task.Rejected(), l.task.Reported())
			}
			if rapid.IntRange(0, 5).Draw(t, "crash") == 2 {
				l.restart()
				unsaved = nil
			}
		}
		flush := func() { l.append("app.log", unwritten); unwritten = "" }
		shift := func(t *rapid.T) {
			if len(rotated) == 3 {
				t.Skip()
			}
			flush()
			for i, ext := range slices.Backward(rotated) {
				l.rename(fmt.Sprint("app.log.", i+1, ext), fmt.Sprint("app.log.", i+2, ext))
				meanwhile()
			}
			rotated = slices.Insert(rotated, 0, "")
		}
		t.Repeat(map[string]func(*rapid.T){
			"": func(*rapid.T) { meanwhile() },
			"write": func(t *rapid.T) {
				for range rapid.IntRange(1, 3).Draw(t, "records") {
					want = append(want, fmt.Sprint(len(want), strings.Repeat("x", rapid.SampledFrom([]int{0, 0, 0, 3000}).Draw(t, "size"))))
					unwritten += fmt.Sprintf(form, want[len(want)-1])
				}
				n := len(unwritten) - rapid.IntRange(0, min(9, len(unwritten))).Draw(t, "held back")
				l.append("app.log", unwritten[:n])
				unwritten = unwritten[n:]
			},
			"rename": func(t *rapid.T) {
				shift(t)
				l.rename("app.log", "app.log.1")
				meanwhile()
				l.append("app.log", header)
			},
			"copy and truncate": func(t *rapid.T) {
				shift(t)
				l.copy("app.log", "app.log.1")
				meanwhile()
				l.truncate("app.log")
				meanwhile()
				l.append("app.log", header)
			},
			"compress": func(t *rapid.T) {
				if len(rotated) == 0 || rotated[0] != "" {
					t.Skip()
				}
				l.copy("app.log.1", "app.log.1.gz")
				meanwhile()
				l.remove("app.log.1")
				rotated[0] = ".gz"
			},
		})
		flush()
		got := slices.Concat(kept, unsaved, l.after(time.Second), l.after(2*time.Hour))
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("got %.4q, want %.4q", got, want)
		}
	})
}

func TestALastLineWaitsForItsEndOrForARotation(t *testing.T) {
	l := newTail(t, t.TempDir(), "app.log", file.Spout{})
	l.append("app.log", "one\r\ntw")
	l.want(time.Hour, "one")
	l.append("app.log", "o\nthr")
	l.rename("app.log", "app.log.old")
	l.want(20*time.Second, "two")
	l.append("app.log.old", "ee")
	l.append("app.log", "four\n")
	l.want(0, "four")
	l.want(5*time.Second, "three")
}

func TestALastLineCanBeTakenAsWhole(t *testing.T) {
	l := newTail(t, t.TempDir(), "*", file.Spout{LastLineAfter: topology.Duration(time.Minute)})
	l.append("a", "one")
	l.want(0)
	l.want(time.Minute, "one")
	l.append("a", "\ntwo\n")
	l.want(0, "two")

	l = newTail(t, t.TempDir(), "*", file.Spout{Format: file.JSONL, Fields: []string{"id"}})
	l.append("a", `{"id":"one"}`)
	l.want(0, "one")
	l.save()
	l.restart()
	l.append("a", "\nbad\n{\"id\"")
	l.want(time.Hour)
	if got := l.task.Rejected(); len(got) != 1 || !strings.Contains(got[0].Cause.Error(), "a, line 2: ") {
		t.Errorf("it rejected %v", got)
	}
}

func TestEarlierRotationsAndOtherFilesAreNotRead(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"app.log", "app.log.1", "app.log.lock", "app-2.log"} {
		write(t, dir, name, name+"\n")
	}
	l := newTail(t, dir, "app.log", file.Spout{})
	l.want(time.Hour, "app.log")
	l.save()
	l.copy("app.log.1", "app.log.2.gz")
	l.rename("app.log", "app.log.1")
	l.restart()
	l.want(time.Hour)
}

func TestNewFilesAreReadWhateverTheyHold(t *testing.T) {
	l := newTail(t, t.TempDir(), "*.txt", file.Spout{})
	for _, name := range []string{"a.txt", "b.txt"} {
		l.append(name, "same\n")
		l.want(0, "same")
	}
	l.remove("a.txt")
	l.append("c.txt", "same\n")
	l.want(0, "same")
	l.append("c-2.txt", "same\n")
	l.want(time.Minute, "same")
	l.remove("b.txt")
	l.remove("c.txt")
	l.remove("c-2.txt")
	l.want(time.Hour)
	if positions, err := l.task.SavePositions(); err != nil || strings.Contains(fmt.Sprint(positions), ".txt") {
		t.Errorf("the positions are %v, %v", positions, err)
	}
}

func TestACopyThatLacksTheLastLinesIsNotReadAgain(t *testing.T) {
	for _, name := range []string{"app.log.1", "app.log.1.gz"} {
		l := newTail(t, t.TempDir(), "app.log", file.Spout{})
		l.append("app.log", "one\n")
		l.copy("app.log", name)
		l.append("app.log", "two\n")
		l.want(0, "one", "two")
		l.save()
		l.truncate("app.log")
		l.append("app.log", "three, which is longer\n")
		l.restart()
		l.want(time.Hour, "three, which is longer")
	}
}

func TestATruncationInTheMidstOfReading(t *testing.T) {
	t.Parallel()
	l, text := newTail(t, t.TempDir(), "app.log", file.Spout{}), numbered(30_000)
	l.append("app.log", text)
	l.task.Advance(time.Second)
	check(t, l.task.Next())
	l.copy("app.log", "app.log.1")
	l.truncate("app.log")
	later := strings.ReplaceAll(text, "\n", "b\n")
	l.append("app.log", later)
	if got := l.after(0); !slices.Equal(got, strings.Fields(text+later)) {
		t.Errorf("got %d lines", len(got))
	}
}

func TestAWriterThatKeepsItsOffsetLeavesNoZeros(t *testing.T) {
	l := newTail(t, t.TempDir(), "app.log", file.Spout{})
	l.append("app.log", "one\n")
	l.want(0, "one")
	write(t, l.dir, "app.log", "\x00\x00\x00\x00two\n")
	l.want(0, "two")
}

func TestAnOpenFileIsReadAfterItIsDeleted(t *testing.T) {
	l := newTail(t, t.TempDir(), "app.log", file.Spout{})
	l.append("app.log", "one\n")
	l.want(0, "one")
	l.append("app.log", "two\n")
	l.remove("app.log")
	l.append("app.log", "three\n")
	l.want(0, "two", "three")
}

func TestLinesThatWentUnreadAreReported(t *testing.T) {
	l := newTail(t, t.TempDir(), "*.log", file.Spout{})
	l.append("done.log", "one\n")
	l.want(0, "one")
	l.append("app.log", "two\nthree\n")
	l.task.Advance(time.Second)
	check(t, l.task.Next())
	l.save()
	l.remove("done.log")
	l.remove("app.log")
	l.restart()
	l.want(time.Hour)
	if got := fmt.Sprint(l.task.Reported()); !strings.Contains(got, "app.log was deleted, truncated or moved away before it was read beyond line 1") || strings.Contains(got, "done.log") {
		t.Errorf("it reported %s", got)
	}
}

func TestAGzippedFileIsReadAsItArrives(t *testing.T) {
	t.Parallel()
	l, text := newTail(t, t.TempDir(), "*", file.Spout{}), numbered(20_000)
	packed, err := os.ReadFile(write(t, t.TempDir(), "a.gz", strings.TrimSpace(text)))
	check(t, err)
	var got []string
	for part := range slices.Chunk(packed, len(packed)/3) {
		l.append("a.gz", string(part))
		got = append(got, l.after(0)...)
	}
	if !slices.Equal(got, strings.Fields(text)) || len(l.task.Reported()) > 0 {
		t.Errorf("got %d lines, and %v", len(got), l.task.Reported())
	}
}

func TestABadFileOrQuoteHoldsUpNothingElse(t *testing.T) {
	l := newTail(t, t.TempDir(), "*", table(""))
	l.append("a", "id;n\nx;1\n")
	l.append("b", "id,n\n\"open,1\ny,2\n")
	l.want(0)
	l.want(time.Minute, "y")
	if errs := l.task.Reported(); len(errs) == 0 || topology.IsFatal(errs[0]) || !strings.Contains(errs[0].Error(), `set delimiter: ";"`) || len(l.task.Rejected()) != 1 {
		t.Errorf("it reported %v and rejected %v", errs, l.task.Rejected())
	}
	write(t, l.dir, "a", "id,n\nx,1\n")
	l.want(0, "x")
}

func TestACopyThatInheritsTheInodeOfAnEmptyFileIsReadOnce(t *testing.T) {
	l := newTail(t, t.TempDir(), "app.log", file.Spout{})
	l.append("app.log", "")
	l.want(0)
	l.save()
	l.rename("app.log", "app.log.1")
	l.append("app.log", "one\n")
	l.copy("app.log", "app.log.1")
	l.restart()
	l.want(0, "one")
	l.truncate("app.log")
	l.want(time.Hour)
}

func TestAFileThatIsReplacedByALongerCopyIsContinued(t *testing.T) {
	l := newTail(t, t.TempDir(), "*.jsonl", file.Spout{})
	for _, text := range []string{"one", "one\ntwo"} {
		l.append(".copy", text+"\n")
		l.rename(".copy", "a.jsonl")
		l.want(time.Hour, text[len(text)-3:])
	}
}

func TestAFolderToFollowMustExist(t *testing.T) {
	dir := t.TempDir()
	newTail(t, dir, "*/app.log", file.Spout{}).want(0)
	for task := range 2 {
		_, err := jobtest.UseSpout(file.Spout{Path: topology.Glob(dir + "/none/*/app.log"), Follow: true}, jobtest.AsTask(task, 2))
		wantFatal(t, err, dir+"/none: no such file")
		wantFatal(t, err, "must be shared by all nodes")
	}
}

func TestAFolderToFollowMustBeShared(t *testing.T) {
	run := jobtest.NewRun()
	open := func(node string, task int) (*jobtest.SpoutDriver, error) {
		t.Chdir(node)
		return jobtest.UseSpout(file.Spout{Path: "*.log", Follow: true}, jobtest.In(run), jobtest.AsTask(task, 2))
	}
	first, other := t.TempDir(), t.TempDir()
	write(t, first, "a.log", "one\n")
	write(t, other, "a.log", "its own\n")
	reader, err := open(first, 0)
	check(t, err)
	l := &tail{t: t, dir: first, task: reader}
	l.append("b.log", "two\n")
	if got := l.after(0); len(got) != 2 {
		t.Fatalf("got %q", got)
	}
	l.save()
	check(t, reader.Close())
	for task := range 2 {
		_, err = open(other, task)
		wantFatal(t, err, "must be shared by all nodes")
	}

	// Some mounts give a folder another inode on each machine, and all the files of one may have gone.
	l.remove("a.log")
	l.remove("b.log")
	withFirstFile, withLaterFile := t.TempDir(), t.TempDir()
	write(t, withFirstFile, "a.log.1", "one\nmore\n")
	write(t, withLaterFile, "b.log", "two\n")
	for _, node := range []string{first, withFirstFile, withLaterFile} {
		for task := range 2 {
			d, err := open(node, task)
			check(t, err)
			check(t, d.Close())
		}
	}
}
