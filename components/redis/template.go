package redis

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/galestream/gale/components/internal/sink"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

// template is a key with fields in it. It has one text before each field, and one after the last.
type template struct{ texts, fields []string }

var templatePart = regexp.MustCompile(`\{\{|\}\}|\{[^{}]+\}|[{}]|[^{}]+`)

func parseTemplate(s string) (template, error) {
	var t template
	var text strings.Builder
	for _, part := range templatePart.FindAllString(s, -1) {
		switch {
		case part == "{{" || part == "}}":
			text.WriteByte(part[0])
		case part == "{" || part == "}":
			return t, errors.New("a brace is not part of a {field}; double it to have it in the key")
		case part[0] == '{':
			t.texts, t.fields = append(t.texts, text.String()), append(t.fields, part[1:len(part)-1])
			text.Reset()
		default:
			text.WriteString(part)
		}
	}
	t.texts = append(t.texts, text.String())
	return t, nil
}

func (t template) fill(in topology.Tuple) (string, error) {
	key := []byte(t.texts[0])
	for i, field := range t.fields {
		value := in.Field(field)
		if value.IsNil() {
			return "", fmt.Errorf("field %q is nil, and is part of the key", field)
		}
		var err error
		key, err = jsonrow.AppendText(key, sink.Key(value))
		if err != nil {
			return "", fmt.Errorf("field %q: %w", field, err)
		}
		key = append(key, t.texts[i+1]...)
	}
	return string(key), nil
}
