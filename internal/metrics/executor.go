package metrics

import (
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Executor is one executor's metrics over the last few seconds. They stay the same while nothing happens.
type Executor struct {
	Executor  int    `json:"executor"`
	Component string `json:"component"`
	Spout     bool   `json:"spout,omitempty"`
	// Seconds is about how long it covers.
	Seconds int `json:"seconds"`
	// These are shares of that time, and the rest is idle. ForCredit is a wait for a bolt to take a batch. ForAcks and
	// ForCheckpoint are a spout's waits at its limit of pending records.
	Busy          float64 `json:"busy,omitempty"`
	ForCredit     float64 `json:"for_credit,omitempty"`
	ForAcks       float64 `json:"for_acks,omitempty"`
	ForCheckpoint float64 `json:"for_checkpoint,omitempty"`

	Tasks []Task `json:"tasks"`
	// Inputs has the rate of each of a bolt's inputs, in the order of the spec.
	Inputs  []float64 `json:"inputs,omitempty"`
	Latency Histogram `json:"latency,omitempty"`
	// AllLatency covers all the time since the executor was made.
	AllLatency Histogram `json:"all_latency,omitempty"`
	Hottest    *HotKey   `json:"hottest,omitempty"`
}

// Blocked is the share of time spent waiting for those downstream.
func (e Executor) Blocked() float64 { return e.ForCredit + e.ForAcks + e.ForCheckpoint }

// Task has a task's counts since it was made, and its rates for each second.
type Task struct {
	Emitted     uint64  `json:"emitted,omitempty"`
	Executed    uint64  `json:"executed,omitempty"`
	EmitRate    float64 `json:"emit_rate,omitempty"`
	ExecuteRate float64 `json:"execute_rate,omitempty"`
	AckRate     float64 `json:"ack_rate,omitempty"`
	FailRate    float64 `json:"fail_rate,omitempty"`
}

// HotKey is the commonest key in a sample of an executor's tuples.
type HotKey struct {
	// Key has the JSON text of each of its fields.
	Key   []string `json:"key"`
	Task  int      `json:"task"`
	Share float64  `json:"share"`
}

// Histogram counts durations by bucket. Histograms merge by addition, which percentiles do not.
type Histogram map[int]uint64

// Buckets is how many there are: eight for each doubling, from a microsecond to some hours.
const Buckets = 256

// Bucket returns the bucket of a duration.
func Bucket(d time.Duration) int {
	micros := uint64(max(d.Microseconds(), 0))
	shift := max(bits.Len64(micros)-4, 0)
	return min(shift*8+int(micros>>shift), Buckets-1)
}

// middleOf returns the middle of a bucket, which is within a sixteenth, or a microsecond, of every duration in it.
func middleOf(bucket int) time.Duration {
	shift := max(bucket/8-1, 0)
	return time.Duration(2*(bucket-shift*8)+1) << shift * time.Microsecond / 2
}

// Plus returns the sum, and changes neither operand.
func (h Histogram) Plus(o Histogram) Histogram {
	if len(o) == 0 {
		return h
	}
	sum := maps.Clone(o)
	for bucket, n := range h {
		sum[bucket] += n
	}
	return sum
}

// All yields the middle and the count of each bucket, shortest first.
func (h Histogram) All(yield func(time.Duration, uint64) bool) {
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		if !yield(middleOf(min(max(bucket, 0), Buckets-1)), h[bucket]) {
			return
		}
	}
}

// Quantile returns the duration that a share of those counted do not exceed, or 0 if there are none.
func (h Histogram) Quantile(share float64) time.Duration {
	var total, seen uint64
	for _, n := range h {
		total += n
	}
	rank := max(uint64(math.Ceil(share*float64(total))), 1)
	for middle, n := range h.All {
		seen += n
		if seen >= rank {
			return middle
		}
	}
	return 0
}
