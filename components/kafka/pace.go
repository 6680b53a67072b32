package kafka

import (
	"iter"
	"time"
)

// Records are sent in steps, and each step is answered before the next is sent. A step is sized to take stepTime,
// the brokers' pause included. So under a quota or on a slow link the steps get smaller, and one that reaches
// requestTimeout has made no progress.
const (
	stepTime         = requestTimeout / 4
	minStep, maxStep = 16 << 10, 1 << 20
)

// nextStep returns how many bytes to send, given how long the last ones took.
func nextStep(sent int, took time.Duration) int {
	return int(max(minStep, min(float64(sent)*stepTime.Seconds()/max(took, time.Microsecond).Seconds(), maxStep)))
}

// cutStep appends the first messages that fit in a batch of limit bytes, and returns the size of that batch. The very
// first always fits.
func cutStep(taken []message, messages iter.Seq[message], limit int) (_ []message, size int) {
	size = batchOverhead
	for m := range messages {
		next := size + m.size() - batchOverhead
		if size > batchOverhead && next > limit {
			break
		}
		taken = append(taken, m)
		size = next
	}
	return taken, size
}
