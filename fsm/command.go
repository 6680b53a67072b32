package fsm

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// Command is one entry of the Raft log. Exactly one of its pointer fields is set.
type Command struct {
	// Format is one that every member knew when the command was proposed.
	Format int `json:"format"`
	// Time is when it was proposed.
	Time time.Time `json:"time"`
	// Key is an idempotency key: a command whose key has been seen gets the first one's result. Digest identifies what was
	// asked, so that a key reused for something else is refused.
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
	// By is the user who asked for it, if one did.
	By string `json:"by,omitempty"`
	// OnlyOwner, if set, refuses a change to a topology that is not this user's.
	OnlyOwner string `json:"only_owner,omitempty"`

	// OnlyID, if set, refuses a change to any topology but the one with this id.
	OnlyID string `json:"only_id,omitempty"`
	// From goes with Submit. It is the state that the topology starts from, already adapted to its spec.
	From *manifest.Saved `json:"from,omitempty"`
	// Fresh goes with Submit or Restore, and lets it discard what a killed or failed topology of the same name keeps.
	Fresh bool `json:"fresh,omitempty" since:"2,optional"`

	Submit          *Job             `json:"submit,omitempty"`
	Replace         *Replace         `json:"replace,omitempty"`
	Expire          *Expire          `json:"expire,omitempty"`
	Pause           *Pause           `json:"pause,omitempty"`
	Kill            *Kill            `json:"kill,omitempty"`
	Finish          *Finish          `json:"finish,omitempty" since:"2"`
	Resume          *Resume          `json:"resume,omitempty" since:"2"`
	Rebalance       *Rebalance       `json:"rebalance,omitempty"`
	Letters         *LettersOp       `json:"letters,omitempty"`
	Restore         *Restore         `json:"restore,omitempty"`
	Depart          *Depart          `json:"depart,omitempty"`
	Expel           *Expel           `json:"expel,omitempty"`
	Members         *Members         `json:"members,omitempty"`
	Assign          *Assign          `json:"assign,omitempty"`
	ForceStop       *ForceStop       `json:"rest,omitempty"`
	FromWorker      *FromWorker      `json:"from_worker,omitempty"`
	Configure       *Configure       `json:"configure,omitempty"`
	SetTraits       *SetTraits       `json:"introduce,omitempty"`
	SchedulerStatus *SchedulerStatus `json:"verdict,omitempty"`

	MergeLetters *MergeLetters `json:"merge_letters,omitempty" since:"2"`

	SetLogLevel  *SetLogLevel  `json:"set_log_level,omitempty"`
	Elected      *Leader       `json:"elected,omitempty"`
	NodeStopping *NodeStopping `json:"farewell,omitempty"`
	WorkerExited *WorkerExited `json:"mishap,omitempty"`
	Aborts       *Aborts       `json:"aborts,omitempty"`
	Cuts         *CutChanges   `json:"cuts,omitempty" since:"2"`
}

// SetLogLevel changes what a topology's workers log.
type SetLogLevel struct {
	Name  string     `json:"name"`
	Level slog.Level `json:"level"`
}

// Pause deactivates a topology, or activates it.
type Pause struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
}

// Kill ends a topology. Its workers get up to Wait, the message timeout by default, to finish what is pending.
type Kill struct {
	Name string             `json:"name"`
	Wait *topology.Duration `json:"wait,omitempty"`
}

// Finish pauses a topology's spouts, and lets it finish once nothing is pending. Unlike after a Kill, it can still
// fail meanwhile. It is how a local run is stopped.
type Finish struct {
	Name string `json:"name"`
}

// Rebalance changes a topology's shape, after a Wait like that of Kill.
type Rebalance struct {
	Name      string             `json:"name"`
	Wait      *topology.Duration `json:"wait,omitempty"`
	Workers   *int               `json:"workers,omitempty"`
	Executors map[string]int     `json:"executors,omitempty"`
	Tasks     map[string]int     `json:"tasks,omitempty"`
}

// Replace updates the topology that has the name of Job's spec, after a Wait like that of Kill. If the new
// version has not started within Trial, which is DefaultTrial by default, the old one comes back.
type Replace struct {
	Job   Job                `json:"job"`
	Wait  *topology.Duration `json:"wait,omitempty"`
	Trial topology.Duration  `json:"trial,omitempty"`
	// Drop lists the components whose state and positions are discarded.
	Drop []string `json:"drop,omitempty"`
}

