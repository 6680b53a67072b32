package host

import (
	"fmt"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/galestream/gale/internal/wire"
)

// Row collects the encoded values of one emit. The Row inside a Call also keeps the staged emits, earlier in its buffer.
type Row struct {
	buf []byte
	// start is where the values of the open row begin.
	start, count int
	out          Output
	err          error
	open         bool
	staged       []Staged
	// Emit can stage the row with no other check if count equals fields and buf is shorter than room. fields is -1 if it may not.
	fields, room int
	stream       int16
	// ready is the key of the last emit, if that was staged and no row has been started since. An emit with the same key needs no setup.
	ready outputKey
}

// Staged is an emit that is buffered for its runner. Its values begin where the previous emit's end, and end at End.
type Staged struct {
	End    int32
	Stream int16
}

// Staging buffers a call's plain emits, which have no option but the stream, for its runner to send together.
type Staging struct {
	// On may change only while nothing is staged.
	On bool
	// Fields has, for each stream, its number of fields, or -1 if it has none or the runner must see each emit as it is made.
	Fields []int
	// Spill is called once Limit bytes are staged, and must Unstage them.
	Limit int
	Spill func()
}

// HasStaged reports whether any emit is staged.
func (c *Call) HasStaged() bool { return len(c.row.staged) > 0 }

// Unstage returns the staged emits and their values, which are valid until the next emit or row, and are followed
// by at least wire.ShortSize bytes of capacity. The first begins at from.
func (c *Call) Unstage() (emits []Staged, values []byte, from int) {
	r := &c.row
	r.buf = slices.Grow(r.buf, wire.ShortSize)
	emits, from = r.staged, c.unstaged
	r.staged, r.ready, c.unstaged = r.staged[:0], 0, r.start
	return emits, r.buf, from
}

var spareRows = sync.Pool{New: func() any { return new(Row) }}

// keptRowSize is the largest buffer that a Row keeps for its next use.
const keptRowSize = 64 << 10

// Row starts an emit.
func (o Output) Row() *Row {
	r := &o.call.row
	if r.ready != o.key {
		return o.newRow()
	}
	r.ready, r.open = 0, true
	return r
}

func (o Output) newRow() *Row {
	c := o.call
	if c.Serial != o.key.serial() {
		panic(errStaleOutput)
	}
	r := &c.row
	switch {
	case c.Shared || r.open && r.out.key.serial() == c.Serial:
		r = spareRows.Get().(*Row)
		r.buf = r.buf[:0]
	case len(r.staged) == 0:
		r.start, c.unstaged = 0, 0
		if cap(r.buf) > keptRowSize {
			r.buf = nil
		}
		fallthrough
	default:
		r.buf = r.buf[:r.start]
	}
	r.count, r.out, r.err, r.open, r.ready, r.fields = 0, o, nil, true, 0, -1
	if s := o.key.route().Stream; c.Staging.On && r == &c.row && o.key.plain() && s >= 0 && !c.inFirstFormat() {
		r.stream, r.fields, r.room = s, c.Staging.Fields[s], c.Staging.Limit
	}
	return r
}

func (c *Call) inFirstFormat() bool { return c.FirstFormat != nil && c.FirstFormat.Load() }

// Buffer returns the values so far, for one more to be appended and passed to Add.
func (r *Row) Buffer() []byte { return r.buf }

// Add takes back the buffer with one more value in it.
func (r *Row) Add(buf []byte) {
	r.buf = buf
	r.count++
}

// AddText adds a string.
func AddText[T string | []byte](r *Row, v T) {
	r.count++
	// Setting the length alone spares the write barrier.
	if n := len(r.buf); len(v) < 32 && cap(r.buf)-n > 32 {
		r.buf = r.buf[:n+1+len(v)]
		r.buf[n] = msgpcode.FixedStrLow | byte(len(v))
		copy(r.buf[n+1:], v)
		return
	}
	r.buf = wire.AppendString(slices.Grow(r.buf, 64), v)
}

