// Package supervisor makes a node's worker processes match the replicated state. It never decides
// placement, and its workers run on without it.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/internal/workerdir"
)

const (
	// syncLimit bounds one wait for a fresh view, and retryEvery spaces out the tries.
	syncLimit  = time.Second
	retryEvery = 100 * time.Millisecond
	// checkEvery is the longest that the loop sleeps. A gap of pauseLimit means that the daemon was frozen.
	checkEvery = time.Second
	pauseLimit = 3 * time.Second
)

// Launcher starts workers.
type Launcher interface {
	// Launch starts one, whose folder exists.
	Launch(ctx context.Context, job fsm.Job, boot control.Boot) (Process, error)
	// Adopt returns the worker that lives in a folder, or nil.
	Adopt(dir string) (Process, control.Identity)
}

// Process is a started worker.
type Process interface {
	PID() int
	Terminate()
	Kill()
	// Wait returns when the process has exited, or when ctx ends.
	Wait(ctx context.Context) Exit
}

// Exit is how a worker ended.
type Exit struct {
	// Killed says that it did not end by itself, or that the cause is unknown.
	Killed bool
	// Cause says how it ended, and Output is the end of its log.
	Cause, Output string
}

// Config is what a supervisor works with.
type Config struct {
	// Node is this node's id, and Dir holds its workers' folders.
	Node, Dir string
	Machine   *fsm.Machine
	// Sync returns once Machine has all that was committed before the call.
	Sync     func(context.Context) error
	Launcher Launcher
	// Boot returns all of a worker's Boot but its folders.
	Boot func(control.Identity) control.Boot
	// Resources returns the file that holds a blob of resources.
	Resources func(ctx context.Context, blob string) (path string, err error)
	// WorkerExited is told why a worker is to be started again. It must not block.
	WorkerExited func(fsm.WorkerExited)
	Log          *slog.Logger
}

type key struct {
	topology string
	worker   int
}

type worker struct {
	lifecycle
	incarnation uint64
	// launchFailures counts the launches in a row that failed through a fault of this node.
	launchFailures int
	process        Process
	problem        *metrics.Error
	// pendingExit is an exit that is a problem only if a fresh view shows that the worker is still wanted.
	pendingExit *Exit
}

// Supervisor runs one node's workers.
type Supervisor struct {
	Config
	bell       watch.Bell
	goroutines sync.WaitGroup

	mu          sync.Mutex
	workers     map[key]*worker
	trouble     string
	troubleTime time.Time
	oomKills    oomKills
	// foldersChanged says that a worker has gone since old folders were last removed. Only Run's goroutine uses it.
	foldersChanged bool
}

// New returns a supervisor that has yet to Run.
func New(config Config) *Supervisor {
	return &Supervisor{Config: config, bell: watch.NewBell(), workers: map[key]*worker{}, foldersChanged: true}
}

// Adopt takes over the workers that are already running. Call it before Run, with the same context.
func (s *Supervisor) Adopt(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.folders() {
		s.adopt(ctx, k, new(worker))
	}
}

// Run supervises until ctx ends. It leaves the workers running.
func (s *Supervisor) Run(ctx context.Context) {
	defer s.goroutines.Wait()
	hourly := time.NewTicker(time.Hour)
	defer hourly.Stop()
	for last := time.Now(); ctx.Err() == nil; {
		changed, now := s.Machine.Changed(), time.Now()
		if now.Sub(last) > pauseLimit {
			s.resetSilence(now)
		}
		last = now
		wakeAt, needsSync := s.step(ctx, false)
		if needsSync {
			wakeAt = now.Add(retryEvery)
			if wait.Within(ctx, syncLimit, s.Sync) == nil {
				wakeAt, _ = s.step(ctx, true)
			}
		}
		if s.foldersChanged && !needsSync {
			s.removeOldFolders()
		}
		select {
		case <-changed:
		case <-s.bell:
		case <-time.After(time.Until(wakeAt)):
		case <-hourly.C:
			s.removeOldFolders()
		case <-ctx.Done():
		}
	}
}

