package kafka

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

const (
	// throttleReportEvery is short enough for the diagnosis, which shows only recent errors.
	throttleReportEvery = 2 * time.Second
	// longPause is the least that is reported.
	longPause = throttleReportEvery / 4
)

var errThrottled = errors.New("the brokers are throttling this task, which exceeds a quota of its user or of the client id gale; raise the quota to go faster")

// throttle tracks the pauses that brokers impose on a task which exceeds a quota. Pass it to kgo.WithHooks.
type throttle struct {
	mu sync.Mutex
	// until is when the last pause ends. total is the length of all pauses up to then, with overlaps counted once.
	until time.Time
	total time.Duration
}

// watchThrottle shows a task's pauses in the counter throttled_ms, and in the status while they take a quarter of its time.
func watchThrottle(task topology.Task) *throttle {
	t := new(throttle)
	counter := task.Counter("throttled_ms")
	task.Go(func() error {
		var shown int64
		for retry.Sleep(task.Context(), throttleReportEvery) {
			added := t.elapsed(time.Now()).Milliseconds() - shown
			shown += added
			counter.Add(added)
			if added >= longPause.Milliseconds() {
				task.Report(topology.Transient(errThrottled))
			}
		}
		return nil
	})
	return t
}

// OnBrokerThrottle implements kgo.HookBrokerThrottle.
func (t *throttle) OnBrokerThrottle(_ kgo.BrokerMetadata, pause time.Duration, _ bool) {
	t.add(time.Now(), pause)
}

func (t *throttle) add(now time.Time, pause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if extra := pause - max(0, t.until.Sub(now)); extra > 0 {
		t.total += extra
		t.until = now.Add(pause)
	}
}

// remaining is how much longer a broker will be silent on purpose, which is no outage.
func (t *throttle) remaining(now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, t.until.Sub(now))
}

// elapsed is how long the task has been paused so far.
func (t *throttle) elapsed(now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total - max(0, t.until.Sub(now))
}
