package file_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/spouttest"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFatal(t *testing.T, err error, want string) {
	t.Helper()
	if !topology.IsFatal(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a fatal error with %q", err, want)
	}
}

// write saves a file, gzipped if its name says so, and returns its path.
func write(t rapid.TB, dir, name, content string) string {
	t.Helper()
	data := []byte(content)
	if strings.HasSuffix(name, ".gz") {
		var buf bytes.Buffer
		w := gzip.NewWriter(&buf)
		_, err := w.Write(data)
		check(t, errors.Join(err, w.Close()))
		data = buf.Bytes()
	}
	path := filepath.Join(dir, name)
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)))
	return path
}

func utf16(t rapid.TB, order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	check(t, err)
	return encoded
}

func numbered(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%06d\n", i)
	}
	return text.String()
}

// read returns the lines that some tasks emit, one task after another.
func read(pattern string, tasks int, options ...jobtest.Option) (lines []string, err error) {
	run := jobtest.NewRun()
	for i := range tasks {
		task, err := jobtest.UseSpout(file.Spout{Path: topology.Glob(pattern)}, append([]jobtest.Option{jobtest.In(run), jobtest.AsTask(i, tasks)}, options...)...)
		if err != nil {
			return lines, err
		}
		emits, err := task.Drain()
		for _, e := range emits {
			lines = append(lines, e.Values[0].(string))
		}
		if err := errors.Join(err, task.Close()); err != nil {
			return lines, err
		}
	}
	return lines, nil
}

func wantLines(t *testing.T, pattern string, want ...string) {
	t.Helper()
	if got, err := read(pattern, 3); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s gave %.40q, %v; want %.40q", pattern, got, err, want)
	}
}

// saveSomehow writes lines in one of the ways that editors do.
func saveSomehow(t *rapid.T, dir string, n int, lines []string) {
	ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
	text := strings.Join(lines, ending)
	if len(lines) > 0 && (lines[len(lines)-1] == "" || rapid.Bool().Draw(t, "last newline")) {
		text += ending
	}
	forms := []string{text, text, "\ufeff" + text, utf16(t, unicode.LittleEndian, text), utf16(t, unicode.BigEndian, text)}
	ext := rapid.SampledFrom([]string{".txt", ".txt", ".gz"}).Draw(t, "extension")
	write(t, dir, fmt.Sprint(n, ext), forms[rapid.IntRange(0, len(forms)-1).Draw(t, "form")])
}

func TestEachLineOnceThroughRestarts(t *testing.T) {
	t.Parallel()
	parent := memoryDir(t)
	line := rapid.StringOfN(rapid.RuneFrom([]rune("ab \té😀\ufffd")), 0, 30, -1)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		var want, got []string
		for n := range rapid.IntRange(1, 4).Draw(t, "files") {
			size := rapid.SampledFrom([]int{0, 1, 3, 20, 60}).Draw(t, "size")
			lines := rapid.SliceOfN(line, size, size).Draw(t, "lines")
			saveSomehow(t, dir, n, lines)
			want = append(want, lines...)
		}
		for _, v := range spouttest.ReadWithRestarts(t, file.Spout{Path: topology.Glob(dir + "/*")}, 7) {
			got = append(got, v.(string))
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestTasksShareASmallFile(t *testing.T) {
	spout := file.Spout{Path: topology.Glob(write(t, t.TempDir(), "a", numbered(10)))}
	for i, task := range spouttest.Open(t, spout, jobtest.NewRun(), 5) {
		if emits, err := task.Drain(); err != nil || len(emits) == 0 {
			t.Errorf("task %d emitted %d lines, %v", i, len(emits), err)
		}
	}
}

func TestMoreTasksThanSplits(t *testing.T) {
	t.Parallel()
	want := numbered(500)
	if got, err := read(write(t, t.TempDir(), "a", want), 260); err != nil || !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("got %d lines, %v", len(got), err)
	}
}

func TestResumesFarIntoAGzippedFileInShortCalls(t *testing.T) {
	t.Parallel()
	spout, run := file.Spout{Path: topology.Glob(write(t, t.TempDir(), "a.gz", numbered(40_001)))}, jobtest.NewRun()
	first := spouttest.Open(t, spout, run, 1)[0]
	for range 40_000 {
		check(t, first.Next())
	}
	positions, err := first.SavePositions()
	check(t, errors.Join(err, first.AckAll()))
	if len(positions) != 1 {
		t.Errorf("one file has the positions %v", positions)
	}
	second := spouttest.Open(t, spout, run, 1)[0]
	check(t, second.Next())
	if len(second.Take()) != 0 {
		t.Error("one call skipped every line")
	}
	if emits, err := second.Poll(); !errors.Is(err, topology.ErrEnd) || fmt.Sprint(jobtest.Values(emits)) != "[[040000]]" {
		t.Errorf("got %d lines, %v", len(emits), err)
	}
}

func TestLongLines(t *testing.T) {
	t.Parallel()
	dir, longest := t.TempDir(), strings.Repeat("x", file.MaxLine)
	wantLines(t, write(t, dir, "fits", "\ufeff"+longest+"\r\nb"), longest, "b")
	for _, excess := range []string{"x", strings.Repeat("x", 1<<20)} {
		path := write(t, dir, "long", "a\n"+longest+excess+"\nb\n")
		readAll(t, file.Spout{Path: topology.Glob(path)}, 2).want(t, "[[a] [b]]", "long, line 2: the line is longer")
	}
}

func TestDamagedTextIsFatal(t *testing.T) {
	dir, good := t.TempDir(), numbered(5000)
	wide := utf16(t, unicode.LittleEndian, good)
	for _, c := range [][3]string{
		{"surrogate", wide + "\x00\xd8a\x00\n\x00", "surrogate, line 5001: the file starts as UTF-16"},
		{"odd", wide + "a", "odd, line 5001: the file starts as UTF-16"},
	} {
		_, err := read(write(t, dir, c[0], c[1]), 3)
		wantFatal(t, err, c[2])
	}

	cut := write(t, dir, "cut.gz", good)
	check(t, os.Truncate(cut, 2000))
	lines, err := read(cut, 1)
	wantFatal(t, err, fmt.Sprintf("cut.gz, line %d: unexpected EOF", len(lines)+1))
	if !strings.HasPrefix(good, strings.Join(lines, "\n")+"\n") {
		t.Errorf("emitted part of a line: %q", lines[len(lines)-1])
	}

	check(t, os.WriteFile(cut, []byte(good), 0o644))
	_, err = read(cut, 1)
	wantFatal(t, err, "cannot be gunzipped")

	_, err = read(write(t, dir, "book.xlsx", "PK\x03\x04"), 1)
	wantFatal(t, err, "a spreadsheet")
}

func TestPaths(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a1", "a[1]", ".hidden", "sub/inner"} {
		write(t, dir, name, name)
	}
	wantLines(t, dir+"/a[1]", "a[1]")
	wantLines(t, dir+"/*", "a1", "a[1]")
	wantLines(t, dir+"/.*", ".hidden")
	failures := map[string]string{
		dir + "/none":  "cannot read " + dir + "/none: no such file",
		dir + "/*.txt": "nothing matches " + dir + "/*.txt",
		dir + "/s*":    "nothing matches",
		dir + "/sub":   dir + "/sub is a folder",
		dir + "/[":     "nor a valid pattern",
		os.DevNull:     "only regular files",
	}
	for pattern, want := range failures {
		_, err := read(pattern, 1)
		wantFatal(t, err, want)
	}
}

