package eventtime

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"golang.org/x/sys/cpu"
)

// Source follows event time in the splits of one task. A bolt's task is one split, which has its orphans: the emits
// that follow from no one split upstream.
//
// It is nil for a task that has no part in making watermarks, and the methods that report what the task does then do
// nothing.
type Source struct {
	_         cpu.CacheLinePad
	plan      *plan.Plan
	component *plan.Component
	task      int
	// own is for a spout's own event time, or nil. feeds is in the order of the component's, and each has them all.
	own         *splits
	feeds, each []*splits
	// The task's records have had the Seqs after firstSeq, up to seq.
	firstSeq uint64
	seq      atomic.Uint64
	// clock measures silence.
	clock time.Duration
	// paced is the one of each by which a spout keeps pace, or nil. lead is the whole task's.
	paced *splits
	lead  watermark.Lead
	// disordered says that one of the splits has been out of order by more than the lag.
	disordered bool
	_          cpu.CacheLinePad
}

// newSource returns that of a task that starts from a checkpoint, which may be empty.
func newSource(p *plan.Plan, c *plan.Component, task int, from *manifest.Checkpoint, now time.Time) *Source {
	// Without checkpoints, samples of the last worker's records may still arrive. The clock keeps those apart.
	s := &Source{plan: p, component: c, task: task, firstSeq: uint64(now.UnixNano())}
	s.seq.Store(s.firstSeq)
	if c.IsSpout() && c.EventTime != nil {
		s.own = newSplits(task, *c.EventTime, readersAt(p, c, from))
		s.own.restore(savedTimes(from, identityOf(c, task, "")), now)
		s.each = append(s.each, s.own)
		s.paceBy(c, s.own)
	}
	for _, i := range c.Feeds {
		bolt, at := p.TimeBolts[i], state.Never
		if !c.Traced {
			at = readersAt(p, bolt, from)
		}
		feed := newSplits(task, *bolt.EventTime, at)
		feed.restore(savedTimes(from, identityOf(c, task, bolt.ID)), now)
		if c.Traced {
			feed.whole.rest(now)
		}
		s.feeds = append(s.feeds, feed)
		s.each = append(s.each, feed)
		s.paceBy(bolt, feed)
	}
	if len(s.each) == 0 {
		return nil
	}
	return s
}

// paceBy takes the splits that follow some component's times, if that is the spout's clock.
func (s *Source) paceBy(clock *plan.Component, splits *splits) {
	if pace := s.component.Pace; pace != nil && pace.Clock == clock {
		s.paced = splits
	}
}

// Reading is as in topology.Task.
func (s *Source) Reading(split string, now func() time.Time) {
	if s == nil {
		return
	}
	for _, splits := range s.each {
		splits.current = splits.withName(split, now)
		splits.current.wake()
	}
}

// Idle is as in topology.Task.
func (s *Source) Idle(split string, now func() time.Time) {
	if s == nil {
		return
	}
	for _, splits := range s.each {
		splits.withName(split, now).rest(now())
	}
}

// Record takes a spout's next record, from the split that is being read, and returns its origin. field has the spout's
// own event time, or is -1. s must not be nil.
func (s *Source) Record(values []byte, field int, now time.Time) host.Origin {
	millis := now.UnixMilli()
	if s.paced != nil {
		cost := int64(len(values) + recordCost)
		s.lead.Add(cost)
		s.paced.current.pacing.read(cost, millis)
	}
	if field >= 0 {
		if at, ok := timeOf(values, field); ok {
			s.own.current.resting = false
			s.own.current.Observe(at, millis)
			s.disordered = s.disordered || s.own.current.Disordered()
		}
	}
	if len(s.feeds) == 0 {
		return host.Origin{}
	}
	for _, feed := range s.feeds {
		feed.current.wake()
		feed.current.silence.read(s.clock, feed.idleAfter())
	}
	return s.origin(s.feeds[0].current.key)
}

func (s *Source) origin(key uint64) host.Origin {
	return host.Origin{Split: host.NewSplitID(s.task, key), Seq: s.seq.Add(1)}
}

// Orphan returns the origin of a bolt's next. Any goroutine may call it. s must not be nil.
func (s *Source) Orphan() host.Origin { return s.origin(s.feeds[0].whole.key) }

// Adopt returns the origin of a bolt's next tuple from the checkpoint, given the split of its old one. The spout may no
// longer have that split, so the bolt's task stands in. Its stand-in is idle from the start: the tuples hold time back
// themselves, and what they give counts once all else is idle.
func (s *Source) Adopt(old host.SplitID, now time.Time) host.Origin {
	if s == nil || !s.component.Traced {
		return host.Origin{}
	}
	key := keyOf(fmt.Sprint(old))
	for _, feed := range s.feeds {
		feed.withKey(key, now).name = "the tuples from the last checkpoint"
	}
	return s.origin(key)
}

// Polled follows a spout's calls to Next, given since when they have emitted nothing.
func (s *Source) Polled(idleSince, now time.Time) {
	if s == nil {
		return
	}
	for _, splits := range s.each {
		splits.polled(idleSince, now)
	}
}

// Spent says how a spout's task has spent the time since its last poll: waiting for input, or busy.
func (s *Source) Spent(waiting, busy time.Duration) { s.clock += waiting + busy/backlogSlowdown }

// Skip follows a pause of the spout. Records may have piled up meanwhile, so it was no idle time.
func (s *Source) Skip(pause time.Duration) {
	if s == nil {
		return
	}
	for _, splits := range s.each {
		splits.skip(pause)
	}
}

// take merges a sample into one of the feeds.
func (s *Source) take(feed *splits, sample frame.SplitSample, now time.Time) {
	p, seq := feed.byKey[sample.Split.Key()], sample.Latest().Seq
	if p == nil || seq != 0 && (seq <= s.firstSeq || seq > s.seq.Load()) {
		return
	}
	p.silence = silence{}
	if !p.resting || p == feed.whole && !s.component.IsSpout() {
		p.wake()
	}
	p.Merge(sample.Sample, now.UnixMilli())
	s.disordered = s.disordered || p.Disordered()
}

// restOrphans makes a bolt's task idle once its orphans have given no time for long enough. It reports whether the
// task's watermarks may change with the clock.
func (s *Source) restOrphans(step time.Duration, now time.Time) (timed bool) {
	for _, feed := range s.feeds {
		p := feed.whole
		p.silence.lasted += step
		if p.silence.lasted >= feed.idleAfter() {
			p.rest(now)
		}
		timed = timed || !p.resting || feed.settings.FollowClock
	}
	return timed
}
