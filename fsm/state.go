// Package fsm is the cluster's replicated state, the commands that change it, and its snapshot format. Applying a command
// uses no clock, randomness or map order, so every node reaches the same state. A local run uses the same state machine, so
// the package imports no Raft.
//
// This package is a part of the gale binary, and not a library for jobs. Its Go API carries no compatibility promise, and
// may change in any release.
package fsm

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// State is one version of the replicated state. It is never modified once published, so readers need no lock.
type State struct {
	// Index is the Raft index of the last command.
	Index uint64 `json:"index"`
	// Format is the highest format of any command applied, or 0 for the first format. It never falls.
	Format int `json:"format,omitempty"`
	// Nodes lists the members by name, so that dead ones can be named too.
	Nodes    []Node   `json:"nodes"`
	Settings Settings `json:"settings,omitzero"`
	// SchedulerProblem says why the scheduler gives no plan.
	SchedulerProblem string `json:"scheduler_problem,omitempty"`
	// Traits has each member's labels, capacity and ability to start workers, by node id.
	Traits map[string]Traits `json:"traits,omitempty"`
	// Departures has the members that are being drained or removed, by node id. ExpelledIDs has the ids of the nodes that
	// were removed most recently, oldest first.
	Departures  map[string]Departure `json:"departures,omitempty"`
	ExpelledIDs []string             `json:"expelled,omitempty"`
	// Cuts lists the links that are cut, or were recently, oldest first.
	Cuts []Cut `json:"cuts,omitempty"`
	// Topologies is keyed by id. Names gives the id of the latest topology of each name.
	Topologies map[string]*Topology `json:"topologies"`
	Names      map[string]string    `json:"names"`
	// Plans counts the plans committed, so that one made from an older state can be refused.
	Plans uint64 `json:"plans"`
	// Receipts has the results of the latest commands that had an idempotency key, oldest first.
	Receipts []Receipt `json:"receipts"`
	// Events is the timeline, oldest first. Leader and Stopped are kept only to give events their causes. Stopped has the
	// ids of the nodes that were told to stop and have not come back.
	Events  []*Event `json:"events,omitempty"`
	Leader  Leader   `json:"leader,omitzero"`
	Stopped []string `json:"stopped,omitempty"`

	// local is set by NewLocalState.
	local bool
}

// Node is a member of the cluster.
type Node struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	API   string `json:"api"`
	Peer  string `json:"peer"`
	Slots int    `json:"slots"`
	// Since is when the node last became able to take work, and is zero while it cannot. A new PID shows a restart.
	Since time.Time `json:"since,omitzero"`
	PID   int       `json:"pid,omitempty"`
	// Down says why the leader considers the node down, and is "" while it is up.
	Down string `json:"down,omitempty"`
	// Format is the highest format that the node knows, or 0 for the first. Nodes that know only the first ignore this
	// field, which is safe because applying a command never reads it.
	Format int `json:"format,omitempty"`
}

// Compare orders nodes by name.
func (n Node) Compare(o Node) int {
	return cmp.Or(cmp.Compare(n.Name, o.Name), cmp.Compare(n.ID, o.ID))
}

// Status is where a topology is in its life cycle.
type Status string

// The statuses.
const (
	Starting    Status = "starting"
	Active      Status = "active"
	Inactive    Status = "inactive"
	Rebalancing Status = "rebalancing"
	Finished    Status = "finished"
	Failed      Status = "failed"
	Killed      Status = "killed"
)

// Job is what a user submitted.
type Job struct {
	// ID is unique to one submission.
	ID    string         `json:"id"`
	Owner string         `json:"owner"`
	Spec  *topology.Spec `json:"spec"`
	// Program is the blob that the workers run, with Args, or "" if they are the gale binary.
	Program string   `json:"program,omitempty"`
	Args    []string `json:"args,omitempty"`
}

