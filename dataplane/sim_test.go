package dataplane

import (
	"context"
	"flag"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

// The simulation runs whole workers, and the real replicated state, with no socket and no real clock. A seed decides
// the job's shape, the order in which goroutines run, every delay and every fault, so a run can be repeated exactly.
//
//	sim_scheduler_test.go   goroutines and the clock
//	sim_links_test.go       the network between workers
//	sim_cluster_test.go     the leader, the supervisors, and a worker's calls to them
//	sim_job_test.go         the job and its records, with sim_spouts_test.go and sim_bolts_test.go
//	sim_faults_test.go      what goes wrong
//	sim_checks_test.go      what must hold nevertheless
//	sim_mutants_test.go     bugs that the checks must catch
var (
	seedFlag      = flag.Uint64("seed", 0, "simulate only this seed; with -v, log what happens")
	firstSeedFlag = flag.Uint64("first-seed", 1, "the seed that the simulation starts from")
	faultsFlag    = flag.Int("faults", 250, "simulate one seed after another until so many faults have been injected")
)

// stallLimit is the most simulated time from a fault until the topology runs again, or from the last until it finishes.
const stallLimit = 2 * time.Minute

// floodEvery spaces out the seeds that are floods, which are slow. A short simulation reaches none.
const floodEvery = 16

// simulation is one run of one job.
type simulation struct {
	*scheduler
	outside
	// ctx ends with the run, and world is the process of all that is no worker.
	ctx      context.Context
	world    *process
	log      *slog.Logger
	code     topology.Code
	deadline time.Time
	// flood says that the run has many records and few failures, so that batches are large and records share trees.
	flood bool
	// timeInBolts says that bolts have the event time, if the job has any.
	timeInBolts bool
	// spills says that nearly all the state is on disk.
	spills bool

	state        *fsm.State
	stateChanged watch.Signal
	blobs        map[string][]byte
	// workers has the latest process of each id, and byAddr all that there have been.
	workers     map[int]*simWorker
	byAddr      map[string]*simWorker
	viewChanged watch.Signal

	faults, effects tally
	// lastAbort is the epoch and the id of the last checkpoint that was counted as aborted.
	lastAbort [2]uint64
}

// tally counts by kind.
type tally map[string]int

func (t tally) add(other tally) {
	for kind, n := range other {
		t[kind] += n
	}
}

func (t tally) total() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

// simulate fails the test if the run does. Two seeds in three are exactly once, and the rest at least once.
func simulate(t *testing.T, seed uint64) (s *simulation) {
	t.Helper()
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("one goroutine runs at a time, so the race detector would only make it ten times slower")
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(context.Background())
		s = &simulation{
			scheduler: newScheduler(seed), ctx: ctx, log: slog.New(slog.DiscardHandler),
			outside: newOutside(), flood: seed%floodEvery == 0, timeInBolts: seed%3 == 2, spills: seed%2 == 1,
			state: fsm.NewState(), blobs: map[string][]byte{}, workers: map[int]*simWorker{}, byAddr: map[string]*simWorker{},
			faults: tally{}, effects: tally{},
		}
		s.world = &process{scheduler: s.scheduler, name: "the world"}
		if *seedFlag != 0 && testing.Verbose() {
			s.log = slog.New(slog.NewTextHandler(t.Output(), nil))
		}
		guarantee := topology.ExactlyOnce
		if seed%3 == 0 {
			guarantee = topology.AtLeastOnce
		}
		s.runJob(guarantee)
		cancel()
		s.shutDown()
		if s.failure != "" {
			t.Errorf("seed %d, %s, failed %s\nreplay it with: go test ./dataplane -run 'TestSimulation$' -seed %[1]d", seed, guarantee, s.failure)
		}
	})
	return s
}

func (s *simulation) runJob(guarantee topology.Guarantee) {
	job, err := s.buildJob(guarantee)
	if err != nil {
		s.failf("cannot build the job: %v", err)
		return
	}
	s.code, s.deadline = job.Code, s.now.Add(stallLimit)
	s.apply(fsm.Command{Submit: &fsm.Job{ID: simName, Spec: job.Spec}})
	s.world.Go(s.lead)
	s.world.Go(s.injectFaults)
	for s.failure == "" && s.topology().Outcome != fsm.Finished {
		if !s.step() || s.now.After(s.deadline) {
			t := s.topology()
			s.failf("stalled: the topology is %s in epoch %d, at positions %v of %d\n%s", t.Status(), t.Epoch, t.Positions, s.input, s.describe())
		}
	}
	if guarantee == topology.ExactlyOnce {
		s.checkExactlyOnce()
	} else {
		s.checkAtLeastOnce()
	}
}

// shutDown lets every goroutine end, once the run's context has.
func (s *simulation) shutDown() {
	deadline := s.now.Add(stallLimit)
	for len(s.goroutines) > 0 {
		if !s.step() || s.now.After(deadline) {
			s.failf("some goroutines do not stop:\n%s", s.describe())
			return
		}
	}
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	if *seedFlag != 0 {
		s := simulate(t, *seedFlag)
		t.Logf("trace %016x; faults %v; effects %v", s.trace, s.faults, s.effects)
		return
	}
	faults, effects := tally{}, tally{}
	var simulated time.Duration
	var records record
	seed := *firstSeedFlag
	for ; faults.total() < *faultsFlag; seed++ {
		s := simulate(t, seed)
		faults.add(s.faults)
		effects.add(s.effects)
		simulated += s.now.Sub(s.start)
		records += s.input
	}
	t.Logf("%d faults in %d runs, with %d records and %v of simulated time", faults.total(), seed-*firstSeedFlag, records, simulated.Round(time.Second))
	// A short simulation may miss the rare kinds by chance.
	long := *faultsFlag >= 10_000
	for _, f := range simFaults {
		reportCount(t, f.name, faults, long || f.weight > 1)
	}
	t.Log("which caused")
	for _, effect := range commonEffects {
		reportCount(t, effect, effects, true)
	}
	for _, effect := range rareEffects {
		reportCount(t, effect, effects, long)
	}
}

func reportCount(t *testing.T, kind string, counts tally, required bool) {
	t.Helper()
	t.Logf("%7d %s", counts[kind], kind)
	if required && counts[kind] == 0 {
		t.Errorf("there were no %s", kind)
	}
}

func TestTheSameSeedGivesTheSameRun(t *testing.T) {
	t.Parallel()
	// One of each guarantee, and more in a long simulation.
	traces := map[uint64]bool{}
	for i := range uint64(2 + *faultsFlag/1000) {
		seed := *firstSeedFlag + 1 + i
		first, second := simulate(t, seed), simulate(t, seed)
		if first.trace != second.trace || !maps.Equal(first.output, second.output) {
			t.Fatalf("two runs of seed %d differ; the worker may depend on map order, or wait outside system.System", seed)
		}
		if traces[first.trace] {
			t.Fatalf("seed %d has the trace of an earlier one", seed)
		}
		traces[first.trace] = true
	}
}
