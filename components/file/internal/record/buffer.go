package record

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// MaxSize is the size in bytes of the longest record, which is what a tuple has room for.
	MaxSize = 8<<20 - 16
	// BehindSize is how much of the text that has been read stays at hand.
	BehindSize = 256

	readSize = 64 << 10
	// lookahead leaves room for a byte order mark and a line ending.
	lookahead = MaxSize + 8
)

var (
	newline  = []byte("\n")
	errNoEnd = errors.New("no line ends within reach")
)

// Place is a point in a text.
type Place struct {
	// Offset counts the bytes before it, and Line the line feeds.
	Offset, Line int64
}

// buffer reads ahead in a text by lines, and keeps them until they are consumed.
type buffer struct {
	source io.Reader
	// data has up to BehindSize bytes that are consumed, and from start those that are not.
	data  []byte
	start int
	place Place
	// err is why the source gives no more.
	err error
}

func (b *buffer) reset(source io.Reader, at Place, behind []byte) {
	if cap(b.data) > 4*readSize {
		b.data = nil
	}
	*b = buffer{source: source, data: append(b.data[:0], behind...), start: len(behind), place: at}
}

func (b *buffer) ahead() []byte  { return b.data[b.start:] }
func (b *buffer) behind() []byte { return b.data[max(0, b.start-BehindSize):b.start] }

// sample returns a copy of the start of an overlong record.
func (b *buffer) sample(from int) []byte {
	record := b.ahead()[from:]
	return bytes.Clone(record[:min(len(record), sampleSize)])
}

// fill reports whether there may be more ahead than there was. It invalidates earlier slices.
func (b *buffer) fill() bool {
	if b.err != nil {
		return false
	}
	if cap(b.data)-len(b.data) < readSize/2 {
		spent := max(0, b.start-BehindSize)
		b.data, b.start = slices.Grow(b.data[:copy(b.data, b.data[spent:])], readSize), b.start-spent
	}
	var n int
	n, b.err = b.source.Read(b.data[len(b.data):cap(b.data)])
	b.data = b.data[:len(b.data)+n]
	return true
}

// lineEnd returns how far ahead the line that includes ahead()[from] ends, with its line feed. If it has none,
// that is all there is, and the error is errNoEnd or the source's.
func (b *buffer) lineEnd(from int) (int, error) { return b.lineEndWithin(from, lookahead) }

// lineEndWithin is lineEnd that gives up once more than reach bytes are ahead.
func (b *buffer) lineEndWithin(from, reach int) (int, error) {
	for {
		ahead := b.ahead()
		if i := bytes.IndexByte(ahead[from:], '\n'); i >= 0 {
			return from + i + 1, nil
		}
		from = len(ahead)
		if from > reach {
			return from, errNoEnd
		}
		if !b.fill() {
			return from, b.err
		}
	}
}

// consume moves past n bytes, which have so many line feeds.
func (b *buffer) consume(n, lines int) {
	b.start += n
	b.place.Offset += int64(n)
	b.place.Line += int64(lines)
}

// consumeText moves past n bytes, and counts their line feeds.
func (b *buffer) consumeText(n int) { b.consume(n, bytes.Count(b.ahead()[:n], newline)) }

// peek returns what is ahead, which is at least n bytes unless the source ends sooner.
func (b *buffer) peek(n int) []byte {
	for more := true; more && len(b.ahead()) < n; {
		more = b.fill()
	}
	return b.ahead()
}

// skipLine moves past the next line feed, however far that is, or else to the end.
func (b *buffer) skipLine() error {
	for {
		if i := bytes.IndexByte(b.ahead(), '\n'); i >= 0 {
			b.consume(i+1, 1)
			return nil
		}
		b.consume(len(b.ahead()), 0)
		if !b.fill() {
			return b.err
		}
	}
}

// chomp removes a line ending.
func chomp(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\n' {
		line = line[:n-1]
	}
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	return line
}
