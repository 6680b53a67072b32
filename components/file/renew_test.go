package file_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// batches stands in for local runs with one state folder.
type batches struct {
	t      rapid.TB
	spout  file.Spout
	stored topology.Stored
}

func newBatches(t rapid.TB, spout file.Spout) *batches {
	return &batches{t, spout, topology.Stored{Agreed: map[string]string{}, Positions: map[string]string{}}}
}

// run returns the first field of each record. It stops after so many calls to Next, if that is not negative.
func (b *batches) run(calls int) (values []string) {
	check(b.t, b.spout.Renew(b.stored))
	run := jobtest.NewRun()
	d, err := jobtest.Spout(func(task topology.Task) (topology.Spout, error) {
		for key, value := range b.stored.Agreed {
			if _, err := task.Agree(key, value); err != nil {
				return nil, err
			}
		}
		return b.spout.OpenSpout(task)
	}, jobtest.In(run), jobtest.Fields("line"))
	check(b.t, err)
	defer d.Close()
	for ; calls != 0 && !errors.Is(err, topology.ErrEnd); calls-- {
		err = d.Next()
		if !errors.Is(err, topology.ErrEnd) {
			check(b.t, err)
		}
	}
	positions, err := d.SavePositions()
	check(b.t, err)
	maps.Copy(b.stored.Positions, positions)
	for _, e := range d.Take() {
		values = append(values, e.Values[0].(string))
	}
	return values
}

func (b *batches) want(want ...string) {
	b.t.Helper()
	if got := b.run(-1); !slices.Equal(got, want) {
		b.t.Fatalf("got %q, want %q", got, want)
	}
}

// extend appends text to a file, as another member if that is gzipped.
func extend(t rapid.TB, dir, name, text string) {
	added, err := os.ReadFile(write(t, dir, "."+name, text))
	check(t, err)
	f, err := os.OpenFile(dir+"/"+name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(t, err)
	_, err = f.Write(added)
	check(t, errors.Join(err, f.Close()))
}

func TestLaterRunsReadEachNewRecordOnce(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		spout, header := file.Spout{Path: topology.Glob(dir + "/*")}, ""
		if rapid.Bool().Draw(t, "csv") {
			spout.Format, spout.Fields, header = file.CSV, []string{"line"}, "line\n"
		}
		b := newBatches(t, spout)
		write(t, dir, "a", header)
		var got, want []string
		complete := false
		for step := range rapid.IntRange(1, 15).Draw(t, "steps") {
			name := rapid.SampledFrom([]string{"a", "b", "c.gz"}).Draw(t, "name")
			switch action := rapid.IntRange(0, 5).Draw(t, "action"); {
			case action == 0:
				got, complete = append(got, b.run(-1)...), true
				continue
			case action == 1:
				got = append(got, b.run(rapid.IntRange(0, 4).Draw(t, "calls"))...)
				continue
			case action == 2:
				check(t, ignoreMissing(os.Rename(dir+"/"+name, fmt.Sprint(dir, "/", step, name))))
			case action == 3 && complete:
				check(t, ignoreMissing(os.Remove(dir+"/"+name)))
			}
			text := ""
			if _, err := os.Stat(dir + "/" + name); err != nil {
				text = header
			}
			for range rapid.IntRange(1, 4).Draw(t, "records") {
				want = append(want, fmt.Sprint("record ", len(want)))
				text += want[len(want)-1] + "\n"
			}
			extend(t, dir, name, text)
			complete = false
		}
		got = append(got, b.run(-1)...)
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func ignoreMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func TestALastLineIsReadAgainOnlyIfItHasGrown(t *testing.T) {
	for _, name := range []string{"a", "a.gz"} {
		dir := t.TempDir()
		b := newBatches(t, file.Spout{Path: topology.Glob(dir + "/" + name)})
		extend(t, dir, name, "one\ntwo")
		b.want("one", "two")
		extend(t, dir, name, "\nthr")
		b.want("thr")
		extend(t, dir, name, "ee\nfour\n")
		b.want("three", "four")
		b.want()
	}
}

func TestALaterRunKnowsAFileByWhatItHolds(t *testing.T) {
	dir, aside := t.TempDir(), t.TempDir()
	b := newBatches(t, file.Spout{Path: topology.Glob(dir + "/*")})
	a := write(t, dir, "a", "one\n")
	write(t, dir, "b", "two\n")
	b.want("one", "two")

	check(t, os.Rename(dir+"/b", aside+"/b"))
	check(t, os.Chtimes(write(t, dir, "a", "uno\n"), time.Time{}, time.Unix(1, 0)))
	b.want("uno")
	check(t, errors.Join(os.Rename(aside+"/b", dir+"/b"), os.Chtimes(a, time.Time{}, time.Unix(2, 0))))
	b.want()

	write(t, dir, "c", "three\nfour\n")
	b.run(1)
	check(t, os.Remove(dir+"/c"))
	if err := b.spout.Renew(b.stored); err == nil || !strings.Contains(err.Error(), "had not read all of it") {
		t.Errorf("got %v", err)
	}
}

func TestEachRecordOfLaterRunsIsInOneWindowResult(t *testing.T) {
	dir, state := t.TempDir(), t.TempDir()
	run := func(text string, want ...string) {
		t.Helper()
		extend(t, dir, "a", text)
		var mu sync.Mutex
		var got []string
		b := topology.New("windows")
		b.UseSpout("in", file.Spout{Path: topology.Glob(dir + "/a"), Format: file.JSONL, Fields: []string{"ts"}}).EventTime(topology.EventTime{Field: "ts"})
		b.UseBolt("counts", window.Bolt{Span: window.Tumbling(time.Second).By("ts")}).Global("in")
		b.BoltFunc("out", func(in topology.Tuple, _ topology.Output) error {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, fmt.Sprint(in.Time("start").Unix(), ":", in.Int("count")))
			return nil
		}).Shuffle("counts")
		built, err := b.Build()
		check(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		result, err := local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler), StateDir: state})
		if err != nil || result.Dead > 0 || !slices.Equal(got, want) {
			t.Fatalf("got %q and %d dead letters (%v), want %q", got, result.Dead, err, want)
		}
	}
	run(`{"ts":100}`+"\n"+`{"ts":1100}`+"\n", "0:1", "1:1")
	run("")
	run(`{"ts":1200}`+"\n"+`{"ts":1300}`+"\n"+`{"ts":2100}`+"\n", "1:2", "2:1")
}
