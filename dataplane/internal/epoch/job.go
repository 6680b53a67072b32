package epoch

import "github.com/galestream/gale/internal/watch"

// Job is one piece of slow work, such as a request to the cluster, that its owner does not wait for.
type Job[T any] struct {
	done chan T
}

// Running reports whether it has been started, and its result not yet taken.
func (j *Job[T]) Running() bool { return j.done != nil }

// Start does the work in a goroutine, and rings a bell when it is done.
func (j *Job[T]) Start(e *Epoch, bell watch.Bell, work func() T) {
	done := make(chan T, 1)
	j.done = done
	e.Go(func() {
		done <- work()
		bell.Ring()
	})
}

// Result returns the outcome once, if the job has finished.
func (j *Job[T]) Result() (outcome T, ok bool) {
	select {
	case outcome = <-j.done:
		j.done = nil
		return outcome, true
	default:
		return outcome, false
	}
}
