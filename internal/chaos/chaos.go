// Package chaos runs numbered records through a loopback cluster of real processes, breaks the cluster
// in ways chosen at random, and checks that nothing was lost and no rule was broken.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/sched"
)

const (
	topologyName = "numbers"
	// There are as many nodes and, at first, workers and tasks of each component, so every worker has a part in everything.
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
	// Kinds are dealt in shuffled rounds, until Count have been injected or, if it is 0, Duration has
	// passed and each has been.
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
	// Timeline is told of each event as it happens.
	Timeline func(elapsed time.Duration, event string)
}

// Verdict is the outcome of a run.
type Verdict struct {
	Records, Lost, Duplicated int64
	// An exactly-once run checks so many Totals, and has so many Checkpoints, Rollbacks and Retried tuples.
	Totals, Rollbacks    int
	Checkpoints, Retried uint64
	// Calls counts the calls in the API history that got an answer.
	Calls int
	// Recoveries is by kind of fault, with its variant.
	Recoveries map[string][]Recovery
	// Broken lists the rules that did not hold.
	Broken []string
}

// Passed reports whether nothing was lost and every rule held.
func (v Verdict) Passed() bool { return v.Lost == 0 && len(v.Broken) == 0 }

// Recovery is how long one fault was felt.
type Recovery struct {
	// Records is the longest that any record was held up, by a pause or a replay.
	Records time.Duration
	// Writes is the time until the API next committed a change.
	Writes time.Duration
}

type run struct {
	Config
	cluster *loopback.Cluster
	// direct has a client for each node.
	direct  []*client.Client
	random  *rand.Rand
	began   time.Time
	audit   audit
	verdict Verdict
	// size is the number of workers, after so many resizes.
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
	r.cluster, err = loopback.Start(loopback.Config{Binary: config.Binary, Nodes: tasks, Dir: config.Dir, Secret: auth.NewSecret(), Breakable: true})
	if err != nil {
		return Verdict{}, err
	}
	defer r.cluster.Stop()
	for _, n := range r.cluster.Nodes {
		direct, err := n.Client()
		if err != nil {
			return Verdict{}, err
		}
		defer direct.Close()
		r.direct = append(r.direct, direct)
	}
	if err := r.start(ctx); err != nil {
		return Verdict{}, err
	}

	watching, stopWatch := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { r.audit.watch(watching) })
	defer watcher.Wait()
	defer stopWatch()
	calls := &history{began: r.began}
	churning, stopChurn := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { calls.churn(churning, r.direct, config.Seed) })
	err = r.injectAll(ctx)
	stopChurn()
	wg.Wait()
	r.broke(err)
	if err == nil {
		r.broke(r.windDown(ctx))
	} else {
		r.countOverdue()
	}
	r.broke(calls.check(filepath.Join(config.Dir, "history.html")))
	r.verdict.Calls = calls.answered()
	if r.verdict.Calls == 0 && err == nil {
		r.broke(errors.New("no submit or kill got an answer, so the history shows nothing"))
	}
	return r.verdict, context.Cause(ctx)
}

func (r *run) say(format string, args ...any) {
	r.Timeline(time.Since(r.began), fmt.Sprintf(format, args...))
}

func (r *run) broke(err error) {
	if err != nil {
		r.say("BROKEN: %v", err)
		r.verdict.Broken = append(r.verdict.Broken, err.Error())
	}
}

// await polls until check returns nil. If patience runs out, it returns check's last error.
func (r *run) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	for last := errors.New("there was no answer"); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		if !backoff.Sleep(ctx, pollEvery) {
			return fmt.Errorf("after %v, %w", r.Patience, last)
		}
	}
}

// awaitRecords waits for the records that are due by a time. The patience runs from that time, so a record that it
// gives up on is one that countOverdue counts as lost.
func (r *run) awaitRecords(ctx context.Context, dueBy time.Time) error {
	backoff.Sleep(ctx, time.Until(dueBy))
	var wrong error
	err := r.await(ctx, func(context.Context) error {
		n, waits, err := r.audit.awaited(dueBy)
		wrong = err
		if err == nil && waits {
			return fmt.Errorf("record %d has not reached the sink", n)
		}
		return nil
	})
	return errors.Join(wrong, err)
}

