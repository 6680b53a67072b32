package file

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"unicode/utf8"
)

// MaxLine is the size in bytes of the longest line, which is what a tuple has room for.
const MaxLine = 8<<20 - 16

const (
	readSize = 64 << 10
	utf8BOM  = "\ufeff"
)

var (
	errLongLine = fmt.Errorf("the line is longer than %d bytes, which is the limit; check that this is a text file whose lines end in LF or CRLF", MaxLine)
	errNotUTF8  = errors.New("the text is not UTF-8; convert the file, as with `iconv -f WINDOWS-1252 -t UTF-8`, or if it is gzipped end its name in .gz")
	errShrunk   = errors.New("the file has shrunk since the run began; input must stay as it is until the run ends")
)

// lineReader reads the lines of one piece after another.
type lineReader struct {
	piece piece
	file  *os.File
	text  *bufio.Reader
	// offset is the place after the last line returned, in the unit of split.offset.
	offset int64
	// end is the offset at which no more lines of the piece start.
	end int64
}

func (r *lineReader) isOpen() bool { return r.file != nil }

func (r *lineReader) close() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}

// open goes to the first line of p that starts at or after offset, or to the start of a Whole file.
func (r *lineReader) open(p piece, offset int64) error {
	file, err := os.Open(p.Path)
	if err != nil {
		return cannotRead(p.Path, err)
	}
	if r.text == nil {
		r.text = bufio.NewReaderSize(nil, readSize)
	}
	r.piece, r.file = p, file
	if p.Whole {
		err = r.rewind()
	} else {
		err = r.seek(max(p.from, offset))
	}
	if err != nil {
		r.close()
		return cannotRead(p.Path, err)
	}
	return nil
}

func (r *lineReader) rewind() error {
	var content io.Reader = &frozenFile{r.file, 0, r.piece.Size}
	if isGzipped(r.piece.Path) {
		var err error
		if content, err = gzip.NewReader(content); err != nil {
			return fmt.Errorf("its name ends in .gz, but it cannot be gunzipped: %w", err)
		}
	}
	r.offset, r.end = 0, math.MaxInt64
	r.text.Reset(decodeText(content))
	return nil
}

// seek looks one byte back, to learn whether a line starts exactly at offset.
func (r *lineReader) seek(offset int64) error {
	r.offset, r.end = max(offset-1, 0), r.piece.to
	r.text.Reset(&frozenFile{r.file, r.offset, r.piece.Size})
	for offset > 0 && r.offset < r.end {
		skipped, err := r.text.ReadSlice('\n')
		r.offset += int64(len(skipped))
		if err == nil || errors.Is(err, io.EOF) {
			break
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return nil
}

// next returns a line that is valid until the next call, or io.EOF at the end of the piece.
func (r *lineReader) next() ([]byte, error) {
	if r.offset >= r.end {
		return nil, io.EOF
	}
	raw, err := r.text.ReadSlice('\n')
	if err != nil {
		if raw, err = r.readRest(raw, err); err != nil {
			return nil, r.locate(err)
		}
	}
	line := raw
	if r.offset == 0 {
		line = bytes.TrimPrefix(line, []byte(utf8BOM))
	}
	if len(line) == 0 {
		return nil, io.EOF
	}
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	switch {
	case len(line) > MaxLine:
		return nil, r.locate(errLongLine)
	case !utf8.Valid(line):
		return nil, r.locate(errNotUTF8)
	case r.piece.Whole:
		r.offset++
	default:
		r.offset += int64(len(raw))
	}
	return line, nil
}

// readRest completes a line that outgrew the buffer, or that ends with the file.
func (r *lineReader) readRest(part []byte, err error) ([]byte, error) {
	var line []byte
	for ; errors.Is(err, bufio.ErrBufferFull); part, err = r.text.ReadSlice('\n') {
		if line = append(line, part...); len(line) > MaxLine+readSize {
			return nil, errLongLine
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return append(line, part...), nil
}

// locate names the file and the line that is being read. A task that entered the file midway has to
// count the lines before it.
func (r *lineReader) locate(err error) error {
	before := r.offset
	if !r.piece.Whole {
		var newlines newlineCounter
		if _, countErr := io.Copy(&newlines, &frozenFile{r.file, 0, r.offset}); countErr != nil {
			return fmt.Errorf("%s, byte %d: %w", r.piece.Path, r.offset, err)
		}
		before = int64(newlines)
	}
	return fmt.Errorf("%s, line %d: %w", r.piece.Path, before+1, err)
}

type newlineCounter int64

func (c *newlineCounter) Write(p []byte) (int, error) {
	*c += newlineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// frozenFile reads a file up to the size that it once had, and fails if it ends sooner.
type frozenFile struct {
	file         *os.File
	offset, size int64
}

func (f *frozenFile) Read(p []byte) (int, error) {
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
