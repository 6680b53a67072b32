package measure

import (
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/metrics"
)

const (
	// Records are stamped about once in stampEvery, but at least one in maxStride is.
	stampEvery = time.Millisecond
	maxStride  = 256
	weightBits = 9
)

// Stamp is when a record was emitted, and how many records it stands for. It is never zero.
type Stamp uint64

func (s Stamp) at() time.Duration { return time.Duration(s>>weightBits) * time.Microsecond }
func (s Stamp) weight() uint64    { return uint64(s) & (1<<weightBits - 1) }

// Latencies times a sample of a spout's records, so that most need no reading of the clock. Only Take is for other goroutines.
type Latencies struct {
	// skip counts the records before the next stamp, and stride those between two.
	skip, stride int
	last         time.Duration
	counts       [metrics.Buckets]atomic.Uint64
}

// Due counts a record, and reports whether it is to get a Stamp.
func (l *Latencies) Due() bool {
	l.skip--
	return l.skip < 0
}

// Stamp returns the stamp of a record that is Due.
func (l *Latencies) Stamp(now time.Duration) Stamp {
	switch gap := now - l.last; {
	case gap < stampEvery/2:
		l.stride *= 2
	case gap > 2*stampEvery:
		l.stride /= 2
	}
	l.stride = min(max(l.stride, 1), maxStride)
	l.skip, l.last = l.stride-1, now
	return Stamp(now/time.Microsecond)<<weightBits | Stamp(l.stride)
}

// ResetIfIdle makes the next record Due if none has been for a while, so that a spout which slows down is still sampled.
func (l *Latencies) ResetIfIdle(now time.Duration) {
	if now-l.last > 50*stampEvery {
		l.skip, l.stride = 0, 0
	}
}

// Finish counts a stamped record that is done with.
func (l *Latencies) Finish(s Stamp, now time.Duration) {
	l.counts[metrics.Bucket(now-s.at())].Add(s.weight())
}

// FinishAll counts records that are done with together.
func (l *Latencies) FinishAll(c *Cohort, now time.Duration) {
	for _, g := range c.groups {
		l.counts[metrics.Bucket(now-g.first-(g.last-g.first)/2)].Add(g.weight)
	}
}

// Take returns what has been counted since the last call, or nil.
func (l *Latencies) Take() (h metrics.Histogram) {
	for bucket := range l.counts {
		if l.counts[bucket].Load() == 0 {
			continue
		}
		if h == nil {
			h = metrics.Histogram{}
		}
		h[bucket] = l.counts[bucket].Swap(0)
	}
	return h
}

// maxGroups bounds a Cohort, however long it waits.
const maxGroups = 64

// Cohort holds the stamps of records that wait for one checkpoint.
type Cohort struct {
	groups []group
	// width is the time that one group may cover.
	width time.Duration
}

type group struct {
	first, last time.Duration
	weight      uint64
}

// Add takes stamps in the order of their times.
func (c *Cohort) Add(s Stamp) {
	c.add(group{s.at(), s.at(), s.weight()})
	if len(c.groups) < maxGroups {
		return
	}
	fine := c.groups
	c.groups, c.width = fine[:0], (s.at()-fine[0].first)/(maxGroups/4)+1
	for _, g := range fine {
		c.add(g)
	}
}

func (c *Cohort) add(g group) {
	if n := len(c.groups); n > 0 && g.last-c.groups[n-1].first <= c.width {
		c.groups[n-1].last = g.last
		c.groups[n-1].weight += g.weight
	} else {
		c.groups = append(c.groups, g)
	}
}
