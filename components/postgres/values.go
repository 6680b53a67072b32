package postgres

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// kind tells apart the types that need more than a value's plain text.
type kind int

const (
	plain kind = iota
	binaryData
	document
	instant
)

var kinds = map[string]kind{"bytea": binaryData, "json": document, "jsonb": document, "timestamp": instant, "timestamptz": instant}

// values returns the parameters for a tuple. A batch that an earlier version of the topology left may lack a field.
func (t *table) values(tuple topology.Tuple) ([][]byte, error) {
	values := make([][]byte, len(t.fields))
	for i, field := range t.fields {
		at := slices.Index(tuple.Fields(), field)
		if at < 0 {
			return nil, fmt.Errorf("the record has no field %q", field)
		}
		var err error
		values[i], err = t.types[i].text(tuple.At(at))
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", field, err)
		}
	}
	return values, nil
}

// text returns what the server is to read as the column's type, or nil for NULL.
func (c columnType) text(value topology.Value) ([]byte, error) {
	v := value.Any()
	switch list, isList := v.([]any); {
	case v == nil:
		return nil, nil
	case isList && c.array:
		return c.kind.appendArray(nil, list)
	case c.array:
		return plain.text(v)
	}
	switch v.(type) {
	case []any, map[string]any:
		return jsonrow.AppendValue(nil, value)
	}
	return c.kind.text(v)
}

// text never returns nil without an error.
func (k kind) text(v any) ([]byte, error) {
	switch k {
	case document:
		if s, ok := v.(string); ok && isDocument(s) {
			return []byte(s), nil
		}
		return json.Marshal(v)
	case binaryData:
		raw, err := plain.text(v)
		return hex.AppendEncode([]byte(`\x`), raw), err
	case instant:
		v = asTime(v)
	}
	text := []byte{}
	switch v := v.(type) {
	case string:
		return append(text, v...), nil
	case []byte:
		return append(text, v...), nil
	case int64:
		return strconv.AppendInt(text, v, 10), nil
	case float64:
		return appendFloat(text, v), nil
	case time.Time:
		return v.UTC().AppendFormat(text, time.RFC3339Nano), nil
	}
	return json.Marshal(v)
}

func isDocument(s string) bool {
	s = strings.TrimLeft(s, " \t\r\n")
	return s != "" && (s[0] == '{' || s[0] == '[') && json.Valid([]byte(s))
}

// asTime reads a number as milliseconds since 1970. It parses text too, since a timestamp column would ignore the
// text's offset.
func asTime(v any) any {
	switch v := v.(type) {
	case int64:
		return time.UnixMilli(v)
	case float64:
		if whole, fraction := math.Modf(v); math.Abs(v) < 1<<53 {
			return time.UnixMilli(int64(whole)).Add(time.Duration(fraction * float64(time.Millisecond)))
		}
	case string:
		if t, err := time.Parse(time.RFC3339, v); err == nil {
			return t
		}
	}
	return v
}

// appendFloat writes a whole number with no exponent, so that an integer column takes it.
func appendFloat(text []byte, f float64) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(text, "Infinity"...)
	case math.IsInf(f, -1):
		return append(text, "-Infinity"...)
	case f == math.Trunc(f) && math.Abs(f) < 1e21:
		return strconv.AppendFloat(text, f, 'f', 0, 64)
	}
	return strconv.AppendFloat(text, f, 'g', -1, 64)
}

func (k kind) appendArray(text []byte, list []any) (_ []byte, err error) {
	text = append(text, '{')
	for i, v := range list {
		if i > 0 {
			text = append(text, ',')
		}
		if inner, isList := v.([]any); isList && k != document {
			text, err = k.appendArray(text, inner)
		} else if v == nil {
			text = append(text, "NULL"...)
		} else {
			var element []byte
			element, err = k.text(v)
			element = bytes.ReplaceAll(bytes.ReplaceAll(element, []byte(`\`), []byte(`\\`)), []byte(`"`), []byte(`\"`))
			text = append(append(append(text, '"'), element...), '"')
		}
		if err != nil {
			return nil, err
		}
	}
	return append(text, '}'), nil
}
