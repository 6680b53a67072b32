// Package dataplane is the worker: it runs a share of one topology's executors, moves their tuples in
// batches, and tracks the tuples' trees. It needs the cluster only to learn of changes and to record them.
//
// It is Gale's own, and not for users' programs to import.
package dataplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/topology"
)

// Config is what a worker runs with.
type Config struct {
	Identity control.Identity
	Cluster  control.Cluster
	// Load returns the code of the topology.
	Load func(*topology.Spec) (topology.Code, error)
	Log  *slog.Logger
	// LogLevel, if set, is that of Log, and follows the orders.
	LogLevel *slog.LevelVar
	// LimitMemory, if set, is told what the worker's executors request whenever they change, or 0.
	LimitMemory func(topology.Size)
	// Resources is the topology's folder on this machine, if it has one.
	Resources string
	// Serve, if set, is given the handler of the calls that nodes make on a worker.
	Serve func(http.Handler)

	// Listener takes the peers' links, and Addr is where they reach it. A lone worker needs none of these.
	Listener  net.Listener
	Addr      string
	Handshake link.Handshake
	Network   *network.Layer
}

type worker struct {
	Config
	ctx    context.Context
	cancel context.CancelFunc
	// goroutines are those that end with the worker whatever user code does.
	goroutines sync.WaitGroup
	mesh       *link.Mesh
	errors     errorLog
	current    atomic.Pointer[run]
	openTaps   atomic.Int32
	// copies is by spout, and passes from one run to the next.
	copies map[string]*copies

	reportMu   sync.Mutex
	last       control.Report
	lastReport time.Time
}

// Run follows the cluster's orders until they no longer include this worker, or ctx ends. Neither is an error,
// but a task's failure to close is.
func Run(ctx context.Context, config Config) error {
	w := &worker{Config: config, mesh: link.NewMesh(config.Identity, config.Handshake, config.Network, config.Log)}
	w.copies = map[string]*copies{}
	w.ctx, w.cancel = context.WithCancel(ctx)
	if w.Listener != nil {
		calls := network.NewHandoff(w.Listener.Addr())
		w.goroutines.Go(func() { w.mesh.Serve(w.ctx, w.Listener, calls) })
		w.goroutines.Go(func() { w.serveCalls(calls) })
	}
	if w.Serve != nil {
		w.Serve(w.handler())
	}
	w.goroutines.Go(w.keepReporting)
	err := w.followOrders()
	if w.ctx.Err() != nil {
		err = nil
	}
	if r := w.current.Load(); r != nil && !errors.Is(err, errStuck) {
		if stopErr := r.stop(); stopErr != nil {
			err = errors.Join(err, stopErr)
		} else {
			for e := range r.each {
				err = errors.Join(err, e.closeErr)
			}
		}
		w.report()
	}
	w.cancel()
	w.goroutines.Wait()
	return err
}

func (w *worker) followOrders() error {
	reply, err := w.Cluster.Commit(w.ctx, control.Request{Register: &control.Register{Protocol: control.Protocol, Addr: w.Addr, PID: os.Getpid()}})
	switch {
	case err != nil:
		return err
	case reply.Error != "":
		return errors.New(reply.Error)
	case reply.Fenced:
		return nil
	}
	for after := reply.Index - 1; ; {
		orders, err := w.Cluster.Orders(w.ctx, after)
		if err != nil {
			return err
		}
		if !orders.Includes(w.Identity) {
			return nil
		}
		if err := w.follow(&orders); err != nil {
			return err
		}
		after = orders.Index
	}
}

func (w *worker) follow(orders *control.Orders) error {
	if w.LogLevel != nil {
		w.LogLevel.Set(orders.LogLevel)
	}
	w.Log.Debug("following orders", "index", orders.Index, "mode", orders.Mode, "epoch", orders.Epoch, "workers", len(orders.Workers))
	r := w.current.Load()
	if r != nil && r.epoch == orders.Epoch {
		return r.follow(orders)
	}
	if r != nil {
		// The news of a commit may have been lost with the link, and spouts are about to fail all that it leaves out.
		if r.checkpoints != nil && orders.Checkpoint != nil {
			r.checkpoints.committed.Store(max(r.checkpoints.committed.Load(), orders.Checkpoint.ID))
		}
		if err := r.stop(); err != nil {
			return err
		}
	}
	// This does not fail the topology, which an update can still mend.
	if c := orders.Spec.Sealed(); c != nil {
		return fmt.Errorf("the spec has a secret for %s written in it, and was stored under another GALE_SECRET; give it again with `gale update`", c.ID)
	}
	code, err := w.Load(orders.Spec)
	if err != nil {
		err = fmt.Errorf("the worker cannot run this topology: %w", err)
		_, commitErr := w.Cluster.Commit(w.ctx, control.Request{Fail: &control.Fail{Reason: err.Error()}})
		return errors.Join(err, commitErr)
	}
	if r != nil {
		w.Log.Info("making every task anew", "epoch", orders.Epoch)
	}
	r = newRun(w.ctx, w, newPlan(orders.Spec, code), orders)
	w.current.Store(r)
	return r.follow(orders)
}

const (
	// reportEvery is how often figures that change are sent, and heartbeatEvery those that do not.
	reportEvery    = 250 * time.Millisecond
	heartbeatEvery = 2 * time.Second
)

// keepReporting starts fast, since someone is probably watching a new worker.
func (w *worker) keepReporting() {
	for n := 0; backoff.SleepToBeat(w.ctx, backoff.Delay(n/8, reportEvery/8, reportEvery)); n++ {
		w.report()
	}
}

func (w *worker) report() {
	w.reportMu.Lock()
	defer w.reportMu.Unlock()
	now := time.Now()
	report := control.Report{Identity: w.Identity, Serial: w.last.Serial, Errors: w.errors.all(), Outages: w.mesh.Outages()}
	if r := w.current.Load(); r != nil {
		report.Epoch, report.Components, report.Paces = r.epoch, r.figures(now), r.paces()
		if r.checkpoints != nil {
			report.Checkpoints = r.checkpoints.report()
		}
	}
	if reflect.DeepEqual(report, w.last) && now.Sub(w.lastReport) < heartbeatEvery-reportEvery/2 {
		return
	}
	report.Serial++
	w.last, w.lastReport = report, now
	w.Cluster.Report(w.ctx, report)
}
