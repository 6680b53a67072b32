package bounded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/file/internal/record"
)

// countPerCall keeps Next short while it counts the lines that other tasks read.
const countPerCall = 32 << 20

// pieceReader reads the records of one piece of a file after another.
type pieceReader struct {
	records *record.Reader
	log     *slog.Logger
	piece   *piece
	// file stays open from one of its pieces to the next. inPiece says that a piece is being read.
	file    *original
	inPiece bool
	// lastLine is where a last line without an ending starts in a file of plain lines. Otherwise it is the size.
	lastLine int64
	// entered is the offset from which records counts lines.
	entered int64
	// counted is how far the lines of the piece's file have been counted from its start.
	counted record.Place
}

func (r *pieceReader) close() {
	if r.file != nil {
		r.file.file.Close()
	}
	r.file = nil
	r.inPiece = false
}

// leave makes sure of the file, and closes it.
func (r *pieceReader) leave() error {
	defer r.close()
	if err := r.file.verify(); err != nil {
		return disk.CannotRead(r.piece.Path, err)
	}
	// This spares the hashing if the file is opened again as it is.
	r.piece.Fingerprint = r.file.Fingerprint
	r.piece.Fingerprint.trust(r.file.checked)
	return nil
}

// beginPiece goes to the first line of p that starts at or after its offset, or returns io.EOF if there is none.
// In a Whole or skimmed file, it is next that goes there.
func (r *pieceReader) beginPiece(p *piece) (err error) {
	r.piece, r.entered, r.inPiece = p, 0, true
	if r.file == nil {
		// Every task checks the start, so that none reads a part of a file that another refuses.
		err = r.openAtStart()
	}
	if err == nil && !p.Whole && !p.skimmed {
		err = r.seek(max(p.from, p.offset))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.close()
		return disk.CannotRead(p.Path, err)
	}
	return err
}

func (r *pieceReader) openAtStart() (err error) {
	r.file, err = openOriginal(*r.piece.input)
	if err != nil {
		return err
	}
	encoding, err := disk.EncodingOf(r.piece.Path, io.NewSectionReader(r.file, 0, r.piece.Size), r.records.Charset())
	r.lastLine = r.piece.Size
	if err == nil && encoding.IsPlain() && !r.records.SharesLines() {
		r.lastLine, err = r.file.endOfWholeLines()
	}
	if err != nil {
		return err
	}
	text, err := encoding.Text(&content{r, 0})
	if err != nil {
		return err
	}
	return r.records.Begin(text)
}

// content reads the file from an offset. It leaves out a last line that turns out to have been half written.
type content struct {
	*pieceReader
	offset int64
}

func (c *content) Read(p []byte) (int, error) {
	end := c.piece.Size
	switch {
	case c.offset < c.lastLine:
		end = c.lastLine
	case c.offset == c.lastLine && c.offset < end:
		grown, err := c.file.lastLineHasGrown()
		if err != nil {
			return 0, err
		}
		if grown {
			c.log.Warn("a file's last line was still being written when the run began, so this run leaves it out", "path", c.piece.Path)
			return 0, io.EOF
		}
	}
	n, err := (&boundedReader{c.file, c.offset, end}).Read(p)
	c.offset += int64(n)
	return n, err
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
	r.records.Reset(&content{r, r.entered}, record.Place{Offset: r.entered}, nil)
	return nil
}

// offset is the place after the last record, in the unit of piece.offset.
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

// next takes one step, and reports whether that found a record which lies after the piece's offset. It returns io.EOF
// at the end of the piece.
func (r *pieceReader) next() (found bool, err error) {
	after := max(r.piece.offset, r.piece.Lines)
	switch place := r.records.Place(); {
	case r.piece.skimmed:
		found, err = r.skimOrRead()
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
	case r.piece.Whole || r.piece.skimmed:
		return false, fmt.Errorf("%s, line %d: %w", r.piece.Path, r.records.Place().Line+1, err)
	}
	return false, fmt.Errorf("%s, byte %d: %w", r.piece.Path, r.records.Place().Offset, err)
}

// skimOrRead is next for a skimmed file.
func (r *pieceReader) skimOrRead() (found bool, err error) {
	if err := r.records.Align(); err != nil {
		return false, err
	}
	switch at, from := r.records.Place().Offset, max(r.piece.from, r.piece.offset); {
	case at < from:
		return false, r.records.Skim(from)
	case at >= r.piece.to:
		return false, io.EOF
	}
	err = r.records.Next()
	return err == nil && !r.records.Blank(), err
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
