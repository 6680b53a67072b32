// Package chaos runs numbered records through a loopback cluster of real processes, injects faults chosen at random,
// and checks that nothing was lost and that every invariant held.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
	"github.com/google/renameio/v2"
)

const (
	topologyName = "numbers"
	// tasks is the number of nodes and, at first, of workers and of tasks of each component. So every worker runs a
	// task of every component.
	tasks     = 3
	pollEvery = 20 * time.Millisecond
)

// Config describes a run.
type Config struct {
	// Binary is the gale command: this program by default.
	Binary string
	// Dir gets the nodes' data and logs.
	Dir string
	// ExactlyOnce runs a topology with managed state and a file bolt, in which nothing may count twice either.
	ExactlyOnce bool
	// Kinds are injected in rounds, each in a random order. The run ends after Count faults. If Count is 0, it ends
	// once Duration has passed and each kind has been injected.
	Kinds    []string
	Count    int
	Duration time.Duration
	// Seed decides the faults and the API calls, though not how they interleave.
	Seed uint64
	// Rate is in records a second.
	Rate int64
	// Patience is how long the cluster has for any one recovery.
	Patience time.Duration
	// DropEvery makes the topology drop one record in so many, to show that the check can fail.
	DropEvery int64
	// RepeatEvery likewise makes an exactly-once topology pass one on twice.
	RepeatEvery int64
	// Timeline is called with each event as it happens.
	Timeline func(elapsed time.Duration, event string)
}

// Verdict is the outcome of a run.
type Verdict struct {
	Records, Lost, Duplicated int64
	// For an exactly-once run, these count the totals that were checked, and the checkpoints, rollbacks and retried
	// tuples.
	Totals, Rollbacks    int
	Checkpoints, Retried uint64
	// Calls counts the calls in the API history that got an answer.
	Calls int
	// Recoveries is by kind of fault, with its variant.
	Recoveries map[string][]Recovery
	// Broken lists the invariants that did not hold.
	Broken []string
}

// Passed reports whether nothing was lost and every invariant held.
func (v Verdict) Passed() bool { return v.Lost == 0 && len(v.Broken) == 0 }

// Recovery is how long the effects of one fault lasted.
type Recovery struct {
	// Records is the longest that any record was delayed, by a pause or a replay.
	Records time.Duration
	// Writes is the time until the API next committed a change.
	Writes time.Duration
}

type run struct {
	Config
	cluster *loopback.Cluster
	random  *rand.Rand
	began   time.Time
	audit   audit
	verdict Verdict
	// size is the number of workers, and resizes counts the rebalances that have changed it.
	size, resizes int
	// version counts the updates.
	version int
	// reader is the index of the node through which the timeline is read.
	reader int
}

// Run returns an error only if it could not come to a verdict.
func Run(ctx context.Context, config Config) (Verdict, error) {
	r := &run{Config: config, random: rand.New(rand.NewPCG(config.Seed, 0)), began: time.Now(), size: tasks}
	r.verdict.Recoveries = map[string][]Recovery{}
	var err error
	r.cluster, err = loopback.Start(loopback.Config{Binary: config.Binary, Nodes: tasks, Dir: config.Dir, Breakable: true})
	if err != nil {
		return Verdict{}, err
	}
	defer r.cluster.Stop()
	if err := r.start(ctx); err != nil {
		return Verdict{}, err
	}

	watching, stopWatch := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { r.audit.watch(watching) })
	defer watcher.Wait()
	defer stopWatch()
	calls := &history{began: r.began}
	clientsCtx, stopClients := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { calls.runClients(clientsCtx, r.cluster.Nodes, config.Seed) })
	err = r.injectAll(ctx)
	stopClients()
	wg.Wait()
	r.violation(err)
	if err == nil {
		r.violation(r.shutDown(ctx))
	} else {
		r.countOverdue()
	}
	r.violation(calls.check(filepath.Join(config.Dir, "history.html")))
	r.verdict.Calls = calls.answered()
	if r.verdict.Calls == 0 && err == nil {
		r.violation(errors.New("no submit or kill got an answer, so the API history cannot be checked"))
	}
	return r.verdict, context.Cause(ctx)
}

func (r *run) logf(format string, args ...any) {
	r.Timeline(time.Since(r.began), fmt.Sprintf(format, args...))
}

// violation records a broken invariant, unless err is nil.
func (r *run) violation(err error) {
	if err != nil {
		r.logf("BROKEN: %v", err)
		r.verdict.Broken = append(r.verdict.Broken, err.Error())
	}
}

