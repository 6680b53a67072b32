package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// headSize is how much of a text's start shows whether it is text at all.
const headSize = 4 << 10

var (
	errNULs      = errors.New("the text is full of NUL bytes, as UTF-16 without a byte order mark is; if it is that, set encoding: utf-16le, or utf-16be")
	errByteOrder = errors.New("the text has the other byte order; set encoding to utf-16be in place of utf-16le, or the reverse")
	errNotUTF8   = errors.New("the text is not UTF-8; set encoding to the one that the file has, such as windows-1252")
)

// Begin turns to the start of a text, and reads its header if the format has one. It refuses a text that plainly has
// another format or encoding. It returns io.EOF if there is too little to go on.
func (r *Reader) Begin(source io.Reader) error {
	r.Reset(source, Place{}, nil)
	return r.begin()
}

// BeginAfterZeros is Begin, past the hole that a writer leaves when it keeps its offset in a file that was truncated.
func (r *Reader) BeginAfterZeros(source io.Reader) error {
	r.Reset(source, Place{}, nil)
	for b := &r.text; ; {
		rest := len(bytes.TrimLeft(b.ahead(), "\x00"))
		b.consume(len(b.ahead())-rest, 0)
		if rest > 0 || !b.fill() {
			return r.begin()
		}
	}
}

func (r *Reader) begin() error {
	r.SetContext(Context{})
	head := r.text.peek(headSize)
	if err := r.checkHead(head[:min(len(head), headSize)]); err != nil {
		return err
	}
	switch {
	case r.table != nil && r.table.hasHeader:
		return r.readHeader()
	case r.json != nil && r.document == nil:
		return r.checkJSONLines()
	}
	return nil
}

// checkHead counts the short runs of NULs, since a crash can leave a long one in any file. UTF-16 has a NUL for each
// ASCII character, so for each space even in other alphabets.
func (r *Reader) checkHead(head []byte) error {
	runs := 0
	for i, c := range head {
		if c == 0 && (i == 0 || head[i-1] != 0) && !bytes.HasPrefix(head[i:], []byte("\x00\x00\x00\x00")) {
			runs++
		}
	}
	switch {
	case runs >= 2 && runs*20 >= len(head) && !r.allowsNULs():
		return errNULs
	// This is a line feed with its bytes swapped, and no character.
	case r.charset != "" && bytes.ContainsRune(head, 0x0a00) && !bytes.Contains(head, newline):
		return errByteOrder
	}
	return nil
}

func (r *Reader) allowsNULs() bool { return r.table != nil && r.table.delimiter == 0 }

// textStart returns where the text of a line starts. That is after any byte order mark, which each of some joined files
// may have, and after the NULs that a crash leaves before the next line that is written.
func (r *Reader) textStart(line []byte) int {
	if len(line) > 0 && line[0] != 0 && line[0] != bom[0] {
		return 0
	}
	text := bytes.TrimLeft(line, "\x00")
	if len(chomp(text)) == 0 || r.allowsNULs() {
		text = line
	}
	return len(line) - len(bytes.TrimPrefix(text, bom))
}

// checkText returns the problem of a record that is not text.
func (r *Reader) checkText(raw []byte) error {
	if first := bytes.IndexByte(raw, 0); first >= 0 && !r.allowsNULs() {
		switch n := bytes.Count(raw, []byte{0}); {
		case n*3 <= len(raw):
		case n > 1 && bytes.LastIndexByte(raw, 0) == first+n-1:
			return fmt.Errorf("the text has %d NUL bytes in a row, as a crash leaves in place of what was not yet on disk", n)
		default:
			return errNULs
		}
	}
	switch {
	case utf8.Valid(raw):
		return nil
	case r.charset != "":
		return fmt.Errorf("the text is not valid %s; check that encoding is the one that the file has", r.charset)
	}
	return errNotUTF8
}
