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
// Whether a failure is a record's fault or an outage is said in one way under all three: see Sink.Write.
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
	// Write writes a batch. If the outside system rejects a record, Write calls Batch.Refuse, which makes the record
	// a dead letter, and writes the others. An error means an outage, and is no record's fault: Write is usually given
	// the same batch again. An error marked Fatal fails the topology.
	Write(ctx context.Context, batch *Batch[E]) error
	// Close is called when the task stops.
	Close() error
}

// Batch is some encoded tuples, and what has become of them. Tuples are numbered from 0, in order.
type Batch[E any] struct {
	Records []E
	// Failed has the error of each tuple that was left out, by its number.
	Failed map[int]error
	// Done counts the tuples at the front that are written or failed. A Write that can stop midway raises it, and
	// starts from it. It need not be set by one that returns nil.
	Done int
	// Progress is set by Acking, for a Write that retries by itself. It acks or fails the tuples that are Done at
	// once, and tells the driver of the outage that Write is waiting out, or with nil that there is none.
	Progress func(outage error)
}

// Refuse leaves a tuple out, because the outside system will never take it.
func (b *Batch[E]) Refuse(tuple int, cause error) { b.Fail(tuple, topology.BadRecord(cause)) }

// Fail leaves a tuple out. Under Acking, the mark on cause decides whether Gale tries it again.
func (b *Batch[E]) Fail(tuple int, cause error) {
	if b.Failed == nil {
		b.Failed = map[int]error{}
	}
	b.Failed[tuple] = cause
}
