package follow

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

// turn reads one file from its cursor to the size that it had at the last scan.
type turn struct {
	file    *file
	records *record.Reader
	handle  *os.File
	sample  sample
	// skipping says that a file which is not plain is being decoded up to the cursor.
	skipping bool
	// moved says that records have been read since the cursor was saved. place is the end of the last, and behind is
	// the text before that.
	moved  bool
	place  record.Place
	behind []byte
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
	text, err := t.textFrom(0, nil)
	if err != nil {
		return err
	}
	// A gzipped file shows its own end.
	r.Growing = r.Growing && t.sample.encoding != disk.Gzipped
	r.Reset(text, record.Place{}, nil)
	if f.Offset == 0 || r.SpansLines() {
		r.SkipZeros()
	}
	if err := r.ReadHeader(); err != nil || f.Offset <= r.Place().Offset {
		return err
	}
	t.skipping = t.sample.encoding != disk.Plain
	if !t.skipping {
		text, err = t.textFrom(f.Offset, t.sample.behind)
		r.Reset(text, f.place(), t.sample.behind)
	}
	return err
}

func (t *turn) textFrom(offset int64, behind []byte) (io.Reader, error) {
	size := t.file.entry.Size
	if t.sample.encoding != disk.Plain {
		return t.sample.encoding.Text(io.NewSectionReader(t.handle, 0, size))
	}
	return &checkedReader{handle: t.handle, offset: offset, size: size, head: t.sample.head, last: bytes.Clone(behind)}, nil
}

// step reports whether it has read a record that is not blank, which the caller must emit or reject at once.
// It returns io.EOF when the turn is over.
func (t *turn) step() (found bool, err error) {
	f, r := t.file, t.records
	if t.skipping {
		arrived, err := r.SkipTowards(f.place())
		t.skipping = !arrived
		if arrived && !f.follows(r.Behind()) {
			// It is another text that happens to start the same way, so read it from the start.
			f.moveTo(record.Place{}, nil, nil)
			return false, errChanged
		}
		return false, err
	}
	if err := r.Next(); err != nil {
		return false, err
	}
	t.moved = true
	t.place = r.Place()
	t.behind = append(t.behind[:0], r.Behind()...)
	return !r.Blank(), nil
}

// save moves the cursor past the records that have been read.
func (t *turn) save() {
	if t.moved {
		t.file.moveTo(t.place, t.sample.head, t.behind)
		t.moved = false
	}
}

func (t *turn) end() {
	t.save()
	if t.handle != nil && t.handle != t.file.handle {
		t.handle.Close()
	}
}

// checkedReader reads a plain file up to a size. After each read it checks that the file has not been truncated and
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
