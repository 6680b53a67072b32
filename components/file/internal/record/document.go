package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	errLongValue = fmt.Errorf("the record is longer than %d bytes, which is the limit; if it holds the array of records, set records to that key", MaxSize)
	errCutOff    = errors.New("the file ends before its JSON does, so it is cut off or lacks a closing bracket")
)

// document is the state of the format json. Its text is a series of objects, and of arrays of objects. Each is a record,
// or else a wrapper that holds an array of records.
type document struct {
	// records is the setting: the path to a wrapper's array, or unwrapped, or empty.
	records string
	nesting
	brackets brackets
}

// nesting is where in a document a place between two records is.
type nesting struct {
	// inArray is about an outermost array. wrappers counts the objects that are open, and inRecords says that so is the
	// array within them.
	inArray   bool
	wrappers  int
	inRecords bool
	// afterValue says that a comma may come next, as within an array it must.
	afterValue bool
	// begun says that a record has been found.
	begun bool
}

func (n nesting) isOpen() bool { return n.inArray || n.wrappers > 0 }

// mayWrap reports whether the next record is the one to check for being a wrapper that the settings miss.
func (d *document) mayWrap() bool { return !d.begun && d.records == "" }

// nextValue reads a record. Place is then just after it, and not after a closing bracket, so a program that adds to an
// array by writing over that bracket can be followed.
func (r *Reader) nextValue() error {
	d := r.document
	mayWrap := d.mayWrap()
	err := r.findRecord()
	if err == nil {
		err = r.takeRecord()
	}
	switch {
	case err != nil:
		return r.checkNotCutOff(err)
	case r.problem != nil:
		return nil
	case mayWrap:
		// An outermost array is most likely the records already, so it takes more to doubt that.
		if w := findWrapped(r.raw, r.fields); w.inner > w.outer && (w.outer == 0 || !d.inArray) {
			return w.refusal()
		}
	}
	if !r.skimming {
		r.parseObject()
	}
	return nil
}

// checkNotCutOff passes on any error but an end that comes too soon.
func (r *Reader) checkNotCutOff(err error) error {
	if errors.Is(err, io.EOF) && !r.Growing && r.HasMore() {
		return errCutOff
	}
	return err
}

// replayValue moves past a record, unless it starts at or after an offset.
func (r *Reader) replayValue(limit int64) error {
	b := &r.text
	err := r.findRecord()
	if err == nil && b.place.Offset < limit {
		err = r.takeRecord()
	}
	if errors.Is(err, io.EOF) && !r.Growing && r.HasMore() && b.place.Offset+int64(len(b.ahead())) > limit {
		return errCutOff
	}
	return err
}

// findRecord moves to the start of the next record.
func (r *Reader) findRecord() error {
	b, d := &r.text, r.document
	for {
		c, err := r.skipSpace()
		switch {
		case err != nil:
		case c == ']' && d.inRecords:
			b.consume(1, 0)
			err = r.leaveWrapper()
		case c == ']' && d.inArray:
			b.consume(1, 0)
			d.inArray, d.afterValue = false, false
		// A crash leaves NULs before what is written next.
		case c == 0 && d.begun && !d.isOpen():
			b.consume(1, 0)
		case c == ',' && d.afterValue:
			b.consume(1, 0)
			d.afterValue = false
		case d.afterValue && d.isOpen():
			err = r.unexpected("a comma or ]")
		case c == '[' && !d.isOpen():
			b.consume(1, 0)
			d.inArray, d.afterValue = true, false
		case c == ']' || c == '}' || c == ',' || c == ':':
			err = r.unexpected("an object")
		case d.records != "" && d.records != unwrapped && !d.inRecords:
			err = r.enterWrapper()
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// takeRecord consumes the value that is next, and leaves it in r.raw.
func (r *Reader) takeRecord() error {
	b, d := &r.text, r.document
	r.line, r.offset = b.place.Line+1, b.place.Offset
	isObject := b.ahead()[0] == '{'
	end, err := r.valueEnd()
	switch {
	case err != nil:
		return err
	case r.overlong:
		r.problem, r.overlong = errLongValue, false
	// Outside any array, only valid JSON shows that the text is JSON at all.
	case !isObject && !d.isOpen() && !jsontext.Value(b.ahead()[:end]).IsValid():
		return r.unexpected("an object or an array")
	default:
		r.raw = b.ahead()[:end]
	}
	b.consumeText(end)
	d.afterValue, d.begun = isObject || d.isOpen(), true
	return nil
}

// valueEnd returns how far ahead the value that is next ends. Of an overlong one it keeps only a sample.
func (r *Reader) valueEnd() (int, error) {
	d := r.document
	if isStructural[r.text.ahead()[0]] {
		d.brackets.reset(0)
		return r.scanAhead(d.brackets.scan)
	}
	end, err := r.scanAhead(scanWord)
	if errors.Is(err, io.EOF) && !r.Growing && !d.isOpen() {
		return end, nil
	}
	return end, err
}

func (r *Reader) scanAhead(scan func(part []byte) (n int, done bool, err error)) (end int, err error) {
	b := &r.text
	for line := b.place.Line + 1; ; {
		n, done, err := scan(b.ahead()[end:])
		end += n
		if err != nil {
			b.consumeText(end)
			return 0, fmt.Errorf("invalid JSON at byte %d, in the value that starts on line %d: %w", b.place.Offset+1, line, err)
		}
		if end > MaxSize && !r.overlong && r.document.mayWrap() {
			// It cannot be a record, whatever fields it has.
			if w := findWrapped(b.ahead(), r.fields); w.inner > 0 {
				return 0, w.refusal()
			}
		}
		if end > MaxSize {
			r.keepSample(0)
		}
		if r.overlong {
			b.consumeText(end)
			end = 0
		}
		if done {
			return end, nil
		}
		if !b.fill() {
			return end, b.err
		}
	}
}

// skipSpace returns the next byte that is neither white space nor a byte order mark.
func (r *Reader) skipSpace() (byte, error) {
	for b := &r.text; ; {
		ahead, n := b.ahead(), 0
		for n < len(ahead) && isSpace(ahead[n]) {
			n++
		}
		b.consumeText(n)
		switch {
		case n == len(ahead):
			if !b.fill() {
				return 0, b.err
			}
		case ahead[n] == bom[0] && bytes.HasPrefix(b.peek(len(bom)), bom):
			b.consume(len(bom), 0)
		case len(b.ahead()) < len(bom) && bytes.HasPrefix(bom, b.ahead()):
			return 0, b.err
		default:
			return b.ahead()[0], nil
		}
	}
}

// unexpected is the error for text that leaves no way to tell where the next record starts.
func (r *Reader) unexpected(due string) error {
	found, _, _ := bytes.Cut(r.text.ahead(), newline)
	return fmt.Errorf("invalid JSON at byte %d: it has %.20q where %s is due", r.text.place.Offset+1, chomp(found), due)
}
