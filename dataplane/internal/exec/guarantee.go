package exec

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/task"
)

// Guarantee is how a topology keeps from losing records, in one epoch of one worker.
type Guarantee interface {
	exchange.Policy
	// NewRole returns what an executor is to do. Start follows the making of the epoch's first executors.
	NewRole(*Executor) Role
	Start()
	// Supersede comes before the executors are stopped for the orders of another epoch.
	Supersede(next *control.Orders)
	// Repeaters lists the spouts here that cannot go back to a checkpoint.
	Repeaters() []string
	// EndIsDurable is asked once every executor here has ended. It reports whether that would outlast a crash.
	EndIsDurable(generation uint64) bool
	Checkpoints() metrics.Checkpoints
}

// BoltGuarantee is what a bolt executor does differently under each guarantee. It is called for each frame and each
// turn of the loop, and never for a tuple that simply succeeds. Times that it returns are when it wants its next turn.
type BoltGuarantee interface {
	// NewTask returns the guarantee's side of a task that is being made.
	NewTask(t *BoltTask) BoltTaskGuarantee
	// Receive takes over a frame that is in order on a sender's channel. It passes it to Bolt.Process, now or later,
	// or acts on it and releases it.
	Receive(a exchange.Arrival, from *Sender)
	// Window returns the credit that a channel is to have from now on, given what it had.
	Window(last int) int
	// Attend does the guarantee's own work. It is called once a turn, and between two tuples after an interruption.
	Attend(now time.Time) time.Time
	// Admit follows the latter, and reports whether the batch may go on, or else when to ask again.
	Admit(now time.Time) (ok bool, again time.Time)
	// EndTurn comes last in a turn. idle says that nothing has happened in it.
	EndTurn(idle bool, now time.Time) time.Time

	// HoldBack returns the watermark that the tasks may see, or state.Forever for any, and the marks that may be sent
	// on, or nil for any.
	HoldBack(now time.Time) (seen int64, sent *watermark.Marks)
	// MayFinish reports whether the tasks, whose input has ended, have had all their tuples. MayEnd follows their Finish.
	MayFinish(orders *control.Orders) bool
	MayEnd(now time.Time) (ok bool, again time.Time)

	// Metrics adds the guarantee's own. Other goroutines call it.
	Metrics(m *metrics.Component, now time.Time)
	Close()
}

// BoltTaskGuarantee takes what one task does. Emit, Hold, NewBulk and EndCall are as in task.BoltEngine.
type BoltTaskGuarantee interface {
	// Open calls BoltTask.OpenFrom with the state that the task starts from.
	Open() bool
	Emit(e task.Emit, route exchange.Route) error
	Hold(kept *host.Input) task.Claim
	NewBulk() task.BulkClaim
	EndCall(o task.Outcome)
	// MayStage reports whether plain emits may be staged in the task's Call until Execute returns. Spill takes them
	// out of it if they cannot wait for that, or if the call does not simply succeed.
	MayStage() bool
	Spill()
}

// SpoutGuarantee is what a spout executor does differently under each guarantee.
type SpoutGuarantee interface {
	// Open calls SpoutTask.OpenFrom with the state that a task starts from.
	Open(t *SpoutTask) bool
	// Service acts on the frames that have arrived, and on the time. It may be called from inside an emit, so it must
	// call no task.
	Service(arrivals []exchange.Arrival)
	// BeginTurn comes before the tasks are polled, and EndTurn after. The latter returns when it wants its next turn.
	BeginTurn(orders *control.Orders)
	EndTurn(orders *control.Orders) time.Time
	// Rest comes before each wait, and returns when that is to end and what it counts as.
	Rest() (until time.Time, as measure.Activity)

	// MayPoll reports whether Next may be called, and HasRoom whether a call that is under way may emit.
	MayPoll() bool
	HasRoom() bool
	// Emit passes a record to SpoutTask.Send, and Reject takes input for a dead letter. There is room for either.
	Emit(t *SpoutTask, r *Record) error
	Reject(t *SpoutTask, id any, raw []byte, cause error) error

	// Pending says what the guarantee has left to do, given that the tasks will emit no more.
	Pending(orders *control.Orders) Pending
	// Durable is as in topology.Task, and Metrics as in BoltGuarantee. Other goroutines call them.
	Durable() bool
	Metrics(m *metrics.Component, now time.Time)
	Close()
}

// Pending is what keeps a spout executor from ending.
type Pending int

const (
	// Nothing lets it end.
	Nothing Pending = iota
	// Records have yet to become safe, or to be stored as such.
	Records
	// Letters are being replayed, so the bolts should not yet flush.
	Letters
)
