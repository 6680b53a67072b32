package shell_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/topology"
)

// counted counts each number that a component emits, and collects the totals.
func (r *rig) counted(from string) *rig {
	r.Config.CheckpointInterval = seconds(0.05)
	r.UseBolt("count", count.Bolt{}).ByFields(from, "n")
	r.BoltFunc("sink", func(in topology.Tuple, _ topology.Output) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.got = append(r.got, [2]int64{in.Int("n"), in.Int("count")})
		return nil
	}).Shuffle("count")
	return r
}

func (r *rig) countedThrough(bolt shell.Bolt) *rig {
	bolt.Fields, bolt.Env = []string{"n"}, r.env
	r.UseBolt("child", bolt).Shuffle("source")
	return r.counted("child")
}

// wantEachOnce checks that every number below count has the total 1, and never had another.
func (r *rig) wantEachOnce(count int) {
	r.t.Helper()
	seen := map[int64]bool{}
	for _, v := range r.collected() {
		total := v.([2]int64)
		seen[total[0]] = true
		if total[1] != 1 {
			r.t.Fatalf("%d was counted %d times", total[0], total[1])
		}
	}
	if len(seen) != count {
		r.t.Errorf("%d numbers were counted, of %d", len(seen), count)
	}
}

func TestTotalsAreExactThroughTheDeathOfAChild(t *testing.T) {
	t.Parallel()
	for name, bolt := range map[string]func(*testing.T) shell.Bolt{
		"exit status 3": func(*testing.T) shell.Bolt {
			return shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"mischief": "exit"}}
		},
		"signal: killed": func(t *testing.T) shell.Bolt {
			return shell.Bolt{Command: pystorm(t, "Batch"), Tick: seconds(0.02), Conf: map[string]any{"fatal": 150}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).numbers(300)
			result := r.countedThrough(bolt(t)).run()
			r.wantEachOnce(300)
			wantText(t, strings.Join(result.Errors, "\n"), name)
		})
	}
}

func TestOnlyThePoisonIsLeftOutOfExactTotals(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(600)
	r.Config.MaxAttempts = 2
	result := r.countedThrough(shell.Bolt{Command: pystorm(t, "Echo"), Conf: map[string]any{"poison": 300}}).run()
	r.wantEachOnce(599)
	if result.Dead != 1 {
		t.Errorf("the dead letters are %v", result.DeadLetters)
	}
}

// live is a spout of 500 numbers that never ends. It counts them and the checkpoints that it starts.
type live struct{ emitted, checkpoints atomic.Int64 }

func (l *live) Next(out topology.Output) error {
	if l.emitted.Load() < 500 {
		out.Emit(l.emitted.Add(1) - 1)
	}
	return nil
}

func (l *live) Positions() map[string]string {
	l.checkpoints.Add(1)
	return nil
}

func (r *rig) live() *live {
	l := new(live)
	r.Spout("source", func(topology.Task) (topology.Spout, error) { return l, nil }).Fields("n")
	return l
}

func TestFewTuplesStandBetweenABarrierAndASlowChild(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	source := r.live()
	r.countedThrough(shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"pause": 0.15}})
	var done, deepest atomic.Int64
	r.BoltFunc("done", func(topology.Tuple, topology.Output) error {
		deepest.Store(max(deepest.Load(), source.emitted.Load()-done.Add(1)))
		return nil
	}).Shuffle("child")
	r.start()
	r.await("checkpoints", func() bool { return source.checkpoints.Load() >= 3 })
	if deepest.Load() >= 16 {
		t.Errorf("%d tuples were on their way at once", deepest.Load())
	}
}

func TestCheckpointsGoOnWhileAChildGathersABatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	source := r.live()
	r.countedThrough(shell.Bolt{Command: pystorm(t, "Batch"), Tick: seconds(3600)})
	r.Config.CheckpointTimeout = seconds(3600) // so each one that starts follows a commit
	r.start()
	r.await("the whole input", func() bool { return source.emitted.Load() == 500 })
	before := source.checkpoints.Load()
	r.await("checkpoints", func() bool { return source.checkpoints.Load() >= before+3 })
}

// stumble is a sink whose first Prepare after 100 tuples fails, which causes a rollback.
type stumble struct {
	tuples int
	once   *atomic.Bool
}

func (s *stumble) Execute(topology.Tuple, topology.Output) error {
	s.tuples++
	return nil
}

func (s *stumble) Prepare() ([]byte, error) {
	if s.tuples >= 100 && s.once.CompareAndSwap(false, true) {
		return nil, errors.New("stumbled")
	}
	return nil, nil
}

func (*stumble) Commit(context.Context, topology.Batch) error { return nil }

func TestAfterARollbackANewSpoutChildEmitsWhatWasNotAcked(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: ours("Acked"), Conf: map[string]any{"count": 300}}).counted("source")
	r.Config.MaxPending = 40
	var once atomic.Bool
	r.Bolt("stumble", func(topology.Task) (topology.Bolt, error) { return &stumble{once: &once}, nil }).Shuffle("source")
	r.run()
	seen := map[int64]bool{}
	for _, total := range r.collected() {
		seen[total.([2]int64)[0]] = true
	}
	// The sink is told of totals that are then rolled back, so it is the acks that show what was committed.
	acked, err := os.ReadFile(filepath.Join(r.env["SCRATCH"], "acked"))
	if n := len(strings.Fields(string(acked))); err != nil || n != 300 || len(seen) != 300 {
		t.Errorf("%d numbers were counted and %d acked: %v", len(seen), n, err)
	}
	if log := r.logged(); strings.Count(log, "starting after") != 2 || strings.Count(log, "starting after 0 ") != 1 {
		t.Error("there was no second child, or the first was given no ack")
	}
}

func TestTuplesWithNoIDThatARollbackLosesAreDeadLetters(t *testing.T) {
	t.Parallel()
	r := newRig(t).spout(shell.Spout{Command: ours("Live"), Conf: map[string]any{"count": 100}}).counted("source")
	var once atomic.Bool
	r.Bolt("stumble", func(topology.Task) (topology.Bolt, error) { return &stumble{once: &once}, nil }).Shuffle("source")
	if result := r.run(); result.Dead != 100 {
		t.Errorf("there are %d dead letters", result.Dead)
	}
}
