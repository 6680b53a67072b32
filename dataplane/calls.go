package dataplane

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/task"
)

// handler answers the calls that nodes make on the worker.
func (w *worker) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/tasks/{task}/", w.serveTask)
	mux.HandleFunc("GET /state/{task}", w.serveState)
	mux.HandleFunc("GET /tap", w.serveTap)
	mux.HandleFunc("GET /profile/{kind}", inspect.ServeProfile)
	return mux
}

// serveCalls returns when the worker ends.
func (w *worker) serveCalls(calls *network.Handoff) {
	server := &http.Server{
		Handler: w.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(w.Log.Handler(), slog.LevelError),
	}
	context.AfterFunc(w.ctx, func() { server.Close() })
	_ = server.Serve(calls) // it fails only by being closed
}

const notOpen = "the task is not open in this worker"

// taskOf returns the task that a call's path names, and its executor. The task is nil unless it is open here.
func (w *worker) taskOf(request *http.Request) (*task.Task, *exec.Executor) {
	id, _ := strconv.Atoi(request.PathValue("task")) // 0 is no task
	r := w.current.Load()
	if r == nil {
		return nil, nil
	}
	if executor, ok := r.ExecutorOf(id); ok {
		if e := r.local[executor].Load(); e != nil {
			return e.Task(id), e
		}
	}
	return nil, nil
}

// serveTask answers at control.TaskPath.
func (w *worker) serveTask(out http.ResponseWriter, r *http.Request) {
	if t, _ := w.taskOf(r); t != nil {
		if handler, ok := t.Instance.(http.Handler); ok {
			http.StripPrefix(control.TaskPath(t.ID()), handler).ServeHTTP(out, r)
			return
		}
	}
	http.Error(out, notOpen, http.StatusServiceUnavailable)
}

// serveState answers at control.StatePath.
func (w *worker) serveState(out http.ResponseWriter, r *http.Request) {
	t, e := w.taskOf(r)
	key, err := hex.DecodeString(r.URL.Query().Get("key"))
	if err != nil || t == nil || !e.Component.Declared.Stateful {
		http.Error(out, notOpen, http.StatusServiceUnavailable)
		return
	}
	values, err := e.ReadState(t, key)
	if err != nil {
		http.Error(out, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(out).Encode(values) // it fails only if the caller has gone
}

// serveTap answers at control.TapPath.
func (w *worker) serveTap(out http.ResponseWriter, r *http.Request) {
	count, _ := strconv.Atoi(r.FormValue("count"))
	wait, _ := time.ParseDuration(r.FormValue("wait"))
	if count < 1 || count > control.MaxTapCount || wait <= 0 || wait > control.MaxTapWait {
		http.Error(out, "the count or the wait is out of range", http.StatusBadRequest)
		return
	}
	defer w.openTaps.Add(-1)
	if w.openTaps.Add(1) > control.MaxTaps {
		http.Error(out, fmt.Sprintf("a worker has %d taps open, which is the limit; try again when one has ended", control.MaxTaps), http.StatusTooManyRequests)
		return
	}
	tuples := []control.Tapped{}
	if run := w.current.Load(); run != nil {
		var taps []*inspect.Taps
		for e := range run.executors {
			if e.Layout.Component == r.FormValue("component") {
				taps = append(taps, &e.Probe.Taps)
			}
		}
		tuples = inspect.Tap(r.Context(), taps, count, wait)
	}
	_ = json.NewEncoder(out).Encode(tuples) // it fails only if the caller has gone
}
