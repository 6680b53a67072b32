package local_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// tallies counts numbers, taken as times, in windows, joins each count to its sum, and writes the pairs to files.
type tallies struct {
	name, state, out string
	count            int64
	size             time.Duration
	tasks            int
	drop             []string
	// each is called with every number.
	each func()
}

const tallyKeys = 5

func newTallies(t *testing.T, count int64) tallies {
	return tallies{name: "tallies", state: t.TempDir(), out: t.TempDir(), count: count, size: 100 * time.Millisecond, tasks: 1, each: func() {}}
}

func (j tallies) run(ctx context.Context, drain <-chan struct{}) (local.Result, error) {
	b := topology.New(j.name)
	b.Config.CheckpointInterval = topology.Duration(10 * time.Millisecond)
	b.UseSpout("numbers", sequence.Spout{Count: &j.count, Rate: 10_000}).Parallelism(j.tasks).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("keyed", func(in topology.Tuple, out topology.Output) error {
		j.each()
		out.Emit(in.Int("n")%tallyKeys, in.Int("n"))
		return nil
	}).Shuffle("numbers").Fields("key", "ts").Parallelism(2)
	span := window.Tumbling(j.size).By("ts")
	b.UseBolt("counts", window.Bolt{Span: span}).ByFields("keyed", "key").Parallelism(j.tasks)
	b.UseBolt("sums", window.Bolt{Span: span, Aggregates: []window.Aggregate{{Op: window.Sum, Field: "ts"}}}).ByFields("keyed", "key").Parallelism(4 - j.tasks)
	b.UseBolt("both", join.Bolt{Size: span.Size, Time: window.Results}).ByFields("counts", "key").ByFields("sums", "key").Parallelism(j.tasks)
	b.UseBolt("out", file.Bolt{Dir: topology.Path(j.out)}).Shuffle("both").Parallelism(j.tasks)
	built, err := b.Build()
	if err != nil {
		return local.Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler), Drain: drain, StateDir: j.state, DropState: j.drop})
}

// stopAfter runs until so many numbers have come, and then drains or, as a crash would, just stops.
func (j tallies) stopAfter(t *testing.T, numbers int64, drains bool) {
	t.Helper()
	ctx, crash := context.WithCancel(t.Context())
	defer crash()
	drain := make(chan struct{})
	var seen atomic.Int64
	j.each = func() {
		if n := seen.Add(1); n == numbers && drains {
			close(drain)
		} else if n == numbers {
			crash()
		}
	}
	if result, err := j.run(ctx, drain); err != nil && ctx.Err() == nil || result.Dead > 0 {
		t.Fatalf("got %v, with %+v", err, result)
	}
}

func glob(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return paths
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAStateFolderKeepsWindowsJoinsAndFilesExactThroughCrashesAndNewSizes(t *testing.T) {
	t.Parallel()
	j := newTallies(t, 6000)
	for round := range 9 {
		j.tasks = 1 + round*2%3
		j.stopAfter(t, int64(200+70*round), round%4 == 3)
	}
	result, err := j.run(t.Context(), nil)
	must(t, err)
	if result.Dead > 0 || result.Counts["numbers"].Emitted >= uint64(j.count) {
		t.Fatalf("got %+v", result)
	}
	type pair struct {
		Key, Count int64
		Start      time.Time
		Sum        int64 `json:"sum_ts"`
	}
	got := map[string]int{}
	for _, path := range glob(t, j.out, "*.jsonl") {
		data, err := os.ReadFile(path)
		must(t, err)
		for line := range strings.Lines(string(data)) {
			var p pair
			must(t, json.Unmarshal([]byte(line), &p))
			got[fmt.Sprint(p.Key, p.Start.UnixMilli(), p.Count, p.Sum)]++
		}
	}
	for start := int64(0); start < j.count; start += 100 {
		for key := range int64(tallyKeys) {
			want := fmt.Sprint(key, start, 20, 20*(start+key)+950)
			if got[want] != 1 {
				t.Fatalf("%q is there %d times", want, got[want])
			}
			delete(got, want)
		}
	}
	if journals := glob(t, j.out, ".gale/*.staged"); len(got)+len(journals) > 0 {
		t.Fatalf("there are strangers: %v, %v", got, journals)
	}
}

func TestAStateFolderIsRefusedRatherThanMisread(t *testing.T) {
	t.Parallel()
	overwrite := func(t *testing.T, j *tallies, pattern, text string) {
		for _, path := range glob(t, j.state, pattern) {
			must(t, os.WriteFile(path, []byte(text), 0o600))
		}
	}
	for want, change := range map[string]func(*testing.T, *tallies){
		"the state of tallies, not of other": func(_ *testing.T, j *tallies) { j.name = "other" },
		"from windows of 100ms every 100ms in event time to windows of 1s": func(_ *testing.T, j *tallies) {
			j.size, j.drop = time.Second, []string{"sums", "both"}
		},
		"--drop-state both":          func(_ *testing.T, j *tallies) { j.size, j.drop = time.Second, []string{"sums", "counts"} },
		"gale-state.json is damaged": func(t *testing.T, j *tallies) { overwrite(t, j, "*.json", "{") },
		"it has format 3":            func(t *testing.T, j *tallies) { overwrite(t, j, "*.json", `{"format":3}`) },
		".segment is damaged":        func(t *testing.T, j *tallies) { overwrite(t, j, "*.segment", "x") },
		".segment is missing": func(t *testing.T, j *tallies) {
			for _, path := range glob(t, j.state, "*.segment") {
				must(t, os.Remove(path))
			}
		},
	} {
		j := newTallies(t, 1<<40)
		j.stopAfter(t, 10, true)
		change(t, &j)
		_, err := j.run(t.Context(), nil)
		wantError(t, err, want)
	}
}

func TestAStateFolderServesOneRunAtATime(t *testing.T) {
	t.Parallel()
	first := newTallies(t, 1)
	second := first
	var refusal error
	first.each = func() { _, refusal = second.run(t.Context(), nil) }
	_, err := first.run(t.Context(), nil)
	must(t, err)
	wantError(t, refusal, "another run is using this folder")
}
