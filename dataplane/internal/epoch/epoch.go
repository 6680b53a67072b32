// Package epoch is what all parts of a worker share while its tasks last: the plan, the latest orders, and the way to
// the cluster. A rollback, a rebalance or an update ends the epoch, and the worker builds everything again for the next.
package epoch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/watch"
)

// Worker is what lasts from one epoch to the next.
type Worker struct {
	System   system.System
	Identity control.Identity
	Cluster  control.Cluster
	Log      *slog.Logger
	// Resources is the topology's folder on this machine, if it has one.
	Resources string
	Errors    inspect.Errors
	// FirstFormat is as in host.Call.
	FirstFormat atomic.Bool
	// MaxLead takes the place of eventtime.MaxLead in the simulation, whose input is small.
	MaxLead int64
	// Exit ends the worker.
	Exit func()
	Disk

	goroutines sync.WaitGroup
}

// Go starts a goroutine that ends with the worker, whatever user code does.
func (w *Worker) Go(f func()) {
	w.goroutines.Add(1)
	w.System.Go(func() {
		defer w.goroutines.Done()
		f()
	})
}

// AwaitGoroutines waits for those that Go has started.
func (w *Worker) AwaitGoroutines() { w.goroutines.Wait() }

// Epoch is safe for concurrent use.
type Epoch struct {
	*Worker
	*plan.Plan
	Number uint32
	// Ctx ends with the epoch.
	Ctx context.Context
	// From is the checkpoint that the tasks start from. It is empty if there is none.
	From *manifest.Checkpoint
	// Milestone rings when the worker may have something to tell the cluster: that it is up, has ended or cannot go on.
	Milestone watch.Bell
	// Budget is the memory that the tasks' state shares.
	Budget *state.Budget

	orders  atomic.Pointer[control.Orders]
	failure atomic.Pointer[control.Request]
}

// New returns the epoch that begins with some orders.
func New(ctx context.Context, w *Worker, p *plan.Plan, orders *control.Orders) *Epoch {
	e := &Epoch{Worker: w, Plan: p, Number: orders.Epoch, Ctx: ctx, From: orders.Checkpoint, Milestone: watch.NewBell()}
	if e.From == nil {
		e.From = new(manifest.Checkpoint)
	}
	e.orders.Store(orders)
	return e
}

// Orders returns the latest.
func (e *Epoch) Orders() *control.Orders { return e.orders.Load() }

// SetOrders takes newer orders of the same epoch.
func (e *Epoch) SetOrders(orders *control.Orders) { e.orders.Store(orders) }

// Placement returns where the latest orders have the executors.
func (e *Epoch) Placement() plan.Placement { return e.Place(e.Orders().Workers) }

var errSuperseded = errors.New("this worker has been superseded")

// Commit makes a durable change. A refusal is a *control.Refusal, and a worker that has been superseded exits.
func (e *Epoch) Commit(ctx context.Context, request control.Request) (control.Reply, error) {
	reply, err := e.Cluster.Commit(ctx, request)
	switch {
	case err != nil && !errors.Is(err, control.ErrDisowned):
		return reply, err
	case err != nil || reply.Fenced:
		e.Exit()
		return reply, errSuperseded
	case reply.Error != "":
		return reply, &control.Refusal{Code: reply.Code, Message: reply.Error}
	}
	return reply, nil
}

// RollBack asks for the topology to go back to its last checkpoint.
func (e *Epoch) RollBack(reason string, penalty control.Penalty) {
	e.noteFailure(control.Request{Rollback: &control.Rollback{Epoch: e.Number, Reason: reason, Penalty: penalty}})
}

// Fail asks for the topology to be failed.
func (e *Epoch) Fail(reason string) {
	e.noteFailure(control.Request{Fail: &control.Fail{Reason: reason}})
}

func (e *Epoch) noteFailure(request control.Request) {
	e.failure.CompareAndSwap(nil, &request)
	e.Milestone.Ring()
}

// PendingFailure returns the first request to roll back or to fail, or nil. After one, the worker must commit
// neither a checkpoint nor its ending, since records may have been lost.
func (e *Epoch) PendingFailure() *control.Request { return e.failure.Load() }

// Report shows an error that is no component's.
func (e *Epoch) Report(err error) { e.Errors.Add("", 0, err, e.Log) }

// BackOff sleeps after so many failures in a row, for up to limit. It reports false if ctx has ended.
func (e *Epoch) BackOff(ctx context.Context, failures int, limit time.Duration) bool {
	return system.Sleep(ctx, e.System, backoff.Delay(failures, 100*time.Millisecond, limit))
}

// Label returns text that no other call, in any worker, returns. It keeps blobs with the same contents apart.
func (e *Epoch) Label() string {
	return fmt.Sprintf("%016x%016x", e.System.Random(), e.System.Random())
}
