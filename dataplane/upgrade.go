package dataplane

import (
	"os"
	"slices"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/wire"
)

func (w *worker) register() (control.Reply, error) {
	register := &control.Register{Protocol: control.Protocol, Addr: w.config.Addr, PID: os.Getpid(), Format: wire.Format}
	return w.Cluster.Commit(w.ctx, control.Request{Register: register})
}

// followUpgrade keeps the worker to the first format of values while a worker that knows no other may get its tuples,
// its state or its dead letters.
func (w *worker) followUpgrade(orders *control.Orders) error {
	if !w.config.NodesBinary {
		return nil
	}
	mixed := !orders.Upgraded()
	switch was := w.FirstFormat.Swap(mixed); {
	case mixed && !was:
		w.Log.Warn("decimals are emitted as floats, and times in UTC, until every node and every worker of this topology is upgraded")
	case was && !mixed:
		w.Log.Info("every node and every worker of this topology is upgraded, so decimals and offsets are kept")
	}
	unrecorded := func(p control.Peer) bool { return p.ID == w.Identity.Worker && p.Format < wire.Format }
	if orders.Format < wire.Format || !slices.ContainsFunc(orders.Workers, unrecorded) {
		return nil
	}
	_, err := w.register() // The next orders show the outcome.
	return err
}
