package exec

import (
	"time"

	"github.com/galestream/gale/internal/state"
)

// MeasureState brings the size of the tasks' state up to date in the metrics.
func (e *Executor) MeasureState() {
	var sum state.Usage
	for _, t := range e.tasks {
		if t.State == nil {
			continue
		}
		u := t.State.Usage()
		sum.Records += u.Records
		sum.Bytes += u.Bytes
		sum.Memory += u.Memory
		sum.Spilled += u.Spilled
	}
	if sum != *e.usage.Load() {
		e.usage.Store(new(sum))
	}
}

func (e *Executor) measureStateIfDue(now time.Time) {
	if !now.Before(e.nextMeasure) {
		e.nextMeasure = now.Add(tidyEvery)
		e.MeasureState()
	}
}

// FreeState gives back the memory and the disk of the tasks' state, once the executor has stopped.
func (e *Executor) FreeState() {
	for _, t := range e.tasks {
		if t.State != nil {
			t.State.Close()
		}
	}
}

func (e *Executor) awaitDisk() bool {
	e.Probe.Block(e.Layout.FirstTask, "it waits to try the disk again")
	defer e.Probe.Unblock()
	return e.Epoch.AwaitDisk(e.Ctx)
}
