// Package topology is what Gale programs are written against: tuples, spouts, bolts, groupings, the
// builder that wires them together, and the validated spec that a cluster runs.
//
// Every task is one instance of a spout or bolt. Gale calls an instance from one goroutine at a time,
// so it needs no locks of its own.
package topology

import "time"

// Spout is a source of tuples. It may also implement Acker, Failer, Dropper, Activator, Resumer and io.Closer.
type Spout interface {
	// Next emits the next record, or a few. With nothing to emit it should return nil rather than
	// block: Gale then calls it less and less often, down to four times a second, or at once after
	// Task.Wake. So skip unwanted records inside one call.
	//
	// It returns ErrEnd when the input is over. Any other error is shown in the status, and Next is
	// called again after a pause.
	Next(out Output) error
}

// Bolt processes tuples. It may also implement Ticker, Flusher, Finisher and io.Closer.
type Bolt interface {
	// Execute handles one tuple. What it emits is anchored to in, and in is acked when it returns
	// nil; an error or a panic fails it. To settle a tuple later, call in.Hold.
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

// Acker is a spout that wants to know when a tuple emitted with Output.WithID is done with: fully
// processed, or stored as a dead letter.
type Acker interface {
	Ack(id any)
}

// Failer is a spout that replays failed tuples itself, by emitting them again under the same id from
// a later Next. One that it has not emitted after two message timeouts becomes a dead letter, with no Ack.
// Without this method Gale replays them, as it always does tuples that have no id.
type Failer interface {
	Fail(id any)
}

// Dropper is a spout whose tuples are never replayed, if they have an id. Drop is called in place of Fail,
// as soon as one fails, times out or is lost. That makes no dead letter, and does not slow the spout.
type Dropper interface {
	Drop(id any, cause error)
}

// Activator is a spout that is told when calls to Next begin and when they pause.
type Activator interface {
	Activate()
	Deactivate()
}

// Resumer is a spout that can carry on from where it was. Its input divides into named splits that do
// not depend on the number of tasks, each read by one task.
type Resumer interface {
	// Positions returns, for the splits that this task has read from, the place just after the last
	// record emitted. It is called about once a second. Gale stores the answer once every tuple
	// emitted before it is acked, and Task.Position gives it to whichever task opens the split next.
	// Names and positions are UTF-8 text.
	Positions() map[string]string
}

// Ticker is a bolt that is called on a timer, set with BoltNode.Tick. What it emits is anchored only
// to the held tuples that it names.
type Ticker interface {
	Tick(now time.Time, out Output) error
}

// Flusher is a bolt that holds tuples back. Flush is called when the spouts upstream have ended or
// paused, and again whenever stragglers have arrived since, so that nothing waits for a timer.
type Flusher interface {
	Flush(out Output) error
}

// Finisher is a bolt with work to do after its last tuple. Finish is called when everything upstream
// has ended and is acked, and again if a failure elsewhere brings more tuples. A kill or a rebalance
// ends the input too, as far as this instance goes. It is retried until it returns nil, and the topology
// does not finish before that. Close comes after the topology has ended, too late for anything durable.
type Finisher interface {
	Finish(out Output) error
}

// Receiver is a spout or bolt that takes what other tasks pass to Task.Send. Receive is called from other
// goroutines, several at once. It must neither block nor keep the message.
type Receiver interface {
	Receive(message []byte)
}

// Queuer is a bolt that may hold tuples because it has yet to get to them. Gale otherwise takes a bolt that sits on
// its tuples to be gathering a batch, and lets the spouts send more, which here would only time out.
type Queuer interface {
	// Behind reports whether it has work in hand.
	Behind() bool
}
