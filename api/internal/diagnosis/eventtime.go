package diagnosis

import (
	"fmt"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

const (
	// An input that is noticeable behind another gets a remark. It counts as trouble if it is far behind, or if its
	// watermark has not moved for stalled, which is longer than it takes for an input to be marked idle.
	noticeable = 10 * time.Second
	far        = time.Minute
	stalled    = 10 * time.Second
	// maxGap keeps the difference of two times within a time.Duration.
	maxGap = 200 * 365 * 24 * time.Hour
)

// source is a component that makes watermarks.
type source struct {
	*topology.Component
	time *metrics.EventTime
}

// eventTime compares, for each stateful bolt, the sources that its time comes from.
func (e *analysis) eventTime() {
	sources := map[string][]source{}
	for c := range e.Spec.Components() {
		at := e.Components[c.ID].Time
		if c.EventTime == nil || at == nil || at.Watermark == state.Forever {
			continue
		}
		for _, b := range e.downstream(c.ID, func(b *topology.Component) bool { return b.EventTime != nil }) {
			sources[b.ID] = append(sources[b.ID], source{c, at})
		}
	}
	for _, b := range e.Spec.Bolts {
		var last, first source
		for _, s := range sources[b.ID] {
			if !s.time.Idle && (last.time == nil || s.time.Watermark < last.time.Watermark) {
				last = s
			}
			if first.time == nil || s.time.Ahead > first.time.Ahead {
				first = s
			}
		}
		if b.Declared.Stateful && last.time != nil && !e.found(types.FindingEventTime, last.ID) {
			e.heldBack(b.ID, last, first)
		}
	}
	for _, spout := range e.Spec.Spouts {
		if slowest := e.Components[spout.ID].WaitsFor; slowest != "" {
			e.find(false, types.FindingEventTime, spout.ID, "%s is ahead in event time, and waits for %s so that state stays small", spout.ID, firstLine(slowest))
		}
	}
}

// heldBack reports on last, the slowest source of a bolt's watermark, by comparing it with first, the fastest.
func (e *analysis) heldBack(bolt string, last, first source) {
	at, ahead := last.time.Watermark, first.time.Ahead
	if first.ID != last.ID && first.time.Watermark != state.Never {
		// In a backfill, the file that is furthest ahead has given only its first records.
		ahead = first.time.Watermark
	}
	still := e.Now.Sub(last.time.Moved)
	who, other := last.ID, first.ID
	if last.time.Behind != "" {
		who += " (" + firstLine(last.time.Behind) + ")"
	}
	if first.ID == last.ID {
		other = "another part of " + first.ID
	}
	text := fmt.Sprintf("%s holds back event time in %s: ", who, bolt)
	if at == state.Never && last.time.Ahead != state.Never {
		// Other splits have times, so the field is right. In a backfill, this one is waiting for its turn.
		if still >= stalled {
			e.find(false, types.FindingEventTime, last.ID, "%sit has not been read yet, or none of its records has given a time in the field %q", text, last.EventTime.Field)
		}
		return
	}
	if at == state.Never {
		if still >= max(stalled, 2*time.Duration(last.EventTime.Idle)) || ahead != state.Never && still >= stalled {
			e.trouble(types.FindingEventTime, last.ID, "%sfor %v its records have had no timestamp in the field %q; check event_time.field in the spec", text, rounded(still), last.EventTime.Field)
		}
		return
	}
	gap := time.Duration(min(float64(ahead)-float64(at), float64(maxGap.Milliseconds()))) * time.Millisecond
	text += fmt.Sprintf("it is at %s, %v behind %s", time.UnixMilli(at).UTC().Format(time.RFC3339), rounded(gap), other)
	// The lag that the spec allows is not a problem, and it is normal for the splits of one source to differ.
	switch excess := gap - time.Duration(last.EventTime.Lag); {
	case excess < noticeable:
	case still >= stalled && first.ID != last.ID, still >= far:
		e.trouble(types.FindingEventTime, last.ID, "%s, and has not moved for %v", text, rounded(still))
	default:
		e.find(excess >= far && first.ID != last.ID, types.FindingEventTime, last.ID, "%s", text)
	}
}
