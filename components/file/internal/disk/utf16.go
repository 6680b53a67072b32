package disk

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotUTF16 ends the text of a UTF-16 file at the first damage.
var ErrNotUTF16 = errors.New("the file starts as UTF-16, but is damaged or cut short here; save it again, as UTF-8")

func isUTF16(head []byte) bool { return string(head) == "\xff\xfe" || string(head) == "\xfe\xff" }

// decodeText turns UTF-16 that has a byte order mark into UTF-8, and passes anything else through.
func decodeText(content io.Reader) io.Reader {
	return transform.NewReader(content, strictDecoder{unicode.BOMOverride(transform.Nop)})
}

// strictDecoder fails where the library's decoder would put U+FFFD in place of damage.
type strictDecoder struct{ transform.Transformer }

var replacement = []byte("\ufffd")

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (int, int, error) {
	written, read, err := d.Transformer.Transform(dst, src, atEOF)
	made := bytes.Count(dst[:written], replacement)
	if made == 0 || bytes.HasSuffix(src[:read], dst[:written]) { // the second is UTF-8 passing through
		return written, read, err
	}
	for unit := range slices.Chunk(src[:read], 2) {
		if string(unit) == "\xfd\xff" || string(unit) == "\xff\xfd" {
			made--
		}
	}
	if made > 0 {
		return bytes.Index(dst, replacement), read, ErrNotUTF16
	}
	return written, read, err
}
