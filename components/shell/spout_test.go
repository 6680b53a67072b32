package shell_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/topology"
)

// failOnce is a sink that fails a value the first time that it comes.
func (r *rig) failOnce(value any) {
	failed := false
	r.BoltFunc("sink", func(in topology.Tuple, out topology.Output) error {
		if in.At(0).Any() == value && !failed {
			failed = true
			return errors.New("not now")
		}
		return r.collect(in, out)
	}).Shuffle("source")
}

func TestPystormSpout(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: pystorm(t, "Numbers"), Conf: map[string]any{"count": 300}})
	r.BoltFunc("sink", r.collect).Shuffle("source")
	wait := r.start()
	r.await("every number", func() bool { return len(r.collected()) == 300 })
	close(r.drain)
	wantClean(t, wait())
	r.wantNumbers(300)
}

func TestWhatAPystormSpoutDoesNotEmitAgainIsADeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: pystorm(t, "CarelessNumbers"), Conf: map[string]any{"count": 100}})
	r.failOnce(int64(42))
	wait := r.start()
	r.await("the other numbers", func() bool { return len(r.collected()) == 99 })
	close(r.drain)
	if letters := wait().DeadLetters; len(letters) != 1 || !strings.Contains(letters[0].Error, "did not emit it again") {
		t.Fatalf("the letters are %+v", letters)
	}
}

func TestPystormReliableSpoutReplaysInsideFail(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: pystorm(t, "ReliableNumbers"), Conf: map[string]any{"count": 100}})
	r.failOnce(int64(42))
	wait := r.start()
	r.awaitLog("acked 42,")
	r.await("every number", func() bool { return len(r.collected()) == 100 })
	close(r.drain)
	wait()
	r.wantNumbers(100)
	if log := r.logged(); strings.Count(log, `"42 reached [2]"`) != 2 || strings.Count(log, `"acked `) != 100 {
		t.Error("42 was not emitted twice to task 2, or an ack is missing")
	}
}

func TestPystormReliableSpoutWithNoAckers(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: pystorm(t, "ReliableNumbers"), Conf: map[string]any{"count": 100}})
	r.Config.Ackers = new(0)
	r.BoltFunc("sink", r.collect).Shuffle("source")
	wait := r.start()
	r.awaitLog("acked 99, 0 left")
	close(r.drain)
	wantClean(t, wait())
	r.wantNumbers(100)
}

func TestOurSpoutEndsAndIsReplayedByGale(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: ours("Numbers"), Conf: map[string]any{"count": 100}})
	r.failOnce(int64(99))
	r.run()
	r.wantNumbers(100)
}

func TestOurSpoutTakesManyTurnsAtACommandUnlessPendingIsLimited(t *testing.T) {
	t.Parallel()
	const count = 300
	for _, limit := range []int{0, 100} {
		r := newRig(t).spout(shell.Spout{Command: ours("Turns"), Conf: map[string]any{"count": count}})
		r.Config.MaxPending = limit
		r.BoltFunc("sink", r.collect).Shuffle("source")
		wantClean(t, r.run())
		if got := r.collected(); len(got) != count || got[count-1].(int64) < count != (limit == 0) {
			t.Errorf("with max_pending %d, %d records took %v commands", limit, len(got), got[len(got)-1])
		}
	}
}

func TestTheRecordsOfADeadSpoutAreReplayedAndHiddenFromItsSuccessor(t *testing.T) {
	t.Parallel()
	for mischief, want := range map[string]string{"exit": "my last words", "sleep": "hung"} {
		t.Run(mischief, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).spout(shell.Spout{Command: ours("Mortal"), Conf: map[string]any{"mischief": mischief}, Timeout: seconds(1)})
			r.failOnce(int64(0))
			result := r.run()
			r.wantNumbers(2)
			wantText(t, strings.Join(result.Errors, "\n"), want)
			if counters := result.Counts["source"].Counters; counters["acks"] != 1 || counters["fails"] != 0 {
				t.Errorf("the second child was told of the first one's record: %v", counters)
			}
		})
	}
}

