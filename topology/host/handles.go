package host

import (
	"errors"
	"fmt"
	"sync"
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
	call   *Call
	extra  *Extra
	serial uint32
	route  Route
}

// Output returns a handle that is valid until Serial changes.
func (c *Call) Output() Output {
	return Output{call: c, serial: c.Serial, route: Route{Stream: c.Default}}
}

// OnStream selects a stream by name.
func (o Output) OnStream(name string) Output {
	for i := range o.call.Streams {
		if o.call.Streams[i].Name == name {
			o.route.Stream = int16(i)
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
	o.route.Task = int16(task)
	return o
}

// Untracked sets Route.Untracked.
func (o Output) Untracked() Output {
	o.route.Untracked = true
	return o
}

// With edits a copy of the rarer options.
func (o Output) With(edit func(*Extra)) Output {
	extra := new(Extra)
	if o.extra != nil {
		*extra = *o.extra
	}
	edit(extra)
	o.extra = extra
	return o
}

// Row collects the encoded values of one emit.
type Row struct {
	buf   []byte
	count int
	out   Output
	err   error
	open  bool
}

var spareRows = sync.Pool{New: func() any { return new(Row) }}

// Row starts an emit.
func (o Output) Row() *Row {
	c := o.call
	if c.Serial != o.serial {
		panic(errStaleOutput)
	}
	r := &c.row
	if c.Shared || r.open && r.out.serial == o.serial {
		r = spareRows.Get().(*Row)
	}
	r.buf, r.count, r.out, r.err, r.open = r.buf[:0], 0, o, nil, true
	return r
}

// Buffer returns the values so far, for one more to be appended and passed to Add.
func (r *Row) Buffer() []byte { return r.buf }

// Add takes back the buffer with one more value in it.
func (r *Row) Add(buf []byte) {
	r.buf = buf
	r.count++
}

// Skip records that the next value could not be encoded.
func (r *Row) Skip(err error) {
	if r.err == nil {
		field := fmt.Sprintf("value %d", r.count+1)
		if s := r.out.route.Stream; s >= 0 && r.count < len(r.out.call.Streams[s].Fields) {
			field = fmt.Sprintf("field %q", r.out.call.Streams[s].Fields[r.count])
		}
		r.err = fmt.Errorf("%s cannot emit %s: %w", r.out.call.Receiver, field, err)
	}
	r.count++
}

// keptRowSize is the largest buffer that a Row keeps for its next use.
const keptRowSize = 64 << 10

// Emit checks the row against its stream and hands it to the runner.
func (r *Row) Emit() {
	o := &r.out
	c := o.call
	if !r.open || c.Serial != o.serial {
		panic(errStaleOutput)
	}
	var err error
	if s := o.route.Stream; s < 0 || r.count != len(c.Streams[s].Fields) || r.err != nil || o.extra != nil || len(r.buf) > MaxTupleSize {
		err = r.mistake()
	}
	if err == nil {
		err = c.Runner.Emit(c, o.route, o.extra, r.buf)
	}
	if err != nil {
		c.Runner.Reject(c, o.extra, err)
	}
	r.open = false
	if cap(r.buf) > keptRowSize {
		r.buf = nil
	}
	if r != &c.row {
		r.out = Output{}
		spareRows.Put(r)
	}
}

func (r *Row) mistake() error {
	o, c := r.out, r.out.call
	switch {
	case o.extra != nil && o.extra.Err != nil:
		return o.extra.Err
	case o.route.Stream < 0:
		return undeclared(c, "default")
	case r.err != nil:
		return r.err
	case len(r.buf) > MaxTupleSize:
		return fmt.Errorf("%s emitted a tuple of %d bytes; the limit is %d", c.Receiver, len(r.buf), MaxTupleSize)
	}
	if s := c.Streams[o.route.Stream]; r.count != len(s.Fields) {
		noun := "values"
		if r.count == 1 {
			noun = "value"
		}
		return fmt.Errorf("%s emitted %d %s on stream %q, which declares the fields %q", c.Receiver, r.count, noun, s.Name, s.Fields)
	}
	return nil
}