// Files lists the blobs of the program and the resources.
func (j *Job) Files() []string {
	return slices.DeleteFunc([]string{j.Program, j.Spec.Resources}, func(name string) bool { return name == "" })
}

// Topology is a submitted job, with its workers, progress and outcome.
type Topology struct {
	Job
	Submitted time.Time `json:"submitted"`
	// Origin identifies the backup that it was restored from, if any.
	Origin string `json:"origin,omitempty"`
	// Born is the Raft index of the submit, and Revision that of the last change to its workers' orders.
	Born     uint64 `json:"born"`
	Revision uint64 `json:"revision"`

	Paused   bool       `json:"paused,omitempty"`
	LogLevel slog.Level `json:"log_level,omitzero"`
	// Outcome is Finished, Failed or Killed, or "" while the topology lives. Its workers may still be
	// draining: see Stop.
	Outcome Status `json:"outcome,omitempty"`
	// Kept says that it was killed or has failed, its workers are gone, and it keeps its program and positions for a Resume.
	Kept bool `json:"kept,omitempty" since:"2,optional"`
	// Reason says why it failed, or why it lacks workers.
	Reason string `json:"reason,omitempty"`
	// Stop is set while the workers are draining, because the topology has ended or is being rebalanced or updated.
	Stop *Stop `json:"stop,omitempty"`
	// Rebalancing lasts from the request for a rebalance or an update until the new workers are up.
	Rebalancing bool `json:"rebalancing,omitempty"`

	Workers    []Worker `json:"workers,omitempty"`
	LastWorker int      `json:"last_worker"`
	// Epoch, Placement and Generation are as in control.Orders.
	Epoch      uint32            `json:"epoch"`
	Placement  uint64            `json:"placement"`
	Generation uint64            `json:"generation"`
	Rollbacks  control.Rollbacks `json:"rollbacks,omitzero"`
	// Checkpoint is the last one committed. An ended topology keeps it until another topology takes its name.
	Checkpoint *manifest.Checkpoint `json:"checkpoint,omitempty"`
	// Aborts counts the aborted checkpoints that are on the timeline.
	Aborts Aborts `json:"aborts,omitzero"`
	// Repeaters is as in control.Up.
	Repeaters []string `json:"repeaters,omitempty"`
	Update    *Update  `json:"update,omitempty"`

	// Agreed and Positions are keyed by component, and then by key or split.
	Agreed    map[string]map[string]string `json:"agreed,omitempty"`
	Positions map[string]map[string]string `json:"positions,omitempty"`
	// Totals has, by component, the counts of workers that are gone.
	Totals metrics.Totals `json:"totals,omitempty"`

	Letters []Letters `json:"letters,omitempty"`
	Replay  Replay    `json:"replay,omitzero" since:"2,optional"`
	// ReplayedKeys has fingerprints of the keys of the latest batches that replays have removed. A sink that has yet to
	// publish the rest of its batch refuses the same records again, and they must not become dead letters a second time.
	ReplayedKeys []byte `json:"replayed_keys,omitempty" since:"2,optional"`
	// ReplayOnly marks a finished topology that was started again to replay its dead letters.
	ReplayOnly bool `json:"replay_only,omitempty"`
}

// Stop is a request for a topology's workers to finish what is pending and exit.
type Stop struct {
	// Deadline is when they are stopped regardless.
	Deadline time.Time `json:"deadline"`
	// Next is the job to go on with, for a rebalance or an update.
	Next *Job `json:"next,omitempty"`
}

// Worker is a slot's assignment and the process that last registered for it.
type Worker struct {
	sched.Worker
	ID int `json:"id"`
	// Assigned is the Raft index at which the slot was given, and Since the time.
	Assigned uint64    `json:"assigned"`
	Since    time.Time `json:"since,omitzero"`

	Incarnation uint64 `json:"incarnation,omitempty"`
	Addr        string `json:"addr,omitempty"`
	PID         int    `json:"pid,omitempty"`
	// Format is as in control.Register.
	Format int `json:"format,omitempty" since:"2,optional"`
	// Up is the epoch in which the process last came up.
	Up uint32 `json:"up,omitempty"`
	// Ended is its latest report that all its tasks have ended.
	Ended *control.Ended `json:"ended,omitempty"`
	// LastExit is the time of its last WorkerExited command, so that a repeat of that command is ignored.
	LastExit time.Time `json:"mishap,omitzero"`
}

