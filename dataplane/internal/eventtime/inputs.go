package eventtime

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// Beat is how often a bolt works its marks out while they may change with no frame to prompt that.
const Beat = 5 * Gap

// Inputs follows event time in a bolt executor.
type Inputs struct {
	// Mark is the watermark that the senders give together, and Behind is the component that is furthest behind.
	Mark   watermark.Mark
	Behind string
	// Finder is nil unless the bolt has event time.
	Finder *Finder

	sources
	// senders is in the order of the component's.
	senders []sender
	// latest has the latest round of each spout executor that any sender has caught up with.
	latest []uint64
	// outputAt is when Output was last called, and beats is as Beats reports it.
	outputAt time.Time
	beats    bool
}

// sender is an executor that the bolt reads from.
type sender struct {
	component *plan.Component
	// spouts lists the spout executors whose records it passes on.
	spouts []int
	marks  *watermark.Marks
}

// NewInputs returns those of an executor that starts from a checkpoint, which may be empty.
func NewInputs(p *plan.Plan, e topology.Executor, from *manifest.Checkpoint, now time.Time) *Inputs {
	in := &Inputs{Mark: watermark.Start, sources: newSources(p, e, from, now), latest: make([]uint64, p.Bounds.Spouts), outputAt: now}
	for _, id := range in.component.Senders {
		c := p.ComponentOf[id]
		s := sender{component: c, marks: &watermark.Marks{Mark: watermark.Start}}
		if p.Timed && c.IsSpout() {
			s.spouts = []int{id}
		} else if p.Timed {
			s.spouts = c.Spouts
		}
		in.senders = append(in.senders, s)
	}
	if in.component.EventTime != nil {
		in.Finder = newFinder(p, in.component)
	}
	return in
}

// Receive takes the marker of the sender at some place in the component's Senders. Inputs with no event time have
// no say in the watermark, unless none has any.
func (in *Inputs) Receive(place int, marks *watermark.Marks) {
	in.senders[place].marks = marks
	clear(in.latest)
	for _, s := range in.senders {
		for spout, round := range s.marks.Rounds[:min(len(s.marks.Rounds), len(in.latest))] {
			in.latest[spout] = max(in.latest[spout], round)
		}
	}
	over := true
	in.Mark, in.Behind = watermark.Least(func(yield func(string, watermark.Mark) bool) {
		for _, s := range in.senders {
			over = over && s.marks.Over
			if s.component.Timed || !in.component.ReadsTime {
				yield(s.component.ID, in.trusted(s, s.marks.Mark))
			}
		}
	})
	in.Mark.Over = over
}

// trusted returns one of a sender's marks. The sender does not count as idle if another path has shown that a spout
// upstream has woken since, for records may then be on their way through it.
func (in *Inputs) trusted(s sender, m watermark.Mark) watermark.Mark {
	m.Idle = m.Idle && !slices.ContainsFunc(s.spouts, func(spout int) bool { return s.marks.Round(spout) < in.latest[spout] })
	return m
}

// Output returns the marks for the bolts downstream, as they are if no tuple is unsettled, and the progress of the
// watermark among them: the bolt's own, or else its input's.
func (in *Inputs) Output(now time.Time) (*watermark.Marks, watermark.Progress) {
	// A long step means that the executor was blocked, and could not have had a sample.
	step := min(now.Sub(in.outputAt), 2*Beat)
	in.outputAt, in.beats = now, in.Finder != nil
	for _, t := range in.tasks {
		in.beats = t.restOrphans(step, now) || in.beats
	}
	marks, own := &watermark.Marks{Rounds: in.rounds()}, watermark.Progress{Mark: in.Mark, Ahead: state.Never}
	for feed, bolt := range in.component.Feeds {
		p := in.feed(feed, bolt, now)
		if in.plan.TimeBolts[bolt] == in.component {
			own = p
			continue
		}
		if marks.Feeds == nil {
			marks.Feeds = make([]watermark.Progress, len(in.plan.TimeBolts))
		}
		marks.Feeds[bolt] = p
	}
	marks.Mark = own.Mark
	return marks, own
}

// Beats reports whether Output is to be called again within a Beat.
func (in *Inputs) Beats() bool { return in.beats }

// rounds returns those that every sender has caught up with, of those that have not ended.
func (in *Inputs) rounds() []uint64 {
	rounds := slices.Clone(in.latest)
	for _, s := range in.senders {
		for i := 0; i < len(s.spouts) && !s.marks.Over; i++ {
			spout := s.spouts[i]
			rounds[spout] = min(rounds[spout], s.marks.Round(spout))
		}
	}
	return rounds
}

// feed works out the one at a place in the component's Feeds, which is for one of the plan's TimeBolts. The orphans have
// a say only while no split upstream has, since they are in no order that the source has promised.
func (in *Inputs) feed(place, bolt int, now time.Time) watermark.Progress {
	if !in.component.Traced {
		return in.feedOf(in.tasks, place, now)
	}
	p := watermark.Progress{Ahead: state.Never}
	p.Mark, p.Behind = watermark.Least(func(yield func(string, watermark.Mark) bool) {
		for _, s := range in.senders {
			theirs := s.marks.Feed(bolt)
			p.Ahead = max(p.Ahead, theirs.Ahead)
			yield(theirs.Behind, in.trusted(s, theirs.Mark))
		}
	})
	if !p.Idle {
		return p
	}
	if orphans := in.feedOf(in.tasks, place, now); !orphans.Idle || orphans.Time > p.Time {
		p.Mark, p.Behind, p.Ahead = orphans.Mark, orphans.Behind, max(p.Ahead, orphans.Ahead)
	}
	return p
}

// Save returns what a checkpoint keeps of the executor's event time.
func (in *Inputs) Save() (times []manifest.SourceTimes) {
	for _, t := range in.tasks {
		times = append(times, t.Save()...)
	}
	if in.Finder != nil {
		times = append(times, in.Finder.save()...)
	}
	return times
}
