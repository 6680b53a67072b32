package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
)

// sighting says that a task of the bolt that is named for a grouping got a reading.
type sighting struct {
	Bolt           string
	Task, PID, Key int
	Reading        struct {
		N, Sender int
		Taken     time.Time
		Parts     map[string][]float64
	}
}

// tasksBy lists, in order, the tasks that saw each value of something.
func tasksBy(seen []sighting, of func(sighting) int) map[int][]int {
	tasks := map[int][]int{}
	for _, s := range seen {
		tasks[of(s)] = append(tasks[of(s)], s.Task)
	}
	for _, list := range tasks {
		slices.Sort(list)
	}
	return tasks
}

func TestProgramGroupingsAcrossProcesses(t *testing.T) {
	t.Parallel()
	const count, tasks, processes = 300, 6, 3
	j := sharedCluster(t).newProgramJob()
	submit := j.submitting(fmt.Sprintf("groupings -workers %d -count %d", processes, count), "--wait").exits(0)
	wantLines(t, submit.stderr(), `uploading program: [\d.]+ of [\d.]+ MiB`, `uploaded program, [\d.]+ MiB`)
	wantLines(t, submit.stdout(), "submitted "+j.name, j.name+" finished: 600 emitted, 600 acked, 0 failed")
	wantLines(t, j.ok("status", j.name), "COMPONENT EXECUTORS TASKS .*", "readings 3 4 600 .*", "shuffle 3 6 300 300 300 0 .*", "all 3 6 1,800 .*")

	byBolt := map[string][]sighting{}
	for _, s := range records[sighting](t, j.results()) {
		if r := s.Reading; r.Taken.Unix() != int64(r.N) || !slices.Equal(r.Parts["half"], []float64{float64(r.N) / 2}) {
			t.Fatalf("the struct has changed on its way: %+v", s)
		}
		byBolt[s.Bolt] = append(byBolt[s.Bolt], s)
	}
	for _, grouping := range []string{"shuffle", "fields", "partial-key", "all", "global", "none", "direct", "local-or-shuffle", "custom"} {
		t.Run(grouping, func(t *testing.T) {
			seen := byBolt[grouping]
			byRecord := tasksBy(seen, func(s sighting) int { return s.Reading.N })
			byKey := tasksBy(seen, func(s sighting) int { return s.Key })
			byTask := tasksBy(seen, func(s sighting) int { return s.Task })
			senders := tasksBy(seen, func(s sighting) int { return s.Reading.Sender })
			receivers := tasksBy(seen, func(s sighting) int { return s.PID })
			crossed := slices.ContainsFunc(seen, func(s sighting) bool { return s.PID != s.Reading.Sender })
			if len(byRecord) != count || len(senders) != processes || crossed == (grouping == "local-or-shuffle") {
				t.Fatalf("%d records came from %d processes; some left their own: %v", len(byRecord), len(senders), crossed)
			}
			if grouping != "global" && (len(byTask) != tasks || len(receivers) != processes) {
				t.Errorf("%d tasks in %d processes got tuples", len(byTask), len(receivers))
			}
			for _, s := range seen {
				want := []int{s.Task}
				switch grouping {
				case "all":
					want = []int{0, 1, 2, 3, 4, 5}
				case "global":
					want = []int{0}
				case "direct":
					want = []int{s.Reading.N % tasks}
				case "custom":
					want = slices.Sorted(slices.Values([]int{s.Key % tasks, (s.Key + 1) % tasks}))
				case "fields":
					want = byKey[s.Key][:1]
				}
				if got := byRecord[s.Reading.N]; !slices.Equal(got, want) {
					t.Fatalf("%+v went to the tasks %v, not %v", s, got, want)
				}
			}
			switch grouping {
			case "shuffle":
				for task, got := range byTask {
					if off := len(got) - count/tasks; off < -4 || off > 4 { // one for each of the spout's tasks
						t.Errorf("task %d got %d of %d", task, len(got), count)
					}
				}
			case "partial-key":
				for key, got := range byKey {
					got = slices.Compact(got)
					if len(got) > 2 || key == 0 && len(got) != 2 {
						t.Errorf("key %d, where 0 is hot, went to the tasks %v", key, got)
					}
				}
			}
		})
	}
}

