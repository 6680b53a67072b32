package kafka

import "time"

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

// cutStep returns how many of some tuples fit in a batch of limit bytes, but at least one, and the size of that batch.
func cutStep(messages []message, tuples []int, limit int) (n, size int) {
	size = batchOverhead
	for _, i := range tuples {
		next := size + messages[i].size() - batchOverhead
		if n > 0 && next > limit {
			break
		}
		n++
		size = next
	}
	return n, size
}