func (r *run) awaitNodes(ctx context.Context) (types.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	return r.cluster.AwaitReady(ctx)
}

func (r *run) start(ctx context.Context) error {
	view, err := r.awaitNodes(ctx)
	if err != nil {
		return err
	}
	// Only a fault may move a worker here, so no node is let settle.
	steady := &types.Scheduler{Name: sched.DefaultName, Config: []byte(`{"settle": "8760h"}`)}
	if _, err := r.cluster.Client.Configure(ctx, types.SettingsChange{Scheduler: steady}); err != nil {
		return err
	}
	r.audit.schedule, r.audit.dir = schedule{Start: time.Now().UnixNano(), Rate: r.Rate}, r.Dir
	if r.ExactlyOnce {
		r.audit.shelf, r.audit.counts = newShelf(r.recordsDir()), map[int64]int64{}
		if err := os.Mkdir(string(r.trap().Dir), 0o700); err != nil {
			return err
		}
	}
	_, err = r.cluster.Client.Submit(ctx, r.spec())
	r.say("%d nodes, led by %s, run %d records a second through %d workers", tasks, view.Leader, r.Rate, tasks)
	return err
}

// spec is that of the present size and version.
func (r *run) spec() []byte {
	if r.ExactlyOnce {
		return r.exactSpec()
	}
	return r.ackedSpec()
}

// ackedSpec gives the relay a new name in each version.
func (r *run) ackedSpec() []byte {
	return fmt.Appendf(nil, `
name: %s
workers: %[2]d
spouts:
  - {id: source, type: chaos-source, parallelism: %[2]d, with: {start: %d, rate: %d}}
bolts:
  - {id: relay-%[7]d, type: chaos-relay, parallelism: %[2]d, with: {drop_every: %[5]d, poison: %[8]q}, inputs: [{from: source}]}
  - {id: sink, type: chaos-sink, parallelism: %[2]d, with: {dir: %[6]q}, inputs: [{from: relay-%[7]d, grouping: fields, fields: [n]}]}
`, topologyName, r.size, r.audit.schedule.Start, r.Rate, r.DropEvery, r.Dir, r.version, r.poisonFile())
}