func (r *run) start(ctx context.Context) error {
	view, err := r.awaitNodes(ctx)
	if err != nil {
		return err
	}
	// Only a fault may move a worker here, so the scheduler must never move one to a node that has come back.
	steady := &types.Scheduler{Name: sched.DefaultName, Config: []byte(`{"settle": "8760h"}`)}
	if _, err := r.cluster.Client.Configure(ctx, types.SettingsChange{Scheduler: steady}); err != nil {
		return err
	}
	r.audit.schedule, r.audit.dir = schedule{Start: time.Now().UnixNano(), Rate: r.Rate}, r.Dir
	if r.ExactlyOnce {
		r.audit.output, r.audit.counts = newOutputFolder(r.recordsDir()), map[int64]int64{}
		if err := os.Mkdir(string(r.breakpoints().Dir), 0o700); err != nil {
			return err
		}
	}
	_, err = r.cluster.Client.Submit(ctx, r.spec())
	r.logf("%d nodes, led by %s, run %d records a second through %d workers", tasks, view.Leader, r.Rate, tasks)
	return err
}

// spec is that of the present size and version.
func (r *run) spec() []byte {
	if r.ExactlyOnce {
		return r.exactlyOnceSpec()
	}
	return r.ackedSpec()
}

// shutDown waits for the last records. It then kills every topology, and checks that no worker is left.
func (r *run) shutDown(ctx context.Context) error {
	t, err := r.awaitWorkers(ctx)
	if end := time.Now(); r.ExactlyOnce {
		err = errors.Join(err, r.awaitSpill(ctx), r.finish(ctx))
	} else {
		err = errors.Join(err, r.awaitRecords(ctx, end), checkNoDeadLetters(t))
		r.count(end)
	}
	if err != nil {
		return err
	}
	return r.await(ctx, func(ctx context.Context) error {
		list, err := r.cluster.Client.List(ctx)
		for _, t := range list.Topologies {
			if !t.Ended() {
				_, err = r.cluster.Client.Kill(ctx, t.Name, nil)
			}
		}
		if left := pids(r.liveWorkers("")); err == nil && len(left) > 0 {
			return fmt.Errorf("the worker processes %v still run after their topologies were killed", left)
		}
		return err
	})
}

func checkNoDeadLetters(t types.Topology) error {
	if t.DeadLetters > 0 {
		return fmt.Errorf("%d good records are stored as dead letters", t.DeadLetters)
	}
	return nil
}

// count completes the verdict with the records that were due by a time.
func (r *run) count(end time.Time) {
	r.violation(r.audit.read(true))
	r.verdict.Records = r.audit.schedule.dueBy(end)
	r.verdict.Lost, r.verdict.Duplicated = r.audit.countErrors(end)
}

// countOverdue completes the verdict of a run that ended early. It counts only records that were due at least Patience
// ago.
func (r *run) countOverdue() { r.count(time.Now().Add(-r.Patience)) }

// awaitSpill makes sure that the run has tested state on disk.
func (r *run) awaitSpill(ctx context.Context) error {
	_, err := r.awaitStatus(ctx, func(t types.Topology) error {
		if t.Component("tally").StateOnDisk == 0 {
			return errors.New("all the state fits in memory, so the disk was not tested")
		}
		return nil
	})
	return err
}

// endDelay is how far ahead the end of the input is set, so that no task has passed it.
const endDelay = time.Second

// finish ends the input of an exactly-once run, and checks the totals that were in managed state.
func (r *run) finish(ctx context.Context) error {
	end := time.Now().Add(endDelay)
	records := r.audit.schedule.dueBy(end)
	if err := renameio.WriteFile(r.endFile(), strconv.AppendInt(nil, records, 10), 0o600); err != nil {
		return err
	}
	t, err := r.awaitStatus(ctx, func(t types.Topology) error {
		if t.Status != types.Finished {
			return fmt.Errorf("the input has ended, but the topology is %s %s", t.Status, t.Reason)
		}
		return nil
	})
	r.count(end)
	if err != nil {
		return err
	}
	if t.Guarantee != string(topology.ExactlyOnce) || t.Checkpoint == nil {
		return fmt.Errorf("the topology ran %s", t.Guarantee)
	}
	v := &r.verdict
	v.Checkpoints, v.Rollbacks = t.Checkpoint.ID, t.Checkpoint.Rollbacks
	for _, c := range t.Components {
		v.Retried += c.Failed
	}
	if v.Retried == 0 && records >= tallyFails {
		r.violation(errors.New("no tuple failed, so retries were not tested"))
	}
	if v.Duplicated > 0 {
		r.violation(fmt.Errorf("the sink shows %d records again", v.Duplicated))
	}
	r.violation(checkNoDeadLetters(t))
	var totals []line
	if err := newOutputFolder(r.totalsDir()).read(end, true, func(l line) error { totals = append(totals, l); return nil }); err != nil {
		return err
	}
	v.Totals = len(totals)
	r.violation(r.audit.checkTotals(records, totals))
	return nil
}