// step acts on every worker. It starts and stops workers only if the state is known to be fresh, and otherwise reports that
// it needs a sync.
func (s *Supervisor) step(ctx context.Context, fresh bool) (wakeAt time.Time, needsSync bool) {
	state, now := s.Machine.State(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.oomKills.sample(now, countOOMKills)
	wanted := map[key]bool{}
	for _, t := range state.Topologies {
		for _, assigned := range t.Workers {
			if k := (key{t.ID, assigned.ID}); assigned.Slot.Node == s.Node {
				wanted[k] = true
				if s.workers[k] == nil {
					s.workers[k] = new(worker)
				}
			}
		}
	}
	wakeAt = backoff.Beat(now, checkEvery)
	for k, w := range s.workers {
		if exit := w.pendingExit; exit != nil && wanted[k] {
			needsSync = true
			if fresh {
				w.pendingExit = nil
				s.recordProblem(k, w, exit.Cause, exit.Output)
			}
		}
		action, at := w.next(wanted[k], now)
		switch {
		case action == nothing && !at.IsZero() && at.Before(wakeAt):
			wakeAt = at
		case (action == start || action == terminate) && !fresh:
			needsSync = true
		case action == start && !s.adopt(ctx, k, w):
			s.launch(ctx, k, w, state.Topologies[k.topology])
		case action == terminate:
			w.enter(terminated, now)
			w.process.Terminate()
		case action == kill:
			if w.stage == running {
				s.recordProblem(k, w, fmt.Sprintf("the worker with pid %d stopped answering, and was killed", w.process.PID()), "")
			}
			w.enter(killed, now)
			w.process.Kill()
		case action == remove:
			delete(s.workers, k)
			s.dropResources(k)
			s.foldersChanged = true
		}
	}
	return wakeAt, needsSync
}

// The methods from here to recordProblem need the lock.

func (s *Supervisor) adopt(ctx context.Context, k key, w *worker) bool {
	process, id := s.Launcher.Adopt(s.dir(k))
	if process == nil {
		return false
	}
	s.Log.Info("adopted a worker", "topology", k.topology, "worker", k.worker, "pid", process.PID())
	s.workers[k] = w
	w.incarnation = max(w.incarnation, id.Incarnation)
	w.lastReport = time.Now()
	s.watch(ctx, w, process)
	return true
}

func (s *Supervisor) launch(ctx context.Context, k key, w *worker, t *fsm.Topology) {
	if before := t.Worker(k.worker); w.incarnation == 0 && before.Incarnation > 0 {
		s.reportRestart(k, fmt.Sprintf("the worker with pid %d ended while its node was down", before.PID), "")
	}
	w.enter(launching, time.Now())
	w.incarnation = max(w.incarnation, t.Worker(k.worker).Incarnation) + 1
	boot := s.Boot(control.Identity{Topology: k.topology, Worker: k.worker, Incarnation: w.incarnation})
	boot.Dir = s.dir(k)
	s.goroutines.Go(func() {
		var process Process
		err := os.MkdirAll(boot.Dir, 0o700)
		if err == nil {
			boot.Resources, err = s.unpack(ctx, t.Job, boot.Dir)
		}
		if err == nil {
			process, err = s.Launcher.Launch(ctx, t.Job, boot)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		defer s.bell.Ring()
		if err != nil {
			s.recordProblem(k, w, "cannot start a worker: "+err.Error(), "")
			w.launchFailures++
			if errors.As(err, new(JobFault)) {
				w.launchFailures = 0
			} else if w.launchFailures >= unfitAfter {
				s.trouble, s.troubleTime = w.problem.Message, time.Now()
			}
			w.ended(false, time.Now())
			return
		}
		w.launchFailures = 0
		s.Log.Info("started a worker", "topology", k.topology, "worker", k.worker, "pid", process.PID())
		s.watch(ctx, w, process)
	})
}

func (s *Supervisor) watch(ctx context.Context, w *worker, process Process) {
	w.process = process
	w.enter(running, time.Now())
	s.goroutines.Go(func() {
		exit := process.Wait(ctx)
		if ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if w.stage == running {
			if exit.Killed && s.oomKills.claim(countOOMKills()) {
				exit.Cause = outOfMemory
			}
			w.pendingExit = &exit
			exit.Cause = fmt.Sprintf("the worker with pid %d %s", process.PID(), exit.Cause)
		}
		w.process = nil
		w.ended(exit.Killed, time.Now())
		s.bell.Ring()
	})
}

// reportRestart tells the node's log, the worker's and the timeline why a worker is to be started again.
func (s *Supervisor) reportRestart(k key, message, output string) {
	s.Log.Warn(message, "topology", k.topology, "worker", k.worker)
	workerdir.LogError(s.dir(k), message)
	if workerdir.StartsCrash(output) {
		crash, _, _ := strings.Cut(output, "\n")
		message += ": " + crash
	}
	s.WorkerExited(fsm.WorkerExited{Topology: k.topology, Worker: k.worker, Cause: message})
}

func (s *Supervisor) recordProblem(k key, w *worker, message, output string) {
	s.reportRestart(k, message, output)
	problem := &metrics.Error{Message: message, Stack: output, Count: 1, Time: time.Now()}
	if w.problem != nil {
		problem.Count += w.problem.Count
	}
	w.problem = problem
}

func (s *Supervisor) resetSilence(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		w.resetSilence(now)
	}
}

// Heard notes a sign of life from a worker.
func (s *Supervisor) Heard(id control.Identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.workers[key{id.Topology, id.Worker}]; w != nil && id.Incarnation >= w.incarnation {
		w.lastReport = time.Now()
	}
}

// WorkerStatus is what a supervisor knows of one of its workers.
type WorkerStatus struct {
	Topology string `json:"topology"`
	Worker   int    `json:"worker"`
	// PID is 0 unless the process is running.
	PID int `json:"pid,omitempty"`
	// Problem is why the process last ended or failed to start.
	Problem *metrics.Error `json:"problem,omitempty"`
}

// Workers lists the workers.
func (s *Supervisor) Workers() []WorkerStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []WorkerStatus
	for k, w := range s.workers {
		status := WorkerStatus{Topology: k.topology, Worker: k.worker, Problem: w.problem}
		if w.process != nil {
			status.PID = w.process.PID()
		}
		all = append(all, status)
	}
	return all
}

