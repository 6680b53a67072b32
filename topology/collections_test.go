package topology_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// failing ends a call whose body is "fail" with an error.
func failing(in topology.Tuple) error {
	if in.String("body") == "fail" {
		return errors.New("no")
	}
	return nil
}

func TestAListKeepsItsOrderThroughFailuresAndRestores(t *testing.T) {
	type item struct{ Body []byte }
	open := func(task topology.Task) (topology.Bolt, error) {
		list := topology.NewList[item](task, "list")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			if len(in.Bytes("body")) > 0 {
				list.Append(in, item{in.Bytes("body")})
				return failing(in)
			}
			text := fmt.Sprint(list.Len(in), ":")
			for item := range list.All(in) {
				text += string(item.Body)
			}
			out.Emit(text)
			list.Clear(in)
			return nil
		}), nil
	}
	d, want := openBolt(t, open, withBody...), "300:"
	for n := range 300 {
		d.Feed("a", fmt.Sprint(n))
		d.Feed("a", "fail")
		want += fmt.Sprint(n)
	}
	saved := checkpoint(t, d)
	d = openBolt(t, open, append(withBody, jobtest.Restored(saved))...)
	d.Feed("a", "")
	d.Feed("a", "")
	wantEmits(t, d, "[["+want+"] [0:]]")
	if n := checkpoint(t, d).Records(); n != 0 {
		t.Errorf("an empty list has %d records", n)
	}

	for want, open := range map[string]func(topology.Task){
		"does not fit":        func(task topology.Task) { topology.NewList[int](task, "list") },
		"does not open it":    func(topology.Task) {},
		"that it is opened w": func(task topology.Task) { topology.NewState[item](task, "list") },
	} {
		_, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
			open(task)
			return topology.BoltFunc(nil), nil
		}, append(withBody, jobtest.Restored(saved))...)
		wantFatal(t, err, want)
	}
}

func TestATableIsScannedUpAndDownFromAnEntry(t *testing.T) {
	d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
		numbers, words := topology.NewTable[int, bool](task, "numbers"), topology.NewTable[string, bool](task, "words")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			for _, n := range []int{300, -2, 7, 1 << 40, -200, 8} {
				numbers.Set(in, n, true)
				words.Set(in, fmt.Sprint(n), true)
			}
			var got []any
			for n := range numbers.From(in, 7) {
				got = append(got, n)
			}
			for n := range numbers.Before(in, 7) {
				got = append(got, n)
			}
			for word := range words.Before(in, "301") {
				got = append(got, word)
			}
			out.Emit(strings.TrimSpace(fmt.Sprintln(got...)))
			return nil
		}), nil
	}, withBody...)
	d.Feed("a", "")
	d.Feed("b", "")
	const want = "[7 8 300 1099511627776 -2 -200 300 1099511627776 -200 -2]"
	wantEmits(t, d, "["+want+" "+want+"]")
}

func TestEveryTaskGetsABroadcastBackWhoeverStoredIt(t *testing.T) {
	open := func(task topology.Task) (topology.Bolt, error) {
		rules := topology.NewBroadcast[string, []string](task, "rules")
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			switch name, body := in.String("name"), in.String("body"); {
			case name == "":
				var names []string
				for name := range rules.All() {
					names = append(names, name)
				}
				out.Emit(fmt.Sprint(names, maps.Collect(rules.All())))
			case body == "":
				rules.Delete(in, name)
			default:
				rules.Set(in, name, strings.Fields(body))
			}
			return failing(in)
		}), nil
	}
	options := []jobtest.Option{
		jobtest.Stateful(), jobtest.Fields("text"),
		jobtest.Read(topology.Input{From: "rules", Grouping: topology.All}, "name", "body"), jobtest.From("events", "name", "body"),
	}
	d := openBolt(t, open, options...)
	for _, rule := range [][]any{{"c", "x y"}, {"a", "z"}, {"d", "z"}, {"b", "fail"}, {"", ""}, {"d", ""}, {"", ""}} {
		d.Feed(rule...)
	}
	wantEmits(t, d, "[[[a c d] map[a:[z] c:[x y] d:[z]]] [[a c] map[a:[z] c:[x y]]]]")
	if err := d.FeedFrom("events", topology.DefaultStream, "e", "x").Err(); err == nil || !strings.Contains(err.Error(), "did not come by the all grouping") {
		t.Errorf("got %v", err)
	}
	saved := checkpoint(t, d)
	for index := range 3 {
		d := openBolt(t, open, append(slices.Clone(options), jobtest.Restored(saved), jobtest.AsTask(index, 3))...)
		d.FeedFrom("events", topology.DefaultStream, "", "")
		wantEmits(t, d, "[[[a c] map[a:[z] c:[x y]]]]")
	}
}

// lastTwoSeconds has windows of two seconds, one each second.
type lastTwoSeconds struct{}

func (lastTwoSeconds) Next(pane, after int64) (start, end int64, ok bool) {
	end = max(pane, after/1000*1000) + 1000
	return end - 2000, end, end-2000 <= pane
}

func TestTimersAndATableBecomePanesAndNoWindowClosesTwice(t *testing.T) {
	second := func(task topology.Task) int64 { return task.Now().Truncate(time.Second).UnixMilli() }
	d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
		counts := topology.NewTable[int64, int](task, "counts")
		rows := topology.NewTable[string, string](task, "rows")
		var ends *topology.Timers
		ends = topology.NewTimers(task, "ends", topology.ProcessingTime, func(key topology.Tuple, at time.Time, _ topology.Output) error {
			ends.Set(key, at.Add(time.Second))
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			*counts.At(in, second(task))++
			rows.Set(in, fmt.Sprint(second(task), in.Field("body")), in.String("body"))
			ends.Set(in, time.UnixMilli(second(task)+1000))
			return nil
		}), nil
	}, withBody...)
	d.Feed("a", "x")
	d.Feed("a", "y")
	if err := d.Advance(time.Second); err != nil {
		t.Fatal(err)
	}
	d.Feed("b", "z")

	open := func(task topology.Task) (topology.Bolt, error) {
		var counts *topology.PaneState[int]
		var rows *topology.PaneList[string]
		panes := topology.NewPanes(task, "ends", topology.ProcessingTime, lastTwoSeconds{}, func(key topology.Tuple, _, _ int64, out topology.Output) error {
			for pane, n := range counts.Closing() {
				out.Emit(fmt.Sprint(key.Field("key"), n, slices.Collect(rows.All(key, pane))))
			}
			return nil
		})
		counts, rows = topology.NewPaneState[int](panes, "counts"), topology.NewPaneList[string](panes, "lists")
		topology.MigrateTable(task, "rows", func(key topology.Tuple, entry, row string) error {
			var pane int64
			_, err := fmt.Sscan(entry, &pane)
			rows.Append(key, pane, row)
			return err
		})
		return topology.BoltFunc(nil), nil
	}
	for _, want := range []string{"[[a 2 [x y]] [b 1 [z]]]", "[[b 1 [z]]]", "[]"} {
		d = openBolt(t, open, append(withBody, jobtest.Restored(checkpoint(t, d)))...)
		if err := d.Advance(time.Second); err != nil {
			t.Fatal(err)
		}
		wantEmits(t, d, want)
	}
	if n := checkpoint(t, d).Records(); n != 0 {
		t.Errorf("%d records are left", n)
	}
}
