// Package dataplane is the worker: it runs a share of one topology's executors, and needs the cluster only to learn
// of changes and to record them. This package has a worker's life: its orders, its epochs and the placement of its
// executors. The work itself is in the packages under internal, which docs/architecture.md describes.
//
// It is part of the gale binary and of every job. Programs do not call it, and its API may change in any release.
package dataplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/aligned"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/memory"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/scratch"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// Config is what a worker runs with.
type Config struct {
	Identity control.Identity
	Cluster  control.Cluster
	// Load returns the code of the topology.
	Load func(*topology.Spec) (topology.Code, error)
	// NodesBinary says that each worker runs the binary of its node, so that their versions differ during an upgrade.
	NodesBinary bool
	Log         *slog.Logger
	// LogLevel, if set, is that of Log, and follows the orders.
	LogLevel *slog.LevelVar
	// LimitMemory, if set, is told what the worker's executors request whenever they change, or 0.
	LimitMemory func(topology.Size)
	// Memory is what the worker may use if its executors request none. By default it is all that the machine has.
	Memory topology.Size
	// Resources is the topology's folder on this machine, if it has one.
	Resources string
	// ScratchIn is where the worker makes its scratch folder, as in scratch.In.
	ScratchIn string
	// Local says that this is a local run, which ends if its disk fails.
	Local bool
	// Serve, if set, is given the handler of the calls that nodes make on a worker.
	Serve func(http.Handler)

	// Listener takes the peers' links, and Addr is where they reach it. A lone worker needs none of these.
	Listener net.Listener
	Addr     string
	// Handshake proves the topology's key on a new connection, and returns the one to use.
	Handshake func(conn net.Conn, dialer bool) (net.Conn, error)
	Network   *network.Layer
}

// links is a worker's end of its links to the others, as in link.Mesh.
type links interface {
	Update(ctx context.Context, v link.View)
	Outages() []control.LinkOutage
}

type worker struct {
	*epoch.Worker
	config Config
	// ctx ends with the worker.
	ctx      context.Context
	links    links
	current  atomic.Pointer[run]
	copies   aligned.Copies
	openTaps atomic.Int32
	// newBudget is diskBudget, except in a simulation.
	newBudget func(*epoch.Epoch) *state.Budget

	// reportMu guards the last report, and the executors' meters.
	reportMu     sync.Mutex
	lastReport   control.Report
	lastReportAt time.Time
}

// Run follows the cluster's orders until they no longer include this worker, or ctx ends. Neither is an error,
// but a task's failure to close is.
func Run(ctx context.Context, config Config) error {
	mesh := link.NewMesh(config.Identity, config.Handshake, config.Network, config.Log)
	w := newWorker(ctx, config, system.Real{}, mesh)
	if config.Listener != nil {
		calls := network.NewHandoff(config.Listener.Addr())
		w.Go(func() { mesh.Serve(w.ctx, config.Listener, calls) })
		w.Go(func() { w.serveCalls(calls) })
	}
	if config.Serve != nil {
		config.Serve(w.handler())
	}
	defer w.AwaitGoroutines()
	return w.run()
}

func newWorker(ctx context.Context, config Config, sys system.System, links links) *worker {
	ctx, exit := context.WithCancel(ctx)
	config.Memory = topology.Size(memory.Usable(int64(config.Memory)))
	return &worker{
		Worker: &epoch.Worker{
			System: sys, Identity: config.Identity, Cluster: config.Cluster, Log: config.Log, Resources: config.Resources, Exit: exit,
			Disk: epoch.Disk{Scratch: scratch.In(config.ScratchIn), Local: config.Local},
		},
		config: config, ctx: ctx, links: links, copies: aligned.Copies{},
		newBudget: func(e *epoch.Epoch) *state.Budget { return diskBudget(e, config.Memory) },
	}
}

func (w *worker) run() error {
	defer w.Scratch.Close()
	defer w.Exit()
	w.Go(w.keepReporting)
	err := w.followOrders()
	if w.ctx.Err() != nil {
		err = nil
	}
	r := w.current.Load()
	if r == nil || errors.Is(err, errStuck) {
		return err
	}
	defer w.report()
	if stopErr := r.stop(); stopErr != nil {
		return errors.Join(err, stopErr)
	}
	for e := range r.executors {
		err = errors.Join(err, e.CloseErr())
	}
	return err
}

func (w *worker) followOrders() error {
	reply, err := w.register()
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
		if err != nil || !orders.Includes(w.Identity) {
			return err
		}
		if err := w.followUpgrade(&orders); err != nil {
			return err
		}
		if err := w.follow(&orders); err != nil {
			return err
		}
		after = orders.Index
	}
}

func (w *worker) follow(orders *control.Orders) error {
	if w.config.LogLevel != nil {
		w.config.LogLevel.Set(orders.LogLevel)
	}
	w.Log.Debug("following orders", "index", orders.Index, "mode", orders.Mode, "epoch", orders.Epoch, "workers", len(orders.Workers))
	r := w.current.Load()
	if r != nil && r.Number == orders.Epoch {
		return r.follow(orders)
	}
	if r != nil {
		r.guarantee.Supersede(orders)
		if err := r.stop(); err != nil {
			return err
		}
	}
	code, err := w.load(orders.Spec)
	if err != nil {
		return err
	}
	if r != nil {
		w.Log.Info("restarting every task", "epoch", orders.Epoch)
	}
	r = newRun(w, plan.New(orders.Spec, code), orders)
	w.current.Store(r)
	r.start()
	return nil
}

func (w *worker) load(spec *topology.Spec) (topology.Code, error) {
	// This does not fail the topology, which an update can still fix.
	if c := spec.Sealed(); c != nil {
		return topology.Code{}, fmt.Errorf("the spec has a secret for %s written in it, and was stored under another GALE_SECRET; give it again with `gale update`", c.ID)
	}
	code, err := w.config.Load(spec)
	if err != nil {
		err = fmt.Errorf("the worker cannot run this topology: %w", err)
		_, commitErr := w.Cluster.Commit(w.ctx, control.Request{Fail: &control.Fail{Reason: err.Error()}})
		return code, errors.Join(err, commitErr)
	}
	return code, nil
}
