package frame

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A batch is a sequence of msgpack values. An array is a tuple. Anything else says something about
// the tuples after it, and is written only when that changes:
//
//	uint32  their Source
//	uint16  which of the receiving executor's tasks they are for; the first by default
//	uint64  the root of their tree
//	fixint  which member of that they come from, if it is shared; this one is before every tuple
//	bin32   the roots of their trees, 8 bytes each
//	nil     that they are in no tree, which is the default
//	fixext  their origin, as its split and its Seq; none by default
//	-1..-32 that the Seq of their origin is so much further on
//
// Edge ids are not sent. Both sides draw one for each tracked tuple from a generator, whose state at
// the start of the batch is the frame's argument.

// MaxRoots bounds the trees that one tuple can be in.
const MaxRoots = 1 << 19

// Source is the task and the stream that a tuple came from. It is never zero, as task ids start at 1.
type Source uint32

// NewSource takes a task id and the index of one of its component's streams.
func NewSource(task, stream int) Source { return Source(task<<16 | stream) }

// Task is the id of the task.
func (s Source) Task() int { return int(s >> 16) }

// Stream is the index of the stream.
func (s Source) Stream() int { return int(s & 0xffff) }

// Edges generates edge ids with the wyrand function. It should start at a random value.
type Edges uint64

// Next returns the next id.
func (e *Edges) Next() uint64 {
	*e += 0xa0761d6478bd642f
	hi, lo := bits.Mul64(uint64(*e), uint64(*e)^0xe7037ed1a0b428db)
	return hi ^ lo
}

// Batch builds the bodies of one channel's Tuples frames.
type Batch struct {
	Body []byte
	// Seed is the argument that goes with Body.
	Seed Edges

	// buffer has the memory of Body. lastSize, which is that of the body before, is a guess at how much this one needs.
	buffer   *Frame
	lastSize int
	edges    Edges
	source   Source
	target   uint16
	// root is the tree that the last tuple had, or 0 for none; several is set instead if it had more than one.
	root    ack.Root
	several bool
	origin  host.Origin
}

// NewBatch starts a channel's edge ids from a random seed.
func NewBatch(seed uint64) Batch { return Batch{Seed: Edges(seed), edges: Edges(seed)} }

// Reset starts the next body. It gives the memory back, since an executor may have far more channels than it is using.
func (b *Batch) Reset() {
	if b.buffer != nil {
		b.buffer.Release()
	}
	*b = Batch{Seed: b.edges, edges: b.edges, lastSize: min(len(b.Body), 1<<largestPooled)}
}

// prefixRoom is more than the values before a tuple take, apart from a list of roots.
const prefixRoom = 64

// reserve makes room for a tuple's prefixes, and so many bytes more.
func (b *Batch) reserve(more int) {
	size := len(b.Body) + prefixRoom + more
	if size <= cap(b.Body) {
		return
	}
	old := b.buffer
	b.buffer = get(Header{}, max(size, b.lastSize))
	b.Body = append(b.buffer.Body[:0], b.Body...)
	if old != nil {
		old.Release()
	}
}

// Add appends a tuple of so many encoded values, and returns its edge id, or 0 if it has no roots.
func (b *Batch) Add(source Source, target uint16, roots []ack.Root, fields int, values []byte) (edge uint64) {
	if at := len(b.Body); source == b.source && target == b.target && fields < 16 && cap(b.Body)-at >= 2+len(values) {
		// Setting the length alone spares the write barrier.
		room := b.Body[at : at+2+len(values)]
		switch {
		case len(roots) == 1 && roots[0].Shared() && roots[0].Tree() == b.root:
			room[0], room[1] = roots[0].Member(), msgpcode.FixedArrayLow|byte(fields)
			b.Body = b.Body[:at+2+copy(room[2:], values)]
			return b.edges.Next()
		case len(roots) == 0 && b.root == 0 && !b.several:
			room[0] = msgpcode.FixedArrayLow | byte(fields)
			b.Body = b.Body[:at+1+copy(room[1:], values)]
			return 0
		}
	}
	b.reserve(8*len(roots) + len(values))
	be, body := binary.BigEndian, b.Body
	if source != b.source {
		b.source = source
		body = be.AppendUint32(append(body, msgpcode.Uint32), uint32(source))
	}
	if target != b.target {
		b.target = target
		body = be.AppendUint16(append(body, msgpcode.Uint16), target)
	}
	switch len(roots) {
	case 1:
		if tree := roots[0].Tree(); tree != b.root {
			b.root, b.several = tree, false
			body = be.AppendUint64(append(body, msgpcode.Uint64), uint64(tree))
		}
		if roots[0].Shared() {
			body = append(body, roots[0].Member())
		}
		edge = b.edges.Next()
	case 0:
		if b.root != 0 || b.several {
			b.root, b.several = 0, false
			body = append(body, msgpcode.Nil)
		}
	default:
		b.root, b.several = 0, true
		body = be.AppendUint32(append(body, msgpcode.Bin32), uint32(8*len(roots)))
		for _, root := range roots {
			body = be.AppendUint64(body, uint64(root))
		}
		edge = b.edges.Next()
	}
	b.Body = append(wire.AppendArrayHeader(body, fields), values...)
	return edge
}

