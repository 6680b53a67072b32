package acking

import (
	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/task"
)

// bulk implements task.BulkClaim. It has one edge for each run of tuples in the same tree, and detaches none of them
// from a shared tree until it is split. So a record may wait for the others in its tree, but only until the bolt
// extends or settles any one of them.
type bulk struct {
	hold
	// roots has that of each tuple, unless they are in no tree.
	roots []ack.Root
	edges frame.Edges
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
			edge := k.edges.Next()
			k.acks = append(k.acks, frame.Ack{Root: tree, XOR: edge})
			b.Cursor.XOR ^= edge
		}
	}
	b.holds.add(&k.hold, roots)
	k.task.NoteHeld()
	return true
}

func (k *bulk) Ack() {
	if k.tuples > 0 {
		k.Release(nil)
		k.task.bolt.Out.Flush()
	}
}

// Split puts an edge for each tuple in the place of each run's.
func (k *bulk) Split() []task.Claim {
	claims := make([]task.Claim, k.tuples)
	var detached []frame.Ack
	run := 0
	for i := range claims {
		h := &hold{task: k.task, group: k.group, tuples: 1}
		claims[i] = h
		if i < k.trees {
			h.trees = 1
		}
		if len(k.roots) == 0 {
			continue
		}
		root, edge := k.roots[i], k.edges.Next()
		if k.acks[run].Root != root.Tree() {
			run++
		}
		k.acks[run].XOR ^= edge
		h.acks = append(h.one[:0], frame.Ack{Root: root.Own(), XOR: edge})
		if root.Shared() {
			detached = append(detached, frame.Ack{Root: root, XOR: edge})
		}
	}
	// The acker must hear of these before the shared tree can complete.
	k.task.bolt.Out.Ack(append(detached, k.acks...)...)
	return claims
}
