package multilang

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
)

const (
	space = " \t\r\n"
	// compactMark starts a compact message, which ends with its line. It is the record separator of RFC 7464.
	compactMark = 0x1e
)

var (
	// vitalCommand marks the messages that must not be taken for stray output. An ack or a fail may be, since a spout
	// that prints its input has those too, and the tuple is replayed.
	vitalCommand = regexp.MustCompile(`"command"\s*:\s*"(emit|sync|end)"`)
	// messageKeys marks what is meant as a message, even with the wrong quotes. A child that echoes its input has pidDir.
	messageKeys = regexp.MustCompile(`\{\s*["']?pid["']?\s*:|["'](pidDir|command)["']\s*:`)
)

// Reader reads a child's messages.
//
// A message is the JSON object just before a line "end". All else is stray output, such as a banner or a print. That may
// be JSON too, and may run into a message with no line break. A child that has agreed to the compact forms may also
// write those.
type Reader struct {
	in    *bufio.Reader
	stray io.Writer
	// text is what has come since the last "end", from the first line in which a message could start.
	text []byte
	// greeted says that the reply to the handshake has been read, and compact what it said.
	greeted, compact bool
}

// NewReader returns a Reader of a child's stdout, which passes stray output on to a writer that does not fail.
func NewReader(stdout io.Reader, stray io.Writer) *Reader {
	return &Reader{in: bufio.NewReaderSize(stdout, 64<<10), stray: stray}
}

// Read returns the next message, a *ProtocolError, or the error of the underlying reader.
func (r *Reader) Read() (m Message, _ error) {
	for {
		mark, err := r.readFrame()
		if err != nil {
			return Message{}, err
		} else if mark >= 0 {
			err = r.parseCompactFrame(mark, &m)
			return m, err
		}
		m, err = r.parseFrame()
		if err == nil || r.meantAsMessage() {
			r.greeted, r.compact = r.greeted || m.PID, r.compact || m.PID && m.Compact
			return m, err
		}
		r.skip(append(r.text, "end\n"...))
	}
}

// readFrame fills text, up to a line "end" or to the end of a compact message. It returns where the latter starts, or -1.
func (r *Reader) readFrame() (mark int, _ error) {
	r.text = r.text[:0]
	if cap(r.text) > 1<<20 {
		r.text = nil
	}
	mark = -1
	for lineStart := true; ; {
		line, err := r.in.ReadSlice('\n')
		if lineStart && (string(line) == "end\n" || string(line) == "end\r\n") {
			return -1, nil
		}
		lineStart = err == nil
		if len(r.text) == 0 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		if i := bytes.IndexByte(line, compactMark); r.compact && mark < 0 && i >= 0 {
			mark = len(r.text) + i
		}
		r.text = append(r.text, line...)
		if mark < 0 && len(r.text) == len(line) && bytes.IndexByte(line, '{') < 0 && !r.hasVital(line) {
			r.skip(line)
			r.text = r.text[:0]
		}
		switch {
		case len(r.text) > MaxMessage:
			return -1, protocolError(r.text, fmt.Sprintf("it has no end within %d MiB", MaxMessage>>20))
		case err == nil && mark >= 0:
			return mark, nil
		case err == nil || errors.Is(err, bufio.ErrBufferFull):
		case messageKeys.Match(r.text):
			return -1, errors.Join(err, protocolError(r.text, `no line "end" follows it`))
		default:
			r.skip(r.text)
			return -1, err
		}
	}
}

// parseCompactFrame reads the message that follows the mark in text, and skips what is before it.
func (r *Reader) parseCompactFrame(mark int, m *Message) error {
	if mark > 0 {
		if r.hasVital(r.text[:mark]) {
			return protocolError(r.text, `no line "end" follows it`)
		}
		r.skip(append(r.text[:mark], '\n')) // in place of the mark
	}
	return m.parseCompact(r.text[mark+1:])
}

// parseFrame returns the message at the end of text, and skips what is before it.
func (r *Reader) parseFrame() (Message, error) {
	m, err := parse(r.text)
	if err == nil {
		return m, nil
	}
	start := lastObject(r.text)
	if start <= 0 {
		return m, err
	}
	before := r.text[:start]
	if r.hasVital(before) {
		return m, err
	}
	m, err = parse(r.text[start:])
	if err == nil {
		r.skip(append(before, '\n')) // m has no view of the text
	}
	return m, err
}

// meantAsMessage reports whether text, which has no valid message, has a broken one.
func (r *Reader) meantAsMessage() bool {
	return messageKeys.Match(r.text) || r.greeted && bytes.HasSuffix(bytes.TrimRight(r.text, space), []byte("}"))
}

func (r *Reader) hasVital(text []byte) bool { return r.greeted && vitalCommand.Match(text) }

func (r *Reader) skip(text []byte) { _, _ = r.stray.Write(text) }

// lastObject returns the start of the JSON object that text ends with, or -1. It goes backwards, since stray output may
// have any quotes and braces.
func lastObject(text []byte) int {
	text = bytes.TrimRight(text, space)
	if !bytes.HasSuffix(text, []byte("}")) {
		return -1
	}
	depth, quoted := 0, false
	for i := len(text) - 1; i >= 0; i-- {
		switch c := text[i]; {
		case c == '"':
			backslashes := i - len(bytes.TrimRight(text[:i], `\`))
			quoted = quoted != (backslashes%2 == 0)
		case quoted:
		case c == '}':
			depth++
		case c == '{' && depth == 1:
			return i
		case c == '{':
			depth--
		}
	}
	return -1
}
