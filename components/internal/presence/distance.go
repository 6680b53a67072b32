package presence

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/cases"

	"github.com/galestream/gale/topology"
)

// name is a field's name or a record's key.
type name struct {
	text string
	// path is text in lower case and with no marks between its words, so that userId and user_id are alike. leaf is
	// its part after the last dot.
	path, leaf string
}

var wordMarks = strings.NewReplacer("_", "", "-", "", " ", "")

func newName(text string) name {
	path := wordMarks.Replace(cases.Fold().String(text[:min(len(text), MaxKey)]))
	return name{text, path, path[strings.LastIndexByte(path, '.')+1:]}
}

const (
	// shortName is the length up to which names are alike by chance, as id and ip are.
	shortName = 2
	// shortWord is the length up to which names are one edit apart by chance, as date and data are.
	shortWord = 4
	// radix is more than any number of edits.
	radix = 4 * MaxKey
)

// compare rates a key as what was meant by a field's name. A key that is a listed field too is less likely to be.
func (n name) compare(key name, isListed bool) topology.Presence {
	edits := levenshtein.ComputeDistance(n.path, key.path)
	leafEdits := levenshtein.ComputeDistance(n.leaf, key.leaf)
	// The right key in another object is one edit away, and a name that is a part of the other is two.
	rank := min(edits, leafEdits+1)
	if min(len(n.path), len(key.path)) > shortName && (strings.Contains(n.path, key.path) || strings.Contains(key.path, n.path)) {
		rank = min(rank, 2)
	}
	distance := 2 * ((rank*radix+leafEdits)*radix + edits)
	if isListed {
		distance++
	}
	return topology.Presence{Nearest: key.text, Distance: distance, Misspelled: !isListed && n.isTypoOf(key, edits)}
}

// isTypoOf reports whether a name is a key but for one slip. Names that are further apart, as note and name or
// min_price and max_price are, often both exist. So do those that are numbered.
func (n name) isTypoOf(key name, edits int) bool {
	switch {
	case edits > 2 || digitsOf(n.path) != digitsOf(key.path):
		return false
	case edits == 2:
		return len(n.path) > shortName && slices.Equal(sortedLetters(n.path), sortedLetters(key.path))
	}
	return n.leaf == key.leaf || utf8.RuneCountInString(n.leaf) > shortWord
}

func digitsOf(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsDigit(r) }), "")
}

func sortedLetters(text string) []rune { return slices.Sorted(slices.Values([]rune(text))) }
