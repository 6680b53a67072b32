// Package frame is the format of what executors send each other.
//
// A frame is the msgpack array [kind, epoch, from, to, argument, body], written with fixed widths so
// that its header has one size. The body is binary data whose meaning depends on the kind.
package frame

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync"

	"github.com/galestream/gale/ack"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Kind says what a frame carries.
type Kind uint8

// Tuples, Marker and Barrier travel in order on a channel between two executors. Tuples alone uses credit. The
// other kinds may overtake them.
const (
	// Tuples has a batch as its body, and the seed of the batch's edge ids as its argument.
	Tuples Kind = iota + 1
	// Marker has a Phase as its argument; see AppendMarks for its body.
	Marker
	// Barrier divides what is in the checkpoint that its argument names from what is not.
	Barrier
	// Credit gives back as many bytes as the low half of its argument. The high half is the channel's new window.
	Credit
	// Acks goes to an acker. Its body is pairs of a root and an XOR of edge ids.
	Acks
	// Acked goes to a spout. Its body is the roots of complete trees.
	Acked
	// Fail goes through an acker to a spout. Its argument is the root; see AppendFailure for its body.
	Fail
	// Extend goes through an acker to a spout. Its argument is the root. With 0 it comes straight from a bolt that is
	// waiting, and postpones the timeouts of all the spout's trees.
	Extend
	// Keep goes to an acker. Its body is the roots of trees that are overdue but still wanted.
	Keep
	// Widen asks a spout to allow as many trees in flight as its argument.
	Widen
	// Loss tells a worker that frames were lost somewhere in the topology.
	Loss
	// Message is what one task sends to another outside the graph. Its argument is the id of that task.
	Message
	// Checkpoint passes between a worker and the one that coordinates checkpoints. Its body is JSON.
	Checkpoint
	// Ping keeps a quiet link from timing out.
	Ping
	// Samples goes from a bolt that has event time to an executor upstream, with the times that it has found in that
	// executor's records; see AppendSamples. Its argument is the round of a spout that the bolt has caught up with.
	Samples
	// Pace goes from a spout to those that keep pace with it in event time; see AppendPace.
	Pace

	kinds
)

// Ordered reports whether frames of this kind keep their place among a channel's tuples.
func (k Kind) Ordered() bool { return k <= Barrier }

// Phase is how far a sender has come towards its end. Later phases compare greater.
type Phase uint64

// The phases before the end.
const (
	Flowing Phase = iota
	// Draining says that nothing but replays will follow.
	Draining
)

// Ended is the phase of a sender that is done, as of a generation of its topology. Generations start at 1.
func Ended(generation uint64) Phase { return Draining + Phase(generation) }

// Header is all of a frame but its body.
type Header struct {
	Kind  Kind
	Epoch uint32
	// From and To are executor ids.
	From, To uint16
	Arg      uint64
}

const (
	headerSize = 27
	// MaxBody leaves room for a full batch, the largest tuple and its roots.
	MaxBody = 16 << 20
)

// ErrMalformed is the cause of every error about what a frame holds.
var ErrMalformed = errors.New("malformed frame")

// Append appends one frame.
func Append(dst []byte, h Header, body []byte) []byte {
	be := binary.BigEndian
	dst = be.AppendUint32(append(dst, msgpcode.FixedArrayLow|6, byte(h.Kind), msgpcode.Uint32), h.Epoch)
	dst = be.AppendUint16(append(dst, msgpcode.Uint16), h.From)
	dst = be.AppendUint16(append(dst, msgpcode.Uint16), h.To)
	dst = be.AppendUint64(append(dst, msgpcode.Uint64), h.Arg)
	dst = be.AppendUint32(append(dst, msgpcode.Bin32), uint32(len(body)))
	return append(dst, body...)
}

// Read reads one frame. It checks the header; whoever uses the body checks that.
func Read(r *bufio.Reader) (*Frame, error) {
	b, err := r.Peek(headerSize)
	if err != nil {
		return nil, err
	}
	be := binary.BigEndian
	h := Header{Kind: Kind(b[1]), Epoch: be.Uint32(b[3:]), From: be.Uint16(b[8:]), To: be.Uint16(b[11:]), Arg: be.Uint64(b[14:])}
	size := be.Uint32(b[23:])
	if b[0] != msgpcode.FixedArrayLow|6 || h.Kind == 0 || h.Kind >= kinds || b[2] != msgpcode.Uint32 ||
		b[7] != msgpcode.Uint16 || b[10] != msgpcode.Uint16 || b[13] != msgpcode.Uint64 || b[22] != msgpcode.Bin32 {
		return nil, fmt.Errorf("%w: bad header", ErrMalformed)
	}
	if size > MaxBody {
		return nil, fmt.Errorf("%w: a body of %d bytes is over the limit of %d", ErrMalformed, size, MaxBody)
	}
	_, _ = r.Discard(headerSize) // the bytes are buffered
	f := get(h, int(size))
	if _, err := io.ReadFull(r, f.Body); err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

// Frame is a frame in memory. Its last holder should Release it.
type Frame struct {
	Header
	Body []byte
}

// Bodies are pooled in powers of two, so that a small batch never pins a large buffer.
const (
	smallestPooled = 8
	largestPooled  = 16
)

var pools [largestPooled + 1]sync.Pool

func sizeClass(size int) int { return max(smallestPooled, bits.Len(uint(max(size, 1)-1))) }

func get(h Header, size int) *Frame {
	class := sizeClass(size)
	if class > largestPooled {
		return &Frame{h, make([]byte, size)}
	}
	f, _ := pools[class].Get().(*Frame)
	if f == nil {
		f = &Frame{Body: make([]byte, 1<<class)}
	}
	f.Header, f.Body = h, f.Body[:size]
	return f
}

// New returns a frame with a copy of body.
func New(h Header, body []byte) *Frame {
	f := get(h, len(body))
	copy(f.Body, body)
	return f
}

// Release lets the frame's memory be used again.
func (f *Frame) Release() {
	if class := sizeClass(cap(f.Body)); class <= largestPooled {
		pools[class].Put(f)
	}
}

// Cost is the credit that a Tuples frame with a body of this size uses.
func Cost(bodySize int) int { return bodySize + 1<<smallestPooled }

// Sizes of the records in the bodies of Acked and Keep frames, and of Acks frames.
const (
	RootSize = 8
	PairSize = 16
)

// AppendRoot appends a record of an Acked or Keep frame.
func AppendRoot(dst []byte, root ack.Root) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(root))
}

// Root reads the root that starts a record.
func Root(record []byte) ack.Root { return ack.Root(binary.LittleEndian.Uint64(record)) }

// AppendPair appends a record of an Acks frame.
func AppendPair(dst []byte, root ack.Root, value uint64) []byte {
	return binary.LittleEndian.AppendUint64(AppendRoot(dst, root), value)
}

// Pair reads what AppendPair wrote.
func Pair(record []byte) (ack.Root, uint64) {
	return Root(record), binary.LittleEndian.Uint64(record[RootSize:])
}

// Failure is the body of a Fail frame, as JSON.
type Failure struct {
	// XOR is what an ack of the tuple would have carried.
	XOR uint64
	ack.Failure
}

// AppendFailure appends the body of a Fail frame.
func AppendFailure(dst []byte, f Failure) []byte {
	body, _ := json.Marshal(f) // strings and numbers always encode
	return append(dst, body...)
}

// ReadFailure reads what AppendFailure wrote.
func ReadFailure(body []byte) (f Failure, err error) {
	if err := json.Unmarshal(body, &f); err != nil {
		return f, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return f, nil
}
