package topology_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

var withTime = []jobtest.Option{
	jobtest.Stateful(), jobtest.Read(topology.Input{From: "in", Grouping: topology.ByFields, Fields: []string{"key"}}, "key", "micros"), jobtest.Fields("key", "n"),
}

// sessionsOf counts each key's tuples until a gap. It has one timer for a key, which it sets again as it fires.
func sessionsOf(gap time.Duration) func(topology.Task) (topology.Bolt, error) {
	return func(task topology.Task) (topology.Bolt, error) {
		seen := topology.NewState[[]int64](task, "seen")
		var timers *topology.Timers
		timers = topology.NewTimers(task, "ends", topology.Watermarks, func(key topology.Tuple, at time.Time, out topology.Output) error {
			times, n := seen.At(key), 1
			for n < len(*times) && (*times)[n]-(*times)[n-1] < gap.Microseconds() {
				n++
			}
			if end := time.UnixMicro((*times)[n-1]).Add(gap); end.After(at) {
				timers.Set(key, end)
				return nil
			}
			out.Emit(key.At(0), n)
			*times = (*times)[n:]
			if len(*times) > 0 {
				timers.Set(key, time.UnixMicro((*times)[0]).Add(gap))
			} else {
				seen.Delete(key)
			}
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			times := seen.At(in)
			*times = append(*times, in.Int("micros"))
			if len(*times) == 1 {
				timers.Set(in, time.UnixMicro(in.Int("micros")).Add(gap))
			}
			return nil
		}), nil
	}
}

func TestEverySessionIsCompletedAtTheEndOfTheInput(t *testing.T) {
	const gap = 2500 * time.Microsecond
	rapid.Check(t, func(rt *rapid.T) {
		d := openBolt(t, sessionsOf(gap), withTime...)
		var want, got [2][]int64
		for key := range want {
			var now int64
			for i := range rapid.IntRange(1, 300).Draw(rt, "tuples") {
				step := rapid.SampledFrom([]int64{1, 1700, 2500, 5000}).Draw(rt, "step")
				if i == 0 || step >= gap.Microseconds() {
					want[key] = append(want[key], 0)
				}
				want[key][len(want[key])-1]++
				now += step
				d.Feed(key, now)
			}
		}
		if err := d.Finish(); err != nil {
			rt.Fatal(err)
		}
		for _, e := range d.Take() {
			key := e.Values[0].(int64)
			got[key] = append(got[key], e.Values[1].(int64))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}

// firing is one call of a timer that was set for a second from the start.
type firing struct {
	task        topology.Task
	key         topology.Tuple
	at          time.Time
	out         topology.Output
	count       *int
	own, others *topology.Timers
}

func (f firing) emit() { f.out.Emit("a", 0) }

func TestATimerThatIsSetAgainAtTheEndFiresUnlessItIsPeriodic(t *testing.T) {
	for name, c := range map[string]struct {
		fire func(firing)
		// want is the number of calls, and left the timers that stay stored.
		want, left int
	}{
		"a beat":                  {func(f firing) { f.emit(); f.own.Set(f.key, f.at.Add(time.Second)) }, 1, 1},
		"a beat by the clock":     {func(f firing) { f.emit(); f.own.Set(f.key, f.task.Now().Add(time.Millisecond)) }, 1, 1},
		"a beat by the watermark": {func(f firing) { f.emit(); f.own.Set(f.key, f.task.Watermark().Add(time.Second)) }, 1, 1},
		"a beat that counts":      {func(f firing) { *f.count++; f.emit(); f.own.Set(f.key, f.at.Add(time.Second)) }, 2, 1},
		"a silent beat":           {func(f firing) { f.own.Set(f.key, f.at.Add(time.Second)) }, 1033, 1},
		"an uneven beat": {func(f firing) {
			*f.count++
			f.emit()
			f.own.Set(f.key, f.at.Add(time.Duration(*f.count)*time.Second))
		}, 33, 1},
		"a warning and then an expiry": {func(f firing) { f.emit(); f.others.Set(f.key, f.at.Add(time.Second)) }, 2, 0},
		"a silent countdown": {func(f firing) {
			*f.count++
			if *f.count < 10 {
				f.own.Set(f.key, f.at.Add(time.Second))
			}
		}, 10, 0},
		"two stages of one timer": {func(f firing) {
			f.emit()
			*f.count++
			if *f.count == 1 {
				f.own.Set(f.key, f.at.Add(time.Second))
			}
		}, 2, 0},
	} {
		for _, clock := range []topology.Clock{topology.ProcessingTime, topology.Watermarks} {
			calls := 0
			d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
				counts := topology.NewState[int](task, "counts")
				var own *topology.Timers
				others := topology.NewTimers(task, "others", !clock, func(topology.Tuple, time.Time, topology.Output) error { calls++; return nil })
				own = topology.NewTimers(task, "own", clock, func(key topology.Tuple, at time.Time, out topology.Output) error {
					calls++
					if task.Watermark().Before(at) || clock == topology.ProcessingTime && task.Now().Before(at) {
						return fmt.Errorf("the timer for %v fired at %v", at, task.Now())
					}
					c.fire(firing{task, key, at, out, counts.At(key), own, others})
					return nil
				})
				return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
					counts.At(in)
					// In event time, the clock has to be ahead for a timer that goes by it to be in the future.
					own.Set(in, task.Now().Add(map[topology.Clock]time.Duration{topology.ProcessingTime: time.Second}[clock]))
					return nil
				}), nil
			}, byKey...)
			d.Feed("a")
			if err := d.Finish(); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if left := checkpoint(t, d).Records() - 1; calls != c.want || left != c.left {
				t.Errorf("%s, in event time %v: %d calls and %d left, want %d and %d", name, clock, calls, left, c.want, c.left)
			}
		}
	}
}

