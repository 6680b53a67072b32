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
	// pages has the slots, of which size have been used. It grows without moving them.
	pages []*page
	size  int
	// next is where the search for a free slot goes on. Taking them in turn keeps memory access sequential, here and at the acker.
	next, count int

	acker, spout int
	generation   uint32

	sweeps    uint32
	nextSweep time.Time
	// oldestAcked has, for each recent sweep interval, the greatest age of a tree acked in it, plus one.
	oldestAcked [sweepsPerTimeout / 2]uint32
}

// A page has its slots' first buffers too, which leaves the garbage collector less to follow.
const (
	pageSize    = 128
	firstValues = 80
)

type page [pageSize]slot

func (p *pending) at(i int) *slot { return &p.pages[uint(i)/pageSize][uint(i)%pageSize] }

func (p *pending) grow() {
	if p.size%pageSize == 0 {
		slots, values := new(page), make([]byte, pageSize*firstValues)
		for i := range slots {
			slots[i].Values = values[i*firstValues:][:0:firstValues]
		}
		p.pages = append(p.pages, slots)
	}
	p.size++
}

// live yields the slots that are in use. They may be removed meanwhile.
func (p *pending) live(yield func(*slot) bool) {
	for i := range p.size {
		if s := p.at(i); s.live && !yield(s) {
			return
		}
	}
}

func (p *pending) add() *slot {
	if spare := p.size - p.count; spare <= p.count/4 {
		p.next = p.size
		p.grow()
	}
	for p.next == p.size || p.at(p.next).live {
		p.next++
		if p.next >= p.size {
			p.next = 0
		}
	}
	i := p.next
	s := p.at(i)
	// Generation zero is skipped so that no root is zero.
	p.generation = max(1, (p.generation+1)&generationMask)
	s.root = makeRoot(p.acker, p.spout, i, p.generation)
	s.live, s.shared, s.startSweep = true, false, p.sweeps
	p.count++
	return s
}

func (p *pending) get(root Root) *slot {
	if root.slot() >= p.size {
		return nil
	}
	if s := p.at(root.slot()); s.root == root.Own() && s.live {
		return s
	}
	return nil
}

func (p *pending) remove(s *slot) {
	values := s.Values[:0]
	s.Record = Record{}
	if cap(values) <= keptValues {
		s.Values = values
	}
	s.live = false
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
	for s := range p.live {
		switch age := p.sweeps - s.startSweep; {
		case age <= sweepsPerTimeout:
		case age > moving:
			expired = append(expired, s.root)
		case age%sweepsPerTimeout == 1:
			kept = append(kept, s.root)
		}
	}
	return expired, kept
}
