package multilang

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/galestream/gale/topology/value"
)

// End follows every message.
const End = "\nend\n"

// AppendCommand appends a command for a spout. id is the JSON of a message id, or empty.
func AppendCommand(dst []byte, command, id string) []byte {
	if id == "" {
		id = `""`
	}
	dst = append(append(dst, `{"command":"`...), command...)
	dst = append(append(dst, `","id":`...), id...)
	return append(dst, "}"+End...)
}

// AppendNext appends a next that offers a spout so many turns. Storm's clients take one.
func AppendNext(dst []byte, turns int) []byte {
	dst = strconv.AppendInt(append(dst, `{"command":"next","id":"","turns":`...), int64(turns), 10)
	return append(dst, "}"+End...)
}

// AppendTuple appends a tuple for a bolt, whose values AppendValue has made into a JSON list. The names
// of components and streams need no escapes.
func AppendTuple(dst []byte, id int64, component, stream string, task int, values []byte) []byte {
	dst = appendHeader(dst, id, component, stream, task)
	dst = append(append(dst, `,"tuple":`...), values...)
	return append(dst, "}"+End...)
}

const batchEnd = "]}" + End

// AppendBatch is AppendTuple in the compact form, to which ExtendBatch can add.
func AppendBatch(dst []byte, id int64, component, stream string, task int, values []byte) []byte {
	dst = appendHeader(dst, id, component, stream, task)
	dst = append(append(dst, `,"tuples":[`+"\n"...), values...)
	return append(dst, batchEnd...)
}

// ExtendBatch adds the tuple with the next id to the batch that dst ends with. Each tuple has a line, so that a child can
// decode them one by one.
func ExtendBatch(dst, values []byte) []byte {
	dst = append(dst[:len(dst)-len(batchEnd)], ",\n"...)
	return append(append(dst, values...), batchEnd...)
}

func appendHeader(dst []byte, id int64, component, stream string, task int) []byte {
	dst = strconv.AppendInt(append(dst, `{"id":"`...), id, 10)
	dst = append(append(dst, `","comp":"`...), component...)
	dst = append(append(dst, `","stream":"`...), stream...)
	return strconv.AppendInt(append(dst, `","task":`...), int64(task), 10)
}

// AppendTick appends a tick, whose one value is the interval in seconds.
func AppendTick(dst []byte, id int64, interval time.Duration) []byte {
	return AppendTuple(dst, id, "__system", "__tick", -1, fmt.Appendf(nil, "[%v]", interval.Seconds()))
}

// AppendHeartbeat appends a heartbeat. The key "flush" is Gale's own, and Storm's clients ignore it.
func AppendHeartbeat(dst []byte, id int64, flush bool) []byte {
	dst = fmt.Appendf(dst, `{"id":"%d","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]`, id)
	if flush {
		dst = append(dst, `,"flush":true`...)
	}
	return append(dst, "}"+End...)
}

// AppendTasks appends the answer to an emit.
func AppendTasks(dst []byte, tasks []int) []byte {
	dst = append(dst, '[')
	for i, task := range tasks {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendInt(dst, int64(task), 10)
	}
	return append(dst, "]"+End...)
}

// AppendValue appends the JSON of a value as topology.Value.Exact gives it, or says why it has none. The
// JSON is ASCII, so that it means the same to a child in any locale.
func AppendValue(dst []byte, v any) (_ []byte, err error) {
	switch v := v.(type) {
	case string:
		return appendText(dst, []byte(v))
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = AppendValue(dst, item)
			if err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case map[string]any:
		return appendMap(dst, v)
	}
	s, ok := value.Of(v)
	if !ok {
		return nil, fmt.Errorf("it holds a %T, which JSON cannot carry", v)
	}
	return AppendScalar(dst, s)
}

// AppendScalar is AppendValue for what is not a list, a map or an extension.
func AppendScalar(dst []byte, s value.Scalar) ([]byte, error) {
	switch s.Kind() {
	case value.KindText:
		text, _ := s.Text()
		return appendText(dst, text)
	case value.KindNil:
		return append(dst, "null"...), nil
	case value.KindBytes:
		return nil, errors.New("it holds bytes, which JSON cannot carry; emit them as text, such as base64")
	case value.KindTime:
		return append(s.Append(append(dst, '"')), '"'), nil
	case value.KindDecimal:
		if isWideInteger(s) {
			break
		}
		return appendAsFloat(dst, s, "e0"), nil // ".0" would come back as one more digit
	case value.KindFloat:
		d, finite := s.Decimal()
		if !finite {
			return nil, fmt.Errorf("it holds %s, which JSON cannot carry", s)
		}
		if !d.IsZero() { // which would lose its sign
			s = value.OfDecimal(d) // it comes back as a decimal, and this one is the same key
		}
		return appendAsFloat(dst, s, ".0"), nil
	}
	return s.Append(dst), nil
}

// isWideInteger reports whether a decimal was written as digits alone, and is too large for 64 bits. A child that took
// it for a float would lose digits, and it comes back as a decimal either way.
func isWideInteger(s value.Scalar) bool {
	d, _ := s.Decimal()
	_, _, _, exponent := d.Parts()
	_, isInt := d.Int()
	_, isUint := d.Uint()
	return exponent == 0 && !isInt && !isUint
}

// appendAsFloat appends a number, and then suffix if a child would otherwise take it for an integer.
func appendAsFloat(dst []byte, number value.Scalar, suffix string) []byte {
	start := len(dst)
	dst = number.Append(dst)
	if !bytes.ContainsAny(dst[start:], ".e") {
		dst = append(dst, suffix...)
	}
	return dst
}

func appendMap(dst []byte, members map[string]any) (_ []byte, err error) {
	dst = append(dst, '{')
	for i, key := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = appendText(dst, []byte(key))
		if err != nil {
			return nil, err
		}
		dst, err = AppendValue(append(dst, ':'), members[key])
		if err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// unescaped marks the bytes that stand for themselves in a string.
var unescaped = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

func appendText(dst []byte, text []byte) ([]byte, error) {
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		if unescaped[c] || i < start {
			continue
		}
		dst = append(dst, text[start:i]...)
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, fmt.Errorf("the text %.60q is not UTF-8", text)
		case r == '"' || r == '\\':
			dst = append(dst, '\\', c)
		default:
			dst = appendEscaped(dst, r)
		}
		start = i + size
	}
	return append(append(dst, text[start:]...), '"'), nil
}

// ASCII returns the same JSON with all that is beyond ASCII escaped.
func ASCII(json []byte) (escaped []byte) {
	for _, r := range string(json) {
		if r < utf8.RuneSelf {
			escaped = append(escaped, byte(r))
		} else {
			escaped = appendEscaped(escaped, r)
		}
	}
	return escaped
}

func appendEscaped(dst []byte, r rune) []byte {
	if r > math.MaxUint16 {
		high, low := utf16.EncodeRune(r)
		return appendEscaped(appendEscaped(dst, high), low)
	}
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
