package dataplane_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// mendable is a topology that makes a dead letter of every number that it is let read, until again is set.
type mendable struct {
	*rig
	gate  atomic.Int64
	again atomic.Pointer[func(topology.Tuple, topology.Output) error]
}

func eachGuarantee(t *testing.T, test func(*testing.T, *topology.Builder)) {
	t.Parallel()
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			t.Parallel()
			b := exactly(2)
			if guarantee == topology.AtLeastOnce {
				b = topology.New("exact")
				b.Workers = 2
			}
			b.Config.MaxAttempts = 2
			test(t, b)
		})
	}
}

// spoil stores a batch of dead letters for each of some counts.
func spoil(t *testing.T, format int, b *topology.Builder, counts ...int64) *mendable {
	m := new(mendable)
	gatedNumbers(b, 1<<40, &m.gate)
	b.BoltFunc("picky", func(in topology.Tuple, out topology.Output) error {
		if again := m.again.Load(); again != nil {
			return (*again)(in, out)
		}
		return topology.BadRecord(errors.New("not yet"))
	}).Fields("n").Shuffle("numbers")
	m.rig = startIn(t, format, b)
	for _, n := range counts {
		total := m.gate.Add(n)
		m.await("letters", func() bool { return m.topology().DeadLetters() == int(total) })
	}
	return m
}

func (m *mendable) replay(with func(topology.Tuple, topology.Output) error) {
	m.again.Store(&with)
	if result := m.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact"}}); result.Refusal != "" {
		m.t.Fatal(result.Error)
	}
}

func (r *rig) killAndWait() {
	r.apply(fsm.Command{Kill: &fsm.Kill{Name: r.topology().Spec.Name}})
	r.await("end", func() bool { return r.topology().Terminated() })
}

func TestLettersThatStillFailComeBackPromptlyAndHoldUpNoOther(t *testing.T) {
	for _, format := range []int{1, fsm.Format} {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			eachGuarantee(t, func(t *testing.T, b *topology.Builder) {
				// One that fails alone proves nothing, and thirty together look like an outage.
				m := spoil(t, format, b, 1, 30, 9)
				var got tally
				m.replay(func(in topology.Tuple, _ topology.Output) error {
					if in.Int("n") <= 30 {
						return errors.New("still not")
					}
					got.add(0, in.Int("n")-31)
					return nil
				})
				m.await("return of the letters", func() bool { return m.topology().LettersToReplay() == 0 && m.topology().DeadLetters() == 31 })
				got.check(t, 9, 1, 1)
				for _, l := range m.deadLetters() {
					if l.Error != "still not" || l.Attempts != 2 {
						t.Fatalf("got %+v", l)
					}
				}
				if got, want := m.topology().Replay, (fsm.Replay{Total: 40, Removed: 40, Returned: 31}); format > 1 && got != want {
					t.Fatalf("got %+v", got)
				}
			})
		})
	}
}

func TestALetterThatIsDiscardedDuringItsReplayStaysGone(t *testing.T) {
	for name, failure := range map[string]error{
		"bad": topology.BadRecord(errors.New("no")), "plain": errors.New("no"), "transient": topology.Transient(errors.New("no")),
	} {
		t.Run(name, func(t *testing.T) {
			eachGuarantee(t, func(t *testing.T, b *topology.Builder) {
				m := spoil(t, fsm.Format, b, 3)
				m.replay(func(in topology.Tuple, _ topology.Output) error {
					if in.Int("n") == 3 {
						return topology.BadRecord(errors.New("new"))
					}
					if m.topology().Replay.Discards == 0 {
						m.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact", Discard: true}})
					}
					return failure
				})
				m.await("discard", func() bool { return m.topology().Replay.Discards == 1 })
				m.gate.Add(1)
				m.await("new letter", func() bool { return m.topology().DeadLetters() > 0 })
				m.killAndWait()
				if letters := m.deadLetters(); len(letters) != 1 || letters[0].Error != "new" {
					t.Fatalf("got %+v", letters)
				}
			})
		})
	}
}

