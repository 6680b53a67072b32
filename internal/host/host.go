// Package host is the contract between package topology and package task, which calls spouts and bolts.
//
// The public Tuple, Output and Row types are defined on this package's, so a runner converts between
// them at no cost while their insides stay out of the public API.
package host

import (
	"errors"
	"sync/atomic"
)

// MaxTupleSize bounds the encoded values of one tuple.
const MaxTupleSize = 8 << 20

// maxRejected bounds the bytes of rejected input that a dead letter keeps.
const maxRejected = 64 << 10

// Stream describes one declared stream.
type Stream struct {
	Component string
	Name      string
	Fields    []string
	// Keyed says that the receiver reads it with the fields or the global grouping, and Key has the indexes of the key's fields.
	Keyed bool
	Key   []int
	// ToAll says that the receiver reads it with the all grouping.
	ToAll bool
}

// Input is a tuple as a runner presents it.
type Input struct {
	// Serial changes whenever the runner reuses the Input, which invalidates older handles.
	Serial uint32
	Stream *Stream
	// Task is the id of the task that emitted the tuple.
	Task int
	// Values holds one checked msgpack value for each field.
	Values [][]byte
	// Receiver is the component that was given the tuple.
	Receiver string
	// Runner is nil for a copy that cannot be held again.
	Runner Runner
}

// Call is the state behind the Tuple and Output that a task's code is given. A runner keeps one for
// each task and advances Serial after every call.
type Call struct {
	Input
	// Streams are the task's declared output streams.
	Streams []Stream
	// Default indexes the default stream in Streams, or is -1.
	Default int16
	// Shared marks a Call whose Output never expires and may be used from any goroutine.
	Shared  bool
	Staging Staging
	// FirstFormat may be nil. While it is true, emits are rewritten by wire.AppendFirstFormat, for workers that know no other.
	FirstFormat *atomic.Bool

	row Row
	// unstaged is where the values of the first staged emit begin.
	unstaged int
}

// Route says where one emit goes.
type Route struct {
	// Stream indexes Call.Streams.
	Stream int16
	// Task is the target of a direct emit, or 0.
	Task int16
	// Untracked leaves the tuple out of the current input's tree, or starts none in a spout.
	Untracked bool
}

// Extra holds the options of an emit that few emits have.
type Extra struct {
	Anchors []Anchor
	// ID is a spout's message id.
	ID any
	// Receivers has the ids of the tasks that get the tuple appended to it.
	Receivers *[]int
	// Err is a mistake made while choosing the options. It is reported by the emit.
	Err error
}

// Runner takes the emits and holds of one task. Package task implements it.
type Runner interface {
	// Emit sends values, which is one encoded value for each field of the route's stream and is only
	// valid during the call. extra may be nil. An error is passed on to Mistake.
	Emit(call *Call, route Route, extra *Extra, values []byte) error
	// Mistake is told of an emit that was not sent. It must make the mistake visible and fail
	// whatever the emit was anchored to. extra may be nil.
	Mistake(call *Call, extra *Extra, err error)
	// Hold keeps the current input's tree open until the Anchor is settled. kept is a copy of the input.
	// The Call is the task's shared one.
	Hold(kept *Input) (Anchor, *Call)
	// NewBulk returns an empty one, or nil if each tuple needs a Hold.
	NewBulk() Bulk
}

// Bulk holds many tuples with no copy of any. Calls must not overlap, and Ack or Split is the last.
type Bulk interface {
	// Add holds the current input, or reports false if that needs a Hold.
	Add() bool
	// Ack acks them all.
	Ack()
	// Split appends an Anchor for each.
	Split(to []Anchor) []Anchor
}

// SpoutRunner is the Runner of a spout's task.
type SpoutRunner interface {
	Runner
	// Reject stores input that the spout can make no tuple of. id may be nil, and raw is only valid
	// during the call. An error is passed on to Mistake.
	Reject(id any, raw []byte, cause error) error
}

// Anchor is a held tuple's claim on its trees. Its methods may be called from any goroutine.
type Anchor interface {
	// Settle acks the tuple if cause is nil and fails it otherwise. It works once.
	Settle(cause error) error
	// Extend restarts the message timeout of the tuple's trees.
	Extend()
}

// Misuse is the panic raised by an accessor. Runners report it as a plain error, with no stack.
type Misuse struct{ Err error }

func (m Misuse) Error() string { return m.Err.Error() }

// Unwrap lets a Misuse be marked as fatal.
func (m Misuse) Unwrap() error { return m.Err }

// ErrSettled is returned for a second ack or fail, and for anchoring to a settled tuple.
var ErrSettled = errors.New("the tuple was already acked or failed")
