package pattern

import (
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

// maxInstructions bounds the time and the memory of compiling.
const maxInstructions = 2000

type op uint8

const (
	opFail op = iota
	opMatch
	opSkip
	opSave
	opAssert
	// opChoose tries next, and then other.
	opChoose
	opLiteral
	// opOne takes a character of a class. opMost takes as many as it can, and opFewest as few.
	opOne
	opMost
	opFewest
)

// step is an instruction of regexp's program, or a loop or a run of them.
type step struct {
	op op
	// final says that an opMost gains nothing by giving characters back, since next can begin with none of them.
	final       bool
	next, other *step
	// arg is the index in groups of an opSave, or the syntax.EmptyOp of an opAssert.
	arg     int
	literal string
	class   *class
	// first has all that a match from here can begin with, and perhaps more.
	first *byteSet
}

// byteSet is indexed by a byte, or by endOfText.
type byteSet [endOfText + 1]bool

const endOfText = 256

func (s *byteSet) hasAt(text []byte, i int) bool {
	if uint(i) < uint(len(text)) {
		return s[text[i]]
	}
	return s[endOfText]
}

// class is a set of characters.
type class struct {
	// ascii is false for every other byte. Those start characters that inst decides on.
	ascii [256]bool
	inst  *syntax.Inst
	// wide says that it may have characters beyond ASCII.
	wide bool
	// allBut is the only character that it lacks, if there is one such and that is ASCII. Otherwise it is -1.
	allBut int
}

func newClass(inst *syntax.Inst) *class {
	c := &class{inst: inst, allBut: -1}
	for r := range rune(utf8.RuneSelf) {
		c.ascii[r] = inst.MatchRune(r)
	}
	ranges := inst.Rune
	c.wide = syntax.Flags(inst.Arg)&syntax.FoldCase != 0 || len(ranges) > 0 && ranges[len(ranges)-1] >= utf8.RuneSelf
	if len(ranges) == 4 && ranges[0] == 0 && ranges[1]+2 == ranges[2] && ranges[2] <= utf8.RuneSelf && ranges[3] == unicode.MaxRune {
		c.allBut = int(ranges[1] + 1)
	}
	return c
}

// mayStart reports whether one of its characters may start with a byte.
func (c *class) mayStart(b int) bool { return c.ascii[b] || c.wide && b >= utf8.RuneSelf }

// compile returns the first step of a program.
func compile(program *syntax.Prog) *step {
	steps := make([]step, len(program.Inst))
	for i := range steps {
		steps[i] = translate(&program.Inst[i], steps)
	}
	for i := range steps {
		steps[i].first = new(byteSet)
		steps[i].addFirst(steps[i].first, map[*step]bool{})
	}
	for i := range steps {
		steps[i].joinLoop()
	}
	for i := range steps {
		steps[i].joinLiteral()
	}
	return &steps[program.Start]
}

func translate(inst *syntax.Inst, steps []step) step {
	s := step{next: &steps[inst.Out], arg: int(inst.Arg)}
	switch inst.Op {
	case syntax.InstFail:
		s.op = opFail
	case syntax.InstMatch:
		s.op = opMatch
	case syntax.InstNop:
		s.op = opSkip
	case syntax.InstCapture:
		s.op = opSave
	case syntax.InstEmptyWidth:
		s.op = opAssert
	case syntax.InstAlt, syntax.InstAltMatch:
		s.op, s.other = opChoose, &steps[inst.Arg]
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		s.op, s.class = opOne, newClass(inst)
	}
	return s
}

// addFirst takes every assertion to hold, except that of the end of the text.
func (s *step) addFirst(set *byteSet, seen map[*step]bool) {
	if seen[s] {
		return
	}
	seen[s] = true
	switch {
	case s.op == opFail:
	case s.op == opMatch:
		for b := range set {
			set[b] = true
		}
	case s.op == opOne:
		for b := range endOfText {
			set[b] = set[b] || s.class.mayStart(b)
		}
	case s.op == opAssert && syntax.EmptyOp(s.arg)&syntax.EmptyEndText != 0:
		set[endOfText] = true
	case s.op == opChoose:
		s.other.addFirst(set, seen)
		fallthrough
	default:
		s.next.addFirst(set, seen)
	}
}

// joinLoop makes one step of a choice between going on, and taking a character and choosing again.
func (s *step) joinLoop() {
	switch {
	case s.op != opChoose:
	case s.next.op == opOne && s.next.next == s:
		s.op, s.class, s.next, s.final = opMost, s.next.class, s.other, true
		for b := range endOfText {
			s.final = s.final && (!s.class.mayStart(b) || !s.next.first[b])
		}
	case s.other.op == opOne && s.other.next == s:
		s.op, s.class = opFewest, s.other.class
	}
}

// joinLiteral makes one step of several that each take a certain character.
func (s *step) joinLiteral() {
	var literal []byte
	end := s
	// RuneError also stands for any byte that is not UTF-8.
	for end.op == opOne && end.class.inst.Op == syntax.InstRune1 && end.class.inst.Rune[0] != utf8.RuneError {
		literal = utf8.AppendRune(literal, end.class.inst.Rune[0])
		end = end.next
	}
	if len(literal) > 1 {
		s.op, s.literal, s.next = opLiteral, string(literal), end
	}
}
