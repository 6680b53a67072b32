package diagnosis_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/internal/diagnosis"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

type facts = diagnosis.Facts

// healthy has two spouts. The first leads through parse to the two tasks of count, 4 and 5, which the other feeds directly.
func healthy() *facts {
	timed := &topology.EventTime{Field: "at"}
	f := &facts{
		Now: now, Status: types.Topology{Summary: types.Summary{Name: "job", Status: types.Active}},
		Components: map[string]metrics.Component{}, Executors: map[string][]metrics.Executor{},
		Spec: &topology.Spec{
			Config: topology.Config{Guarantee: topology.AtLeastOnce, MessageTimeout: topology.Duration(30 * time.Second)},
			Spouts: []topology.Component{{ID: "lines", Parallelism: 1, EventTime: timed}, {ID: "other", Parallelism: 1, EventTime: timed}},
			Bolts: []topology.Component{
				{ID: "parse", Parallelism: 1, Inputs: []topology.Input{{From: "lines"}}},
				{ID: "count", Parallelism: 2, Inputs: []topology.Input{{From: "parse"}, {From: "other"}}, Declared: topology.Declaration{Stateful: true}},
			},
		},
	}
	for _, e := range f.Spec.Executors()[:5] {
		task := metrics.Task{EmitRate: 100, AckRate: 100}
		if e.ID >= 2 {
			task.ExecuteRate = 100
		}
		f.Executors[e.Component] = append(f.Executors[e.Component], metrics.Executor{Executor: e.ID, Component: e.Component, Seconds: 5, Busy: 0.1, Tasks: []metrics.Task{task}})
	}
	return f
}

func stats(f *facts, component string) *metrics.Executor { return &f.Executors[component][0] }

func heat(f *facts) {
	p := stats(f, "count")
	p.Tasks[0].ExecuteRate, p.Hottest = 900, &metrics.HotKey{Key: []string{`"the"`}, Task: 4, Share: 0.9}
}

// stand puts a spout's event time so far behind the clock, where it has been for so long.
func stand(f *facts, spout string, behind, still time.Duration) *metrics.EventTime {
	at := now.Add(-behind).UnixMilli()
	f.Components[spout] = metrics.Component{Time: &metrics.EventTime{Watermark: at, Ahead: at, Behind: "part-0", Moved: now.Add(-still)}}
	return f.Components[spout].Time
}

// note gives the first spout the fields a to g, and what is known of them.
func note(f *facts, fields map[string]metrics.Presence) {
	f.Spec.Spouts[0].Declared = topology.Fields("a", "b", "c", "d", "e", "f", "g")
	f.Components["lines"] = metrics.Component{Counts: metrics.Counts{Fields: fields}}
}

