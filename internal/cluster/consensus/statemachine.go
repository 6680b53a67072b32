package consensus

import (
	"context"
	"io"

	"github.com/hashicorp/raft"
)

// Applier is a state machine that a Raft log can be replayed into.
type Applier interface {
	// Apply applies the command at an index of the log, and returns its result.
	Apply(index uint64, command []byte) []byte
	// Snapshot returns a function that writes the state as it is now, even while later commands are applied.
	Snapshot() (func(io.Writer) error, error)
	// Restore replaces the state with a snapshot.
	Restore(snapshot io.Reader) error
}

// StateMachine is the replicated state of a running node.
type StateMachine interface {
	Applier
	// Index returns the Raft index of the last command applied or restored.
	Index() uint64
	// WaitIndex returns once Index has reached index, or with ctx's error.
	WaitIndex(ctx context.Context, index uint64) error
	// Expelled reports whether a node is to be taken out of Raft and kept out,
	// and Gone whether that is committed, so that the node may exit.
	Expelled(id string) bool
	Gone(id string) bool
}

// raftFSM adapts an Applier to raft.FSM.
type raftFSM struct{ machine Applier }

func (f raftFSM) Apply(entry *raft.Log) any { return f.machine.Apply(entry.Index, entry.Data) }

func (f raftFSM) Snapshot() (raft.FSMSnapshot, error) {
	write, err := f.machine.Snapshot()
	return raftSnapshot(write), err
}

func (f raftFSM) Restore(snapshot io.ReadCloser) error {
	defer snapshot.Close()
	return f.machine.Restore(snapshot)
}

type raftSnapshot func(io.Writer) error

// Persist leaves it to Raft to close the sink.
func (write raftSnapshot) Persist(sink raft.SnapshotSink) error {
	err := write(sink)
	if err != nil {
		_ = sink.Cancel()
	}
	return err
}

func (raftSnapshot) Release() {}

// watchedFSM tells the group of each committed command and configuration. Without StoreConfiguration, Raft would also
// refuse to take a snapshot whose last entry is a configuration.
type watchedFSM struct {
	raftFSM
	group *Group
}

func (f watchedFSM) Apply(entry *raft.Log) any {
	f.group.announceCommit()
	return f.raftFSM.Apply(entry)
}

func (f watchedFSM) StoreConfiguration(uint64, raft.Configuration) {
	f.group.announceCommit()
	f.group.view.stale.Ring()
}

// announceCommit has a leader append a barrier, because followers learn that an
// entry is committed only from the next one.
func (g *Group) announceCommit() {
	if r := g.transport.raft.Load(); r != nil && r.State() == raft.Leader {
		g.barriers.request()
	}
}
