package sink

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/topology"
)

var errNo = errors.New("no")

// system is an outside system whose records are numbers, with a clock of its own.
type system struct {
	now time.Time
	// marks has the mark for each bad record. down, if it is set, is the mark for every try.
	marks map[int]func(error) error
	down  func(error) error
	// flaky, if it is set, says whether a try fails for no reason.
	flaky   func() bool
	written []int
	tries   int
}

func newSystem() *system {
	return &system{now: time.Unix(1e9, 0), marks: map[int]func(error) error{}}
}

func (s *system) policy(tries int) *Policy {
	return &Policy{Now: func() time.Time { return s.now }, Tries: tries}
}

func (s *system) probe(context.Context) Evidence {
	if s.down != nil {
		return Down
	}
	return Works
}

func numbers(from, to int) *Batch[int] {
	b := new(Batch[int])
	for n := from; n < to; n++ {
		b.Records = append(b.Records, n)
	}
	return b
}

func (s *system) write(p *Policy, b *Batch[int]) error {
	s.now = s.now.Add(time.Second)
	return b.Write(context.Background(), p, func(_ context.Context, tuples []int) error {
		s.tries++
		if s.down != nil {
			return s.down(errNo)
		}
		if s.flaky != nil && s.flaky() {
			return Suspect(errNo)
		}
		for _, i := range tuples {
			if mark := s.marks[b.Records[i]]; mark != nil {
				return mark(errNo)
			}
		}
		for _, i := range tuples {
			s.written = append(s.written, b.Records[i])
		}
		return nil
	})
}

// finish writes a batch once a second, and returns how many writes that took, or 0 if limit were too few.
func (s *system) finish(p *Policy, b *Batch[int], limit int) int {
	for n := 1; n <= limit; n++ {
		if s.write(p, b) == nil {
			return n
		}
	}
	return 0
}

func TestExactlyTheBadRecordsAreRefused(t *testing.T) {
	t.Parallel()
	marks := []func(error) error{topology.BadRecord, Suspect, Unanswered}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, size := newSystem(), 2+random.IntN(200)
		p, b := s.policy(5*random.IntN(2)), numbers(0, size)
		if random.IntN(2) == 0 {
			p.Probe = s.probe
		}
		// Without a probe the last record is good, or nothing would show that the system works.
		share, last := random.Float64()*random.Float64(), size-1
		var good []int
		for n := range size {
			switch {
			case random.Float64() >= share || n == last && p.Probe == nil:
				good = append(good, n)
			case p.Probe == nil:
				s.marks[n] = marks[random.IntN(2)]
			default:
				s.marks[n] = marks[random.IntN(3)]
			}
		}
		s.down = []func(error) error{nil, topology.Transient, Suspect, Unanswered}[random.IntN(4)]
		if s.down != nil && s.finish(p, b, 1+random.IntN(50)) > 0 || len(b.Failed) > 0 {
			t.Fatalf("seed %d: an outage refused %d records", seed, len(b.Failed))
		}
		s.down = nil
		// Other batches go on meanwhile, as they do under Overtake.
		for n := 0; s.write(p, b) != nil; n++ {
			if n == 100 || s.write(p, numbers(-1, 0)) != nil {
				t.Fatalf("seed %d: stuck with %d parts", seed, len(b.parts))
			}
		}
		written := slices.DeleteFunc(s.written, func(n int) bool { return n < 0 })
		if p.Probe == nil && len(s.marks) > 0 || p.Probe != nil && p.Tries > 0 {
			slices.Sort(written)
		}
		if !slices.Equal(written, good) || !slices.Equal(slices.Sorted(maps.Keys(b.Failed)), slices.Sorted(maps.Keys(s.marks))) {
			t.Fatalf("seed %d: wrote %v, and refused %v", seed, written, b.Failed)
		}
		for _, cause := range b.Failed {
			if !topology.IsBadRecord(cause) || topology.IsTransient(cause) {
				t.Fatalf("seed %d: the cause is %#v", seed, cause)
			}
		}
	}
}

func TestOneBadRecordCostsFewTries(t *testing.T) {
	t.Parallel()
	for _, mark := range []func(error) error{topology.BadRecord, Suspect} {
		s := newSystem()
		s.marks[500] = mark
		if b := numbers(0, 1024); s.write(s.policy(0), b) != nil || len(b.Failed) != 1 || s.tries > 22 {
			t.Errorf("%d tries refused %v", s.tries, b.Failed)
		}
	}
}

func TestALongOutageRefusesNothingAndSparesTheSystem(t *testing.T) {
	t.Parallel()
	for _, atomic := range []bool{false, true} {
		s := newSystem()
		p, b := s.policy(0), numbers(0, 100)
		p.Atomic = atomic
		s.finish(p, numbers(-1, 0), 1)
		s.down = Suspect
		for range 1000 {
			clear(b.Failed) // as a rollback does
			before := s.tries
			if err := s.write(p, b); !topology.IsTransient(err) || !atomic && (len(b.Failed) > 0 || s.tries-before > 50) {
				t.Fatalf("%d tries gave %v, and refused %d", s.tries-before, err, len(b.Failed))
			}
		}
		clear(b.Failed)
		s.down = nil
		if err := s.write(p, b); err != nil || !slices.Equal(s.written[1:], b.Records) {
			t.Errorf("wrote %v, %v", s.written, err)
		}
	}
}

func TestAnOutageThatFlapsRefusesNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newSystem()
		p, upFor := s.policy(5*random.IntN(2)), 0
		s.flaky = func() bool {
			upFor--
			return upFor < 0
		}
		var waiting []*Batch[int]
		for n := range 2 + random.IntN(50) {
			waiting = append(waiting, numbers(n, n+1))
		}
		for len(waiting) > 0 {
			for range 1 + random.IntN(20) {
				waiting = slices.DeleteFunc(waiting, func(b *Batch[int]) bool {
					s.now = s.now.Add(-999 * time.Millisecond)
					err := s.write(p, b)
					if len(b.Failed) > 0 {
						t.Fatalf("seed %d: %d was refused", seed, b.Records[0])
					}
					return err == nil
				})
			}
			upFor = 1 + random.IntN(10)
		}
	}
}

func TestARecordThatComesLateInAnOutageWaits(t *testing.T) {
	t.Parallel()
	s := newSystem()
	p := s.policy(5)
	s.finish(p, numbers(0, 1), 1)
	s.down = Suspect
	s.finish(p, numbers(1, 2), 100)
	if writes := s.finish(p, numbers(2, 3), 1000); writes > 0 {
		t.Errorf("it was refused after %d writes", writes)
	}
}

func TestALongRunOfBadRecordsIsNoOutage(t *testing.T) {
	t.Parallel()
	s := newSystem()
	for n := range 200 {
		s.marks[n] = Suspect
	}
	if b := numbers(0, 201); s.finish(s.policy(5), b, 60) == 0 || len(b.Failed) != 200 {
		t.Errorf("%d are refused", len(b.Failed))
	}
}

func TestALoneSuspectWaits(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mark     func(error) error
		tries    int
		quiet    time.Duration
		evidence Evidence
		want     int
	}{
		"for 90 s":                           {Suspect, 0, time.Hour, Unknown, 91},
		"for 90 s, soon after a success":     {Suspect, 5, time.Second, Unknown, 91},
		"for ever, long after a success":     {Suspect, 5, time.Hour, Unknown, 0},
		"for ever, with no answer":           {Unanswered, 0, time.Second, Unknown, 0},
		"for ever, while the system is down": {Suspect, 0, time.Second, Down, 0},
		"not at all, if the system works":    {Unanswered, 0, time.Hour, Works, 1},
	} {
		s := newSystem()
		p := s.policy(c.tries)
		p.Probe = func(context.Context) Evidence { return c.evidence }
		s.finish(p, numbers(0, 1), 1)
		s.now = s.now.Add(c.quiet)
		s.marks[1] = c.mark
		if got := s.finish(p, numbers(1, 2), 1000); got != c.want {
			t.Errorf("%s: it took %d writes", name, got)
		}
	}
}

// Another writer's try that began first is no witness, however late it succeeds.
func TestSuspectsBesideASlowSuccessWaitLikeAnyOthers(t *testing.T) {
	t.Parallel()
	for count, want := range map[int]int{1: 91, outageRecords: 0} {
		s := newSystem()
		s.down = Suspect
		p, b := s.policy(5), numbers(0, count)
		err := numbers(-1, 0).Write(t.Context(), p, func(context.Context, []int) error {
			s.finish(p, b, 1)
			return nil
		})
		if got := s.finish(p, b, 1000); err != nil || got != want {
			t.Errorf("%d suspects took %d writes: %v", count, got, err)
		}
	}
}

func TestUnansweredRecordsStayTogetherInAnOutage(t *testing.T) {
	t.Parallel()
	s := newSystem()
	s.down = Unanswered
	if b := numbers(0, 100); s.finish(s.policy(5), b, 50) > 0 || len(b.parts) != 1 {
		t.Errorf("there are %d parts", len(b.parts))
	}
}

func TestAFlakySystemGetsMoreTries(t *testing.T) {
	t.Parallel()
	s, random := newSystem(), rand.New(rand.NewPCG(1, 2))
	s.flaky = func() bool { return random.IntN(2) == 0 }
	p := s.policy(5)
	var waiting []*Batch[int]
	for n := range 5000 {
		waiting = slices.DeleteFunc(append(waiting, numbers(n, n+1)), func(b *Batch[int]) bool {
			s.now = s.now.Add(-999 * time.Millisecond)
			err := s.write(p, b)
			if len(b.Failed) > 0 {
				t.Fatalf("%d was refused", b.Records[0])
			}
			return err == nil
		})
	}
}

func TestWhatATryDecidesIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	var tried [][]int
	b := numbers(0, 4)
	err := b.Write(t.Context(), newSystem().policy(0), func(_ context.Context, tuples []int) error {
		tried = append(tried, slices.Clone(tuples))
		if len(tried) > 1 {
			return nil
		}
		b.Written(0, 2)
		b.Refuse(1, errNo)
		return topology.BadRecord(errNo)
	})
	if err != nil || len(b.Failed) != 1 || len(tried) != 2 || !slices.Equal(tried[1], []int{3}) {
		t.Errorf("tried %v, and refused %v: %v", tried, b.Failed, err)
	}
}

func TestAFatalErrorStopsAWrite(t *testing.T) {
	t.Parallel()
	s := newSystem()
	s.down = topology.Fatal
	if err := s.write(s.policy(0), numbers(0, 4)); !topology.IsFatal(err) || s.tries != 1 {
		t.Errorf("%d tries gave %v", s.tries, err)
	}
}
