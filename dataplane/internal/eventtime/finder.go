package eventtime

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/manifest"
)

const (
	// maxSampled is how many splits make a generation of samples old.
	maxSampled = 1 << 12
	// samplesPerFrame keeps a frame to 64 KiB.
	samplesPerFrame = 800
)

// Finder samples the times in what one executor of a bolt emits, for the sources of their splits. Only Observe is for
// other goroutines.
type Finder struct {
	plan      *plan.Plan
	component *plan.Component
	// told has, for each spout executor that feeds the bolt, the round that it was last told of.
	told map[int]uint64

	mu sync.Mutex
	// recent and old are two generations of the splits that have had records. A checkpoint ends one too. Forgetting a
	// split loses nothing, since its source has had the sample.
	recent, old map[host.SplitID]*sampled
	// last is the one in recent that had the last record, or nil.
	last *sampled
	// changed lists those that have had records since the last Report.
	changed []*sampled
}

type sampled struct {
	*watermark.Sampler
	split   host.SplitID
	changed bool
}

func newFinder(p *plan.Plan, c *plan.Component) *Finder {
	f := &Finder{plan: p, component: c, told: map[int]uint64{}, recent: map[host.SplitID]*sampled{}}
	for _, spout := range c.Spouts {
		if slices.Contains(p.ComponentOf[spout].Feeds, slices.Index(p.TimeBolts, c)) {
			f.told[spout] = 0
		}
	}
	return f
}

// Observe takes the time in one field of an emit. One that has no time there still shows that its split is not silent.
func (f *Finder) Observe(origin host.Origin, values []byte, field int, nowMillis int64) {
	if origin.Split == 0 {
		return
	}
	at, ok := timeOf(values, field)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last == nil || f.last.split != origin.Split {
		f.last = f.sampledOf(origin.Split)
	}
	if !f.last.changed {
		f.last.changed = true
		f.changed = append(f.changed, f.last)
	}
	if ok {
		f.last.Observe(watermark.Record{Seq: origin.Seq, Time: at}, nowMillis)
	}
}

// sampledOf returns a split of the recent generation. Like age, it needs the lock.
func (f *Finder) sampledOf(split host.SplitID) *sampled {
	if s := f.recent[split]; s != nil {
		return s
	}
	s := f.old[split]
	delete(f.old, split)
	if s == nil {
		s = &sampled{Sampler: watermark.NewSampler(time.Duration(f.component.EventTime.Lag).Milliseconds()), split: split}
	}
	if len(f.recent) == maxSampled {
		f.age()
	}
	f.recent[split] = s
	return s
}

func (f *Finder) age() { f.old, f.recent, f.last = f.recent, map[host.SplitID]*sampled{}, nil }

// Report calls send with a Samples frame's argument and body, for each executor upstream that there is news for. passed
// has the rounds whose tuples were all done with before the call.
func (f *Finder) Report(passed *watermark.Marks, send func(executor int, round uint64, body []byte)) {
	news := f.takeChanged()
	for spout, told := range f.told {
		if passed.Round(spout) != told && news[spout] == nil {
			news[spout] = []frame.SplitSample{}
		}
		f.told[spout] = passed.Round(spout)
	}
	for _, executor := range slices.Sorted(maps.Keys(news)) {
		samples := news[executor]
		for ; len(samples) > samplesPerFrame; samples = samples[samplesPerFrame:] {
			send(executor, 0, frame.AppendSamples(nil, samples[:samplesPerFrame]))
		}
		send(executor, passed.Round(executor), frame.AppendSamples(nil, samples))
	}
}

// takeChanged returns the samples by executor.
func (f *Finder) takeChanged() map[int][]frame.SplitSample {
	f.mu.Lock()
	defer f.mu.Unlock()
	news := map[int][]frame.SplitSample{}
	for _, s := range f.changed {
		s.changed = false
		if executor, ok := f.plan.ExecutorOf(s.split.Task()); ok {
			news[executor] = append(news[executor], frame.SplitSample{Split: s.split, Sample: s.Sample})
		}
	}
	clear(f.changed)
	f.changed = f.changed[:0]
	return news
}

// save returns the last times of the splits that are furthest ahead. Their sources passed the barrier before the bolt
// did, and so may have saved less.
func (f *Finder) save() (times []manifest.SourceTimes) {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := slices.AppendSeq(slices.Collect(maps.Values(f.recent)), maps.Values(f.old))
	f.age()
	slices.SortFunc(all, func(a, b *sampled) int {
		return cmp.Or(cmp.Compare(b.Latest().Time, a.Latest().Time), cmp.Compare(a.split, b.split))
	})
	for _, s := range all[:min(len(all), max(1, watermark.MaxSaved/len(f.component.Executors)))] {
		if executor, ok := f.plan.ExecutorOf(s.split.Task()); ok && s.Latest().Seq != 0 {
			source := identityOf(f.plan.ComponentOf[executor], s.split.Task(), f.component.ID)
			source.Found = []manifest.FoundTime{{Key: s.split.Key(), Seq: s.Latest().Seq, Time: s.Latest().Time}}
			times = append(times, source)
		}
	}
	return times
}
