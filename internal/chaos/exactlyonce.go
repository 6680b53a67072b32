package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/topology"
)

const (
	// checkpointEvery is short, so that a run has many checkpoints and compactions, and waits little for them.
	checkpointEvery = 200 * time.Millisecond
	// One record in relayFails fails once at its relay, and one in tallyFails at its tally.
	relayFails, tallyFails = 499, 251
	hotKeys, coldKeySpan   = 1000, 200
)

// scaled lists the components whose tasks follow the number of workers.
var scaled = []string{"source", "even", "odd", "tally", "sink"}

// exactlyOnceSpec has two relays, so that a tally has barriers to align even when each component has one task. Each
// version has another max_attempts.
func (r *run) exactlyOnceSpec() []byte {
	return fmt.Appendf(nil, `
name: %s
workers: %[2]d
config: {guarantee: exactly-once, state_memory: 1MiB, checkpoint_interval: %[3]v, max_attempts: %[13]d}
spouts:
  - {id: source, type: chaos-source, parallelism: %[2]d, with: {start: %[4]d, rate: %[5]d, end: %[6]q}}
bolts:
  - {id: even, type: chaos-half, parallelism: %[2]d, with: {parity: 0, drop_every: %[7]d, repeat_every: %[8]d, trap: %[9]q, poison: %[12]q}, inputs: [{from: source}]}
  - {id: odd, type: chaos-half, parallelism: %[2]d, with: {parity: 1, drop_every: %[7]d, repeat_every: %[8]d, trap: %[9]q, poison: %[12]q}, inputs: [{from: source}]}
  - id: tally
    type: chaos-tally
    parallelism: %[2]d
    with: {trap: %[9]q, end: %[6]q}
    inputs: [{from: even, grouping: fields, fields: [key]}, {from: odd, grouping: fields, fields: [key]}]
  - {id: sink, type: chaos-file, parallelism: %[2]d, with: {dir: %[10]q, trap: %[9]q}, inputs: [{from: tally}]}
  - {id: totals, type: file, with: {dir: %[11]q}, inputs: [{from: tally, stream: totals}]}
`, topologyName, r.size, checkpointEvery, r.audit.schedule.Start, r.Rate, r.endFile(), r.DropEvery, r.RepeatEvery, r.breakpoints().Dir, r.recordsDir(), r.totalsDir(),
		r.poisonFile(), 100+r.version)
}

func (r *run) endFile() string    { return filepath.Join(r.Dir, "end") }
func (r *run) recordsDir() string { return filepath.Join(r.Dir, "records") }
func (r *run) totalsDir() string  { return filepath.Join(r.Dir, "totals") }
func (r *run) breakpoints() breakpoints {
	return breakpoints{topology.Path(filepath.Join(r.Dir, "breakpoints"))}
}

// keyOf gives half of the records to keys that change all the time. The other keys change for a moment and
// never again, so their totals must last through every later compaction and rebalance.
func keyOf(n int64) int64 {
	if n%4 < 2 {
		return n / 4 % hotKeys
	}
	return hotKeys + n/coldKeySpan
}

var errOnPurpose = errors.New("this attempt fails on purpose, after its effects")

// failedOnce has the records that have failed in this instance, and have yet to come again.
type failedOnce map[int64]bool

// failFirstAttempt fails the first attempt at each record that nth picks.
func (s failedOnce) failFirstAttempt(n, every int64) error {
	if !nth(n, every) || s[n] {
		delete(s, n)
		return nil
	}
	s[n] = true
	return errOnPurpose
}

// parityRelay is a relay for the even or the odd records, which gives each its key.
type parityRelay struct {
	relay
	breakpoints
	Parity      int64 `json:"parity"`
	RepeatEvery int64 `json:"repeat_every"`
}

func (parityRelay) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Fields("n", "key"), nil
}

func (p parityRelay) OpenBolt(task topology.Task) (topology.Bolt, error) {
	return parityRelayTask{p, task, failedOnce{}}, nil
}

type parityRelayTask struct {
	parityRelay
	task       topology.Task
	failedOnce failedOnce
}

func (p parityRelayTask) Execute(in topology.Tuple, out topology.Output) error {
	n := in.Int("n")
	if n%2 != p.Parity || nth(n, p.DropEvery) {
		return nil
	}
	if err := p.check(n); err != nil {
		return err
	}
	out.Row().Int(n).Int(keyOf(n)).Emit()
	if nth(n, p.RepeatEvery) {
		out.Row().Int(n).Int(keyOf(n)).Emit()
	}
	return p.failedOnce.failFirstAttempt(n, relayFails)
}

