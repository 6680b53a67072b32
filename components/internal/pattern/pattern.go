// Package pattern matches regular expressions with the syntax, the results and the linear time of package regexp, and
// is several times as fast on those that take text apart.
//
// It runs regexp's own program by backtracking. Where regexp notes every state that it has tried, a Matcher counts its
// steps, and leaves a text that takes too many to regexp.
package pattern

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf16"
)

// Matcher is one regular expression. It is for one goroutine.
type Matcher struct {
	plain *regexp.Regexp
	// machine is nil for a program that only regexp runs.
	machine *machine
}

// Compile fails as regexp.Compile does.
func Compile(expression string) (*Matcher, error) {
	plain, err := regexp.Compile(expression)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	m := &Matcher{plain: plain}
	if len(program.Inst) <= maxInstructions && !slices.ContainsFunc(program.Inst, isSurrogate) {
		m.machine = newMachine(program, plain.NumSubexp())
	}
	return m, nil
}

// isSurrogate reports whether an instruction takes a character that no text has, but that regexp sometimes finds.
func isSurrogate(inst syntax.Inst) bool {
	return inst.Op == syntax.InstRune1 && utf16.IsSurrogate(inst.Rune[0])
}

// Names is regexp's SubexpNames.
func (m *Matcher) Names() []string { return m.plain.SubexpNames() }

// Find is regexp's FindSubmatchIndex, but its result lasts only until the next call.
func (m *Matcher) Find(text []byte) []int {
	switch m.machine.search(text) {
	case matched:
		return m.machine.groups
	case failed:
		return nil
	}
	return m.plain.FindSubmatchIndex(text)
}

// Match reports whether the text has a match.
func (m *Matcher) Match(text []byte) bool {
	result := m.machine.search(text)
	return result == matched || result == gaveUp && m.plain.Match(text)
}
