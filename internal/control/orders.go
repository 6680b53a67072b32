// Package control holds the messages between a worker and the cluster.
package control

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Protocol is the version of everything that a worker says to nodes and to other workers. A program
// built with another version is refused.
const Protocol = 1

// Cluster is what a worker needs of the control plane. Every call but Report retries until it has an answer, ctx ends, or
// the worker finds that its cluster is gone (ErrDisowned).
type Cluster interface {
	// Orders waits for orders with an Index above after.
	Orders(ctx context.Context, after uint64) (Orders, error)
	// Commit makes a durable change.
	Commit(ctx context.Context, request Request) (Reply, error)
	// Report passes on the worker's metrics, if it can.
	Report(ctx context.Context, report Report)
	// Letters fetches a stored batch of dead letters.
	Letters(ctx context.Context, batch LetterBatch) ([]Letter, error)
	// Store puts a blob on a majority of the nodes, for a Commit to refer to, and returns its name. It does not keep data.
	Store(ctx context.Context, data []byte) (string, error)
	// Fetch returns a blob of the topology's checkpoint. It gives up with ErrLost or ErrUnavailable.
	Fetch(ctx context.Context, name string) ([]byte, error)
}

// LocalBlobs is a Cluster that has copies of blobs on the worker's own machine.
type LocalBlobs interface {
	// OpenBlob returns a good copy. After an error, Fetch may still get one.
	OpenBlob(name string) (segment.Kept, error)
}

// ErrDisowned ends a worker whose cluster has been wiped, or recovered without it.
var ErrDisowned = errors.New("the only nodes that answer are in another cluster")

// Errors of Cluster.Fetch.
var (
	ErrLost        = errors.New("every node has been asked, and none has a good copy")
	ErrUnavailable = errors.New("the nodes that answer have no good copy")
)

// Identity names one start of one worker.
type Identity struct {
	// Topology is the id of one submission.
	Topology string `json:"topology"`
	// Worker is never reused within a topology.
	Worker int `json:"worker"`
	// Incarnation grows with each start. A higher one supersedes all below it.
	Incarnation uint64 `json:"incarnation"`
}

// Mode says what the spouts are to do.
type Mode string

// The modes.
const (
	Run   Mode = "run"
	Pause Mode = "pause"
	// Drain pauses, and ends the topology's run once nothing is pending.
	Drain Mode = "drain"
)

// Orders is all that a topology's workers need to know. A worker that does not find itself in Workers
// has been superseded or is no longer wanted, and exits.
type Orders struct {
	// Index is the Raft index of the last change.
	Index uint64         `json:"index"`
	Spec  *topology.Spec `json:"spec,omitempty"`
	Mode  Mode           `json:"mode,omitempty"`
	// Resumes says that a Drain does not end the topology: other tasks will carry on from the last checkpoint.
	Resumes bool `json:"resumes,omitempty"`
	// OnTrial says that an update will be undone unless a checkpoint is committed soon.
	OnTrial bool `json:"on_trial,omitempty"`
	// Restarted is as in topology.Task, for the tasks that are made under these orders.
	Restarted bool `json:"restarted,omitempty"`
	// Agreed has, by component, the keys whose values are agreed on.
	Agreed map[string][]string `json:"agreed,omitempty"`
	// Volatile says that there is one worker, and that its checkpoints are lost when its process ends.
	Volatile bool `json:"-"`
	// Checkpoint is the last that was committed, which the tasks of an epoch start from.
	Checkpoint *manifest.Checkpoint `json:"checkpoint,omitempty"`
	// Epoch rises when every task is to be restarted, which happens after StartDelay.
	Epoch      uint32            `json:"epoch"`
	StartDelay topology.Duration `json:"start_delay,omitempty"`
	// Placement changes when executors move between workers.
	Placement uint64 `json:"placement"`
	// Generation rises with every change after which the workers must report again that their tasks have ended.
	Generation uint64 `json:"generation"`
	Workers    []Peer `json:"workers,omitempty"`
	// Replays are the dead letters to emit again. With ReplayOnly the spouts' own input is over.
	Replays    []LetterBatch `json:"replays,omitempty"`
	ReplayOnly bool          `json:"replay_only,omitempty"`
	// ReplayRound rises whenever the dead letters are discarded. It is 0 while some node can remove only whole batches.
	ReplayRound uint32 `json:"replay_round,omitempty"`
	// LogLevel is the lowest level that is logged.
	LogLevel slog.Level `json:"log_level,omitzero"`
	// Nodes lists the peer addresses of the cluster.
	Nodes []string `json:"nodes,omitempty"`
	// Format is the wire.Format of the workers that every node would start, or 0 for the first.
	Format int `json:"format,omitempty"`
}

// Peer is one worker of a topology.
type Peer struct {
	ID int `json:"id"`
	// Incarnation and Addr are zero until the worker has registered.
	Incarnation uint64 `json:"incarnation,omitempty"`
	Addr        string `json:"addr,omitempty"`
	Executors   []int  `json:"executors"`
	// Format is as in Register. It is 0 for a worker that has not registered since Orders.Format was set.
	Format int `json:"format,omitempty"`
}

// Upgraded reports whether the workers all know the latest wire.Format, and whether any that a node starts from its own
// binary will.
func (o *Orders) Upgraded() bool {
	return o.Format >= wire.Format && !slices.ContainsFunc(o.Workers, func(p Peer) bool { return p.Incarnation > 0 && p.Format < wire.Format })
}

// Includes reports whether the orders are still meant for a worker.
func (o *Orders) Includes(id Identity) bool {
	for _, p := range o.Workers {
		if p.ID == id.Worker {
			return p.Incarnation == id.Incarnation
		}
	}
	return false
}

// Boot is what a supervisor hands to a worker that it starts.
type Boot struct {
	Identity
	// Cluster is the id of the worker's cluster.
	Cluster string `json:"cluster"`
	// Dir is the worker's own folder.
	Dir string `json:"dir"`
	// Resources is where the topology's folder has been unpacked, if it has one.
	Resources string `json:"resources,omitempty"`
	// Blobs is the folder in which the worker's node has a file for each of its blobs. An older node leaves it out.
	Blobs string `json:"blobs,omitempty"`
	// Key is the topology's key, and CA lets the worker recognise nodes.
	Key []byte `json:"key"`
	CA  []byte `json:"ca"`
	// Nodes lists peer addresses, the worker's own node first.
	Nodes []string `json:"nodes"`
	// Bind and Advertise are IP addresses. The worker takes a port from FirstPort to LastPort, or any if they are 0.
	Bind      string `json:"bind"`
	Advertise string `json:"advertise"`
	FirstPort int    `json:"first_port,omitempty"`
	LastPort  int    `json:"last_port,omitempty"`
	// Memory is a slot's share of the node's.
	Memory topology.Size `json:"memory,omitempty"`
	// PlainLinks asks for no TLS on links, even off loopback.
	PlainLinks bool `json:"plain_links,omitempty"`
}

// KeysOf returns the keys of each component's values, in order, or nil if there are none.
func KeysOf(values manifest.ByComponent) map[string][]string {
	if len(values) == 0 {
		return nil
	}
	keys := map[string][]string{}
	for component, byKey := range values {
		keys[component] = slices.Sorted(maps.Keys(byKey))
	}
	return keys
}
