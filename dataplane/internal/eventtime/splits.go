package eventtime

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

const (
	defaultIdle = topology.Duration(5 * time.Second)
	// Past maxSplits, a task forgets its idle splits.
	maxSplits = 1 << 16
	// maxName bounds a split's name in the status.
	maxName = 200
)

// split is one of a task's. It has no name if it is the whole task.
type split struct {
	_ cpu.CacheLinePad
	*watermark.Split
	name string
	key  uint64
	// resting says that the task has nothing to read in it.
	resting bool
	silence silence
	pacing  pacing
	_       cpu.CacheLinePad
}

func keyOf(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64() & (1<<host.SplitKeyBits - 1)
}

func (p *split) wake() {
	p.resting = false
	if !p.silence.confirmed {
		p.MarkActive()
	}
}

func (p *split) rest(now time.Time) {
	p.resting = true
	p.MarkIdle(now.UnixMilli())
}

// splits follows the event time of one component in the splits of one task: the component's own, or one upstream.
type splits struct {
	task     int
	settings topology.EventTime
	// readersAt is the watermark that the component's readers had at the checkpoint.
	readersAt int64
	// whole stands for the task, until that names a split. others has the rest, oldest first, and byKey has all.
	whole, current *split
	others         []*split
	byKey          map[uint64]*split
	// named has those that the task has named since it opened. One that is restored may never be, as for a file with
	// nothing new, so it goes idle at unnamedIdleAt.
	named         map[string]*split
	unnamedIdleAt time.Time
	// inherited has, by key, the splits of all the old tasks, if their number has changed.
	inherited map[uint64][]manifest.SplitTime
}

func newSplits(task int, settings topology.EventTime, readersAt int64) *splits {
	s := &splits{task: task, settings: settings, readersAt: readersAt, byKey: map[uint64]*split{}, named: map[string]*split{}}
	s.settings.Idle = cmp.Or(s.settings.Idle, defaultIdle)
	s.whole = s.newSplit(keyOf(""))
	s.current = s.whole
	return s
}

func (s *splits) idleAfter() time.Duration { return time.Duration(s.settings.Idle) }

func (s *splits) newSplit(key uint64) *split {
	p := &split{Split: watermark.NewSplit(time.Duration(s.settings.Lag).Milliseconds(), s.readersAt), key: key}
	s.byKey[key] = p
	return p
}

// withKey returns a split, which is idle if it is new to the task. Only its key is known until the caller names it.
func (s *splits) withKey(key uint64, now time.Time) *split {
	if p := s.byKey[key]; p != nil {
		return p
	}
	if len(s.byKey)%maxSplits == 0 {
		s.forgetResting()
	}
	p := s.newSplit(key)
	p.name = "a split from the last checkpoint"
	for _, old := range s.inherited[key] {
		p.Inherit(old, now.UnixMilli())
	}
	p.rest(now)
	s.others = append(s.others, p)
	return p
}

// forgetResting keeps the one that is furthest ahead, which sets the watermark once all are idle.
func (s *splits) forgetResting() {
	furthest := slices.MaxFunc(s.others, func(a, b *split) int { return cmp.Compare(a.Mark(false, 0).Time, b.Mark(false, 0).Time) })
	s.others = slices.DeleteFunc(s.others, func(p *split) bool {
		forget := p.resting && p != furthest
		if forget {
			delete(s.byKey, p.key)
			delete(s.named, p.name)
		}
		return forget
	})
}

// withName may be called for every record, so it reads the clock only for a new split.
func (s *splits) withName(name string, now func() time.Time) *split {
	p := s.named[name]
	if p == nil {
		p = s.withKey(keyOf(name), now())
		p.name, s.named[name] = name, p
	}
	return p
}

// all yields the splits that have a say in the task's watermark. Its loop must not break.
func (s *splits) all(yield func(*split) bool) {
	if len(s.named) == 0 || s.named[""] != nil {
		yield(s.whole)
	}
	for _, p := range s.others {
		yield(p)
	}
}

func (s *splits) polled(idleSince, now time.Time) {
	s.restUnnamed(now)
	switch {
	case len(s.named) > 0:
	case idleSince.IsZero():
		s.whole.wake()
	case now.Sub(idleSince) >= s.idleAfter():
		s.whole.rest(now)
	}
}

func (s *splits) restUnnamed(now time.Time) {
	if s.unnamedIdleAt.IsZero() {
		s.unnamedIdleAt = now.Add(s.idleAfter())
	}
	if now.Before(s.unnamedIdleAt) {
		return
	}
	for _, p := range s.others {
		if s.named[p.name] != p {
			p.rest(now)
		}
	}
	s.unnamedIdleAt = topology.EndOfTime
}

func (s *splits) skip(pause time.Duration) {
	if !s.unnamedIdleAt.IsZero() {
		s.unnamedIdleAt = s.unnamedIdleAt.Add(pause)
	}
	for p := range s.all {
		p.Skip(pause.Milliseconds())
	}
}

// least returns the progress of some tasks together. There must be at least one.
func least(tasks iter.Seq[*splits], now time.Time) watermark.Progress {
	type place struct {
		task  int
		split *split
	}
	millis, ahead := now.UnixMilli(), state.Never
	mark, behind := watermark.Least(func(yield func(place, watermark.Mark) bool) {
		for s := range tasks {
			for p := range s.all {
				m := p.Mark(s.settings.FollowClock, millis)
				ahead = max(ahead, m.Time)
				yield(place{s.task, p}, m)
			}
		}
	})
	return watermark.Progress{Mark: mark, Behind: splitLabel(behind.task, behind.split), Ahead: ahead}
}

// splitLabel is what the status calls a split, which may be nil.
func splitLabel(task int, p *split) string {
	switch {
	case p == nil || p.name == "":
		return fmt.Sprint("task ", task)
	case len(p.name) > maxName:
		// The end of a path says more than its start.
		return "…" + strings.ToValidUTF8(p.name[len(p.name)-maxName:], "")
	}
	return p.name
}
