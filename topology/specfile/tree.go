package specfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a document once its aliases are expanded.
const (
	maxDepth  = 32
	maxValues = 100_000
)

// YAML's tags for the kinds of scalar.
const (
	tagNull   = "!!null"
	tagBool   = "!!bool"
	tagInt    = "!!int"
	tagFloat  = "!!float"
	tagString = "!!str"
	tagTime   = "!!timestamp"
	tagMerge  = "!!merge"
)

var (
	errEmpty   = errors.New("the spec is empty; it needs a name and at least one spout")
	errTooDeep = fmt.Errorf("the spec nests more than %d levels deep", maxDepth)
	errTooMany = fmt.Errorf("the spec holds more than %d values or %d bytes, counting what each alias stands for", maxValues, MaxSize)

	startsLikeJSON = regexp.MustCompile(`^\s*\{\s*"`)
)

// Text returns a file of at most MaxSize bytes as UTF-8, with no byte order mark.
func Text(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("the spec is not text: %w", err)
	}
	line := 0
	for content := range bytes.Lines(text) {
		line++
		if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
			return nil, lineErrorf(line, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	return text, nil
}

// readTree parses what Text returns into a tree that is safe to walk, aliases included.
func readTree(text []byte) (*yaml.Node, error) {
	root, err := parseText(text)
	if err != nil {
		return nil, err
	}
	if isNull(root) {
		return nil, errEmpty
	}
	_, err = extents{}.measure(root, 1)
	return root, err
}

// parseText reads JSON with a JSON parser, because the YAML one refuses some of its escapes.
func parseText(text []byte) (*yaml.Node, error) {
	if json.Valid(text) {
		return parseJSON(text)
	}
	root, err := parseYAML(text)
	var syntax *json.SyntaxError
	if err != nil && startsLikeJSON.Match(text) && errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return nil, lineErrorf(1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), "malformed JSON: %v", syntax)
	}
	return root, err
}

func parseYAML(text []byte) (*yaml.Node, error) {
	dec := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var doc yaml.Node
		switch err := dec.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errEmpty
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, malformedYAML(text, err)
		case isNull(doc.Content[0]): // a stray --- separates nothing
		case root != nil:
			return nil, lineErrorf(doc.Line, "a second document starts here; a file holds one spec")
		default:
			root = doc.Content[0]
		}
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// malformedYAML puts the library's message in the form of ours.
func malformedYAML(text []byte, err error) error {
	m := yamlMessage.FindStringSubmatch(err.Error())
	// The library gives no line for an error on line 1, and none for one whose line it does not know. Moving the text
	// down by a line tells them apart: only the first then gets a line.
	if m[1] == "" && syntaxError(append([]byte("\n"), text...)).Error() != err.Error() {
		m[1] = "1"
	}
	line, _ := strconv.Atoi(m[1])
	err = fmt.Errorf("malformed YAML: %.200s%s", m[2], hintFor(text, line))
	if line > 0 {
		return &lineError{line, err}
	}
	return err
}

// syntaxError returns the error at which the library stops reading a text, which is io.EOF for valid YAML.
func syntaxError(text []byte) (err error) {
	for dec := yaml.NewDecoder(bytes.NewReader(text)); err == nil; {
		err = dec.Decode(new(yaml.Node))
	}
	return err
}

// parseJSON makes the tree that the YAML parser would make of valid JSON.
func parseJSON(text []byte) (*yaml.Node, error) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	open := []*yaml.Node{{}}
	line, counted := 1, int64(0)
	for values := 0; ; {
		token, err := dec.Token()
		if errors.Is(err, io.EOF) && len(open[0].Content) == 1 {
			return open[0].Content[0], nil
		} else if err != nil {
			return nil, lineErrorf(line, "malformed JSON: %v", err)
		}
		line += bytes.Count(text[counted:dec.InputOffset()], []byte("\n"))
		counted = dec.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		values++
		if values > maxValues {
			return nil, &lineError{line, errTooMany}
		}
		if len(open) > maxDepth {
			return nil, &lineError{line, errTooDeep}
		}
		node, parent := nodeOf(token), open[len(open)-1]
		node.Line = line
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func nodeOf(token json.Token) *yaml.Node {
	var tag string
	switch v := token.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagNull}
	case json.Delim:
		if v == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagString, Style: yaml.SingleQuotedStyle, Value: v}
	case bool:
		tag = tagBool
	case json.Number:
		tag = tagInt
		if strings.ContainsAny(string(v), ".eE") {
			tag = tagFloat
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: fmt.Sprint(token)}
}

// extent is the size of a node once its aliases are expanded.
type extent struct{ values, bytes, depth int }

// extents remembers anchored nodes, so that an alias bomb is measured without being expanded.
type extents map[*yaml.Node]extent

func (known extents) measure(node *yaml.Node, level int) (extent, error) {
	e := extent{values: 1, bytes: len(node.Value), depth: 1}
	if node.Kind == yaml.AliasNode {
		var measured bool
		e, measured = known[node.Alias]
		if !measured {
			return e, lineErrorf(node.Line, "the alias *%.80s does not follow a complete value with that anchor", node.Value)
		}
	}
	if level+e.depth-1 > maxDepth {
		return e, &lineError{node.Line, errTooDeep}
	}
	for _, child := range node.Content {
		c, err := known.measure(child, level+1)
		if err != nil {
			return e, err
		}
		e = extent{e.values + c.values, e.bytes + c.bytes, max(e.depth, c.depth+1)}
		if e.values > maxValues || e.bytes > MaxSize {
			return e, &lineError{child.Line, errTooMany}
		}
	}
	if node.Anchor != "" {
		known[node] = e
	}
	return e, nil
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind != yaml.MappingNode && node.ShortTag() == tagNull }

// isEmpty reports whether a node is a null that is not spelt out.
func isEmpty(node *yaml.Node) bool { return isNull(node) && node.Value == "" }

type pair struct{ key, value *yaml.Node }

// pairsOf lists a mapping's entries: its own, and then those that its merge key (<<) adds.
func pairsOf(mapping *yaml.Node, path string) ([]pair, error) {
	var pairs []pair
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := dealias(mapping.Content[i]), dealias(mapping.Content[i+1])
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key, path, "a key must be text, not %s; put text such as {{name}} in quotes", describe(key))
		}
		if line, seen := lines[key.Value]; seen {
			return nil, errorAt(key, keyPath(path, key.Value), "duplicate key; it is on line %d too", line)
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() != tagMerge:
			pairs = append(pairs, pair{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		source = dealias(source)
		if source.Kind != yaml.MappingNode {
			return nil, wrongType(source, keyPath(path, "<<"), aMapping)
		}
		more, err := pairsOf(source, path)
		if err != nil {
			return nil, err
		}
		for _, p := range more {
			if _, seen := lines[p.key.Value]; !seen {
				lines[p.key.Value] = p.key.Line
				pairs = append(pairs, p)
			}
		}
	}
	return pairs, nil
}
