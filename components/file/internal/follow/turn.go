package follow

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

// reenterBytes is how much of a gzipped file is quick to skip.
const reenterBytes = 64 << 10

// turn reads one file from its cursor to the size that it had at the last scan, unless it is interrupted.
type turn struct {
	file    *file
	records *record.Reader
	handle  *os.File
	sample  sample
	// skipping says that the text is being read up to the cursor, and replaying that this is done record by record, to
	// learn the context there.
	skipping, replaying bool
	// decoded is how far a file has been decoded that is neither plain nor gzipped.
	decoded disk.Point
	// moved says that records have been read since the cursor was saved. place is the end of the last, behind is
	// the text before that, and context is the reader's there.
	moved   bool
	place   record.Place
	behind  []byte
	context record.Context
}

// reentry lets a turn start to decode near the cursor, whose offset is in the text and not in the file.
type reentry struct {
	// usable is far enough before the cursor to check the text behind it. next takes its place once it is too.
	usable, next disk.Point
}

func (e *reentry) before(offset int64) disk.Point {
	if e.next.Text+record.BehindSize <= offset {
		e.usable = e.next
	}
	return e.usable
}

func (e *reentry) offer(p disk.Point) {
	if e.next == e.usable && p.Text > e.next.Text {
		e.next = p
	}
}

// begin returns io.EOF if the file has no header yet.
func (t *turn) begin() (err error) {
	f, r := t.file, t.records
	t.handle = f.handle
	if t.handle == nil {
		t.handle, err = f.entry.open()
		if err != nil {
			return err
		}
	}
	t.sample, err = f.entry.sampleFrom(t.handle, headSize, f.Offset)
	if err != nil {
		return err
	}
	if !t.sample.continues(&f.cursor) {
		return errChanged
	}
	// A gzipped file shows its own end.
	r.Growing = r.Growing && !t.sample.encoding.Gzipped
	if f.Offset == 0 || r.NeedsContext() && f.context.Offset != f.Offset {
		return t.enterAtStart()
	}
	r.SetContext(f.context)
	if t.sample.encoding.IsPlain() {
		t.enterAtCursor()
		return nil
	}
	from := f.reentry.before(f.Offset)
	text, err := t.textFrom(from)
	r.Reset(text, record.Place{Offset: from.Text}, nil)
	t.skipping = true
	return err
}

// enterAtCursor takes only a plain file.
func (t *turn) enterAtCursor() {
	f := t.file
	t.records.Reset(&checkedReader{handle: t.handle, offset: f.Offset, size: f.entry.Size, head: t.sample.rawHead, last: bytes.Clone(t.sample.behind)}, f.place(), t.sample.behind)
	t.skipping = false
}

func (t *turn) enterAtStart() error {
	t.file.reentry = reentry{}
	text, err := t.textFrom(disk.Point{})
	if err != nil {
		return err
	}
	err = t.records.BeginAfterZeros(text)
	t.skipping = t.file.Offset > t.records.Place().Offset
	t.replaying = t.skipping && !t.file.OneHeader
	if err == nil && t.skipping && !t.replaying && t.sample.encoding.IsPlain() {
		t.file.context = t.records.Context()
		t.file.context.Offset = t.file.Offset
		t.enterAtCursor()
	}
	return err
}

// textFrom takes only the start of a plain or gzipped file.
func (t *turn) textFrom(from disk.Point) (io.Reader, error) {
	encoding, size := t.sample.encoding, t.file.entry.Size
	if encoding.Gzipped {
		return encoding.Text(io.NewSectionReader(t.handle, 0, size))
	}
	t.decoded = from
	return encoding.TextFrom(&checkedReader{handle: t.handle, offset: from.File, size: size, head: t.sample.rawHead}, &t.decoded), nil
}

// step reports whether it has read a record that is not blank, which the caller must emit or reject at once.
// It returns io.EOF when the turn is over.
func (t *turn) step() (found bool, err error) {
	r := t.records
	if t.skipping {
		return false, t.skip()
	}
	if err := r.Next(); err != nil {
		return false, err
	}
	t.moved = true
	t.place = r.Place()
	t.behind = append(t.behind[:0], r.Behind()...)
	t.context = r.Context()
	return !r.Blank(), nil
}

// skip moves some way towards the cursor.
func (t *turn) skip() error {
	f, r := t.file, t.records
	if t.replaying {
		err := r.Replay(record.Place{Offset: f.Offset, Line: math.MaxInt64})
		if err != nil || r.Place().Offset < f.Offset {
			return err
		}
	}
	if arrived, err := r.SkipTowards(f.place()); !arrived {
		return err
	}
	t.skipping = false
	if !f.follows(r.Behind()) {
		// It is another text that happens to start the same way, so read it from the start.
		f.moveTo(record.Place{}, nil, nil)
		return errChanged
	}
	f.context = r.Context()
	return nil
}

// isCostlyToReenter reports whether another turn would have to read much of the file once more.
func (t *turn) isCostlyToReenter() bool {
	return t.sample.encoding.Gzipped && t.place.Offset > reenterBytes
}

// save moves the cursor past the records that have been read.
func (t *turn) save() {
	if t.moved {
		t.file.moveTo(t.place, t.sample.head, t.behind)
		t.file.context = t.context
		t.file.OneHeader = t.context.HasFirstHeader()
		t.moved = false
	}
}

func (t *turn) end() {
	t.save()
	t.file.reentry.offer(t.decoded)
	if t.handle != nil && t.handle != t.file.handle {
		t.handle.Close()
	}
}

// checkedReader reads a file up to a size. After each read it checks that the file has not been truncated and
// written again from the start.
type checkedReader struct {
	handle       *os.File
	offset, size int64
	// head is the file's start, and last what comes just before offset.
	head, last []byte
	scratch    [headSize]byte
}

func (s *checkedReader) Read(p []byte) (int, error) {
	if s.offset >= s.size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), s.size-s.offset)]
	_, err := s.handle.ReadAt(p, s.offset)
	if err == nil {
		err = errors.Join(s.expect(s.head, 0), s.expect(s.last, s.offset-int64(len(s.last))))
	}
	if errors.Is(err, io.EOF) {
		return 0, errChanged
	} else if err != nil {
		return 0, err
	}
	s.offset += int64(len(p))
	s.last = append(s.last[:0], p[max(0, len(p)-record.BehindSize):]...)
	return len(p), nil
}

func (s *checkedReader) expect(want []byte, offset int64) error {
	got := s.scratch[:len(want)]
	_, err := s.handle.ReadAt(got, offset)
	if err == nil && !bytes.Equal(got, want) {
		return errChanged
	}
	return err
}
