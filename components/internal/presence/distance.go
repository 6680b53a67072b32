package presence

import (
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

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
	path := wordMarks.Replace(strings.ToLower(text[:min(len(text), MaxKey)]))
	return name{text, path, path[strings.LastIndexByte(path, '.')+1:]}
}

const (
	// maxTypos is the most edits by which a name counts as misspelled.
	maxTypos = 2
	// shortName is the length up to which names are alike by chance, as id and ip are.
	shortName = 2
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
	length := utf8.RuneCountInString(n.leaf)
	isClose := edits <= maxTypos && (leafEdits == 0 || length > shortName && 2*leafEdits <= length)
	return topology.Presence{Nearest: key.text, Distance: distance, Misspelled: isClose && !isListed}
}
