package local_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// runUntil runs a job on a state folder until stop is closed, and then drains it.
func runUntil(t *testing.T, b *topology.Builder, state string, stop <-chan struct{}) error {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler), Drain: stop, StateDir: state})
	return err
}

func TestWindowsOverAQuietFileCloseInTheNextRun(t *testing.T) {
	t.Parallel()
	state, path := t.TempDir(), filepath.Join(t.TempDir(), "in.jsonl")
	if err := os.WriteFile(path, []byte(`{"ts":5000}`+"\n"+`{"ts":65000}`+"\n"+`{"ts":125000}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// run stops once a component has emitted so many tuples, and returns a time from each.
	run := func(idle time.Duration, watched, field string, tuples int) (seconds []int64) {
		b, stop := topology.New("quiet"), make(chan struct{})
		b.UseSpout("in", file.Spout{Path: topology.Glob(path), Format: "jsonl", Fields: []string{"ts"}, Follow: true}).
			EventTime(topology.EventTime{Field: "ts", Idle: topology.Duration(idle)})
		b.UseBolt("minutes", window.Bolt{Span: window.Tumbling(time.Minute).By("ts")}).Global("in")
		b.BoltFunc("watch", func(in topology.Tuple, _ topology.Output) error {
			seconds = append(seconds, in.Time(field).Unix())
			if len(seconds) == tuples {
				close(stop)
			}
			return nil
		}).Global(watched)
		if err := runUntil(t, b, state, stop); err != nil {
			t.Fatal(err)
		}
		return seconds
	}
	run(time.Hour, "in", "ts", 3)
	if got := run(10*time.Millisecond, "minutes", "start", 2); !slices.Equal(got, []int64{0, 60}) {
		t.Fatalf("the windows start at %v", got)
	}
}

// keepingOne stores a value from its first run on, and tells what it finds there.
func keepingOne[V any](value V, found *V) *topology.Builder {
	b := topology.New("one")
	b.Spout("in", func(t topology.Task) (topology.Spout, error) { return topology.Items(t, []int{1}), nil }).Fields("n")
	b.Bolt("keep", func(t topology.Task) (topology.Bolt, error) {
		values := topology.NewState[V](t, "values")
		for _, stored := range values.All() {
			*found = stored
		}
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			values.Set(in, value)
			return nil
		}), nil
	}).Global("in").Stateful()
	return b
}

func TestARunWhoseTypeWouldLoseStateFailsAndLeavesTheFolderWhole(t *testing.T) {
	t.Parallel()
	type wide struct{ Total int64 }
	type narrow struct{ Total int8 }
	state, found := t.TempDir(), wide{}
	if err := runUntil(t, keepingOne(wide{30000}, &found), state, nil); err != nil {
		t.Fatal(err)
	}
	if err := runUntil(t, keepingOne(narrow{}, new(narrow)), state, nil); err == nil || !strings.Contains(err.Error(), "the field Total holds 30000") {
		t.Fatalf("got %v", err)
	}
	if err := runUntil(t, keepingOne(wide{}, &found), state, nil); err != nil || found.Total != 30000 {
		t.Fatalf("found %v, with the error %v", found, err)
	}
}

func TestARunStoresItsStateAgainWhenItsFilesAreLost(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	var lost []string
	var counted int
	// run counts until done says so, and returns the count that it started with.
	run := func(done func() bool) (first int) {
		b, stop := topology.New("count"), make(chan struct{})
		b.Config.CheckpointInterval = topology.Duration(10 * time.Millisecond)
		b.UseSpout("in", sequence.Spout{Rate: 500})
		b.Bolt("count", func(task topology.Task) (topology.Bolt, error) {
			count, end := topology.NewState[int](task, "count"), sync.OnceFunc(func() { close(stop) })
			for _, stored := range count.All() {
				first = stored
			}
			return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
				*count.At(in)++
				counted, _ = count.Get(in)
				if done() {
					end()
				}
				return nil
			}), nil
		}).Global("in").Stateful()
		must(t, runUntil(t, b, state, stop))
		return first
	}
	run(func() bool {
		manifest, _ := os.ReadFile(filepath.Join(state, "gale-state.json"))
		committed := func(path string) bool {
			return strings.Contains(string(manifest), strings.TrimSuffix(filepath.Base(path), ".segment"))
		}
		if lost != nil {
			return !slices.ContainsFunc(lost, committed)
		}
		for _, path := range glob(t, state, "*.segment") {
			if committed(path) && os.Remove(path) == nil {
				lost = append(lost, path)
			}
		}
		return false
	})
	want := counted
	if got := run(func() bool { return true }); got != want {
		t.Errorf("the count is %d, not %d", got, want)
	}
}
