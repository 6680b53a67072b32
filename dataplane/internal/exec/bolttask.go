package exec

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// BoltTask is one instance of a bolt, with what its executor knows of it.
type BoltTask struct {
	_ cpu.CacheLinePad
	task.Bolt
	bolt      *Bolt
	guarantee BoltTaskGuarantee

	executed, failed atomic.Uint64
	// unacked counts the executed tuples that failed or are still held.
	unacked atomic.Int64
	// uncountedHolds are not yet in unacked.
	uncountedHolds int64
	// healthMu guards health.
	healthMu sync.Mutex
	health   ack.Health

	// These are the task's progress when Flush and Finish last succeeded, when it last came to the end of its
	// input, and when the timers of each clock were last made due.
	flushed, finished, ended uint64
	madeDue                  map[topology.Clock]uint64
	// woken says that it has had a tick or a timer since the Flush of the last checkpoint.
	woken bool
	// Reached is the latest watermark that it has seen, short of the end of time.
	Reached int64
	// Source is nil unless the task feeds a bolt that has event time, or is one's.
	Source *eventtime.Source
	// timers spaces out the tries at a timer, of which timerAttempts were not Transient.
	timers        backoff.Retry
	timerAttempts int
	_             cpu.CacheLinePad
}

func newBoltTask(b *Bolt) *BoltTask {
	t := &BoltTask{bolt: b, Reached: state.Never, madeDue: map[topology.Clock]uint64{}}
	t.flushed = t.progress()
	identity, env := b.addTask(&t.Task)
	t.Init(identity, env, boltEngine{t})
	t.Source = b.clock.Source(len(b.Tasks))
	if b.Component.Traced {
		t.Trace(&b.Cursor.Origin)
	}
	t.guarantee = b.guarantee.NewTask(t)
	t.Stage(maxStaged, t.guarantee.Spill)
	for i, s := range b.Component.Streams {
		fields := len(s.Fields)
		orphans := t.Source != nil && !b.Component.Traced
		if fields == 0 || b.Out.NeedsRoute(i) || b.Component.TimeFields[i] >= 0 || orphans || b.Epoch.Spec.Config.Debug {
			fields = -1
		}
		t.Call.Staging.Fields = append(t.Call.Staging.Fields, fields)
	}
	return t
}

// maxStaged is how many bytes a call's plain emits take before they are spilled.
const maxStaged = 4 << 10

// Resume has a task that is not yet open carry on from where a checkpoint had it.
func (t *BoltTask) Resume(watermark int64, ended, finished bool) {
	t.Reached = watermark
	if ended {
		t.ended = t.progress()
		t.madeDue[topology.ProcessingTime] = t.progress()
		t.madeDue[topology.Watermarks] = t.progress()
	}
	if ended || finished {
		t.finished = t.progress()
	}
}

// OpenFrom makes the instance, and reports false if the executor was stopped first.
func (t *BoltTask) OpenFrom(saved task.Saved) bool {
	b := t.bolt
	saved.Watermark = t.Reached
	if t.Ended() && b.Epoch.Orders().ReplayOnly {
		saved.Watermark = state.Forever
	}
	return b.openTask(&t.Task, func() error {
		err := t.Open(b.Epoch.Code.Bolts[b.Component.ID].OpenBolt, saved)
		if err == nil {
			t.watchBuffering()
		}
		return err
	})
}

// progress is never 0, and grows with each tuple.
func (t *BoltTask) progress() uint64 { return 1 + t.executed.Load() }

// Ended reports whether the task has come to the end of its input, and had no tuple since.
func (t *BoltTask) Ended() bool { return t.ended == t.progress() }

// Finished reports whether it has had no tuple since a Finish, which a kill brings too.
func (t *BoltTask) Finished() bool { return t.finished == t.progress() }

// beginRun comes before some tuples in a row for this task.
func (t *BoltTask) beginRun() {
	t.bolt.Probe.Calling(t.ID())
	t.Call.Staging.On = t.guarantee.MayStage()
}

// SendStaged sends the plain emits of the call, anchored to its tuple.
func (t *BoltTask) SendStaged() {
	b := t.bolt
	if t.Source == nil {
		b.Cursor.XOR ^= b.Out.SendStaged(t.ID(), &t.Call, b.Cursor.Roots)
	} else {
		b.Cursor.XOR ^= b.Out.SendTraced(t.ID(), &t.Call, b.Cursor.Roots, t.Origin())
	}
	b.Out.AwaitRoom()
}

// Successes counts the tuples that the task has acked. Like the next two, it is for any goroutine.
func (t *BoltTask) Successes() uint64 {
	// A held tuple may be acked before its Execute has returned.
	return uint64(max(0, int64(t.executed.Load())-t.unacked.Load()))
}

// AddUnacked counts an executed tuple that has failed or is held, and with -1 a held one that is acked.
func (t *BoltTask) AddUnacked(n int64) { t.unacked.Add(n) }

// NoteHeld is AddUnacked(1) for the tuple being executed, at the time that it is counted as executed.
func (t *BoltTask) NoteHeld() { t.uncountedHolds++ }

// Failed counts a tuple that has failed, reports why, and describes that for whoever is to try it again.
func (t *BoltTask) Failed(err error) ack.Failure {
	t.Report(err)
	f := ack.Failure{
		Component: t.Component(), Task: t.ID(), Error: task.Message(err),
		Transient: topology.IsTransient(err), BadRecord: topology.IsBadRecord(err), Mistake: errors.As(err, new(host.Misuse)),
	}
	t.healthMu.Lock()
	defer t.healthMu.Unlock()
	t.failed.Add(1)
	t.health.Fail(t.Successes(), &f)
	return f
}

// boltEngine implements task.BoltEngine. It does what is the same under every guarantee, and passes on the rest.
type boltEngine struct{ *BoltTask }

func (t boltEngine) Emit(e task.Emit) error {
	b := t.bolt
	var route exchange.Route
	if err := b.Out.Route(&route, t.ID(), e.Route, e.Values); err != nil {
		return err
	}
	route.Receivers = e.Receivers
	if !e.InCall {
		b.NoteAsync()
	}
	if b.Epoch.Spec.Config.Debug {
		b.logEmit(&t.Task, route.Stream, e.Values)
	}
	if t.Source != nil {
		route.Origin = e.Origin
		if e.Orphan || !b.Component.Traced {
			route.Origin = t.Source.Orphan()
		}
	}
	if field := b.Component.TimeFields[route.Stream]; field >= 0 {
		b.clock.Finder.Observe(route.Origin, e.Values, field, b.nowMillis.Load())
	}
	return t.guarantee.Emit(e, route)
}

func (t boltEngine) AwaitRoom() { t.bolt.Out.AwaitRoom() }

func (t boltEngine) Hold(kept *host.Input) task.Claim {
	t.bolt.NoteAsync()
	return t.guarantee.Hold(kept)
}

func (t boltEngine) NewBulk() task.BulkClaim { return t.guarantee.NewBulk() }

func (t boltEngine) EndCall(o task.Outcome) {
	b := t.bolt
	if o.Execute {
		b.count()
		b.counted++
		t.executed.Add(1)
	} else {
		b.called = true
		t.Report(o.Returned)
		t.Report(o.Mistake)
	}
	if o.Execute && !o.Retry {
		b.input.received.Add(1)
	}
	t.guarantee.EndCall(o)
}
