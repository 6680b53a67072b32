package watermark

import (
	"github.com/galestream/gale/internal/state"
)

// Record is the time that a bolt has found for one record of a split. Seq gives the record's place, and is 0 for none.
type Record struct {
	Seq  uint64
	Time int64
}

// Sample is what one executor has learned of a split from those of its records that came its way, in any order.
// Samples can be merged in any order too, and more than once.
type Sample struct {
	// High is the latest time that counts.
	High int64
	// Last has the records that are furthest on in the split, in its order.
	Last [Confirmations]Record
	// Straggler is the last record that was more than the lag before the time which those before it had confirmed.
	Straggler Record
}

// Latest returns the last of Last.
func (s *Sample) Latest() Record { return s.Last[Confirmations-1] }

// add keeps a record if it is among the last. One that gave several times counts once, with the latest.
func (s *Sample) add(r Record) {
	last := &s.Last
	// at is the place of the last record that is not after it.
	at := Confirmations - 1
	for at >= 0 && last[at].Seq > r.Seq {
		at--
	}
	switch {
	case at < 0:
	case last[at].Seq == r.Seq:
		last[at].Time = max(last[at].Time, r.Time)
	default:
		copy(last[:at], last[1:])
		last[at] = r
	}
	s.High = max(s.High, min(last[0].Time, last[1].Time, last[2].Time))
}

// Sampler makes a Sample, and confirms times by the same rules as a Split.
type Sampler struct {
	Sample
	lag    int64
	future int
}

// NewSampler returns one that has had no record.
func NewSampler(lag int64) *Sampler {
	s := &Sampler{Sample: Sample{High: state.Never}, lag: lag}
	for i := range s.Last {
		s.Last[i].Time = state.Never
	}
	return s
}

// Observe takes a record.
func (s *Sampler) Observe(r Record, now int64) {
	switch {
	case !plausible(r.Time, now, &s.future):
	case r.Time >= s.High-s.lag:
		s.add(r)
	case r.Seq > max(s.Latest().Seq, s.Straggler.Seq):
		s.Straggler = r
	}
}

// Merge takes the times of some of the split's records. They were read a while ago, so it stays as idle as it is.
func (s *Split) Merge(sample Sample, now int64) {
	merged := Sample{High: s.high}
	for i := range merged.Last {
		merged.Last[i] = Record{s.seqs[i], s.recent[i]}
	}
	s.straggle(sample.Straggler)
	for _, r := range sample.Last {
		switch {
		case r.Seq == 0:
		case r.Time >= s.high-s.lag:
			merged.add(r)
		case r.Seq > s.seqs[Confirmations-1]:
			s.straggle(r)
		}
	}
	// Samples leave records out, so the gap between the places stands in for a count.
	s.stragglers = 0
	if s.straggler.Seq >= merged.Latest().Seq+Confirmations {
		s.stragglers = Confirmations
	}
	s.observed, s.high = now, max(merged.High, sample.High)
	for i, r := range merged.Last {
		s.seqs[i], s.recent[i] = r.Seq, r.Time
	}
	if s.idleSince != 0 {
		s.MarkIdle(now)
	}
}

// straggle takes a record that was out of order by more than the lag, or none.
func (s *Split) straggle(r Record) {
	if r.Seq > s.straggler.Seq {
		s.straggler, s.disordered = r, true
	}
}
