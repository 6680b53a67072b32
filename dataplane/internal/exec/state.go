package exec

import (
	"errors"
	"fmt"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/task"
)

const (
	tidyEvery = time.Second
	// An executor has room for maxReads of its state, each of which waits for readLimit.
	maxReads  = 64
	readLimit = 3 * time.Second
)

// tendState answers reads, and frees what has expired. It returns when it is next due.
func (b *Bolt) tendState(now time.Time) time.Time {
	for len(b.reads) > 0 {
		(<-b.reads)()
	}
	if !now.Before(b.nextTidy) {
		b.nextTidy = backoff.Beat(now, tidyEvery)
		for _, t := range b.Tasks {
			t.State.Tidy()
		}
		b.MeasureState()
	}
	return b.nextTidy
}

// MeasureState brings the size of the state up to date in the metrics.
func (b *Bolt) MeasureState() {
	var records, bytes int64
	for _, t := range b.Tasks {
		n, size := t.State.Size()
		records += int64(n)
		bytes += size
	}
	b.stateRecords.Store(records)
	b.stateBytes.Store(bytes)
}

// ReadState returns what an open task of a stateful bolt has for a key, from between two of its calls. It is for
// other goroutines.
func (e *Executor) ReadState(t *task.Task, key []byte) (control.Values, error) {
	values, done := control.Values{}, make(chan error, 1)
	read := func() { done <- task.Guard(func() error { return t.State.Find(key, values.Add) }) }
	select {
	case e.role.(*Bolt).reads <- read:
	default:
		return nil, errors.New("too many reads are waiting for the task")
	}
	e.Interrupted.Store(true)
	e.In.Bell.Ring()
	select {
	case err := <-done:
		return values, err
	case <-e.Ctx.Done():
		return nil, errors.New("the task is being restarted")
	case <-time.After(readLimit):
		return nil, fmt.Errorf("the task has been in one call, or has waited for a bolt downstream, for %v", readLimit)
	}
}
