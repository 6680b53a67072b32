package exec

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// env implements task.Env for a bolt, and most of it for a spout.
type env struct {
	executor  *Executor
	id        int
	log       *slog.Logger
	restarted bool
}

// addTask gives the executor its next task.
func (e *Executor) addTask(t *task.Task) (task.Identity, *env) {
	id := e.Layout.FirstTask + len(e.tasks)
	e.tasks = append(e.tasks, t)
	identity := task.Identity{
		Spec: e.Epoch.Spec, Component: e.Component.Component, ID: id, Index: e.Component.Index(id),
		FirstFormat: &e.Epoch.FirstFormat, Budget: e.Epoch.Budget,
	}
	return identity, &env{executor: e, id: id, log: e.Epoch.Log.With("component", e.Component.ID, "task", id), restarted: e.Epoch.Orders().Restarted}
}

func (v *env) Context() context.Context     { return v.executor.Ctx }
func (v *env) Log() *slog.Logger            { return v.log }
func (v *env) Now() time.Time               { return time.Now() }
func (v *env) Run() string                  { return v.executor.Epoch.Identity.Topology }
func (v *env) Restarted() bool              { return v.restarted }
func (v *env) Resources() string            { return v.executor.Epoch.Resources }
func (*env) Wake()                          {}
func (*env) Position(string) (string, bool) { return "", false }
func (*env) Durable() bool                  { return true }
func (*env) Reading(string)                 {}
func (*env) Idle(string)                    {}

func (*env) Progress(string) topology.Progress { return topology.Progress{} }

func (v *env) Report(err error) {
	e := v.executor
	e.Epoch.Errors.Add(e.Component.ID, v.id, err, v.log)
	if topology.IsFatal(err) {
		e.Epoch.Fail(fmt.Sprintf("%s: %s", e.Component.ID, task.Message(err)))
	}
}

func (v *env) Agree(key, value string) (string, error) {
	e := v.executor
	reply, err := e.Epoch.Commit(e.Ctx, control.Request{Agree: &control.Agree{Component: e.Component.ID, Key: key, Value: value}})
	return reply.Value, err
}

func (v *env) Agreed(key string) bool {
	return slices.Contains(v.executor.Epoch.Orders().Agreed[v.executor.Component.ID], key)
}

func (v *env) Send(to int, message []byte) {
	e := v.executor
	if executor, ok := e.Epoch.ExecutorOf(to); ok && len(message) <= host.MaxTupleSize {
		e.Out.Tell(frame.Message, executor, uint64(to), message)
	}
}

// Task returns one of the executor's tasks if it is open, and otherwise nil. Any goroutine may call it.
func (e *Executor) Task(id int) *task.Task {
	if place := id - e.Layout.FirstTask; e.Opened() && e.Ctx.Err() == nil && place >= 0 && place < len(e.tasks) {
		return e.tasks[place]
	}
	return nil
}

// receive passes on what another task has sent.
func (e *Executor) receive(id int, message []byte) {
	if t := e.Task(id); t != nil {
		t.Report(t.Receive(message))
	}
}

// logEmit is for config.debug.
func (e *Executor) logEmit(t *task.Task, stream int, values []byte) {
	s := &e.Component.Streams[stream]
	t.Log().Info("emit", "stream", s.Name, "tuple", fmt.Sprint(topology.Tuple(task.View(s, t.ID(), values).Tuple())))
}