// Flush comes just before the task passes a barrier on.
func (p parityRelayTask) Flush(topology.Output) error {
	if p.Parity == 1 && exists(p.armedFile(aligning)) {
		time.Sleep(alignFor)
		p.pauseIfArmed(p.task.Context(), aligning)
	}
	return nil
}

// total is the number of a key's records, and the sum of their numbers.
type total struct{ Count, Sum int64 }

// bulkyTotal takes far more room in memory than in a checkpoint, so that most totals are on disk.
type bulkyTotal struct {
	Count, Sum int64
	Bulk       [16 << 10]byte `json:"-"`
}

// tally keeps the totals in managed state. It passes each record on with its key's count so far, and emits
// all the totals at the end.
type tally struct {
	breakpoints
	// End is as for the source.
	End topology.Path `json:"end"`
}

func (tally) Declare([]topology.Source) (topology.Declaration, error) {
	d := topology.Fields("n", "count")
	d.Stateful = true
	d.Streams = append(d.Streams, topology.Stream{Name: "totals", Fields: []string{"key", "count", "sum"}})
	return d, nil
}

func (t tally) OpenBolt(task topology.Task) (topology.Bolt, error) {
	totals := topology.NewState[bulkyTotal](task, "totals")
	t.pauseIfArmed(task.Context(), restoring)
	return tallyTask{t, totals, failedOnce{}}, nil
}

type tallyTask struct {
	tally
	totals     *topology.State[bulkyTotal]
	failedOnce failedOnce
}

func (t tallyTask) Execute(in topology.Tuple, out topology.Output) error {
	n, total := in.Int("n"), t.totals.At(in)
	total.Count++
	total.Sum += n
	out.Row().Int(n).Int(total.Count).Emit()
	return t.failedOnce.failFirstAttempt(n, tallyFails)
}

// Finish is also called by a kill, after which the totals go on.
func (t tallyTask) Finish(out topology.Output) error {
	if !exists(string(t.End)) {
		return nil
	}
	for key, total := range t.totals.All() {
		out.Stream("totals").Row().Tuple(key).Int(total.Count).Int(total.Sum).Emit()
	}
	return nil
}

// pausableFile is the file bolt, with breakpoints around its steps in a checkpoint.
type pausableFile struct {
	breakpoints
	Folder topology.Path `json:"dir"`
}

func (f pausableFile) Declare(inputs []topology.Source) (topology.Declaration, error) {
	return file.Bolt{Dir: f.Folder}.Declare(inputs)
}

type fileBolt interface {
	topology.Bolt
	topology.Committer
	topology.Finisher
	io.Closer
}

func (f pausableFile) OpenBolt(task topology.Task) (topology.Bolt, error) {
	bolt, err := file.Bolt{Dir: f.Folder}.OpenBolt(task)
	if err != nil {
		return nil, err
	}
	return &pausableFileTask{fileBolt: bolt.(fileBolt), breakpoints: f.breakpoints, task: task}, nil
}

type pausableFileTask struct {
	fileBolt
	breakpoints breakpoints
	task        topology.Task
	// restored is set by the first Prepare, which follows the restored batches.
	restored atomic.Bool
	// took is the time of the last Commit.
	took time.Duration
}

func (f *pausableFileTask) Prepare() ([]byte, error) {
	f.restored.Store(true)
	data, err := f.fileBolt.Prepare()
	if len(data) > 0 {
		f.breakpoints.pauseIfArmed(f.task.Context(), prepared)
	}
	return data, err
}

func (f *pausableFileTask) Commit(ctx context.Context, batch topology.Batch) error {
	if !f.restored.Load() {
		f.breakpoints.pauseIfArmed(ctx, republishing)
		return f.fileBolt.Commit(ctx, batch)
	}
	f.breakpoints.pauseIfArmed(ctx, committed)
	began, done := time.Now(), make(chan error, 1)
	go func() { done <- f.fileBolt.Commit(ctx, batch) }()
	// The file bolt has no breakpoint inside it, so the whole process is stopped, at a random point in the time that a
	// Commit takes.
	if exists(f.breakpoints.armedFile(publishing)) {
		time.Sleep(rand.N(f.took + 1))
		if len(done) == 0 && f.breakpoints.tryHit(publishing) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
		}
	}
	err := <-done
	f.took = min(time.Since(began), checkpointEvery)
	return err
}
