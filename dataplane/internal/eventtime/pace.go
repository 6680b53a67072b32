package eventtime

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// Spouts whose times meet in a bolt keep pace, so that the bolt need not keep all that the faster ones have read. Each
// executor tells its peers how far its slowest split has come. A task waits once its lead over the slowest of all is
// too large, and so does a split whose spout asks. The word goes straight from spout to spout, so no tuple that a bolt
// holds can make two of them wait for each other.

const (
	// MaxLead is the lead that some peers' tasks share. A record counts as its bytes and recordCost.
	MaxLead    = 4 << 20
	recordCost = 128
	// A task's or a split's share is at least a mostShares'th, which still covers the time that the word takes.
	mostShares = 16
	// feedLead multiplies the lead where a bolt finds the times, since those come back only once in a Gap.
	feedLead = 2
	// An executor tells its peers its time whenever a task has emitted a reportsPerLead'th of its lead. It repeats that
	// every resendEvery, since a frame is lost if its link is down or its receiver restarts.
	reportsPerLead = 4
	resendEvery    = time.Second
	// liveWithin is how close to the clock the times of a live source are.
	liveWithin = 15 * time.Second
	// graceStep keeps a quiet split from causing a report at every update.
	graceStep = 100
)

// pacing is what keeping pace needs to know of a split.
type pacing struct {
	lead watermark.Lead
	// readAt has the clock at its last few records. heardAt is when it last had one or was idle, or else was first seen.
	readAt  [watermark.Confirmations]int64
	heardAt int64
}

func (p *pacing) read(cost, now int64) {
	p.lead.Add(cost)
	p.readAt = [...]int64{p.readAt[1], p.readAt[2], now}
	p.heardAt = now
}

// grace returns how far the split's time would have moved with the clock since the record that gave it. Others may go that
// much further, so that a quiet live split delays no busy one. For a split that is being read quickly it is next to
// nothing. It stops growing once the split should have become idle, and so must be stuck.
func (p *pacing) grace(idleAfter time.Duration, now int64) int64 {
	grace := min(now-p.heardAt, 2*idleAfter.Milliseconds())
	if i := slices.IndexFunc(p.readAt[:], func(at int64) bool { return at != 0 }); i >= 0 {
		grace += p.heardAt - p.readAt[i]
	}
	return max(grace-grace%graceStep, 0)
}

// Pacer decides which tasks and splits of a spout executor are too far ahead.
type Pacer struct {
	plan  *plan.Plan
	id    int
	tasks []pacedTask
	// taskLead and leastLead limit the lead of a task, and bound that of a split from below.
	taskLead, leastLead int64
	// peers lists the executors, this one included, and reports has their last. One that has sent none is at state.Never.
	peers   []int
	reports []frame.PaceReport
	// slowest is the place of the least among the reports.
	slowest int
	// sent is the last report that went out, at sentAt.
	sent   frame.PaceReport
	sentAt time.Time
}

type pacedTask struct {
	source *Source
	// at is the time of its slowest split, or state.Forever if all are idle. emitted is its total then.
	at, emitted int64
}

// NewPacer returns nil unless the spout keeps pace. maxLead is MaxLead, except in tests.
func (s *Spout) NewPacer(maxLead int64) *Pacer {
	pace := s.component.Pace
	if pace == nil {
		return nil
	}
	if pace.Clock != s.component {
		maxLead *= feedLead
	}
	p := &Pacer{plan: s.plan, id: s.executor.ID, peers: pace.Peers, leastLead: maxLead / mostShares}
	p.taskLead = max(maxLead/int64(pace.Tasks), p.leastLead)
	for _, source := range s.tasks {
		p.tasks = append(p.tasks, pacedTask{source: source, at: state.Never})
	}
	p.reports = slices.Repeat([]frame.PaceReport{{Time: state.Never}}, len(p.peers))
	return p
}

// Due reports whether a task has emitted enough for Update to be called.
func (p *Pacer) Due(place int) bool {
	t := &p.tasks[place]
	return t.source.lead.Emitted()-t.emitted >= p.taskLead/reportsPerLead
}