func TestInputIsFrozenForTheRun(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	path := write(t, dir, "a", "one\n")
	early := spouttest.Open(t, file.Spout{Path: topology.Glob(dir + "/*")}, run, 1)[0]

	write(t, dir, "a", "one\ntwo\n")
	write(t, dir, "b", "three\n")
	if got, err := read(dir+"/*", 2, jobtest.In(run)); err != nil || !slices.Equal(got, []string{"one"}) {
		t.Errorf("got %q, %v", got, err)
	}

	check(t, os.Truncate(path, 2))
	_, err := early.Drain()
	wantFatal(t, err, "has shrunk")
	_, err = read(dir+"/*", 1, jobtest.In(run))
	wantFatal(t, err, "has 2 bytes, but had 4")
}

func TestInputMustBeShared(t *testing.T) {
	hasFile, lacksFile := t.TempDir(), t.TempDir()
	write(t, hasFile, "a", "one")
	for _, nodes := range [][]string{{hasFile, lacksFile}, {lacksFile, hasFile}} {
		run := jobtest.NewRun()
		for _, node := range nodes {
			t.Chdir(node)
			if _, err := read("a", 1, jobtest.In(run), jobtest.Workers(2)); node == hasFile {
				check(t, err)
			} else {
				wantFatal(t, err, "must be shared by all nodes")
			}
		}
	}
}

func TestRateIsOverAllTasks(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"shared.txt", "for-one-task.gz"} {
		spout := file.Spout{Path: topology.Glob(write(t, dir, name, numbered(2000))), Rate: 100}
		spouttest.CheckRate(t, spouttest.Open(t, spout, jobtest.NewRun(), 5), spout.Rate)
	}
}

func TestAnUpdateResumesOnlyTheSamePath(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	old := write(t, dir, "old", numbered(1000))
	task := spouttest.Open(t, file.Spout{Path: topology.Glob(old)}, run, 1)[0]
	for range 600 {
		check(t, task.Next())
	}
	_, err := task.SavePositions()
	check(t, errors.Join(err, task.AckAll()))

	_, err = read(dir+"/new", 2, jobtest.In(run))
	wantFatal(t, err, "no such file")
	for path, want := range map[string]int{write(t, dir, "new", numbered(700)): 700, old: 400} {
		if got, err := read(path, 2, jobtest.In(run)); err != nil || len(got) != want {
			t.Errorf("%s gave %d lines, %v; want %d", path, len(got), err, want)
		}
	}
}

// watchedSpout records what a file spout says of its splits: +file for Reading, and -file for Idle.
type watchedSpout struct {
	file.Spout
	events *[]string
}

type watchedTask struct {
	topology.Task
	events *[]string
}

func (s watchedSpout) OpenSpout(task topology.Task) (topology.Spout, error) {
	return s.Spout.OpenSpout(watchedTask{task, s.events})
}

func (t watchedTask) Reading(split string) { *t.events = append(*t.events, "+"+filepath.Base(split)) }
func (t watchedTask) Idle(split string)    { *t.events = append(*t.events, "-"+filepath.Base(split)) }

func TestEachFileIsOneSplitOfEventTime(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b", "c"} {
		write(t, dir, name, name+"1\n"+name+"2\n")
	}
	for i, want := range []string{"+a +b +a a1 a2 -a +b b1 -b", "+b +c +b b2 -b +c c1 c2 -c"} {
		var events []string
		task, err := jobtest.UseSpout(watchedSpout{file.Spout{Path: topology.Glob(dir + "/*")}, &events}, jobtest.AsTask(i, 2))
		for err == nil {
			err = task.Next()
			for _, e := range task.Take() {
				events = append(events, e.Values[0].(string))
			}
		}
		if got := strings.Join(events, " "); got != want || !errors.Is(err, topology.ErrEnd) {
			t.Errorf("task %d: got %s, %v; want %s", i, got, err, want)
		}
	}
}
