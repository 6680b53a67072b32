// Package spouttest has the checks that the tests of the ready-made spouts share.
package spouttest

import (
	"errors"
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// T is a *testing.T or a *rapid.T.
type T interface {
	rapid.TB
	Cleanup(func())
}

// Open opens every task of a spout, and closes them with the test.
func Open(t T, spout topology.SpoutType, run *jobtest.Run, count int) []*jobtest.SpoutDriver {
	t.Helper()
	tasks := make([]*jobtest.SpoutDriver, count)
	for i := range tasks {
		task, err := jobtest.UseSpout(spout, jobtest.In(run), jobtest.AsTask(i, count))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { task.Close() })
		tasks[i] = task
	}
	return tasks
}

// ReadWithRestarts reads a spout to its end, through restarts at random points with random numbers of
// tasks. It returns the first value of each tuple, except those emitted between a task's last save and
// its crash: so exactly the input, if the spout resumes exactly.
func ReadWithRestarts(t *rapid.T, spout topology.SpoutType, maxTasks int) []any {
	run, counts := jobtest.NewRun(), rapid.IntRange(1, maxTasks)
	var values []any
	keep := func(emits []jobtest.Emit, err error) {
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range emits {
			values = append(values, e.Values[0])
		}
	}
	step := func(task *jobtest.SpoutDriver) {
		for range rapid.IntRange(0, 20).Draw(t, "calls") {
			if err := task.Next(); err != nil && !errors.Is(err, topology.ErrEnd) {
				t.Fatal(err)
			}
		}
	}
	for range rapid.IntRange(0, 3).Draw(t, "restarts") {
		for _, task := range Open(t, spout, run, counts.Draw(t, "tasks")) {
			step(task)
			_, err := task.SavePositions()
			keep(task.Take(), errors.Join(err, task.AckAll()))
			step(task)
			task.Close()
		}
	}
	for _, task := range Open(t, spout, run, counts.Draw(t, "tasks")) {
		keep(task.Drain())
	}
	return values
}

// CheckRate checks that tasks, with input for at least 15 seconds, together keep to a rate when they
// are polled as rarely as Gale may, and that they do not burst after a pause.
func CheckRate(t *testing.T, tasks []*jobtest.SpoutDriver, rate float64) {
	t.Helper()
	pollAfter := func(pause time.Duration) (emitted float64) {
		for _, task := range tasks {
			task.Advance(pause)
			emits, err := task.Poll()
			if err != nil && !errors.Is(err, topology.ErrEnd) {
				t.Fatal(err)
			}
			emitted += float64(len(emits))
		}
		return emitted
	}
	emitted, slack := pollAfter(0), float64(len(tasks))
	for range 100 {
		emitted += pollAfter(100 * time.Millisecond)
	}
	if math.Abs(emitted-10*rate) > slack {
		t.Errorf("%d tasks emitted %v in 10s at a rate of %v", len(tasks), emitted, rate)
	}
	if burst := pollAfter(time.Hour); burst > rate/4+slack {
		t.Errorf("%d tasks emitted %v at once after a pause, at a rate of %v", len(tasks), burst, rate)
	}
}
