package jsonrow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/galestream/gale/topology"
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
		buf, nameErr = appendText(buf, field)
		buf, valueErr = AppendAny(append(buf, ':'), t.At(i).Any())
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return dst, topology.BadRecord(fmt.Errorf("cannot write field %q as JSON: %w", field, err))
		}
	}
	return append(buf, '}'), nil
}

// AppendValue appends a value as JSON: bytes in base64, and times in RFC 3339. For what JSON cannot
// hold, such as NaN or text that is not UTF-8, it returns dst as it was and a topology.BadRecord.
func AppendValue(dst []byte, v topology.Value) ([]byte, error) {
	buf, err := AppendAny(dst, v.Any())
	if err != nil {
		return dst, topology.BadRecord(fmt.Errorf("cannot write the value as JSON: %w", err))
	}
	return buf, nil
}

// AppendAny is AppendValue for a Go value. Its error is not marked.
func AppendAny(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case bool:
		return strconv.AppendBool(dst, v), nil
	case string:
		return appendText(dst, v)
	case int64:
		return strconv.AppendInt(dst, v, 10), nil
	}
	return appendByLibrary(dst, value)
}

func appendText(dst []byte, text string) ([]byte, error) {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return appendByLibrary(dst, text)
		}
	}
	return append(append(append(dst, '"'), text...), '"'), nil
}

func appendByLibrary(dst []byte, value any) ([]byte, error) {
	if !validText(value) { // the library would silently replace it
		return dst, errInvalidText
	}
	buf := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return dst, err
	}
	return buf.Bytes()[:buf.Len()-len("\n")], nil
}

func validText(value any) bool {
	switch v := value.(type) {
	case string:
		return utf8.ValidString(v)
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !validText(item) })
	case map[string]any:
		for key, item := range v {
			if !utf8.ValidString(key) || !validText(item) {
				return false
			}
		}
	}
	return true
}
