package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// sampleSize is how much of an overlong line is kept, which is more than a dead letter takes.
const sampleSize = 128 << 10

var (
	bom = []byte("\ufeff")

	errLong    = fmt.Errorf("the line is longer than %d bytes, which is the limit; check that this is a text file whose lines end in LF or CRLF", MaxSize)
	errCR      = errors.New("its lines end in CR alone, so save it with LF or CRLF")
	errNotUTF8 = errors.New("the text is not UTF-8; convert the file, as with `iconv -f WINDOWS-1252 -t UTF-8`")
)

// Reader reads the records of one text after another.
type Reader struct {
	// Growing says that more may be written, so a record without its ending is left where it is.
	Growing bool
	// StopWaiting makes a quote that is still open at the end of a growing text count as broken, if a whole row follows
	// its line.
	StopWaiting bool

	text buffer
	// With neither json nor table, a record is a line.
	json  *jsonrow.Decoder
	table *table

	// The rest describes the last record.
	raw     []byte
	line    int64
	problem error
	blank   bool
}

// Reset turns to a text, which source gives from a place on. behind is what comes just before that, or nil.
// The header that was last read stays in force.
func (r *Reader) Reset(source io.Reader, at Place, behind []byte) { r.text.reset(source, at, behind) }

// SpansLines reports whether a record may have several lines, so that a line feed does not show where one starts.
func (r *Reader) SpansLines() bool { return r.table != nil }

// Place is just after the last record.
func (r *Reader) Place() Place { return r.text.place }

// Behind returns up to BehindSize bytes from just before Place.
func (r *Reader) Behind() []byte { return r.text.behind() }

// HasMore reports, after io.EOF, whether the start of a record is left.
func (r *Reader) HasMore() bool { return len(r.text.ahead()) > 0 || errors.Is(r.problem, errLong) }

// SkipLine moves past the next line feed, or returns io.EOF.
func (r *Reader) SkipLine() error { return r.text.skipLine() }

// SkipTowards moves some way towards a place, and reports whether it is there.
func (r *Reader) SkipTowards(to Place) (arrived bool, err error) {
	b := &r.text
	b.consume(int(max(0, min(int64(len(b.ahead())), to.Offset-b.place.Offset))), 0)
	if b.place.Offset >= to.Offset {
		b.place.Line = to.Line
		return true, nil
	}
	if !b.fill() {
		return false, b.err
	}
	return false, nil
}

// SkipZeros moves past the hole that a writer leaves when it keeps its offset in a file that was truncated.
func (r *Reader) SkipZeros() {
	for b := &r.text; ; {
		rest := len(bytes.TrimLeft(b.ahead(), "\x00"))
		b.consume(len(b.ahead())-rest, 0)
		if rest > 0 || !b.fill() {
			return
		}
	}
}

// Next reads a record, which may be blank or have a problem. It returns io.EOF if there is no whole one, and
// refuses a finished text that has CR between its lines and no LF.
// After an error, Place may be within an overlong line.
func (r *Reader) Next() error {
	b := &r.text
	r.line = b.place.Line + 1
	r.problem = nil
	r.blank = false
	end, err := b.lineEnd(0)
	from := 0
	if b.place.Offset == 0 && bytes.HasPrefix(b.ahead(), bom) {
		from = len(bom)
	}
	newlines := 1
	if err != nil {
		switch {
		case errors.Is(err, errNoEnd):
			return r.skipOverlong(from)
		case !errors.Is(err, io.EOF):
			return err
		// A JSON object that parses is complete, even without a line ending.
		case end == from || r.Growing && (r.json == nil || r.json.Parse(b.ahead()) != nil):
			return io.EOF
		case b.place.Offset == 0 && hasCR(chomp(b.ahead())) && (r.json == nil || r.json.Parse(b.ahead()) != nil):
			return errCR
		}
		newlines = 0
	}
	r.raw = chomp(b.ahead()[from:end])
	switch {
	case len(r.raw) > MaxSize:
		r.problem = errLong
	case r.table != nil:
		return r.nextRow(from, end)
	case !utf8.Valid(r.raw):
		r.problem = errNotUTF8
	case r.json == nil:
		// If the last line was read before its ending was written, that ending is not an empty line.
		r.blank = len(r.raw) == 0 && b.start > 0 && b.data[b.start-1] != '\n'
	case len(bytes.TrimSpace(r.raw)) == 0:
		r.blank = true
	default:
		r.problem = r.json.Parse(r.raw)
	}
	b.consume(end, newlines)
	return nil
}

func (r *Reader) skipOverlong(from int) error {
	r.raw, r.problem = bytes.Clone(r.text.ahead()[from:sampleSize]), errLong
	isFirst := r.text.place.Offset == 0
	switch err := r.text.skipLine(); {
	case r.Growing || !errors.Is(err, io.EOF):
		return err
	case isFirst && hasCR(r.raw):
		return errCR
	}
	return nil
}

func hasCR(text []byte) bool { return bytes.IndexByte(text, '\r') >= 0 }

// Blank reports whether the last record is nothing to emit or reject.
func (r *Reader) Blank() bool { return r.blank }

// Bad reports whether the last record is one to reject.
func (r *Reader) Bad() bool { return r.problem != nil }

// Emit sends the last record, which must be neither blank nor bad. If its values are too large for a tuple, as JSON's
// can be when its text is not, the record becomes bad instead.
func (r *Reader) Emit(out topology.Output) {
	switch {
	case r.json != nil:
		r.problem = r.json.AddTo(out.Row()).TryEmit()
	case r.table != nil:
		r.table.addTo(out.Row()).Emit()
	default:
		out.Row().Text(r.raw).Emit()
	}
}

// Reject makes a dead letter of the last record, in a file that has so many lines before those that Place counts.
func (r *Reader) Reject(out topology.Output, path string, linesBefore int64) {
	out.Reject(r.raw, fmt.Errorf("%s, line %d: %w", path, linesBefore+r.line, r.problem))
}
