package eventtime

import (
	"math"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// Spout follows event time in a spout executor.
type Spout struct {
	sources
	// last is what Output last returned.
	last *watermark.Marks
	// round is the current one, and emitted counts the records before it.
	round, emitted uint64
	// passed has the round that each executor of the bolts which it feeds has caught up with.
	passed map[int]uint64
}

// NewSpout returns that of an executor that starts from a checkpoint, which may be empty.
func NewSpout(p *plan.Plan, e topology.Executor, from *manifest.Checkpoint, now time.Time) *Spout {
	return &Spout{sources: newSources(p, e, from, now), last: &watermark.Marks{Mark: watermark.Start}, passed: map[int]uint64{}}
}

// Timed reports whether the spout has a part in making watermarks. If not, it has no Output.
func (s *Spout) Timed() bool { return len(s.tasks) > 0 }

// TakeSamples acts on a Samples frame.
func (s *Spout) TakeSamples(f *frame.Frame, now time.Time) error {
	err := s.sources.TakeSamples(f, now)
	if err == nil {
		s.passed[int(f.From)] = f.Arg
	}
	return err
}

// Output returns the marks of the tasks whose input has not ended, of which there must be one, and the progress of the
// spout's own watermark. emitted counts the executor's records so far. A paused spout is not idle.
func (s *Spout) Output(live []*Source, emitted uint64, paused bool, now time.Time) (*watermark.Marks, watermark.Progress) {
	own := watermark.Progress{Mark: watermark.Start, Ahead: state.Never}
	if s.component.EventTime != nil {
		own = least(func(yield func(*splits) bool) {
			for _, t := range live {
				yield(t.own)
			}
		}, now)
		own.Idle = own.Idle && !paused
	}
	// woke reports whether a path that still says "idle" may have records from before the new mark.
	woke := func(was, is watermark.Mark) bool {
		return was.Idle && (!is.Idle || is.Time > was.Time && emitted != s.emitted)
	}
	marks, newRound := &watermark.Marks{Mark: own.Mark}, woke(s.last.Mark, own.Mark)
	if len(s.component.Feeds) > 0 {
		marks.Feeds = make([]watermark.Progress, len(s.plan.TimeBolts))
	}
	for feed, bolt := range s.component.Feeds {
		passed := s.passedBy(s.plan.TimeBolts[bolt])
		for _, t := range live {
			newRound = t.feeds[feed].checkSilence(passed, s.round+1, now) || newRound
		}
		p := s.feedOf(live, feed, now)
		p.Idle = p.Idle && !paused
		marks.Feeds[bolt] = p
		newRound = newRound || woke(s.last.Feed(bolt).Mark, p.Mark)
	}
	if newRound {
		s.round++
		s.emitted = emitted
	}
	marks.Rounds = append(make([]uint64, s.executor.ID, s.executor.ID+1), s.round)
	s.last = marks
	return marks, own
}

func (s *Spout) passedBy(bolt *plan.Component) uint64 {
	passed := uint64(math.MaxUint64)
	for _, e := range bolt.Executors {
		passed = min(passed, s.passed[e.ID])
	}
	return passed
}
