package pattern

import (
	"bytes"
	"regexp/syntax"
	"unicode/utf8"
)

const (
	// A search may spend fuelPerByte on each byte of its text, and on extraBytes more. That takes about as long as
	// regexp needs at its best. A step costs stepFuel, and each byte that it passes costs 1.
	fuelPerByte, extraBytes, stepFuel = 48, 32, 4
	// maxChoices bounds the memory of a search.
	maxChoices = 1 << 12
)

type outcome uint8

const (
	failed outcome = iota
	matched
	gaveUp
)

// machine tries the paths through a program in order of preference, so its first match is regexp's. A loop that takes
// no text, which regexp would leave, runs it out of fuel.
type machine struct {
	start    *step
	anchored bool
	// prefix begins every match.
	prefix []byte
	groups []int
	// choices has what to undo or try after a failure, latest last.
	choices []choice
	fuel    int
}

// choice is a step that has more to try from an index. An opMost can give back characters as far as least. Of an opSave,
// at is the value that it replaced.
type choice struct {
	step      *step
	at, least int
}

func newMachine(program *syntax.Prog, groups int) *machine {
	prefix, _ := program.Prefix()
	return &machine{
		start: compile(program), anchored: program.StartCond()&syntax.EmptyBeginText != 0, prefix: []byte(prefix),
		groups: make([]int, 2*(groups+1)),
	}
}

// search finds the leftmost match. A nil machine gives up.
func (m *machine) search(text []byte) outcome {
	if m == nil {
		return gaveUp
	}
	m.fuel = fuelPerByte * (len(text) + extraBytes)
	for at := 0; ; at += widthAt(text, at) {
		if len(m.prefix) > 0 {
			n := bytes.Index(text[at:], m.prefix)
			if n < 0 {
				return failed
			}
			at += n
		}
		if m.start.first.hasAt(text, at) {
			if result := m.matchAt(text, at); result != failed {
				return result
			}
		}
		if m.anchored || at == len(text) {
			return failed
		}
	}
}

func widthAt(text []byte, at int) int {
	_, width := utf8.DecodeRune(text[at:])
	return width
}

func (m *machine) matchAt(text []byte, at int) outcome {
	for i := range m.groups {
		m.groups[i] = -1
	}
	m.groups[0] = at
	m.choices = m.choices[:0]
	for s := m.start; s != nil; s, at = m.backtrack(text) {
		if result := m.follow(s, text, at); result != failed {
			return result
		}
	}
	return failed
}

// follow takes the preferred path from a step, and notes the others.
func (m *machine) follow(s *step, text []byte, at int) outcome {
	for ; ; s = s.next {
		m.fuel -= stepFuel
		if m.fuel < 0 || len(m.choices) > maxChoices {
			return gaveUp
		}
		switch s.op {
		case opFail:
			return failed
		case opMatch:
			m.groups[1] = at
			return matched
		case opSkip:
		case opSave:
			if len(m.choices) > 0 {
				m.choices = append(m.choices, choice{step: s, at: m.groups[s.arg]})
			}
			m.groups[s.arg] = at
		case opAssert:
			if syntax.EmptyOp(s.arg)&^contextAt(text, at) != 0 {
				return failed
			}
		case opLiteral:
			end := at + len(s.literal)
			if end > len(text) || string(text[at:end]) != s.literal {
				return failed
			}
			at = end
		case opOne:
			width := s.class.widthAt(text, at)
			if width == 0 {
				return failed
			}
			at += width
		case opMost:
			end := s.class.span(text, at)
			m.fuel -= end - at
			if !s.final && end > at {
				m.choices = append(m.choices, choice{s, end, at})
			}
			at = end
		case opFewest:
			at = m.takeFewest(s, text, at)
			if at < 0 {
				return failed
			}
			m.choices = append(m.choices, choice{step: s, at: at})
		case opChoose:
			if s.other.first.hasAt(text, at) {
				m.choices = append(m.choices, choice{step: s, at: at})
			}
		}
	}
}

// backtrack returns the next path to try, or nil.
func (m *machine) backtrack(text []byte) (next *step, at int) {
	for len(m.choices) > 0 {
		c := m.choices[len(m.choices)-1]
		m.choices = m.choices[:len(m.choices)-1]
		switch s := c.step; s.op {
		case opSave:
			m.groups[s.arg] = c.at
		case opChoose:
			return s.other, c.at
		case opFewest:
			if width := s.class.widthAt(text, c.at); width > 0 {
				return s, c.at + width
			}
		default:
			for c.at > c.least {
				_, width := utf8.DecodeLastRune(text[c.least:c.at])
				c.at -= width
				if s.next.first[text[c.at]] {
					m.choices = append(m.choices, c)
					return s.next, c.at
				}
			}
		}
	}
	return nil, 0
}

// takeFewest returns the first index at which what follows an opFewest may match, or -1.
func (m *machine) takeFewest(s *step, text []byte, at int) int {
	from, width := at, 1
	for width > 0 && !s.next.first.hasAt(text, at) {
		width = s.class.widthAt(text, at)
		at += width
	}
	m.fuel -= at - from
	if width == 0 {
		return -1
	}
	return at
}

// contextAt need not decode characters, since only ASCII ones end lines and make words.
func contextAt(text []byte, at int) syntax.EmptyOp {
	before, after := rune(-1), rune(-1)
	if at > 0 {
		before = rune(text[at-1])
	}
	if at < len(text) {
		after = rune(text[at])
	}
	return syntax.EmptyOpContext(before, after)
}

// widthAt returns the size of the character at an index, or 0 unless it is of the class.
func (c *class) widthAt(text []byte, at int) int {
	if at < len(text) && c.ascii[text[at]] {
		return 1
	}
	return c.wideAt(text[at:])
}

func (c *class) wideAt(text []byte) int {
	if r, width := utf8.DecodeRune(text); r >= utf8.RuneSelf && c.inst.MatchRune(r) {
		return width
	}
	return 0
}

// span returns the end of the characters from an index on that are of the class.
func (c *class) span(text []byte, at int) int {
	if c.allBut >= 0 {
		if n := bytes.IndexByte(text[at:], byte(c.allBut)); n >= 0 {
			return at + n
		}
		return len(text)
	}
	for {
		for uint(at) < uint(len(text)) && c.ascii[text[at]] {
			at++
		}
		if at == len(text) || text[at] < utf8.RuneSelf {
			return at
		}
		width := c.wideAt(text[at:])
		if width == 0 {
			return at
		}
		at += width
	}
}
