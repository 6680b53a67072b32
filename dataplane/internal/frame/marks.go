package frame

import (
	"encoding/binary"
	"fmt"

	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
)

// The body of a Marker frame is a Mark, in fixed widths. Unless the other marks are all absent, there follow
//
//	uvarint  the number of feeds, and for each its Mark, Ahead in 8 bytes, and Behind after its length
//	uvarint  each of the rounds, to the end

// AppendMarks appends the body of a Marker frame. Equal marks give equal bodies.
func AppendMarks(dst []byte, m *watermark.Marks) []byte {
	dst = appendFixed(dst, m.Mark)
	rounds := m.Rounds
	for len(rounds) > 0 && rounds[len(rounds)-1] == 0 {
		rounds = rounds[:len(rounds)-1]
	}
	if len(m.Feeds)+len(rounds) == 0 {
		return dst
	}
	dst = binary.AppendUvarint(dst, uint64(len(m.Feeds)))
	for _, p := range m.Feeds {
		dst = appendFixed(appendFixed(dst, p.Mark), p.Ahead)
		dst = append(binary.AppendUvarint(dst, uint64(len(p.Behind))), p.Behind...)
	}
	for _, round := range rounds {
		dst = binary.AppendUvarint(dst, round)
	}
	return dst
}

// ReadMarks reads what AppendMarks wrote.
func ReadMarks(body []byte) (*watermark.Marks, error) {
	r, m := bodyReader{rest: body}, new(watermark.Marks)
	r.fixed(&m.Mark)
	if !r.more() {
		return m, r.err
	}
	for n := r.uvarint(); n > 0 && r.err == nil; n-- {
		var p watermark.Progress
		r.fixed(&p.Mark)
		r.fixed(&p.Ahead)
		p.Behind = r.text()
		m.Feeds = append(m.Feeds, p)
	}
	for r.more() {
		m.Rounds = append(m.Rounds, r.uvarint())
	}
	return m, r.err
}

// SplitSample is a record in the body of a Samples frame.
type SplitSample struct {
	Split host.SplitID
	watermark.Sample
}

// AppendSamples appends the body of a Samples frame.
func AppendSamples(dst []byte, samples []SplitSample) []byte { return appendFixed(dst, samples) }

// ReadSamples reads what AppendSamples wrote.
func ReadSamples(body []byte) (samples []SplitSample, err error) {
	r := bodyReader{rest: body}
	for r.more() {
		var s SplitSample
		r.fixed(&s)
		samples = append(samples, s)
	}
	return samples, r.err
}

// PaceReport is the body of a Pace frame.
type PaceReport struct {
	// Time is how far the sender's slowest split has come, or state.Forever if none holds the others back. Split names it.
	Time  int64
	Split string
}

// AppendPace appends the time in 8 bytes, and then the name.
func AppendPace(dst []byte, p PaceReport) []byte { return append(appendFixed(dst, p.Time), p.Split...) }

// ReadPace reads what AppendPace wrote.
func ReadPace(body []byte) (p PaceReport, err error) {
	r := bodyReader{rest: body}
	r.fixed(&p.Time)
	p.Split = string(r.rest)
	return p, r.err
}

func appendFixed(dst []byte, value any) []byte {
	dst, _ = binary.Append(dst, binary.BigEndian, value) // its size is fixed
	return dst
}

var errCutShort = fmt.Errorf("%w: its body is cut short", ErrMalformed)

// bodyReader reads zeros after its first error.
type bodyReader struct {
	rest []byte
	err  error
}

func (r *bodyReader) more() bool { return len(r.rest) > 0 }

func (r *bodyReader) advance(n int, ok bool) {
	if ok {
		r.rest = r.rest[n:]
	} else {
		r.rest, r.err = nil, errCutShort
	}
}

func (r *bodyReader) fixed(value any) {
	n, err := binary.Decode(r.rest, binary.BigEndian, value)
	r.advance(n, err == nil)
}

func (r *bodyReader) uvarint() uint64 {
	value, n := binary.Uvarint(r.rest)
	r.advance(n, n > 0)
	return value
}

func (r *bodyReader) text() string {
	size := r.uvarint()
	text := r.rest[:min(size, uint64(len(r.rest)))]
	r.advance(len(text), uint64(len(text)) == size)
	return string(text)
}
