package host

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// Tuple is a handle on an Input.
type Tuple struct {
	in     *Input
	serial uint32
}

// Tuple returns a handle that is valid until Serial changes.
func (in *Input) Tuple() Tuple { return Tuple{in, in.Serial} }

var (
	errStaleTuple  = Misuse{errors.New("a tuple was used after Execute returned; keep the result of its Hold or Clone instead")}
	errStaleOutput = Misuse{errors.New("an Output was used after its call returned; use Held.Output or Task.Output instead")}
)

// Input returns what the handle refers to, and panics if the handle is stale.
func (t Tuple) Input() *Input {
	if t.in.Serial != t.serial {
		panic(errStaleTuple)
	}
	return t.in
}

// Clone copies the Input into memory of its own.
func (in *Input) Clone() Input {
	size := 0
	for _, v := range in.Values {
		size += len(v)
	}
	buf, values := make([]byte, 0, size), make([][]byte, len(in.Values))
	for i, v := range in.Values {
		buf = append(buf, v...)
		values[i] = buf[len(buf)-len(v):]
	}
	return Input{Stream: in.Stream, Task: in.Task, Values: values, Receiver: in.Receiver}
}

// Output is a handle on a Call, with the options of the next emit.
type Output struct {
	call  *Call
	extra *Extra
	key   outputKey
}

// outputKey is the rest of an Output in one word, so that one comparison tells two apart:
//
//	| serial: 32 bits | task: 16 | stream + 1: 8 | unused: 5 | set: 1 | has extra: 1 | untracked: 1 |
type outputKey uint64

const (
	keyUntracked outputKey = 1 << iota
	keyExtra
	// keySet keeps a key from being zero.
	keySet

	streamShift, taskShift, serialShift = 8, 16, 32
)

func (k outputKey) serial() uint32 { return uint32(k >> serialShift) }

func (k outputKey) route() Route {
	return Route{Stream: int16(uint8(k>>streamShift)) - 1, Task: int16(k >> taskShift), Untracked: k&keyUntracked != 0}
}

// plain reports whether it has no option but the stream.
func (k outputKey) plain() bool { return k&(0xffff<<taskShift|keyExtra|keyUntracked) == 0 }

// Output returns a handle that is valid until Serial changes.
func (c *Call) Output() Output {
	return Output{call: c, key: outputKey(c.Serial)<<serialShift | outputKey(uint8(c.Default+1))<<streamShift | keySet}
}

// OnStream selects a stream by name.
func (o Output) OnStream(name string) Output {
	for i := range o.call.Streams {
		if o.call.Streams[i].Name == name {
			o.key = o.key&^(0xff<<streamShift) | outputKey(i+1)<<streamShift
			return o
		}
	}
	return o.With(func(e *Extra) { e.Err = undeclared(o.call, name) })
}

func undeclared(c *Call, stream string) error {
	return fmt.Errorf("%s emitted on stream %q, which it does not declare", c.Receiver, stream)
}

// ToTask makes the emit direct.
func (o Output) ToTask(task int) Output {
	if task < 1 || task != int(int16(task)) {
		return o.With(func(e *Extra) {
			e.Err = fmt.Errorf("%s emitted directly to %d, which is no task id", o.call.Receiver, task)
		})
	}
	o.key = o.key&^(0xffff<<taskShift) | outputKey(task)<<taskShift
	return o
}

// Untracked sets Route.Untracked.
func (o Output) Untracked() Output {
	o.key |= keyUntracked
	return o
}

// With edits a copy of the rarer options.
func (o Output) With(edit func(*Extra)) Output {
	extra := new(Extra)
	if o.extra != nil {
		*extra = *o.extra
	}
	edit(extra)
	o.extra, o.key = extra, o.key|keyExtra
	return o
}

// Reject hands the runner input for a dead letter, cut to maxRejected.
func (o Output) Reject(raw []byte, cause error) {
	c := o.call
	if c.Serial != o.key.serial() {
		panic(errStaleOutput)
	}
	if err := o.reject(raw, cause); err != nil {
		c.Runner.Mistake(c, o.extra, err)
	}
}

func (o Output) reject(raw []byte, cause error) error {
	var id any
	if o.extra != nil {
		id = o.extra.ID
	}
	runner, isSpout := o.call.Runner.(SpoutRunner)
	switch {
	case !isSpout:
		return fmt.Errorf("%s called Reject, which is for spouts; a bolt returns topology.BadRecord", o.call.Receiver)
	case o.call.Shared:
		return errors.New("a spout can reject input only from Next; hand the record to it, and call Task.Wake")
	case cause == nil:
		cause = errors.New("the spout gave no cause")
	}
	if len(raw) > maxRejected {
		// Text stays text only if it is cut between characters.
		end := maxRejected
		for end > maxRejected-utf8.UTFMax && !utf8.RuneStart(raw[end]) {
			end--
		}
		raw, cause = raw[:end], fmt.Errorf("%w (only its first %d bytes are kept)", cause, end)
	}
	return runner.Reject(id, raw, cause)
}
