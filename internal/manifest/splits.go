package manifest

import (
	"slices"

	"github.com/galestream/gale/topology"
)

// SourceTimes is how far event time has come in a source of watermarks: a spout's task, or a bolt's executor. It is
// part of a stored format. Times are milliseconds since 1970, before the lag is taken off.
type SourceTimes struct {
	Component string `json:"component"`
	// Tasks says which of the component's tasks the source is.
	Tasks  TaskRange   `json:"tasks"`
	Splits []SplitTime `json:"splits"`
}

// TaskRange is Count tasks, starting at index From, of a component that has Of tasks.
type TaskRange struct {
	From  int `json:"from"`
	Count int `json:"count"`
	Of    int `json:"of"`
}

// SplitTime is a watermark.Split at a barrier.
type SplitTime struct {
	Name string `json:"name,omitempty"`
	Idle bool   `json:"idle,omitempty"`
	// High is the latest time that counts. Recent has the last few, which may be yet to be confirmed, and
	// Future is how many in a row have been ahead of the clock.
	High   int64    `json:"high"`
	Recent [3]int64 `json:"recent"`
	Future int      `json:"future,omitempty"`
	// Floor is a time that counts while it is idle, which it took over when the number of tasks changed.
	Floor *int64 `json:"floor,omitempty"`
}

// keepsTime reports whether the times that a source had still hold in the next version. They do not if it takes them
// from another field, or if it or a spout upstream is gone, since the input may then start again from an earlier time.
func keepsTime(old, next *topology.Spec, source string, gone map[string]bool) bool {
	was, is := old.Component(source), next.Component(source)
	if was == nil || is == nil || was.EventTime == nil || is.EventTime == nil || was.EventTime.Field != is.EventTime.Field {
		return false
	}
	upstream := []string{source}
	for i := 0; i < len(upstream); i++ {
		c := old.Component(upstream[i])
		if gone[c.ID] && len(c.Inputs) == 0 {
			return false
		}
		for _, in := range c.Inputs {
			if old.Component(in.From) != nil && !slices.Contains(upstream, in.From) {
				upstream = append(upstream, in.From)
			}
		}
	}
	return !gone[source]
}
