package file_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

const days, perDay = 10, 5000

// countByMinute writes a file for each day, and counts its records in windows. secondOf gives their times.
func countByMinute(t *testing.T, timeInBolt bool, secondOf func(day, record int) int) (b *topology.Builder, counted *int64) {
	dir := t.TempDir()
	for day := range days {
		var text []byte
		for i := range perDay {
			text = fmt.Appendf(text, "{\"ts\": %d}\n", 1e12+1000*int64(day*86400+secondOf(day, i)))
		}
		check(t, os.WriteFile(filepath.Join(dir, strconv.Itoa(day)), text, 0o600))
	}
	b, counted = topology.New("days"), new(int64)
	in := b.UseSpout("in", file.Spout{Path: topology.Glob(dir + "/*"), Format: "jsonl", Fields: []string{"ts"}})
	relay := b.BoltFunc("relay", func(in topology.Tuple, out topology.Output) error {
		out.Emit(in.Int("ts"))
		return nil
	}).Global("in").Fields("ts")
	if timeInBolt {
		relay.EventTime(topology.EventTime{Field: "ts"})
	} else {
		in.EventTime(topology.EventTime{Field: "ts"})
	}
	b.UseBolt("minutes", window.Bolt{Span: window.Tumbling(time.Minute).By("ts")}).Global("relay")
	b.BoltFunc("total", func(in topology.Tuple, _ topology.Output) error {
		*counted += in.Int("count")
		return nil
	}).Global("minutes")
	return b, counted
}

func runToEnd(t *testing.T, b *topology.Builder) {
	built, err := b.Build()
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = local.Run(ctx, built, local.Options{Log: slog.New(slog.DiscardHandler)})
	check(t, err)
}

func TestFilesThatAreOutOfOrderCloseNoWindowBeforeTheLastBegins(t *testing.T) {
	t.Parallel()
	for _, timeInBolt := range []bool{false, true} {
		b, counted := countByMinute(t, timeInBolt, func(day, record int) int {
			if day == days-1 {
				return record
			}
			return perDay - record
		})
		runToEnd(t, b)
		if *counted != days*perDay {
			t.Errorf("with the time in a bolt %v: counted %d of %d", timeInBolt, *counted, days*perDay)
		}
	}
}

func TestABoltBesideAWindowGetsTheFilesInOrderOfName(t *testing.T) {
	t.Parallel()
	b, counted := countByMinute(t, false, func(_, record int) int { return record })
	var times []int64
	b.BoltFunc("copy", func(in topology.Tuple, _ topology.Output) error {
		times = append(times, in.Int("ts"))
		return nil
	}).Global("relay")
	runToEnd(t, b)
	if *counted != days*perDay || len(times) != days*perDay || !slices.IsSorted(times) {
		t.Errorf("counted %d, and copied %d; in order: %v", *counted, len(times), slices.IsSorted(times))
	}
}
