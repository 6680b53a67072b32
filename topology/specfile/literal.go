package specfile

import "go.yaml.in/yaml/v3"

// literalKey is the one key of {literal: TEXT}, which gives a setting's text and exempts it from Accept's checks.
const literalKey = "literal"

const ifLiteral = `If the text is meant as it is, write {literal: 'TEXT'}`

// literalOf returns the text of {literal: TEXT}, or nil for any other node.
func literalOf(node *yaml.Node) *yaml.Node {
	if node.Kind != yaml.MappingNode || len(node.Content) != 2 || dealias(node.Content[0]).Value != literalKey {
		return nil
	}
	if text := dealias(node.Content[1]); text.Kind == yaml.ScalarNode && !isNull(text) {
		return text
	}
	return nil
}

// markLiteral turns a scalar into {literal: TEXT}.
func markLiteral(node *yaml.Node) {
	text := *node
	key := &yaml.Node{Kind: yaml.ScalarNode, Tag: tagString, Value: literalKey}
	*node = yaml.Node{Kind: yaml.MappingNode, Line: text.Line, Content: []*yaml.Node{key, &text}}
}
