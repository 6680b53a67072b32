package web

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// A reply may be a document if it ends within wholeWithin and maxBuffered. With a length, or once the URL has proved to
	// be one, it has provenWithin.
	wholeWithin, provenWithin = time.Second, 10 * time.Second
	// A file that was modified within settledAfter may still be changing. Its validators count in whole seconds, and
	// would not show that.
	settledAfter = 2 * time.Second
	// A server that takes longer than promptWithin may have held the request until it had news.
	promptWithin = 200 * time.Millisecond
)

// document is what a feed knows of its URL's replies, so that one which comes again repeats no record.
type document struct {
	memory documentMemory
	// conditions are the headers that make the server answer 304 if nothing has changed.
	conditions http.Header
	// shrank says that the last fetch only lacked records, and the file had just been modified. It looks like that while
	// it is written again, so it takes two such fetches to forget them.
	shrank bool
	// unfinished is the digest of the last line that was left for a later fetch.
	unfinished uint64
}

// hasVersion reports whether a reply says that it is a version of a document. A length or a weak ETag does not, since
// web frameworks add those to every reply, also of a queue.
func hasVersion(header http.Header) bool {
	etag := header.Get("ETag")
	return header.Get("Last-Modified") != "" || etag != "" && !strings.HasPrefix(etag, "W/")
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

// recall compares a whole reply with the last. same says that it starts with all of that, and telling that a stream could
// hardly send that twice, since it has different records or an id.
func (d *document) recall(body []byte, events bool) (same, telling bool) {
	reader := eventReader{in: bufio.NewReader(bytes.NewReader(body))}
	var read prefix
	var first uint64
	for e, err := reader.next(events); err == nil && read.records < d.memory.records; e, err = reader.next(events) {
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
	return read.records > 0 && read == d.memory.prefix, telling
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
	d.shrank = !settled && c.shrank() && !d.shrank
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
