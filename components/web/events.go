package web

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	// maxID bounds an event's id, which goes into a header and into the cluster's state.
	maxID = 4 << 10
	// maxLine has room for a record and the name of its field.
	maxLine     = MaxRecord + len(bom+"data: ")
	unnamedType = "message"
)

// event is a server-sent event, or a line of JSON Lines.
type event struct {
	data []byte
	// id is the last that the feed has given, with this event or before it.
	id, kind string
	// oversized says that data is only the start of what was sent.
	oversized bool
	// ownID says that the event gave its id itself, and unended that the reply ended before the line did.
	ownID, unended bool
	// memory is set for a document's record, and includes it.
	memory *documentMemory
}

// eventReader parses one connection's stream. It passes over an event that is too large, so that the feed can go on.
type eventReader struct {
	in *bufio.Reader
	// id and retry are what the feed has last said on any connection. An id counts once its event is whole.
	id    string
	retry time.Duration

	line             []byte
	started, afterCR bool
}

func (r *eventReader) next(events bool) (event, error) {
	if events {
		return r.nextEvent()
	}
	return r.nextLine()
}

// readLine returns a view of the next line, cut off just past maxLine. With an error, it is what came before that.
func (r *eventReader) readLine(ends string) (line []byte, err error) {
	r.line = r.line[:0]
	for {
		_, err = r.in.Peek(1)
		if err != nil {
			break
		}
		chunk, _ := r.in.Peek(r.in.Buffered()) // neither this nor Discard can fail within the buffer
		if r.afterCR && chunk[0] == '\n' {
			r.afterCR = false
			_, _ = r.in.Discard(1)
			continue
		}
		end := bytes.IndexAny(chunk, ends)
		r.afterCR = end >= 0 && chunk[end] == '\r'
		if end >= 0 {
			chunk = chunk[:end]
		}
		r.line = append(r.line, chunk[:min(len(chunk), maxLine+1-len(r.line))]...)
		_, _ = r.in.Discard(max(end+1, len(chunk)))
		if end >= 0 {
			break
		}
	}
	if !r.started {
		r.started = true
		return bytes.TrimPrefix(r.line, []byte(bom)), err
	}
	return r.line, err
}

// nextLine returns the next line that is not blank. A last one needs no line end, unless the connection broke.
func (r *eventReader) nextLine() (event, error) {
	for {
		line, err := r.readLine("\n")
		line = bytes.TrimSuffix(line, []byte("\r"))
		blank := len(line) <= MaxRecord && len(bytes.Trim(line, jsonSpace)) == 0
		if !blank && (err == nil || errors.Is(err, io.EOF)) {
			return event{data: bytes.Clone(line), kind: unnamedType, oversized: len(line) > MaxRecord, unended: err != nil}, nil
		} else if err != nil {
			return event{}, err
		}
	}
}

// nextEvent returns the next server-sent event that has data or a new id. One that is cut short is dropped.
func (r *eventReader) nextEvent() (event, error) {
	e := event{id: r.id}
	for {
		line, err := r.readLine("\r\n")
		if err != nil {
			return event{}, err
		}
		if len(line) > 0 {
			name, value, _ := bytes.Cut(line, []byte(":"))
			r.set(&e, name, bytes.TrimPrefix(value, []byte(" ")))
			continue
		}
		e.data = bytes.TrimSuffix(e.data, []byte("\n"))
		if len(e.data) > 0 || e.id != r.id {
			r.id, e.kind = e.id, cmp.Or(e.kind, unnamedType)
			return e, nil
		}
		e = event{id: r.id}
	}
}

func (r *eventReader) set(e *event, name, value []byte) {
	switch string(name) {
	case "data":
		if !e.oversized {
			e.oversized = len(e.data)+len(value) > MaxRecord
			e.data = append(append(e.data, value...), '\n')
		}
	case "event":
		e.kind = asText(value[:min(len(value), maxID)])
	case "id":
		// One that cannot be sent back would stop every later connection.
		if len(value) <= maxID && httpguts.ValidHeaderFieldValue(string(value)) {
			e.id, e.ownID = asText(value), true
		}
	case "retry":
		if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			r.retry = min(max(time.Duration(ms)*time.Millisecond, shortestReconnect), longestRetryAfter)
		}
	}
}

func asText(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") }