func TestFindings(t *testing.T) {
	// Each pattern is of one finding, in order, and starts with "!" for trouble.
	for name, c := range map[string]struct {
		change func(*facts)
		want   []string
	}{
		"healthy": {func(*facts) {}, []string{"healthy: 200 records a second"}},
		"idle": {func(f *facts) {
			for _, executors := range f.Executors {
				for _, p := range executors {
					clear(p.Tasks)
				}
			}
		}, []string{"healthy, and idle"}},
		"a misspelled field": {func(f *facts) {
			note(f, map[string]metrics.Presence{"a": {Found: true}, "b": {Nearest: "a"}, "c": {Nearest: "C\x1b\n", Misspelled: true}})
		}, []string{`!lines lists the field "c", .*nearest key that they have is "C\\x1b\\n"$`, `lines lists the field "b"`}},
		"a rare field": {func(f *facts) {
			note(f, map[string]metrics.Presence{"a": {Found: true}, "b": {}, "dropped": {}})
		}, []string{"healthy", `lines lists the field "b", which none of its records has had$`}},
		"records with none of the fields, once finished": {func(f *facts) {
			f.Status.Status = types.Finished
			note(f, map[string]metrics.Presence{"a": {}, "b": {}, "c": {}, "d": {}, "e": {}, "f": {}, "g": {}})
		}, []string{"the topology has finished", `!.*"a"`, `!.*"b"`, `!.*"c"`, `!.*"d"`, `!.*"e"`, `!lines has 2 more fields .* "f"`}},
		"busy, and keeping up": {func(f *facts) { stats(f, "parse").Busy = 0.95 }, []string{"healthy.* parse, is busy 95%"}},
		"scrambling to start": {func(f *facts) {
			stats(f, "parse").Busy, stats(f, "lines").ForAcks, stats(f, "lines").Seconds = 1, 0.9, 1
		}, []string{"healthy"}},
		"slow bolt behind a blocked one": {func(f *facts) {
			stats(f, "lines").ForCredit, stats(f, "parse").ForCredit, stats(f, "count").Busy, f.Executors["count"][1].Busy = 0.9, 0.9, 1, 0.9
		}, []string{"!count is the bottleneck: it is busy 100% of the time, at 10ms a tuple; make it faster", "!lines is paused 90% of the time: the queues downstream are full \\(backpressure\\), because of count"}},
		"busy bolt on another branch": {func(f *facts) { stats(f, "other").ForAcks, stats(f, "parse").Busy = 0.5, 1 }, []string{"healthy", "other is paused .*the busiest is count"}},
		"slow bolt after the input's end": {func(f *facts) {
			f.Components["lines"], stats(f, "parse").Busy = metrics.Component{Pending: 1000}, 1
		}, []string{"!parse is the bottleneck"}},
		"slow spout": {func(f *facts) { stats(f, "lines").Busy = 0.99 }, []string{"healthy", "lines limits the throughput"}},
		"hot key": {func(f *facts) {
			heat(f)
			stats(f, "count").Busy, stats(f, "lines").ForAcks = 1, 0.9
		}, []string{"!count is the bottleneck: task 4 .* the others 10%$", `!count has a hot key: "the" is 81% of its tuples, and goes to task 4`, "!lines is paused"}},
		"hot key with time to spare": {heat, []string{"healthy", `count has a hot key: "the"`}},
		"one key for each task": {func(f *facts) {
			stats(f, "count").Hottest = &metrics.HotKey{Key: []string{"1"}, Task: 4, Share: 1}
		}, []string{"healthy"}},
		"max_pending": {func(f *facts) { f.Spec.Config.MaxPending, stats(f, "lines").ForAcks = 1, 0.9 }, []string{"!lines is paused .* max_pending of 1, though no bolt"}},
		"slow acks": {func(f *facts) {
			stats(f, "lines").ForAcks, f.Components["lines"], f.Components["count"] = 0.9, metrics.Component{Pending: 50}, metrics.Component{Held: 50}
		}, []string{"!count is the bottleneck: it holds 50 tuples", "!lines is paused .* because of count"}},
		"waiting for checkpoints": {func(f *facts) { stats(f, "lines").ForCheckpoint = 0.9 }, []string{"!lines is paused .* wait for a checkpoint$"}},
		"dead link": {func(f *facts) {
			stats(f, "lines").ForCredit, stats(f, "lines").Tasks[0] = 1, metrics.Task{}
		}, []string{"!lines is paused 100% .* no records are moving"}},
		"stuck": {func(f *facts) {
			f.Components["parse"], stats(f, "parse").Busy, stats(f, "lines").ForAcks = metrics.Component{StuckFor: time.Minute}, 1, 1
		}, []string{"!parse has been in one call for 1m0s", "!lines is paused .* because of parse"}},
		"a full sink in an outage": {func(f *facts) {
			f.Components["parse"] = metrics.Component{StuckFor: time.Minute}
			f.Status.Errors = []types.TaskError{{Component: "parse", Message: "refused", Time: now}}
		}, []string{"!parse has been in one call for 1m0s, .* the latest error: refused$", "!parse has just had an error"}},
		"outage": {func(f *facts) {
			f.Components["lines"], stats(f, "lines").ForAcks, stats(f, "parse").Tasks[0].FailRate = metrics.Component{BackingOff: true}, 1, 100
			f.Status.Errors = []types.TaskError{{Component: "parse", Message: "refused\nmore", Time: now}}
		}, []string{"!parse fails 100% of its tuples, 100 a second; the latest error: refused$", "!lines is backing off"}},
		"Python's exception": {func(f *facts) {
			trace := "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    f()\n"
			f.Status.Errors = []types.TaskError{{Component: "parse", Message: trace + "KeyError: 1\n\nAnother occurred:\n\n" + trace + "ValueError: no date\nmore", Time: now}}
		}, []string{"!parse has just had an error: ValueError: no date$"}},
		"old error": {func(f *facts) {
			f.Status.Errors = []types.TaskError{{Component: "parse", Message: "refused", Time: now.Add(-time.Minute)}}
		}, []string{"healthy"}},
		"cannot open": {func(f *facts) {
			f.Status.Status, f.Status.Errors = types.Starting, []types.TaskError{{Component: "lines", Message: "no broker", Time: now}}
		}, []string{"!lines has just had an error: no broker", "the topology is waiting for every worker"}},
		"blocked checkpoint": {func(f *facts) {
			f.Status.Checkpoint = &types.Checkpoint{Blocked: []types.Blocked{{Component: "count", Task: 5, ForMillis: 2500, Why: "its Flush keeps failing"}}}
		}, []string{"!a checkpoint has waited 2.5s for task 5 of count: its Flush"}},
		"old checkpoint": {func(f *facts) { f.Status.Checkpoint = &types.Checkpoint{AgeMillis: 60_000, Aborted: 1} }, []string{"!no checkpoint has been committed for 1m0s"}},
		"inputs abreast": {func(f *facts) { stand(f, "lines", time.Second, 0); stand(f, "other", 3*time.Second, 0) }, []string{"healthy"}},
		"input behind": {func(f *facts) { stand(f, "lines", time.Hour, 0); stand(f, "other", 0, 0) },
			[]string{`!lines \(part-0\) holds back event time in count: it is at 2030-01-02T02:04:05Z, 1h0m0s behind other$`}},
		"input stalled": {func(f *facts) { stand(f, "lines", 20*time.Second, 20*time.Second); stand(f, "other", 0, 0) }, []string{"!lines .* has not moved for 20s"}},
		"input waits": {
			func(f *facts) { f.Components["other"] = metrics.Component{WaitsFor: "lines (part-0)"} },
			[]string{"healthy", `other is ahead in event time, and waits for lines \(part-0\)`},
		},
		"input idle": {func(f *facts) { stand(f, "lines", time.Hour, time.Hour).Idle = true; stand(f, "other", 0, 0) }, []string{"healthy"}},
		"input with a long lag": {func(f *facts) {
			f.Spec.Spouts[0].EventTime = &topology.EventTime{Lag: topology.Duration(time.Hour)}
			stand(f, "lines", time.Hour, 0)
			stand(f, "other", 0, 0)
		}, []string{"healthy"}},
		"split behind": {func(f *facts) { stand(f, "lines", time.Hour, 0).Ahead = now.UnixMilli() }, []string{"healthy", "lines .* behind another part of lines"}},
		"no time": {func(f *facts) {
			at := stand(f, "lines", 0, time.Minute)
			at.Watermark, at.Ahead = state.Never, state.Never
		}, []string{`!lines .* no timestamp in the field "at"`}},
		"frozen worker": {func(f *facts) { f.Silent = []diagnosis.Silence{{Node: "node-2", For: 6 * time.Second}} }, []string{"!the worker on node-2 has not reported for 6s"}},
		"no slot":       {func(f *facts) { f.Status.Status, f.Status.Reason = types.Starting, "waiting: no slot" }, []string{"!the topology does not have all of its workers"}},
		"deactivated":   {func(f *facts) { f.Status.Status = types.Inactive }, []string{"the spouts are paused .* `gale activate job`"}},
		"failed":        {func(f *facts) { f.Status.Status, f.Status.Reason = types.Failed, "no file" }, []string{"!the topology has failed: no file"}},
	} {
		f := healthy()
		c.change(f)
		var got []string
		for _, finding := range diagnosis.Of(*f) {
			got = append(got, map[bool]string{true: "!"}[finding.Trouble]+finding.Text)
		}
		if text := strings.Join(got, "\n"); len(got) != len(c.want) || !regexp.MustCompile("(?m)^"+strings.Join(c.want, ".*\n")).MatchString(text) {
			t.Errorf("%s: want %q, got:\n%s", name, c.want, text)
		}
	}
}

