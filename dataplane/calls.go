package dataplane

import (
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/topology"
)

// handler answers the calls that nodes make on the worker.
func (w *worker) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/tasks/{task}/", func(out http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("task")) // 0 is no task
		if handler, ok := w.current.Load().instance(id).(http.Handler); ok {
			http.StripPrefix(control.TaskPath(id), handler).ServeHTTP(out, r)
		} else {
			http.Error(out, "the task is not open in this worker", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /state/{task}", w.serveState)
	mux.HandleFunc("GET /tap", w.serveTap)
	mux.HandleFunc("GET /profile/{kind}", serveProfile)
	return mux
}

// serveCalls returns when the worker ends.
func (w *worker) serveCalls(calls *network.Handoff) {
	server := &http.Server{
		Handler: w.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(w.Log.Handler(), slog.LevelError),
	}
	w.goroutines.Go(func() {
		<-w.ctx.Done()
		server.Close()
	})
	_ = server.Serve(calls) // it fails only by being closed
}

// executorOf returns the id of the executor that runs a task, or -1.
func (p *plan) executorOf(task int) int {
	id, found := slices.BinarySearchFunc(p.executors[:p.firstAcker], task, func(e topology.Executor, task int) int {
		return min(e.FirstTask+e.Tasks-1-task, 0) + max(e.FirstTask-task, 0)
	})
	if !found {
		return -1
	}
	return id
}

// task returns a task that is open in this worker, or nil. r may be nil.
func (r *run) task(id int) *task {
	if r == nil || r.executorOf(id) < 0 {
		return nil
	}
	e := r.local[r.executorOf(id)].Load()
	if e == nil || !e.opened.Load() || e.ctx.Err() != nil {
		return nil
	}
	return e.tasks[id-e.FirstTask]
}

func (r *run) instance(id int) any {
	if t := r.task(id); t != nil {
		return t.instance
	}
	return nil
}

// Send implements topology.Task.
func (t *task) Send(to int, message []byte) {
	e := t.executor
	id := e.run.executorOf(to)
	if id < 0 || len(message) > host.MaxTupleSize {
		return
	}
	e.out.mu.Lock()
	via := e.out.route(uint16(id))
	e.out.mu.Unlock()
	if via != nil {
		via.Send(e.out.header(frame.Message, uint16(id), uint64(to)), message)
	}
}

// receive passes on what another task sent.
func (r *run) receive(f *frame.Frame) {
	defer f.Release()
	t := r.task(int(min(f.Arg, topology.MaxTasks+1)))
	if t == nil {
		return
	}
	if receiver, ok := t.instance.(topology.Receiver); ok {
		t.tell(func() { receiver.Receive(f.Body) })
	}
}
