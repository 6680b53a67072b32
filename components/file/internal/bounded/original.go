package bounded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

const putItBack = "put the old file back and resume, or start this spout afresh with --drop-state"

var (
	errChanged = errors.New("the file has been replaced or rewritten since the run began; " + putItBack)
	errShrunk  = errors.New("the file has shrunk since the run began; " + putItBack)
)

// appendTime is the longest that an append is taken to need, from changing a file's time until it changes its size.
const appendTime = time.Second

// original is an open input file. It gives the bytes that the file had when the run began, or an error. Another file
// that takes its name meanwhile has no effect.
type original struct {
	input
	file *os.File
	// checked is the status at which the file last passed a check.
	checked status
}

func openOriginal(in input) (*original, error) {
	file, err := disk.Open(in.Path)
	if err != nil {
		return nil, err
	}
	o := &original{input: in, file: file}
	now, err := statusOf(file)
	if err == nil && in.Fingerprint.Version == 0 {
		// The best that is left is to take it for the original.
		o.Fingerprint, err = takeFingerprint(file, now, in.Size, sampleBudget)
	}
	if err == nil {
		err = o.check(now, false)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return o, nil
}

// ReadAt checks the file after it has read, since a writer changes a file's times before its content.
func (o *original) ReadAt(p []byte, offset int64) (int, error) {
	n, readErr := o.file.ReadAt(p, offset)
	now, err := statusOf(o.file)
	if err == nil && now != o.checked {
		// A file may grow between any two reads, so that check must be cheap. The next verify makes up for it.
		err = o.check(now, now.size > o.checked.size)
	}
	if err != nil {
		return 0, err
	}
	return n, readErr
}

// verify is the thorough check, for after the last read.
func (o *original) verify() error {
	if err := disk.Refresh(o.file); err != nil {
		return err
	}
	now, err := statusOf(o.file)
	if err != nil {
		return err
	}
	return o.check(now, false)
}

func (o *original) check(now status, endsOnly bool) error {
	p := o.Fingerprint
	if p.Status != 0 && now.hash() == p.Status {
		o.checked = now
		return nil
	}
	sampleSize, want := p.SampleSize, p.Sample
	if endsOnly {
		sampleSize, want = endsSize, p.Ends
	}
	if now.size < o.Size {
		return errShrunk
	}
	got, err := hashSample(o.file, o.Size, sampleSize)
	switch {
	case err != nil:
		return err
	case got != want:
		return errChanged
	case o.Size > p.SampleSize && now.size == o.Size:
		err = o.checkNotModified(time.Unix(0, now.modified))
	}
	if err == nil {
		o.checked = now
	}
	return err
}

// checkNotModified is for a file that has kept its size, and may have changed outside the sample.
func (o *original) checkNotModified(modified time.Time) error {
	// A copy may keep only the seconds.
	then := time.Unix(0, o.Fingerprint.Modified)
	if modified.Equal(then) || modified.Equal(then.Truncate(time.Second)) {
		return nil
	}
	time.Sleep(appendTime)
	now, err := statusOf(o.file)
	if err != nil || now.size > o.Size {
		return err
	}
	return fmt.Errorf("%w; if it was only touched or copied, give it its time back with touch -d %s", errChanged, then.UTC().Format(time.RFC3339))
}

// endOfWholeLines returns the place after the last line ending, or the size if the line after that is too long to emit.
func (o *original) endOfWholeLines() (int64, error) {
	block := make([]byte, min(o.Size, 4<<10))
	for end := o.Size; end > 0; end -= int64(len(block)) {
		if o.Size-end > record.MaxSize {
			return o.Size, nil
		}
		block = block[:min(end, int64(len(block)))]
		if _, err := io.ReadFull(&boundedReader{o, end - int64(len(block)), end}, block); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			return end - int64(len(block)-i-1), nil
		}
	}
	return 0, nil
}

// lastLineHasGrown reports, of a file that had no last line ending, whether something else has been appended.
func (o *original) lastLineHasGrown() (bool, error) {
	var next [1]byte
	_, err := o.ReadAt(next[:], o.Size)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && next[0] != '\n' && next[0] != '\r', err
}

// boundedReader reads a file up to a size that it once had, and fails if it ends sooner.
type boundedReader struct {
	file         io.ReaderAt
	offset, size int64
}

func (f *boundedReader) Read(p []byte) (int, error) {
	if f.offset >= f.size {
		return 0, io.EOF
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), f.size-f.offset)], f.offset)
	if errors.Is(err, io.EOF) {
		return 0, errShrunk
	}
	f.offset += int64(n)
	return n, err
}
