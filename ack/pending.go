package ack

import "time"

// sweepsPerTimeout sets the precision of timeouts: a tree expires at most an eighth late.
const sweepsPerTimeout = 8

// keptValues is the largest buffer that a free slot keeps for its next record.
const keptValues = 512

type slot struct {
	root Root
	// shared says that it is acked with the tree that it shares.
	live, shared bool
	// startSweep is the sweep count when the tree was emitted or last extended.
	startSweep uint32
	round      uint32
	Record
}

// pending is the table of trees in flight, indexed by the slot number in their roots.
//
// It measures age in sweeps, each at least an eighth of the timeout after the last. So a process that
// was paused, or a spout that blocked, does not wake to find that everything has expired.
type pending struct {
	slots []slot
	// next is where the search for a free slot goes on. Taking them in turn keeps memory access sequential, here and at the acker.
	next, count int

	acker, spout int
	generation   uint32

	sweeps    uint32
	nextSweep time.Time
	// oldestAcked has, for each recent sweep interval, the greatest age of a tree acked in it, plus one.
	oldestAcked [sweepsPerTimeout / 2]uint32
}

func (p *pending) add() *slot {
	if spare := len(p.slots) - p.count; spare <= p.count/4 {
		p.next = len(p.slots)
		p.slots = append(p.slots, slot{})
	}
	for p.next == len(p.slots) || p.slots[p.next].live {
		p.next++
		if p.next >= len(p.slots) {
			p.next = 0
		}
	}
	i := p.next
	s := &p.slots[i]
	// Generation zero is skipped so that no root is zero.
	p.generation = max(1, (p.generation+1)&generationMask)
	s.root = makeRoot(p.acker, p.spout, i, p.generation)
	s.live, s.shared, s.startSweep = true, false, p.sweeps
	p.count++
	return s
}

func (p *pending) get(root Root) *slot {
	if i := root.slot(); i < len(p.slots) && p.slots[i].root == root.Own() && p.slots[i].live {
		return &p.slots[i]
	}
	return nil
}

func (p *pending) remove(s *slot) {
	values := s.Values[:0]
	if cap(values) > keptValues {
		values = nil
	}
	s.live, s.Record = false, Record{Values: values}
	p.count--
}

func (p *pending) noteAck(s *slot) { p.oldestAcked[0] = max(p.oldestAcked[0], p.sweeps-s.startSweep+1) }

// sweep returns the trees that have expired. One that is past the timeout is kept while trees at
// least as old are still being acked: it is then in a queue that moves, and a replay would only
// lengthen that queue. Those are listed once in each timeout.
func (p *pending) sweep(now time.Time, timeout time.Duration) (expired, kept []Root) {
	p.nextSweep = now.Add(timeout / sweepsPerTimeout)
	p.sweeps++
	var moving uint32
	for since, age := range p.oldestAcked {
		if age > 0 {
			moving = max(moving, age+uint32(since))
		}
	}
	copy(p.oldestAcked[1:], p.oldestAcked[:])
	p.oldestAcked[0] = 0
	for i := range p.slots {
		switch s, age := &p.slots[i], p.sweeps-p.slots[i].startSweep; {
		case !s.live || age <= sweepsPerTimeout:
		case age > moving:
			expired = append(expired, s.root)
		case age%sweepsPerTimeout == 1:
			kept = append(kept, s.root)
		}
	}
	return expired, kept
}