func TestProgramPanicAndMetricsShowWhileOtherTasksGoOn(t *testing.T) {
	t.Parallel()
	j := sharedCluster(t).submitProgram("line -workers 1 -rate 100 -attempts 1000 -fault 3=panic")
	before := j.await("the panic", func(s types.Topology) bool { return s.Status == types.Active && len(s.Errors) > 0 })
	after := j.await("both tasks to go on", func(s types.Topology) bool {
		for name, n := range before.Component("work").Counters {
			if s.Component("work").Counters[name] < n+10 {
				return false
			}
		}
		return true
	})
	if !slices.Equal(pids(before), pids(after)) {
		t.Errorf("the worker was %v, and is %v", pids(before), pids(after))
	}
	wantLines(t, j.ok("status", j.name), "COMPONENT METRIC VALUE", `work task-0-of-2 [1-9][\d,]*`, `work task-1-of-2 [1-9][\d,]*`, "work halves 1",
		`work: panic: out of cheese \(.*\)`, `main\.misbehave\(.*`, `\t\S+/line\.go:\d+ .*`)
}

func TestProgramMisuseNamesTheComponentAndField(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	for _, mistakes := range []map[string]string{{
		"few-values": `work emitted 1 values? on stream "default", which declares the fields \["n" "tasks" "pid"\]`,
		"no-stream":  `work emitted on stream "alarms", which it does not declare`,
		"emit-type":  `work cannot emit field "tasks": .*chan int`,
	}, {
		"no-field":  `work, reading from numbers: asked for field "m", but the fields are \["n"\]`,
		"read-type": `work, reading from numbers: field "n" holds an integer, not text`,
		"ack-twice": `work settled \{n=\d+\} from numbers twice`,
	}} {
		args := "line -count 100 -attempts 2"
		for i, fault := range slices.Sorted(maps.Keys(mistakes)) {
			args += fmt.Sprintf(" -fault %d=%s", 10+20*i, fault)
		}
		j := c.submitProgram(args)
		j.awaitStatus(types.Finished)
		status := j.ok("status", j.name)
		for _, message := range mistakes {
			wantLines(t, status, message+".*")
		}
	}
}

func TestProgramStatusTellsTimeoutsFromFailures(t *testing.T) {
	t.Parallel()
	for fault, note := range map[string]string{"error": "work failed a tuple", "forget": "work is holding", "stall": "work has been in one call"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			timeout := "1s"
			if fault == "error" {
				timeout = "1h"
			}
			j := sharedCluster(t).submitProgram("line -count 3 -timeout " + timeout + " -fault " + fault)
			status := j.await("failures and their cause", func(s types.Topology) bool {
				return s.Component("numbers").Failed > 0 && strings.Contains(strings.Join(remarks(s), "\n"), note)
			})
			spout, text := status.Component("numbers"), j.ok("status", j.name)
			if fault == "error" {
				wantLines(t, text, `numbers 1 1 \d+ - 0 [1-9]\d* 0 3`, `work: cannot digest \d .*`, note+" .*")
			} else {
				wantText(t, text, "records of numbers timed out", "not acked within 1s")
				if spout.TimedOut != spout.Failed || status.Component("work").Failed != 0 {
					t.Errorf("want only timeouts in %+v", status.Components)
				}
			}
			if slices.ContainsFunc(remarks(status), func(note string) bool { return strings.HasPrefix(note, "out ") }) {
				t.Errorf("the wrong bolt is named in %q", remarks(status))
			}
		})
	}
}