// LiveWorkers returns the topology ids of the live workers that have a folder, by pid.
func (s *Supervisor) LiveWorkers() map[int]string {
	living := map[int]string{}
	for _, k := range s.folders() {
		if process, _ := s.Launcher.Adopt(s.dir(k)); process != nil {
			living[process.PID()] = k.topology
		}
	}
	return living
}

// StopAll ends every worker that has a folder in dir, and those of this supervisor that have yet to
// claim theirs. Run must have returned, or never have been called.
func (s *Supervisor) StopAll() {
	var wg sync.WaitGroup
	for _, k := range s.folders() {
		process, _ := s.Launcher.Adopt(s.dir(k))
		if w := s.workers[k]; w != nil && w.process != nil {
			process = w.process
		}
		if process != nil {
			wg.Go(func() { stop(process) })
		}
	}
	wg.Wait()
}

func stop(process Process) {
	for _, signal := range []func(){process.Terminate, process.Kill} {
		signal()
		ctx, cancel := context.WithTimeout(context.Background(), termGrace)
		process.Wait(ctx)
		exited := ctx.Err() == nil
		cancel()
		if exited {
			return
		}
	}
}

const (
	// After unfitAfter failed launches of one worker, the node calls itself unfit for unfitFor.
	unfitAfter = 3
	unfitFor   = time.Minute
)

// JobFault is a failure to launch that would happen on any node.
type JobFault struct{ Err error }

func (f JobFault) Error() string { return f.Err.Error() }

// Trouble says why this node cannot start workers, as with a full disk, or returns "". stranded lists, by fsm.WorkerName,
// the workers that it has failed to start.
func (s *Supervisor) Trouble() (why string, stranded []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.troubleTime) > unfitFor {
		return "", nil
	}
	for k, w := range s.workers {
		if w.launchFailures >= unfitAfter {
			stranded = append(stranded, fsm.WorkerName(k.topology, k.worker))
		}
	}
	slices.Sort(stranded)
	return s.trouble, stranded
}
