package frame

import (
	"encoding/binary"

	"github.com/galestream/gale/internal/host"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	// originExt is the extension type of an origin, which takes originSize bytes with its header.
	originExt  = 1
	originSize = 18
	// maxStep is the furthest that a negative fixint can move a Seq on.
	maxStep = 32
)

// SetOrigin gives the tuples that are added from now on an origin. A tuple must follow before the body is sent.
func (b *Batch) SetOrigin(o host.Origin) {
	b.reserve(0)
	switch step := o.Seq - b.origin.Seq; {
	case o.Split != b.origin.Split || step > maxStep:
		be := binary.BigEndian
		b.Body = be.AppendUint64(be.AppendUint64(append(b.Body, msgpcode.FixExt16, originExt), uint64(o.Split)), o.Seq)
	case step > 0:
		b.Body = append(b.Body, byte(-step))
	}
	b.origin = o
}

// readOrigin takes a whole value of a batch, and reports whether it is one that SetOrigin wrote.
func (c *Cursor) readOrigin(value []byte) bool {
	switch code := value[0]; {
	case code >= msgpcode.NegFixedNumLow:
		c.Origin.Seq += uint64(-code)
	case code == msgpcode.FixExt16 && len(value) == originSize && value[1] == originExt:
		c.Origin = host.Origin{Split: host.SplitID(binary.BigEndian.Uint64(value[2:])), Seq: binary.BigEndian.Uint64(value[10:])}
	default:
		return false
	}
	return true
}