// Expire undoes an update whose new version has taken too long to start. Update is the update's Index.
type Expire struct {
	Topology string `json:"topology"`
	Update   uint64 `json:"update"`
	Reason   string `json:"reason"`
}

// LettersOp replays a topology's dead letters, or discards them.
type LettersOp struct {
	Name    string `json:"name"`
	Discard bool   `json:"discard,omitempty"`
}

// Restore adds the topologies of the backup that Origin identifies, all or none, with ids that end in Suffix.
type Restore struct {
	Origin     string      `json:"origin"`
	Suffix     string      `json:"suffix"`
	Topologies []*Topology `json:"topologies"`
}

// Depart starts to drain or remove the node with a name, or cancels that.
type Depart struct {
	Name string    `json:"name"`
	How  Departure `json:"how,omitempty"`
}

// Expel makes the removal of an empty node final.
type Expel struct {
	Node string `json:"node"`
}

// Members replaces the list of nodes.
type Members struct {
	Nodes []Node `json:"nodes"`
}

// Assign commits a scheduler's plan. It is refused unless Plans still equals State.Plans.
type Assign struct {
	Plans uint64     `json:"plans"`
	Plan  sched.Plan `json:"plan"`
	Drop  []Drop     `json:"drop,omitempty"`
}

// Drop names the workers that a plan takes to be lost, and gives their last known counts.
type Drop struct {
	Topology string `json:"topology"`
	Workers  []int  `json:"workers"`
	// Lost lists those of them that do not answer.
	Lost   []int          `json:"lost,omitempty"`
	Counts metrics.Totals `json:"counts,omitempty"`
}

// ForceStop ends a Stop without waiting for the workers, whose last known counts it records.
type ForceStop struct {
	Topology string         `json:"topology"`
	Epoch    uint32         `json:"epoch"`
	Counts   metrics.Totals `json:"counts,omitempty"`
}

// FromWorker is a worker's request.
type FromWorker struct {
	control.Identity
	Request control.Request `json:"request"`
	// Lost holds the last known counts of the incarnation that a Register replaces.
	Lost metrics.Totals `json:"lost,omitempty"`
}

// Refusal says why a command changed nothing.
type Refusal string

// The refusals.
const (
	NotFound  Refusal = "not-found"
	Conflict  Refusal = "conflict"
	Invalid   Refusal = "invalid"
	Forbidden Refusal = "forbidden"
)

// Result is the outcome of a command.
type Result struct {
	// Refusal comes with Reply.Error.
	Refusal Refusal `json:"refusal,omitempty"`
	// Topology is the id of the topology that a user's command was about. The next three describe it afterwards.
	Topology  string    `json:"topology,omitempty"`
	Status    Status    `json:"status,omitempty"`
	Owner     string    `json:"owner,omitempty"`
	Submitted time.Time `json:"submitted,omitzero"`
	// Update is the Index of the topology's latest update.
	Update uint64 `json:"update,omitempty"`
	// Letters counts its dead letters.
	Letters int `json:"letters,omitempty"`
	// Node is the id of the node that a Depart was about.
	Node string `json:"node,omitempty"`
	control.Reply
}

// Receipt is the result of a command that had a key.
type Receipt struct {
	Key    string `json:"key"`
	Digest string `json:"digest,omitempty"`
	Result Result `json:"result"`
}

func resultFor(t *Topology) Result {
	result := Result{Topology: t.ID, Status: t.Status(), Owner: t.Owner, Submitted: t.Submitted, Letters: t.DeadLetters()}
	if t.Update != nil {
		result.Update = t.Update.Index
	}
	return result
}

// Unknown is the message for a name that no topology has.
func Unknown(name string) string {
	return fmt.Sprintf("there is no topology called %.80q; `gale list` shows those there are", name)
}

func refuse(why Refusal, format string, args ...any) Result {
	return Result{Refusal: why, Reply: control.Reply{Error: fmt.Sprintf(format, args...)}}
}

// coded adds the code by which a worker recognises the refusal.
func (r Result) coded(code control.Code) Result {
	r.Code = code
	return r
}
