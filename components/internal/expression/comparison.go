package expression

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/galestream/gale/topology/value"
)

// Values of two kinds are never equal. So status == 200 would drop every line of a CSV file, and say nothing. This file
// makes that an error: at submit if the kinds are known, and otherwise for each record where the kinds alone decide.

// maxSpelling bounds the text that is tried as another kind, since in does that for each item of a list.
const maxSpelling = 64

const convertHint = "; give the field a type with types, or convert one side with decimal(), date(), duration() or string()"

var errNoUnit = errors.New(`cannot compare a duration and a number, which has no unit; write duration("90s"), or use the duration's .Seconds()`)

func isEquality(operator string) bool {
	return operator == "==" || operator == "!=" || operator == "in"
}

func isOrdering(operator string) bool {
	return operator == "<" || operator == "<=" || operator == ">" || operator == ">="
}

// comparisons returns the nodes that compare, but for those that allow for both kinds, as in x == 1 || x == "1".
func (e *Expression) comparisons(root *ast.Node) []*ast.BinaryNode {
	type test struct {
		field   int
		literal string
		text    bool
	}
	var all []*ast.BinaryNode
	tests, made := map[*ast.BinaryNode]test{}, map[test]bool{}
	walk(root, func(node ast.Node) ast.Node {
		n, ok := node.(*ast.BinaryNode)
		if !ok || !isEquality(n.Operator) && !isOrdering(n.Operator) {
			return node
		}
		all = append(all, n)
		for _, sides := range [][2]ast.Node{{n.Left, n.Right}, {n.Right, n.Left}} {
			if literal, ok := literalOf(sides[1]); ok && isEquality(n.Operator) {
				field, direct := e.loads[sides[0]]
				if !direct {
					field = -1
				}
				tests[n] = test{field, fmt.Sprint(keyOf(counted(literal))), isText(literal)}
				made[tests[n]] = true
			}
		}
		return node
	})
	return slices.DeleteFunc(all, func(n *ast.BinaryNode) bool {
		t, ok := tests[n]
		return ok && made[test{t.field, t.literal, !t.text}]
	})
}

// checkKinds refuses a comparison whose answer would mislead.
func (e *Expression) checkKinds(a, b any, equality bool) error {
	if reflect.TypeOf(a) == reflect.TypeOf(b) {
		return nil
	}
	if err := cmp.Or(e.checkUnit(a, b), e.checkUnit(b, a)); err != nil || !equality {
		return err
	}
	return e.checkUnequal(a, b)
}

// checkUnit refuses now() - t > 60. A duration from a field does count as nanoseconds, since it is written as those.
func (e *Expression) checkUnit(d, number any) error {
	if _, ok := d.(time.Duration); !ok {
		return nil
	}
	n, ok := asNumber(number)
	if !ok || n.Kind() == value.KindDuration || isZero(n) || e.hasLoadedDuration() {
		return nil
	}
	return errNoUnit
}

// hasLoadedDuration goes through the fields that were loaded until it finds one, and then remembers that.
func (e *Expression) hasLoadedDuration() bool {
	for i := 0; i < len(e.loaded) && !e.loadedDuration; i++ {
		e.loadedDuration = hasLeaf(e.values[e.loaded[i]], func(leaf any) bool {
			_, ok := leaf.(time.Duration)
			return ok
		})
	}
	return e.loadedDuration
}

// checkUnequal refuses two values that differ only because one is the other written as text, or as milliseconds.
func (e *Expression) checkUnequal(a, b any) error {
	if a == nil || b == nil || reflect.TypeOf(a) == reflect.TypeOf(b) {
		return nil
	}
	a, b = bytesAsText(a), bytesAsText(b)
	for _, pair := range [][2]any{{a, b}, {b, a}} {
		same, err := e.spells(pair[0], pair[1])
		if same {
			return fmt.Errorf("cannot compare %s and %s, though both say %.80v%s", kindOf(a), kindOf(b), pair[0], convertHint)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spells reports whether written is of another kind than v, but can be read as v.
func (e *Expression) spells(written, v any) (bool, error) {
	if t, ok := v.(time.Time); ok && (isText(written) || isNumber(written)) {
		s, _ := asScalar(written)
		read, err := new(value.TimeParser).Parse(s)
		return err == nil && read.Equal(t), e.meter.spend(stepsPerParser)
	}
	text, ok := written.(string)
	if !ok || len(text) > maxSpelling {
		return false, nil
	}
	switch v := v.(type) {
	case bool:
		read, _ := converter(value.TypeBool)(text)
		return read == v, nil
	case time.Duration:
		d, err := value.ParseDuration(text)
		return err == nil && d == v, nil
	case time.Month, time.Weekday:
		if fmt.Sprint(v) == text {
			return true, nil
		}
	}
	return isNumber(v) && equal(counted(text), v), nil
}

// CheckTypes refuses a comparison of two kinds, given the types of the fields that have one.
func (e *Expression) CheckTypes(types map[string]value.Type) error {
	tree, err := e.tree()
	if err != nil {
		return e.explain(err)
	}
	for _, n := range e.comparisons(&tree.Node) {
		left, rights := e.knownKind(n.Left, types), []ast.Node{n.Right}
		if n.Operator == "in" {
			rights = itemsOf(n.Right)
		}
		mayMatch := func(node ast.Node) bool { return cmp.Or(e.knownKind(node, types), left) == left }
		if left != "" && len(rights) > 0 && !slices.ContainsFunc(rights, mayMatch) {
			return e.explain(errorAt(n, "cannot compare %s and %s%s", left, e.knownKind(rights[0], types), convertHint))
		}
	}
	return nil
}

// itemsOf returns the items of a list that is written out, or the ends of a range.
func itemsOf(node ast.Node) []ast.Node {
	switch n := node.(type) {
	case *ast.ArrayNode:
		return n.Nodes
	case *ast.BinaryNode:
		if n.Operator == ".." {
			return []ast.Node{n.Left, n.Right}
		}
	}
	return nil
}

var kindsOfTypes = map[value.Type]string{
	value.TypeText: "text", value.TypeBool: "a boolean", value.TypeTime: "a time",
	value.TypeInt: "a number", value.TypeDecimal: "a number", value.TypeFloat: "a number",
}

// knownKind returns the kind of a literal or of a field with a type, and otherwise "".
func (e *Expression) knownKind(node ast.Node, types map[string]value.Type) string {
	if field, ok := e.loads[node]; ok {
		return kindsOfTypes[types[e.fields[field]]]
	}
	switch node.(type) {
	case *ast.StringNode:
		return kindsOfTypes[value.TypeText]
	case *ast.BoolNode:
		return kindsOfTypes[value.TypeBool]
	case *ast.IntegerNode, *ast.FloatNode, *ast.ConstantNode:
		return kindsOfTypes[value.TypeDecimal]
	}
	return ""
}
