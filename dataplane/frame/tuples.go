package frame

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/topology/wire"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A batch is a sequence of msgpack values. An array is a tuple. Anything else says something about
// the tuples after it, and is written only when that changes:
//
//	uint32  their Source
//	uint16  which of the receiving executor's tasks they are for; the first by default
//	uint64  the root of their tree
//	bin32   the roots of their trees, 8 bytes each
//	nil     that they are in no tree, which is the default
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

	edges  Edges
	source Source
	target uint16
	// root is what the last tuple had, or 0 for none; several is set instead if it had more than one.
	root    ack.Root
	several bool
}

// NewBatch starts a channel's edge ids from a random seed.
func NewBatch(seed uint64) Batch { return Batch{Seed: Edges(seed), edges: Edges(seed)} }

// keptBatch is the largest buffer that a Batch keeps after a Reset.
const keptBatch = 64 << 10

// Reset starts the next body.
func (b *Batch) Reset() {
	body := b.Body[:0]
	if cap(body) > keptBatch {
		body = nil
	}
	*b = Batch{Body: body, Seed: b.edges, edges: b.edges}
}

// Add appends a tuple of so many encoded values, and returns its edge id, or 0 if it has no roots.
func (b *Batch) Add(source Source, target uint16, roots []ack.Root, fields int, values []byte) (edge uint64) {
	be, body := binary.BigEndian, b.Body
	if source != b.source {
		b.source, body = source, be.AppendUint32(append(body, msgpcode.Uint32), uint32(source))
	}
	if target != b.target {
		b.target, body = target, be.AppendUint16(append(body, msgpcode.Uint16), target)
	}
	switch len(roots) {
	case 1:
		if roots[0] != b.root {
			b.root, b.several, body = roots[0], false, be.AppendUint64(append(body, msgpcode.Uint64), uint64(roots[0]))
		}
		edge = b.edges.Next()
	case 0:
		if b.root != 0 || b.several {
			b.root, b.several, body = 0, false, append(body, msgpcode.Nil)
		}
	default:
		b.root, b.several, body = 0, true, be.AppendUint32(append(body, msgpcode.Bin32), uint32(8*len(roots)))
		for _, root := range roots {
			body = be.AppendUint64(body, uint64(root))
		}
		edge = b.edges.Next()
	}
	b.Body = append(wire.AppendArrayHeader(body, fields), values...)
	return edge
}

// Step is what Cursor.Next came to.
type Step uint8

// The steps.
const (
	// Done is the end of the batch, or an error.
	Done Step = iota
	// Tuple sets Values and Edge.
	Tuple
	// NewRoots is followed by a call to ReadRoots. It is a step of its own so that the caller can
	// first finish with the roots that it has.
	NewRoots
	// NewAddress sets Source or Target.
	NewAddress
)

// Cursor reads a batch, and checks it as it goes.
type Cursor struct {
	// Values are views of the body, and are replaced by the next Tuple.
	Values [][]byte
	// Edge is 0 if there are no Roots.
	Edge   uint64
	Roots  []ack.Root
	Source Source
	Target int
	Err    error

	body  []byte
	at    int
	edges Edges
	// roots holds the encoded roots that NewRoots found.
	rootsAt, rootsEnd int
}

// Start points the cursor at a Tuples frame.
func (c *Cursor) Start(f *Frame) {
	*c = Cursor{Values: c.Values[:0], Roots: c.Roots[:0], body: f.Body, edges: Edges(f.Arg)}
}

// Next takes one step.
func (c *Cursor) Next() Step {
	rest := c.body[c.at:]
	if len(rest) == 0 {
		return Done
	}
	size, fields := 1, int(rest[0]&msgpcode.FixedArrayMask)
	if rest[0]&^msgpcode.FixedArrayMask != msgpcode.FixedArrayLow {
		if rest[0] == msgpcode.Uint64 && len(rest) >= 9 {
			c.rootsAt, c.rootsEnd, c.at = c.at+1, c.at+9, c.at+9
			return NewRoots
		}
		var kind wire.Kind
		if kind, size, fields = wire.Header(rest); kind != wire.Array {
			return c.setting(rest, kind, size, fields)
		}
	}
	if fields != len(c.Values) && !c.resize(fields) {
		return c.fail("a tuple has too many values")
	}
	for i := range c.Values {
		n, err := wire.Size(rest[size:])
		if err != nil {
			return c.fail(err.Error())
		}
		c.Values[i] = rest[size : size+n]
		size += n
	}
	c.at += size
	if len(c.Roots) > 0 {
		c.Edge = c.edges.Next()
	}
	return Tuple
}

// maxValues is above what a valid spec can declare.
const maxValues = 1024

func (c *Cursor) resize(fields int) bool {
	if fields > maxValues {
		return false
	}
	c.Values = append(c.Values[:0], make([][]byte, fields)...)
	return true
}

func (c *Cursor) setting(rest []byte, kind wire.Kind, size, n int) Step {
	if kind == wire.Invalid {
		return c.fail("a value is cut short")
	}
	start := c.at + size
	c.at = start + n
	switch code := rest[0]; {
	case code == msgpcode.Uint32:
		c.Source = Source(binary.BigEndian.Uint32(rest[1:]))
		return NewAddress
	case code == msgpcode.Uint16:
		c.Target = int(binary.BigEndian.Uint16(rest[1:]))
		return NewAddress
	case code == msgpcode.Nil, code == msgpcode.Bin32 && n%8 == 0 && n <= 8*MaxRoots:
		c.rootsAt, c.rootsEnd = start, c.at
		return NewRoots
	}
	return c.fail("a value has no meaning in a batch")
}

// ReadRoots replaces Roots after a NewRoots step.
func (c *Cursor) ReadRoots() {
	c.Roots, c.Edge = c.Roots[:0], 0
	for at := c.rootsAt; at < c.rootsEnd; at += 8 {
		c.Roots = append(c.Roots, ack.Root(binary.BigEndian.Uint64(c.body[at:])))
	}
}

func (c *Cursor) fail(why string) Step {
	c.Err, c.at = fmt.Errorf("%w: %s", ErrMalformed, why), len(c.body)
	return Done
}