// Named returns the latest topology of a name, or nil.
func (s *State) Named(name string) *Topology { return s.Topologies[s.Names[name]] }

// All lists the topologies, oldest first.
func (s *State) All() []*Topology {
	return slices.SortedFunc(maps.Values(s.Topologies), older)
}

func older(a, b *Topology) int {
	// A restore adds many topologies at one index.
	return cmp.Or(cmp.Compare(a.Born, b.Born), a.Submitted.Compare(b.Submitted), cmp.Compare(a.ID, b.ID))
}

// Serving returns the live topology that has an endpoint and the id of the component that serves it, or nil.
func (s *State) Serving(kind, name string) (*Topology, string, topology.Endpoint) {
	var found *Topology
	for _, t := range s.Topologies {
		// A topology that was restored, or started again for a replay, may have the same endpoint. The oldest keeps it.
		if c, _ := t.Spec.Serving(kind, name); c != nil && t.Outcome == "" && (found == nil || older(t, found) < 0) {
			found = t
		}
	}
	if found == nil {
		return nil, "", topology.Endpoint{}
	}
	c, endpoint := found.Spec.Serving(kind, name)
	return found, c.ID, endpoint
}

// Node returns the member with an id.
func (s *State) Node(id string) (Node, bool) {
	for _, n := range s.Nodes {
		if n.ID == id {
			return n, true
		}
	}
	return Node{}, false
}

// Blobs returns the names of the blobs that must be kept.
func (s *State) Blobs() map[string]bool {
	blobs := map[string]bool{}
	for _, t := range s.Topologies {
		for _, name := range t.Blobs() {
			blobs[name] = true
		}
	}
	return blobs
}

// Blobs returns the names of the blobs that the topology needs.
func (t *Topology) Blobs() (names []string) {
	// An ended topology needs its program only to be resumed, or to replay dead letters.
	if !t.Terminated() || t.Kept || len(t.Letters) > 0 {
		names = t.Files()
	}
	if t.Stop != nil && t.Stop.Next != nil {
		names = append(names, t.Stop.Next.Files()...)
	}
	if t.Update.Is(OnTrial) {
		names = append(names, t.Update.Previous.Files()...)
	}
	names = append(names, t.Checkpoint.Blobs()...)
	for _, letters := range t.Letters {
		names = append(names, letters.Blob)
	}
	return names
}

// Status is the topology's status as far as the replicated state can tell.
func (t *Topology) Status() Status {
	switch {
	case t.Outcome != "":
		return t.Outcome
	case t.Rebalancing:
		return Rebalancing
	case t.Paused:
		return Inactive
	case t.workersUp() == 0 || t.workersUp() < len(t.Workers):
		return Starting
	}
	return Active
}

// Terminated reports whether the topology has ended and its workers are gone.
func (t *Topology) Terminated() bool { return t.Outcome != "" && t.Stop == nil }

// StopDue reports whether the leader should stop waiting for the workers of a stopping topology.
func (t *Topology) StopDue(now time.Time) bool {
	return t.Stop != nil && (t.workersUp() == 0 || !now.Before(t.Stop.Deadline))
}

func (t *Topology) workersUp() int {
	up := 0
	for _, w := range t.Workers {
		if w.Up == t.Epoch {
			up++
		}
	}
	return up
}

// Worker returns the worker with an id, or nil.
func (t *Topology) Worker(id int) *Worker {
	for i := range t.Workers {
		if t.Workers[i].ID == id {
			return &t.Workers[i]
		}
	}
	return nil
}
