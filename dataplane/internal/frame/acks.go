package frame

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/galestream/gale/ack"
)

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
