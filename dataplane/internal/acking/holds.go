package acking

import (
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
)

// hold implements task.Claim.
type hold struct {
	task *boltTask
	// acks has, for each of its trees, its own edge and those of the tuples anchored to it.
	acks []frame.Ack
	one  [1]frame.Ack
	// These are under the lock of holds. tuples is 1 except in a bulk, and trees is its part of holds.trees.
	group         *holdGroup
	tuples, trees int
	// pin is nil if no watermark has to wait for it.
	pin *pin
}

func (h *hold) Release(cause error) {
	t, b := h.task, h.task.bolt
	if cause == nil {
		t.AddUnacked(-int64(h.tuples))
		b.Out.Ack(h.acks...)
	} else {
		failure := t.Failed(cause)
		for _, a := range h.acks {
			b.fail(a.Root, a.XOR, failure)
		}
	}
	lastUntracked := b.holds.remove(h)
	unpinned := h.pin != nil && b.pins.remove(h.pin)
	if lastUntracked || unpinned && b.HeldBack() {
		b.In.Bell.Ring()
	}
}

func (h *hold) Extend() {
	b := h.task.bolt
	now := time.Now()
	b.holds.renew(h, now)
	if h.pin != nil {
		b.pins.renew(h.pin, now)
	}
	for _, a := range h.acks {
		tellAcker(b.Executor, frame.Extend, a.Root, nil)
	}
	if b.executing.Load() == h {
		for _, spout := range b.Component.Spouts {
			b.Out.Tell(frame.Extend, spout, 0, nil)
		}
	}
}

// holds is what an executor knows of the tuples that its tasks hold. It keeps counts and not the tuples, so one that
// a bolt forgets is collected.
type holds struct {
	timeout time.Duration
	// These belong to the executor. lastRoot is that of the latest hold, and spouts has the spouts of them all.
	edges    frame.Edges
	lastRoot ack.Root
	spouts   []int

	mu sync.Mutex
	// groups is oldest first.
	groups []*holdGroup
	// trees is about how many trees are held open. asked is the number at which their spouts were last asked for
	// more. Every settled tuple clears quietSince.
	trees, asked int
	quietSince   time.Time
	// untracked counts the held tuples that are in no tree.
	untracked     int
	lastUntracked time.Time
}

// holdGroup counts the tuples that were held, or extended, at about the same time.
type holdGroup struct {
	since time.Time
	count int
}

// add counts one more tuple for a hold, which has its acks.
func (hs *holds) add(h *hold, roots []ack.Root) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if h.group == nil {
		hs.join(h, time.Now())
	}
	h.tuples++
	h.group.count++
	if len(roots) == 0 {
		hs.untracked++
	} else if roots[0] != hs.lastRoot {
		hs.lastRoot = roots[0]
		hs.trees++
		h.trees++
		for _, root := range roots {
			if !slices.Contains(hs.spouts, root.Spout()) {
				hs.spouts = append(hs.spouts, root.Spout())
			}
		}
	}
}

func (hs *holds) renew(h *hold, now time.Time) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.group.count -= h.tuples
	hs.join(h, now)
	h.group.count += h.tuples
}

// remove reports whether the tuple was the last untracked one.
func (hs *holds) remove(h *hold) bool {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h.group.count -= h.tuples
	hs.quietSince = time.Time{}
	hs.trees -= h.trees
	hs.asked = min(hs.asked, hs.trees)
	if len(h.acks) > 0 {
		return false
	}
	hs.untracked -= h.tuples
	return hs.untracked == 0
}

func (hs *holds) join(h *hold, now time.Time) {
	if n := len(hs.groups); n == 0 || hs.groups[n-1].count == 0 || now.Sub(hs.groups[n-1].since) > hs.timeout/8 {
		hs.prune(now)
		hs.groups = append(hs.groups, &holdGroup{since: now})
	}
	h.group = hs.groups[len(hs.groups)-1]
	if len(h.acks) == 0 {
		hs.lastUntracked = now
	}
}

// prune drops the groups that are empty, and those whose trees timed out long ago.
func (hs *holds) prune(now time.Time) {
	hs.groups = slices.DeleteFunc(hs.groups, func(g *holdGroup) bool {
		return g.count == 0 || now.Sub(g.since) > ackerMemory*hs.timeout
	})
}

// starvedAfter is how long an executor must sit on its held tuples before it asks for more.
const starvedAfter = 20 * time.Millisecond

// starved is asked when the executor has no input. It returns the number of trees held open, if that has grown and
// none has been settled for a while. Otherwise it returns 0, and when to ask again.
func (hs *holds) starved(behind bool, now time.Time) (trees int, again time.Time) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.trees <= hs.asked {
		return 0, system.Never
	}
	if hs.quietSince.IsZero() || behind {
		hs.quietSince = now
	}
	if due := hs.quietSince.Add(starvedAfter); now.Before(due) {
		return 0, due
	}
	hs.asked = hs.trees
	hs.quietSince = time.Time{}
	return hs.trees, system.Never
}

func (hs *holds) untrackedUntil() (left int, deadline time.Time) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.untracked, hs.lastUntracked.Add(hs.timeout)
}

func (hs *holds) measure(now time.Time) (held int, oldest time.Duration) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.prune(now)
	for _, g := range hs.groups {
		held += g.count
		oldest = max(oldest, now.Sub(g.since))
	}
	return held, oldest
}
