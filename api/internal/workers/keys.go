package workers

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/galestream/gale/internal/wire"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxReadings bounds how many keys are looked up for one request.
const maxReadings = 16

// reading is one way to understand what a user typed as a key.
type reading struct {
	values    []any
	canonical []byte
}

// readings lists the keys that the user may mean, in the order to try them. Each field is read first as JSON, if it
// is valid JSON, and then as plain text. So 42 finds the number, or else the string, and "42" never finds the number.
func readings(fields []string) []reading {
	all := []reading{{values: []any{}}}
	for _, text := range fields {
		choices := []reading{{[]any{text}, wire.AppendString(nil, text)}}
		if value, ok := jsonValue(text); ok {
			if encoded := appendJSON(nil, value); wire.Holds(encoded, 1) {
				choices = slices.Insert(choices, 0, reading{[]any{value}, wire.AppendKey(nil, encoded)})
			}
		}
		var longer []reading
		for _, r := range all {
			for _, c := range choices {
				longer = append(longer, reading{slices.Concat(r.values, c.values), slices.Concat(r.canonical, c.canonical)})
			}
		}
		all = longer[:min(len(longer), maxReadings)]
	}
	return all
}

func jsonValue(text string) (value any, ok bool) {
	data := []byte(text)
	if !json.Valid(data) || len(bytes.TrimSpace(data)) < len(data) {
		return nil, false
	}
	err := decodeExactly(data, &value)
	return value, err == nil
}

// decodeExactly decodes numbers as json.Number, so that large integers lose no digits.
func decodeExactly(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}

func appendJSON(dst []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		return wire.AppendString(dst, v)
	case bool:
		return wire.AppendBool(dst, v)
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return wire.AppendInt(dst, n)
		} else if n, err := strconv.ParseUint(v.String(), 10, 64); err == nil {
			return wire.AppendUint(dst, n)
		}
		f, _ := v.Float64() // one that is too large is an infinity
		return wire.AppendFloat(dst, f)
	case []any:
		dst = wire.AppendArrayHeader(dst, len(v))
		for _, element := range v {
			dst = appendJSON(dst, element)
		}
		return dst
	case map[string]any:
		dst = binary.BigEndian.AppendUint32(append(dst, msgpcode.Map32), uint32(len(v)))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			dst = appendJSON(wire.AppendString(dst, name), v[name])
		}
		return dst
	}
	return wire.AppendNil(dst)
}
