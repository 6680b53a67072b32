package watermark

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/internal/state"
)

const now = 1_800_000_000_000

func TestRecordsWithinTheLagAreNeverLateWhateverOutliersComeBetween(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lag := rapid.Int64Range(0, 50).Draw(t, "lag")
		s, front := NewSplit(lag, state.Never), int64(1000)
		for range rapid.IntRange(Confirmations, 100).Draw(t, "records") {
			for range rapid.IntRange(0, Confirmations-1).Draw(t, "ahead") {
				s.Observe(rapid.Int64Range(front, now).Draw(t, "outlier"), now)
			}
			for range rapid.IntRange(0, 10).Draw(t, "future") {
				s.Observe(rapid.Int64Range(now+skew+1, 2*now).Draw(t, "outlier"), now)
			}
			front += rapid.Int64Range(0, 20).Draw(t, "step")
			record := front - rapid.Int64Range(0, lag).Draw(t, "disorder")
			if m := s.Mark(false, now); record < m.Time || m.Idle {
				t.Fatalf("%d is late at %+v", record, m)
			}
			s.Observe(record, now)
		}
		if m := s.Mark(false, now); m.Time < front-40-2*lag {
			t.Fatalf("time stands at %d, with records at %d", m.Time, front)
		}
	})
}

func TestASplitAtRestCountsItsLastRecordUnlessThatIsInTheFuture(t *testing.T) {
	s := NewSplit(5, state.Never)
	s.Observe(100, now)
	if m := s.Mark(true, now); m != Start {
		t.Fatalf("got %+v", m)
	}
	s.MarkIdle(now)
	s.Observe(now+1000, now)
	s.MarkIdle(now)
	if still, moving := s.Mark(false, now+7), s.Mark(true, now+7); still != (Mark{Time: 95, Idle: true}) || moving.Time != 102 {
		t.Fatalf("got %+v and %+v", still, moving)
	}
}

func TestInputThatIsAllInTheFutureMovesTime(t *testing.T) {
	s := NewSplit(0, state.Never)
	for i := range int64(futureConfirmations + Confirmations) {
		s.Observe(2*now+i, now)
	}
	if m := s.Mark(false, now); m.Time != 2*now+futureConfirmations {
		t.Fatalf("got %+v", m)
	}
}

func TestLeast(t *testing.T) {
	idle := func(time int64) Mark { return Mark{Time: time, Idle: true} }
	for _, c := range []struct {
		marks  []Mark
		want   Mark
		behind int
	}{
		{[]Mark{{Time: 9}, {Time: 7}, End}, Mark{Time: 7}, 1},
		{[]Mark{idle(1), {Time: 7}, idle(20)}, Mark{Time: 7}, 1},
		{[]Mark{idle(1), End, idle(20)}, idle(20), 2},
		{[]Mark{{Time: 7}, Start}, Start, 1},
		{[]Mark{End, {Time: state.Forever}}, Mark{Time: state.Forever}, 0},
		{[]Mark{End, End}, End, 0},
	} {
		if got, behind := Least(slices.All(c.marks)); got != c.want || behind != c.behind {
			t.Errorf("%+v: got %+v from %d", c.marks, got, behind)
		}
	}
}

func TestSamplesShowDisorderAndTakeThePositionBackAfterWrongTimes(t *testing.T) {
	s, sampler := NewSplit(5, state.Never), NewSampler(5)
	find := func(records ...Record) {
		for _, r := range records {
			sampler.Observe(r, now)
		}
		s.Merge(sampler.Sample, now)
	}
	// The first record is only slow to arrive.
	find(Record{2, 9000}, Record{3, 9000}, Record{4, 9000}, Record{1, 100})
	if at, _ := s.Position(); at != 9000 || s.Disordered() {
		t.Fatalf("it is at %d, and disordered is %v", at, s.Disordered())
	}
	find(Record{5, 101}, Record{6, 102}, Record{7, 103})
	if at, _ := s.Position(); at != 103 || !s.Disordered() {
		t.Fatalf("it is at %d, and disordered is %v", at, s.Disordered())
	}
	find(Record{8, 9001})
	if at, _ := s.Position(); at != 9000 {
		t.Fatalf("it is at %d", at)
	}
}
