package specfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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
	// A setting of no fixed type, such as an any, is decoded by encoding/json.
	data, err := toJSON(node, path)
	if err != nil {
		return err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(v.Addr().Interface()); err != nil {
		return errorAt(node, path, "%v", err)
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
		return errorAt(node, path, "%.80s is out of range", node.Value)
	}
	return nil
}

// textOf returns a scalar as text. A number, a boolean or a date is returned as it was written.
func textOf(node *yaml.Node, path string) (string, error) {
	switch node.ShortTag() {
	case tagString, tagInt, tagFloat, tagBool, tagTime, tagMerge:
		if node.Kind == yaml.ScalarNode {
			return node.Value, nil
		}
	}
	if isNull(node) || node.Style&yaml.TaggedStyle != 0 || node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 {
		return "", errorAt(node, path, "expected text, but found %s; %s", describe(node), putInQuotes)
	}
	return "", wrongType(node, path, "text")
}

// tagOf returns a node's tag. toJSON quotes the numbers and booleans that JSON cannot spell, such as 0x10, so for
// those it returns the tag that they had in YAML.
func tagOf(node *yaml.Node) string {
	if node.ShortTag() == tagString && !jsonLiteral.MatchString(node.Value) {
		return (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).ShortTag()
	}
	return node.ShortTag()
}

var jsonLiteral = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)$`)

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

var fraction = regexp.MustCompile(`^(?:\+|(-))?(0|[1-9]\d*)?\.(\d*)([eE][-+]?\d+)?$`)

// respell gives JSON's spelling to the fractions and booleans of a value that has no fixed type, so that .5 stays a
// number and False a boolean. Numbers such as 007, +44 and 2024_01 would lose something, and become text.
func respell(node *yaml.Node) {
	for i, child := range node.Content {
		if isKey := node.Kind == yaml.MappingNode && i%2 == 0; !isKey {
			respell(child)
		}
	}
	switch node.ShortTag() {
	case tagBool:
		node.Value = strings.ToLower(node.Value)
	case tagFloat:
		if m := fraction.FindStringSubmatch(strings.ReplaceAll(node.Value, "_", "")); m != nil {
			node.Value = m[1] + cmp.Or(m[2], "0") + "." + cmp.Or(m[3], "0") + m[4]
		}
	}
}

// toJSON writes a tree as JSON, with every scalar spelt as it was, since only the setting's type can tell whether
// 2024_01 is a number or a folder. A spelling that JSON does not have is therefore quoted.
func toJSON(node *yaml.Node, path string) ([]byte, error) {
	var parts [][]byte
	node = dealias(node)
	switch {
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			value, err := toJSON(item, itemPath(path, i))
			if err != nil {
				return nil, err
			}
			parts = append(parts, value)
		}
		return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(","))), nil
	case node.Kind == yaml.MappingNode:
		pairs, err := pairsOf(node, path)
		for _, p := range pairs {
			key, _ := marshal(p.key.Value) // any string has an encoding
			value, err := toJSON(p.value, keyPath(path, p.key.Value))
			if err != nil {
				return nil, err
			}
			parts = append(parts, fmt.Appendf(key, ":%s", value))
		}
		return fmt.Appendf(nil, "{%s}", bytes.Join(parts, []byte(","))), err
	case isNull(node):
		return []byte("null"), nil
	}
	text, err := textOf(node, path)
	if err != nil || node.ShortTag() != tagString && jsonLiteral.MatchString(text) {
		return []byte(text), err
	}
	return marshal(text)
}
