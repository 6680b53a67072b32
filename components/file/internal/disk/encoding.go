package disk

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Encoding is how a file holds its text.
type Encoding struct {
	Gzipped bool
	charset Charset
}

// IsPlain reports whether the file's bytes are its text, so that it can be entered anywhere.
func (e Encoding) IsPlain() bool { return e == Encoding{} }

// unreadable has the first bytes of archives, which would otherwise make a dead letter of every line.
var unreadable = map[string]string{"PK\x03\x04": "a zip archive or a spreadsheet", "\x28\xb5\x2f\xfd": "compressed with zstd", "\xfd7zX": "compressed with xz"}

// EncodingOf tells a file's encoding from its name and its first bytes. A byte order mark overrides the charset.
func EncodingOf(path string, file io.ReaderAt, charset Charset) (Encoding, error) {
	head := make([]byte, 4)
	n, err := file.ReadAt(head, 0)
	head = head[:n]
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return Encoding{}, err
	case strings.EqualFold(filepath.Ext(path), ".gz") || bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return Encoding{true, charset}, nil
	case unreadable[string(head)] != "":
		return Encoding{}, fmt.Errorf("it is %s; only text can be read, plain or gzipped", unreadable[string(head)])
	}
	return Encoding{charset: charset.unlessMarked(string(head))}, nil
}

// Text decodes a file's content, from its start.
func (e Encoding) Text(content io.Reader) (io.Reader, error) {
	if e.Gzipped {
		var err error
		content, err = gzip.NewReader(content)
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		} else if err != nil {
			return nil, fmt.Errorf("it cannot be gunzipped: %w", err)
		}
	}
	return e.TextFrom(content, new(Point)), nil
}

// TextFrom decodes content that is not compressed, and starts at a point. Unless the file is plain, it moves the point
// as it goes.
func (e Encoding) TextFrom(content io.Reader, at *Point) io.Reader {
	switch {
	case e.IsPlain():
		return content
	case at.File == 0:
		return e.charset.decode(content, unicode.BOMOverride(e.charset.transformer()), at)
	}
	return e.charset.decode(content, e.charset.transformer(), at)
}