func TestThereIsNoAlarmWhileNoSpoutWaitsAndNeverNonsense(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, calm := healthy(), rapid.Bool().Draw(t, "calm")
		share := rapid.OneOf(rapid.Float64Range(0, 1), rapid.SampledFrom([]float64{0, 1}))
		for _, id := range f.Spec.ComponentIDs() {
			for i := range f.Executors[id] {
				p, rate := &f.Executors[id][i], 1e7*share.Draw(t, "rate")
				p.Seconds, p.Busy = rapid.IntRange(1, 5).Draw(t, "seconds"), share.Draw(t, "busy")
				p.Tasks[0] = metrics.Task{EmitRate: rate, ExecuteRate: rate, AckRate: rate}
				p.Hottest = (&metrics.HotKey{Key: []string{"1"}, Share: share.Draw(t, "hot")})
				if !calm {
					p.ForCredit, p.Tasks[0].FailRate = (1-p.Busy)*share.Draw(t, "blocked"), share.Draw(t, "failing")
				}
			}
		}
		findings, troubled := diagnosis.Of(*f), false
		for i, finding := range findings {
			troubled = troubled || finding.Trouble
			if finding.Trouble && i > 0 && !findings[i-1].Trouble || regexp.MustCompile(`NaN|Inf|%!|-\d|is ,`).MatchString(finding.Text) {
				t.Fatalf("finding %d is out of order or nonsense in %+v", i, findings)
			}
		}
		if troubled && calm || troubled == (findings[0].Kind == types.FindingHealthy) {
			t.Fatalf("the verdict is wrong in %+v", findings)
		}
	})
}

func ExampleOf() {
	facts := healthy()
	facts.Executors["parse"][0].Busy, facts.Executors["lines"][0].ForCredit = 1, 0.9
	for _, finding := range diagnosis.Of(*facts) {
		fmt.Println(finding.Kind, finding.Component)
	}
	// Output:
	// bottleneck parse
	// paused lines
}
