// Package resumed lets a benchmark job show when its tasks began to process tuples, to the millisecond, however
// late the status is read.
package resumed

import (
	"fmt"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
)

func gauge(task int) string { return fmt.Sprint("began_ms_", task) }

// Mark notes that a task has executed its first tuple.
func Mark(task topology.Task) { task.Gauge(gauge(task.Index())).Set(float64(task.Now().UnixMilli())) }

// Since returns how long after from the last of a component's tasks began. ok is false unless they have all begun since
// then.
func Since(c types.Component, from time.Time) (longest time.Duration, ok bool) {
	for task := range c.Tasks {
		took := time.UnixMilli(int64(c.Gauges[gauge(task)])).Sub(from)
		if took < 0 {
			return 0, false
		}
		longest = max(longest, took)
	}
	return longest, c.Tasks > 0
}
