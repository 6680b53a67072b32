// Package topology is what Gale programs are written against: tuples, spouts, bolts, groupings, the
// builder that wires them together, and the validated spec that a cluster runs.
//
// Every task is one instance of a spout or bolt. Gale calls an instance from one goroutine at a time,
// so it needs no locks of its own.
package topology

import "time"

// Spout is a source of tuples. It may also implement Acker, Failer, Dropper, Activator, Resumer, Queuer, LiveSource
// and io.Closer.
type Spout interface {
	// Next emits the next record, or a few. With nothing to emit it should return nil rather than
	// block: Gale then calls it less and less often, down to four times a second, or at once after
	// Task.Wake. A call that emits nothing counts as idle, so skip unwanted records in a loop inside Next.
	//
	// It returns ErrEnd when the input is over. Any other error is shown in the status, and Next is
	// called again after a pause.
	Next(out Output) error
}

// Bolt processes tuples. It may also implement Ticker, Flusher, Finisher, Committer, Auditor, Queuer and io.Closer.
type Bolt interface {
	// Execute handles one tuple. What it emits is anchored to in, and in is acked when it returns
	// nil; an error or a panic fails it. To ack or fail a tuple later, call in.Hold.
	//
	// in and out are valid until Execute returns.
	Execute(in Tuple, out Output) error
}

// SpoutFunc lets a function be a Spout.
type SpoutFunc func(out Output) error

// Next calls f.
func (f SpoutFunc) Next(out Output) error { return f(out) }

// BoltFunc lets a function be a Bolt.
type BoltFunc func(in Tuple, out Output) error

// Execute calls f.
func (f BoltFunc) Execute(in Tuple, out Output) error { return f(in, out) }

// Acker is a spout that wants to know when a tuple emitted with Output.WithID is complete: fully
// processed, or stored as a dead letter.
type Acker interface {
	Ack(id any)
}

// Failer is a spout that replays failed tuples itself, by emitting them again under the same id from
// a later Next. If it has not done so after two message timeouts, the tuple becomes a dead letter, with no Ack.
// Gale itself replays the tuples of a spout with no Fail method, and any tuple with no id.
type Failer interface {
	Fail(id any)
}

// Dropper is a spout that does not want its tuples replayed. Drop is called in place of Fail as soon as a tuple
// with an id fails, times out or is lost. No dead letter is made, and the spout is not slowed down.
type Dropper interface {
	Drop(id any, cause error)
}

// Activator is a spout that is told when calls to Next begin and when they pause.
type Activator interface {
	Activate()
	Deactivate()
}

// Resumer is a spout that resumes from a stored position after a restart. Its input is divided into named splits,
// such as files or partitions, that do not depend on the number of tasks. Each split is read by one task.
type Resumer interface {
	// Positions returns, for the splits that this task has read from, the place just after the last
	// record emitted. It is called about once a second. Gale stores the answer once every tuple
	// emitted before it is acked, and Task.Position gives it to whichever task opens the split next.
	// Names and positions are UTF-8 text.
	Positions() map[string]string
}

// LiveSource is a spout that may lose input which it does not read promptly. While it is live, it does not wait for
// spouts that are behind it in event time. Nor does a Dropper, or a spout that has Endpoints.
type LiveSource interface {
	Live() bool
}

// Ticker is a bolt that is called on a timer, set with BoltNode.Tick. What it emits is anchored only
// to the held tuples that it names.
type Ticker interface {
	Tick(now time.Time, out Output) error
}

// Flusher is a bolt that buffers tuples. Flush is called before a checkpoint, when the spouts upstream have ended or
// paused, and again if more tuples arrive after that, so that nothing waits for a timer. A stateless bolt that keeps
// tuples without holding them is also flushed about once a second while it has watermarks to pass on.
type Flusher interface {
	Flush(out Output) error
}

// Finisher is a bolt with work to do after its last tuple. Finish is called when everything upstream
// has ended and is acked, and again if a failure elsewhere brings more tuples. A kill or a rebalance also
// ends this instance's input. Finish is retried until it returns nil, and the topology does not finish before
// that. Do durable work here and not in Close, which is called after the topology has ended.
type Finisher interface {
	Finish(out Output) error
}

// Receiver is a spout or bolt that gets the messages which other tasks pass to Task.Send. Receive is called
// concurrently, from other goroutines. It must neither block nor keep the message.
type Receiver interface {
	Receive(message []byte)
}

// Queuer is a bolt that holds tuples in a work queue. When any other bolt holds tuples without acking them, Gale
// assumes that it is filling a batch, and lets the spouts send more. In a queue those would only time out.
//
// It may also be a spout that knows when it is working through a backlog. While it is, a split does not count as idle
// just because none of its records reaches a bolt that has EventTime.
type Queuer interface {
	// Behind reports whether it has queued work, or a backlog.
	Behind() bool
}
