package kafka

import (
	"encoding/json"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	noEpoch = -1
	// epochEnd is the Offset of a place that is wherever its Epoch turns out to end.
	epochEnd = math.MaxInt64
)

// place divides a partition's records into those before it and those after it. An offset alone cannot: transactions
// interleave, and after an unclean election Kafka gives the same offsets to other records. It is a stored format.
type place struct {
	// Offset may also be logStart or epochEnd, until a leader has been asked.
	Offset int64 `json:"offset"`
	// Epoch is the leader epoch in whose log Offset is meant, or noEpoch.
	Epoch int32 `json:"epoch"`
	// Open has the transactions that were open, as their first offsets by producer id. From there on, a producer's
	// records are after the place. The map is never changed.
	Open map[int64]int64 `json:"open,omitempty"`
	// FromGroup says that anyone may have committed Offset, so it need never have been in this log.
	FromGroup bool `json:"from_group,omitempty"`
}

// places has a place for each of some partitions.
type places map[int32]place

// pending reports whether only the partition's leader can say what the offset is.
func (p place) pending() bool { return p.Offset == logStart || p.Offset == epochEnd }

// limit is the first offset at which a producer's records are after the place.
func (p place) limit(producer int64) int64 {
	if first, open := p.Open[producer]; open {
		return first
	}
	return p.Offset
}

// covers reports whether a record is before the place.
func (p place) covers(r *kgo.Record) bool {
	return r.Offset < p.Offset && (len(p.Open) == 0 || r.Offset < p.limit(r.ProducerID))
}

// replacedBy reports whether a later leader wrote the record at an offset that the place had passed.
func (p place) replacedBy(r *kgo.Record) bool {
	return r.Offset < p.Offset && p.Epoch != noEpoch && r.LeaderEpoch > p.Epoch
}

// first is the lowest offset that may be after the place.
func (p place) first() int64 {
	first := p.Offset
	for _, offset := range p.Open {
		first = min(first, offset)
	}
	return first
}

// until returns the place as it would be if the log ended at an offset.
func (p place) until(offset int64) place {
	cut := place{Offset: min(p.Offset, offset), Epoch: p.Epoch}
	for producer, first := range p.Open {
		cut.setOpen(producer, first)
	}
	return cut
}

// union returns the place that covers what either does.
func (p place) union(q place) place {
	both := place{Offset: p.Offset, Epoch: p.Epoch}
	if q.Offset >= p.Offset {
		both = place{Offset: q.Offset, Epoch: q.Epoch}
	}
	for _, open := range []map[int64]int64{p.Open, q.Open} {
		for producer := range open {
			both.setOpen(producer, max(p.limit(producer), q.limit(producer)))
		}
	}
	return both
}

// setOpen is for a place that is being made. It ignores a transaction that begins after it.
func (p *place) setOpen(producer, first int64) {
	if first >= p.Offset {
		return
	}
	if p.Open == nil {
		p.Open = map[int64]int64{}
	}
	p.Open[producer] = first
}

func (p place) encode() string {
	text, _ := json.Marshal(p) // Numbers always encode.
	return string(text)
}

// refine returns the encoded place if it begins at an offset, and otherwise a place with just that offset. The two are
// stored side by side, for readers that know only offsets, and those may have moved the offset alone.
func refine(offset int64, encoded string) place {
	p := place{Epoch: noEpoch}
	if json.Unmarshal([]byte(encoded), &p) != nil || p.pending() || p.first() != offset {
		return place{Offset: offset, Epoch: noEpoch}
	}
	return p.until(p.Offset)
}