func TestAReplayGetsOnWithinABatchAndKeepsEachLetterOnceThroughACrash(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, b *topology.Builder) {
		const n = 600
		m := spoil(t, fsm.Format, b, n)
		var fast atomic.Bool
		m.replay(func(topology.Tuple, topology.Output) error {
			if !fast.Load() {
				time.Sleep(10 * time.Millisecond)
			}
			return topology.BadRecord(errors.New("again"))
		})
		m.await("part of a batch to be removed", func() bool {
			for _, batch := range m.topology().Letters {
				if batch.Replaying && batch.First == 0 {
					return true
				}
			}
			return false
		})
		m.restart(1)
		m.restart(2)
		fast.Store(true)
		m.await("end of the replay", func() bool { return m.topology().LettersToReplay() == 0 && m.topology().Replay.Returned >= n })
		var returned tally
		for _, l := range m.deadLetters() {
			if l.Error == "again" {
				returned.add(0, l.ByField()["n"].(int64))
			}
		}
		// At least once, the spout may also read its input again.
		if m.topology().Spec.Checkpoints() {
			returned.check(t, n, 1, 1)
		} else {
			returned.check(t, n, 1, 2)
		}
		if got := m.topology().Replay; got.Removed != n || got.Returned != n {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestAReplayFreesASpoutThatAFullStoreHasStopped(t *testing.T) {
	t.Parallel()
	var gate atomic.Int64
	var fixed atomic.Bool
	b := topology.New("exact")
	b.Spout("numbers", func(topology.Task) (topology.Spout, error) { return &bulky{gate: &gate}, nil }).Fields("bulk")
	b.BoltFunc("picky", func(topology.Tuple, topology.Output) error {
		if fixed.Load() {
			return nil
		}
		return topology.BadRecord(errors.New("not yet"))
	}).Shuffle("numbers")
	r := start(t, b)
	gate.Store(1)
	r.await("letter", func() bool { return r.topology().DeadLetters() == 1 })
	r.fillStore()
	// A spout keeps no more than 64 MiB.
	gate.Store(1 + 16)
	r.await("failures", func() bool { return r.metricsOf("numbers").Failed == 1+16 })
	fixed.Store(true)
	r.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact"}})
	r.await("end of the replay", func() bool { return r.topology().LettersToReplay() == 0 })
}

func TestABoltsLargeReplayAsksForTheCheckpointsThatMakeRoomForIt(t *testing.T) {
	t.Parallel()
	var gate, replayed atomic.Int64
	b := exactly(1)
	b.Config.CheckpointInterval = topology.Duration(time.Hour)
	gatedNumbers(b, 1<<40, &gate)
	b.BoltFunc("bulky", func(_ topology.Tuple, out topology.Output) error {
		out.Emit(make([]byte, 4<<20))
		return nil
	}).Fields("bulk").Shuffle("numbers")
	var fixed atomic.Bool
	b.BoltFunc("picky", func(topology.Tuple, topology.Output) error {
		if !fixed.Load() {
			return topology.BadRecord(errors.New("not yet"))
		}
		replayed.Add(1)
		return nil
	}).Shuffle("bulky")
	r := start(t, b)
	// Four of these letters bring a checkpoint on, and eight are all that a replay keeps in memory.
	gate.Store(12)
	r.await("letters", func() bool { return r.topology().DeadLetters() > 8 && r.metricsOf("picky").Failed == 12 })
	fixed.Store(true)
	r.apply(fsm.Command{Letters: &fsm.LettersOp{Name: "exact"}})
	r.await("ninth letter", func() bool { return replayed.Load() > 8 })
}

// bulky emits as many records of 4 MiB as its gate allows.
type bulky struct {
	emitted int64
	gate    *atomic.Int64
}

func (s *bulky) Next(out topology.Output) error {
	if s.emitted < s.gate.Load() {
		out.Emit(make([]byte, 4<<20))
		s.emitted++
	}
	return nil
}
