package aligned

import "time"

// Each checkpoint adds a batch to a sink's queue. A sink whose commits take longer than the interval would fall ever
// further behind, however small its batches. So it holds up the next checkpoint, which makes fewer, larger ones.
const (
	// longQueue is the number of batches from which a sink is behind.
	longQueue = 4
	// longestCommit is how long after its last commit a sink is taken to be down, and no longer waited for.
	longestCommit = 10 * time.Second
)

// pace is how a sink's publishing is going.
type pace struct {
	// published counts the batches since one was last added.
	published int
	// last is when one was last published. It is zero after an error: checkpoints go on through an outage.
	last time.Time
}

// catchUpUntil returns until when the next batch should wait, given how many are queued. With two published for each
// one that is added, the queue gets shorter.
func (p pace) catchUpUntil(queued int, patience time.Duration) time.Time {
	if queued < longQueue || p.published >= 2 || p.last.IsZero() {
		return time.Time{}
	}
	return p.last.Add(patience)
}

// fail follows an error in publishing.
func (s *sink) fail() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pace.last = time.Time{}
}

// sinksCatchUpUntil returns until when the executor's part in a checkpoint should wait for its sinks, at most.
func (b *bolt) sinksCatchUpUntil() (until time.Time) {
	_, timeout := b.Epoch.Spec.CheckpointEvery()
	committed := b.checkpoints.Committed()
	for _, t := range b.tasks {
		t.sink.mu.Lock()
		queued := 0 // The rest can be published only after another checkpoint.
		for queued < min(longQueue, len(t.sink.queue)) && t.sink.queue[queued].Checkpoint <= committed {
			queued++
		}
		if own := t.sink.pace.catchUpUntil(queued, min(longestCommit, timeout/4)); own.After(until) {
			until = own
		}
		t.sink.mu.Unlock()
	}
	return until
}