func (r *run) injectAll(ctx context.Context) error {
	var deck []string
	for n := 0; n < r.Count || r.Count == 0 && (n < len(r.Kinds) || time.Since(r.began) < r.Duration); n++ {
		if len(deck) == 0 {
			deck = slices.Clone(r.Kinds)
			r.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		if err := r.injectOne(ctx, deck[0]); err != nil {
			return err
		}
		deck = deck[1:]
	}
	return nil
}

func (r *run) injectOne(ctx context.Context, kind string) error {
	if cutsLink(kind) && r.size == 1 {
		description, resize := r.resize(ctx)
		r.say("%s, to have a link", description)
		if err := resize(); err != nil {
			return err
		}
	}
	before, err := r.calm(ctx)
	if err != nil {
		return err
	}
	lastEvent, err := r.lastEvent(ctx)
	if err != nil {
		return err
	}
	f, err := r.choose(ctx, kind, before)
	if err != nil {
		return err
	}
	if err := r.inject(ctx, f, before); err != nil || cutsLink(kind) {
		return err
	}
	return r.checkNoFalseCut(ctx, f, lastEvent)
}

// scene is the cluster at rest.
type scene struct {
	leader   *loopback.Node
	topology string
	workers  []types.Worker
	// target is the worker that a fault must hit, if it is not left to chance.
	target *types.Worker
}

// calm waits until the cluster is whole, with a worker on each node and no record outstanding.
func (r *run) calm(ctx context.Context) (scene, error) {
	t, err := r.awaitOwners(ctx)
	if err != nil {
		return scene{}, err
	}
	nodes := map[string]bool{}
	for _, w := range t.Workers {
		nodes[w.Node] = true
	}
	if len(nodes) < r.size {
		if err := r.rebalance(ctx, types.Rebalance{}); err != nil {
			return scene{}, err
		}
		t, err = r.awaitOwners(ctx)
		if err != nil {
			return scene{}, err
		}
	}
	// The pause lets faults fall at any point of the timers' cycles.
	pause := time.Duration(r.random.Int64N(int64(500 * time.Millisecond)))
	if !r.ExactlyOnce {
		err = r.awaitRecords(ctx, time.Now().Add(2*lookBack+pause))
	} else {
		err = r.awaitRecords(ctx, time.Now())
		// Records come into view as a checkpoint ends, so here the pause has to follow them.
		backoff.Sleep(ctx, pause%checkpointEvery)
	}
	if err != nil {
		return scene{}, err
	}
	view, err := r.awaitNodes(ctx)
	return scene{leader: r.cluster.Named(view.Leader), topology: t.ID, workers: t.Workers}, err
}

func (r *run) rebalance(ctx context.Context, to types.Rebalance) error {
	return r.await(ctx, func(ctx context.Context) error {
		_, err := r.cluster.Client.Rebalance(ctx, topologyName, to)
		return err
	})
}

// awaitOwners waits until the nodes have all met, and the topology's processes are exactly its workers,
// which gives each task one owner.
func (r *run) awaitOwners(ctx context.Context) (t types.Topology, err error) {
	if _, err := r.awaitNodes(ctx); err != nil {
		return t, err
	}
	err = r.await(ctx, func(ctx context.Context) (err error) {
		t, err = r.cluster.Client.Status(ctx, topologyName)
		if err != nil {
			return err
		}
		if t.Status != types.Active || t.Stale {
			return fmt.Errorf("the topology is %s %s", t.Status, t.Reason)
		}
		if len(t.Workers) != r.size {
			return fmt.Errorf("the topology has %d workers, and should have %d", len(t.Workers), r.size)
		}
		if running := r.processes(t.ID); !slices.Equal(running, pids(t.Workers)) {
			return fmt.Errorf("the topology's workers are %v, but its processes are %v", pids(t.Workers), running)
		}
		return nil
	})
	return t, err
}

// processes lists, in order, the pids of the live workers of a topology, or of all with "".
func (r *run) processes(topology string) []int {
	all := map[int]string{}
	for _, n := range r.cluster.Nodes {
		maps.Copy(all, n.Workers())
	}
	maps.DeleteFunc(all, func(_ int, of string) bool { return topology != "" && of != topology })
	return slices.Sorted(maps.Keys(all))
}

func pids(workers []types.Worker) []int {
	var all []int
	for _, w := range workers {
		all = append(all, w.PID)
	}
	slices.Sort(all)
	return all
}

// windDown waits for the last records, and then wants every topology to end and leave no process.
func (r *run) windDown(ctx context.Context) error {
	t, err := r.awaitOwners(ctx)
	if end := time.Now(); r.ExactlyOnce {
		err = errors.Join(err, r.finish(ctx))
	} else {
		err = errors.Join(err, r.awaitRecords(ctx, end), deadLetters(t))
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
		if left := r.processes(""); err == nil && len(left) > 0 {
			return fmt.Errorf("the processes %v outlive their killed topologies", left)
		}
		return err
	})
}

func deadLetters(t types.Topology) error {
	if t.DeadLetters > 0 {
		return fmt.Errorf("%d good records became dead letters", t.DeadLetters)
	}
	return nil
}

// count settles the verdict on the records that were due by a time.
func (r *run) count(end time.Time) {
	r.broke(r.audit.read(true))
	r.verdict.Records = r.audit.schedule.dueBy(end)
	r.verdict.Lost, r.verdict.Duplicated = r.audit.flaws(end)
}

// countOverdue settles the verdict of a run that was cut short, on the records that have had the whole patience.
func (r *run) countOverdue() { r.count(time.Now().Add(-r.Patience)) }
