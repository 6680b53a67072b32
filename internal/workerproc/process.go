// Package workerproc is the life of a worker as an operating-system process that a supervisor has started.
package workerproc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/dataplane"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/memory"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/nodeclient"
	"github.com/galestream/gale/internal/workerdir"
	"github.com/galestream/gale/topology"
)

// Loader returns the code of a topology.
type Loader = func(*topology.Spec) (topology.Code, error)

// Main runs this process as a worker, and returns its exit status.
func Main(load Loader) int { return exitStatus(dataplane.Config{Load: load}) }

// MainOfNode is Main for a node's own binary, whose version may differ from that of the topology's other workers.
func MainOfNode(load Loader) int { return exitStatus(dataplane.Config{Load: load, NodesBinary: true}) }

func exitStatus(config dataplane.Config) int {
	level := new(slog.LevelVar)
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	// There may be no supervisor to end the worker's children.
	defer func() {
		signal.Ignore(syscall.SIGTERM)
		signalGroup(syscall.SIGTERM)
	}()
	if err := run(config, log, level); err != nil {
		// The supervisor shows the end of the log in the topology's status.
		log.Error("the worker cannot go on", "error", err)
		return 1
	}
	log.Info("worker stopped")
	return 0
}

// claim reads the boot, and takes the worker's folder for the life of the process.
var claim = sync.OnceValues(func() (boot control.Boot, err error) {
	pipe := os.NewFile(control.PipeFD, "boot")
	if err := errors.Join(json.NewDecoder(pipe).Decode(&boot), pipe.Close()); err != nil {
		return boot, fmt.Errorf("only a node can start a worker: %w", err)
	}
	return boot, workerdir.Hold(boot.Dir, boot.Identity)
})

// This comes before the program's own code, so that one that hangs there is no orphan if its node dies:
// the next supervisor finds a worker by its claim, and a description ends by itself.
func init() {
	switch os.Getenv(control.RoleVariable) {
	case control.WorkerRole:
		_, _ = claim() // run reports the error
	case control.DescribeRole:
		time.AfterFunc(2*control.DescribeLimit, func() { signalGroup(syscall.SIGKILL) })
	}
}

// signalGroup signals this process and all that it started, if a node gave it a group of its own.
func signalGroup(sig syscall.Signal) {
	if pid := os.Getpid(); syscall.Getpgrp() == pid {
		_ = syscall.Kill(-pid, sig) // a process may always signal itself
	}
}

func run(config dataplane.Config, log *slog.Logger, level *slog.LevelVar) error {
	// A program that this one starts is not a worker, even if it is a Gale job.
	if err := os.Unsetenv(control.RoleVariable); err != nil {
		return err
	}
	boot, err := claim()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go tendLog(ctx, boot.Dir, log)
	memory.LimitHeadroom()
	inherited := debug.SetMemoryLimit(-1)
	config.Network, config.Log, config.LogLevel = network.FromEnvironment(), log, level
	config.LimitMemory = func(requested topology.Size) { debug.SetMemoryLimit(cmp.Or(int64(requested), inherited)) }
	return serve(ctx, boot, config)
}

// Serve runs a worker in this process until the cluster dismisses it or ctx ends.
func Serve(ctx context.Context, boot control.Boot, load Loader, layer *network.Layer, log *slog.Logger) error {
	return serve(ctx, boot, dataplane.Config{Load: load, Network: layer, Log: log})
}

func serve(ctx context.Context, boot control.Boot, config dataplane.Config) error {
	layer, log := config.Network, config.Log
	listener, err := listen(ctx, boot, layer)
	if err != nil {
		return err
	}
	defer listener.Close()
	client, err := nodeclient.New(boot, layer, log)
	if err != nil {
		return err
	}
	defer client.Close()
	addr := net.JoinHostPort(boot.Advertise, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	log.Info("worker started", "topology", boot.Topology, "worker", boot.Worker, "incarnation", boot.Incarnation, "addr", addr)
	config.Resources, config.ScratchIn, config.Memory = boot.Resources, boot.Dir, boot.Memory
	config.Identity, config.Cluster, config.Listener, config.Addr = boot.Identity, client, listener, addr
	config.Handshake = auth.TopologyKey(boot.Key).SecureLink
	if boot.PlainLinks {
		config.Handshake = auth.TopologyKey(boot.Key).PlainLink
	}
	return dataplane.Run(ctx, config)
}

// portWait outlasts a node's test of a cut link, which may hold the only port that no worker has.
const portWait = 4 * time.Second

func listen(ctx context.Context, boot control.Boot, layer *network.Layer) (listener net.Listener, err error) {
	ctx, cancel := context.WithTimeout(ctx, portWait)
	defer cancel()
	for {
		for port := boot.FirstPort; port <= boot.LastPort; port++ {
			listener, err = layer.Listen(net.JoinHostPort(boot.Bind, strconv.Itoa(port)))
			if err == nil {
				return listener, nil
			}
		}
		if !errors.Is(err, syscall.EADDRINUSE) || !backoff.Sleep(ctx, 20*time.Millisecond) {
			return nil, fmt.Errorf("no port for the worker's links; check the node's --worker-ports: %w", err)
		}
	}
}
