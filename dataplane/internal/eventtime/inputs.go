package eventtime

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// IdleAfter is how long an emit keeps a split active whose sender says that it is idle. The emit may come from a
// held or retried tuple, and then no marker follows it.
const IdleAfter = 5 * Gap

// Restored stands for the sender of the tuples that a checkpoint had stored. No task has this id.
const Restored = 0

// Inputs follows event time in a bolt executor. Only Observe is for other goroutines.
type Inputs struct {
	// Mark is what the senders say together, and Behind is the component that is furthest behind.
	Mark   watermark.Mark
	Behind string

	plan      *plan.Plan
	component *plan.Component
	executor  topology.Executor
	// marks is in the order of the component's Senders.
	marks []watermark.Mark

	// splits has one for each task upstream, if the bolt makes its own watermarks. mu guards their contents.
	splits map[int]*watermark.Split
	mu     sync.Mutex
}

// NewInputs returns those of an executor that starts from a checkpoint, which may be empty.
func NewInputs(p *plan.Plan, e topology.Executor, from *manifest.Checkpoint, now time.Time) *Inputs {
	c := p.ComponentOf[e.ID]
	in := &Inputs{Mark: watermark.Start, plan: p, component: c, executor: e}
	in.marks = slices.Repeat([]watermark.Mark{watermark.Start}, len(c.Senders))
	if c.EventTime == nil {
		return in
	}
	lag, readersAt := time.Duration(c.EventTime.Lag).Milliseconds(), readersAt(p, c, from)
	in.splits = map[int]*watermark.Split{Restored: watermark.NewSplit(lag, state.Never)}
	for sender := range c.Senders {
		for id := range in.tasksOf(sender) {
			in.splits[id] = watermark.NewSplit(lag, readersAt)
		}
	}
	in.restore(from, now)
	return in
}

func (in *Inputs) tasksOf(sender int) iter.Seq[int] {
	e := in.plan.Executors[in.component.Senders[sender]]
	return func(yield func(int) bool) {
		for id := e.FirstTask; id < e.FirstTask+e.Tasks && yield(id); {
			id++
		}
	}
}

func (in *Inputs) componentOf(task int) *plan.Component {
	executor, _ := in.plan.ExecutorOf(task)
	return in.plan.ComponentOf[executor]
}

// MakesOwn reports whether the bolt makes its own watermarks, from the times in what it emits.
func (in *Inputs) MakesOwn() bool { return in.splits != nil }

// Receive takes the marker of the sender at some place in the component's Senders. Inputs with no event time have
// no say in the watermark, unless none has any.
func (in *Inputs) Receive(sender int, mark watermark.Mark, now time.Time) {
	in.marks[sender] = mark
	over := true
	in.Mark, in.Behind = watermark.Least(func(yield func(string, watermark.Mark) bool) {
		for i, mark := range in.marks {
			over = over && mark.Over
			if c := in.plan.ComponentOf[in.component.Senders[i]]; c.Timed || !in.component.ReadsTime {
				yield(c.ID, mark)
			}
		}
	})
	in.Mark.Over = over
	if !in.MakesOwn() {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for id := range in.tasksOf(sender) {
		if mark.Idle || mark.Over {
			in.splits[id].MarkIdle(now.UnixMilli())
		} else {
			in.splits[id].MarkActive()
		}
	}
}

// Observe takes the time in one field of an emit as that of source: the task that sent the tuple which the emit
// follows from. It ignores a source that is no sender.
func (in *Inputs) Observe(source int, values []byte, field int, nowMillis int64) {
	if at, ok := Of(values, field); ok && in.splits[source] != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.splits[source].Observe(at, nowMillis)
	}
}

// Output returns the watermark for the bolts downstream: the bolt's own, or else its input's.
func (in *Inputs) Output(now time.Time) Progress {
	if !in.MakesOwn() {
		return Progress{Mark: in.Mark, Ahead: state.Never}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	idleIfQuiet := func(split *watermark.Split) {
		if now.Sub(time.UnixMilli(split.Observed())) >= IdleAfter {
			split.MarkIdle(now.UnixMilli())
		}
	}
	idleIfQuiet(in.splits[Restored])
	for sender, mark := range in.marks {
		for id := range in.tasksOf(sender) {
			if mark.Idle || mark.Over {
				idleIfQuiet(in.splits[id])
			}
		}
	}
	marks := func(yield func(int, watermark.Mark) bool) {
		for id, split := range in.splits {
			if id != Restored {
				yield(id, split.Mark(in.component.EventTime.FollowClock, now.UnixMilli()))
			}
		}
		if mark := in.splits[Restored].Mark(false, 0); mark.Time != state.Never {
			yield(Restored, mark)
		}
	}
	mark, behind := watermark.Least(marks)
	if behind == Restored {
		return Progress{mark, "the tuples from the last checkpoint", watermark.Furthest(marks)}
	}
	return Progress{mark, fmt.Sprintf("task %d of %s", behind, in.componentOf(behind).ID), watermark.Furthest(marks)}
}

func (in *Inputs) taskRange() manifest.TaskRange {
	return manifest.TaskRange{From: in.component.Index(in.executor.FirstTask), Count: in.executor.Tasks, Of: in.component.TaskCount()}
}

// named names the splits after the tasks upstream, in a way that holds for as long as their number does.
func (in *Inputs) named() map[string]*watermark.Split {
	named := map[string]*watermark.Split{"": in.splits[Restored]}
	for id, split := range in.splits {
		if id != Restored {
			c := in.componentOf(id)
			named[fmt.Sprintf("%s %d/%d", c.ID, c.Index(id), c.TaskCount())] = split
		}
	}
	return named
}

// Save returns what a checkpoint keeps of a bolt that makes its own watermarks.
func (in *Inputs) Save() []manifest.SourceTimes {
	if !in.MakesOwn() {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return sourceTimes(in.component, in.taskRange(), watermark.Save(maps.All(in.named()), len(in.component.Executors)))
}

func (in *Inputs) restore(from *manifest.Checkpoint, now time.Time) {
	named := in.named()
	saved, exact := savedSplits(from, in.component.ID, in.taskRange())
	exact = exact && !slices.ContainsFunc(saved, func(old manifest.SplitTime) bool { return named[old.Name] == nil })
	for _, old := range saved {
		if exact {
			named[old.Name].Resume(old)
			continue
		}
		for _, split := range named {
			split.Inherit(old, now.UnixMilli())
		}
	}
}