// AddBytesAsText is AddText, and quicker for a short view of a longer slice. It reads past the end of v, and
// drops what it finds there, so that is no race.
//
//go:norace
func (r *Row) AddBytesAsText(v []byte) {
	n := len(r.buf)
	if len(v) > wire.ShortSize || cap(v) < wire.ShortSize || cap(r.buf)-n <= wire.ShortSize {
		AddText(r, v)
		return
	}
	window, room := [wire.ShortSize]byte(v[:wire.ShortSize]), r.buf[n:n+1+wire.ShortSize]
	room[0] = msgpcode.FixedStrLow | byte(len(v))
	*(*[wire.ShortSize]byte)(room[1:]) = window
	r.buf = r.buf[:n+1+len(v)]
	r.count++
}

// Skip records that the next value could not be encoded.
func (r *Row) Skip(err error) {
	if r.err == nil {
		field := fmt.Sprintf("value %d", r.count+1)
		if s := r.out.key.route().Stream; s >= 0 && r.count < len(r.out.call.Streams[s].Fields) {
			field = fmt.Sprintf("field %q", r.out.call.Streams[s].Fields[r.count])
		}
		r.err = fmt.Errorf("%s cannot emit %s: %w", r.out.call.Receiver, field, err)
	}
	r.count, r.fields = r.count+1, -1
}

// Emit checks the row against its stream, and stages it or hands it to the runner.
func (r *Row) Emit() {
	end, n := len(r.buf), len(r.staged)
	if r.count != r.fields || end >= r.room || n == cap(r.staged) || !r.open || r.out.call.Serial != r.out.key.serial() {
		r.emitSlowly()
		return
	}
	r.staged = r.staged[:n+1]
	r.staged[n] = Staged{int32(end), r.stream}
	r.start, r.count, r.open, r.ready = end, 0, false, r.out.key
}

func (r *Row) emitSlowly() {
	o, c := &r.out, r.out.call
	if !r.open || c.Serial != o.key.serial() {
		panic(errStaleOutput)
	}
	values, route := r.buf[r.start:], o.key.route()
	if r.count == r.fields && len(values) <= MaxTupleSize {
		r.start, r.open = len(r.buf), false
		r.staged = append(slices.Grow(r.staged, 16), Staged{int32(r.start), r.stream})
		if r.start >= r.room {
			c.Staging.Spill()
		}
		return
	}
	var err error
	if s := route.Stream; s < 0 || r.count != len(c.Streams[s].Fields) || r.err != nil || o.extra != nil || len(values) > MaxTupleSize {
		err = r.mistake(len(values))
	}
	if err == nil && c.inFirstFormat() && wire.FormatOf(values) > 1 {
		values = wire.AppendFirstFormat(nil, values)
	}
	if err == nil {
		err = c.Runner.Emit(c, route, o.extra, values)
	}
	if err != nil {
		c.Runner.Mistake(c, o.extra, err)
	}
	r.release()
}

// TryEmit is Emit, unless the values do not fit in a tuple. Then it drops the row, and says why.
func (r *Row) TryEmit() error {
	size := len(r.buf) - r.start
	if r.err == nil && size <= MaxTupleSize || !r.open || r.out.call.Serial != r.out.key.serial() {
		r.Emit()
		return nil
	}
	err := r.mistake(size)
	r.release()
	return err
}

// release ends a row that is not staged.
func (r *Row) release() {
	c := r.out.call
	r.open = false
	if cap(r.buf) > keptRowSize && len(r.staged) == 0 {
		r.buf = nil
	}
	if r != &c.row {
		r.out = Output{}
		spareRows.Put(r)
	}
}

func (r *Row) mistake(size int) error {
	o, c := r.out, r.out.call
	switch {
	case o.extra != nil && o.extra.Err != nil:
		return o.extra.Err
	case o.key.route().Stream < 0:
		return undeclared(c, "default")
	case r.err != nil:
		return r.err
	case size > MaxTupleSize:
		return fmt.Errorf("%s emitted a tuple of %d bytes; the limit is %d", c.Receiver, size, MaxTupleSize)
	}
	if s := c.Streams[o.key.route().Stream]; r.count != len(s.Fields) {
		noun := "values"
		if r.count == 1 {
			noun = "value"
		}
		return fmt.Errorf("%s emitted %d %s on stream %q, which declares the fields %q", c.Receiver, r.count, noun, s.Name, s.Fields)
	}
	return nil
}
