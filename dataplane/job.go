package dataplane

import (
	"github.com/galestream/gale/internal/watch"
)

// job is one request to the cluster that nobody waits for. A bell rings when it is done.
type job[T any] struct {
	done chan T
}

func (j *job[T]) running() bool { return j.done != nil }

func (j *job[T]) start(r *run, bell watch.Bell, work func() T) {
	done := make(chan T, 1)
	j.done = done
	r.worker.goroutines.Go(func() {
		done <- work()
		bell.Ring()
	})
}

// result returns the outcome once, if the job has finished.
func (j *job[T]) result() (outcome T, ok bool) {
	select {
	case outcome = <-j.done:
		j.done = nil
		return outcome, true
	default:
		return outcome, false
	}
}