func TestASpoutMayEmitInEveryCommandAndGetsItsAcksWhileDraining(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: ours("Talkative")})
	held := make(chan *topology.Held, 1)
	r.BoltFunc("sink", func(in topology.Tuple, out topology.Output) error {
		if in.String("n") == "activate" {
			held <- in.Hold()
		}
		return r.collect(in, out)
	}).Shuffle("source")
	wait := r.start()
	r.awaitLog("fail unfit reached [2]")
	close(r.drain)
	r.awaitLog("deactivate reached []")
	(<-held).Ack()
	wantText(t, fmt.Sprint(wait().Errors), "340282366920938463463374607431768211456: it has more than 38")
	wantText(t, r.logged(), `"activate reached [2]`, "ack {'a': [1]} reached []")
	if got := r.collected(); !slices.Equal(got, []any{"activate", "fail unfit", "deactivate", "ack {'a': [1]}"}) {
		t.Errorf("the sink got %q", got)
	}
}

func TestAFailedRecordThatASpoutIgnoresIsADeadLetter(t *testing.T) {
	t.Parallel()
	const tooLarge = "340282366920938463463374607431768211456"
	for name, timeout := range map[string]float64{"at the stop": 3600, "in time": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).spout(shell.Spout{Command: pystorm(t, "Careless"), Conf: map[string]any{"values": []string{"0", "1", tooLarge, "2"}}})
			r.Config.MessageTimeout = seconds(timeout)
			r.failOnce(int64(1))
			wait := r.start()
			r.await("the others", func() bool { return len(r.collected()) == 2 })
			if name == "in time" {
				r.awaitLog("did not emit it again")
			}
			close(r.drain)
			result := wait()
			r.wantNumbers(3, 1)
			if result.Dead != 2 {
				t.Errorf("the dead letters are %v", result.DeadLetters)
			}
			wantText(t, fmt.Sprint(result.DeadLetters), "map[n:1] sink not now", "map[raw:["+tooLarge+"]]")
		})
	}
}

func TestATupleWithNoIDIsRetriedUnlessNothingIs(t *testing.T) {
	t.Parallel()
	for guarantee, lost := range map[topology.Guarantee][]int64{topology.AtLeastOnce: nil, topology.ExactlyOnce: nil, topology.AtMostOnce: {42}} {
		t.Run(string(guarantee), func(t *testing.T) {
			t.Parallel()
			r := newRig(t).spout(shell.Spout{Command: pystorm(t, "Numbers"), Conf: map[string]any{"count": 100}})
			r.Config.Guarantee = guarantee
			r.failOnce(int64(42))
			wait := r.start()
			r.await("the numbers", func() bool { return len(r.collected()) == 100-len(lost) })
			close(r.drain)
			if n := wait().Counts["source"].Counters["without_id"]; n != 100 {
				t.Errorf("%d tuples are counted as having no id", n)
			}
			r.wantNumbers(100, lost...)
		})
	}
}

func TestWhatASpoutEmitsAfterItsEndOrWithNoIDAsItStopsIsSent(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []topology.Guarantee{topology.AtLeastOnce, topology.ExactlyOnce} {
		for component, count := range map[string]int64{"Chain": 5, "Hoarder": 3000} {
			t.Run(component+" "+string(guarantee), func(t *testing.T) {
				t.Parallel()
				r := newRig(t).spout(shell.Spout{Command: ours(component), Conf: map[string]any{"count": count}})
				r.Config.Guarantee, r.Config.CheckpointInterval = guarantee, seconds(3600)
				r.BoltFunc("sink", r.collect).Shuffle("source")
				wait := r.start()
				if component == "Hoarder" {
					r.awaitLog("hoarding")
					close(r.drain)
				}
				wantClean(t, wait())
				r.wantNumbers(count)
			})
		}
	}
}
