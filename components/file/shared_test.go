package file_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// inAnyOrder is a task whose records all go to windows, and which finds what is stored.
type inAnyOrder struct {
	topology.Task
	stored topology.Stored
}

func (inAnyOrder) Progress(string) topology.Progress {
	return topology.Progress{Paced: true, AnyOrder: true, Time: time.Unix(1, 0)}
}

func (t inAnyOrder) Agreed(key string) bool { return t.stored.Agreed[key] != "" }

func (t inAnyOrder) Agree(key, value string) (string, error) {
	if !t.Agreed(key) {
		t.stored.Agreed[key] = value
	}
	return t.stored.Agreed[key], nil
}

func (t inAnyOrder) Position(split string) (string, bool) {
	position, ok := t.stored.Positions[split]
	return position, ok
}

// share runs some tasks for so many calls each, or with -1 to their end. It returns what each has read.
func (b *batches) share(tasks, calls int) (read []outcome, last error) {
	for i := range tasks {
		d, err := jobtest.Spout(func(task topology.Task) (topology.Spout, error) {
			return b.spout.OpenSpout(inAnyOrder{task, b.stored})
		}, jobtest.AsTask(i, tasks), jobtest.Fields(b.spout.Fields...))
		check(b.t, err)
		for n := 0; n != calls && err == nil; n++ {
			err = d.Next()
		}
		if err != nil && !errors.Is(err, topology.ErrEnd) {
			last = err
		} else {
			positions, err := d.SavePositions()
			check(b.t, err)
			maps.Copy(b.stored.Positions, positions)
		}
		read = append(read, outcome{})
		read[i].add(d, d.Take())
		check(b.t, d.Close())
	}
	return read, last
}

func sorted(read ...outcome) (all []string) {
	for _, o := range read {
		for _, values := range o.values {
			all = append(all, fmt.Sprint(values[0]))
		}
		all = append(all, o.causes...)
	}
	slices.Sort(all)
	return all
}

// drawLarge returns some stripes' worth of records, most of whose bytes would pass for other records.
func drawLarge(t *rapid.T, format, mark string) string {
	forms := []string{"%s,1\n", "\"%s" + strings.Repeat("\nin,2", 300) + "\",3\r\n", "n,id\n4,%s\nid,n\n", "%s,bad\n\n"}
	if format == file.JSON {
		forms = []string{`{"id":"%s"}` + "\n", `[{"id":"%s","in":[` + strings.Repeat(`{"id":"]"},`+"\n", 130) + "0]}]", `[{"id":"%s"} , {"id":NaN}]`}
	}
	forms = append(rapid.SliceOfN(rapid.SampledFrom(forms), 1, 5).Draw(t, "forms"), forms[1])
	var text []byte
	for i, size := 0, rapid.IntRange(200_000, 400_000).Draw(t, "size"); len(text) < size; i++ {
		text = fmt.Appendf(text, forms[i%len(forms)], fmt.Sprint(mark, i))
	}
	return string(text)
}

func TestSharedRecordsAreThoseOfOneTaskThroughRestartsAndLaterRuns(t *testing.T) {
	t.Parallel()
	checkInFolders(t, func(t *rapid.T, dir string) {
		spout, text := table(dir+"/*"), "id,n\n"
		if rapid.Bool().Draw(t, "json") {
			spout, text = document(dir+"/*", "."), ""
		}
		write(t, dir, "small", text)
		text += drawLarge(t, spout.Format, "a")
		write(t, dir, "large", text)
		b, renewed := newBatches(t, spout), rapid.Bool().Draw(t, "renewed")
		var got []outcome
		for i, last := 0, rapid.IntRange(0, 3).Draw(t, "restarts"); i <= last; i++ {
			if renewed && i > 0 && rapid.Bool().Draw(t, "grows") {
				text += drawLarge(t, spout.Format, fmt.Sprint(i, "-"))
				write(t, dir, "large", text)
			}
			if renewed {
				check(t, spout.Renew(b.stored))
			}
			tasks, calls := rapid.IntRange(1, 12).Draw(t, "tasks"), -1
			if i < last {
				calls = rapid.IntRange(-1, 200).Draw(t, "calls")
			}
			read, err := b.share(tasks, calls)
			check(t, err)
			if i == 0 && tasks > 1 && calls < 0 && len(sorted(read[0])) == len(sorted(read...)) {
				t.Fatal("one task read it all")
			}
			got = append(got, read...)
		}
		whole, err := newBatches(t, spout).share(1, -1)
		if got, want := sorted(got...), sorted(whole...); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %d records, want %d others, %v", len(got), len(want), err)
		}
	})
}

func TestASharedFileFailsAsItDoesWithOneTask(t *testing.T) {
	dir := t.TempDir()
	for want, spout := range map[string]file.Spout{
		"cut off":                    document(write(t, dir, "json", "["+strings.Repeat(`{"id":1},`, 30_000)+`{"id":1}`), ""),
		"line 70002: another header": table(write(t, dir, "csv", "id,n,x,y\n"+strings.Repeat("a,1,,\n", 70_000)+"id,x,y\nb,,\n")),
	} {
		_, err := newBatches(t, spout).share(3, -1)
		wantFatal(t, err, want)
	}
}

func TestAFileIsSharedOnlyIfItsOrderCannotMatter(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	text := []byte("id,n\n")
	for i := range rows {
		text = fmt.Appendf(text, "a,%d\n", 1e12+int64(i)*100)
	}
	path := write(t, t.TempDir(), "in.csv", string(text))
	for _, c := range []struct {
		grouping       topology.Grouping
		tasks, sharers int
	}{{topology.Shuffle, 2, 2}, {topology.Shuffle, 1, 1}, {topology.Global, 2, 1}} {
		var senders sync.Map
		b := topology.New("shared")
		b.UseSpout("in", table(path)).Parallelism(2)
		b.BoltFunc("out", func(in topology.Tuple, _ topology.Output) error {
			senders.Store(in.SourceTask(), true)
			return nil
		}).Parallelism(c.tasks).Read(topology.Input{From: "in", Grouping: c.grouping})
		runToEnd(t, b)
		if got := len(maps.Collect(senders.Range)); got != c.sharers {
			t.Errorf("%+v: %d tasks read the file", c, got)
		}
	}

	b, counted := topology.New("shared"), int64(0)
	b.UseSpout("in", table(path)).Parallelism(3).EventTime(topology.EventTime{Field: "n"})
	b.UseBolt("seconds", window.Bolt{Span: window.Tumbling(time.Second).By("n")}).Global("in")
	b.BoltFunc("total", func(in topology.Tuple, _ topology.Output) error {
		counted += in.Int("count")
		return nil
	}).Global("seconds")
	runToEnd(t, b)
	if counted != rows {
		t.Errorf("the windows have %d of %d rows", counted, rows)
	}

	b, last := topology.New("in-order"), int64(0)
	b.UseSpout("in", table(path)).Parallelism(3).EventTime(topology.EventTime{Field: "n"})
	b.BoltFunc("own", func(in topology.Tuple, out topology.Output) error {
		n := in.Time("n").UnixMilli()
		if n < last {
			return topology.Fatal(fmt.Errorf("%d came after %d", n, last))
		}
		last = n
		out.Emit(n)
		return nil
	}).Fields("n").Shuffle("in")
	b.UseBolt("seconds", window.Bolt{Span: window.Tumbling(time.Second).By("n")}).Global("own")
	runToEnd(t, b)
}
