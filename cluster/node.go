// Package cluster assembles a node: gossip, Raft, the replicated state, the leader's loop, the supervisor, the blob store
// and the gateway for workers.
//
// This package is a part of the gale binary, and not a library for jobs. Its Go API carries no compatibility promise, and
// may change in any release. To run a cluster in a test, use job/clustertest.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/gateway"
	"github.com/galestream/gale/internal/cluster/letters"
	"github.com/galestream/gale/internal/cluster/logs"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/cluster/retained"
	"github.com/galestream/gale/internal/cluster/supervisor"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/memory"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// Config describes a node.
type Config struct {
	// Config's FSM and Format are set by Start.
	consensus.Config
	// Workers listen on a port from FirstWorkerPort to LastWorkerPort, or on any if both are 0.
	FirstWorkerPort, LastWorkerPort int
	// Traits.Capacity is the machine's cores and memory, unless it is set.
	Traits fsm.Traits
	// Schedulers are added to the built-in ones. Every node of a cluster should have the same.
	Schedulers sched.Registry
	// Launcher starts the workers. By default they are processes.
	Launcher supervisor.Launcher
	// LogLevel, if set, is the level of Log. The node keeps it equal to the cluster's setting.
	LogLevel *slog.LevelVar
}

// Node is one running member of a cluster.
type Node struct {
	Config   Config
	Group    *consensus.Group
	Machine  *fsm.Machine
	Surveyor *survey.Surveyor
	Blobs    *blob.Service
	Workers  *workercall.Pool
	Logs     *logs.Service

	pendingEvents chan fsm.Command
	supervisor    *supervisor.Supervisor
	stop          context.CancelFunc
	goroutines    sync.WaitGroup
	failed        atomic.Bool
}

func workersDir(dataDir string) string { return filepath.Join(dataDir, "workers") }

// Start opens a node. It founds or joins its cluster in the background.
func Start(config Config) (n *Node, err error) {
	capacity := &config.Traits.Capacity
	capacity.CPU = cmp.Or(capacity.CPU, float64(runtime.GOMAXPROCS(0)))
	capacity.Memory = cmp.Or(capacity.Memory, topology.Size(memory.OfMachine()))
	schedulers := sched.Builtin()
	maps.Copy(schedulers, config.Schedulers)
	config.Schedulers = schedulers
	// Workers have working directories of their own.
	config.DataDir, err = filepath.Abs(config.DataDir)
	if err != nil {
		return nil, err
	}
	n = &Node{Machine: fsm.NewMachine(), pendingEvents: make(chan fsm.Command, maxPendingEvents)}
	config.FSM, config.Format = n.Machine, fsm.Format
	if config.Launcher == nil {
		config.Launcher = supervisor.Subprocesses{Command: n.workerCommand}
	}
	n.Config = config
	n.Group, err = consensus.Open(config.Config)
	if err != nil {
		return nil, err
	}
	n.Blobs = blob.New(config.DataDir, n.Group, config.Log)
	n.Workers = workercall.New(config.Keys, config.Network)
	n.Logs = logs.New(n.Group, workersDir(config.DataDir))
	n.supervisor = supervisor.New(supervisor.Config{
		Node: n.Group.Self().ID, Dir: workersDir(config.DataDir), Machine: n.Machine, Sync: n.Group.Sync,
		Launcher: config.Launcher, Boot: n.workerBoot, Resources: n.workerResources, WorkerExited: n.noteWorkerExit, Log: config.Log,
	})
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	n.supervisor.Adopt(ctx)
	n.Surveyor = survey.New(n.Group, n.supervisor)
	nimbus.AnswerProbes(n.Group)
	(&gateway.Gateway{Group: n.Group, Machine: n.Machine, Surveyor: n.Surveyor, Blobs: n.Blobs, Keys: config.Keys, Reported: n.noteAborts}).Serve()

	n.goroutines.Go(func() { n.supervisor.Run(ctx) })
	n.goroutines.Go(func() { n.publishTraits(ctx) })
	n.goroutines.Go(func() { n.followState(ctx) })
	n.goroutines.Go(func() { n.commitEvents(ctx) })
	referenced := func() map[string]bool { return n.Machine.State().Blobs() }
	retainer := retained.Open(config.DataDir, n.Blobs)
	n.goroutines.Go(func() { retainer.Run(ctx, n.Group, n.Machine, config.Log) })
	n.goroutines.Go(func() { n.Blobs.Collect(ctx, referenced) })
	n.goroutines.Go(func() { n.Blobs.Repair(ctx, referenced) })
	merger := &letters.Merger{State: n.Machine.State, Commit: n.Commit, Blobs: n.Blobs, Log: config.Log}
	n.goroutines.Go(func() { n.Group.Lead(ctx, merger.Run) })
	n.goroutines.Go(func() {
		nimbus.Run(ctx, nimbus.Config{
			Group: n.Group, Machine: n.Machine, Surveyor: n.Surveyor, Blobs: n.Blobs, Planner: nimbus.NewPlanner(schedulers),
			Keys: config.Keys, Network: config.Network, Log: config.Log,
		})
	})
	return n, nil
}

