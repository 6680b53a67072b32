package jsonrow

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

var errInvalidText = errors.New("it holds text that is not UTF-8; emit it as bytes to have it written in base64")

// AppendObject appends a tuple as one JSON object, with its fields in order and no line break.
// It fails as AppendValue does.
func AppendObject(dst []byte, t topology.Tuple) ([]byte, error) {
	buf := append(dst, '{') //nolint:gocritic // dst is what a failure returns
	for i, field := range t.Fields() {
		if i > 0 {
			buf = append(buf, ',')
		}
		var nameErr, valueErr error
		buf, nameErr = appendQuoted(buf, []byte(field))
		buf, valueErr = appendValue(append(buf, ':'), t.At(i))
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return dst, fieldError(field, err)
		}
	}
	return append(buf, '}'), nil
}

func fieldError(field string, cause error) error {
	return topology.BadRecord(fmt.Errorf("cannot write field %q as JSON: %w", field, cause))
}

// AppendValue appends a value as JSON: a decimal with all its digits, a time in RFC 3339 with its offset, a duration as
// its nanoseconds, and bytes in base64. Only a list or a map allocates. For what JSON cannot hold, such as NaN or text
// that is not UTF-8, it returns dst as it was and a topology.BadRecord.
func AppendValue(dst []byte, v topology.Value) ([]byte, error) {
	buf, err := appendValue(dst, v)
	if err != nil {
		return dst, topology.BadRecord(fmt.Errorf("cannot write the value as JSON: %w", err))
	}
	return buf, nil
}

// AppendText is AppendValue for a place that takes any text. It appends text and bytes as they are, and a time with no
// quotes.
func AppendText(dst []byte, v topology.Value) ([]byte, error) {
	switch s := v.Scalar(); s.Kind() {
	case value.KindText, value.KindBytes, value.KindTime:
		return s.Append(dst), nil
	}
	return AppendValue(dst, v)
}

// AppendAny is AppendValue for a Go value, such as topology.Value.Exact returns. Its error is not marked.
func AppendAny(dst []byte, v any) ([]byte, error) {
	buf, err := appendAny(dst, v)
	if err != nil {
		return dst, err
	}
	return buf, nil
}

func appendValue(dst []byte, v topology.Value) ([]byte, error) {
	if s := v.Scalar(); s.Kind() < value.KindList {
		return appendScalar(dst, s)
	}
	return appendAny(dst, v.Exact())
}

func appendAny(dst []byte, v any) ([]byte, error) {
	switch v := v.(type) {
	case string:
		return appendQuoted(dst, []byte(v))
	case []any:
		if v != nil {
			return appendList(dst, v)
		}
	case map[string]any:
		if v != nil {
			return appendMap(dst, v)
		}
	}
	if s, ok := value.Of(v); ok {
		return appendScalar(dst, s)
	}
	return appendByLibrary(dst, v)
}

func appendScalar(dst []byte, s value.Scalar) ([]byte, error) {
	text, _ := s.Text()
	switch s.Kind() {
	case value.KindNil:
		return append(dst, "null"...), nil
	case value.KindText:
		return appendQuoted(dst, text)
	case value.KindBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), text), '"'), nil
	case value.KindTime:
		if t, _ := s.Time(); t.Year() < 0 || t.Year() > 9999 {
			return dst, fmt.Errorf("it holds a time in the year %d, and RFC 3339 has only the years 0 to 9999", t.Year())
		}
		return append(s.Append(append(dst, '"')), '"'), nil
	case value.KindFloat:
		if f, _ := s.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return dst, fmt.Errorf("unsupported value: %v", f)
		}
	}
	return s.Append(dst), nil
}

func appendList(dst []byte, list []any) (_ []byte, err error) {
	dst = append(dst, '[')
	for i, item := range list {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = appendAny(dst, item)
		if err != nil {
			return dst, err
		}
	}
	return append(dst, ']'), nil
}

func appendMap(dst []byte, entries map[string]any) (_ []byte, err error) {
	dst = append(dst, '{')
	for i, key := range slices.Sorted(maps.Keys(entries)) {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = appendQuoted(dst, []byte(key))
		if err != nil {
			return dst, err
		}
		dst, err = appendAny(append(dst, ':'), entries[key])
		if err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

// appendQuoted quotes text as encoding/json does, but does not allocate, and fails where that would replace a byte.
func appendQuoted(dst, text []byte) ([]byte, error) {
	dst = append(dst, '"')
	copied := 0
	for i := plainWords(text); i < len(text); {
		if c := text[i]; c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return dst, errInvalidText
		}
		if size == 1 || r == '\u2028' || r == '\u2029' {
			dst = appendEscape(append(dst, text[copied:i]...), r)
			copied = i + size
		}
		i += size
	}
	return append(append(dst, text[copied:]...), '"'), nil
}

// plainWords returns how much of the start of a text is sure to be ASCII that needs no escape.
func plainWords(text []byte) int {
	if len(text) < 8 {
		return 0
	}
	for i := 0; i < len(text); i += 8 {
		// The last word overlaps the one before.
		if word := binary.LittleEndian.Uint64(text[min(i, len(text)-8):]); specials(word)|word&highBits != 0 {
			return i
		}
	}
	return len(text)
}

func appendEscape(dst []byte, r rune) []byte {
	const special, letters, hex = "\"\\\b\f\n\r\t", `"\bfnrt`, "0123456789abcdef"
	if i := strings.IndexRune(special, r); i >= 0 {
		return append(dst, '\\', letters[i])
	}
	return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}

// appendByLibrary writes a type of the program's own, or a nil list or map.
func appendByLibrary(dst []byte, v any) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return dst, err
	}
	return buf.Bytes()[:buf.Len()-len("\n")], nil
}