// AddShort is Add for a tuple of under 16 fields in n bytes, with one root or with 0 for none.
func (b *Batch) AddShort(source Source, target uint16, root ack.Root, fields int, values wire.Short, n int) (edge uint64) {
	const most = 9 + 1 + wire.ShortSize
	at := len(b.Body)
	if source != b.source || target != b.target || b.several || cap(b.Body)-at < most {
		return b.addSlowly(source, target, root, fields, values, n)
	}
	room, skip := (*[most]byte)(b.Body[at:at+most]), 0
	switch {
	case root != 0 && !root.Shared():
		// The root is written whether or not it has changed, since that cannot be predicted.
		room[0] = msgpcode.Uint64
		binary.BigEndian.PutUint64(room[1:], uint64(root))
		if root != b.root {
			skip = 9
		}
		b.root, edge = root, b.edges.Next()
	case root.Tree() != b.root:
		return b.addSlowly(source, target, root, fields, values, n)
	case root != 0:
		room[0], skip, edge = root.Member(), 1, b.edges.Next()
	}
	room[skip] = msgpcode.FixedArrayLow | byte(fields)
	values.Put((*[wire.ShortSize]byte)(room[skip+1:]))
	b.Body = b.Body[:at+skip+1+n]
	return edge
}

func (b *Batch) addSlowly(source Source, target uint16, root ack.Root, fields int, values wire.Short, n int) uint64 {
	var bytes [wire.ShortSize]byte
	values.Put(&bytes)
	roots := []ack.Root{root}
	if root == 0 {
		roots = nil
	}
	return b.Add(source, target, roots, fields, bytes[:n])
}

// Step is what Cursor.Next has read.
type Step uint8

// The steps.
const (
	// Done is the end of the batch, or an error.
	Done Step = iota
	// Tuple sets Values and Roots, and adds its edge to XOR.
	Tuple
	// NewAddress sets Source or Target.
	NewAddress
)

// Ack is what some tuples have to tell the acker of one tree.
type Ack struct {
	Root ack.Root
	XOR  uint64
}

// Cursor reads a batch, and checks it as it goes.
type Cursor struct {
	// Bounds is set once, to what the topology has.
	Bounds ack.Bounds
	// Values are views of the body, and are replaced by the next Tuple.
	Values [][]byte
	Roots  []ack.Root
	Source Source
	Target int
	Origin host.Origin
	Err    error
	// XOR gathers the edges of the tuples that share the Roots, and the caller adds those of what they emit. It goes into
	// Acks when the roots change, so that a run of tuples costs one ack. The caller empties Acks.
	XOR  uint64
	Acks []Ack

	body  []byte
	at    int
	edges Edges
}

// Start points the cursor at a Tuples frame.
func (c *Cursor) Start(f *Frame) {
	if c.Values == nil {
		// These sizes fill whole cache lines, which no other executor then writes to.
		c.Values, c.Roots, c.Acks = make([][]byte, 0, 8), make([]ack.Root, 0, 16), make([]Ack, 0, 16)
	}
	*c = Cursor{Bounds: c.Bounds, Values: c.Values[:0], Roots: c.Roots[:0], Acks: c.Acks[:0], body: f.Body, edges: Edges(f.Arg)}
}

// Fork returns a cursor that reads on from the same place, and leaves this one as it is.
func (c *Cursor) Fork() Cursor {
	fork := *c
	fork.Values, fork.Roots, fork.Acks = slices.Clone(c.Values), slices.Clone(c.Roots), nil
	return fork
}

// EndRun moves XOR into Acks.
func (c *Cursor) EndRun() {
	if c.XOR != 0 {
		for _, root := range c.Roots {
			c.Acks = append(c.Acks, Ack{root.Tree(), c.XOR})
		}
		c.XOR = 0
	}
}

