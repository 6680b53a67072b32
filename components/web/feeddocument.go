package web

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"
)

const (
	// A reply of unknown length may be a document if it ends within wholeWithin and maxBuffered. Once the URL has proved
	// to be one, it has provenWithin.
	wholeWithin, provenWithin = time.Second, 10 * time.Second
	// A file that was modified within settledAfter may still be changing. Its validators count in whole seconds, and
	// would not show that.
	settledAfter = 2 * time.Second
)

// document is what a feed knows of its URL's replies, so that one which comes again repeats no record.
type document struct {
	memory documentMemory
	// conditions are the headers that make the server answer 304 if nothing has changed.
	conditions http.Header
	// shrank says that the last fetch only lacked records. A file looks like that while it is written again, so it takes
	// two such fetches to forget them.
	shrank bool
	// unfinished is the digest of the last line that was left for a later fetch.
	unfinished uint64
}

// marked reports whether a reply's headers show it to be a document. Events are more likely a stream, so they need more
// proof: a server that is polled for them gives their length too.
func marked(resp *http.Response, events bool) bool {
	if events {
		return hasValidator(resp) && resp.ContentLength >= 0
	}
	return resp.Header.Get("ETag") != "" || resp.ContentLength >= 0
}

func hasValidator(resp *http.Response) bool {
	return resp.Header.Get("ETag") != "" || resp.Header.Get("Last-Modified") != ""
}

// digest leaves out an id that the event only inherits, which depends on where the last fetch ended.
func (e event) digest() uint64 {
	digest := digestOf(e.data)
	if e.kind != unnamedType {
		digest += 3 * digestOf([]byte(e.kind))
	}
	if e.ownID {
		digest += 5 * digestOf([]byte(e.id))
	}
	return digest
}

// recall prepares the memory for a whole reply that may be a document, or a stream that ended at once. It counts as a
// document only if it starts with all of the last reply, and a stream could hardly send that twice: it has different
// records, an id or a length. echo says that the reply is like the last, but that this proves nothing.
func (d *document) recall(body []byte, events, sized bool) (repeat, echo bool) {
	reader := eventReader{in: bufio.NewReader(bytes.NewReader(body))}
	var read prefix
	var first uint64
	telling := sized
	e, err := reader.next(events)
	for ; err == nil && read.records < d.memory.records; e, err = reader.next(events) {
		if len(e.data) == 0 {
			continue
		}
		digest := e.digest()
		if read.records == 0 {
			first = digest
		}
		telling = telling || e.ownID || digest != first
		read = read.with(digest)
	}
	same := read.records > 0 && read == d.memory.prefix
	if !same || !telling {
		d.memory = documentMemory{}
		return false, same && err != nil
	}
	d.memory.unmarked = err != nil && !events
	return true, false
}

// readNew passes on the records that the last fetch did not have, each with the memory that includes it.
func (d *document) readNew(header http.Header, next func() (event, error), deliver func(event) error) (news bool, err error) {
	c, settled := compareWith(d.memory), isSettled(header, time.Now())
	d.conditions = nil
	defer func() { d.memory = c.emitted }()
	for {
		e, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return c.news, d.end(c, header, settled)
		case err != nil:
			return c.news, err
		case len(e.data) == 0:
			continue
		}
		digest := e.digest()
		if e.unended && !settled && c.read.records > 0 && digest != d.unfinished && !isObject(e.data) {
			d.unfinished = digest
			return c.news, nil
		}
		isNew, err := c.add(digest)
		if isNew {
			e.memory = new(c.emitted)
			err = deliver(e)
		}
		if err != nil {
			return c.news, err
		}
	}
}

func (d *document) end(c *comparison, header http.Header, settled bool) error {
	d.shrank = c.shrank() && !d.shrank
	if d.shrank {
		return nil
	}
	if err := c.end(); err != nil || !settled {
		return err
	}
	d.conditions = http.Header{}
	for validator, condition := range map[string]string{"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"} {
		if value := header.Get(validator); value != "" {
			d.conditions.Set(condition, value)
		}
	}
	return nil
}

func isObject(line []byte) bool { return line[0] == '{' && json.Valid(line) }

func isSettled(header http.Header, now time.Time) bool {
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	return err != nil || now.Sub(modified) >= settledAfter
}
