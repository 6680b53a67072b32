package record

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/internal/pattern"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// sampleSize is how much of an overlong record is kept, which is more than a dead letter takes.
const sampleSize = 128 << 10

// farBytes and farLines are for IsFarIn.
const farBytes, farLines = 128 << 10, 1 << 10

var (
	bom = []byte("\ufeff")

	errLong = fmt.Errorf("the line is longer than %d bytes, which is the limit; check that this is a text file whose lines end in LF or CRLF", MaxSize)
	errCR   = errors.New("its lines end in CR alone, so save it with LF or CRLF")
)

// Reader reads the records of one text after another.
type Reader struct {
	// Growing says that more may be written, so a record without its ending is left where it is.
	Growing bool
	// Quiet says that a growing text has paused, which ends a record that only the start of the next would.
	Quiet bool
	// StopWaiting makes a quote that is still open at the end of a growing text count as broken, if a whole row follows
	// its line. It also ends the wait for lines that show whether a text is JSON Lines.
	StopWaiting bool

	// task and format are what it was made from.
	task   topology.Task
	format Format

	text    buffer
	charset disk.Charset
	fields  []string
	// With none of these, a record is a line. The format json has both a decoder and a document.
	json        *jsonrow.Decoder
	document    *document
	table       *table
	recordStart *pattern.Matcher
	// joined holds the lines of a record that had CRLF between them.
	joined []byte
	// skimming says that only the end of the record is wanted.
	skimming bool

	// The rest describes the last record. offset is set only in a document.
	raw          []byte
	line, offset int64
	problem      error
	blank        bool
	// overlong says that the text ends within a record that is too long to keep.
	overlong bool
}

// Reset turns to a text, which source gives from a place on. behind is what comes just before that, or nil.
// The context stays in force.
func (r *Reader) Reset(source io.Reader, at Place, behind []byte) {
	r.text.reset(source, at, behind)
	r.overlong = false
}

// Charset is what the files are to be decoded from.
func (r *Reader) Charset() disk.Charset { return r.charset }

// SpansLines reports whether a record may have several lines, so that a line feed does not show where one starts.
func (r *Reader) SpansLines() bool {
	return r.table != nil || r.document != nil || r.recordStart != nil
}

// SharesLines reports whether a line may have several records, so that counting lines does not give a position.
func (r *Reader) SharesLines() bool { return r.document != nil }

// IsFarIn reports whether it takes a while to read a text up to a position, which is in bytes if records share lines,
// and otherwise in lines.
func (r *Reader) IsFarIn(position int64) bool {
	return IsFar(position) || position > farLines && !r.SharesLines()
}

// IsFar is IsFarIn for a position in bytes.
func IsFar(offset int64) bool { return offset > farBytes }

// Place is just after the last record.
func (r *Reader) Place() Place { return r.text.place }

// Behind returns up to BehindSize bytes from just before Place.
func (r *Reader) Behind() []byte { return r.text.behind() }

// HasMore reports, after io.EOF, whether the start of a record is left, or a document is unfinished.
func (r *Reader) HasMore() bool {
	return len(r.text.ahead()) > 0 || r.overlong || r.document != nil && r.document.isOpen()
}

// Next reads a record, which may be blank or have a problem. It returns io.EOF if there is no whole one, and
// refuses a finished text that has CR between its lines and no LF.
// After an error, Place may be anywhere before the end of the next record.
func (r *Reader) Next() error {
	r.problem = nil
	r.blank = false
	r.overlong = false
	if r.document != nil {
		return r.nextValue()
	}
	b := &r.text
	r.line = b.place.Line + 1
	end, err := b.lineEnd(0)
	from := r.textStart(b.ahead()[:end])
	newlines := 1
	if err != nil {
		switch {
		case errors.Is(err, errNoEnd) && r.recordStart != nil:
			return r.nextLines(from)
		case errors.Is(err, errNoEnd):
			return r.skipOverlong(from)
		case !errors.Is(err, io.EOF):
			return err
		// A JSON object that parses is complete, even without a line ending.
		case end == from || r.Growing && (r.json == nil || !isObject(b.ahead()[from:])):
			return io.EOF
		case b.place.Offset == 0 && hasCR(chomp(b.ahead())) && (r.json == nil || !isObject(b.ahead()[from:])):
			return errCR
		}
		newlines = 0
	}
	r.raw = chomp(b.ahead()[from:end])
	switch {
	case r.recordStart != nil:
		return r.nextLines(from)
	case len(r.raw) > MaxSize:
		r.problem = errLong
	case r.table != nil:
		return r.nextRow(from, end)
	case r.json == nil:
		r.problem = r.checkText(r.raw)
		// If the last line was read before its ending was written, that ending is not an empty line.
		r.blank = len(r.raw) == 0 && b.start > 0 && b.data[b.start-1] != '\n'
	case len(bytes.TrimSpace(r.raw)) == 0:
		r.blank = true
	default:
		r.parseObject()
	}
	b.consume(end, newlines)
	return nil
}

func (r *Reader) parseObject() {
	r.problem = r.json.Parse(r.raw)
	if r.problem == nil {
		return
	}
	if r.document == nil && isFragment(bytes.TrimSpace(r.raw)) && !isObject(r.raw) {
		r.problem = fmt.Errorf("%w; if records span lines, set format: json", r.problem)
	}
	r.problem = cmp.Or(r.checkText(r.raw), r.problem)
}

func (r *Reader) skipOverlong(from int) error {
	r.raw, r.problem = r.text.sample(from), errLong
	isFirst := r.text.place.Offset == 0
	err := r.text.skipLine()
	r.overlong = err != nil
	switch {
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

// Emit sends the last record, which must be neither blank nor bad. If its values are too large for a tuple, as they
// can be when its text is not, the record becomes bad instead.
func (r *Reader) Emit(out topology.Output) {
	switch {
	case r.json != nil:
		r.problem = r.json.AddTo(out.Row()).TryEmit()
	case r.table != nil:
		r.problem = r.table.addTo(out.Row()).TryEmit()
	default:
		out.Row().Text(r.raw).Emit()
	}
}

// Reject makes a dead letter of the last record, in a file that has so many lines before those that Place counts.
func (r *Reader) Reject(out topology.Output, path string, linesBefore int64) {
	where := fmt.Sprintf("%s, line %d", path, linesBefore+r.line)
	if r.SharesLines() {
		where += fmt.Sprintf(", the record at byte %d", r.offset+1)
	}
	out.Reject(r.raw, fmt.Errorf("%s: %w", where, r.problem))
}
