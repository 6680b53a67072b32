package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// fault is one kind. inject is given a worker to do it to, and reports whether it could be done.
type fault struct {
	name   string
	weight int
	// stopsAll says that every task is made anew.
	stopsAll bool
	inject   func(*simWorker) bool
}

var simFaults = []fault{
	{name: "crashes", weight: 5, inject: (*simWorker).crash},
	{name: "cut links", weight: 5, inject: (*simWorker).cutLink},
	{name: "network delays", weight: 2, inject: (*simWorker).delayMessages},
	{name: "freezes", weight: 2, inject: (*simWorker).freeze},
	{name: "slow components", weight: 2, inject: (*simWorker).slowComponent},
	{name: "aborts", weight: 3, inject: (*simWorker).abortCheckpoint},
	{name: "sink outages", weight: 1, inject: (*simWorker).stopSink},
	{name: "rescales", weight: 3, inject: (*simWorker).rescale, stopsAll: true},
	{name: "executor moves", weight: 1, inject: (*simWorker).moveExecutor},
	{name: "replaced workers", weight: 1, inject: (*simWorker).replace},
	{name: "pauses", weight: 1, inject: (*simWorker).pause},
	{name: "kills and resumes", weight: 1, inject: (*simWorker).kill, stopsAll: true},
	{name: "updates", weight: 1, inject: (*simWorker).update, stopsAll: true},
	{name: "dead-letter replays", weight: 1, inject: (*simWorker).replayLetters},
}

// faultsPerRun is how many are tried in one run. The input ends before the last few, so that those hit the ending.
const faultsPerRun = 60

