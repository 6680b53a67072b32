package kafka

import (
	"fmt"

	"github.com/galestream/gale/topology"
)

// move is a change that the state of a partition's log calls for. It applies if the cursor has not moved meanwhile.
type move struct {
	from, to cursor
	losses   []loss
}

func (m move) appliesTo(c cursor) bool {
	return c.next == m.from.next && c.epoch == m.from.epoch && c.located == m.from.located
}

// loss is something that the status must tell. If counter is set, it grows by a number of offsets.
type loss struct {
	text    string
	counter string
	offsets int64
}

func (l loss) report(task topology.Task, split string) {
	if l.counter != "" {
		task.Counter(l.counter).Add(l.offsets)
	}
	task.Report(fmt.Errorf("%s: %s", split, l.text))
}

func deletedLoss(from, to int64) loss {
	return loss{fmt.Sprintf("Kafka deleted offsets %d to %d before they were read", from, to-1), "deleted_unread", to - from}
}

// truncatedLoss is for a position that went back from one offset to another.
func truncatedLoss(from, to int64) loss {
	const text = "Kafka lost offsets %d to %d, as it can in an unclean leader election; what was emitted from them stands, and reading continues at offset %[1]d"
	return loss{fmt.Sprintf(text, to, from-1), "truncated", from - to}
}

// endLoss is for an end that went back from one offset to another.
func endLoss(from, to int64) loss {
	return loss{text: fmt.Sprintf("Kafka lost offsets %d to %d, as it can in an unclean leader election, so this run stops at offset %[1]d", to, from-1)}
}

// planMove takes a cursor's position and end as they were located, and the first offset of the log.
func planMove(c cursor, position location, end place, first int64) move {
	m := move{from: c, to: c.relocated(position.place, end)}
	was, now := c.position(), max(position.Offset, first)
	switch {
	case was.pending() || position.Offset >= was.Offset:
	case position.by == foreign:
		m.losses = append(m.losses, loss{text: fmt.Sprintf("the group's offset %d is past the end, so reading starts at the oldest record, offset %d", was.Offset, now)})
	case position.by == byLeader:
		const text = "the stored offset %d is past the end, so Kafka has lost records; with no leader epoch to say which, reading continues where the present leader began, at offset %d"
		m.losses = append(m.losses, loss{fmt.Sprintf(text, was.Offset, now), "truncated", max(0, was.Offset-now)})
	default:
		m.losses = append(m.losses, truncatedLoss(was.Offset, position.Offset))
	}
	if !c.end.pending() && end.Offset < c.end.Offset {
		m.losses = append(m.losses, endLoss(c.end.Offset, end.Offset))
	}
	from := m.to.next
	m.to.skipTo(first, position.Epoch)
	if from >= 0 && m.to.next > from {
		m.losses = append(m.losses, deletedLoss(from, m.to.next))
	}
	return m
}
