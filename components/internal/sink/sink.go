// Package sink runs a connector that writes tuples to an outside system, under either guarantee.
//
// A connector says how to encode a tuple and how to write a batch. When its task opens, it picks a driver:
//
//   - Acking gives at least once. It holds each tuple, and acks it when its batch is written. Database is
//     Acking with one writer and the limits that suit a database.
//   - WriteAhead gives exactly once. It stores the tuples in the checkpoint, and writes them in one transaction
//     when the checkpoint is committed.
//   - TwoPhase gives exactly once to a system that can hide what is written. It writes at once, and has the
//     connector publish the output when the checkpoint is committed.
//
// Whether a failure is a record's fault or an outage is decided in one place: see Policy.
package sink

import (
	"context"

	"github.com/galestream/gale/topology"
)

// Sink is a connector. Its batches are slices of E, such as messages, or the bytes of lines.
type Sink[E any] interface {
	// Encode appends a tuple to records, and returns how many bytes that adds. What it appends must share no memory
	// with the tuple. An error fails the tuple. It may be called during a Write.
	Encode(records []E, in topology.Tuple) (extended []E, size int, err error)
	// Write writes a batch, through Batch.Write if the outside system can reject a record. After an error it is given
	// the same batch again, unless the error is marked Fatal, which fails the topology.
	Write(ctx context.Context, batch *Batch[E]) error
	// Close is called when the task stops.
	Close() error
}

// Batch is some encoded tuples, and what has become of them. Tuples are numbered from 0, in order.
type Batch[E any] struct {
	Records []E
	outcomes
}

type outcomes struct {
	// Failed has the error of each tuple that was left out, by its number.
	Failed map[int]error
	// written is by number too, and may be short. writtenCount counts the true ones.
	written      []bool
	writtenCount int
	// parts is what Batch.Write has yet to write, in order.
	parts []*part
}

// Tried reports whether Batch.Write has been called.
func (b *outcomes) Tried() bool { return b.parts != nil }

// Refuse leaves a tuple out, because the outside system will never take it. It becomes a dead letter.
func (b *outcomes) Refuse(tuple int, cause error) {
	if b.Failed == nil {
		b.Failed = map[int]error{}
	}
	b.Failed[tuple] = topology.BadRecord(cause)
}

// Written says that the outside system has some tuples for good, though the Try may yet fail.
func (b *outcomes) Written(tuples ...int) {
	for _, i := range tuples {
		if i >= len(b.written) {
			b.written = append(b.written, make([]bool, i+1-len(b.written))...)
		}
		b.written[i] = true
	}
	b.writtenCount += len(tuples)
}

func (b *outcomes) isWritten(tuple int) bool { return tuple < len(b.written) && b.written[tuple] }

// decided reports whether a tuple is written or left out.
func (b *outcomes) decided(tuple int) bool { return b.isWritten(tuple) || b.Failed[tuple] != nil }
