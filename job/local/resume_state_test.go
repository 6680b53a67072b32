package local_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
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
