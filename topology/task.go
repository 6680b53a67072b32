package topology

import (
	"context"
	"log/slog"
	"math"
	"sync/atomic"
	"time"
)

// Task is an instance's view of the running topology. Gale implements it, and every method may be
// called from any goroutine.
type Task interface {
	// Context is cancelled when the task is told to stop.
	Context() context.Context
	// Log writes to the worker's log, with the component and task attached.
	Log() *slog.Logger
	// Now is the time, which a test can control.
	Now() time.Time

	// Spec describes the whole topology, its Config included. Do not modify it.
	Spec() *Spec
	// Run identifies this submission of the topology. It is safe to use in a file name.
	Run() string
	// Restarted reports whether the task replaces an earlier one, as after a crash, a rebalance or a resume. Use it to
	// decide what to do if a server cannot be reached. After a restart that is probably an outage, which is worth
	// waiting out. At the start of a submission, an update or a local run, it is more likely a wrong setting.
	Restarted() bool
	// Resources is where the folder that Spec.Resources names is on this machine, or "".
	Resources() string
	// Component is the id of the spout or bolt.
	Component() string
	// ID identifies the task within the topology.
	ID() int
	// Index is the task's place among its component's, from 0 to Count()-1.
	Index() int
	// Count is the number of tasks that the component has.
	Count() int
	// Tasks lists the ids of a component's tasks, as Output.Direct takes them.
	Tasks(component string) []int

	// Output emits from a bolt's own goroutines. Spouts emit only from Next.
	Output() Output
	// Send passes a message, no larger than a tuple, to a task that is a Receiver. No guarantee covers it: Send
	// never blocks, there is no backpressure, and a failure may lose the message.
	Send(task int, message []byte)
	// Wake makes an idle spout's Next be called at once.
	Wake()
	// Go runs f in a goroutine. Its error or panic is shown in the status instead of killing the
	// worker. f must return once Context is cancelled.
	Go(f func() error)
	// Report shows an error in the status. One marked Fatal fails the topology.
	Report(err error)

	// Counter returns the task's counter of that name. The status shows the sum over all tasks.
	Counter(name string) *Counter
	// Gauge returns the task's gauge of that name. The status shows the sum over all tasks.
	Gauge(name string) *Gauge
	// NoteField says whether the records that the task reads have a field that it emits from them. The diagnosis and a
	// local run report a field that some task has noted and none has found. Call it when that changes, and not for
	// each record.
	NoteField(field string, p Presence)

	// Position returns the last stored position of one of this spout's splits. See Resumer. It advances as this
	// task's positions are stored, so it is also the offset that can safely be committed to the source.
	Position(split string) (position string, ok bool)
	// Durable reports whether the effects of the records that Position and Ack have so far called complete would survive
	// the process. It is false only in a local run with no state folder, while those effects may be in managed state.
	// First note which records are complete, then check Durable, and only then let the source delete them.
	Durable() bool
	// Agree proposes a value, of at most 1 MiB of UTF-8 text, and returns the one that was proposed first under
	// that key by any task of this component during this run. It waits for the cluster, so it belongs
	// in the function that opens the task.
	Agree(key, value string) (string, error)
	// Agreed reports whether a key has its value, without proposing one. It may miss a value that was agreed on
	// since the task's worker last started its tasks.
	Agreed(key string) bool

	// The rest may be called only while Gale is calling the task.

	// Watermark is the event time up to which a bolt has had all its input: what comes with an earlier time is late.
	Watermark() time.Time
	// Reading says which split a spout's next records come from. From then on the watermark cannot pass that split's
	// event time, even if a bolt downstream is the one with EventTime. Name every split when the task opens. A spout
	// that names none counts as one split.
	Reading(split string)
	// Idle says that a split has nothing to read, for now or for good. The watermark ignores it until the next Reading.
	Idle(split string)
	// Progress says how far a split has come in event time. Gale stops calling Next while all of a task's splits are far
	// ahead of some other task's. A spout with several splits to a task uses this to keep pace among those.
	Progress(split string) Progress
	// Store is for NewState and the like. Programs have no use for it.
	Store() any
}

// Progress is how far one of a spout's splits has come in event time.
type Progress struct {
	// Paced says that the spout's times reach a bolt that works in event time, such as a window. It is the same for
	// every split, named or not. Without it, the rest is zero.
	Paced bool
	// AnyOrder says that no result depends on the order in which the splits are read. All the spout's records go to
	// windows and joins in event time, and none of the task's splits has been out of order by more than the lag. It too is
	// the same for every split.
	AnyOrder bool
	// Time is zero until a few records have given one. If a bolt finds the times, it follows the records by a moment.
	Time time.Time
	// Ahead says that the split is far ahead of the slowest, in this spout or another, and should not be read for now.
	// Next is called again when that may have changed. Do not call Idle for a split that only waits.
	Ahead bool
}

// Counter is a metric that only grows.
type Counter struct{ n atomic.Int64 }

// Add adds n.
func (c *Counter) Add(n int64) { c.n.Add(n) }

// Value returns the total.
func (c *Counter) Value() int64 { return c.n.Load() }

// Gauge is a metric that holds the last value set.
type Gauge struct{ bits atomic.Uint64 }

// Set replaces the value.
func (g *Gauge) Set(v float64) { g.bits.Store(math.Float64bits(v)) }

// Value returns the last value set.
func (g *Gauge) Value() float64 { return math.Float64frombits(g.bits.Load()) }
