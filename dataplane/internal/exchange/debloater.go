package exchange

import (
	"cmp"
	"time"
)

const (
	// LeastWindow is the least credit that a Debloater gives. It pays for two frames, so
	// only what a window has beyond it is room for more than a tuple in each.
	LeastWindow = 512
	// queueTime is how much work may wait ahead of a barrier at one executor.
	queueTime = 200 * time.Millisecond
)

// Debloater sizes the credit of an executor's channels to its speed, as Flink's buffer debloating does. A barrier
// waits behind every tuple that was sent before it, so with a fixed number of bytes a slow bolt would never finish a checkpoint.
type Debloater struct {
	// QueueTime is how much work the windows are to allow, or 0 for what may wait ahead of a barrier.
	QueueTime time.Duration

	bytes float64
	busy  time.Duration
}

// Consumed records the size of a batch, and how long it took, waits included.
func (d *Debloater) Consumed(size int, took time.Duration) {
	d.bytes, d.busy = d.bytes+float64(size), d.busy+took
	if d.busy > 2*queueTime {
		d.bytes, d.busy = d.bytes*float64(queueTime)/float64(d.busy), queueTime
	}
}

// Window returns the next window of one of so many channels, which is at most limit.
func (d *Debloater) Window(last, limit, channels int) int {
	fitting := d.bytes * float64(cmp.Or(d.QueueTime, queueTime)) / float64(max(d.busy, 1)) / float64(channels)
	return min(LeastWindow+int(min(fitting, float64(2*(last-LeastWindow)+8))), limit)
}
