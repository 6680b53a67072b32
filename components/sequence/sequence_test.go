package sequence_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/internal/spouttest"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func numbers(emits []jobtest.Emit) (all []int64) {
	for _, e := range emits {
		all = append(all, e.Values[0].(int64))
	}
	return all
}

func upTo(count int64) (all []int64) {
	for n := range count {
		all = append(all, n)
	}
	return all
}

func TestEachNumberOnceThroughRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.Int64Range(0, 600).Draw(t, "count")
		var got []int64
		for _, n := range spouttest.ReadWithRestarts(t, sequence.Spout{Count: &count}, 70) {
			got = append(got, n.(int64))
		}
		slices.Sort(got)
		if !slices.Equal(got, upTo(count)) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestOneTaskEmitsInOrder(t *testing.T) {
	spout, run := sequence.Spout{Count: new(int64(500))}, jobtest.NewRun()
	emits, err := spouttest.Open(t, spout, run, 1)[0].Drain()
	if err != nil || !slices.Equal(numbers(emits), upTo(500)) {
		t.Errorf("got %v, %v", numbers(emits), err)
	}
	run.SetPosition("spout", "3", "323")
	emits, err = spouttest.Open(t, spout, run, 1)[0].Drain()
	if got := numbers(emits); err != nil || len(got) != 495 || !slices.IsSorted(got) {
		t.Errorf("with one split ahead, got %v, %v", got, err)
	}
}

func TestCountOfZeroEndsAtOnce(t *testing.T) {
	task := spouttest.Open(t, sequence.Spout{Count: new(int64(0)), Rate: 1}, jobtest.NewRun(), 1)[0]
	if err := task.Next(); !errors.Is(err, topology.ErrEnd) {
		t.Errorf("got %v", err)
	}
}

func TestRateIsOverAllTasks(t *testing.T) {
	for _, tasks := range []int{1, 5, 70} {
		for _, rate := range []float64{0.5, 40, 1000} {
			spouttest.CheckRate(t, spouttest.Open(t, sequence.Spout{Rate: rate}, jobtest.NewRun(), tasks), rate)
		}
	}
}

func TestRefusals(t *testing.T) {
	damaged := jobtest.NewRun()
	damaged.SetPosition("spout", "3", "4")
	for want, spout := range map[string]sequence.Spout{"with.count: -1": {Count: new(int64(-1))}, "with.rate: -2": {Rate: -2}, "not a position": {}} {
		if _, err := jobtest.UseSpout(spout, jobtest.In(damaged)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARaisedCountGoesOn(t *testing.T) {
	run := jobtest.NewRun()
	var got []int64
	for i, count := range []int64{10, 150, 100, 300} {
		for _, task := range spouttest.Open(t, sequence.Spout{Count: &count}, run, i+1) {
			emits, err := task.Drain()
			_, saveErr := task.SavePositions()
			if err := errors.Join(err, saveErr, task.AckAll()); err != nil {
				t.Fatal(err)
			}
			got = append(got, numbers(emits)...)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, upTo(300)) {
		t.Errorf("got %v", got)
	}
}