// Update works out how far the tasks have come. One whose input has ended holds no other back.
func (p *Pacer) Update(ended func(place int) bool, now time.Time) {
	own := frame.PaceReport{Time: state.Forever}
	for place := range p.tasks {
		t := &p.tasks[place]
		t.at, t.emitted = state.Forever, t.source.lead.Emitted()
		if ended(place) {
			continue
		}
		at, graced, slowest := t.source.paced.slowest(now.UnixMilli())
		t.at = at
		if graced < own.Time {
			own = frame.PaceReport{Time: graced, Split: splitLabel(t.source.task, slowest)}
		}
	}
	p.set(slices.Index(p.peers, p.id), own)
}

// slowest returns the least time among the splits that are not idle, the least with their grace, and the split with the latter.
func (s *splits) slowest(now int64) (at, graced int64, slowest *split) {
	at, graced = state.Forever, state.Forever
	for p := range s.all {
		t, idle := p.Position()
		if idle || p.pacing.heardAt == 0 {
			p.pacing.heardAt = now
		}
		if idle {
			continue
		}
		at = min(at, t)
		if t != state.Never && t < graced {
			t += p.pacing.grace(s.idleAfter(), now)
		}
		if t < graced {
			graced, slowest = t, p
		}
	}
	return at, graced, slowest
}

// Report calls send with the body of a Pace frame for each peer, if there is news or it is time to repeat the last.
func (p *Pacer) Report(now time.Time, send func(executor int, body []byte)) {
	own := p.reports[slices.Index(p.peers, p.id)]
	if own == p.sent && now.Sub(p.sentAt) < resendEvery {
		return
	}
	p.sent, p.sentAt = own, now
	body := frame.AppendPace(nil, own)
	for _, peer := range p.peers {
		if peer != p.id {
			send(peer, body)
		}
	}
}

// Take acts on a Pace frame.
func (p *Pacer) Take(f *frame.Frame) error {
	place, isPeer := slices.BinarySearch(p.peers, int(f.From))
	if !isPeer {
		return fmt.Errorf("%w: executor %d does not keep pace with executor %d", frame.ErrMalformed, f.To, f.From)
	}
	report, err := frame.ReadPace(f.Body)
	if err == nil {
		p.set(place, report)
	}
	return err
}

// ForgetPeers stops the wait for the other executors, until they report.
func (p *Pacer) ForgetPeers() {
	for place, peer := range p.peers {
		if peer != p.id {
			p.set(place, frame.PaceReport{Time: state.Forever})
		}
	}
}

func (p *Pacer) set(place int, report frame.PaceReport) {
	p.reports[place] = report
	for i, r := range p.reports {
		if r.Time < p.reports[p.slowest].Time {
			p.slowest = i
		}
	}
}

// Slowest returns the time that the others keep pace with.
func (p *Pacer) Slowest() int64 { return p.reports[p.slowest].Time }

// WaitsFor names the spout and the split that are at that time.
func (p *Pacer) WaitsFor() string {
	spout, split := p.plan.ComponentOf[p.peers[p.slowest]].ID, p.reports[p.slowest].Split
	if split == "" {
		return spout + " (not started)"
	}
	return spout + " (" + split + ")"
}

// Ahead reports whether a task is to wait.
func (p *Pacer) Ahead(place int, now time.Time) bool {
	t := &p.tasks[place]
	return t.at != state.Forever && p.ahead(&t.source.lead, p.taskLead, t.at, now)
}

// Progress is as in topology.Task.
func (p *Pacer) Progress(place int, name string, now time.Time) topology.Progress {
	source := p.tasks[place].source
	progress := topology.Progress{Paced: true, AnyOrder: source.component.Pace.AnyOrder && !source.disordered}
	splits := source.paced
	split := splits.named[name]
	if split == nil {
		return progress
	}
	at, _ := split.Position()
	if at != state.Never {
		progress.Time = time.UnixMilli(at).UTC()
	}
	progress.Ahead = p.ahead(&split.pacing.lead, max(p.taskLead/int64(len(splits.named)), p.leastLead), at, now)
	return progress
}

// ahead adds no latency to a live source for the sake of another that is live too, or that has given no time yet.
func (p *Pacer) ahead(lead *watermark.Lead, limit, at int64, now time.Time) bool {
	slowest := p.Slowest()
	live := func(t int64) bool { return max(t-now.UnixMilli(), now.UnixMilli()-t) < liveWithin.Milliseconds() }
	if live(at) && (slowest == state.Never || live(slowest)) {
		slowest = at
	}
	return lead.Over(limit, at, slowest)
}
