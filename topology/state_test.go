package topology_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

var byKey = []jobtest.Option{
	jobtest.Stateful(), jobtest.Read(topology.Input{From: "in", Grouping: topology.ByFields, Fields: []string{"key"}}, "key"), jobtest.Fields("key", "n"),
}

// scripted runs whatever the test sets next.
type scripted struct {
	totals *topology.State[int]
	lists  *topology.State[map[string]int]
	recent *topology.State[int]
	table  *topology.Table[int, string]
	timers *topology.Timers
	next   func(key topology.Tuple) error
}

const ttl = 10 * time.Second

func (s *scripted) open(t topology.Task) (topology.Bolt, error) {
	s.totals = topology.NewState[int](t, "totals", topology.TrackChanges())
	s.lists = topology.NewState[map[string]int](t, "lists")
	s.recent = topology.NewState[int](t, "recent", topology.TTL(ttl))
	s.table = topology.NewTable[int, string](t, "table")
	s.timers = topology.NewTimers(t, "timers", topology.ProcessingTime, func(key topology.Tuple, at time.Time, out topology.Output) error {
		out.Row().Tuple(key).Int(at.UnixMilli()).Emit()
		return nil
	})
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error { return s.next(in) }), nil
}

// model has one entry for each value, keyed by what it is and its key.
type model map[string]int64

func (s *scripted) contents(key topology.Tuple, got model) {
	k := key.At(0).Int()
	if n, ok := s.totals.Get(key); ok {
		got[fmt.Sprint("total ", k)] = int64(n)
	}
	if n, ok := s.recent.Get(key); ok {
		got[fmt.Sprint("recent ", k)] = int64(n)
	}
	if list, ok := s.lists.Get(key); ok {
		got[fmt.Sprint("list ", k)] = int64(list["n"])
	}
	for entry, text := range s.table.All(key) {
		got[fmt.Sprint("table ", k, entry)] = int64(len(text))
	}
}

func TestStateFollowsAPlainMapThroughFailuresAndRestores(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := new(scripted)
		d, err := jobtest.Bolt(s.open, byKey...)
		if err != nil {
			t.Fatal(err)
		}
		want, expires, timers := model{}, model{}, map[[2]int64]bool{}
		change := func(t *rapid.T, key topology.Tuple, k int64, want, expires model, timers map[[2]int64]bool) {
			entry, now := rapid.IntRange(0, 2).Draw(t, "entry"), d.Task().Now()
			at := now.Truncate(time.Minute).Add(time.Minute + time.Duration(entry)*time.Second)
			switch rapid.IntRange(0, 9).Draw(t, "change") {
			case 0:
				*s.totals.At(key)++
				want[fmt.Sprint("total ", k)]++
			case 1:
				s.totals.Delete(key)
				s.lists.Delete(key)
				delete(want, fmt.Sprint("total ", k))
				delete(want, fmt.Sprint("list ", k))
			case 2:
				if list, ok := s.lists.Get(key); ok {
					list["n"]++
				} else {
					s.lists.Set(key, map[string]int{"n": 1})
				}
				want[fmt.Sprint("list ", k)]++
			case 3:
				*s.recent.At(key)++
				want[fmt.Sprint("recent ", k)]++
				expires[fmt.Sprint("recent ", k)] = now.Add(ttl).UnixMilli()
			case 4, 5:
				*s.table.At(key, entry) += "x"
				want[fmt.Sprint("table ", k, entry)]++
			case 6:
				s.table.Delete(key, entry)
				delete(want, fmt.Sprint("table ", k, entry))
			case 7:
				s.timers.Set(key, at)
				timers[[2]int64{k, at.UnixMilli()}] = true
			case 8:
				s.timers.Cancel(key, at)
				delete(timers, [2]int64{k, at.UnixMilli()})
			case 9:
				s.table.Clear(key)
				for entry := range 3 {
					delete(want, fmt.Sprint("table ", k, entry))
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"call": func(t *rapid.T) {
				k, fails := rapid.Int64Range(0, 3).Draw(t, "key"), rapid.IntRange(0, 3).Draw(t, "fails") == 0
				w, e, ts := maps.Clone(want), maps.Clone(expires), maps.Clone(timers)
				var stop any
				s.next = func(key topology.Tuple) error {
					// The generator ends a test case with a panic, which the driver must not take for the bolt's.
					defer func() { stop = recover() }()
					for range rapid.IntRange(1, 5).Draw(t, "changes") {
						change(t, key, k, w, e, ts)
					}
					if fails {
						return errors.New("no")
					}
					return nil
				}
				d.Feed(k)
				if stop != nil {
					panic(stop)
				}
				if !fails {
					want, expires, timers = w, e, ts
				}
			},
			"wait": func(t *rapid.T) {
				if err := d.Advance(time.Duration(rapid.IntRange(1, 40).Draw(t, "seconds")) * time.Second); err != nil {
					t.Fatal(err)
				}
				now := d.Task().Now().UnixMilli()
				maps.DeleteFunc(want, func(name string, _ int64) bool { return expires[name] != 0 && expires[name] <= now })
				var last int64
				for _, e := range d.Take() {
					timer := [2]int64{e.Values[0].(int64), e.Values[1].(int64)}
					if !timers[timer] || timer[1] > now || timer[1] < last {
						t.Fatalf("%v fired at %d", timer, now)
					}
					last = timer[1]
					delete(timers, timer)
				}
				for timer := range timers {
					if timer[1] <= now {
						t.Fatalf("%v did not fire", timer)
					}
				}
			},
			"checkpoint": func(t *rapid.T) {
				saved, err := d.Checkpoint()
				if err != nil || saved.Records() > len(want)+len(expires)+len(timers) {
					t.Fatalf("%d records for %v, %v", saved.Records(), want, err)
				}
				if rapid.Bool().Draw(t, "crash") {
					d, err = jobtest.Bolt(s.open, append(slices.Clone(byKey), jobtest.Restored(saved))...)
					if err != nil {
						t.Fatal(err)
					}
				}
			},
			"": func(t *rapid.T) {
				got := model{}
				s.next = func(key topology.Tuple) error {
					s.contents(key, got)
					return errors.New("a look must not mark anything as changed")
				}
				for k := range 4 {
					d.Feed(k)
				}
				if !maps.Equal(got, want) {
					t.Fatalf("got %v, want %v", got, want)
				}
			},
		})
	})
}

