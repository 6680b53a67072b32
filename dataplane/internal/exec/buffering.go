package exec

import (
	"slices"
	"time"
)

// A Flusher may buffer tuples without holding them. Time must not pass those either, so a stateless bolt that seems to
// do so passes its watermarks on only after a Flush.

// flushEvery is how often such a bolt is flushed for the sake of its watermarks.
const flushEvery = time.Second

// watchBuffering follows Open, if it matters to a watermark what the task buffers.
func (t *BoltTask) watchBuffering() {
	c := t.bolt.Component
	if matters := c.Traced || c.Timed && !c.Declared.Stateful; matters && c.HasReaders {
		t.WatchBuffering()
	}
}

func (t *BoltTask) needsFlush() bool { return t.MayBuffer() && t.flushed != t.progress() }

// flushBuffers flushes the tasks that may be buffering, if it is time to. It reports whether none is now.
func (b *Bolt) flushBuffers(now time.Time) bool {
	if b.Component.Declared.Stateful || !slices.ContainsFunc(b.Tasks, (*BoltTask).needsFlush) {
		return true
	}
	if now.Before(b.clock.nextFlush) {
		return false
	}
	flushed := b.everyTask(func(t *BoltTask) bool { return !t.needsFlush() || t.flush() })
	b.clock.nextFlush = time.Now().Add(flushEvery)
	return flushed
}
