package file_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func openSink(dir string, options ...jobtest.Option) (*jobtest.BoltDriver, error) {
	return jobtest.UseBolt(file.Bolt{Dir: topology.Path(dir)}, append(options, jobtest.From("in", "n", "a"))...)
}

func mustOpenSink(t *testing.T, dir string, options ...jobtest.Option) *jobtest.BoltDriver {
	t.Helper()
	bolt, err := openSink(dir, options...)
	check(t, err)
	t.Cleanup(func() { bolt.Close() })
	return bolt
}

func glob(t rapid.TB, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	check(t, err)
	return paths
}

// visible returns what a reader sees, and fails the test on an empty file or a torn line.
func visible(t rapid.TB, dir string) string {
	t.Helper()
	var all strings.Builder
	for _, path := range glob(t, dir+"/*.jsonl") {
		data, err := os.ReadFile(path)
		check(t, err)
		if len(data) == 0 {
			t.Fatalf("%s is empty", path)
		}
		for line := range strings.Lines(string(data)) {
			if !strings.HasSuffix(line, "\n") || !json.Valid([]byte(line)) {
				t.Fatalf("%s has the torn line %.80q", path, line)
			}
		}
		all.Write(data)
	}
	return all.String()
}

func records(ns ...int) string {
	var text strings.Builder
	for _, n := range ns {
		fmt.Fprintf(&text, `{"n":%d,"a":null}`+"\n", n)
	}
	return text.String()
}

func wantVisible(t *testing.T, dir, want string) {
	t.Helper()
	if got := visible(t, dir); got != want {
		t.Errorf("a reader sees\n%s\nwant\n%s", got, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	poll, deadline := time.NewTicker(5*time.Millisecond), time.After(jobtest.Patience)
	defer poll.Stop()
	for !done() {
		select {
		case <-poll.C:
		case <-deadline:
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func TestWritesJSONLines(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "out")
	bolt := mustOpenSink(t, dir)
	bolt.Feed(uint64(math.MaxUint64), "<a&b>")
	for _, bad := range []any{math.NaN(), math.Inf(1), "\xff", []string{"\xff"}, map[string]int{"\xff": 1}} {
		if err := bolt.Feed(0, bad).Wait(); err == nil || !strings.Contains(err.Error(), `field "a"`) || topology.IsTransient(err) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
	bolt.Feed(math.MinInt64, "é\"<\\\n")
	last := bolt.Feed(1.5, []any{true, []byte{0xff}, map[string]any{"t": time.Unix(0, 0)}})
	check(t, bolt.Finish())
	if last.Outcome() != jobtest.Acked {
		t.Errorf("the last tuple is %s", last.Outcome())
	}
	wantVisible(t, dir, `{"n":18446744073709551615,"a":"<a&b>"}
{"n":-9223372036854775808,"a":"é\"<\\\n"}
{"n":1.5,"a":[true,"/w==",{"t":"1970-01-01T00:00:00Z"}]}
`)
}

func TestLinesAppearUnaskedInOneFileThatIsNeverWrittenTo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	bolt := mustOpenSink(t, dir)
	check(t, bolt.Feed(1, nil).Wait())
	eventually(t, "the first line", func() bool { return visible(t, dir) == records(1) })
	reader, err := os.Open(glob(t, dir+"/*.jsonl")[0])
	check(t, err)
	defer reader.Close()

	check(t, bolt.Feed(2, nil).Wait())
	eventually(t, "the second line", func() bool { return visible(t, dir) == records(1, 2) })
	info, err := reader.Stat()
	check(t, err)
	if files := glob(t, dir+"/*.jsonl"); len(files) != 1 || info.Size() != int64(len(records(1))) {
		t.Errorf("there are %d files, and the open one has %d bytes", len(files), info.Size())
	}
}

func TestLaterFilesSortLaterAndNoneIsEmpty(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	// Every driver's clock starts at the same time, so for the later ones it has gone back.
	for n, in := range []*jobtest.Run{run, run, jobtest.NewRun(), jobtest.NewRun()} {
		bolt := mustOpenSink(t, dir, jobtest.In(in))
		check(t, errors.Join(bolt.Finish(), bolt.Advance(time.Hour/time.Duration(n+1))))
		bolt.Feed(2*n, nil)
		check(t, bolt.Finish())
		bolt.Feed(2*n+1, nil)
		check(t, bolt.Close())
	}
	wantVisible(t, dir, records(0, 1, 2, 3, 4, 5, 6, 7))
	if staged := glob(t, dir+"/.gale/*"); len(staged) != 3 {
		t.Errorf("three runs left %q", staged)
	}
}

func TestOutputMustBeShared(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	t.Chdir(dir)
	mustOpenSink(t, "out", jobtest.In(run), jobtest.AsTask(0, 3))
	mustOpenSink(t, "out", jobtest.In(run), jobtest.AsTask(1, 3))
	t.Chdir(t.TempDir()) // another node
	_, err := openSink("out", jobtest.In(run), jobtest.AsTask(2, 3))
	wantFatal(t, err, "must be shared by all nodes")
	_, err = openSink(write(t, dir, "plain", ""))
	wantFatal(t, err, "not a directory")
}

func TestAnOutageBlocksAndLosesNothing(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "out")
	bolt := mustOpenSink(t, dir)
	check(t, errors.Join(os.Rename(dir, dir+".away"), os.WriteFile(dir, nil, 0o644)))
	first := bolt.Feed(0, nil)
	if err := bolt.AwaitReport(); !topology.IsTransient(err) || !strings.Contains(err.Error(), dir) {
		t.Errorf("reported %v", err)
	}
	if err := bolt.Finish(); err == nil || first.Outcome() != jobtest.Held {
		t.Errorf("Finish returned %v with a tuple %s", err, first.Outcome())
	}

	const large = 8
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		for n := range large {
			bolt.Feed(n+1, strings.Repeat("x", 1<<20))
		}
	}()
	eventually(t, "more retries", func() bool { return len(bolt.Reported()) >= 5 })
	select {
	case <-fed:
		t.Error("the bolt buffered without bound")
	default:
	}
	check(t, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir), first.Wait()))
	<-fed
	check(t, bolt.Finish())
	if got := strings.Count(visible(t, dir), "\n"); got != 1+large {
		t.Errorf("wrote %d lines", got)
	}
}

