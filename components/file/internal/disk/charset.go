package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"
)

// ErrNotUTF16 ends the text of a UTF-16 file at the first damage.
var ErrNotUTF16 = errors.New("the file starts as UTF-16, but is damaged or cut short here; save it again, as UTF-8")

// Charset is the standard name of a character encoding, or is empty for UTF-8.
type Charset string

const (
	utf16LE Charset = "utf-16le"
	utf16BE Charset = "utf-16be"
)

// ParseCharset takes the names that browsers do. An empty one is UTF-8.
func ParseCharset(name string) (Charset, error) {
	if name == "" {
		return "", nil
	}
	standard := ""
	if found, err := htmlindex.Get(name); err == nil {
		standard, _ = htmlindex.Name(found) // what Get finds has a name
	}
	switch standard {
	case "utf-8":
		return "", nil
	// The second is no encoding, and the third has modes, so it cannot be entered midway.
	case "", "replacement", "iso-2022-jp":
		return "", fmt.Errorf("%.40q is not an encoding that can be read; some that can are utf-8, utf-16le, utf-16be, latin1, windows-1252, windows-1251, shift_jis and gbk", name)
	}
	return Charset(standard), nil
}

// unlessMarked returns the charset of a text, which is the one that its byte order mark gives, if it has one.
func (c Charset) unlessMarked(head string) Charset {
	switch {
	case strings.HasPrefix(head, "\xff\xfe"):
		return utf16LE
	case strings.HasPrefix(head, "\xfe\xff"):
		return utf16BE
	case strings.HasPrefix(head, "\ufeff"):
		return ""
	}
	return c
}

// Point is a place between two characters, as an offset in a file and in its text.
type Point struct{ File, Text int64 }

// decoder gives UTF-8. Where the library would put U+FFFD in place of damage, UTF-16 fails, since all that follows may
// be out of step. Other charsets give bytes that are not UTF-8, which spoil only their record.
type decoder struct {
	transform.Transformer
	charset Charset
	reached *Point
}

func (c Charset) transformer() transform.Transformer {
	if c == "" {
		return transform.Nop
	}
	found, _ := htmlindex.Get(string(c)) // ParseCharset has found it
	return found.NewDecoder()
}

func (c Charset) decode(content io.Reader, with transform.Transformer, reached *Point) io.Reader {
	return transform.NewReader(content, decoder{with, c, reached})
}

var replacement = []byte("\ufffd")

func (d decoder) Transform(dst, src []byte, atEOF bool) (int, int, error) {
	written, read, err := d.Transformer.Transform(dst, src, atEOF)
	text := dst[:written]
	switch {
	case !bytes.Contains(text, replacement) || bytes.HasSuffix(src[:read], text): // the second is UTF-8 passing through
	case d.charset != "" && d.charset != utf16LE && d.charset != utf16BE:
		copy(text, bytes.ReplaceAll(text, replacement, []byte("\xff\xff\xff")))
	case bytes.Count(text, replacement) > replacementsInUTF16(src[:read]):
		return bytes.Index(text, replacement), read, ErrNotUTF16
	}
	// The end of a growing file may be the middle of a character.
	if !atEOF {
		d.reached.File += int64(read)
		d.reached.Text += int64(written)
	}
	return written, read, err
}

func replacementsInUTF16(encoded []byte) (n int) {
	for unit := range slices.Chunk(encoded, 2) {
		if string(unit) == "\xfd\xff" || string(unit) == "\xff\xfd" {
			n++
		}
	}
	return n
}