func TestABeatDoesNotRunOnToATimerForTheEndOfTime(t *testing.T) {
	d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
		var timers *topology.Timers
		timers = topology.NewTimers(task, "timers", topology.Watermarks, func(key topology.Tuple, at time.Time, out topology.Output) error {
			out.Emit(key.At(0), at.Equal(topology.EndOfTime))
			if at.Before(topology.EndOfTime) {
				timers.Set(key, at.Add(time.Second))
			}
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			timers.Set(in, time.Unix(1, 0))
			timers.Set(in, topology.EndOfTime)
			return nil
		}), nil
	}, byKey...)
	d.Feed("a")
	if err := d.Finish(); err != nil {
		t.Fatal(err)
	}
	wantEmits(t, d, "[[a false] [a true]]")
}

func TestATimerNeverFiresBeforeItsTime(t *testing.T) {
	var fired []time.Duration
	d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
		start := task.Now()
		timers := topology.NewTimers(task, "timers", topology.ProcessingTime, func(_ topology.Tuple, at time.Time, _ topology.Output) error {
			fired = append(fired, at.Sub(start), task.Now().Sub(start))
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			timers.Set(in, start.Add(1500*time.Microsecond))
			timers.Set(in, start.Add(2500*time.Microsecond))
			timers.Cancel(in, start.Add(2500*time.Microsecond))
			timers.Set(in, start.Add(time.Hour))
			return nil
		}), nil
	}, byKey...)
	d.Feed("a")
	for _, err := range []error{d.Advance(time.Millisecond), d.Advance(time.Millisecond), d.Finish()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(fired, []time.Duration{2 * time.Millisecond, 2 * time.Millisecond, time.Hour, time.Hour}) {
		t.Fatalf("got %v", fired)
	}
}

// polling opens a bolt whose timers look every ten seconds whether a key has been silent for so long.
func polling(gap time.Duration, clock topology.Clock) func(topology.Task) (topology.Bolt, error) {
	return func(task topology.Task) (topology.Bolt, error) {
		seen := topology.NewState[time.Time](task, "seen")
		var timers *topology.Timers
		timers = topology.NewTimers(task, "polls", clock, func(key topology.Tuple, at time.Time, out topology.Output) error {
			if last, _ := seen.Get(key); at.Sub(last) < gap {
				timers.Set(key, at.Add(10*time.Second))
				return nil
			}
			out.Emit(key.At(0), 0)
			seen.Delete(key)
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			seen.Set(in, task.Now())
			timers.Set(in, task.Now().Add(10*time.Second))
			return nil
		}), nil
	}
}

func TestASessionThatIsPolledIsCompletedAtTheEndOfTheInput(t *testing.T) {
	const keys = 100
	for _, clock := range []topology.Clock{topology.ProcessingTime, topology.Watermarks} {
		d := openBolt(t, polling(30*time.Minute, clock), withTime...)
		for key := range keys {
			d.Feed(key, 0)
		}
		if err := d.Finish(); err != nil {
			t.Fatal(err)
		}
		if got := len(d.Take()); got != keys {
			t.Errorf("in event time %v: %d sessions of %d", clock, got, keys)
		}
	}
}

func TestAKeyWithManyTimersHasEachPutOff(t *testing.T) {
	const items = 100
	d := openBolt(t, func(task topology.Task) (topology.Bolt, error) {
		// Each item is warned of when it is due, and given up an hour later.
		warned := topology.NewTable[int64, bool](task, "warned")
		var timers *topology.Timers
		timers = topology.NewTimers(task, "due", topology.Watermarks, func(key topology.Tuple, at time.Time, out topology.Output) error {
			item := at.UnixMilli() % time.Hour.Milliseconds()
			out.Emit(key.At(0), item)
			if was, _ := warned.Get(key, item); was {
				warned.Delete(key, item)
				return nil
			}
			warned.Set(key, item, true)
			timers.Set(key, at.Add(time.Hour))
			return nil
		})
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			timers.Set(in, time.UnixMicro(in.Int("micros")))
			return nil
		}), nil
	}, withTime...)
	for item := range items {
		d.Feed("a", 1000*item)
	}
	if err := d.Finish(); err != nil {
		t.Fatal(err)
	}
	if got := len(d.Take()); got != 2*items {
		t.Fatalf("%d emits, want %d", got, 2*items)
	}
}