func TestAnHeirShowsWhatACrashLeftHidden(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	name := "20200101T000000.000000Z-" + mustOpenSink(t, dir, jobtest.In(run)).Task().Run() + "-bolt-3"
	write(t, dir, name+".jsonl", records(1))
	write(t, dir, ".gale/"+name+".part", records(1, 2, 3)+"\x00\x00l}\n"+`{"n":5,`)
	write(t, dir, ".gale/."+name+".jsonl123", `{"n":1`)

	mustOpenSink(t, dir, jobtest.In(run), jobtest.AsTask(0, 2))
	wantVisible(t, dir, records(1))
	mustOpenSink(t, dir, jobtest.In(run), jobtest.AsTask(1, 2))
	wantVisible(t, dir, records(1, 2, 3))
	if staged := glob(t, dir+"/.gale/*"); len(staged) != 1 {
		t.Errorf("left %q", staged)
	}
}

func TestSalvageUnderALiveWriterLosesNothing(t *testing.T) {
	dir, run := t.TempDir(), jobtest.NewRun()
	old := mustOpenSink(t, dir, jobtest.In(run))
	check(t, errors.Join(old.Feed(1, nil).Wait(), old.Feed(2, nil).Wait()))
	mustOpenSink(t, dir, jobtest.In(run))
	check(t, errors.Join(old.Feed(3, nil).Wait(), old.Finish(), errors.Join(old.Reported()...)))
	got := visible(t, dir)
	for n := range 3 {
		if !strings.Contains(got, records(n+1)) {
			t.Errorf("%d is missing from\n%s", n+1, got)
		}
	}
}
