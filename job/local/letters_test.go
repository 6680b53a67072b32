package local_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

// runOdd makes a dead letter of each odd number below count.
func runOdd(ctx context.Context, t *testing.T, count int64, options local.Options, each func()) (local.Result, error) {
	b := topology.New("odd")
	b.Config.Guarantee, b.Config.CheckpointInterval = topology.ExactlyOnce, topology.Duration(10*time.Millisecond)
	b.UseSpout("numbers", sequence.Spout{Count: &count, Rate: 2000})
	b.BoltFunc("even", func(in topology.Tuple, _ topology.Output) error {
		each()
		if in.Int("n")%2 == 1 {
			return topology.BadRecord(errors.New("odd"))
		}
		return nil
	}).Shuffle("numbers")
	built, err := b.Build()
	must(t, err)
	options.Log = slog.New(slog.DiscardHandler)
	return local.Run(ctx, built, options)
}

func wantOddLetters(t *testing.T, result local.Result, from, to int) {
	t.Helper()
	data, err := os.ReadFile(result.DeadLetterFile)
	must(t, err)
	var got, want []int
	for line := range strings.Lines(string(data)) {
		var l types.DeadLetter
		must(t, json.Unmarshal([]byte(line), &l))
		if l.Source != "numbers" || l.Bolt != "even" || l.Error != "odd" || l.Attempts == 0 || l.Time.IsZero() {
			t.Fatalf("a letter is %s", line)
		}
		got = append(got, int(l.Values["n"].(float64)))
	}
	for n := from + 1; n < to; n += 2 {
		want = append(want, n)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) || result.Dead != len(want) {
		t.Fatalf("%d letters are counted, and the file has %v", result.Dead, got)
	}
}

func TestEachDeadLetterIsFiledOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	options := local.Options{StateDir: t.TempDir(), DeadLetterDir: t.TempDir()}
	var crashed local.Result
	for crashes := 0; crashes < 3 || crashed.Dead == 0; crashes++ {
		ctx, crash := context.WithCancel(t.Context())
		var seen atomic.Int64
		crashed, _ = runOdd(ctx, t, 1<<40, options, func() {
			if seen.Add(1) == 100 {
				crash()
			}
		})
	}
	// A crash between the write of some letters and that of their checkpoint leaves this.
	f, err := os.OpenFile(crashed.DeadLetterFile, os.O_APPEND|os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteString("{\"values\":{\"n\":1}}\n{\"val")
	must(t, errors.Join(err, f.Close()))

	first, err := runOdd(t.Context(), t, 1000, options, func() {})
	must(t, err)
	second, err := runOdd(t.Context(), t, 1010, options, func() {})
	must(t, err)
	wantOddLetters(t, first, 0, 1000)
	wantOddLetters(t, second, 1000, 1010)
	third, err := runOdd(t.Context(), t, 1010, options, func() {})
	must(t, err)
	if files := glob(t, options.DeadLetterDir, "*"); third.Dead > 0 || len(files) != 2 {
		t.Errorf("got %+v, and the files %q", third, files)
	}
}

func TestNoPositionPassesALetterThatCannotBeFiled(t *testing.T) {
	t.Parallel()
	options := local.Options{StateDir: t.TempDir(), DeadLetterDir: t.TempDir() + "/letters"}
	must(t, os.WriteFile(options.DeadLetterDir, nil, 0o600))
	_, err := runOdd(t.Context(), t, 10, options, func() {})
	wantError(t, err, "write dead letters")
	must(t, os.Remove(options.DeadLetterDir))
	result, err := runOdd(t.Context(), t, 10, options, func() {})
	must(t, err)
	wantOddLetters(t, result, 0, 10)
}

func TestNoFileOfDeadLettersIsMadeUnasked(t *testing.T) {
	t.Chdir(t.TempDir())
	result, err := runOdd(t.Context(), t, 4, local.Options{}, func() {})
	must(t, err)
	if files := glob(t, ".", "*"); result.Dead != 2 || result.DeadLetterFile != "" || len(files) > 0 {
		t.Errorf("got %+v, and the files %q", result, files)
	}
}
