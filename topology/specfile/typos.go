package specfile

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// oddSpaces come with text that is copied from a web page or a document. YAML takes them for letters.
	oddSpaces   = "\u00a0\u2007\u202f\u3000\u200b\u2060\ufeff"
	curlyQuotes = "“”„‘’"

	putInQuotes = "if it is text, put it in single quotes"
)

// source is a file's characters, by line.
type source [][]rune

var lineEnd = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

func sourceOf(text []byte) (s source) {
	for _, line := range lineEnd.Split(string(text), -1) {
		s = append(s, []rune(line))
	}
	return s
}

// startsWith reports whether a node that the YAML parser made is written with r first.
func (s source) startsWith(node *yaml.Node, r rune) bool {
	line, column := node.Line-1, node.Column-1
	return column >= 0 && line < len(s) && column < len(s[line]) && s[line][column] == r
}

// refuseTypos finds valid YAML that means something other than it seems to, and would go unnoticed. It quotes no
// value, since any may be a secret.
func (s source) refuseTypos(node *yaml.Node) error {
	if typo := s.typoIn(node); typo != "" {
		return lineErrorf(node.Line, "%s", typo)
	}
	for _, child := range node.Content {
		if err := s.refuseTypos(child); err != nil {
			return err
		}
	}
	return nil
}

func (s source) typoIn(node *yaml.Node) string {
	text, plain := node.Value, node.Style == 0
	switch {
	case node.Kind != yaml.ScalarNode:
	case plain && strings.Trim(text, oddSpaces) != text:
		return "a key or a value starts or ends with a no-break or invisible space; remove it, or put the text in quotes"
	case plain && strings.TrimLeft(text, curlyQuotes) != text:
		return `curly quotes do not quote in YAML; write " or '`
	case plain && s.startsWith(node, '!'):
		return "a value that starts with ! has a tag in YAML, and loses the !; " + putInQuotes
	case plain && text == "" && node.Anchor != "":
		return "a value that starts with & is an anchor in YAML; " + putInQuotes
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && text == "":
		return "| or > starts a block of text in YAML, and this one is empty; " + putInQuotes
	case node.Style&yaml.DoubleQuotedStyle != 0 && text == "\u0085":
		return `in double quotes, \N is a control character; write '\N'`
	}
	return ""
}

// suspect is a common cause of malformed YAML, which the library's message does not name.
type suspect struct {
	pattern *regexp.Regexp
	hint    string
	// near is set if the pattern also matches valid lines, and so counts only next to the error.
	near bool
}

var suspects = []suspect{
	{regexp.MustCompile("^\\s*```"), "a code fence is not part of a spec", false},
	{regexp.MustCompile(`^\s*(//|/\*)|[,{\[]\s*// `), "a comment starts with #", false},
	{regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f]`), "remove the control character", false},
	{regexp.MustCompile(`(^|[:,-]) *[` + oddSpaces + `]`), "replace the no-break or invisible space with a plain one", false},
	{regexp.MustCompile(`^ *\t`), "YAML is indented with spaces, not tabs", false},
	{regexp.MustCompile(`[:,\[-] *[` + curlyQuotes + `]`), `curly quotes do not quote in YAML; write " or '`, true},
	{regexp.MustCompile(`[:,\[-] *"[^"\\]*\\[^"\\]`), "put text that has a backslash in single quotes", true},
	{regexp.MustCompile("(: |- |, |\\[) *(\\*[./*]|[%@`])"), "put text that starts with *, %, @ or ` in quotes", true},
	{regexp.MustCompile(`(: |- |, |\[) *([^\s"'{\[][^\s"',]*[{\[]|\{+[^{}:,]*\}+[^\s,}\]])`), "put text that has braces or brackets in quotes", true},
}

// hintFor returns what to add to the message of a syntax error at a line, which is 0 if that is not known.
func hintFor(text []byte, at int) string {
	for _, s := range suspects {
		number := 0
		for line := range bytes.Lines(text) {
			number++
			// The library may give the line before the mistake, or the one after.
			if s.near && at > 0 && (number < at-1 || number > at+1) || !s.pattern.Match(line) {
				continue
			}
			if number == at {
				return "; " + s.hint
			}
			return fmt.Sprintf("; on line %d, %s", number, s.hint)
		}
	}
	return ""
}
