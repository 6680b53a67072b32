package topology

import (
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// Output emits tuples. Its options return a modified copy, so they chain:
//
//	out.Stream("alarms").Emit(meter, watts)
//
// The Output that a call is given belongs to that call's goroutine.
//
// A mistaken emit, such as one with the wrong number of values, is not sent. In a bolt it fails the
// tuples that it was anchored to; in a spout it fails the topology. Either way the status names it.
type Output output

// Emit sends one tuple, with a value for each declared field. Values are copied, and may be nil,
// booleans, numbers, decimals, strings, bytes, times, durations, a Value, and slices, maps and structs of those. A struct with
// an unexported field is a mistake, unless the field is tagged `json:"-"` or the type has its own MarshalBinary,
// MarshalText or MarshalMsgpack. Emit blocks while a receiver is too far behind.
//
// Go boxes the arguments, which allocates. Where that matters, use Row.
func (o Output) Emit(values ...any) {
	r := o.Row()
	for _, v := range values {
		r.Any(v)
	}
	r.Emit()
}

// Reject makes a dead letter of input that a spout cannot turn into a tuple, such as text that does not parse. The
// letter has the first 64 KiB of raw, which is copied, and the text of cause, which should say where the input
// was and must hold no secret.
//
// It counts as an emitted record, which is complete once the letter is stored. Only then are later positions stored,
// and Ack called for an id given with WithID. Under Halt it fails the topology. A bolt returns BadRecord instead.
func (o Output) Reject(raw []byte, cause error) { host.Output(o).Reject(raw, cause) }

// Stream emits on a named stream in place of the default one.
func (o Output) Stream(name string) Output { return Output(host.Output(o).OnStream(name)) }

// Direct emits to one task, of a bolt that subscribes with the Direct grouping.
func (o Output) Direct(task int) Output { return Output(host.Output(o).ToTask(task)) }

// Untracked emits on a best-effort basis: a spout's tuple is not replayed, and a bolt's is not
// anchored to the current input.
func (o Output) Untracked() Output { return Output(host.Output(o).Untracked()) }

// Anchor adds held tuples to those that a bolt's emit is anchored to. If the emitted tuple fails, so
// do they.
func (o Output) Anchor(held ...*Held) Output {
	return Output(host.Output(o).With(func(e *host.Extra) {
		e.Anchors = slices.Grow(slices.Clip(e.Anchors), len(held))
		for _, h := range held {
			e.Anchors = append(e.Anchors, h.anchor)
		}
	}))
}

// WithID gives a spout's tuple the id that its Ack or Fail will be called with. The id must be
// comparable, as a map key is.
func (o Output) WithID(id any) Output {
	return Output(host.Output(o).With(func(e *host.Extra) { e.ID = id }))
}

// Receivers makes each emit append to tasks the ids of the tasks that the tuple is sent to.
func (o Output) Receivers(tasks *[]int) Output {
	return Output(host.Output(o).With(func(e *host.Extra) { e.Receivers = tasks }))
}

// Row starts a tuple that is built value by value, with no allocation:
//
//	out.Row().String(word).Int(n).Emit()
func (o Output) Row() *Row { return (*Row)(host.Output(o).Row()) }

// Row is a tuple under construction. It must not be used after Emit.
type Row row

func (r *Row) buffer() []byte { return (*host.Row)(r).Buffer() }

func (r *Row) add(buf []byte) *Row {
	(*host.Row)(r).Add(buf)
	return r
}

// String adds text.
func (r *Row) String(v string) *Row {
	host.AddText((*host.Row)(r), v)
	return r
}

// Text adds text that is held in a byte slice.
func (r *Row) Text(v []byte) *Row {
	(*host.Row)(r).AddBytesAsText(v)
	return r
}

// Bytes adds binary data.
func (r *Row) Bytes(v []byte) *Row { return r.add(wire.AppendBytes(r.buffer(), v)) }

// Int adds an integer.
func (r *Row) Int(v int64) *Row { return r.add(wire.AppendInt(r.buffer(), v)) }

// Uint adds an unsigned integer.
func (r *Row) Uint(v uint64) *Row { return r.add(wire.AppendUint(r.buffer(), v)) }

// Float adds a floating-point number.
func (r *Row) Float(v float64) *Row { return r.add(wire.AppendFloat(r.buffer(), v)) }

// Decimal adds an exact decimal.
func (r *Row) Decimal(v value.Decimal) *Row { return r.add(wire.AppendDecimal(r.buffer(), v)) }

// Time adds a time, with its offset. A time in time.Local goes as UTC.
func (r *Row) Time(v time.Time) *Row { return r.add(wire.AppendTime(r.buffer(), v)) }

// Scalar adds a value of any kind but a list, a map or an extension.
func (r *Row) Scalar(v value.Scalar) *Row { return r.add(wire.AppendScalar(r.buffer(), v)) }

// Bool adds a boolean.
func (r *Row) Bool(v bool) *Row { return r.add(wire.AppendBool(r.buffer(), v)) }

// Value adds a value of another tuple.
func (r *Row) Value(v Value) *Row { return r.add(wire.Append(r.buffer(), v.encoded())) }

// Tuple adds all the values of another tuple, such as a key from a State or a timer.
func (r *Row) Tuple(t Tuple) *Row {
	for _, value := range t.input().Values {
		r.add(wire.Append(r.buffer(), value))
	}
	return r
}

// Key adds the values that Value.AppendKey turned into key. A fraction is then a decimal with no trailing zeros, and
// a time is in UTC.
func (r *Row) Key(key string) *Row {
	for rest := []byte(key); len(rest) > 0; {
		n, err := wire.Size(rest)
		if err != nil {
			(*host.Row)(r).Skip(err)
			break
		}
		r.add(wire.AppendFromKey(r.buffer(), rest[:n]))
		rest = rest[n:]
	}
	return r
}

// Any adds any value that Output.Emit takes.
func (r *Row) Any(v any) *Row {
	if value, ok := v.(Value); ok {
		return r.Value(value)
	}
	buf, err := wire.AppendAny(r.buffer(), v)
	if err != nil {
		(*host.Row)(r).Skip(err)
		return r
	}
	return r.add(buf)
}

// Emit sends the tuple.
func (r *Row) Emit() { (*host.Row)(r).Emit() }

// TryEmit is Emit for values that come from outside. If one cannot be encoded, or together they are too large for a
// tuple, it sends nothing and returns the reason, which the caller can pass to BadRecord or Output.Reject.
func (r *Row) TryEmit() error { return (*host.Row)(r).TryEmit() }
