package specfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func decodeScalar(node *yaml.Node, v reflect.Value, path string) error {
	switch {
	case v.Kind() == reflect.String:
		text, err := textOf(node, path)
		v.SetString(text)
		return err
	case v.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(node.Value)
		if tagOf(node) != tagBool || err != nil {
			return wrongType(node, path, "true or false")
		}
		v.SetBool(value)
		return nil
	case v.CanInt(), v.CanUint():
		return decodeInteger(node, v, path)
	case v.CanFloat():
		n := numberOf(node)
		if n == nil {
			return wrongType(node, path, "a number")
		}
		f, _ := n.Float64()
		v.SetFloat(f)
		return nil
	}
	// A setting of no fixed type, such as an any, gets what encoding/json makes of it.
	data, err := appendJSON(nil, node, path)
	if err != nil {
		return err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(v.Addr().Interface()); err != nil {
		return faultAt(node, path, "%v", err)
	}
	return nil
}

func decodeInteger(node *yaml.Node, v reflect.Value, path string) error {
	n := numberOf(node)
	if n == nil || !n.IsInt() {
		return wrongType(node, path, "a whole number")
	}
	switch whole := n.Num(); {
	case v.CanInt() && whole.IsInt64() && !v.OverflowInt(whole.Int64()):
		v.SetInt(whole.Int64())
	case v.CanUint() && whole.IsUint64() && !v.OverflowUint(whole.Uint64()):
		v.SetUint(whole.Uint64())
	default:
		return faultAt(node, path, "%.80s is out of range", node.Value)
	}
	return nil
}

// textOf takes a number, a boolean or a date as it was written.
func textOf(node *yaml.Node, path string) (string, error) {
	switch node.ShortTag() {
	case tagString, tagInt, tagFloat, tagBool, tagTime, tagMerge:
		if node.Kind == yaml.ScalarNode {
			return node.Value, nil
		}
	}
	return "", wrongType(node, path, "text")
}

// tagOf is the node's tag, with the numbers and booleans that appendJSON had to quote restored.
func tagOf(node *yaml.Node) string {
	if node.ShortTag() == tagString && !isJSONLiteral(node.Value) {
		return (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).ShortTag()
	}
	return node.ShortTag()
}

var jsonLiteral = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)$`)

func isJSONLiteral(text string) bool { return jsonLiteral.MatchString(text) }

// numberOf returns a number's exact value, or nil for what is not a finite number. As in YAML 1.2, a
// leading zero does not make it octal.
func numberOf(node *yaml.Node) *big.Rat {
	const maxDigits = 100
	text := strings.ReplaceAll(node.Value, "_", "")
	if tag := tagOf(node); tag != tagInt && tag != tagFloat || len(text) > maxDigits {
		return nil
	}
	// Exact arithmetic on an exponent beyond a float's would take long.
	switch f, err := strconv.ParseFloat(text, 64); {
	case errors.Is(err, strconv.ErrRange), math.IsInf(f, 0):
		return nil
	case err == nil && f == 0:
		return new(big.Rat)
	}
	n, _ := new(big.Rat).SetString(text)
	return n
}

// appendJSON writes a tree as JSON, with every scalar spelt as it was: only the setting's type can
// tell whether 2024_01 is a number or a folder. A spelling that JSON lacks is therefore quoted.
func appendJSON(dst []byte, node *yaml.Node, path string) ([]byte, error) {
	var err error
	node = dealias(node)
	switch {
	case node.Kind == yaml.SequenceNode:
		dst = append(dst, '[')
		for i, item := range node.Content {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = appendJSON(dst, item, itemPath(path, i))
			if err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case node.Kind == yaml.MappingNode:
		return appendObject(dst, node, path)
	case isNull(node):
		return append(dst, "null"...), nil
	}
	text, err := textOf(node, path)
	if err != nil {
		return nil, err
	}
	if node.ShortTag() != tagString && isJSONLiteral(text) {
		return append(dst, text...), nil
	}
	return appendQuoted(dst, text), nil
}

func appendObject(dst []byte, node *yaml.Node, path string) ([]byte, error) {
	pairs, err := pairsOf(node, path)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for i, p := range pairs {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(appendQuoted(dst, p.key.Value), ':')
		dst, err = appendJSON(dst, p.value, keyPath(path, p.key.Value))
		if err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func appendQuoted(dst []byte, text string) []byte {
	quoted, _ := marshal(text) // any string has an encoding
	return append(dst, quoted...)
}
