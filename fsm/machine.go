package fsm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/watch"
)

// Machine holds the latest State of a node, and applies encoded commands to it as a Log commits them.
type Machine struct {
	state   atomic.Pointer[State]
	changed watch.Signal
	broken  chan error
	halted  bool
}

// NewMachine returns a machine with no state.
func NewMachine() *Machine {
	m := &Machine{broken: make(chan error, 1)}
	m.state.Store(NewState())
	return m
}

// State returns the latest state. After a restart it is an old one, until Raft has replayed the log.
func (m *Machine) State() *State { return m.state.Load() }

// Changed returns a channel that is closed at the next change. Take it before calling State.
func (m *Machine) Changed() <-chan struct{} { return m.changed.Changed() }

// Broken delivers the reason why the machine has stopped applying commands. The node must then exit.
func (m *Machine) Broken() <-chan error { return m.broken }

// Index returns the Raft index of the last command applied.
func (m *Machine) Index() uint64 { return m.State().Index }

// Expelled is State.Expelled of the latest state.
func (m *Machine) Expelled(id string) bool { return m.State().Expelled(id) }

// Gone is State.Gone of the latest state.
func (m *Machine) Gone(id string) bool { return m.State().Gone(id) }

// WaitIndex waits until Index has reached index.
func (m *Machine) WaitIndex(ctx context.Context, index uint64) error {
	for {
		changed := m.Changed()
		if m.Index() >= index {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *Machine) publish(s *State) {
	m.state.Store(s)
	m.changed.Notify()
}

// Apply applies the encoded command at an index of the log, and returns its Result as JSON.
func (m *Machine) Apply(index uint64, command []byte) []byte {
	if m.halted {
		return nil
	}
	cmd, err := decodeCommand(command)
	if err != nil {
		// Skipping it would leave this node with a state that no other has.
		m.halted = true
		m.broken <- fmt.Errorf("entry %d of the Raft log: %w", index, err)
		return nil
	}
	next, result := m.State().Apply(index, cmd)
	m.publish(next)
	data, _ := json.Marshal(result) // strings and numbers always encode
	return data
}

type snapshot struct {
	Format int    `json:"format"`
	State  *State `json:"state"`
}

func snapshotOf(s *State) snapshot { return snapshot{max(s.Format, firstFormat), s} }

// Snapshot returns a function that writes the state as it is now.
func (m *Machine) Snapshot() (func(io.Writer) error, error) {
	if m.halted {
		return nil, fmt.Errorf("the state stopped at entry %d", m.Index())
	}
	return snapshotOf(m.State()).write, nil
}

func (s snapshot) write(to io.Writer) error { return json.NewEncoder(to).Encode(s) }

// Restore replaces the state with a snapshot.
func (m *Machine) Restore(from io.Reader) error {
	s := snapshot{State: NewState()}
	err := json.NewDecoder(from).Decode(&s)
	if err := checkFormat(err, s.Format); err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	m.publish(s.State)
	return nil
}

// Log is the Raft log that drives a Machine.
type Log interface {
	// Propose commits an encoded command, and returns what Machine.Apply made of it.
	Propose(ctx context.Context, command []byte) ([]byte, error)
	// Sync waits until the machine has applied all that was committed before the call.
	Sync(ctx context.Context) error
	// FormatOf returns the highest format that a member says it knows, or 0.
	FormatOf(node string) int
}

// Commit gives a command its time and puts it through the log, in a format that every member knows. A command that needs a
// newer format is refused. After an error the command may or may not take effect.
func (m *Machine) Commit(ctx context.Context, log Log, now time.Time, cmd Command) (Result, error) {
	// A node that has just started may not have heard that the others are upgraded.
	if m.State().formatFor(cmd) < Format {
		if err := log.Sync(ctx); err != nil {
			return Result{}, err
		}
	}
	cmd.Time = now.UTC()
	data, err := m.encode(ctx, log, cmd)
	if errors.Is(err, errNeedsUpgrade) {
		if names := m.State().outdated(log); len(names) > 0 {
			return refuse(Conflict, "this needs every node to run the new version of Gale; upgrade or remove %s", strings.Join(names, ", ")), nil
		}
		return refuse(Conflict, "the cluster is still starting; try again"), nil
	}
	if err == nil {
		data, err = log.Propose(ctx, data)
	}
	var result Result
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	return result, err
}

// encode writes a command in the current format. If the command needs a newer one that every member knows, as in a cluster
// that has just started, it waits for the leader to record that.
func (m *Machine) encode(ctx context.Context, log Log, cmd Command) ([]byte, error) {
	for {
		changed, state := m.Changed(), m.State()
		cmd.Format = state.formatFor(cmd)
		data, err := encodeCommand(cmd)
		if !errors.Is(err, errNeedsUpgrade) || len(state.outdated(log)) > 0 {
			return data, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, err
		}
	}
}