// injectFaults feeds the job, and harms it meanwhile.
func (s *simulation) injectFaults() {
	var weighted []fault
	for _, f := range simFaults {
		if !s.flood || !f.stopsAll {
			weighted = append(weighted, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	faults, burst := faultsPerRun, 10
	switch {
	case s.flood && s.topology().Spec.Checkpoints():
		faults, burst = 10, 1000
	case s.flood:
		faults, burst = 10, 6000
		// A spout's first records share no trees.
		s.feed(18_000)
		s.sleep(s.ctx, time.Second)
	}
	closeAt := faults - 1 - s.IntN(6)
	for i := 0; i < faults && s.ctx.Err() == nil; i++ {
		// The others hit a topology that is still recovering, and are not counted.
		if !s.oneIn(5) {
			s.awaitRunning()
		}
		s.feed(s.IntN(20))
		s.closed = i >= closeAt
		s.sleep(s.ctx, s.spread(200*time.Millisecond))
		// Now and then it runs undisturbed, for long enough to merge layers or to store positions.
		if s.oneIn(12) {
			s.trickle()
		}
		s.feed(s.IntN(burst))
		s.sleep(s.ctx, s.upTo(10*time.Millisecond))
		s.inject(pick(s.scheduler, weighted...))
	}
}

func (s *simulation) feed(records int) {
	if !s.closed {
		s.input += record(records)
	}
}

func (s *simulation) trickle() {
	for range 12 {
		s.feed(2)
		s.sleep(s.ctx, 90*time.Millisecond)
	}
}

func (s *simulation) inject(f fault) {
	t := s.topology()
	if len(t.Workers) == 0 {
		return
	}
	w := s.workers[pick(s.scheduler, t.Workers...).ID]
	if w == nil || w.dead {
		return
	}
	running := s.running()
	s.log.Info("injecting", "fault", f.name, "into", w.name)
	s.deadline = s.now.Add(stallLimit)
	if f.inject(w) && running {
		s.faults[f.name]++
	}
}

// running reports whether every worker is alive, and has its tasks open in the current epoch.
func (s *simulation) running() bool {
	t := s.topology()
	return t.Status() == fsm.Active && !slices.ContainsFunc(t.Workers, func(assigned fsm.Worker) bool {
		w := s.workers[assigned.ID]
		return w.dead || w.identity.Incarnation != assigned.Incarnation
	})
}

func (s *simulation) awaitRunning() {
	for s.ctx.Err() == nil && !s.running() {
		s.wait(s.ctx, s.stateChanged.Changed(), time.Time{})
	}
}

// command reports whether the cluster took one.
func (s *simulation) command(cmd fsm.Command) bool { return s.apply(cmd).Refusal == "" }

// crash is of the process, whose connections close, or of its machine, whose connections fall silent.
func (w *simWorker) crash() bool {
	if w.oneIn(2) {
		for _, c := range w.mesh.conns() {
			c.cut()
		}
	}
	w.die()
	return true
}

func (w *simWorker) cutLink() bool {
	conns := w.mesh.conns()
	if len(conns) == 0 {
		return false
	}
	pick(w.simulation.scheduler, conns...).cut()
	w.cutUntil = w.now.Add(w.spread(500 * time.Millisecond))
	return true
}

func (w *simWorker) delayMessages() bool {
	w.slowUntil = w.now.Add(w.upTo(400 * time.Millisecond))
	return true
}

// freeze can outlast the timeouts of checkpoints and of messages.
func (w *simWorker) freeze() bool {
	w.frozenUntil = w.now.Add(w.spread(4 * time.Second))
	return true
}

// slowComponent gives a slow bolt a queue, which barriers then overtake.
func (w *simWorker) slowComponent() bool {
	w.slowCode = pick(w.simulation.scheduler, slices.DeleteFunc(w.topology().Spec.ComponentIDs(), func(id string) bool { return id == "window" })...)
	w.slowCall, w.slowCodeUntil = w.upTo(30*time.Millisecond), w.now.Add(w.upTo(time.Second))
	w.feed(30)
	return true
}

// stopSink makes the Committer fail, so that committed batches pile up. Someone may replay what it has refused meanwhile.
func (w *simWorker) stopSink() bool {
	w.sinkDownUntil = w.now.Add(w.upTo(time.Second))
	if w.oneIn(2) {
		w.feed(60)
		w.sleep(w.ctx, w.upTo(500*time.Millisecond))
		w.replayLetters()
	}
	return w.topology().Spec.Checkpoints()
}

// abortCheckpoint holds up a bolt until a checkpoint has timed out. It counts only if that is seen to happen.
func (w *simWorker) abortCheckpoint() bool {
	if !w.topology().Spec.Checkpoints() || len(w.topology().Workers) < 2 {
		return false
	}
	aborted := w.effects[abortedCheckpoints]
	w.slowCode = pick(w.simulation.scheduler, "relay", "gather", "rank", "publish")
	w.slowCall, w.slowCodeUntil = time.Hour, w.now.Add(2*checkpointTimeout)
	w.feed(simSplits)
	w.sleep(w.ctx, 2*checkpointTimeout)
	return w.effects[abortedCheckpoints] > aborted
}

// rescale may leave too little time to drain, so that the workers are stopped in the middle of their work.
func (w *simWorker) rescale() bool {
	r := &fsm.Rebalance{
		Name: simName, Wait: new(topology.Duration(w.spread(2 * time.Second))), Workers: new(1 + w.IntN(mostWorkers)),
		Executors: map[string]int{}, Tasks: map[string]int{},
	}
	for _, id := range w.topology().Spec.ComponentIDs() {
		if w.oneIn(2) {
			r.Executors[id] = 1 + w.IntN(mostExecutors)
			r.Tasks[id] = r.Executors[id] + w.IntN(2)
		}
	}
	return w.command(fsm.Command{Rebalance: r})
}

// moveExecutor gives one to another worker. Under acking, the tasks that stay keep running.
func (w *simWorker) moveExecutor() bool {
	var workers []sched.Worker
	for _, assigned := range w.topology().Workers {
		workers = append(workers, assigned.Worker)
	}
	from, to := &workers[w.IntN(len(workers))], &workers[w.IntN(len(workers))]
	if from == to || len(from.Executors) < 2 || w.topology().Stop != nil {
		return false
	}
	moved := pick(w.simulation.scheduler, from.Executors...)
	from.Executors = slices.DeleteFunc(slices.Clone(from.Executors), func(id int) bool { return id == moved })
	to.Executors = slices.Sorted(slices.Values(append(slices.Clone(to.Executors), moved)))
	return w.command(fsm.Command{Assign: &fsm.Assign{Plans: w.state.Plans, Plan: sched.Plan{simName: {Workers: workers}}}})
}

// replace has the leader give up a worker that is only frozen or slow. It then runs beside its successor for a while.
func (w *simWorker) replace() bool {
	if w.topology().Stop != nil {
		return false
	}
	w.delayMessages()
	w.frozenUntil = w.now.Add(w.spread(time.Second))
	w.schedule(w.identity.Worker)
	return true
}

func (w *simWorker) pause() bool {
	paused := w.command(fsm.Command{Pause: &fsm.Pause{Name: simName, Paused: true}})
	w.world.Go(func() {
		w.sleep(w.ctx, w.spread(500*time.Millisecond))
		w.command(fsm.Command{Pause: &fsm.Pause{Name: simName}})
	})
	return paused
}

// kill is followed by a resume, once the topology is at rest; see lead.
func (w *simWorker) kill() bool {
	return w.command(fsm.Command{Kill: &fsm.Kill{Name: simName, Wait: new(topology.Duration(w.spread(2 * time.Second)))}})
}

// update replaces the job with itself.
func (w *simWorker) update() bool {
	return w.command(fsm.Command{Replace: &fsm.Replace{Job: w.topology().Job, Wait: new(topology.Duration(w.spread(2 * time.Second)))}})
}

func (w *simWorker) replayLetters() bool {
	if w.topology().DeadLetters() == 0 {
		return false
	}
	w.fixed = true
	return w.command(fsm.Command{Letters: &fsm.LettersOp{Name: simName}})
}
