package dataplane

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
)

// holds is what an executor knows of the tuples that its tasks hold, where there are no checkpoints.
// It keeps counts and not the tuples,
// so one that a bolt forgets is collected. All of it is under the outbox's lock.
type holds struct {
	bolt  *bolt
	edges frame.Edges
	// groups is oldest first.
	groups []*holdGroup

	// trees is about how many trees are held open, and lastRoot is the latest. asked is the number at
	// which their spouts were last asked for more. Every settled tuple clears quietSince.
	trees, asked int
	lastRoot     ack.Root
	spouts       map[int]bool
	quietSince   time.Time

	untracked     int
	lastUntracked time.Time
}

// holdGroup counts the tuples that were held, or extended, at about the same time.
type holdGroup struct {
	since time.Time
	all   int
}

// claim is an edge of one tree, and those of the tuples anchored to it.
type claim struct {
	root ack.Root
	xor  uint64
}

// hold implements host.Anchor.
type hold struct {
	task   *boltTask
	claims []claim
	one    [1]claim
	// group is nil once the tuple is settled.
	group *holdGroup
	// newTree says that it counts in holds.trees.
	newTree bool
	// mistake turns an ack into a fail, after an emit anchored to the tuple could not be sent.
	mistake error
}

func newHolds(b *bolt) holds {
	return holds{bolt: b, edges: frame.Edges(rand.Uint64()), spouts: map[int]bool{}}
}

// add holds the current tuple. The hold is a new edge in the tuple's trees, as if the tuple had emitted
// a child, so the tuple itself is acked like any other. It keeps no other record waiting in a shared tree.
func (hs *holds) add(t *boltTask) *hold {
	b := hs.bolt
	h := &hold{task: t}
	h.claims = h.one[:0]
	now := time.Now()
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	if roots := b.cursor.Roots; len(roots) > 0 {
		edge := hs.edges.Next()
		b.cursor.XOR ^= edge
		for _, root := range roots {
			h.claims = append(h.claims, claim{root.Own(), edge})
			if root.Shared() {
				b.acks.ack(root, edge)
			}
		}
		if roots[0] != hs.lastRoot {
			hs.lastRoot, h.newTree = roots[0], true
			hs.trees++
			for _, root := range roots {
				hs.spouts[root.Spout()] = true
			}
		}
	}
	hs.join(h, now)
	return h
}

func (hs *holds) join(h *hold, now time.Time) {
	if n := len(hs.groups); n == 0 || hs.groups[n-1].all == 0 || now.Sub(hs.groups[n-1].since) > hs.bolt.run.timeout/8 {
		hs.prune(now)
		hs.groups = append(hs.groups, &holdGroup{since: now})
	}
	h.group = hs.groups[len(hs.groups)-1]
	h.count(1)
	if len(h.claims) == 0 {
		hs.lastUntracked = now
	}
}

// prune drops the groups that are empty, and those whose trees timed out long ago.
func (hs *holds) prune(now time.Time) {
	hs.groups = slices.DeleteFunc(hs.groups, func(g *holdGroup) bool {
		return g.all == 0 || now.Sub(g.since) > ackerMemory*hs.bolt.run.timeout
	})
}

func (h *hold) count(n int) {
	h.group.all += n
	if len(h.claims) == 0 {
		h.task.bolt.holds.untracked += n
	}
}

func (h *hold) condemn(mistake error) {
	h.task.bolt.out.mu.Lock()
	defer h.task.bolt.out.mu.Unlock()
	h.mistake = mistake
}

// Settle implements host.Anchor.
func (h *hold) Settle(cause error) error {
	t, b := h.task, h.task.bolt
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	if cause == nil {
		cause = h.mistake
	}
	var f ack.Failure
	if cause != nil && h.group != nil {
		b.out.mu.Unlock()
		f = t.failure(cause)
		b.out.mu.Lock()
	}
	if h.group == nil {
		return host.ErrSettled
	}
	h.count(-1)
	if len(h.claims) == 0 && b.holds.untracked == 0 {
		b.in.bell.Ring()
	}
	h.group, b.holds.quietSince = nil, time.Time{}
	if h.newTree {
		b.holds.trees--
		b.holds.asked = min(b.holds.asked, b.holds.trees)
	}
	if cause != nil {
		t.count(&f)
	} else {
		t.unacked--
	}
	for _, c := range h.claims {
		if cause != nil {
			b.acks.fail(c.root, c.xor, f)
		} else {
			b.acks.ack(c.root, c.xor)
		}
	}
	return nil
}

// Extend implements host.Anchor.
func (h *hold) Extend() {
	b := h.task.bolt
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	if h.group == nil {
		return
	}
	h.count(-1)
	b.holds.join(h, time.Now())
	for _, c := range h.claims {
		b.acks.extend(c.root)
	}
}

// starvedAfter is how long an executor must sit on its held tuples before it asks for more.
const starvedAfter = 20 * time.Millisecond

// askForMore is called when the executor runs out of input, and returns when to call it again. A bolt
// that holds tuples until it has a batch may be waiting for spouts that are waiting for acks, so they
// are told to allow more. One that is working through what it holds asks for nothing.
func (hs *holds) askForMore() time.Time {
	b := hs.bolt
	if hs.lastRoot == 0 { // only this goroutine writes it
		return time.Time{}
	}
	behind := false
	for _, t := range b.bolts {
		if queuer, ok := t.code.(topology.Queuer); ok {
			t.tell(func() { behind = behind || queuer.Behind() })
		}
	}
	now := time.Now()
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	if hs.trees <= hs.asked {
		return time.Time{}
	}
	if hs.quietSince.IsZero() || behind {
		hs.quietSince = now
	}
	if due := hs.quietSince.Add(starvedAfter); now.Before(due) {
		return due
	}
	hs.asked, hs.quietSince = hs.trees, time.Time{}
	for spout := range hs.spouts {
		b.out.tell(frame.Widen, uint16(spout), uint64(4*hs.trees*len(b.component.executors)), nil)
	}
	return time.Time{}
}

// awaitUntracked says whether the ending must wait for held tuples that are in no tree, and so have no
// spout waiting for them, and until when. They get a message timeout.
func (hs *holds) awaitUntracked(now time.Time) (until time.Time, wait bool) {
	b := hs.bolt
	b.out.mu.Lock()
	left, until := hs.untracked, hs.lastUntracked.Add(b.run.timeout)
	b.out.mu.Unlock()
	if left == 0 || now.Before(until) {
		return until, left > 0
	}
	b.bolts[0].Report(fmt.Errorf("%s still holds %d untracked tuples after the message timeout", b.Component, left))
	return time.Time{}, false
}

// figures needs the outbox's lock.
func (hs *holds) figures(now time.Time) (held int, oldest time.Duration) {
	hs.prune(now)
	for _, g := range hs.groups {
		held += g.all
		oldest = max(oldest, now.Sub(g.since))
	}
	return held, oldest
}
