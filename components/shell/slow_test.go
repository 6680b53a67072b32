package shell_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/topology"
)

// rewinding emits the numbers below count, from its position. It counts the checkpoints that it starts.
type rewinding struct {
	next, count int
	checkpoints *atomic.Int64
}

func (s *rewinding) Next(out topology.Output) error {
	if s.next == s.count {
		return topology.ErrEnd
	}
	out.Emit(s.next)
	s.next++
	return nil
}

func (s *rewinding) Positions() map[string]string {
	s.checkpoints.Add(1)
	return map[string]string{"all": strconv.Itoa(s.next)}
}

func (r *rig) rewinding(count int) (checkpoints *atomic.Int64) {
	checkpoints = new(atomic.Int64)
	r.Spout("source", func(task topology.Task) (topology.Spout, error) {
		position, _ := task.Position("all")
		next, _ := strconv.Atoi(position) // none is 0
		return &rewinding{next, count, checkpoints}, nil
	}).Fields("n")
	return checkpoints
}

func (r *rig) scratch(name string) string { return filepath.Join(r.env["SCRATCH"], name) }

func (r *rig) exists(name string) bool {
	_, err := os.Stat(r.scratch(name))
	return err == nil
}

// tripwire is a sink whose Prepare fails once when it is armed, which causes a rollback.
type tripwire struct {
	stumble
	armed *atomic.Bool
}

func (w *tripwire) Prepare() ([]byte, error) {
	if w.armed.CompareAndSwap(true, false) {
		return nil, os.ErrClosed
	}
	return nil, nil
}

// The queue takes longer than the test may. So does the pipe alone, of the child that no checkpoint has to wait for.
func TestCheckpointsGoOnWhenAChildTurnsSlow(t *testing.T) {
	t.Parallel()
	const count, slowFrom = 20_000, 12_000
	for name, command := range map[string]func(*testing.T) []string{
		"ours":    func(*testing.T) []string { return ours("Tiring") },
		"flusher": func(*testing.T) []string { return ours("TiringFlusher") },
		"pystorm": func(t *testing.T) []string { return pystorm(t, "Tiring") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			checkpoints := r.rewinding(count)
			r.countedThrough(shell.Bolt{Command: command(t), Conf: map[string]any{"from": slowFrom}})
			r.Config.CheckpointTimeout = seconds(3600) // so each one that starts follows a commit
			var armed atomic.Bool
			r.Bolt("tripwire", func(topology.Task) (topology.Bolt, error) { return &tripwire{armed: &armed}, nil }).Shuffle("source")
			wait := r.start()
			r.await("the slowdown", func() bool { return r.exists("slow") })
			before := checkpoints.Load()
			r.await("checkpoints", func() bool { return checkpoints.Load() >= before+2 })

			// What those stored of the queue and the pipe is executed after a rollback, once.
			armed.Store(true)
			r.await("a rollback", func() bool { return !armed.Load() })
			if err := os.WriteFile(r.scratch("mended"), nil, 0o600); err != nil {
				t.Fatal(err)
			}
			wait()
			r.wantEachOnce(count)
		})
	}
}

func TestACheckpointWaitsForASlowChildThatWritesInFlush(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{"ours": ours("Buffering"), "no library": {"python3", "buffering.py"}} {
		t.Run(name, func(t *testing.T) { testWritesInFlush(t, command) })
	}
}

func testWritesInFlush(t *testing.T, command []string) {
	t.Parallel()
	const count = 3
	r := newRig(t)
	r.Config.Guarantee, r.Config.CheckpointInterval = topology.ExactlyOnce, seconds(0.05)
	var early atomic.Value
	r.Spout("source", func(topology.Task) (topology.Spout, error) {
		return &acked{count: count, ack: func(n int) {
			if written, _ := os.ReadFile(r.scratch("written")); !strings.Contains(string(written), fmt.Sprintln(n)) {
				early.Store(n)
			}
		}}, nil
	}).Fields("n")
	r.UseBolt("child", shell.Bolt{Command: command, Env: r.env}).Shuffle("source")
	r.run()
	if n := early.Load(); n != nil {
		t.Errorf("a checkpoint covered %d before the child had written it", n)
	}
}

// acked emits some numbers in one call, and tells of their acks.
type acked struct {
	count int
	ack   func(n int)
}

func (s *acked) Next(out topology.Output) error {
	for n := range s.count {
		out.WithID(n).Emit(n)
	}
	return topology.ErrEnd
}

func (s *acked) Ack(id any) { s.ack(id.(int)) }
