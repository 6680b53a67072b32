package postgres

import (
	"bytes"
	"regexp"

	"github.com/galestream/gale/topology/value"
)

// These match the items in the text of an array, as {a,"b"}, and of a range, as [a,"b"). The first also matches the
// subscripts that may start an array, as [0:1]=.
var (
	arrayElement = regexp.MustCompile(`(?s)^\s*\[[^{]*|\s*"(?:[^"\\]|\\.)*"\s*|[^{},]+`)
	rangeBound   = regexp.MustCompile(`(?s)\s*"(?:[^"\\]|\\.)*"\s*|[^{}\[\](),]+`)
	// noValue matches the items that are part of the syntax.
	noValue = regexp.MustCompile(`(?i)^(?:|null|empty|\[.*=)$`)
	escape  = regexp.MustCompile(`(?s)\\(.)`)
)

// rewriteLiteral passes each item in the text of an array or a range through write. The server checks the syntax.
func rewriteLiteral(literal value.Scalar, items *regexp.Regexp, write func(value.Scalar) ([]byte, error)) ([]byte, error) {
	var err error
	rewritten := items.ReplaceAllFunc(plainText(literal), func(item []byte) []byte {
		item = bytes.TrimSpace(item)
		if err != nil || noValue.Match(item) {
			return item
		}
		if len(item) > 1 && item[0] == '"' && item[len(item)-1] == '"' {
			item = escape.ReplaceAll(item[1:len(item)-1], []byte("$1"))
		}
		item, err = write(value.OfText(item))
		return appendQuoted(nil, item)
	})
	return append([]byte{}, rewritten...), err // nil would be NULL
}

// appendQuoted appends an item of an array or a range.
func appendQuoted(text, item []byte) []byte {
	text = append(text, '"')
	for _, c := range item {
		if c == '"' || c == '\\' {
			text = append(text, '\\')
		}
		text = append(text, c)
	}
	return append(text, '"')
}