func (n *Node) workerCommand(ctx context.Context, job fsm.Job) (path string, args []string, err error) {
	if job.Program == "" {
		// The arguments only name the process in a listing.
		path, err = os.Executable()
		return path, []string{"worker", job.ID}, err
	}
	path, err = n.jobFile(ctx, job.Program, "its program is", "file")
	if err == nil {
		_ = os.Chmod(path, 0o700) // a copy made by hand may have lost its mode; starting it tells of any failure
	}
	return path, job.Args, err
}

func (n *Node) workerResources(ctx context.Context, name string) (path string, err error) {
	return n.jobFile(ctx, name, "its resources are", "tar")
}

// jobFile finds a blob that a worker needs to start. If no other node has a copy, the fault is the job's and not this
// node's.
func (n *Node) jobFile(ctx context.Context, name, subject, upload string) (string, error) {
	path, err := n.Blobs.Path(ctx, name)
	switch {
	case errors.Is(err, blob.ErrLost):
		err = supervisor.JobFault{Err: fmt.Errorf("%s lost (%w); upload the same %s again, or submit the topology again", subject, err, upload)}
	case errors.Is(err, blob.ErrMissing):
		err = supervisor.JobFault{Err: fmt.Errorf("%s out of reach (%w); start the nodes that are down, or upload the same %s again", subject, err, upload)}
	}
	return path, err
}

func (n *Node) workerBoot(id control.Identity) control.Boot {
	c, self := n.Config, n.Group.Self()
	boot := control.Boot{
		Identity: id, Cluster: n.Group.Cluster(), Key: c.Keys.TopologyKey(id.Topology), CA: c.Keys.CAPEM(), Nodes: []string{self.Peer},
		Bind: c.Bind, Advertise: cmp.Or(c.Advertise, c.Bind), FirstPort: c.FirstWorkerPort, LastPort: c.LastWorkerPort,
		PlainLinks: n.Machine.State().Settings.PlainLinks, Blobs: n.Blobs.Dir(),
		Memory: c.Traits.Capacity.Memory / topology.Size(max(c.Slots, 1)),
	}
	for _, node := range n.Machine.State().Nodes {
		if node.Peer != self.Peer {
			boot.Nodes = append(boot.Nodes, node.Peer)
		}
	}
	return boot
}

// followState sets the log level, and tells the blob store what becomes of checkpoints.
func (n *Node) followState(ctx context.Context) {
	for last := fsm.NewState(); ctx.Err() == nil; {
		changed, state := n.Machine.Changed(), n.Machine.State()
		if n.Config.LogLevel != nil {
			n.Config.LogLevel.Set(state.Settings.LogLevel)
		}
		n.noteCheckpoints(last, state)
		last = state
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (n *Node) noteCheckpoints(before, after *fsm.State) {
	for id, t := range after.Topologies {
		switch old := before.Topologies[id]; {
		case old == nil || old.Checkpoint != t.Checkpoint:
			n.Blobs.NoteCommit(id, t.Checkpoint.Blobs())
		case old.Aborts != t.Aborts:
			n.Blobs.NoteAbort(id)
		}
	}
	for id, old := range before.Topologies {
		if t := after.Topologies[id]; t == nil || t.Epoch != old.Epoch {
			n.Blobs.NoteEpochEnded(id)
		}
	}
}

// Commit puts a command through Raft, from any node.
func (n *Node) Commit(ctx context.Context, cmd fsm.Command) (fsm.Result, error) {
	return n.Machine.Commit(ctx, n.Group, time.Now(), cmd)
}

// Wait returns when ctx ends, or with the reason why the node cannot go on.
func (n *Node) Wait(ctx context.Context) error {
	select {
	case err := <-n.Group.Failed():
		n.failed.Store(true)
		return err
	case err := <-n.Machine.Broken():
		n.failed.Store(true)
		return fmt.Errorf("%s: %w", n.Config.DataDir, err)
	case <-ctx.Done():
		return nil
	}
}

// Close stops the node. Its workers run on, and it adopts them when it next starts.
func (n *Node) Close() error {
	n.stop()
	n.goroutines.Wait()
	if !n.failed.Load() {
		n.commitStopEvent()
	}
	n.Workers.Close()
	n.Blobs.Close()
	return n.Group.Close()
}

// StopWorkers ends the workers of a node that has been closed.
func (n *Node) StopWorkers() { n.supervisor.StopAll() }

// StopOrphans ends the worker processes of a data directory that no node is using.
func StopOrphans(dataDir string) { idleSupervisor(dataDir).StopAll() }

// WorkerProcesses returns the topology ids of a data directory's live workers, by pid.
func WorkerProcesses(dataDir string) map[int]string { return idleSupervisor(dataDir).LiveWorkers() }

// idleSupervisor is a supervisor that never runs, and only looks at the workers' folders.
func idleSupervisor(dataDir string) *supervisor.Supervisor {
	return supervisor.New(supervisor.Config{Dir: workersDir(dataDir), Launcher: supervisor.Subprocesses{}})
}