func TestChangedYieldsEachKeyOnceAndAgainAfterAFailure(t *testing.T) {
	s := new(scripted)
	d, err := jobtest.Bolt(s.open, byKey...)
	if err != nil {
		t.Fatal(err)
	}
	s.next = func(key topology.Tuple) error { *s.totals.At(key)++; return nil }
	for _, key := range []any{"a", 1, "a", 1.0, strings.Repeat("long", 20)} {
		d.Feed(key)
	}
	for _, c := range []struct {
		fail error
		want string
	}{{errors.New("no"), "[1:2 a:2 long:1]"}, {nil, "[1:2 a:2 long:1]"}, {nil, "[]"}} {
		var got []string
		s.next = func(topology.Tuple) error {
			for key, n := range s.totals.Changed() {
				got = append(got, fmt.Sprintf("%.4s:%d", fmt.Sprint(key.Field("key")), n))
			}
			return c.fail
		}
		d.Feed("a")
		if fmt.Sprint(slices.Sorted(slices.Values(got))) != c.want {
			t.Fatalf("got %v, want %s", got, c.want)
		}
	}
}

func TestATimerThatSetsTheNextEndsWithTheInput(t *testing.T) {
	d, err := jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		var timers *topology.Timers
		timers = topology.NewTimers(task, "beat", topology.Watermarks, func(key topology.Tuple, at time.Time, out topology.Output) error {
			out.Row().Tuple(key).Int(at.Unix()).Emit()
			timers.Set(key, at.Add(2*time.Second))
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			timers.Set(in, time.Unix(in.Int("key"), 0))
			return nil
		}), nil
	}, byKey...)
	if err != nil {
		t.Fatal(err)
	}
	d.Feed(1)
	d.Feed(4)
	if err := d.Finish(); err != nil || fmt.Sprint(jobtest.Values(d.Take())) != "[[1 1] [1 3] [4 4]]" {
		t.Fatal(err)
	}
}

func TestStateThatCouldNotComeBackIsRefusedAtOnce(t *testing.T) {
	type hidden struct{ Seen, count int }
	for want, use := range map[string]func(topology.Task){
		"count of topology_test.hidden is not exported": func(t topology.Task) { topology.NewState[[]hidden](t, "s"); _ = hidden{}.count },
		"come back with another type":                   func(t topology.Task) { topology.NewState[map[string]any](t, "s") },
		"has no encoding":                               func(t topology.Task) { topology.NewTable[int, func()](t, "s") },
		"two states called":                             func(t topology.Task) { topology.NewState[int](t, "s"); topology.NewState[int](t, "s") },
		"reserved":                                      func(t topology.Task) { topology.NewState[int](t, "__s") },
	} {
		_, err := jobtest.Bolt(func(t topology.Task) (topology.Bolt, error) { use(t); return topology.BoltFunc(nil), nil }, byKey...)
		if !topology.IsFatal(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := jobtest.Bolt(new(scripted).open, byKey[1:]...); err == nil || !strings.Contains(err.Error(), "marked Stateful") {
		t.Errorf("got %v", err)
	}
}
