package web

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

const (
	// documentSplit is the position that describes a document. Its digests follow in documentSplit.0 and so on, of which
	// a document that grows changes only the last.
	documentSplit, documentFormat = "document", 1
	digestsInSplit                = 2048
	// maxDigests bounds the records that are remembered one by one. maxStoredDigests keeps the positions within what the
	// cluster stores for a spout.
	maxDigests, maxStoredDigests = 1 << 20, 64 * digestsInSplit
)

var errRewritten = errors.New("the feed's document has changed, and has too many records to tell which are new, so all are emitted again; " +
	"have the server only append to it, or stream events with ids")

// prefix stands for the first records of a document.
type prefix struct {
	records int
	sum     uint64
}

func (p prefix) with(digest uint64) prefix {
	const odd = 0x9e3779b97f4a7c15
	return prefix{p.records + 1, (p.sum ^ p.sum>>32 ^ digest) * odd}
}

// documentMemory says which of a document's records have been emitted. A copy stays valid as the original grows.
type documentMemory struct {
	// prefix covers the latest fetch, up to its end or its last new record.
	prefix
	// digests has one for each record, unless there are too many. Then only the prefix is known.
	digests []uint64
	// unmarked says that the URL has proved to be a document, though its headers do not say so.
	unmarked bool
}

func (m documentMemory) onlyPrefix() bool { return m.records > 0 && len(m.digests) == 0 }

// add notes a record, which is the last of upTo.
func (m *documentMemory) add(digest uint64, upTo prefix) {
	if m.onlyPrefix() || len(m.digests) >= maxDigests {
		m.digests = nil
	} else {
		m.digests = append(m.digests, digest)
	}
	m.prefix = upTo
}

func (m documentMemory) positions() map[string]string {
	if len(m.digests) > maxStoredDigests {
		m.digests = nil
	}
	all := map[string]string{documentSplit: fmt.Sprint(documentFormat, m.records, m.sum, len(m.digests), m.unmarked)}
	for digests := range slices.Chunk(m.digests, digestsInSplit) {
		packed, _ := binary.Append(nil, binary.BigEndian, digests) // numbers always encode
		all[digestSplit(len(all)-1)] = base64.StdEncoding.EncodeToString(packed)
	}
	return all
}

func digestSplit(i int) string { return documentSplit + "." + strconv.Itoa(i) }

// restoreMemory reads what positions wrote. With nothing stored, the memory is empty.
func restoreMemory(position func(split string) (string, bool)) (m documentMemory, err error) {
	head, stored := position(documentSplit)
	if !stored {
		return m, nil
	}
	unreadable := errors.New("the feed's stored position is damaged, or from a newer Gale; upgrade, or submit the topology again")
	var format, count int
	_, err = fmt.Sscan(head, &format, &m.records, &m.sum, &count, &m.unmarked)
	if err != nil || format != documentFormat || m.records < 0 {
		return m, unreadable
	}
	for i := 0; len(m.digests) < count; i++ {
		text, _ := position(digestSplit(i))
		packed, err := base64.StdEncoding.DecodeString(text)
		if err != nil || len(packed) != 8*min(digestsInSplit, count-len(m.digests)) {
			return m, unreadable
		}
		for digest := range slices.Chunk(packed, 8) {
			m.digests = append(m.digests, binary.BigEndian.Uint64(digest))
		}
	}
	return m, nil
}

// comparison finds the new records in one fetch of a document. A record is new if the document has more copies of it
// than it had before, wherever they are.
type comparison struct {
	// emitted is the memory before the fetch, and the new records so far. read is the fetch so far.
	before, emitted, read documentMemory
	// unmatched counts the copies of each earlier record that the fetch has not come to.
	unmatched map[uint64]int32
	news      bool
}

func compareWith(before documentMemory) *comparison {
	c := &comparison{before: before, emitted: before, read: documentMemory{unmarked: before.unmarked}}
	c.unmatched = make(map[uint64]int32, len(before.digests))
	for _, digest := range before.digests {
		c.unmatched[digest]++
	}
	return c
}

// add takes the next record. After errRewritten the memory is empty, and the document must be fetched again.
func (c *comparison) add(digest uint64) (isNew bool, err error) {
	c.read.add(digest, c.read.with(digest))
	switch {
	case c.before.onlyPrefix() && c.read.records == c.before.records && c.read.sum != c.before.sum:
		return false, c.forget()
	case c.before.onlyPrefix() && c.read.records <= c.before.records:
		return false, nil
	case c.unmatched[digest] > 0:
		c.unmatched[digest]--
		return false, nil
	}
	c.emitted.add(digest, c.read.prefix)
	c.news = true
	return true, nil
}

// shrank reports whether a whole fetch lacked some records, and had no new one.
func (c *comparison) shrank() bool {
	return !c.news && c.read.records < max(c.before.records, len(c.before.digests))
}

// end forgets the records that a whole fetch did not have, so that they are new if they come back.
func (c *comparison) end() error {
	if c.before.onlyPrefix() && c.read.records < c.before.records {
		return c.forget()
	}
	c.emitted = c.read
	return nil
}

func (c *comparison) forget() error {
	c.emitted = documentMemory{unmarked: c.before.unmarked}
	return errRewritten
}