// Next takes one step.
func (c *Cursor) Next() Step {
	body, at := c.body, c.at
	if at+9 < len(body) && body[at] == msgpcode.Uint64 && len(c.Roots) == 1 {
		if c.XOR != 0 {
			c.Acks = append(c.Acks, Ack{c.Roots[0].Tree(), c.XOR})
		}
		c.Roots[0], c.XOR = ack.Root(binary.BigEndian.Uint64(body[at+1:])), 0
		if !c.Bounds.Contain(c.Roots[0]) {
			return c.fail(badRoot)
		}
		at += 9
	}
	if at < len(body) && body[at] <= ack.MaxMember && len(c.Roots) == 1 && c.Roots[0].Shared() {
		c.Roots[0] = c.Roots[0].WithMember(body[at])
		at++
	}
	values := c.Values
	if at >= len(body) || int(body[at]) != int(msgpcode.FixedArrayLow)+len(values) || len(values) > int(msgpcode.FixedArrayMask) {
		c.at = at
		return c.nextSlowly()
	}
	end := at + 1
	for i := range values {
		n := 0
		if end < len(body) {
			n = wire.FixedSize(body[end])
		}
		if n == 0 || end+n > len(body) {
			return c.tuple(end, i)
		}
		values[i] = body[end : end+n]
		end += n
	}
	c.at = end
	if len(c.Roots) > 0 {
		c.XOR ^= c.edges.Next()
	}
	return Tuple
}

func (c *Cursor) nextSlowly() Step {
	for c.at < len(c.body) {
		rest := c.body[c.at:]
		kind, size, n := wire.Header(rest)
		if kind != wire.Array {
			if step, stop := c.readPrefix(rest, kind, size, n); stop {
				return step
			}
			continue
		}
		if n > maxValues {
			return c.fail("a tuple has too many values")
		}
		c.Values = slices.Grow(c.Values[:0], n)[:n]
		return c.tuple(c.at+size, 0)
	}
	return Done
}

// tuple reads the values from one on, which starts at a place in the body.
func (c *Cursor) tuple(at, first int) Step {
	for i := first; i < len(c.Values); i++ {
		n, err := wire.Size(c.body[at:])
		if err != nil {
			return c.fail(err.Error())
		}
		c.Values[i] = c.body[at : at+n]
		at += n
	}
	c.at = at
	if len(c.Roots) > 0 {
		c.XOR ^= c.edges.Next()
	}
	return Tuple
}

const badRoot = "a root that no spout could have made"

// maxValues is above what a valid spec can declare.
const maxValues = 1024

// readPrefix reads a value that says something about the tuples after it.
func (c *Cursor) readPrefix(rest []byte, kind wire.Kind, size, n int) (step Step, stop bool) {
	if kind == wire.Invalid {
		return c.fail("a value is cut short"), true
	}
	c.at += size + n
	switch code := rest[0]; {
	case code == msgpcode.Uint32:
		c.Source = Source(binary.BigEndian.Uint32(rest[1:]))
		return NewAddress, true
	case code == msgpcode.Uint16:
		c.Target = int(binary.BigEndian.Uint16(rest[1:]))
		return NewAddress, true
	case code <= ack.MaxMember && len(c.Roots) == 1 && c.Roots[0].Shared():
		c.Roots[0] = c.Roots[0].WithMember(code)
		return Done, false
	case code == msgpcode.Nil, code == msgpcode.Uint64, code == msgpcode.Bin32 && n%8 == 0 && n <= 8*MaxRoots:
		c.EndRun()
		c.Roots = c.Roots[:0]
		for at := size; at < size+n; at += 8 {
			root := ack.Root(binary.BigEndian.Uint64(rest[at:]))
			c.Roots = append(c.Roots, root)
			if !c.Bounds.Contain(root) {
				return c.fail(badRoot), true
			}
		}
		return Done, false
	case c.readOrigin(rest[:size+n]):
		return Done, false
	}
	return c.fail("a value has no meaning in a batch"), true
}

func (c *Cursor) fail(why string) Step {
	c.Err, c.at = fmt.Errorf("%w: %s", ErrMalformed, why), len(c.body)
	return Done
}

// A topology with checkpoints draws no edge ids, so there the argument of a Tuples frame is free to say that its
// tuples are dead letters being replayed. It then has replayTag in its high half, and their round in its low half.
const replayTag = 0xdead1e77

// MarkReplay says that the body, which must be empty, will have only dead letters of a round. Reset undoes that.
func (b *Batch) MarkReplay(round uint32) { b.Seed = Edges(replayTag<<32 | uint64(round)) }

// Replay returns what MarkReplay was given for the batch, or 0.
func (c *Cursor) Replay() (round uint32) {
	if c.edges>>32 != replayTag {
		return 0
	}
	return uint32(c.edges)
}
