package aligned

import (
	"slices"
	"testing"

	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/frame"
	"pgregory.net/rapid"
)

// aligner is a bolt executor that does nothing but align, with its senders and the coordinator.
type aligner struct {
	alignment
	queue []exchange.Arrival
	// triggered is the latest checkpoint, and open says that it is neither captured nor given up. The bolt hears of an
	// abort only later, in aborted.
	triggered, givenUp, aborted uint64
	open                        bool
	// These are by sender. Tuples and markers are numbered together, and cut counts the tuples before its latest barrier.
	barrierSent, numbered, cut []uint64
	sent, handled              [][]frame.Header
}

func (m *aligner) send(sender int, kind frame.Kind, arg uint64) {
	h := frame.Header{Kind: kind, From: uint16(sender), Arg: arg}
	m.queue = append(m.queue, exchange.Arrival{Frame: &frame.Frame{Header: h}})
	if kind != frame.Barrier {
		m.sent[sender] = append(m.sent[sender], h)
	}
}

func (m *aligner) sendBarrier(sender int) {
	if m.barrierSent[sender] < m.triggered {
		m.barrierSent[sender] = m.triggered
		m.cut[sender] = uint64(len(tuplesOf(m.sent[sender])))
		m.send(sender, frame.Barrier, m.triggered)
	}
}

func (m *aligner) trigger() {
	if !m.open {
		m.triggered++
		m.open = true
	}
}

// receive is as bolt.Receive.
func (m *aligner) receive() {
	if len(m.queue) == 0 {
		return
	}
	a := m.queue[0]
	m.queue = m.queue[1:]
	switch sender := int(a.From); {
	case m.setAside(a, sender):
	case a.Kind == frame.Barrier:
		m.queue = append(m.barrier(sender, a.Arg, m.aborted), m.queue...)
	default:
		m.handled[sender] = append(m.handled[sender], a.Header)
	}
}

// endTurn is as bolt.EndTurn.
func (m *aligner) endTurn(t *rapid.T) {
	if m.id == 0 || m.id > m.aborted && !m.complete() {
		return
	}
	if m.id == m.triggered && m.open {
		for sender, handled := range m.handled {
			if n := uint64(len(tuplesOf(handled))); m.barrierSent[sender] != m.id || n != m.cut[sender] {
				t.Fatalf("checkpoint %d has %d tuples of sender %d, whose barrier %d came after %d", m.id, n, sender, m.barrierSent[sender], m.cut[sender])
			}
		}
		m.open = false
	}
	m.queue = append(m.release(), m.queue...)
}

func (m *aligner) drain(t *rapid.T) {
	for m.endTurn(t); len(m.queue) > 0; m.endTurn(t) {
		m.receive()
	}
}

func tuplesOf(frames []frame.Header) []frame.Header {
	return slices.DeleteFunc(slices.Clone(frames), func(h frame.Header) bool { return h.Kind != frame.Tuples })
}

func TestAlignmentCutsEachInputAtItsBarrierAndLosesNothingThroughAborts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 4).Draw(t, "senders")
		m := &aligner{
			alignment: newAlignment(n), barrierSent: make([]uint64, n), numbered: make([]uint64, n), cut: make([]uint64, n),
			sent: make([][]frame.Header, n), handled: make([][]frame.Header, n),
		}
		senders := rapid.IntRange(0, n-1)
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				sender := senders.Draw(t, "sender")
				for _, kind := range rapid.SliceOfN(rapid.SampledFrom([]frame.Kind{frame.Tuples, frame.Marker}), 1, 3).Draw(t, "kinds") {
					m.numbered[sender]++
					m.send(sender, kind, m.numbered[sender])
				}
			},
			"barrier": func(t *rapid.T) {
				m.trigger()
				m.sendBarrier(senders.Draw(t, "sender"))
			},
			"give up": func(*rapid.T) {
				if m.open {
					m.givenUp, m.open = m.triggered, false
				}
			},
			"hear of it": func(*rapid.T) { m.aborted = m.givenUp },
			"receive":    func(*rapid.T) { m.receive() },
			"end turn":   m.endTurn,
			"drain":      m.drain,
		})

		// Whatever came before, a checkpoint that every sender takes part in is captured.
		m.trigger()
		for sender := range n {
			m.sendBarrier(sender)
		}
		m.drain(t)
		if m.open {
			t.Fatalf("checkpoint %d was never captured: %+v", m.triggered, m.alignment)
		}
		for sender, sent := range m.sent {
			handled := m.handled[sender]
			// A marker may be left out only for one that follows it.
			if !slices.Equal(tuplesOf(handled), tuplesOf(sent)) || len(sent) > 0 && handled[len(handled)-1] != sent[len(sent)-1] {
				t.Fatalf("sender %d sent %v, and the bolt had %v", sender, sent, handled)
			}
		}
	})
}
