// Package split has a bolt that splits text into words.
package split

import (
	"unicode"
	"unicode/utf8"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// Bolt emits each word of a text, in the field word. Words are what strings.Fields gives: the runs
// between Unicode white space, unchanged.
type Bolt struct {
	Field string `json:"field,omitempty" doc:"The field that holds the text. The first by default"`
}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Splits text at Unicode white space, and emits each word unchanged, in the field word."
}

// Declare implements topology.BoltType.
func (b Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	return topology.Fields("word"), setting.CheckTextField(inputs, b.Field, "split")
}

// Chainable implements topology.Chainable.
func (Bolt) Chainable() bool { return true }

// OpenBolt implements topology.BoltType.
func (b Bolt) OpenBolt(topology.Task) (topology.Bolt, error) { return splitter{b.Field}, nil }

type splitter struct{ field string }

var asciiSpace = [256]bool{'\t': true, '\n': true, '\v': true, '\f': true, '\r': true, ' ': true}

func (s splitter) Execute(in topology.Tuple, out topology.Output) error {
	var text []byte
	if s.field == "" {
		text = in.At(0).Bytes()
	} else {
		text = in.Bytes(s.field)
	}
	start := 0
	for i := 0; i < len(text); {
		space, width := asciiSpace[text[i]], 1
		if text[i] >= utf8.RuneSelf {
			var r rune
			r, width = utf8.DecodeRune(text[i:])
			space = unicode.IsSpace(r)
		}
		if space {
			if i > start {
				out.Row().Text(text[start:i]).Emit()
			}
			start = i + width
		}
		i += width
	}
	if start < len(text) {
		out.Row().Text(text[start:]).Emit()
	}
	return nil
}
