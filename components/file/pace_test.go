package file_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/spouttest"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// pacedSpout gives a spout the Progress that Gale would, for records that each are a time. A test must tell it of them.
type pacedSpout struct {
	file.Spout
	// progressOf returns the time of a split, or 0.
	progressOf func(split string) int64
	reading    *string
}

type pacedTask struct {
	topology.Task
	pacedSpout
}

func (s pacedSpout) OpenSpout(task topology.Task) (topology.Spout, error) {
	return s.Spout.OpenSpout(pacedTask{task, s})
}

func (t pacedTask) Reading(split string) { *t.reading = split }

func (t pacedTask) Progress(split string) topology.Progress {
	if at := t.progressOf(split); at != 0 {
		return topology.Progress{Paced: true, AnyOrder: true, Time: time.UnixMilli(at)}
	}
	return topology.Progress{Paced: true, AnyOrder: true}
}

// writeTimes writes the times 1 to total to the files that fileOf chooses. Their names are in another order.
func writeTimes(t spouttest.T, dir string, total int, gzipped bool, fileOf func(time int) int) {
	texts := map[int][]byte{}
	for at := 1; at <= total; at++ {
		texts[fileOf(at)] = fmt.Appendln(texts[fileOf(at)], at)
	}
	for i, text := range texts {
		if gzipped {
			var packed bytes.Buffer
			w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
			_, err := w.Write(text)
			check(t, errors.Join(err, w.Close()))
			text = packed.Bytes()
		}
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprint((i*7919+13)%10007)), text, 0o600))
	}
}

// readInPace returns the times that one task emits, in order, up to some number.
func readInPace(t *testing.T, spout file.Spout, total int) (times []int) {
	reached, reading := map[string]int64{}, ""
	task, err := jobtest.UseSpout(pacedSpout{spout, func(split string) int64 { return reached[split] }, &reading})
	check(t, err)
	defer task.Close()
	for calls := 0; len(times) < total && calls < 2*total; calls++ {
		check(t, task.Next())
		task.Advance(20 * time.Microsecond)
		for _, e := range task.Take() {
			at, _ := strconv.Atoi(e.Values[0].(string))
			times, reached[reading] = append(times, at), int64(at)
		}
	}
	return times
}

// mostAhead returns the most records that were at one moment later than the first that was yet to come.
func mostAhead(times []int) (most int) {
	seen, next := make([]bool, len(times)+2), 1
	for i, at := range times {
		seen[at] = true
		for seen[next] {
			next++
		}
		most = max(most, i+2-next)
	}
	return most
}

func TestFilesAreReadInOrderOfTimeWhateverTheirNames(t *testing.T) {
	t.Parallel()
	const total = 30_000
	consecutive := func(at int) int { return at / 1000 }
	for name, c := range map[string]struct {
		fileOf          func(int) int
		gzipped, follow bool
		mostAhead       int
	}{
		"consecutive":           {fileOf: consecutive, mostAhead: 300},
		"consecutive, gzipped":  {fileOf: consecutive, gzipped: true, mostAhead: 300},
		"consecutive, followed": {fileOf: consecutive, follow: true, mostAhead: 300},
		"overlapping":           {fileOf: func(at int) int { return at % 4 }, mostAhead: 2100},
		"overlapping, gzipped":  {fileOf: func(at int) int { return at % 4 }, gzipped: true, mostAhead: 2100},
		"overlapping, followed": {fileOf: func(at int) int { return at % 4 }, follow: true, mostAhead: 2100},
		"more than stay open":   {fileOf: func(at int) int { return at / 100 }, mostAhead: 2500},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeTimes(t, dir, total, c.gzipped, c.fileOf)
			times := readInPace(t, file.Spout{Path: topology.Glob(dir + "/*"), Follow: c.follow}, total)
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(times)))); distinct != total {
				t.Fatalf("got %d of the %d records", distinct, total)
			}
			if got := mostAhead(times); got > c.mostAhead {
				t.Errorf("%d records were read ahead of an earlier one", got)
			}
		})
	}
}

func TestFilesThatAreReadInTurnsResumeExactly(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		dir, total, files := t.TempDir(), rapid.IntRange(1, 300).Draw(r, "records"), rapid.IntRange(1, 6).Draw(r, "files")
		writeTimes(r, dir, total, rapid.Bool().Draw(r, "gzipped"), func(at int) int { return at % files })
		// One file is so large that the others share a split. A file has a time only once it has been asked for thrice.
		check(r, os.WriteFile(filepath.Join(dir, "z"), fmt.Appendf(nil, "%0*d\n", rapid.SampledFrom([]int{1, 400_000}).Draw(r, "size"), 0), 0o600))
		asked, reading := map[string]int64{}, ""
		spout := pacedSpout{file.Spout{Path: topology.Glob(dir + "/*")}, func(split string) int64 {
			asked[split]++
			return min(asked[split]/3, 1)
		}, &reading}
		var times []int
		for _, v := range spouttest.ReadWithRestarts(r, spout, 3) {
			at, _ := strconv.Atoi(v.(string))
			times = append(times, at)
		}
		slices.Sort(times)
		if len(times) != total+1 || len(slices.Compact(times)) != total+1 {
			r.Fatalf("got %v of 0 to %d", times, total)
		}
	})
}
