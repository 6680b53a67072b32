package ack

import "time"

const (
	// Records share trees only while shareFrom are in flight, and shareRate finish in a second. A record then
	// waits only a moment for the others in its tree.
	shareFrom = 512
	shareRate = 2000
	// The first so many records share nothing, so that a shuffle divides a short input exactly evenly.
	unsharedAtFirst = 1 << 13
	// After a record is detached, so many get trees of their own, which is cheaper if bolts hold them.
	unsharedAfterDetach = 1 << 20
)

// sharing is a ledger's part in shared trees.
type sharing struct {
	// open is the tree that records are joining, or 0. room more can join it, and most can join the next.
	open       Root
	room, most int
	// unshared counts the records that are still to get trees of their own.
	unshared int
}

// Share says how many records may share a tree. More than one needs a way to the acker and back that loses nothing.
// It also closes the tree that they have been joining, whose spout must then ack the edges that it sent into it.
func (l *Ledger) Share(most int) { l.sharing.most, l.sharing.open = most, 0 }

// join puts a new record in a shared tree, if it should be in one, and returns its root.
func (l *Ledger) join(s *slot) Root {
	sh := &l.sharing
	if sh.unshared > 0 {
		sh.unshared--
		return s.root
	}
	if sh.most <= 1 || !l.window.fast || l.pending.count < shareFrom || l.emitGap > 0 || s.root.Member() == 0 {
		return s.root
	}
	tree := (s.root | sharedFlag).Tree()
	if tree>>generationBits != sh.open>>generationBits || sh.room == 0 {
		sh.open, sh.room = tree, sh.most
	}
	sh.room--
	root := sh.open.WithMember(s.root.Member())
	s.root, s.shared = root.Own(), true
	return root
}

// Complete takes what an acker says of a root, and passes on each record that is thereby finished. A root
// that is not open, because it has failed or is from an earlier process, is ignored.
func (l *Ledger) Complete(root Root, now time.Time, finished func(task int, id any)) {
	switch {
	case !root.Shared():
		if s := l.pending.get(root); s != nil {
			finished(l.ack(s, now))
		}
	case root.Member() != 0:
		if s := l.pending.get(root); s != nil {
			s.shared, l.sharing.unshared = false, unsharedAfterDetach
		}
	default:
		for member := range byte(MaxMember) {
			if s := l.pending.get(root.WithMember(member + 1)); s != nil && s.shared {
				finished(l.ack(s, now))
			}
		}
	}
}

// RetryShared closes an open tree that has timed out, if it is shared, and queues its record for a retry that
// counts as no attempt, since the fault may be another's.
func (l *Ledger) RetryShared(root Root, now time.Time) bool {
	s := l.pending.get(root)
	if s == nil || !s.shared {
		return false
	}
	l.window.left(s.round, false, now)
	l.retryNow(s, now)
	return true
}

// members is the records of one shared tree that have been detached.
type members struct {
	detached [MaxMember + 1]bool
	idle     bool
}

// sharedEdge keeps a detached record's own tree open for as long as the shared one is.
const sharedEdge = 0x9e3779b97f4a7c15

// Ack folds edge ids into a tree, and passes on what the spout is to be told, for Ledger.Complete. The root of
// one member of a shared tree moves an edge from that into the member's own, and so detaches it.
func (a *Acker) Ack(root Root, xor uint64, notify func(Root)) {
	if root.Shared() && root.Member() != 0 {
		a.detach(root, xor)
		root = root.Tree()
	}
	if !a.add(root, xor, false) {
		return
	}
	m := a.detached[root]
	if m == nil {
		notify(root)
		return
	}
	delete(a.detached, root)
	for member, detached := range m.detached {
		if one := root.WithMember(byte(member)); detached {
			notify(one)
			if a.add(one.Own(), sharedEdge, false) {
				notify(one.Own())
			}
		}
	}
	notify(root)
}

// Fail is Ack for a tuple that has failed, which the spout must have been told of first.
func (a *Acker) Fail(root Root, xor uint64, notify func(Root)) {
	if root.Shared() {
		a.Ack(root.Tree(), xor, notify)
	} else {
		a.add(root, xor, true)
	}
}

func (a *Acker) detach(root Root, edge uint64) {
	if a.detached == nil {
		a.detached = map[Root]*members{}
	}
	m := a.detached[root.Tree()]
	if m == nil {
		m = new(members)
		a.detached[root.Tree()] = m
	}
	m.idle = false
	if !m.detached[root.Member()] {
		m.detached[root.Member()] = true
		edge ^= sharedEdge
	}
	a.add(root.Own(), edge, false)
}
