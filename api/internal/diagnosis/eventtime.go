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
	// An input that is noticeable behind another is named. It is trouble if it is far behind, or has stood still for stalled,
	// which is longer than an input takes to be called idle.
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
func (e *exam) eventTime() {
	sources := map[string][]source{}
	for c := range e.Spec.Components() {
		at := e.Figures[c.ID].Time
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
}

// heldBack judges the source of a bolt's time that is furthest behind, given the one that is furthest ahead.
func (e *exam) heldBack(bolt string, last, first source) {
	at, ahead := last.time.Watermark, first.time.Ahead
	still := e.Now.Sub(last.time.Moved)
	who, other := last.ID, first.ID
	if last.time.Behind != "" {
		who += " (" + brief(last.time.Behind) + ")"
	}
	if first.ID == last.ID {
		other = "another part of " + first.ID
	}
	text := fmt.Sprintf("%s holds back event time in %s: ", who, bolt)
	if at == state.Never {
		if still >= max(stalled, 2*time.Duration(last.EventTime.Idle)) || ahead != state.Never && still >= stalled {
			e.trouble(types.FindingEventTime, last.ID, "%sin %v it has given no time in the field %q, and has not been idle", text, rounded(still), last.EventTime.Field)
		}
		return
	}
	gap := time.Duration(min(float64(ahead)-float64(at), float64(maxGap.Milliseconds()))) * time.Millisecond
	text += fmt.Sprintf("it is at %s, %v behind %s", time.UnixMilli(at).UTC().Format(time.RFC3339), rounded(gap), other)
	// What the spec allows for disorder is no fault, and the parts of one source may well be read out of order.
	switch excess := gap - time.Duration(last.EventTime.Lag); {
	case excess < noticeable:
	case still >= stalled && first.ID != last.ID, still >= far:
		e.trouble(types.FindingEventTime, last.ID, "%s, and has not moved for %v", text, rounded(still))
	default:
		e.find(excess >= far && first.ID != last.ID, types.FindingEventTime, last.ID, "%s", text)
	}
}
