package file

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/galestream/gale/topology"
)

var errInvalidText = errors.New("it holds text that is not UTF-8; emit it as bytes to have it written in base64")

// encoder turns tuples into lines of JSON.
type encoder struct {
	buf  bytes.Buffer
	json *json.Encoder
}

func newEncoder() *encoder {
	e := new(encoder)
	e.json = json.NewEncoder(&e.buf)
	e.json.SetEscapeHTML(false)
	return e
}

// line returns the tuple's line, newline included, which is valid until the next call.
func (e *encoder) line(in topology.Tuple) ([]byte, error) {
	e.buf.Reset()
	e.buf.WriteByte('{')
	for i, field := range in.Fields() {
		if i > 0 {
			e.buf.WriteByte(',')
		}
		err := e.text(field)
		e.buf.WriteByte(':')
		if err := cmp.Or(err, e.value(in.At(i).Any())); err != nil {
			return nil, topology.BadRecord(fmt.Errorf("cannot write field %q as JSON: %w", field, err))
		}
	}
	e.buf.WriteString("}\n")
	return e.buf.Bytes(), nil
}

func (e *encoder) value(value any) error {
	switch v := value.(type) {
	case string:
		return e.text(v)
	case int64:
		e.buf.Write(strconv.AppendInt(e.buf.AvailableBuffer(), v, 10))
		return nil
	}
	return e.byLibrary(value)
}

func (e *encoder) text(text string) error {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return e.byLibrary(text)
		}
	}
	e.buf.WriteByte('"')
	e.buf.WriteString(text)
	e.buf.WriteByte('"')
	return nil
}

func (e *encoder) byLibrary(value any) error {
	if !validText(value) { // the library would silently replace it
		return errInvalidText
	}
	if err := e.json.Encode(value); err != nil {
		return err
	}
	e.buf.Truncate(e.buf.Len() - len("\n"))
	return nil
}

func validText(value any) bool {
	switch v := value.(type) {
	case string:
		return utf8.ValidString(v)
	case []any:
		for _, item := range v {
			if !validText(item) {
				return false
			}
		}
	case map[string]any:
		for key, item := range v {
			if !utf8.ValidString(key) || !validText(item) {
				return false
			}
		}
	}
	return true
}
