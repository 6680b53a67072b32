package bounded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

// countPerCall keeps Next short while it counts the lines that other tasks read.
const countPerCall = 32 << 20

var errShrunk = errors.New("the file has shrunk since the run began; input must stay as it is until the run ends")

// pieceReader reads the records of one piece after another.
type pieceReader struct {
	records *record.Reader
	piece   piece
	file    *os.File
	// entered is the offset from which records counts lines.
	entered int64
	// counted is how far the lines of the piece's file have been counted from its start.
	counted record.Place
	// checked is the last file whose start was found to fit the format.
	checked string
}

func (r *pieceReader) isOpen() bool { return r.file != nil }

func (r *pieceReader) close() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}

// open goes to the first line of p that starts at or after offset, or to the first record of a Whole file.
// It returns io.EOF if there is none.
func (r *pieceReader) open(p piece, offset int64) error {
	file, err := os.Open(p.Path)
	if err != nil {
		return disk.CannotRead(p.Path, err)
	}
	if p.Path != r.piece.Path {
		r.counted = record.Place{}
	}
	r.piece, r.file, r.entered = p, file, 0
	// Every task checks the start, so that none reads a part of a file that another refuses.
	if p.Whole || r.checked != p.Path {
		err = r.rewind()
	}
	if err == nil && !p.Whole {
		r.checked = p.Path
		err = r.seek(max(p.from, offset))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.close()
		return disk.CannotRead(p.Path, err)
	}
	return err
}

func (r *pieceReader) rewind() error {
	encoding, err := disk.EncodingOf(r.piece.Path, r.file, r.records.Charset())
	if err != nil {
		return err
	}
	text, err := encoding.Text(&boundedReader{r.file, 0, r.piece.Size})
	if err != nil {
		return err
	}
	return r.records.Begin(text)
}

// seek goes to the first line that starts at or after offset. It reads one byte back, to learn whether one starts
// exactly there.
func (r *pieceReader) seek(offset int64) error {
	if offset > 0 {
		// The search stops with the piece, or each piece within a long line would read to its end.
		r.records.Reset(&boundedReader{r.file, offset - 1, r.piece.to}, record.Place{Offset: offset - 1}, nil)
		if err := r.records.SkipLine(); err != nil {
			return err
		}
		r.entered = r.records.Place().Offset
	}
	r.records.Reset(&boundedReader{r.file, r.entered, r.piece.Size}, record.Place{Offset: r.entered}, nil)
	return nil
}

// offset is the place after the last record, in the unit of split.offset.
func (r *pieceReader) offset() int64 {
	place := r.records.Place()
	if !r.piece.Whole || r.records.SharesLines() {
		return place.Offset
	}
	if behind := r.records.Behind(); len(behind) > 0 && behind[len(behind)-1] != '\n' {
		return place.Line + 1
	}
	return place.Line
}

// next takes one step, and reports whether that found a record which lies after an offset. It returns io.EOF
// at the end of the piece.
func (r *pieceReader) next(after int64) (found bool, err error) {
	after = max(after, r.piece.Lines)
	switch place := r.records.Place(); {
	case !r.piece.Whole && place.Offset >= r.piece.to:
		return false, io.EOF
	case r.records.SharesLines() && place.Offset < after:
		err = r.records.Replay(record.Place{Offset: after, Line: math.MaxInt64})
	case r.piece.Whole && !r.records.SharesLines() && place.Line < after:
		err = r.records.Replay(record.Place{Offset: math.MaxInt64, Line: after})
	default:
		err = r.records.Next()
		found = err == nil && !r.records.Blank()
	}
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return found, err
	case r.piece.Whole:
		return false, fmt.Errorf("%s, line %d: %w", r.piece.Path, r.records.Place().Line+1, err)
	}
	return false, fmt.Errorf("%s, byte %d: %w", r.piece.Path, r.records.Place().Offset, err)
}

// linesBefore counts the lines before the place where the file was entered, over as many calls as that takes.
func (r *pieceReader) linesBefore() (lines int64, known bool, err error) {
	if to := min(r.entered, r.counted.Offset+countPerCall); to > r.counted.Offset {
		var newlines newlineCounter
		if _, err := io.Copy(&newlines, &boundedReader{r.file, r.counted.Offset, to}); err != nil {
			return 0, false, disk.CannotRead(r.piece.Path, err)
		}
		r.counted = record.Place{Offset: to, Line: r.counted.Line + int64(newlines)}
	}
	return r.counted.Line, r.counted.Offset >= r.entered, nil
}

type newlineCounter int64

func (c *newlineCounter) Write(p []byte) (int, error) {
	*c += newlineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// boundedReader reads a file up to a size that it once had, and fails if it ends sooner.
type boundedReader struct {
	file         *os.File
	offset, size int64
}

func (f *boundedReader) Read(p []byte) (int, error) {
	if f.offset >= f.size {
		return 0, io.EOF
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), f.size-f.offset)], f.offset)
	f.offset += int64(n)
	if errors.Is(err, io.EOF) {
		err = errShrunk
	}
	return n, err
}
