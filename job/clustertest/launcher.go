package clustertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/supervisor"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/workerproc"
	"github.com/galestream/gale/topology"
)

// launcher is the supervisor.Launcher of every node. It runs workers as goroutines.
type launcher struct {
	jobs *jobs
	log  *slog.Logger

	mu      sync.Mutex
	running []*worker
}

func (l *launcher) Launch(_ context.Context, job fsm.Job, boot control.Boot) (supervisor.Process, error) {
	ctx, cancel := context.WithCancel(context.Background())
	w := &worker{id: boot.Identity, cancel: cancel, done: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = append(slices.DeleteFunc(l.running, (*worker).exited), w)
	go func() {
		defer close(w.done)
		defer cancel()
		load := func(spec *topology.Spec) (topology.Code, error) { return l.jobs.code(job, spec) }
		w.err = workerproc.Serve(ctx, boot, load, new(network.Layer), l.log.With("in", fmt.Sprintf("%s.%d", w.id.Topology, w.id.Worker)))
		w.killed = ctx.Err() != nil
	}()
	return w, nil
}

// Adopt finds nothing, as no node is started twice.
func (*launcher) Adopt(string) (supervisor.Process, control.Identity) { return nil, control.Identity{} }

// find returns a running worker, or nil.
func (l *launcher) find(topologyID string, workerID int) *worker {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.running {
		if w.id.Topology == topologyID && w.id.Worker == workerID && !w.exited() {
			return w
		}
	}
	return nil
}

// stop ends the workers. The wait is bounded, because a worker abandons a task that will not return.
func (l *launcher) stop() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = slices.DeleteFunc(l.running, (*worker).exited)
	for _, w := range l.running {
		w.Kill()
	}
	for _, w := range l.running {
		<-w.done
		err = errors.Join(err, w.err)
	}
	return err
}

// worker is a supervisor.Process.
type worker struct {
	id     control.Identity
	cancel context.CancelFunc
	done   chan struct{}
	// These are set before done is closed.
	err    error
	killed bool
}

// PID must be the one that the worker registers with.
func (*worker) PID() int { return os.Getpid() }

func (w *worker) Terminate() { w.cancel() }
func (w *worker) Kill()      { w.cancel() }

func (w *worker) Wait(ctx context.Context) supervisor.Exit {
	select {
	case <-w.done:
	case <-ctx.Done():
		return supervisor.Exit{}
	}
	switch {
	case w.killed:
		return supervisor.Exit{Killed: true, Cause: "was killed"}
	case w.err != nil:
		return supervisor.Exit{Cause: "ended with an error", Output: w.err.Error()}
	}
	return supervisor.Exit{Cause: "ended"}
}

func (w *worker) exited() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}
