package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

// DebugVariable makes a Foreground run print each emit, when it is set to anything but 0.
const DebugVariable = "GALE_DEBUG"

// StateDirVariable gives a Foreground run its Options.StateDir, and DropStateVariable its DropState, with spaces between the ids.
const (
	StateDirVariable  = "GALE_STATE_DIR"
	DropStateVariable = "GALE_DROP_STATE"
)

// Foreground runs a topology as the whole purpose of a process, logging to standard error. The first
// SIGINT or SIGTERM finishes what is pending, and the second stops at once.
func Foreground(t *topology.Topology) error {
	if v := os.Getenv(DebugVariable); v != "" && v != "0" {
		t = &topology.Topology{Spec: t.Spec.Clone(), Code: t.Code}
		t.Spec.Config.Debug = true
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	var intakes []string
	for c := range t.Spec.Components() {
		for _, e := range c.Declared.Endpoints {
			if e.Kind == types.IngestEndpoint {
				intakes = append(intakes, e.Name)
			} else {
				log.Warn("nothing can call this in a local run; submit the topology to a cluster, such as that of `gale dev`", e.Kind, e.Name)
			}
		}
	}
	var listener net.Listener
	if len(intakes) > 0 {
		var err error
		if listener, err = listenForIngest(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	r := Start(ctx, t, Options{Log: log, StateDir: os.Getenv(StateDirVariable), DropState: strings.Fields(os.Getenv(DropStateVariable))})
	if listener != nil {
		defer r.serveIngest(listener, intakes, log)()
	}
	go func() {
		for _, act := range []func(){
			func() { log.Info("finishing what is pending; signal again to stop at once"); r.drain() },
			func() { cancel(errors.New("stopped with records still pending")) },
		} {
			select {
			case <-signals:
				act()
			case <-ctx.Done():
			}
		}
	}()
	<-r.done
	if r.result.Dead > 0 {
		fmt.Fprintf(os.Stderr, "dead letters: %d, logged above; a local run does not store them\n", r.result.Dead)
	}
	return r.err
}
