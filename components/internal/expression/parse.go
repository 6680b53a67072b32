package expression

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"github.com/galestream/gale/topology/value"
)

// parse is the library's parser, with integers up to the largest uint64, and exact decimals. It knows no field, so a
// name is a function where it is called and a field everywhere else.
func parse(text string) (*parser.Tree, error) {
	tokens, err := lexer.Lex(file.NewSource(text))
	if err != nil {
		return nil, err
	}
	// Zeros stand in for each large literal, which keeps every position.
	masked, large := []rune(text), map[int]uint64{}
	decimals := map[int]value.Decimal{}
	for _, token := range tokens {
		if d, ok := decimalLiteral(token); ok {
			decimals[token.From] = d
		}
		if n, ok := largeLiteral(token); ok {
			large[token.From] = n
			copy(masked[token.From:token.To], []rune(strings.Repeat("0", token.To-token.From)))
		}
	}
	tree, err := parser.Parse(string(masked))
	if err != nil {
		return nil, err
	}
	if size(tree.Node) > maxNodes {
		return nil, fmt.Errorf("the expression has more than %d parts", maxNodes)
	}
	walk(&tree.Node, func(node ast.Node) ast.Node {
		if _, fraction := node.(*ast.FloatNode); fraction {
			if d, ok := decimals[node.Location().From]; ok {
				return &ast.ConstantNode{Value: d}
			}
		}
		if n, ok := large[node.Location().From]; ok {
			switch node.(type) {
			case *ast.IntegerNode:
				return &ast.ConstantNode{Value: n}
			case *ast.StringNode: // the key of a map
				return &ast.StringNode{Value: strconv.FormatUint(n, 10)}
			}
		}
		return node
	})
	return tree, nil
}

// decimalLiteral reports false for a number that no decimal holds, which stays a float.
func decimalLiteral(token lexer.Token) (value.Decimal, bool) {
	d, err := value.ParseDecimal(strings.ReplaceAll(token.Value, "_", ""))
	return d, err == nil && token.Kind == lexer.Number
}

func largeLiteral(token lexer.Token) (uint64, bool) {
	if token.Kind != lexer.Number {
		return 0, false
	}
	digits := strings.ReplaceAll(token.Value, "_", "")
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil {
		n, err = strconv.ParseUint(digits, 0, 64)
	}
	return n, err == nil && n > math.MaxInt64
}

// size counts nodes, but gives up past maxNodes: the parser shares the operands of a ?: b and a < b < c, so a
// short text can stand for a vast tree.
func size(root ast.Node) (nodes int) {
	defer func() {
		if nodes > maxNodes {
			_ = recover()
		}
	}()
	walk(&root, func(node ast.Node) ast.Node {
		nodes++
		if nodes > maxNodes {
			panic("the library's walk has no other way out")
		}
		return node
	})
	return nodes
}

// walk replaces each node, children first, with what replace returns, which takes over its position. A shared
// node is visited once for each parent.
func walk(root *ast.Node, replace replacer) { ast.Walk(root, replace) }

type replacer func(ast.Node) ast.Node

func (r replacer) Visit(node *ast.Node) {
	if replacement := r(*node); replacement != *node {
		ast.Patch(node, replacement)
	}
}

func errorAt(node ast.Node, format string, args ...any) error {
	return &file.Error{Location: node.Location(), Message: fmt.Sprintf(format, args...)}
}
