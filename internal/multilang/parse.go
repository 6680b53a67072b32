package multilang

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/galestream/gale/topology/value"
)

const (
	// maxDepth is how deeply a tuple's value may nest, and maxParsedDepth how deeply anything may.
	maxDepth       = 64
	maxParsedDepth = 10_000
)

// parser reads JSON, and the NaN and Infinity that Python adds to it. After a syntax error it skips to the end of its
// text.
type parser struct {
	text []byte
	at   int
	// syntaxErr says why the text is not JSON, and valueErr why a value in it has no exact form in a tuple.
	syntaxErr string
	valueErr  error
}

func (p *parser) refuse(reason string) {
	p.at = len(p.text)
	if p.syntaxErr == "" {
		p.syntaxErr = reason
	}
}

func (p *parser) expected(what string) {
	p.refuse(fmt.Sprintf("expected %s at %.40q", what, p.text[p.at:]))
}

func (p *parser) badValue(format string, args ...any) {
	if p.valueErr == nil {
		p.valueErr = fmt.Errorf(format, args...)
	}
}

func (p *parser) skipSpace() {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return
		}
	}
}

// next returns the next byte that is not white space, or 0.
func (p *parser) next() byte {
	p.skipSpace()
	if p.at == len(p.text) {
		return 0
	}
	return p.text[p.at]
}

func (p *parser) literal(word string) bool {
	if p.next() != word[0] || !bytes.HasPrefix(p.text[p.at:], []byte(word)) {
		return false
	}
	p.at += len(word)
	return true
}

func (p *parser) expect(c byte) {
	if p.next() == c {
		p.at++
	} else {
		p.expected(string(c))
	}
}

func (p *parser) items(first, last byte, item func()) {
	p.expect(first)
	if p.next() != last {
		for item(); p.literal(","); {
			item()
		}
	}
	p.expect(last)
}

func (p *parser) members(member func(key []byte)) {
	p.items('{', '}', func() {
		key := p.quoted()
		p.expect(':')
		member(key)
	})
}

func (p *parser) list(depth int) []any {
	list := make([]any, 0, 2)
	p.items('[', ']', func() { list = append(list, p.value(depth)) })
	return list
}

// value reads a value that is inside depth lists and maps.
func (p *parser) value(depth int) any {
	c := p.next()
	if depth == maxDepth && (c == '[' || c == '{') {
		p.badValue("a value nests more than %d levels deep", maxDepth)
	}
	switch {
	case depth > maxParsedDepth:
		p.refuse(fmt.Sprintf("it nests more than %d levels deep", maxParsedDepth))
		return nil
	case c == '"':
		return string(p.quoted())
	case '0' <= c && c <= '9':
		return p.number()
	case c == '[':
		return p.list(depth + 1)
	case c == '{':
		members := map[string]any{}
		p.members(func(key []byte) { members[string(key)] = p.value(depth + 1) })
		return members
	case p.literal("null"):
		return nil
	case p.literal("true"):
		return true
	case p.literal("false"):
		return false
	case p.literal("NaN"):
		return math.NaN()
	case p.literal("Infinity"):
		return math.Inf(1)
	case p.literal("-Infinity"):
		return math.Inf(-1)
	}
	return p.number()
}

// numeral reads the characters that a number may have.
func (p *parser) numeral() []byte {
	start := p.at
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; (c < '0' || c > '9') && c != '-' && c != '+' && c != '.' && c != 'e' && c != 'E' {
			break
		}
	}
	return p.text[start:p.at]
}

func (p *parser) number() any {
	start := p.at
	text := p.numeral()
	n, err := value.ParseNumber(text)
	switch {
	case err == nil:
		return n.Any()
	case errors.Is(err, value.ErrNotNumber):
		p.at = start
		p.expected("a value")
		return nil
	}
	// A child may print a float with more digits than a decimal holds.
	float, notFloat := value.Converter{Type: value.TypeFloat}.Convert(value.OfText(text))
	if notFloat != nil || !bytes.ContainsAny(text, ".eE") {
		p.badValue("cannot read the number %.60s: %w", text, err)
	}
	return float.Any()
}

// quoted reads a string. The result may be a view of the text.
func (p *parser) quoted() []byte {
	p.expect('"')
	var s []byte
	for start := p.at; p.at < len(p.text); {
		c := p.text[p.at]
		if c != '"' && c != '\\' {
			p.at++
			continue
		}
		plain := p.text[start:p.at]
		p.at++
		if !utf8.Valid(plain) {
			p.badValue("the text %.60q is not UTF-8", plain)
		}
		switch {
		case c == '\\':
			s = utf8.AppendRune(append(s, plain...), p.escaped())
			start = p.at
		case s == nil:
			return plain
		default:
			return append(s, plain...)
		}
	}
	p.expected(`"`)
	return nil
}

// escaped reads what follows a backslash.
func (p *parser) escaped() rune {
	if p.at < len(p.text) {
		if i := strings.IndexByte(`"\/bfnrt`, p.text[p.at]); i >= 0 {
			p.at++
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	r, ok := codeUnit(p.text[p.at-1:])
	if !ok {
		p.expected("an escape")
		return 0
	}
	p.at += len(`u0000`)
	if !utf16.IsSurrogate(r) {
		return r
	}
	low, _ := codeUnit(p.text[p.at:])
	whole := utf16.DecodeRune(r, low)
	if whole == utf8.RuneError {
		p.badValue(`a text holds \u%04x, which is half of a surrogate pair and no character`, r)
	} else {
		p.at += len(`\u0000`)
	}
	return whole
}

func codeUnit(text []byte) (rune, bool) {
	if len(text) < len(`\u0000`) || string(text[:2]) != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(n), err == nil
}
