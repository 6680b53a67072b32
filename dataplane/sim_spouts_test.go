package dataplane

import (
	"fmt"
	"strconv"

	"github.com/galestream/gale/topology"
)

// simSplits is how many the spouts have together. The records are dealt to them in turn.
const simSplits = 6

var simSpouts = []string{"left", "right"}

func (r record) split() string { return strconv.Itoa(int(r % simSplits)) }
func (r record) spout() string { return simSpouts[r%2] }

// reader is a spout's task. A split's position is the id of its next record.
type reader struct {
	*simulation
	task topology.Task
	next []record
	// failed has the records to emit again. unacked is nil unless the task waits for its acks before it ends.
	failed  []record
	unacked map[record]bool
}

// ackedReader is told when a record is done with, and retryingReader also emits the failed ones again itself.
type (
	ackedReader    struct{ *reader }
	retryingReader struct{ ackedReader }
)

// openReader picks one of the three kinds.
func (s *simulation) openReader() func(topology.Task) (topology.Spout, error) {
	kind := s.IntN(3)
	return func(t topology.Task) (topology.Spout, error) {
		r := &reader{simulation: s, task: t}
		for first := range record(simSplits) {
			if first.spout() == t.Component() && int(first/2)%t.Count() == t.Index() {
				r.open(first)
			}
		}
		switch kind {
		case 0:
			return r, nil
		case 1:
			return ackedReader{r}, nil
		}
		r.unacked = map[record]bool{}
		return retryingReader{ackedReader{r}}, nil
	}
}

// open starts to read the split that begins with a record.
func (r *reader) open(first record) {
	next := first
	if position, ok := r.task.Position(first.split()); ok {
		next = parseRecord(position)
	}
	r.next = append(r.next, next)
	r.task.Reading(first.split())
}

// parseRecord returns 0 for no text.
func parseRecord(text string) record {
	n, _ := strconv.Atoi(text)
	return record(n)
}

func (r *reader) Next(out topology.Output) error {
	if len(r.failed) > 0 {
		r.effects[handedBackRecords]++
		r.emit(r.failed[0], out)
		r.failed = r.failed[1:]
		return nil
	}
	first := r.IntN(len(r.next))
	for i := range r.next {
		if next := &r.next[(first+i)%len(r.next)]; *next < r.input {
			r.emit(*next, out)
			*next += simSplits
			return nil
		}
	}
	if r.closed && len(r.unacked) == 0 {
		return topology.ErrEnd
	}
	return nil
}

func (r *reader) emit(next record, out topology.Output) {
	r.work(r.task)
	if r.unacked != nil {
		r.unacked[next] = true
	}
	r.task.Reading(next.split())
	if r.unreadable(next) {
		out.WithID(next).Reject(fmt.Append(nil, next), errBad)
		return
	}
	out.WithID(next).Emit(int64(next), next.key(), next.time())
}

func (r *reader) Positions() map[string]string {
	positions := map[string]string{}
	for _, next := range r.next {
		positions[next.split()] = fmt.Sprint(next)
	}
	return positions
}

func (r ackedReader) Ack(id any) {
	delete(r.unacked, id.(record))
	r.checkAck(id.(record))
}

func (r retryingReader) Fail(id any) { r.failed = append(r.failed, id.(record)) }
