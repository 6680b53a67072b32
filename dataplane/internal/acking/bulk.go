package acking

import (
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/task"
)

// bulk implements task.BulkClaim. It has one edge for each run of tuples in the same tree, and at first detaches none of
// them from a shared tree. So the other records in those trees wait for it, until it is split or found to be sparse.
type bulk struct {
	hold
	// roots has that of each tuple, unless they are in no tree.
	roots []ack.Root
	edges frame.Edges
	// These belong to the executor. sharedRuns counts the runs in shared trees, and due is when to see whether they are
	// sparse. It is zero unless the bulk is in bolt.bulks.
	sharedRuns int
	due        time.Time

	// mu keeps the executor from detaching the tuples during Ack or Split, which set done.
	mu   sync.Mutex
	done bool
}

// NewBulk returns nil if watermarks have to wait for the held tuples.
func (t *boltTask) NewBulk() task.BulkClaim {
	b := t.bolt
	if b.Epoch.Timed && b.Component.HasReaders {
		return nil
	}
	return &bulk{hold: hold{task: t}, edges: frame.Edges(b.holds.edges.Next())}
}

// Add takes tuples that are each in one tree, or else only tuples that are in none.
func (k *bulk) Add() bool {
	b := k.task.bolt
	roots := b.Cursor.Roots
	if len(roots) > 1 || k.tuples > 0 && len(roots) != min(len(k.roots), 1) {
		return false
	}
	if len(roots) == 1 {
		k.roots = append(k.roots, roots[0])
		if tree := roots[0].Tree(); len(k.acks) == 0 || k.acks[len(k.acks)-1].Root != tree {
			k.startRun(tree)
		}
	}
	b.holds.add(&k.hold, roots)
	k.task.NoteHeld()
	return true
}

func (k *bulk) startRun(tree ack.Root) {
	b, edge := k.task.bolt, k.edges.Next()
	k.acks = append(k.acks, frame.Ack{Root: tree, XOR: edge})
	b.Cursor.XOR ^= edge
	if !tree.Shared() {
		return
	}
	k.sharedRuns++
	if k.due.IsZero() {
		k.due = time.Now().Add(starvedAfter)
		b.bulks = append(b.bulks, k)
	}
}

func (k *bulk) Ack() {
	k.end()
	if k.tuples > 0 {
		k.Release(nil)
		k.task.bolt.Out.Flush()
	}
}

func (k *bulk) Split() []task.Claim {
	k.end()
	k.detach()
	claims := make([]task.Claim, k.tuples)
	for i := range claims {
		h := &hold{task: k.task, group: k.group, tuples: 1}
		claims[i] = h
		if i < k.trees {
			h.trees = 1
		}
		if len(k.acks) > 0 {
			h.acks = append(h.one[:0], k.acks[i])
		}
	}
	return claims
}

func (k *bulk) end() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.done = true
}

// detach puts an edge for each tuple, in its record's own tree, in the place of each run's.
func (k *bulk) detach() {
	own := make([]frame.Ack, len(k.roots))
	var moved []frame.Ack
	run := 0
	for i, root := range k.roots {
		for k.acks[run].Root != root.Tree() {
			run++
		}
		edge := k.edges.Next()
		k.acks[run].XOR ^= edge
		k.roots[i], own[i] = root.Own(), frame.Ack{Root: root.Own(), XOR: edge}
		if root.Shared() {
			moved = append(moved, frame.Ack{Root: root, XOR: edge})
		}
	}
	// The acker must hear of these before the shared tree can complete.
	k.task.bolt.Out.Ack(append(moved, k.acks...)...)
	k.acks = own
}

// detachSparse sees to the bulks that are due, and returns when the next is. One that has only a few records of each
// tree keeps many more waiting, and would soon fill its spouts' windows. For a denser one, widen asks for enough.
func (b *bolt) detachSparse(idle bool, now time.Time) (again time.Time) {
	b.bulks = slices.DeleteFunc(b.bulks, func(k *bulk) bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.done || !idle || now.Before(k.due) {
			return k.done
		}
		if widenBy*k.trees < ack.MaxMember*k.sharedRuns {
			k.detach()
		}
		k.due = time.Time{}
		return true
	})
	if len(b.bulks) == 0 {
		return system.Never
	}
	return b.bulks[0].due
}
