package dataplane_test

import (
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// careless emits the numbers below 10, and does nothing about those that fail.
type careless struct {
	next   int64
	ends   bool
	failed atomic.Int64
}

func (s *careless) Next(out topology.Output) error {
	if s.next < 10 {
		out.WithID(s.next).Emit(s.next)
		s.next++
	} else if s.ends {
		return topology.ErrEnd
	}
	return nil
}

func (s *careless) Fail(any) { s.failed.Add(1) }

func (s *careless) Positions() map[string]string {
	return map[string]string{"": strconv.FormatInt(s.next, 10)}
}

func carelessly(s *careless, timeout time.Duration) *topology.Builder {
	b := topology.New("careless")
	b.Config.MessageTimeout = topology.Duration(timeout)
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) { return s, nil }).Fields("n")
	b.BoltFunc("picky", func(in topology.Tuple, _ topology.Output) error {
		if in.Int("n") == 3 {
			return errors.New("not 3")
		}
		return nil
	}).Shuffle("numbers")
	return b
}

func (r *rig) wantForgotten() {
	r.t.Helper()
	for _, l := range r.deadLetters() {
		if wire.ToAny(l.Values) == int64(3) && l.Bolt == "picky" && strings.HasPrefix(l.Error, "not 3") && strings.Contains(l.Error, "did not emit it again") {
			return
		}
	}
	r.t.Fatalf("the letters are %+v", r.deadLetters())
}

func TestAFailedRecordThatIsNotEmittedAgainIsALetterBeforePositionsPassIt(t *testing.T) {
	t.Parallel()
	r := start(t, carelessly(new(careless), 500*time.Millisecond))
	r.await("position", func() bool { return r.topology().Positions["numbers"][""] == "10" })
	r.wantForgotten()
}

func TestAFailedRecordIsALetterWhenItsSpoutEnds(t *testing.T) {
	t.Parallel()
	run(t, carelessly(&careless{ends: true}, time.Hour)).wantForgotten()
}

func TestAFailedRecordIsALetterWhenTheTopologyIsKilled(t *testing.T) {
	t.Parallel()
	s := new(careless)
	r := start(t, carelessly(s, time.Hour))
	r.await("failure", func() bool { return s.failed.Load() > 0 })
	r.apply(fsm.Command{Kill: &fsm.Kill{Name: "careless"}})
	r.await("end", func() bool { return r.topology().Terminated() })
	r.wantForgotten()
}

func TestAFailedRecordThatIsNotEmittedAgainHaltsOnRequest(t *testing.T) {
	t.Parallel()
	b := carelessly(&careless{ends: true}, time.Hour)
	b.Config.OnFailure = topology.Halt
	r := start(t, b)
	r.awaitStatus(fsm.Failed)
	if reason := r.topology().Reason; !strings.Contains(reason, "not 3") {
		t.Fatal(reason)
	}
}

// deluge emits a great many records in one go, and does nothing about those that fail.
type deluge struct{ emitted atomic.Int64 }

func (s *deluge) Next(out topology.Output) error {
	if n := s.emitted.Load(); n < 5000 {
		out.WithID(n).Emit(n)
		s.emitted.Add(1)
	}
	return nil
}

func (*deluge) Fail(any) {}

func TestAKillInAnOutageStoresEveryFailedRecordThatWaitsForItsSpout(t *testing.T) {
	t.Parallel()
	s := new(deluge)
	b := topology.New("deluge")
	b.Config.MaxPending = 5000
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) { return s, nil }).Fields("n")
	b.Bolt("down", func(topology.Task) (topology.Bolt, error) {
		var held []*topology.Held
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			held = append(held, in.Hold())
			for i := 0; len(held) == 5000 && i < len(held); i++ {
				held[i].Fail(errors.New("down"))
			}
			return nil
		}), nil
	}).Shuffle("numbers")
	r := start(t, b)
	r.await("failures", func() bool { return r.metricsOf("numbers").Failed == 5000 })
	r.killAndWait()
	if n := r.topology().DeadLetters(); n != 5000 {
		t.Fatalf("there are %d letters", n)
	}
}

// unplaced emits 1 and 2, and emits 1 again if that fails. It has no place to go back to.
type unplaced struct {
	unsent []int64
	failed atomic.Bool
}

func (s *unplaced) Next(out topology.Output) error {
	for _, n := range s.unsent {
		out.WithID(n).Emit(n)
	}
	s.unsent = nil
	return nil
}

func (s *unplaced) Fail(id any) {
	if id == int64(1) {
		s.unsent = append(s.unsent, 1)
	} else {
		s.failed.Store(true)
	}
}

func (*unplaced) Positions() map[string]string { return nil }

func TestAKillStoresTheFailedRecordOfASpoutWhosePositionsAreNil(t *testing.T) {
	t.Parallel()
	s := &unplaced{unsent: []int64{1, 2}}
	b := topology.New("live")
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) { return s, nil }).Fields("n")
	var calls int
	b.BoltFunc("picky", func(topology.Tuple, topology.Output) error {
		calls++
		if calls <= 2 {
			return errors.New("not yet")
		}
		return nil
	}).Shuffle("numbers")
	r := start(t, b)
	r.await("retry", func() bool { return s.failed.Load() && r.metricsOf("numbers").Acked == 1 })
	r.killAndWait()
	if letters := r.deadLetters(); len(letters) != 1 {
		t.Fatalf("the letters are %+v", letters)
	}
}
